"""A table's features and role columns: target, time, weight, group, exposure."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from .._utils._formatting import format_count
from .._utils._typing import Floats
from ._conversion import convert_to_numbers, format_examples
from ._losses import convert_exposures, drop_unexposed_rows
from ._read_config import ReadConfig


@dataclass(frozen=True)
class LabeledTable:
    X: pl.DataFrame
    y: pl.Series
    time: pl.Series | None
    weights: pl.Series | None
    groups: pl.Series | None
    #: The log of the exposure.
    offset: Floats | None = None
    #: The events or the treatment.
    indicator: pl.Series | None = None

    @property
    def report_options(self) -> dict[str, Any]:
        """The keyword arguments for `ReportContext`."""
        roles = {"time": self.time, "sample_weight": self.weights, "groups": self.groups}
        return {"target": self.y.name, "offset": self.offset, **roles}

    @property
    def fit_options(self) -> dict[str, Any]:
        """The keyword arguments for `fit`."""
        groups = {} if self.groups is None else {"groups": self.groups}
        offset = {} if self.offset is None else {"offset": self.offset}
        return {"sample_weight": self.weights, **groups, **offset}


def build_labeled_table(
    frame: pl.DataFrame, config: ReadConfig, features: list[str], notes: list[str]
) -> LabeledTable:
    """Validate the role columns. Rows with a missing value in one are dropped, with a note."""
    columns, dropped_counts = set(frame.columns), Counter[str]()
    roles = (*config.role_columns, config.indicator_column)
    names = [name for name in roles if name is not None and name in columns]
    frame = drop_incomplete_rows(frame, names, dropped_counts)
    if frame.is_empty():
        raise ValueError(f"column {next(reversed(dropped_counts), names[0])!r} has no values")
    notes += format_dropped_row_notes(dropped_counts)
    if config.exposure in names:
        frame = drop_unexposed_rows(frame, config.exposure, notes)
    y, time, weights, groups, exposures, indicator = (
        frame[name] if name in names else None for name in roles
    )
    assert y is not None
    if time is not None and not (
        time.dtype.is_numeric() or time.dtype.is_temporal() or time.dtype == pl.Enum
    ):
        raise ValueError(
            f"--time needs dates or numbers, but {time.name!r} holds {format_examples(time)}; "
            "if those are dates, pass --date-format"
        )
    if weights is not None:
        weights = convert_to_numbers(weights, "--weight")
        if (weights < 0).any() or not (weights > 0).any():
            raise ValueError(
                f"--weight needs positive numbers, but {weights.name!r} has {weights.min()!r}"
            )
    offset = None if exposures is None else np.log(convert_exposures(exposures))
    return LabeledTable(frame[features], y, time, weights, groups, offset, indicator)


def drop_incomplete_rows(
    frame: pl.DataFrame, names: list[str], dropped_counts: Counter[str]
) -> pl.DataFrame:
    """Drop the rows with a null or NaN in the columns `names`, and add to `dropped_counts`."""
    for name in names:
        column = frame[name]
        column = column.fill_nan(None) if column.dtype.is_float() else column
        if column.has_nulls():
            dropped_counts[name] += column.null_count()
            frame = frame.filter(column.is_not_null())
    return frame


def format_dropped_row_notes(dropped_counts: Counter[str]) -> list[str]:
    return [
        f"Dropped {format_count(count, 'row')} with no {name!r}."
        for name, count in dropped_counts.items()
    ]


def resolve_max_samples(row_count: int, groups: pl.Series | None) -> int:
    """Return the `max_samples` that samples about `row_count` rows. It counts groups, if any."""
    if groups is None:
        return row_count
    return max(1, round(row_count * groups.n_unique() / len(groups)))
