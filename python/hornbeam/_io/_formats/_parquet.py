"""Read Parquet and Arrow files, whose columns have declared types."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from ..._utils._exceptions import Message
from .._batch import Batch
from .._names import find_name, make_unique_names
from ._arrow_types import (
    convert_periods,
    restore_parquet_orders,
    scan_arrow_file,
    widen_int96_timestamps,
)
from ._parquet_directory import PARQUET_SUFFIXES, list_parquet_files

_ARROW_SUFFIXES = (".arrow", ".feather", ".ipc", ".arrows")
_VALUES_PER_BATCH = 1 << 21

# A table within both limits is read whole instead of sampled.
_MAX_UNSAMPLED_ROWS = 200_000
_MAX_UNSAMPLED_VALUES = 1 << 26
_VALUES_PER_SAMPLE = 1 << 20
_SAMPLE_SLICE_COUNT = 8
# Exceeds the number of distinct integers that task inference accepts as classes.
_DISTINCT_TARGET_COUNT = 12


def is_typed(path: Path) -> bool:
    """Return whether the file declares its column types."""
    return is_parquet(path) or path.suffix.lower() in _ARROW_SUFFIXES


def is_parquet(path: Path) -> bool:
    """Return whether `path` is read as Parquet, as every directory is."""
    return path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES


def read_typed_batches(path: Path, notes: list[Message]) -> Iterator[Batch]:
    """Yield an empty batch that has the schema, and then every row."""
    with _scan_table(path, notes) as (table, names):
        yield _create_batch(pl.DataFrame(schema=table.collect_schema()), names, 0)
        for offset, frame in _collect_checked(table, max(1, _VALUES_PER_BATCH // len(names))):
            yield _create_batch(frame, names, offset)


def sample_parquet(path: Path, target: str) -> Batch | None:
    """Return rows for type inference, or `None` unless `path` is a large Parquet table.

    In any row order, the sample has the minimum of `target` and its first distinct values.
    """
    if not is_parquet(path):
        return None
    with _scan_table(path, []) as (table, names):
        row_count = _count_rows(table)
        if row_count <= _MAX_UNSAMPLED_ROWS and row_count * len(names) <= _MAX_UNSAMPLED_VALUES:
            return None
        length = max(1, min(row_count, _VALUES_PER_SAMPLE // len(names)) // _SAMPLE_SLICE_COUNT)
        slices = [
            (index * (row_count - length) // (_SAMPLE_SLICE_COUNT - 1), length)
            for index in range(_SAMPLE_SLICE_COUNT)
        ]
        targets = table.select(pl.nth(names.index(find_name(target, names))))
        slices += [(row, 1) for row in _find_representative_rows(targets)]
        frame = pl.concat([table.slice(*bounds).collect() for bounds in slices])
        lines = [pl.int_range(start + 1, start + 1 + size, eager=True) for start, size in slices]
        return _create_batch(frame, names, 0)._replace(lines=pl.concat(lines))


@contextmanager
def _scan_table(path: Path, notes: list[Message]) -> Iterator[tuple[pl.LazyFrame, list[str]]]:
    """Provide the lazy table and its deduplicated column names."""
    with ExitStack() as stack:
        if path.is_dir():
            table = _scan_directory(path.resolve(), notes)
        else:
            # Polars could interpret a path as a glob pattern or a URL, but not an open file.
            stream = stack.enter_context(path.open("rb", buffering=0))
            if is_parquet(path):
                schema = widen_int96_timestamps(path, pl.scan_parquet(stream).collect_schema())
                table = pl.scan_parquet(stream, schema=schema)
                table = restore_parquet_orders(table, [path], notes)
            else:
                table = scan_arrow_file(stream, notes)
        # pandas saves an unnamed index under this prefix, and Dask under this name.
        table = table.select(pl.exclude("^__index_level_.*$", "__null_dask_index__"))
        if not (names := table.collect_schema().names()):
            raise ValueError("the file has no columns")
        names = make_unique_names(names, notes)
        yield convert_periods(table), names


def _scan_directory(directory: Path, notes: list[Message]) -> pl.LazyFrame:
    files = list_parquet_files(directory, notes)
    keys = {key for file in files for key in _list_partition_keys(file.relative_to(directory))}
    schema = pl.scan_parquet(files[0], glob=False).collect_schema()
    schema = widen_int96_timestamps(files[0], schema)
    table = pl.scan_parquet(files, glob=False, hive_partitioning=bool(keys), schema=schema)
    # Polars also makes columns of the `key=value` directories above the dataset.
    ancestor_keys = _list_partition_keys(files[0]) - keys - schema.keys()
    return restore_parquet_orders(table.drop(ancestor_keys, strict=False), files, notes)


def _list_partition_keys(file: Path) -> set[str]:
    return {part.partition("=")[0] for part in file.parent.parts if "=" in part}


def _count_rows(table: pl.LazyFrame) -> int:
    """Polars answers this query from the file metadata."""
    return int(table.select(pl.len()).collect().item())


def _collect_checked(
    table: pl.LazyFrame, batch_size: int | None = None
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Yield each batch with its row offset.

    If decoding a page panics, `collect_batches` ends early and raises nothing.
    """
    expected_count, row_count = _count_rows(table), 0
    for frame in table.collect_batches(chunk_size=batch_size):
        yield row_count, frame
        row_count += frame.height
    if row_count != expected_count:
        raise ValueError(
            f"the file is corrupt: its metadata declares {expected_count:,} rows, "
            f"but {row_count:,} were read"
        )


def _create_batch(frame: pl.DataFrame, names: list[str], offset: int) -> Batch:
    frame.columns = names
    lines = pl.int_range(offset + 1, offset + 1 + frame.height, eager=True)
    return Batch(frame, lines, has_schema=True)


def _find_representative_rows(targets: pl.LazyFrame) -> list[int]:
    first_rows: dict[object, int] = {}
    minima = []
    for offset, frame in _collect_checked(targets):
        column = frame.to_series()
        column = column.fill_nan(None) if column.dtype.is_float() else column
        if len(first_rows) < _DISTINCT_TARGET_COUNT and not column.dtype.is_nested():
            for row in column.arg_unique().head(_DISTINCT_TARGET_COUNT):
                first_rows.setdefault(column[row], offset + row)
        if column.dtype.is_numeric() and (minimum_row := column.arg_min()) is not None:
            minima.append((column[minimum_row], offset + minimum_row))
    return [*first_rows.values(), *([min(minima)[1]] if minima else [])]
