"""`hornbeam explain`: prints one row's SHAP values as a text bar chart."""

import textwrap
from argparse import Namespace

import numpy as np
import polars as pl

from ..._load import load
from ..._model._model_support import check_model_operation
from ..._model._trimming import OverlapError
from ..._report._explanation_steps import ExplanationSteps, compute_explanation_steps
from ..._utils._formatting import format_count, format_value, truncate_middle
from .._losses import convert_exposures
from .._model_reader import ModelReader
from .._models import unwrap_log_target
from .._notes import print_notes
from .._reading_flags import build_read_options

_MAX_STEPS = 12
_MAX_BAR_LENGTH = 24


def run(args: Namespace) -> None:
    model = load(args.model_path)
    check_model_operation(model, "hornbeam explain")
    estimator = unwrap_log_target(model)
    reader = ModelReader(estimator._state, args.model_path, args.exposure)
    row, line_number = _read_row(reader, args)
    print_notes(reader.notes)
    to_target_units = np.asarray if model is estimator else model.from_log
    offset = None
    if (name := reader.config.exposure) is not None:
        if not (exposures := convert_exposures(row[name])) > 0:
            raise ValueError(f"--row {args.row} has no positive {name!r}, so nothing is predicted")
        offset, row = np.log(exposures), row[reader.features]
    try:
        [steps] = compute_explanation_steps(estimator, row, to_target_units, _MAX_STEPS, offset)
    except OverlapError as error:
        raise ValueError(
            f"--row {args.row} has no estimated effect: similar training rows all had the same "
            "treatment"
        ) from error
    location = f" (line {line_number})" if line_number else ""
    print(textwrap.fill(f"Row {args.row:,}{location}. {steps.summary}", 80))
    print()
    _print_bars(steps)


def _read_row(reader: ModelReader, args: Namespace) -> tuple[pl.DataFrame, int | None]:
    """Return the row at index `args.row`, and its line number if the file is delimited text."""
    row_offset = 0
    for frame, batch in reader.read(args.data_path, build_read_options(args)):
        if (index := args.row - row_offset) < frame.height:
            return frame.slice(index, 1), batch.lines[index] if batch.separator else None
        row_offset += frame.height
    raise ValueError(
        f"--row {args.row} is out of range: {args.data_path} has "
        f"{format_count(row_offset, 'row')}, numbered from 0"
    )


def _print_bars(steps: ExplanationSteps) -> None:
    labels = [truncate_middle(format_value(label), 50) for label in steps.labels]
    values = np.diff(steps.totals)
    lengths = np.round(_MAX_BAR_LENGTH * values / (np.abs(values).max() or 1)).astype(int).tolist()
    label_width, change_width = max(map(len, labels)), max(map(len, steps.changes))
    for label, change, length in zip(labels, steps.changes, lengths, strict=True):
        bar = ("+" if length > 0 else "-") * abs(length)
        print(f"  {label:{label_width}}  {change:>{change_width}}  {bar}".rstrip())
