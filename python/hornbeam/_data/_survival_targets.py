"""Validation and encoding of right-censored targets."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils._exceptions import RowError
from .._utils._typing import Codes, Floats
from ._frames import to_frame
from ._targets import convert_float_vector

_EXPECTED_Y = (
    "y must be a table with the columns 'event' and 'time', or a structured array with one "
    "boolean field and one time field"
)


def convert_survival_targets(y: Any) -> Floats:
    """Return a matrix with two columns: the time, and 1 for an event or 0 for a censored row."""
    time_name, event_name = _find_field_names(y)
    try:
        times = convert_float_vector(y[time_name], "time")
    except ValueError as error:
        raise ValueError(f"{error}. For durations, divide by a unit such as one day") from None
    events = convert_float_vector(y[event_name], "event")
    if len(times) != len(events):
        raise ValueError(f"y has {len(times):,} times, but {len(events):,} event indicators")
    for name, values, is_valid, expected in (
        ("time", times, (times >= 0) & (times < np.inf), "finite and not negative"),
        ("event", events, (events == 0) | (events == 1), "true or 1, or false or 0 if censored"),
    ):
        if not is_valid.all():
            row = is_valid.argmin()
            raise RowError(f"{name} must be {expected}, but is {values[row]:g} in row {row}")
    return np.column_stack([times, events])


def encode_outcomes(targets: Floats) -> tuple[Floats, Codes]:
    """Return the sorted distinct times, and each row's `2 * time_index + is_censored`."""
    unique_times, time_indices = np.unique(targets[:, 0], return_inverse=True)
    return unique_times, (2 * time_indices + (targets[:, 1] == 0)).astype(np.uint32)


def _find_field_names(y: Any) -> tuple[str, str]:
    """Return the names of the time and of the event indicator."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    names: list[Any] = []
    if isinstance(y, np.ndarray):
        names = list(y.dtype.names or ())
        # scikit-survival identifies the fields by their types.
        names.sort(key=lambda name: y.dtype[name].kind == "b")
        if [y.dtype[name].kind == "b" for name in names] == [False, True]:
            return names[0], names[1]
    elif isinstance(y, Mapping):
        names = list(y)
    elif len(getattr(y, "shape", ())) == 2:
        names = list(to_frame(y).names or ())
    if "time" not in names or "event" not in names:
        found = f"the columns {names!r:.200}" if names else f"an unlabeled {type(y).__name__}"
        raise ValueError(f"{_EXPECTED_Y}; got {found}")
    return "time", "event"
