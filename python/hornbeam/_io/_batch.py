"""A batch of consecutive rows from a file."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from .._utils._memory import check_memory

# A Polars string view, and as much again for the parsed value and temporary copies.
_BYTES_PER_CELL = 40


class Batch(NamedTuple):
    """Rows, and the 1-based line number on which each starts.

    Unless the file `has_schema`, `cells` are unstripped strings, null only past the end of a row.
    `typed_cells` has a spreadsheet's numbers, dates and booleans, by column index.
    `remark_count` is the number of rows that were skipped below this batch.
    """

    cells: pl.DataFrame
    lines: pl.Series
    separator: str | None = None
    has_schema: bool = False
    typed_cells: list[pl.Series] | None = None
    remark_count: int = 0

    def filter(self, mask: pl.Series) -> Batch:
        if mask.all():
            return self
        return self._replace(cells=self.cells.filter(mask), lines=self.lines.filter(mask))

    def slice(self, offset: int, length: int | None = None) -> Batch:
        cells, lines = self.cells.slice(offset, length), self.lines.slice(offset, length)
        return self._replace(cells=cells, lines=lines)


def concat_batches(batches: Iterable[Batch]) -> Batch:
    """Concatenate one or more batches, checking the memory limit as they are read."""
    parts, row_count, width, byte_count = [], 0, 0, 0.0
    for batch in batches:
        parts.append(batch)
        row_count, width = row_count + batch.cells.height, max(width, batch.cells.width)
        if batch.separator:
            byte_count += batch.cells.estimated_size()
            check_table_size(row_count, width, byte_count)
    cells = pl.concat([batch.cells for batch in parts], how="diagonal")
    return parts[-1]._replace(cells=cells, lines=pl.concat([batch.lines for batch in parts]))


def check_table_size(row_count: int, width: int, byte_count: float = 0) -> None:
    """Raise `ValueError` if parsing this many cells and string bytes would exhaust memory."""
    required_bytes = row_count * (width + 1) * _BYTES_PER_CELL + 2 * byte_count
    subject = f"reading {row_count:,} rows of {width:,} columns"
    check_memory(required_bytes, subject, "Split the file, or convert it to Parquet.")
