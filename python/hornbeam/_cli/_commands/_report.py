"""`hornbeam report`: writes the report for a saved model, from its training file or new rows."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import polars as pl

from ..._inspection._row_origins import UndecidableRowsError
from ..._io._sources import prefix_errors
from ..._load import load
from ..._model._model_support import check_model_operation
from ..._report._context import ReportContext
from .._conversion import convert_to_labels, convert_to_numbers
from .._kind_models import KindSummary
from .._kind_targets import apply_event_flags, convert_kind_table
from .._labeled_table import LabeledTable, build_labeled_table
from .._model_reader import ModelReader
from .._models import unwrap_log_target
from .._notes import print_notes
from .._output_paths import check_outputs
from .._read_config import ReadConfig
from .._reading_flags import build_read_options
from .._summary import Summary, check_and_write_report


def run(args: Namespace) -> None:
    data_path = args.data_path
    check_outputs([args.output], [args.model_path, data_path])
    model = load(args.model_path)
    check_model_operation(model, "report")
    reader = ModelReader(unwrap_log_target(model)._state, args.model_path, args.exposure)
    target = args.target or reader.config.target
    if target is None:
        raise ValueError("this model was fitted in Python, so name its target with --target")
    if target in reader.features:
        raise ValueError(f"{target!r} cannot be the target: it is one of the model's features")
    reader.config = apply_event_flags(reader.config, model, args)
    frames = [frame for frame, _ in reader.read(data_path, build_read_options(args), target)]
    with prefix_errors(data_path):
        config = replace(reader.config, target=target)
        table = build_labeled_table(_concat_frames(frames), config, reader.features, reader.notes)
        if has_kind := unwrap_log_target(model)._state.kind is not None:
            table = convert_kind_table(table, config)
        elif reader.classes is None:
            table = replace(table, y=convert_to_numbers(table.y, "this model"))
        else:
            table = replace(table, y=convert_to_labels(table.y))
        print_notes(reader.notes)
    try:
        write_report = _write_kind_report if has_kind else _write_report
        print(write_report(model, table, config, reader.notes, args))
    except UndecidableRowsError as error:
        raise ValueError(
            f"cannot determine whether {data_path} holds training rows: {error.cause}. Pass "
            "--rows new for rows that the model was not fitted on, or --rows train"
        ) from None


def _write_report(
    model: Any, table: LabeledTable, config: ReadConfig, notes: list[str], args: Namespace
) -> str:
    """Write the page, and return the summary."""
    with prefix_errors(args.data_path):
        context = ReportContext(model, table.X, table.y, rows=args.rows, **table.report_options)
    diagnostics = check_and_write_report(context, notes, args.data_path, args.output)
    return Summary(context, diagnostics, context.n_rows, {"report": args.output}).format_text()


def _write_kind_report(
    model: Any, table: LabeledTable, config: ReadConfig, notes: list[str], args: Namespace
) -> str:
    summary = KindSummary(model, table, config, args.rows)
    summary.write_report(notes, args.data_path, args.output)
    return summary.format_text({"report": args.output})


def _concat_frames(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate batches. A column that is all null in a batch takes its dtype from the others."""
    frames = [
        pl.DataFrame([column if column.count() else column.cast(pl.Null) for column in frame])
        for frame in frames
    ]
    return pl.concat(frames, how="vertical_relaxed")
