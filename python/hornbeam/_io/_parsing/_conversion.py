"""The steps that turn a batch into a typed frame, whether formats are inferred or stored."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from ..._utils._exceptions import InputError, Message, Option
from .._batch import Batch
from .._names import format_values
from .._options import ReadOptions
from ._dates import DATE_ORDERS
from ._numbers import mask_missing_numbers
from ._raw_column import ParsedColumn, RawColumn, describe_cells
from ._subtotals import drop_subtotals
from ._totals import count_totals

_MIN_PARALLEL_ROWS = 30_000
_MAX_NOTE_COUNT = 5


class BatchConverter:
    """Converts the batches of one file, and remembers what must agree between them."""

    def __init__(self, options: ReadOptions, notes: list[Message]) -> None:
        self.options, self.notes = options, notes
        self._invalid_values: dict[str, tuple[int, str]] = {}
        self._contradictions: dict[str, InputError] = {}
        self._ambiguous_kinds: set[str] = set()

    def parse_columns(
        self,
        batch: Batch,
        indices: Mapping[str, int],
        parse: Callable[[RawColumn], ParsedColumn],
        *,
        keep_totals: bool = False,
    ) -> tuple[Batch, list[ParsedColumn]]:
        """Return `batch` without its totals, and its parsed string columns among `indices`."""
        raw_columns = []
        for name, index in indices.items():
            if (cells := batch.cells.to_series(index)).dtype == pl.String:
                typed = batch.typed_cells[index].head(len(cells)) if batch.typed_cells else None
                raw_columns.append(RawColumn(cells.alias(name), batch.lines, self.options, typed))
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            map_columns = pool.map if batch.cells.height >= _MIN_PARALLEL_ROWS else map
            columns = list(map_columns(parse, raw_columns))
        keep_totals |= batch.has_schema or self.options.footer_rows is not None
        if not keep_totals and (details := drop_subtotals(batch, columns, self.notes)):
            return self.parse_columns(details, indices, parse)
        if keep_totals or not (count := count_totals(batch, columns, self.notes)):
            return batch, columns
        batch = batch.slice(0, batch.cells.height - count)
        return self.parse_columns(batch, indices, parse, keep_totals=True)

    def apply_style(self, column: ParsedColumn, style: str) -> ParsedColumn:
        """Select the expected `style`, or another if no value of that kind is ambiguous.

        The contradiction and the ambiguous value may be in different columns or batches.
        """
        if (expected := column.candidates.get(style)) is None or not style:
            return column
        kind, is_ambiguous = column.kind, len(column.styles) > 1
        if style not in column.styles:
            is_ambiguous |= (expected != column.values).any()
            cells = column.raw.find_invalid(expected.is_null() & column.values.is_not_null())
            message = (
                t"column {column.raw.name!r} has {describe_cells(cells)}, which contradicts the "
                t"expected {_get_option(style)}; correct the file, or pass "
                t"{_get_option(column.styles[0])} if every value has that format"
            )
            self._contradictions.setdefault(kind, InputError(message))
        if is_ambiguous:
            self._ambiguous_kinds.add(kind)
        if kind in self._ambiguous_kinds and kind in self._contradictions:
            raise self._contradictions[kind]
        return column.select_style(style) if style in column.styles else column

    def build_frame(
        self, batch: Batch, indices: Mapping[str, int], columns: list[ParsedColumn]
    ) -> tuple[pl.DataFrame, list[ParsedColumn]]:
        """Return the columns at `indices` as a typed frame, and `columns` with one style each."""
        evidence = [column for column in columns if column.raw.name not in self.options.numeric]
        styles = {column.styles[0] for column in evidence if len(column.styles) == 1}
        columns = [_resolve_style(column, styles, batch.separator) for column in columns]
        series = {name: batch.cells.to_series(index) for name, index in indices.items()}
        for column in columns:
            series[name := column.raw.name] = column.values
            if (cells := column.invalid) is not None:
                count, examples = self._invalid_values.get(name) or (0, describe_cells(cells))
                self._invalid_values[name] = count + len(cells), examples
        frame, tokens = pl.DataFrame(series), list(self.options.missing)
        return mask_missing_numbers(frame, tokens) if tokens else frame, columns

    def report_invalid_values(self) -> None:
        for name, (count, examples) in list(self._invalid_values.items())[:_MAX_NOTE_COUNT]:
            self.notes.append(
                f"In {name!r}, invalid values became missing: {count:,}, such as {examples}."
            )
        if others := list(self._invalid_values)[_MAX_NOTE_COUNT:]:
            self.notes.append(f"Invalid values also became missing in {format_values(others)}.")


def check_single_style(column: ParsedColumn) -> None:
    """Raise `InputError` if each invalid cell with a digit would be valid under another style."""
    raw, merged = column.raw, pl.select(pl.coalesce(*column.candidates.values())).to_series()
    if column.invalid is None or merged.count() == column.values.count():
        return
    if not raw.find_invalid(merged.is_null())["string"].str.contains(r"\d").any():
        styles = "decimal marks" if column.kind == "number" else "date orders"
        raise InputError(
            t"column {raw.name!r} mixes {styles}: {describe_cells(column.invalid)} does not match "
            t"{_get_option(column.styles[0])}, unlike the other values; correct the file, or "
            t"pass {Option('categorical', raw.name)} to read it as strings"
        )


def _resolve_style(column: ParsedColumn, evidence: set[str], separator: str | None) -> ParsedColumn:
    """Select a style by `decimal`, the styles of unambiguous columns, or the separator."""
    raw, styles = column.raw, column.styles
    if len(styles) == 1:
        return column
    if raw.options.decimal and raw.options.decimal in styles:
        return column.select_style(raw.options.decimal)
    styles = [style for style in styles if style in evidence]
    if column.kind == "number" and styles in ([], [","]):
        has_point = raw.mask_missing(raw.strings).str.contains(".", literal=True)
        if not styles:  # Semicolons are the separator in locales with decimal commas.
            styles = ["."] * (separator in (",", None) or (separator != ";" and has_point.any()))
        elif has_point.all() or (has_point.any() and separator in (",", None)):
            styles = []  # These points are as likely to be decimal marks as to group digits.
    if len(styles) == 1:
        return column.select_style(styles[0])
    first, second = (column.candidates[style] for style in column.styles[:2])
    row = first.ne_missing(second).arg_true()[0]
    check_single_style(column)
    raise InputError(
        t"in column {raw.name!r}, {raw.cells[row]!r} (on line {raw.lines[row]}) may be "
        t"{first[row]} or {second[row]}; pass {_get_option(column.styles[0])} for the first or "
        t"{_get_option(column.styles[1])} for the second"
    )


def _get_option(style: str) -> Option:
    if style in DATE_ORDERS:
        return Option("date_format", DATE_ORDERS[style])
    return Option("decimal", style)
