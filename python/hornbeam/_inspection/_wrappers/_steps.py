"""The transformers of a pipeline, and how their output depends on the fit."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from ..._data._indexing import count_container_rows, take_rows
from ..._data._matrix import split_features
from ..._data._schema import Schema
from ..._data._schema_inference import infer_schema
from ..._estimators._base import BaseTreeModel
from ..._estimators._log_target import LogTargetRegressor
from ..._utils._names import deduplicate_names
from ..._utils._typing import Array
from .._model_input import sample_rows

_MAX_PROBE_ROWS = 500


class StepTraits(NamedTuple):
    #: Whether the output depends on `y`, as that of `TargetEncoder` or `SelectKBest` does.
    is_supervised: bool
    #: Whether `transform` returns the bits that the model was fitted on, and so matches its hashes.
    is_reproducible: bool
    #: For each column of the model, whether `transform` repeats its values apart from rounding.
    is_stable: Array


def split_pipeline(pipeline: Pipeline) -> tuple[Any, Any]:
    """Return the fitted transformers as one transformer, and the final estimator."""
    transformers, model = [], pipeline
    while isinstance(model, Pipeline):
        transformers += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = model.steps[-1][1]
    if not isinstance(model, BaseTreeModel | LogTargetRegressor):
        raise TypeError(
            f"the last step of a Pipeline must be a hornbeam estimator, not {type(model).__name__}"
        )
    check_is_fitted(model)
    if not transformers:
        return FunctionTransformer(), model
    return Pipeline([(f"step{index}", step) for index, step in enumerate(transformers)]), model


def get_inner_model(model: Any) -> Any:
    return model.estimator_ if isinstance(model, LogTargetRegressor) else model


def apply_feature_names(model: Any, steps: Any) -> Any:
    """Return a shallow copy of `model` whose unnamed columns have the output names of `steps`."""
    schema = model.schema_
    if schema.labels is not None:
        return model
    try:
        names = deduplicate_names(map(str, steps.get_feature_names_out()))
    except AttributeError:  # A transformer need not name its output.
        return model
    # `copy.copy` would serialize the trees.
    renamed = object.__new__(type(model))
    vars(renamed).update(vars(model))
    if isinstance(model, LogTargetRegressor):
        renamed.estimator_ = apply_feature_names(model.estimator_, steps)
    else:
        named_schema = Schema(len(schema), names, schema._encoders)
        renamed._state = replace(model._get_state(), schema=named_schema)
    return renamed


def probe_steps(steps: Any, schema: Schema, X: Any, y: Any) -> StepTraits:
    """Refit `steps` on a sample, with true and with permuted targets, and compare the outputs.

    `schema` is that of the final model.
    Tags cannot tell: `ColumnTransformer` does not report those of its transformers.
    """
    rows = sample_rows(count_container_rows(X), _MAX_PROBE_ROWS)[0].astype(np.intp)
    sample, order = take_rows(X, rows), np.random.default_rng(0).permutation(len(rows))
    seeds = {
        name: 0
        for name, value in steps.get_params().items()
        if name.endswith("random_state") and value is None
    }
    first, second = (clone(steps).set_params(**seeds) for _ in range(2))
    # Steps that cannot be fitted on the sample, such as PCA on too few rows, get the worst case.
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        output = first.fit_transform(sample, take_rows(y, rows))
        permuted_output = second.fit_transform(sample, take_rows(y, rows[order]))
        # A matrix product can round differently in another batch of rows.
        subset = order[: len(order) // 3 + 1]
        repeated = take_rows(output, subset), first.transform(take_rows(sample, subset))
        is_supervised = not _are_equal(output, permuted_output)
        # A cross-fitted step can be close on the sample, yet far off for a rare category.
        is_close = _find_close_columns(*repeated, 1e-9 if is_supervised else 0.01)
        is_stable = _align_columns(is_close, first, schema) | (is_close.all() and not is_supervised)
        return StepTraits(is_supervised, _are_equal(*repeated), is_stable)
    return StepTraits(True, False, np.zeros(len(schema), bool))


def _are_equal(first: Any, second: Any) -> bool:
    left, right = (split_features(infer_schema(table)[1]) for table in (first, second))
    return len(left) == len(right) and all(
        np.array_equal(a, b, equal_nan=True) for (a, _), (b, _) in zip(left, right, strict=True)
    )


def _find_close_columns(first: Any, second: Any, tolerance: float) -> Array:
    """`tolerance` is relative to each column's range."""
    schema, is_close = infer_schema(first)[0], []
    left, right = (schema.encode_features(table, None) for table in (first, second))
    for index in schema.feature_offsets[:-1]:
        expected, actual = (np.nan_to_num(side[index][0].astype(float)) for side in (left, right))
        is_close.append(np.abs(expected - actual).max() <= tolerance * np.ptp(expected))
    return np.array(is_close)


def _align_columns(mask: Array, probe: Any, schema: Schema) -> Array:
    """Convert a mask of the outputs of `probe` to one of `schema`, which may have other columns."""
    try:
        names = set(np.compress(mask, probe.get_feature_names_out()))
    except AttributeError:  # A transformer need not name its output.
        names = set()
    return np.array([column.name in names for column in schema])
