"""Inference of the task, regression or classification, from a target."""

from decimal import Decimal
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from .._utils._exceptions import InputError, Option
from ._targets import convert_regression_targets

_MAX_INTEGER_CLASSES = 10
# Counts have a tail of rare values. Below this ratio of the most to the least frequent value,
# integers are class labels.
_MIN_COUNT_FREQUENCY_RATIO = 3


class InferredTask(NamedTuple):
    """`task` is `None` if the user must choose. `reason` completes the sentence "y holds ..."."""

    task: Literal["regression", "classification"] | None
    reason: str


def require_task(y: Any, name: str = "y") -> tuple[str, str]:
    """Return the task and reason from `infer_task`, or raise if the target is ambiguous."""
    task, reason = infer_task(y)
    if task is None:
        raise InputError(
            t"{name} holds {reason}; pass {Option('task', 'regression')} to predict their mean, "
            t"or {Option('task', 'classification')} to predict the most probable value"
        )
    return task, reason


def infer_task(y: Any) -> InferredTask:
    """Strings, booleans, categoricals and a few distinct integers are classes.

    Integers that could also be counts or ratings are ambiguous: a classifier would predict their
    mode, whose total is far from the true one.
    """
    if not _is_numeric(y):
        return InferredTask("classification", "labels")
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        return InferredTask("regression", "numbers")
    values, frequencies = np.unique(convert_regression_targets(np.ravel(y)), return_counts=True)
    max_class_count = min(_MAX_INTEGER_CLASSES, max(2, frequencies.sum() / 2))
    is_integral = np.isfinite(values).all() and (values == values.round()).all()
    if not (0 < len(values) <= max_class_count and is_integral):
        return InferredTask("regression", "numbers")
    if (
        len(values) > 2
        and values[0] >= 0
        and (np.diff(values) == 1).mean() >= 0.5
        and frequencies.max() >= _MIN_COUNT_FREQUENCY_RATIO * frequencies.min()
    ):
        value_range = f"from {values[0]:.0f} to {values[-1]:.0f}"
        return InferredTask(None, f"integers {value_range} that could be counts or class labels")
    return InferredTask("classification", f"only {len(values)} distinct integers")


def _is_numeric(y: Any) -> bool:
    if getattr(getattr(y, "dtype", None), "name", None) == "category":
        return False
    array = np.asarray(y)
    if array.dtype.kind == "O":
        return all(
            isinstance(value, Real | Decimal) and not isinstance(value, bool)
            for value in array.flat
        )
    return array.dtype.kind in "iuf"
