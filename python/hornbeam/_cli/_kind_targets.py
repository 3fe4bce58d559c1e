"""The flags and columns of `--event` and `--treatment`. It does not import scikit-learn."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from .._model._kind import ModelKind
from .._model._survival import SurvivalKind, convert_times
from ._conversion import convert_to_numbers, format_examples
from ._labeled_table import LabeledTable
from ._read_config import ReadConfig

_INCOMPATIBLE_FLAGS = (
    "time",
    "task",
    "log_target",
    "max_samples",
    "time_budget",
    "loss",
    "exposure",
)


def check_kind_flags(args: Namespace) -> None:
    """Reject the flags of `hornbeam fit` that have no meaning with `--event` or `--treatment`."""
    if args.max_trimmed_fraction is not None and args.treatment is None:
        raise ValueError("--max-trimmed-fraction requires --treatment")
    if args.event is None and args.treatment is None:
        if args.positive is not None:
            raise ValueError("--positive names a value of the --event or --treatment column")
        return
    flag = "--event" if args.treatment is None else "--treatment"
    if args.event is not None and args.time is not None:
        raise ValueError("with --event, name the column of times with --target, not --time")
    for name in _INCOMPATIBLE_FLAGS:
        if getattr(args, name) not in (None, False):
            raise ValueError(f"--{name.replace('_', '-')} cannot be combined with {flag}")
    if args.model not in ("auto", "forest"):
        raise ValueError(
            f"{flag} fits a forest, so it cannot be combined with --model {args.model}"
        )


def apply_event_flags(config: ReadConfig, model: Any, args: Namespace) -> ReadConfig:
    """Apply `--event` and `--positive` of `hornbeam report` to the configuration of `model`."""
    if getattr(model, "_kind_class", None) is not SurvivalKind:
        if args.event is not None or args.positive is not None:
            raise ValueError("--event and --positive are for a survival forest")
        return config
    if (event := args.event or config.event) is None:
        raise ValueError("this model was fitted in Python, so name its events with --event")
    return replace(config, event=event, positive=args.positive or config.positive)


def check_prediction_flags(kind: ModelKind | None, args: Namespace) -> None:
    """Reject the flags of `hornbeam predict` that have no meaning for the model's kind."""
    if isinstance(kind, SurvivalKind):
        if args.proba or args.interval is not None:
            raise ValueError("a survival forest has no --proba or --interval; try --times")
        convert_times(args.times)
    elif args.times:
        raise ValueError("--times is for a survival forest")
    elif kind is not None and args.proba:
        raise ValueError(f"--proba is for classifiers, but this is {kind.model_name}")


def convert_kind_table(table: LabeledTable, config: ReadConfig) -> LabeledTable:
    """Convert the target, and the event or treatment if `table` has it, to numbers."""
    is_survival = config.event is not None
    flag = "--event" if is_survival else "--treatment"
    y = table.y if is_survival else _convert_binary_outcome(table.y)
    y = convert_to_numbers(y, f"--target with {flag}")
    if is_survival and (y < 0).any():
        raise ValueError(f"a time cannot be negative, but {y.name!r} has {y.min()!r}")
    if (column := table.indicator) is None:
        return replace(table, y=y)
    if config.positive is not None:
        column = _match_value(column, config.positive)
    column = _convert_yes_and_no(column)
    is_number = column.dtype.is_numeric() or column.dtype == pl.Boolean
    if not is_number or (is_survival and not column.cast(pl.Float64).is_in([0.0, 1.0]).all()):
        expected = "0 and 1" if is_survival else "numbers"
        meaning = "an event" if is_survival else "a treated row"
        raise ValueError(
            f"{flag} needs {expected}, true and false, or yes and no, but {column.name!r} holds "
            f"{format_examples(column)}; name the value that marks {meaning} with --positive"
        )
    return replace(table, y=y, indicator=convert_to_numbers(column, flag))


def _convert_yes_and_no(column: pl.Series) -> pl.Series:
    """Convert a column of yes and no to booleans. Return any other column unchanged."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column
    labels = column.cast(pl.String).str.to_lowercase()
    return labels == "yes" if labels.is_in(["yes", "no"]).all() else column


def _convert_binary_outcome(y: pl.Series) -> pl.Series:
    """An effect on an outcome of yes and no is on the rate of yes."""
    y = _convert_yes_and_no(y)
    if not (y.dtype.is_numeric() or y.dtype == pl.Boolean) and y.n_unique() == 2:
        raise ValueError(
            "--target with --treatment needs numbers, true and false, or yes and no, but "
            f"{y.name!r} holds {format_examples(y)}; recode it as 0 and 1"
        )
    return y


def _match_value(column: pl.Series, text: str) -> pl.Series:
    """Return a mask of the rows whose value is `text`, as a string or as a number."""
    is_match = column.cast(pl.String).str.to_lowercase() == text.lower()
    if column.dtype.is_numeric():
        with suppress(ValueError):
            is_match = column == float(text)
    if not is_match.any():
        raise ValueError(
            f"--positive {text!r} is in no row of {column.name!r}, which holds "
            f"{format_examples(column)}"
        )
    return is_match
