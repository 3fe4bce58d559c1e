"""Dispatch on the file format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Thread

import polars as pl
from polars.exceptions import PanicException, PolarsError

from .._utils._exceptions import InputError, Message
from ._batch import Batch, concat_batches
from ._formats._csv import read_csv_batches
from ._formats._excel import is_workbook, read_sheet
from ._formats._parquet import is_typed, read_typed_batches
from ._layout import extract_data_rows
from ._options import ReadHints, ReadOptions

_PROBE_TIMEOUT_SECONDS = 10.0


@contextmanager
def prefix_errors(path: Path) -> Iterator[None]:
    """Prefix `path` to any error about the file's contents."""
    try:
        yield
    except InputError as error:
        raise InputError(t"{path}: {error.message}") from None
    except (ValueError, OSError, PolarsError, PanicException) as error:
        if getattr(error, "errno", None):  # Polars raises OSError for a corrupt file too.
            raise
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{path}: {reason}") from None


def read_batches(
    path: Path, options: ReadOptions, hints: ReadHints, notes: list[Message]
) -> Iterator[Batch]:
    """Return at least one batch of named data rows."""
    if _probe_polars(os.getpid()).is_alive():
        raise RuntimeError(
            "cannot read a file in a forked child of a process that has used Polars, because "
            "Polars would deadlock; use the 'spawn' or 'forkserver' start method"
        )
    if is_typed(path):
        return read_typed_batches(path, notes)
    if is_workbook(path):
        return iter([read_sheet(path, options, hints, notes)])
    batches = read_csv_batches(path, options, hints.training)
    if not hints.keep_all_rows:  # A totals row is recognized by the sums of whole columns.
        batches = iter([concat_batches(batches)])
    return extract_data_rows(batches, options, hints, notes)


@cache
def _probe_polars(process_id: int) -> Thread:
    """Polars does not expose the state of its thread pools, so run a query that needs them."""
    probe = Thread(target=pl.scan_csv(b"x\n1\n").collect, daemon=True)
    probe.start()
    probe.join(_PROBE_TIMEOUT_SECONDS)
    return probe
