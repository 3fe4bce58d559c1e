"""`hornbeam fit --max-samples` on a Parquet table larger than memory, which is read in batches."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from .._distributed._gather import Partition
from .._distributed._local_backend import LocalBackend
from .._distributed._partitioned_dataset import fit_partitions
from .._estimators._fit_backend import fit_trees_locally
from .._estimators._log_target import LogTargetRegressor
from .._io._parsing._raw_column import ColumnFormat
from .._io._schema_reader import ExpectedColumn, SchemaReader
from .._utils._typing import Codes
from ._conversion import convert_to_labels, convert_to_numbers
from ._labeled_table import (
    LabeledTable,
    drop_incomplete_rows,
    format_dropped_row_notes,
    resolve_max_samples,
)
from ._models import unwrap_log_target
from ._read_config import ReadConfig


def fit_streaming(
    model: Any, path: Path, config: ReadConfig, sample: LabeledTable, task: str
) -> tuple[LabeledTable, list[str]]:
    """Fit `model` on all rows of `path`. Return the rows that were scored out of bag, and notes."""
    stream = _BatchStream(path, config, sample, task)
    groups = stream.read_groups()
    template = model.estimator if isinstance(model, LogTargetRegressor) else model
    template.set_params(max_samples=resolve_max_samples(template.max_samples, groups))

    def fit_forest(forest: Any, transform_target: Callable[[Any], Any] = lambda y: y) -> None:
        backend = LocalBackend(
            lambda: stream.read_partitions(transform_target), on_oob_rows=stream.keep_rows
        )
        fit_partitions(forest, backend, fit_trees_locally, groups)

    if isinstance(model, LogTargetRegressor):
        model._fit_with(sample.y, fit_forest)
    else:
        fit_forest(model)
    frame, notes = pl.concat(stream.kept_frames), format_dropped_row_notes(stream.dropped_counts)
    if len(frame) < (count := unwrap_log_target(model)._state.bags.n_rows):
        notes.append(f"Scores and checks are from a sample of {len(frame):,} of {count:,} rows.")
    time, weights, groups = (
        None if name is None else frame[name] for name in (config.time, config.weight, config.group)
    )
    table = LabeledTable(frame[sample.X.columns], frame[sample.y.name], time, weights, groups)
    return table, stream.notes + notes


class _BatchStream:
    """Reads the file with the column types of `sample`. Each pass resets notes and counts."""

    def __init__(self, path: Path, config: ReadConfig, sample: LabeledTable, task: str) -> None:
        self._path, self._config, self._task = path, config, task
        self._features, self._target_name = sample.X.columns, sample.y.name
        self._target_dtype = sample.y.dtype
        self._role_columns = [name for name in config.role_columns if name]
        self._current_frame = pl.DataFrame()
        self.kept_frames: list[pl.DataFrame] = []
        self.dropped_counts = Counter[str]()
        self.notes: list[str] = []

    def read_groups(self) -> pl.Series | None:
        """Return the whole group column, which the bootstrap needs to sample whole groups."""
        if (name := self._config.group) is None:
            return None
        groups = pl.concat([frame[name] for frame in self._read_frames([])])
        if groups.is_empty():
            raise ValueError(f"{self._path}: column {name!r} has no values")
        return groups

    def read_partitions(self, transform_target: Callable[[Any], Any]) -> Iterator[Partition]:
        weight_name = self._config.weight
        for frame in self._read_frames(self._features):
            weights = convert_to_numbers(frame[weight_name], "--weight") if weight_name else None
            y = self._convert_target(frame[self._target_name])
            self._current_frame = frame.with_columns(y, *([] if weights is None else [weights]))
            yield frame[self._features], transform_target(y), weights

    def keep_rows(self, rows: Codes) -> None:
        """Append `rows` of the current batch to `kept_frames`."""
        self.kept_frames.append(self._current_frame[rows])

    def _read_frames(self, features: list[str]) -> Iterator[pl.DataFrame]:
        """Yield `features` and the role columns, without the rows that lack a role's value."""
        config = self._config
        columns = {
            name: ExpectedColumn(config.formats.get(name, ColumnFormat("number")))
            for name in (*features, *self._role_columns)
        }
        reader = SchemaReader(columns, {}, [config.column_names], config.options)
        self.notes, self.dropped_counts = reader.notes, Counter()
        for frame, _ in reader.read(self._path):
            yield drop_incomplete_rows(frame, self._role_columns, self.dropped_counts)

    def _convert_target(self, column: pl.Series) -> pl.Series:
        if self._task == "regression":
            return convert_to_numbers(column, "regression")
        if self._target_dtype != pl.String and convert_to_labels(column).dtype == pl.String:
            raise ValueError(f"{column.name!r} holds non-integer values; pass --task regression")
        return column.cast(self._target_dtype)
