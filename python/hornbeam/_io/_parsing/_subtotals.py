"""Rows of subtotals within a table: labelled as totals, and equal to the sums of their sections."""

import numpy as np
import polars as pl

from ..._utils._exceptions import Message, Option
from ..._utils._typing import Array, Floats
from .._batch import Batch
from ._raw_column import ParsedColumn

_LABEL = r"(?i)^\s*(sub-?)?totals?\b|\b(sub-?)?totals?:?\s*$"
_MAX_LABEL_COLUMNS = 3
# Fewer non-zero terms than this can sum to the labelled rows by chance.
_MIN_TERMS = 4


def drop_subtotals(batch: Batch, columns: list[ParsedColumn], notes: list[Message]) -> Batch | None:
    """Return `batch` without its subtotals, or `None` unless every labelled row is one."""
    is_labelled = np.zeros(batch.cells.height, bool)
    for column in columns[:_MAX_LABEL_COLUMNS]:
        if column.kind == "text":
            cells = column.raw.unique_cells
            if len(labels := cells.filter(cells.str.contains(_LABEL))):
                is_labelled |= column.raw.cells.is_in(labels.to_list()).fill_null(False).to_numpy()
    rows = np.flatnonzero(is_labelled)
    # A grand total follows the last subtotal. `count_totals` checks it against the remaining rows.
    if len(rows) > 1 and rows[-2] == len(is_labelled) - 2:
        rows = rows[:-1]
    if len(rows) < 2:
        return None
    numbers = (column.values.to_numpy() for column in columns if column.kind == "number")
    if not any(_are_subtotals(values.astype(np.float64), rows) for values in numbers):
        return None
    line, override = batch.lines[int(rows[0])], Option("footer_rows", batch.remark_count)
    notes.append(
        t"Skipped subtotals, which {override} keeps: {len(rows)}, the first on line {line}."
    )
    is_data = pl.Series(~np.isin(np.arange(len(is_labelled)), rows))
    typed_cells = [cells.head(len(is_data)).filter(is_data) for cells in batch.typed_cells or ()]
    return batch.filter(is_data)._replace(typed_cells=typed_cells or None)


def _are_subtotals(values: Floats, rows: Array) -> bool:
    """Return whether each of `rows` is the sum of the values since the previous one."""
    terms = np.nan_to_num(values[: rows[-1] + 1], posinf=0, neginf=0)
    terms[rows] = 0
    term_count = np.count_nonzero(terms)
    if term_count < _MIN_TERMS or term_count <= len(rows):
        return False
    sums = np.add.reduceat(terms, np.append(0, rows[:-1] + 1))
    # Each term may have been rounded separately from the total.
    return bool(np.allclose(sums, values[rows], rtol=1e-3 if (terms % 1).any() else 0, atol=0))
