"""Inference of each column's type from all of its cells."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import partial

import polars as pl

from ..._utils._exceptions import InputError, Message, Option
from .._batch import Batch
from .._options import ReadOptions
from . import _dates, _labels, _numbers
from ._conversion import BatchConverter, check_single_style
from ._raw_column import ColumnFormat, ParsedColumn, RawColumn, describe_cells

# With up to this many distinct numbers, a word beside them is one more category: 0, 1, 2, many.
_MAX_CATEGORY_COUNT = 10
_MAX_TOKEN_COUNT = 3
_SAMPLE_SIZE = 100
# Each parser, with a pattern for the strings that it may accept.
_PARSERS: dict[str, tuple[str, Callable[[RawColumn], ParsedColumn]]] = {
    "boolean": (_labels.BOOLEAN, _labels.parse_booleans),
    "date": (_dates.DATE, _dates.parse_dates),
    "time": (_dates.TIME, _dates.parse_times),
    "number": (_numbers.POSSIBLE_NUMBER, _numbers.parse_numbers),
}


def infer_types(
    batch: Batch, indices: Mapping[str, int], options: ReadOptions, notes: list[Message]
) -> tuple[pl.DataFrame, dict[str, ColumnFormat]]:
    """Return the typed columns at `indices`, and the format of each that was parsed.

    If the file has a schema, strings are kept unless they are ISO dates or an option applies.
    """
    converter = BatchConverter(options, notes)
    parse = partial(_parse_column, has_schema=batch.has_schema)
    batch, columns = converter.parse_columns(batch, indices, parse)
    inferred = [column for column in columns if column.raw.name not in options.numeric]
    # A word that is missing in several columns is missing where it outnumbers the values too.
    token_counts = Counter(token for column in inferred for token in _list_tokens(column))
    tokens = {token for token, count in token_counts.items() if count > 1}
    verbatim_names = {*options.categorical, *(indices if batch.has_schema else ())}
    for index, column in enumerate(columns):
        raw, is_text = column.raw, column.kind == "text"
        if raw.name in options.numeric or (is_text and raw.name in verbatim_names):
            continue
        if column.kind == "date" and (date_format := options.get_date_format(raw.name)):
            columns[index] = column = converter.apply_style(
                column, _dates.get_date_order(date_format)
            )
        if is_text and tokens and raw.mask_missing(raw.strings).is_in(tokens).all():
            columns[index] = _numbers.parse_numbers(raw)
        elif is_text or not _accept_invalid_values(column, tokens, notes):
            columns[index] = _labels.parse_labels(raw.drop_typed(), notes)
    frame, columns = converter.build_frame(batch, indices, columns)
    converter.report_invalid_values()
    formats = {}
    for column in columns:
        raw, kind, is_lenient = column.raw, column.kind, column.invalid is not None
        is_verbatim = raw.name in verbatim_names if kind == "text" else raw.typed is not None
        formats[raw.name] = ColumnFormat(
            kind, column.styles[0], column.unit, is_lenient, is_verbatim, 1
        )
    return frame, formats


def _parse_column(raw: RawColumn, *, has_schema: bool) -> ParsedColumn:
    """Return the most plausible values, even if some cells are invalid, or else the strings."""
    options = raw.options
    if raw.name in options.numeric:
        raw = raw if raw.typed_kind == "number" else raw.drop_typed()
        column = _numbers.parse_numbers(raw)
        is_scaled = column.unit in ("", "%")
        return column if is_scaled else _numbers.parse_numbers(raw, allow_unitless=True)
    if raw.name in options.categorical:
        return _labels.keep_strings(raw, strip=not has_schema)
    if date_format := options.get_date_format(raw.name):
        strings = raw if raw.typed_kind == "date" else raw.drop_typed()  # Such as 20240131.
        column = _dates.parse_with_format(strings, date_format)
        # A format for the whole file applies only to the columns that match it.
        is_match = column.invalid is None and column.values.count()
        if is_match or isinstance(options.date_format, Mapping):
            return column
    if not has_schema:
        values = _infer_values(raw)
        if values and not (values.kind == "number" and _numbers.are_identifiers(values)):
            return values
    elif raw.cells.count() and raw.cells.str.contains(r"^\d{4}-\d\d-\d\d").all():
        column = _dates.parse_dates(raw)
        if column.invalid is None:
            return column
    return _labels.keep_strings(raw, strip=False)


def _infer_values(raw: RawColumn) -> ParsedColumn | None:
    """Return the result with the most valid values, or `None` if most strings are words."""
    if raw.typed is not None and (kind := raw.typed_kind):
        if not (raw.cells != "").any():
            return ParsedColumn(raw, kind, {"": raw.typed})
        column = _PARSERS[kind][1](raw)
        has_scale = column.unit.isalpha() or column.unit == "%"  # The typed cells' is unknown.
        return _numbers.parse_numbers(raw, "") if has_scale else column
    if best := _numbers.cast_numbers(raw):
        return best
    sample = raw.strings.gather_every(len(raw.strings) // _SAMPLE_SIZE + 1).drop_nulls()
    if not re.search(r"(?i)\d|true|false|\$", "".join(sample.to_list())):
        return None
    sample = raw.mask_missing(sample).drop_nulls()
    for pattern, parse in _PARSERS.values():
        count = sample.str.contains(pattern).sum()
        if count and len(sample) - count <= max(count, _MAX_TOKEN_COUNT):
            column = parse(raw)
            if column.values.count() > (best.values.count() if best else 0):
                best = column
        if best and best.invalid is None:
            break
    return best


def _list_tokens(column: ParsedColumn) -> list[str]:
    """Return the column's invalid strings if they are a few words that mean a missing value."""
    if column.invalid is None or not column.raw.options.default_missing:
        return []
    words = column.invalid["string"].unique()
    if len(words) > _MAX_TOKEN_COUNT or words.str.contains(r"\d").any():
        return []
    min_unique_count = 2 if len(column.invalid) == 1 else _MAX_CATEGORY_COUNT
    return words.to_list() if column.values.drop_nulls().n_unique() > min_unique_count else []


def _accept_invalid_values(
    column: ParsedColumn, tokens: Collection[str], notes: list[Message]
) -> bool:
    """Return whether the column's invalid cells, if any, become missing."""
    raw, invalid, is_number = column.raw, column.invalid, column.kind == "number"
    if invalid is None:
        return True
    if "%" in (style := column.styles[0]):
        raise InputError(
            t"column {raw.name!r} has {describe_cells(invalid)}, which does not match {style!r}; "
            t"correct {Option('date_format')}, or pass {Option('missing')}"
        )
    if set(words := invalid["string"].unique()) <= {*tokens, *_list_tokens(column)}:
        return True
    check_single_style(column)
    has_digits, valid_ratio = words.str.contains(r"\d").any(), column.values.count() / len(invalid)
    if len(words) <= _MAX_TOKEN_COUNT:
        is_typo = is_number and not words.str.contains(_numbers.INFORMATIVE).any()
        if not has_digits or (is_typo and valid_ratio >= 100 and raw.options.default_missing):
            return has_digits
    if valid_ratio < 9 or column.values.drop_nulls().n_unique() <= _MAX_CATEGORY_COUNT:
        return False
    advice = Option("numeric", raw.name) if is_number else Option("missing")
    problem = f"{raw.name!r} has {column.kind}s, but also {describe_cells(invalid)}"
    if is_number and has_digits:  # A bound, a magnitude or a code must not become missing.
        notes.append(t"Read as strings: {problem}; {advice} makes those values missing.")
        return False
    raise InputError(
        t"column {problem}; pass {advice} to make those values missing, or "
        t"{Option('categorical', raw.name)} to read it as strings"
    )
