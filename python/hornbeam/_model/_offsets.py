"""Offsets, which are added to a boosted model's scores before its link."""

import json
from numbers import Real
from typing import Any

import numpy as np

from .. import _core
from .._utils._typing import Codes, Floats
from ._state import FittedState


def convert_offsets(offset: Any, n_rows: int, output_width: int, name: str = "offset") -> Floats:
    """Validate the argument `name`, and return one offset for each row and score.

    Two classes take one offset for each row: that of the log-odds of the second class.
    """
    shape = (n_rows,) if output_width <= 2 else (n_rows, output_width)
    try:
        values = np.ma.filled(np.ma.asarray(offset, np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold a number in every row: {error}") from None
    if isinstance(offset, Real):
        values = np.full(shape, values)
    if values.shape != shape:
        raise ValueError(f"{name} has shape {values.shape}, but shape {shape} is required")
    values = np.ascontiguousarray(values.reshape(n_rows, *shape[1:] or (1,)))
    if len(invalid := np.argwhere(~np.isfinite(values))):
        value = values[*invalid[0]]
        advice = "; the log of an exposure of 0 is -inf, so drop such rows" if value < 0 else ""
        raise ValueError(f"{name} must be finite, but is {value} in row {invalid[0, 0]}{advice}")
    return np.hstack([-values, values]) if output_width == 2 else values


def convert_scoring_offsets(state: FittedState, offset: Any, n_rows: int) -> Floats | None:
    """Return the offsets of rows that are to be scored. A model fitted with them requires them."""
    if offset is not None:
        if state.objective is None:
            raise ValueError("offset is for gradient boosting, which this model is not")
        return convert_offsets(offset, n_rows, state.ensemble.output_width)
    if state.has_offset:
        raise ValueError(
            "this model was fitted with an offset, so scoring it requires the offset of each row. "
            "Pass offset= to score, evaluate, importance, score_curve or report."
        )
    return None


def to_offset_argument(offsets: Floats | None) -> Floats | None:
    """Invert `convert_offsets`."""
    return offsets if offsets is None or offsets.shape[1] > 2 else offsets[:, -1]


def select_class_offsets(offsets: Floats, classes: Codes) -> Floats:
    """Return the offsets for a model of only the class indices `classes`; 0 for a new class."""
    selected = np.pad(offsets, [(0, 0), (0, 1)])[:, np.minimum(classes, offsets.shape[1])]
    if len(classes) != 2 or offsets.shape[1] == 2:
        return selected
    return np.diff(selected) * [-1.0, 1.0]


def describe_zero_offset(state: FittedState) -> str:
    """Return the phrase that qualifies a prediction without an offset."""
    has_log_link = state.objective is not None and state.objective.variance_power is not None
    return "at an exposure of 1" if has_log_link else "at an offset of 0"


def apply_link(ensemble: _core.TreeEnsemble, scores: Floats) -> Floats:
    """Convert the scores of a boosted `ensemble` to predictions of the same shape."""
    link = json.dumps(json.loads(_core.get_aggregation_json(ensemble) or "")["link"])
    rows = scores.reshape(-1, ensemble.output_width)
    return _core.apply_calibration(rows, link).reshape(scores.shape)


def add_offsets(scores: Floats, offsets: Floats | None) -> Floats:
    """Return `scores`, which is a vector for a regressor, plus `offsets`."""
    return scores if offsets is None else scores + offsets.reshape(scores.shape)
