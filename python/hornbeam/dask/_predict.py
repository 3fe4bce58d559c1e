"""Lazy prediction on each partition of a Dask collection."""

import copy
import pickle
from typing import Any

import dask.array as da
import numpy as np
from dask.dataframe.dispatch import make_meta
from dask.delayed import delayed

from .._estimators._base import BaseTreeModel, TreeClassifierMixin
from .._model._model_support import check_model_operation
from .._utils._typing import Array
from ._cluster import get_worker_thread_count
from ._collections import rechunk_by_rows


def predict(model: BaseTreeModel, X: Any) -> Any:
    """Lazily compute `model.predict(X)` for each partition of a Dask collection.

    The model is sent to each worker once.

    Parameters
    ----------
    model : hornbeam estimator
        A fitted tree, forest or boosting model, or a survival, causal or isolation forest.
    X : dask.dataframe.DataFrame or dask.array.Array of shape (n_rows, n_columns)
        The rows to predict.

    Returns
    -------
    Dask collection
        An array if `X` is an array. Otherwise a Series with the index of `X`, or a DataFrame if the
        model has several outputs.

    Examples
    --------
    >>> import hornbeam as hb
    >>> import dask.array as da
    >>> model = hb.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> X = da.arange(2.0, chunks=1).reshape(2, 1)
    >>> hb.dask.predict(model, X).compute().tolist()
    ['no', 'yes']
    """
    return _predict_lazily(model, "predict", X)


def predict_proba(model: TreeClassifierMixin, X: Any) -> Any:
    """Lazily compute `model.predict_proba(X)` for each partition of a Dask collection.

    The model is sent to each worker once.

    Parameters
    ----------
    model : hornbeam classifier
        A fitted classifier with one output.
    X : dask.dataframe.DataFrame or dask.array.Array of shape (n_rows, n_columns)
        The rows to predict.

    Returns
    -------
    Dask collection of shape (n_rows, n_classes)
        An array if `X` is an array. Otherwise a DataFrame with the index of `X`, and the class
        labels as string column names.

    Examples
    --------
    >>> import hornbeam as hb
    >>> import dask.array as da
    >>> model = hb.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> X = da.arange(2.0, chunks=1).reshape(2, 1)
    >>> hb.dask.predict_proba(model, X).compute().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    if not (isinstance(model, TreeClassifierMixin) and model.n_outputs_ == 1):
        raise TypeError("hornbeam.dask.predict_proba needs a classifier with one output")
    return _predict_lazily(model, "predict_proba", X)


def _predict_lazily(model: BaseTreeModel, method: str, X: Any) -> Any:
    check_model_operation(model, f"dask.{method}")
    if not isinstance(model, BaseTreeModel):
        raise TypeError(f"model must be a hornbeam estimator, not {type(model).__name__}")
    X = rechunk_by_rows(X)
    # Predicting an empty table gives the result's dtype, and validates the columns eagerly.
    empty = np.empty((0, X.shape[1])) if isinstance(X, da.Array) else make_meta(X)
    meta = _predict_partition(empty, model, method)
    shared = delayed(pickle.loads, pure=False)(pickle.dumps(_copy_for_prediction(model)))
    if not isinstance(X, da.Array):
        return X.map_partitions(
            _predict_partition, shared, method, meta=meta, enforce_metadata=False
        )
    shape = {"drop_axis": 1} if meta.ndim == 1 else {"chunks": (X.chunks[0], meta.shape[1:])}
    return X.map_blocks(_predict_partition, shared, method, dtype=meta.dtype, meta=meta, **shape)


def _copy_for_prediction(model: BaseTreeModel) -> BaseTreeModel:
    """Return a copy of `model` without its per-row training state."""
    result = copy.copy(model)
    result._state, result.verbose = model._get_state().drop_training_data(), False
    result.__dict__.pop("oob_score", None)
    return result


def _predict_partition(X: Any, model: Any, method: str) -> Any:
    model = copy.copy(model)
    model.n_jobs = get_worker_thread_count() or model.n_jobs
    predicted: Array = getattr(model, method)(X)
    if not hasattr(X, "iloc"):
        return predicted
    import pandas as pd

    # Parquet needs string column names, and a dtype that an empty partition also has.
    if method == "predict_proba":
        return pd.DataFrame(predicted, X.index, list(map(str, model.classes_)))
    dtype = _infer_label_dtype(model) if predicted.dtype == object else None
    if predicted.ndim == 1:
        return pd.Series(predicted, X.index, dtype, name="prediction")
    return pd.DataFrame(predicted, X.index, list(map(str, range(predicted.shape[1]))), dtype)


def _infer_label_dtype(model: Any) -> Any:
    """Return the Arrow dtype of labels that are Python objects; `None` if Arrow has none."""
    import pandas as pd
    import pyarrow as pa

    try:
        return pd.ArrowDtype(pa.array(model._get_state().classes).type)
    except pa.ArrowException:
        return None
