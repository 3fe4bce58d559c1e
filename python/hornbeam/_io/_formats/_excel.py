"""Spreadsheets. The layout is found from strings, and the values come from the typed cells."""

import io
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from itertools import compress, product
from operator import itemgetter
from pathlib import Path
from string import ascii_uppercase
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from ..._utils._exceptions import Message, Option
from ..._utils._memory import check_memory
from .._batch import Batch, check_table_size, concat_batches
from .._layout import extract_data_rows
from .._names import format_values, match_name
from .._options import ReadHints, ReadOptions

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_YEAR = timedelta(days=366)
_DIMENSION = re.compile(rb"<(?:\w+:)?dimension ref=\"(?:\w+:)?([A-Z]{1,3})(\d+)\"")
_EMPTY_CELL = re.compile(rb"<(?:\w+:)?c [^>]*/>")
# A cell's address, or either corner of a merged range.
_ADDRESS = re.compile(rb'( r="|mergeCell ref="|:)([A-Z]{1,3})(\d+)(?=[":])(?=[^<>]*>)')
_MAX_DENSE_CELLS = 1 << 20


def has_workbook_suffix(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def is_workbook(path: Path) -> bool:
    """Return `False` also for delimited text that has a spreadsheet's suffix."""
    if not has_workbook_suffix(path):
        return False
    with path.open("rb") as file:
        head = file.read(64)
    if head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
        raise ValueError("the file is HTML or XML; open it in a spreadsheet and save it as XLSX")
    return head.startswith(_SIGNATURES)


def read_sheet(path: Path, options: ReadOptions, hints: ReadHints, notes: list[Message]) -> Batch:
    """Return the data rows of one sheet."""
    try:
        with path.open("rb") as file:
            source, row_numbers, epoch, has_merges = _inspect_archive(file)
            source.seek(0)
            workbook = CalamineWorkbook.from_filelike(source)
            preferred = match_name(hints.training.sheet or "", workbook.sheet_names)
            sheet = _select_sheet(workbook, options.sheet or preferred, has_merges, notes)
    except (CalamineError, BadZipFile, zlib.error) as error:
        raise ValueError(f"the file is not a valid spreadsheet: {error}") from None
    if sheet.end is None:
        raise ValueError("the sheet is empty")
    check_table_size(sheet.end[0] + 1, 3 * (sheet.end[1] + 1))
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else []:
        if top < len(rows) and left < len(rows[top]) and rows[top].count("") < len(rows[top]) - 1:
            # In a row of only strings, a horizontal span is a heading and remains one cell.
            end = left + 1 if set(map(type, rows[top])) == {str} else right + 1
            for row in rows[top : bottom + 1]:
                row[left:end] = [rows[top][left]] * len(row[left:end])
    lines = pl.Series((row_numbers or range(1, len(rows) + 1))[: len(rows)], dtype=pl.Int64)
    columns = [list(map(itemgetter(index), rows)) for index in range(len(rows[0]))]
    cells = pl.DataFrame({str(i): _format_cells(values) for i, values in enumerate(columns)})
    batch = Batch(cells, lines).filter(lines > (options.skip_rows or 0))
    batch = concat_batches(extract_data_rows(iter([batch]), options, hints, notes))
    is_data = lines.is_in(batch.lines.implode()).to_list()
    typed_cells = [
        _build_typed_column(name, list(compress(values, is_data)), epoch, notes)
        for name, values in zip(batch.cells.columns, columns, strict=False)
    ]
    return batch._replace(typed_cells=typed_cells)


def _inspect_archive(file: IO[bytes]) -> tuple[IO[bytes], list[int], datetime | None, bool]:
    """Return the file to read, its original row numbers, its epoch, and if it may merge cells.

    calamine does not report the epoch, and allocates the whole bounding box of a sparse sheet.
    It supports no merged cells in ODS, and parses an XLSX sheet a second time to find them.
    """
    names = (archive := ZipFile(file)).namelist() if is_zipfile(file) else []
    if "xl/workbook.xml" not in names:
        return file, [], None, "content.xml" not in names
    check_memory(3 * sum(item.file_size for item in archive.filelist), "decompressing the workbook")
    is_1904 = re.search(rb"date1904=[\"'](?:1|true)", archive.read("xl/workbook.xml"))
    epoch = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30)
    sheets = [name for name in names if re.fullmatch(r"xl/worksheets/.*\.xml", name)]
    for name in sheets:
        box = _DIMENSION.search(archive.open(name).read(4096))
        max_cell_count = max(archive.getinfo(name).file_size, _MAX_DENSE_CELLS)
        if not box or _parse_column(box[1]) * int(box[2]) > max_cell_count:
            return *_compact_sheets(archive, sheets), epoch, True
    return file, [], epoch, len(sheets) != 1 or b"mergeCell" in archive.read(sheets[0])


def _compact_sheets(archive: ZipFile, sheets: list[str]) -> tuple[IO[bytes], list[int]]:
    """Return a copy without unused rows and columns, and the original number of each row."""
    documents = {name: _EMPTY_CELL.sub(b"", archive.read(name)) for name in sheets}
    columns, rows = set(), set()
    for document in documents.values():
        for match in _ADDRESS.finditer(document):
            columns.add(match[2])
            rows.add(int(match[3]))
    check_table_size(len(rows), len(columns))
    names = (bytes(name) for n in (1, 2, 3) for name in product(ascii_uppercase.encode(), repeat=n))
    new_columns = dict(zip(sorted(columns, key=_parse_column), names, strict=False))
    new_rows = {row: number for number, row in enumerate(sorted(rows), 1)}

    def renumber_address(match: re.Match[bytes]) -> bytes:
        return b"%s%s%d" % (match[1], new_columns[match[2]], new_rows[int(match[3])])

    with ZipFile(buffer := io.BytesIO(), "w") as copy:
        for name in archive.namelist():
            data = _ADDRESS.sub(renumber_address, documents.get(name, b"")) or archive.read(name)
            copy.writestr(name, data)
    return buffer, list(new_rows)


def _parse_column(name: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(name)))


def _select_sheet(
    workbook: CalamineWorkbook, query: str | None, has_merges: bool, notes: list[Message]
) -> CalamineSheet:
    """By default, return the first visible sheet with at least two rows and two columns."""
    names = workbook.sheet_names
    if (name := match_name(query or "", names)) is not None:
        return workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
    if query or not names:
        raise ValueError(f"there is no sheet {query!r}; the sheets are {format_values(names, 10)}")
    visible = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = []
    for name in visible or names:
        sheets.append(sheet := workbook.get_sheet_by_name(name, load_merged_cells=has_merges))
        if min(sheet.height, sheet.width) > 1:
            break
    else:
        sheet = max(sheets, key=lambda sheet: sheet.height > 1)
    if others := format_values([name for name in names if name != sheet.name]):
        notes.append(t"Read the sheet {sheet.name!r}; {Option('sheet')} selects another: {others}.")
    return sheet


def _format_cells(values: Sequence[Any]) -> pl.Series:
    """Polars formats floats several times as fast as `str` does."""
    if set(map(type, values)) == {str}:
        return pl.Series(values, dtype=pl.String)
    strings = pl.Series([None if type(v) is float else str(v) for v in values], dtype=pl.String)
    numbers = pl.Series([v if type(v) is float else None for v in values], dtype=pl.Float64)
    integers = numbers.cast(pl.Int64, strict=False)
    digits = integers.cast(pl.String).zip_with(integers == numbers, numbers.cast(pl.String))
    return digits.zip_with(strings.is_null(), strings)


def _build_typed_column(
    name: str, values: Sequence[Any], epoch: datetime | None, notes: list[Message]
) -> pl.Series:
    """Return the values of the column's most common non-string type, and null for the others."""
    if int in (types := set(map(type, values)) - {str}):
        values = [float(value) if type(value) is int else value for value in values]
        types = types - {int} | {float}
    if len(types) > 1:
        values = _unify_temporal_types(name, values, types, epoch, notes)
        counts = Counter(type(value) for value in values if type(value) is not str)
        types = {counts.most_common(1)[0][0]}
    if not types:
        return pl.Series(name)
    [value_type] = types
    column = pl.Series(name, [value if type(value) is value_type else None for value in values])
    if value_type is float and column.equals(integers := column.cast(pl.Int64, strict=False)):
        return integers
    return column


def _unify_temporal_types(
    name: str, values: Sequence[Any], types: set[type], epoch: datetime | None, notes: list[Message]
) -> list[Any]:
    """Convert times to durations, and dates and nearby serial numbers to one type."""
    if types & {time, timedelta}:
        return list(map(_convert_to_duration, values))
    values = [datetime.combine(value, time()) if type(value) is date else value for value in values]
    dates = [value for value in values if type(value) is datetime]
    serials = [value for value in values if type(value) is float]
    if epoch and dates and serials:
        low, high = max(min(dates) - epoch - _YEAR, _YEAR), max(dates) - epoch + _YEAR
        if low.days <= min(serials) and max(serials) <= min(high, datetime.max - epoch).days:
            notes.append(f"In {name!r}, read {len(serials):,} unformatted numbers as dates.")
            values = [
                epoch + timedelta(milliseconds=round(value * 86_400_000))
                if type(value) is float
                else value
                for value in values
            ]
    if all(value.time() == time() for value in values if type(value) is datetime):
        return [value.date() if type(value) is datetime else value for value in values]
    return values


def _convert_to_duration(value: Any) -> Any:
    """calamine returns an `h:mm` cell of 24 hours or more as a date just after the epoch."""
    if type(value) is time:
        return datetime.combine(date.min, value) - datetime.min
    if isinstance(value, date) and value.year in (1900, 1904) and value.month <= 2:
        timestamp = value if isinstance(value, datetime) else datetime.combine(value, time())
        return timestamp - (datetime(1899, 12, 31) if value.year == 1900 else datetime(1904, 1, 1))
    return value
