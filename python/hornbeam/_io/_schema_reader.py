"""Reading a file in batches, with the column types and formats of a model's training file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from .._utils._exceptions import InputError, Message, Option, format_message
from .._utils._names import format_suggestion
from ._batch import Batch
from ._names import format_values, make_unique_names, match_name
from ._options import ReadHints, ReadOptions
from ._parsing import _dates, _labels, _numbers
from ._parsing._conversion import BatchConverter
from ._parsing._raw_column import ColumnFormat, ParsedColumn, RawColumn, describe_cells
from ._sources import prefix_errors, read_batches


class ExpectedColumn(NamedTuple):
    """A column's format at fit, and the model's categories if it is categorical."""

    format: ColumnFormat
    categories: Sequence[object] = ()


class SchemaReader:
    """Reads the `required` columns, and the `optional` ones that the file has.

    A file without a header takes its names from the item of `name_lists` that has its width.
    """

    def __init__(
        self,
        required: Mapping[str, ExpectedColumn],
        optional: Mapping[str, ExpectedColumn],
        name_lists: Sequence[Sequence[str]],
        options: ReadOptions,
        hints: ReadHints | None = None,
    ) -> None:
        #: Formatted for the command line when `read` is exhausted.
        self.notes: list[str] = []
        self._hints = (hints or ReadHints())._replace(names=list(required))
        columns = {**optional, **required}
        self._options = options.inherit(self._hints.training)
        self._names_by_width = {len(names): list(names) for names in reversed(name_lists)}
        self._formats = {name: column.format for name, column in columns.items()}
        self._categories = {
            name: pl.Series(list(map(_format_category, column.categories)), dtype=pl.String)
            for name, column in columns.items()
        }

    def read(
        self, path: Path, *, by_position: bool = False
    ) -> Iterator[tuple[pl.DataFrame, Batch]]:
        """Yield each batch as a typed frame with the model's names, and as the file has it."""
        converter = BatchConverter(self._options, messages := list[Message]())
        with prefix_errors(path):
            for batch in read_batches(path, self._options, self._hints, messages):
                indices = self._find_columns(batch, by_position)
                renamed = dict(enumerate(batch.cells.columns)) | {i: n for n, i in indices.items()}
                converter.options = self._options.resolve_names(list(renamed.values()))
                parse = partial(self._parse_column, has_schema=batch.has_schema)
                rows, columns = converter.parse_columns(
                    batch, indices, parse, keep_totals=self._hints.keep_all_rows
                )
                columns = [converter.apply_style(c, self._get_style(c.raw)) for c in columns]
                frame, columns = converter.build_frame(rows, indices, columns)
                for column in columns:
                    column_format = self._formats[name := column.raw.name]
                    _check_invalid_values(column, column_format)
                    if not column_format.style:  # Later batches must agree.
                        self._formats[name] = replace(column_format, style=column.styles[0])
                yield frame, rows
        converter.report_invalid_values()
        self.notes += [format_message(message, use_flags=True) for message in messages]

    def _find_columns(self, batch: Batch, by_position: bool) -> dict[str, int]:
        """Return the index of each expected column. A batch without names gets the model's."""
        width = batch.cells.width
        if by_position or batch.cells.columns == make_unique_names([""] * width, []):
            if width not in self._names_by_width:
                counts = " or ".join(map(str, sorted(self._names_by_width)))
                raise ValueError(f"columns are matched by position: found {width}, not {counts}")
            batch.cells.columns = self._names_by_width[width]
        indices = {name: index for index, name in enumerate(batch.cells.columns)}
        matches = {name: match_name(name, indices) for name in self._formats}
        if absent := [name for name in self._hints.names if matches[name] is None]:
            hint: Message = format_suggestion(absent[0], indices.keys() - matches.values())
            if width == 1 and len(absent) > 1:
                hint = t"; the file has only one column, so try {Option('separator')}"
            subject = "columns" if len(absent) > 1 else "column"
            raise InputError(t"the model needs the {subject} {format_values(absent, 5)}{hint}")
        return {name: indices[match] for name, match in matches.items() if match is not None}

    def _get_style(self, raw: RawColumn) -> str:
        """Return the expected decimal mark or date order."""
        column_format = self._formats[raw.name]
        if column_format.kind != "date":
            return raw.options.decimal or column_format.style
        style = raw.options.get_date_format(raw.name) or column_format.style
        return _dates.get_date_order(style) if "%" in style else style

    def _parse_column(self, raw: RawColumn, *, has_schema: bool) -> ParsedColumn:
        column_format, style = self._formats[raw.name], self._get_style(raw)
        if {raw.typed_kind, kind := column_format.kind} not in ({kind}, {"number", "boolean"}):
            raw = raw.drop_typed()
        match kind:
            case "text" if has_schema and column_format.is_verbatim:
                return _labels.keep_strings(raw, strip=False)
            case "text":
                fold_case = raw.options.merge_labels and not column_format.is_verbatim
                return _labels.match_categories(
                    raw, self._categories[raw.name], fold_case=fold_case
                )
            case "time":
                return _dates.parse_times(raw)
            case "date":
                column, override = (
                    _dates.parse_dates(raw, style),
                    raw.options.get_date_format(raw.name),
                )
                if "%" not in (date_format := override or column_format.style) and not override:
                    return column
                pivot = bool(override or column_format.version)
                formatted = _dates.parse_with_format(raw, date_format, pivot=pivot)
                return max(formatted, column, key=lambda item: item.values.count())
            case _:
                return _parse_numbers(raw, column_format, style)


def _format_category(category: object) -> str:
    return str(int(category) if isinstance(category, float) and category.is_integer() else category)


def _parse_numbers(raw: RawColumn, column_format: ColumnFormat, style: str) -> ParsedColumn:
    """Raise `ValueError` if the column's percentages may have another scale than at fit."""
    unit, is_scaled = column_format.unit, column_format.version > 0
    if unit == "%" and not is_scaled and raw.typed is not None:
        raise ValueError(
            f"column {raw.name!r} was read at fit with 15% as 15, but a spreadsheet stores 15% "
            "as 0.15; save the sheet as CSV, or refit the model"
        )
    is_fraction = unit == "%" and is_scaled
    column = None if is_fraction else _numbers.cast_numbers(raw)
    if column and (not style or column.styles[0] in ("", style)):
        return column
    if raw.strings.str.contains(_labels.BOOLEAN).any():
        return _labels.parse_booleans(raw)
    # A spreadsheet stores 15% as 0.15, so its columns accept percentages. Others keep their unit.
    has_new_percent = not unit and raw.strings.str.ends_with("%").any()
    expected_unit = "" if has_new_percent and not column_format.is_verbatim else unit or None
    return _numbers.parse_numbers(
        raw, expected_unit, allow_unitless=not is_fraction, scale_percent=is_scaled
    )


def _check_invalid_values(column: ParsedColumn, column_format: ColumnFormat) -> None:
    """Words become missing if some did at fit. Any other invalid value is an error."""
    name, kind, cells = column.raw.name, column_format.kind, column.invalid
    if cells is None or name in column.raw.options.numeric:
        return
    if column_format.is_lenient:
        pattern = _numbers.INFORMATIVE if kind == "number" and column.styles != [","] else r"\d"
        if column.values.count() and not column_format.version:
            pattern = "%$"
        elif column_format.unit == "%":
            pattern = r"\d"
        cells = cells.filter(pl.col("string").str.contains(pattern))
    if len(cells):
        unit = f" with {column_format.unit!r}" if column_format.unit else ""
        other = Option("numeric", name) if kind == "number" else Option("date_format")
        raise InputError(
            t"column {name!r} held {kind}s{unit} at fit, but has {describe_cells(cells)}; correct "
            t"the file, or pass {Option('missing')}, {other} or {Option('footer_rows')}"
        )
