"""Replacement of a `Pipeline` and its raw tables by the final model and transformed tables.

Scores must stay out of sample. A supervised step has seen the target of every training row, even of
one that is out of bag, so such a pipeline is refitted without the rows that are scored.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..._data._factorize import encode_groups
from ..._data._folds import select_holdout
from ..._data._frames import is_scalar
from ..._data._indexing import take_rows
from ..._data._schema import Schema
from ..._estimators._log_target import LogTargetRegressor
from ..._model._fingerprint import compute_prior
from ..._preprocessing._time_split import time_split
from ..._utils._typing import Array
from .._labeled_data import LabeledData, read_labeled_data
from .._row_origins import RowOrigins, find_row_groups, find_row_origins
from ._column_mapping import ColumnMapping
from ._new_rows import check_new_rows
from ._steps import apply_feature_names, get_inner_model, probe_steps, split_pipeline

_HOLDOUT_FRACTION = 0.25
_ROW_ARGUMENTS = ("X", "y", "sample_weight", "offset", "groups", "time")


@dataclass(frozen=True)
class PipelineInput:
    """The fitted transformers of an unwrapped call, and the arguments before they were applied."""

    steps: Any
    schema: Schema
    raw_arguments: dict[str, Any]
    #: The indices in the user's `X` of the rows in `raw_arguments`, if they are a subset.
    holdout_rows: Array | None = None

    @cached_property
    def mapping(self) -> ColumnMapping:
        return ColumnMapping.from_steps(self.steps, self.schema, self.raw_arguments.get("X"))


class UnwrappedCall(NamedTuple):
    arguments: dict[str, Any]
    notes: tuple[str, ...] = ()
    pipeline: PipelineInput | None = None


def unwrap_pipeline(user_arguments: Mapping[str, Any]) -> UnwrappedCall:
    """Return the arguments of an inspection function for the final model of a `Pipeline`."""
    arguments = dict(user_arguments)
    if not isinstance(arguments["model"], Pipeline):
        return UnwrappedCall(arguments)
    steps, model = split_pipeline(arguments["model"])
    if (time := arguments.get("time")) is not None and is_scalar(time):
        arguments["time"] = _read_time_column(arguments["X"], time)
    transformed = _transform_arguments(arguments, steps, model)
    schema = transformed["model"].schema_
    call = UnwrappedCall(transformed, (), PipelineInput(steps, schema, arguments))
    is_scored = arguments.get("method") not in ("shap", "impurity") and all(
        arguments.get(name) is not None for name in ("X", "y")
    )
    rows = arguments.get("rows", "auto")
    if not is_scored or rows == "new":
        return call
    traits = probe_steps(steps, schema, arguments["X"], arguments["y"])
    if traits.is_reproducible and not traits.is_supervised:
        return call
    if get_inner_model(model)._get_state().kind is not None:
        raise ValueError(
            "a step of this Pipeline learns from y or changes its output after the fit, so its "
            "training rows cannot be scored out of sample; pass held-out rows and rows='new'"
        )
    data = _read_data(transformed)
    bags = data.state.bags
    if rows == "train" and bags is not None and bags.n_rows != len(data.y):
        # The bags of a subset are unknown without its hashes.
        return _refit_with_holdout(arguments, steps, model, data, find_row_origins(data, "new"))
    origins = find_row_origins(data, rows)
    if origins.is_training.all() and not traits.is_supervised:
        return call
    if not origins.is_training.any():
        if traits.is_reproducible:
            return call
        if not _has_training_targets(data):
            check_new_rows(data, steps, arguments["X"], traits.is_stable)
            note = "The values or errors of the rows indicate that they are new."
            return call._replace(arguments=transformed | {"rows": "new"}, notes=(note,))
    if not traits.is_supervised:
        # `fit_transform` on the whole training set can repeat the bits of the first fit.
        repeated = transformed | {"X": clone(steps).fit_transform(arguments["X"], arguments["y"])}
        if _read_origins(repeated).is_training.all():
            return call._replace(arguments=repeated)
    return _refit_with_holdout(arguments, steps, model, data, origins)


def _transform_arguments(arguments: dict[str, Any], steps: Any, model: Any) -> dict[str, Any]:
    transformed = arguments | {"model": apply_feature_names(model, steps)}
    for name in ("X", "X_train", "background"):
        if arguments.get(name) is not None:
            transformed[name] = steps.transform(arguments[name])
    if (valid := arguments.get("valid")) is not None:
        transformed["valid"] = (steps.transform(valid[0]), *valid[1:])
    return transformed


def _read_time_column(X: Any, name: Any) -> Any:
    if isinstance(X, np.ndarray):
        return X[:, name]
    try:
        return X[name]
    except Exception as error:  # Each container has its own exception class.
        raise ValueError(f"time={name!r} is not a column of X") from error


def _read_data(arguments: dict[str, Any]) -> LabeledData:
    model, y = arguments["model"], arguments["y"]
    return read_labeled_data(
        get_inner_model(model),
        arguments["X"],
        model.to_log(y) if isinstance(model, LogTargetRegressor) else y,
        arguments.get("sample_weight"),
        arguments.get("offset"),
    )


def _read_origins(arguments: dict[str, Any]) -> RowOrigins:
    return find_row_origins(_read_data(arguments), "auto")


def _has_training_targets(data: LabeledData) -> bool:
    """Return whether the row count and the mean target are those of the training set."""
    fingerprint = data.state.fingerprint
    if fingerprint is None or fingerprint.n_rows != len(data.y):
        return False
    priors = (compute_prior(data.y, data.n_classes, weights) for weights in (data.weights, None))
    return any(
        len(prior) == len(fingerprint.prior) and np.allclose(prior, fingerprint.prior, 1e-9, 0)
        for prior in priors
    )


def _refit_with_holdout(
    arguments: dict[str, Any], steps: Any, model: Any, data: LabeledData, origins: RowOrigins
) -> UnwrappedCall:
    """Fit a clone of the whole pipeline on most rows, and pass the others as new rows."""
    row_count, bags = len(data.y), data.state.bags
    groups = encode_groups(arguments.get("groups"))
    if groups is None and not origins.is_training.any() and bags and bags.n_rows == row_count:
        groups = bags.groups
    if groups is None:
        groups = find_row_groups(data, origins)
    if (time := arguments.get("time")) is not None:
        _, _, train_rows, test_rows = time_split(arguments["X"], np.arange(row_count), by=time)
    else:
        labels = None if data.classes is None else data.y
        is_held_out = select_holdout(row_count, _HOLDOUT_FRACTION, labels=labels, groups=groups)
        train_rows, test_rows = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    train, test = (
        {
            name: take_rows(arguments[name], rows)
            for name in _ROW_ARGUMENTS
            if arguments.get(name) is not None
        }
        for rows in (train_rows, test_rows)
    )
    options = {} if groups is None else {"groups": groups[train_rows]}
    options |= data.get_offset_argument(train_rows)
    steps = clone(steps)
    table = steps.fit_transform(train["X"], train["y"])
    model = clone(model).fit(table, train["y"], train.get("sample_weight"), **options)
    note = (
        f"A clone of the Pipeline was fitted on {len(train_rows):,} rows, and scored on the "
        f"{'other' if time is None else 'latest'} {len(test_rows):,}: its steps prevent scoring "
        "out of bag."
    )
    raw_arguments = arguments | test | {"rows": "new"}
    unwrapped = _transform_arguments(raw_arguments, steps, model)
    pipeline = PipelineInput(steps, unwrapped["model"].schema_, raw_arguments, test_rows)
    return UnwrappedCall(unwrapped, (note,), pipeline)
