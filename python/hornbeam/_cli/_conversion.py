"""Task inference, and conversion of the target and weight columns, with errors that name flags."""

import polars as pl

from .._data._task import require_task
from .._io._names import format_values


def infer_task(y: pl.Series) -> tuple[str, str]:
    """Return the task that `y` implies and the reason, or raise if `--task` is required."""
    if y.dtype.is_temporal() or y.dtype.is_nested():
        raise ValueError(
            f"the target must hold numbers or labels, but {y.name!r} holds {format_examples(y)}"
        )
    distinct_count = y.n_unique()
    if not y.dtype.is_numeric() and distinct_count > max(len(y) / 2, 20):
        raise ValueError(
            f"{y.name!r} holds {distinct_count:,} distinct strings in {len(y):,} rows, such as "
            f"{format_examples(y)}; pass --numeric {y.name!r} if they are numbers, or "
            "--task classification if they are classes"
        )
    values = convert_to_numbers(y, "the target") if y.dtype.is_numeric() else y
    task, reason = require_task(values, repr(y.name))
    return task, f"as it holds {reason}"


def convert_to_numbers(column: pl.Series, subject: str) -> pl.Series:
    """Cast to finite floats. An error names `subject` as what requires numbers."""
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise ValueError(
            f"{subject} needs numbers, but {column.name!r} holds {format_examples(column)}; "
            f"--numeric {column.name!r} drops the rows with non-numeric values"
        )
    numbers = column.cast(pl.Float64)
    if numbers.is_infinite().any():
        raise ValueError(f"{column.name!r} holds infinity; --missing inf drops those rows")
    return numbers


def convert_to_labels(column: pl.Series) -> pl.Series:
    """Cast to booleans, integers or strings."""
    if column.dtype == pl.Boolean or column.dtype.is_integer():
        return column
    is_integral = column.dtype.is_numeric() and _fits_int64(column)
    return column.cast(pl.Int64 if is_integral else pl.String)


def format_examples(column: pl.Series) -> str:
    examples = column.head(1000).unique(maintain_order=True).head(3)
    return format_values([str(value) for value in examples])


def _fits_int64(numbers: pl.Series) -> bool:
    floats = numbers.cast(pl.Float64)
    return ((floats == floats.floor()) & (floats.abs() < 2**63)).all()
