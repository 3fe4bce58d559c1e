"""Table boundaries in text and spreadsheets: titles, the header, metadata rows and remarks."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from statistics import median_high, mode
from typing import NamedTuple

import polars as pl

from .._utils._exceptions import InputError, Message, Option
from ._batch import Batch, concat_batches
from ._names import make_unique_names, normalize_name
from ._options import ReadHints, ReadOptions
from ._strings import MISSING_VALUES, PADDING, strip_padding

_PREVIEW_ROW_COUNT = 100
_TYPE_SAMPLE_SIZE = 16
#: Loosely, a number, a bound such as <0.5, or a date or time in digits.
_is_value = re.compile(r"[-+(<>=≤≥~$€£¥₹₩₽\s]*[.,]?\d[\d.,:/\seETZ'+-]*[%)$€£¥₹₩₽]?").fullmatch
# With this many distinct words above numbers, a row cannot be data with missing-value tokens.
_MIN_METADATA_WORDS = 4
_ATTRIBUTION = r"sources?:|(?:exported|generated|printed|downloaded)(?::| on| at| by)"
_REMARK = rf"[#*©†\x1a]|[^\w\s]{{3}}|\(?\d[\d,. ]* (?:row|record)s?\b|notes?:|{_ATTRIBUTION}"
_MAX_REMARK_COUNT = 30


class _Row(NamedTuple):
    """A row's stripped fields, and the number of them that are not empty."""

    line: int
    cells: list[str]
    filled_count: int

    def select(self, indices: list[int]) -> list[str]:
        """Return the cells at `indices`, without the missing values."""
        cells = [self.cells[index] for index in indices if index < len(self.cells)]
        return [cell for cell in cells if cell.lower() not in MISSING_VALUES]


def extract_data_rows(
    batches: Iterator[Batch], options: ReadOptions, hints: ReadHints, notes: list[Message]
) -> Iterator[Batch]:
    """Yield at least one batch, without the header, remarks and empty rows."""
    first = next(batches)
    if (filled := _drop_empty_rows(first)).cells.is_empty():
        raise ValueError("the file is empty")
    header, first_line = _parse_header(filled, options, hints.names, notes)
    names, width = make_unique_names(header, notes), len(header)
    if not hints.keep_all_rows:  # Then there is only one batch.
        first = filled
    first = first.slice(int((first.lines < first_line).sum()))
    repeated_lines, short_lines, long_lines = list[int](), list[int](), list[int]()

    def clean_batch(batch: Batch) -> Batch:
        if absent := [str(index) for index in range(batch.cells.width, width)]:
            nulls = dict.fromkeys(absent, pl.lit(None, pl.String))
            batch = batch._replace(cells=batch.cells.with_columns(**nulls))
        if hints.keep_all_rows and width > 1 and batch.separator:
            # A blank line is not a row, unlike a line of separators.
            batch = batch.filter(~_is_empty(batch.cells[:, :1]) | batch.cells["1"].is_not_null())
        batch = _split_packed_rows(batch, width)
        if options.header_rows is None and (mask := _find_repeated_headers(batch, header)).any():
            repeated_lines.extend(batch.lines.filter(mask))
            return batch.filter(~mask)
        return batch

    for batch in _drop_footer(map(clean_batch, chain([first], batches)), options, hints, notes):
        if width > 1 and header[-1] and (last := batch.cells.to_series(width - 1)).has_nulls():
            short_lines.extend(batch.lines.filter(last.is_null()))
        if batch.cells.width > width:
            long_lines += _find_long_rows(batch, width, options)
        if long_lines and hints.keep_extra_fields:
            names = make_unique_names(header + [""] * (batch.cells.width - width), [])
        columns = [column.alias(name) for name, column in zip(names, batch.cells, strict=False)]
        yield batch._replace(cells=pl.DataFrame(columns))
    action = "Added unnamed columns for" if hints.keep_extra_fields else "Ignored"
    for lines, note in (
        (long_lines, f"{action} the fields beyond the header"),
        (short_lines, "Padded short rows with missing values"),
        (repeated_lines, t"Skipped repeats of the header, which {Option('header_rows', 1)} keeps"),
    ):
        if lines:
            notes.append(t"{note}: {len(lines):,}, the first on line {lines[0]}.")


def _drop_footer(
    batches: Iterator[Batch], options: ReadOptions, hints: ReadHints, notes: list[Message]
) -> Iterator[Batch]:
    """A short batch joins the previous one, so that the last batch holds the whole footer."""
    batch = next(batches)
    for following in batches:
        if following.cells.height > _PREVIEW_ROW_COUNT + (options.footer_rows or 0):
            yield batch
            batch = following
        else:
            batch = concat_batches([batch, following])
    filled = _drop_empty_rows(batch) if hints.keep_all_rows else batch
    if (count := options.footer_rows) is None:
        count = _count_remarks(filled, notes, keep_all_rows=hints.keep_all_rows)
    if count:
        last_line = filled.lines[-count - 1] if count < filled.cells.height else 0
        batch = batch.slice(0, int((batch.lines <= last_line).sum()))
    yield batch._replace(remark_count=count)


def _is_empty(cells: pl.DataFrame) -> pl.Series:
    """Return a mask of the rows that have only padding."""
    # Checking one column that is usually filled rules out nearly every row.
    middle_row = cells.row(cells.height // 2) if cells.height else ()
    column = cells.to_series(next((index for index, cell in enumerate(middle_row) if cell), 0))
    if not (mask := strip_padding(column).eq_missing("") | column.is_null()).any():
        return mask
    is_blank = pl.all().str.strip_chars(PADDING).fill_null("") == ""
    is_empty = cells.filter(mask).select(pl.all_horizontal(is_blank)).to_series()
    return mask.scatter(mask.arg_true(), is_empty)


def _drop_empty_rows(batch: Batch) -> Batch:
    return batch.filter(~_is_empty(batch.cells))


def _find_long_rows(batch: Batch, width: int, options: ReadOptions) -> list[int]:
    """Return the lines that have values beyond the first `width` fields.

    Raise `InputError` if an unquoted separator may have shifted a row's values to the right.
    """
    is_long = ~_is_empty(batch.cells[:, width:])
    # Trailing separators are suspect only if most rows have none.
    is_wide = batch.cells.to_series(width).is_not_null()
    suspects = batch.filter(is_wide if 2 * is_wide.sum() < len(is_wide) else is_long)
    columns = _find_value_columns(_list_rows(batch.slice(0, _PREVIEW_ROW_COUNT)))
    for row in [] if options.allow_long_rows else _list_rows(suspects):
        extra = list(filter(None, row.cells[width:]))
        # A shift would move the last column's number or date into the extra fields.
        is_annotation = width - 1 in columns and _is_value(row.cells[width - 1])
        is_aligned = not extra or (is_annotation and all(map(_is_word, extra)))
        if not is_aligned or any(map(_is_word, row.select(columns))):
            raise InputError(
                t"line {row.line} has more fields than the header's {width}; quote the field that "
                t"contains {batch.separator!r}, correct {Option('separator')}, "
                t"{Option('skip_rows')} or {Option('decimal', ',')}, or pass "
                t"{Option('allow_long_rows', True)} if the first {width} fields are aligned"
            )
    return batch.lines.filter(is_long).to_list()


def _find_repeated_headers(batch: Batch, header: list[str]) -> pl.Series:
    """Return a mask of the headers of concatenated files, and of one-cell titles above them."""
    pairs = [(column, name) for column, name in zip(batch.cells, header, strict=False) if name]
    if len(pairs) < 2 or not all(c.str.contains(name, literal=True).any() for c, name in pairs):
        return pl.Series(dtype=pl.Boolean)
    matches = [column.str.strip_chars(f'{PADDING}"') == name for column, name in pairs]
    is_header = pl.DataFrame(matches).sum_horizontal() == len(pairs)
    return is_header | (is_header.shift(-1, fill_value=False) & _is_empty(batch.cells[:, 1:]))


def _split_packed_rows(batch: Batch, width: int) -> Batch:
    """Split the rows that a spreadsheet saved as one quoted field, followed by empty ones."""
    cells, separator = batch.cells, batch.separator or " "
    if separator == " " or width < 3 or not cells["0"].str.contains(separator, literal=True).any():
        return batch
    indices = _is_empty(cells[:, 1:]).arg_true()
    lines = strip_padding(cells["0"].gather(indices)).fill_null("").str.replace_all("[\r\n]", " ")
    fields = (next(csv.reader([line], delimiter=separator)) for line in lines)
    rows = {index: row for index, row in zip(indices, fields, strict=True) if len(row) == width}
    columns = zip(cells.clone(), zip(*rows.values(), strict=True), strict=False)
    updated = [column.scatter(list(rows), list(values)) for column, values in columns]
    return batch._replace(cells=cells.with_columns(updated))


def _parse_header(
    batch: Batch, options: ReadOptions, expected_names: Sequence[str], notes: list[Message]
) -> tuple[list[str], int]:
    """Return the column names, which may be blank, and the first line that may hold data.

    `batch` has no empty rows. A row with all `expected_names` is the header in any case.
    """
    rows = _list_rows(batch.slice(0, _PREVIEW_ROW_COUNT + (options.header_rows or 0)))
    typical_count = median_high(row.filled_count for row in rows)
    start = next(index for index, row in enumerate(rows) if 2 * row.filled_count > typical_count)
    value_columns = _find_value_columns(rows[start + 1 :])
    named_index = _find_expected_names(rows, expected_names) if expected_names else None
    has_header = named_index is not None or options.header is not False
    if options.skip_rows is not None:
        start = 0
    elif named_index is not None:
        start = named_index
    elif has_header:
        start += _find_header_row(rows[start:], value_columns, typical_count)
        if not (options.header or options.header_rows) and _is_data(rows[start:], value_columns):
            raise InputError(
                t"line {rows[start].line} looks like data, not column names; pass "
                t"{Option('header', False)} to number the columns, {Option('header', True)} if "
                t"these are the names, {Option('skip_rows')} if the header is further down, or "
                t"{Option('decimal', ',')} for a single column with decimal commas"
            )
    elif any(row.filled_count > 1 or any(map(_is_value, row.cells)) for row in rows[:start]):
        start = 0  # Without a header, only a single word differs from a sparse data row.
    header, *body = rows[start:]
    if start:
        notes.append(
            t"Skipped the title above line {header.line}; {Option('skip_rows', 0)} keeps it."
        )
    if not has_header:
        return [""] * max(len(row.cells) for row in rows[start:]), header.line
    count = (options.header_rows or 1 + _count_metadata_rows(body, value_columns)) - 1
    last_line = [header, *body[:count]][-1].line
    if count and not options.header_rows:
        notes.append(
            t"Skipped units or metadata below the header, through line {last_line}; "
            t"{Option('header_rows', 1)} keeps them."
        )
    if _has_row_names(body[count:], len(header.cells), batch.separator):
        notes.append("The header has no name for the first column, so it is 'column_1'.")
        return ["", *header.cells], last_line + 1
    return header.cells, last_line + 1


def _find_expected_names(rows: list[_Row], names: Sequence[str]) -> int | None:
    expected = {name.strip().casefold() for name in names}
    cell_sets = ({normalize_name(cell).casefold() for cell in row.cells} for row in rows)
    return next((index for index, cells in enumerate(cell_sets) if expected <= cells), None)


def _find_header_row(rows: list[_Row], value_columns: list[int], typical_count: int) -> int:
    """Return 0, unless a later row of words above the data fits the table better."""
    width = mode(len(row.cells) for row in reversed(rows[: max(2, len(rows) - 1)]))
    is_double_spaced = all(after.line > before.line + 1 for before, after in pairwise(rows))

    def score_row(index: int) -> tuple[bool, int, int]:
        """A header stays within the table, is full except for its corner, and follows blanks."""
        line, cells, _ = rows[index]
        blank_count = 0 if is_double_spaced else line - index
        return not any(cells[width:]), sum(map(bool, cells[1:width])), blank_count

    if not value_columns:  # Among strings, only the shape distinguishes a title from a header.
        has_gap = len(rows) > 1 and rows[1].line > rows[0].line + 1
        return int(has_gap and len(rows[0].cells) != width == len(rows[1].cells))
    candidates, named_columns = [0], [index for index in value_columns if index]
    for index, row in enumerate(rows[1:], 1):
        if any(map(_is_value, row.select(value_columns))):
            if row.filled_count >= typical_count:
                break
        elif len(row.select(named_columns)) == len(named_columns):
            candidates.append(index)
    return max(candidates, key=score_row)


def _is_data(rows: list[_Row], value_columns: list[int]) -> bool:
    """Return whether the first row has the same types as the others, or repeats their labels."""
    if not value_columns:
        labels = {item for row in rows[1:] for item in enumerate(row.cells)}
        return len(rows) > 2 and all(item in labels for item in enumerate(rows[0].cells) if item[1])
    if not (cells := rows[0].select(value_columns)) or not all(map(_is_value, cells)):
        return False
    # Consecutive years, and the integers that pandas gives to unnamed columns, are names.
    first = int(cells[0]) if cells[0].isdecimal() else 0
    is_range = cells == [str(first + index) for index in range(len(cells))]
    return not (is_range and len(cells) > (1 if first > 1800 else 2))


def _count_metadata_rows(rows: list[_Row], value_columns: list[int]) -> int:
    """Count the first rows that have only words, unseen below, in the `value_columns`."""
    end = next(
        (i for i, row in enumerate(rows) if any(map(_is_value, row.select(value_columns)))), 0
    )
    if not end or len(rows) - end < 3:
        return 0
    data_cells = {cell for row in rows[end:] for cell in row.select(value_columns)}
    count = ambiguous_count = 0
    for number, row in enumerate(rows[:end], 1):
        words = set(cells := row.select(value_columns))
        if not words or words & data_cells or any(word[0].isdigit() for word in words):
            break
        has_label = sum(map(_is_word, row.cells)) > len(cells)
        is_one_token = len(words) == 1 and all(row.cells)
        if len(words) >= _MIN_METADATA_WORDS or not (has_label or is_one_token):
            count = number
        elif len(words) > 1:
            ambiguous_count = number
    if ambiguous_count > count:
        line = rows[ambiguous_count - 1].line
        raise InputError(
            t"line {line} has words in numeric columns; pass "
            t"{Option('header_rows', 1 + ambiguous_count)} if it holds units or other metadata, "
            t"{Option('header_rows', 1 + count)} if it is data, or "
            t"{Option('skip_rows', line - 1)} if it holds the column names"
        )
    return count


def _has_row_names(rows: list[_Row], name_count: int, separator: str | None) -> bool:
    """Return whether each row starts with a unique name that the header omits, as in R."""
    if any(len(row.cells) != name_count + 1 for row in rows) or not any(r.cells[-1] for r in rows):
        return False
    names = [row.cells[0] for row in rows]
    if separator == ",":  # An unquoted comma in every row has the same shape.
        return name_count > 1 and names == [str(index + 1) for index in range(len(rows))]
    return len(set(names)) == len(names)


def _count_remarks(batch: Batch, notes: list[Message], *, keep_all_rows: bool) -> int:
    """Count the trailing rows that differ from the data both in shape and in another way.

    `batch` has no empty rows. With `keep_all_rows`, a word in a numeric column is no evidence,
    nor is a blank line.
    """
    rows, count = _list_rows(batch.slice(max(0, batch.cells.height - 2 * _MAX_REMARK_COUNT))), 0
    for index in range(len(rows) - 1, max(0, len(rows) - _MAX_REMARK_COUNT), -1):
        # The data is above any earlier remark, so compare with the first half of the rows.
        row, data = rows[index], rows[: max(min(index, 3), (index + 1) // 2)]
        is_sparse = 2 * row.filled_count <= max(other.filled_count for other in data)
        label = _get_label(row)
        is_label_only = is_sparse and _is_word(label) and not any(map(_is_value, row.cells))
        if not (is_marked := _has_unique_prefix(row, data, _REMARK)) and not is_label_only:
            break
        has_other_length = all(len(row.cells) != len(other.cells) for other in data)
        keys = [cell for other in data for cell in other.select([0])]
        has_other_type = _is_word(row.cells[0]) and bool(keys) and all(map(_is_value, keys))
        if is_marked:
            is_remark = has_other_length or (is_label_only if keep_all_rows else is_sparse)
            is_remark |= row.filled_count == 1 and (has_other_type or ")" in label)
        else:
            max_gap = max((after.line - before.line for before, after in pairwise(data)), default=1)
            follows_blank_line = row.line - rows[index - 1].line > max_gap
            is_remark = has_other_length and len(data[0].cells) > 2
            is_remark |= not keep_all_rows and (has_other_type or follows_blank_line)
            # A label that differs from one above only in its digits starts a short data row.
            is_remark &= re.sub(r"\d+", "0", label) not in {re.sub(r"\d+", "0", k) for k in keys}
        if is_remark:
            count = len(rows) - index
        elif not keep_all_rows and _has_unique_prefix(row, data, _ATTRIBUTION):
            raise make_footer_error(row.line, len(rows) - index, count)
        elif not is_label_only:
            break
    if count:
        line, override = rows[-count].line, Option("footer_rows", 0)
        notes.append(t"Skipped the remarks from line {line} on; {override} keeps them.")
    return count


def make_footer_error(line: int, count_if_footer: int, count_if_data: int) -> InputError:
    return InputError(
        t"line {line} is labelled as a footer, but its values do not confirm it; pass "
        t"{Option('footer_rows', count_if_footer)} to skip it, or "
        t"{Option('footer_rows', count_if_data)} if it is data"
    )


def _get_label(row: _Row) -> str:
    return next(filter(None, row.cells), "")


def _has_unique_prefix(row: _Row, data: list[_Row], pattern: str) -> bool:
    matches = (re.match(pattern, _get_label(other), re.IGNORECASE) for other in (row, *data))
    return bool(next(matches)) and not any(matches)


def _list_rows(batch: Batch) -> list[_Row]:
    rows = [[c.strip(PADDING) for c in row if c is not None] for row in batch.cells.rows()]
    pairs = zip(batch.lines.to_list(), rows, strict=True)
    return [_Row(line, cells, len(cells) - cells.count("")) for line, cells in pairs]


def _is_word(cell: str) -> bool:
    return not _is_value(cell) and cell.lower() not in MISSING_VALUES


def _find_value_columns(rows: list[_Row]) -> list[int]:
    """Return the indices of the columns that hold more numbers and dates than words."""
    scores = [0] * max((len(row.cells) for row in rows), default=0)
    for row in rows[:: len(rows) // _TYPE_SAMPLE_SIZE + 1]:
        for index, cell in enumerate(row.cells):
            scores[index] += 1 if _is_value(cell) else -_is_word(cell)
    return [index for index, score in enumerate(scores) if score > 0]
