"""Rows of totals at the end of a table, recognized by the parsed numbers above them."""

import math
import re

import polars as pl

from ..._utils._exceptions import Message, Option
from .._batch import Batch
from .._layout import make_footer_error
from .._strings import PADDING, strip_padding
from ._raw_column import ParsedColumn

_TOTAL = re.compile(r"(?i)(?:grand |sub-?)?(?:totals?|sum|summe|gesamt)(?: \(.*\))?:?")
_AVERAGE = re.compile(r"(?i)(?:average|avg|mean)\W*")
# Fewer non-zero terms than this can sum to the last row by chance: by count of matching columns.
_MIN_TERMS_ONE_COLUMN, _MIN_TERMS = 6, 3


def count_totals(batch: Batch, columns: list[ParsedColumn], notes: list[Message]) -> int:
    """Count the last rows that are sums, with any label, or are labelled means."""
    start = height = batch.cells.height
    unconfirmed = None
    for index in range(height - 1, 0, -1):
        cells = [(cell or "").strip(PADDING) for cell in batch.cells.row(index)]
        is_total = bool(_TOTAL.fullmatch(cells[0]))
        is_labelled = is_total or bool(_AVERAGE.fullmatch(cells[0]))
        if is_labelled and (strip_padding(batch.cells.to_series()) == cells[0]).sum() > 1:
            break  # A category.
        # A row of means leaves other labels blank, which a category named Average does not.
        allow_mean = is_total or (is_labelled and not all(cells))
        term_counts = [
            max(
                _count_terms(values.head(index + 1), is_total == is_labelled, allow_mean)
                for values in _list_candidates(column)
            )
            for column in columns
            if column.kind == "number" and column.values[index]
        ]
        match_count = sum(map(bool, term_counts))
        min_terms = _MIN_TERMS if match_count > 1 else _MIN_TERMS_ONE_COLUMN
        is_majority = match_count == len(term_counts) or 2 * match_count >= max(4, len(term_counts))
        is_sum = is_majority and max(term_counts, default=0) >= min_terms
        if sum(term_counts) > 1 if is_labelled else is_sum:
            start, unconfirmed = index, None
        elif is_total:
            unconfirmed = index
        elif not is_labelled:
            break
    if unconfirmed is not None:
        end = height + batch.remark_count
        raise make_footer_error(batch.lines[unconfirmed], end - unconfirmed, end - start)
    if start < height:
        line, override = batch.lines[start], Option("footer_rows", batch.remark_count)
        notes.append(t"Skipped the totals from line {line} on; {override} keeps them.")
    return height - start


def _list_candidates(column: ParsedColumn) -> list[pl.Series]:
    """A spreadsheet's sum includes a `missing` token such as -999, but a program's may not."""
    candidates = list(column.candidates.values())
    if column.raw.options.missing:
        tokens = column.raw.source.cast(column.values.dtype, strict=False)
        candidates.append(column.values.fill_null(tokens))
    return candidates


def _count_terms(values: pl.Series, allow_sum: bool, allow_mean: bool) -> int:
    """Count the non-zero terms if the last value is their sum or mean, and otherwise return 0."""
    terms, last = values.head(-1), values[-1]
    if last is None or not (count := terms.count()):
        return 0
    total = terms.sum()
    if not (allow_mean or math.isclose(total, last, rel_tol=1e-3)) or math.isinf(last):
        return 0
    decimals = len(f"{last:.9f}".rstrip("0").partition(".")[2])
    precision = max(10.0**-decimals, 1e-9 * abs(last))
    # Each term may have been rounded separately from the total.
    tolerance = min(precision * count**0.5, 1e-3 * abs(last)) if values.dtype.is_float() else 0
    is_match = allow_sum and abs(total - last) <= tolerance
    is_match |= allow_mean and abs(total / count - last) <= 0.51 * precision
    return int((terms != 0).sum()) if is_match else 0
