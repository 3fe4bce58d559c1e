"""`hornbeam predict`: writes one CSV row for each input row, in batches.

Only `--interval` imports scikit-learn, which takes longer than predicting most files.
"""

import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..._data._log_scale import invert_log
from ..._data._matrix import FeatureMatrix
from ..._estimators._saved_model import SavedModel
from ..._io._batch import Batch
from ..._io._formats._excel import has_workbook_suffix
from ..._io._formats._parquet import is_typed
from ..._io._names import find_name
from ..._io._sources import prefix_errors
from ..._io._strings import strip_padding
from ..._model._positive_class import get_default_positive_index
from ..._utils._atomic_write import open_atomic
from ..._utils._execution import ExecutionContext
from ..._utils._typing import Array, Floats
from .._csv_output import format_csv
from .._kind_predictor import KindPredictor
from .._kind_targets import check_prediction_flags
from .._losses import convert_exposures
from .._model_reader import ModelReader
from .._models import unwrap_log_target
from .._notes import print_notes
from .._output_paths import check_outputs, check_standard_output, remove_compression_suffix
from .._reading_flags import build_read_options
from .._shift_notes import ShiftCounter
from .._threshold import DecisionRule, create_decision_rule

# Bounds the rows x classes matrix of probabilities.
_MAX_PREDICTED_VALUES = 1 << 21


def run(args: Namespace) -> None:
    output = args.output
    _check_output(output, [args.model_path, args.data_path])
    separator = "\t" if output and output.suffix.lower() == ".tsv" else ","
    model = SavedModel.load(args.model_path)
    if model.state.kind is not None:
        model.state.kind.check_operation("hornbeam predict")
    reader = ModelReader(model.state, args.model_path, args.exposure)
    check_prediction_flags(model.state.kind, args)
    if args.proba and reader.classes is None:
        raise ValueError("--proba is for classifiers, but this is a regressor; try --interval 0.9")
    default_index = get_default_positive_index(model.state)
    rule = create_decision_rule(reader.classes, args.threshold, args.pos_label, default_index)
    kind = model.state.kind
    kind_predictor = kind and KindPredictor(kind, model.state.ensemble, model.n_jobs, args)
    predict_intervals = _load_interval_predictor(args.model_path, None if kind else args.interval)
    output_width = 1 if reader.classes is None else len(reader.classes)
    chunk_size = max(1, _MAX_PREDICTED_VALUES // output_width)
    shift_counter = ShiftCounter(model.state, model.n_jobs)
    with nullcontext(sys.stdout.buffer) if output is None else open_atomic(output) as file:
        is_first_chunk = True
        for frame, batch in reader.read(args.data_path, build_read_options(args)):
            with prefix_errors(args.data_path):
                kept_columns = _select_kept_columns(batch, args.keep, args.data_path)
                for start in range(0, max(frame.height, 1), chunk_size):
                    rows = frame.slice(start, chunk_size)
                    exposures = None
                    if (name := reader.config.exposure) is not None:
                        exposures, rows = convert_exposures(rows[name]), rows[reader.features]
                    features = model.state.schema.encode_table(rows, model)
                    shift_counter.add_batch(features)
                    columns = [
                        *(column.slice(start, chunk_size) for column in kept_columns),
                        *(
                            kind_predictor.predict_columns(features)
                            if kind_predictor
                            else _predict_columns(model, features, exposures, rule, args)
                        ),
                        *predict_intervals(rows, exposures),
                    ]
                    file.write(format_csv(columns, separator, include_header=is_first_chunk))
                    is_first_chunk = False
            file.flush()
    kind_notes = kind_predictor.format_notes() if kind_predictor else []
    print_notes(reader.notes + rule.notes + kind_notes + shift_counter.format_notes())


def _check_output(output: Path | None, inputs: list[Path]) -> None:
    if output is None:
        check_standard_output(inputs)
        return
    check_outputs([output], inputs)
    uncompressed = remove_compression_suffix(output)
    if is_typed(output) or has_workbook_suffix(output) or uncompressed != output:
        raise ValueError(
            f"predictions are written as CSV, so name the output {uncompressed.stem}.csv"
        )


def _select_kept_columns(batch: Batch, names: list[str], data_path: Path) -> list[pl.Series]:
    """Return the `--keep` columns unparsed. Strings from text and spreadsheets are stripped."""
    columns = [batch.cells[find_name(name, batch.cells.columns)] for name in names]
    if is_typed(data_path):
        return columns
    return [strip_padding(column) if column.dtype == pl.String else column for column in columns]


def _predict_columns(
    model: SavedModel,
    features: FeatureMatrix,
    exposures: Floats | None,
    rule: DecisionRule,
    args: Namespace,
) -> list[pl.Series]:
    values = model.state.ensemble.predict(features, ExecutionContext(model.n_jobs))
    if (classes := model.state.classes) is None:
        if model.log_offset is not None:
            values = invert_log(values, model.log_offset)
        if exposures is not None:
            values *= exposures
        return [pl.Series("prediction", values, nan_to_null=True)]
    labels = pl.Series("prediction", classes.tolist())
    columns = [labels.gather(rule.select_classes(values))]
    if args.proba:
        pairs = zip(labels.cast(pl.String), values.T, strict=True)
        columns += [pl.Series(f"p_{label}", probabilities) for label, probabilities in pairs]
    return columns


def _load_interval_predictor(
    model_path: Path, coverage: float | None
) -> Callable[[pl.DataFrame, Floats | None], list[pl.Series]]:
    """Return a function that computes the `--interval` columns, which needs scikit-learn."""
    if coverage is None:
        return lambda *_: []
    from ..._load import load

    model = load(model_path)
    estimator = unwrap_log_target(model)
    if hasattr(estimator, "predict_set"):
        labels = pl.Series(estimator.classes_.tolist()).cast(pl.String)
        return lambda frame, _: [_format_sets(labels, model.predict_set(frame, coverage))]
    if hasattr(estimator, "predict_interval"):
        return partial(_predict_bounds, model, coverage)
    raise ValueError(
        f"--interval needs a forest or boosting, but this is a {type(estimator).__name__}"
    )


def _predict_bounds(
    model: Any, coverage: float, frame: pl.DataFrame, exposures: Floats | None
) -> list[pl.Series]:
    if exposures is None:
        bounds = model.predict_interval(frame, coverage)
    else:
        # The sign gives bounds of 0 to an exposure of 0, and none to a missing one.
        offset = np.log(np.where(exposures > 0, exposures, 1))
        bounds = (
            model.predict_interval(frame, coverage, offset=offset) * np.sign(exposures)[:, None]
        )
    pairs = zip(("lower", "upper"), bounds.T, strict=True)
    return [pl.Series(name, values, nan_to_null=True) for name, values in pairs]


def _format_sets(labels: pl.Series, is_member: Array) -> pl.Series:
    """Join the labels in each row's prediction set with `|`."""
    rows, class_indices = np.nonzero(is_member)
    pairs = pl.DataFrame({"row": rows, "set": labels.gather(class_indices)})
    return pairs.group_by("row", maintain_order=True).agg(pl.col("set").str.join("|"))["set"]
