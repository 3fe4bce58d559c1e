"""Fits a forest on a Dask cluster."""

from typing import Any

from dask.base import is_dask_collection
from distributed import Client, get_client

from .._distributed._partitioned_dataset import fit_partitions
from .._estimators._bagging import BaseForest
from .._model._model_support import check_model_operation
from ._cluster import DaskBackend
from ._collections import align_partitions


def fit[Forest: BaseForest](
    estimator: Forest,
    X: Any,
    y: Any,
    client: Client | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> Forest:
    """Fit a forest on a Dask cluster. The trees are identical to those of a local fit.

    Parameters
    ----------
    estimator : RandomForestRegressor, RandomForestClassifier or their ExtraTrees counterparts
        The forest to fit in place. If `X` does not fit in a worker's memory, a sample of
        `max_samples` rows must.
    X : table or Dask collection of shape (n_rows, n_columns)
        An in-memory table is sent to every worker. A Dask DataFrame or array stays partitioned, and
        each tree receives only the rows that it samples.
    y : array-like or Dask collection of shape (n_rows,) or (n_rows, n_outputs)
        The targets, aligned with `X` by position.
    client : distributed.Client, optional
        The cluster's client. Defaults to the current client.
    sample_weight : array-like or Dask collection of shape (n_rows,), optional
        The row weights, aligned with `X` by position.
    groups : array-like of shape (n_rows,), optional
        Group labels, as in `estimator.fit`. They require an in-memory `X`.

    Returns
    -------
    estimator
        The same `estimator`, fitted.

    Examples
    --------
    >>> import hornbeam as hb
    >>> import dask.array as da
    >>> from distributed import Client
    >>> X = da.arange(100.0, chunks=50).reshape(100, 1)
    >>> with Client(processes=False, protocol="tcp", dashboard_address="127.0.0.1:0"):
    ...     model = hb.dask.fit(hb.RandomForestClassifier(5, random_state=0), X, X[:, 0] > 50)
    >>> model.predict([[10], [90]]).tolist()
    [False, True]
    """
    check_model_operation(estimator, "dask.fit")
    if not isinstance(estimator, BaseForest):
        raise TypeError(
            f"hornbeam.dask.fit cannot fit {type(estimator).__name__}; "
            "pass a RandomForest* or ExtraTrees* estimator"
        )
    client = client or _get_current_client()
    if not is_dask_collection(X):
        y, sample_weight, groups = (_materialize(client, v) for v in (y, sample_weight, groups))
        dataset = estimator._read_dataset(X, y, sample_weight, groups)
        estimator._fit_dataset(dataset, DaskBackend(client, []).fit_trees)
    elif groups is not None:
        raise ValueError("groups needs a table in memory, not a Dask collection; pass X.compute()")
    else:
        backend = DaskBackend(client, align_partitions(client, X, y, sample_weight))
        fit_partitions(estimator, backend, backend.fit_trees)
    return estimator


def _get_current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "hornbeam.dask.fit needs a cluster: start a distributed.Client, or pass one as client"
        ) from None


def _materialize(client: Client, values: Any) -> Any:
    return client.compute(values, sync=True) if is_dask_collection(values) else values
