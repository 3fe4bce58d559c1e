"""Reads a file with the column types and formats that a saved model expects."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from .._data._column import Column
from .._io._batch import Batch
from .._io._options import ReadHints, ReadOptions
from .._io._parsing._raw_column import ColumnFormat, ValueKind
from .._io._schema_reader import ExpectedColumn, SchemaReader
from .._model._state import FittedState
from ._losses import resolve_exposure_column
from ._read_config import ReadConfig

_VALUE_KINDS: dict[str, ValueKind] = {"numeric": "number", "datetime": "date", "duration": "time"}


class ModelReader:
    """`state` was loaded from `model_path`. `notes` is complete once `read` is exhausted."""

    def __init__(self, state: FittedState, model_path: Path, exposure: str | None = None) -> None:
        if state.n_outputs != 1:
            raise ValueError(
                f"{model_path} has {state.n_outputs} outputs, but the command line supports only "
                "one; load it in Python with hornbeam.load"
            )
        self.config, self.classes = ReadConfig.from_dict(state.read_config), state.classes
        exposure = resolve_exposure_column(state, exposure or self.config.exposure)
        self.config = replace(self.config, exposure=exposure)
        self.features = [str(column.name) for column in state.schema]
        self.notes: list[str] = []
        self._schema = state.schema

    def read(
        self, path: Path, options: ReadOptions, target: str | None = None
    ) -> Iterator[tuple[pl.DataFrame, Batch]]:
        """Yield one row for each input row, or with a `target` the data rows and role columns."""
        config, schema = self.config, self._schema
        required = {str(column.name): self._describe_feature(column) for column in schema}
        if config.exposure is not None and config.exposure not in required:
            required[config.exposure] = ExpectedColumn(self._get_format(config.exposure, "number"))
        optional = {}
        role_kinds: dict[str | None, ValueKind]
        if target is not None:
            required[target] = self._describe_target()
            if config.event is not None:
                kind: ValueKind = "number" if config.positive is None else "text"
                required[config.event] = ExpectedColumn(self._get_format(config.event, kind))
            role_kinds = {config.group: "text", config.weight: "number", config.time: "date"}
            role_kinds[config.treatment] = "number"
            optional = {
                name: ExpectedColumn(self._get_format(name, kind))
                for name, kind in role_kinds.items()
                if name
            }
        names_without_target = [name for name in config.column_names if name != config.target]
        name_lists = list(filter(None, (config.column_names, names_without_target, list(required))))
        hints = ReadHints(training=config.options, keep_all_rows=target is None)
        reader = SchemaReader(required, optional, name_lists, options, hints)
        self.notes = reader.notes
        return reader.read(path, by_position=schema.labels is None)

    def _describe_feature(self, column: Column) -> ExpectedColumn:
        kind = _VALUE_KINDS.get(column.kind, "text")
        column_format = replace(self._get_format(str(column.name), kind), kind=kind)
        return ExpectedColumn(column_format, column.levels)

    def _describe_target(self) -> ExpectedColumn:
        column_format = self._get_format(self.config.target, "number")
        if self.classes is None or self.classes.dtype.kind in "biuf":
            return ExpectedColumn(column_format)
        return ExpectedColumn(replace(column_format, kind="text"), self.classes.tolist())

    def _get_format(self, name: str | None, default_kind: ValueKind) -> ColumnFormat:
        return self.config.formats.get(name or "", ColumnFormat(default_kind, version=1))
