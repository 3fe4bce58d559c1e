"""The column types that Polars loses when it reads Parquet and Arrow files.

PyArrow reads the metadata that Polars does not expose. It is slow to import, so each function
imports it only for a file that needs it.
"""

import json
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import IO, Any

import polars as pl

from ..._utils._exceptions import Message
from .._names import format_values

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# The frequencies that pandas wrote before version 2.2.
_OLD_FREQUENCIES = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_MONTHS_PER_PERIOD = {"Y": 12, "Q": 3, "M": 1}
_MICROSECONDS_PER_PERIOD = {"h": 3_600_000_000, "min": 60_000_000, "s": 10**6, "ms": 1000, "us": 1}


def widen_int96_timestamps(file: Path, schema: pl.Schema) -> pl.Schema:
    """Return `schema` with INT96 columns in microseconds. Nanoseconds span only 1678 to 2261."""
    if not any(getattr(dtype, "time_unit", None) == "ns" for dtype in schema.dtypes()):
        return schema
    import pyarrow.parquet

    widened = pl.Schema(schema)
    with file.open("rb") as stream:
        for column in pyarrow.parquet.ParquetFile(stream).schema:
            dtype = schema.get(column.path)
            if column.physical_type == "INT96" and isinstance(dtype, pl.Datetime):
                widened[column.path] = pl.Datetime("us", dtype.time_zone)
    return widened


def restore_parquet_orders(
    table: pl.LazyFrame, files: list[Path], notes: list[Message]
) -> pl.LazyFrame:
    """Convert ordered categoricals to enums. Parquet stores the order only for strings."""
    schema = table.collect_schema()
    with files[0].open("rb") as stream:
        metadata = json.loads(pl.read_parquet_metadata(stream).get("pandas", "{}"))
    if names := [
        column["name"]
        for column in metadata.get("columns", [])
        if (column.get("metadata") or {}).get("ordered")
        and schema.get(column["name"], pl.Null).is_numeric()
    ]:
        notes.append(
            f"Read the ordered categoricals {format_values(names)} as numbers: Parquet does not "
            "store the order of numeric categories. Use strings or Feather to keep it."
        )
    if pl.Categorical not in schema.dtypes():
        return table
    return _cast_ordered_columns(table, _read_ordered_columns(files), notes)


def scan_arrow_file(stream: IO[bytes], notes: list[Message]) -> pl.LazyFrame:
    """Return an Arrow IPC file or stream, with its ordered dictionaries as enums."""
    import pyarrow.ipc

    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    if is_file and pl.Int128 in (table := pl.scan_ipc(stream)).collect_schema().dtypes():
        return table  # Only Polars has this type.
    reader = (pyarrow.ipc.open_file if is_file else pyarrow.ipc.open_stream)(stream)
    has_dictionary = any(map(pyarrow.types.is_dictionary, reader.schema.types))
    # pandas stores a missing category with index -1, which `pl.scan_ipc` rejects.
    if is_file and not (has_dictionary and reader.schema.pandas_metadata):
        # All batches of a file have the same dictionaries.
        chunks = [reader.get_batch(0)] if has_dictionary and reader.num_record_batches else []
        return _cast_ordered_columns(table, chunks, notes)
    arrow_table = reader.read_all()
    arrow_table.validate(full=True)  # Polars would trust the offsets and the UTF-8.
    return _cast_ordered_columns(pl.LazyFrame(arrow_table), arrow_table.to_batches(), notes)


def convert_periods(table: pl.LazyFrame) -> pl.LazyFrame:
    """Convert pandas periods to their start times."""
    return table.with_columns(
        _compute_start_time(pl.nth(index).ext.storage(), name, dtype.ext_metadata()).alias(name)
        for index, (name, dtype) in enumerate(table.collect_schema().items())
        if isinstance(dtype, pl.Extension) and dtype.ext_name() == "pandas.period"
    )


def _compute_start_time(ordinal: pl.Expr, name: str, metadata: str | None) -> pl.Expr:
    """Ordinals count base units since 1970, even for a multiple such as `2M`."""
    frequency = json.loads(metadata or "{}").get("freq", "")
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    match _OLD_FREQUENCIES.get(unit, unit):
        case unit if unit in _MONTHS_PER_PERIOD:  # The anchor is the fiscal year's last month.
            month = ordinal * _MONTHS_PER_PERIOD[unit] + _MONTHS.index(anchor or "DEC") - 11
            return pl.date(1970 + month // 12, month % 12 + 1, 1)
        case unit if unit in _MICROSECONDS_PER_PERIOD:
            return (ordinal * _MICROSECONDS_PER_PERIOD[unit]).cast(pl.Datetime("us"))
        case "W":
            return (ordinal * 7 + _WEEKDAYS.index(anchor or "SUN") - 10).cast(pl.Date)
        case "B":
            return ((ordinal + 3) // 5 * 7 + (ordinal + 3) % 5 - 3).cast(pl.Date)
        case "D":
            return ordinal.cast(pl.Date)
        case "ns":
            return ordinal.cast(pl.Datetime("ns"))
    raise ValueError(f"column {name!r} holds periods of the unknown frequency {frequency!r}")


def _cast_ordered_columns(
    table: pl.LazyFrame, chunks: Iterable[Any], notes: list[Message]
) -> pl.LazyFrame:
    """Merge each ordered column's dictionaries. Numbers in ascending order remain numbers."""
    schema, sorters = table.collect_schema(), dict[str, TopologicalSorter[Any]]()
    for chunk in chunks:
        for name in _list_ordered_columns(chunk.schema):
            chunk[name].dictionary.validate(full=True)
            categories = chunk[name].dictionary.drop_null().to_pylist()
            sorter = sorters.setdefault(name, TopologicalSorter())
            for index, category in enumerate(categories):
                sorter.add(category, *categories[max(0, index - 1) : index])
    for index, (name, dtype) in enumerate(schema.items()):
        try:
            order = list(sorters[name].static_order()) if name in sorters else []
        except CycleError:
            notes.append(f"Column {name!r} is unordered: its chunks declare conflicting orders.")
            continue
        if order and (dtype == pl.Categorical or (dtype.is_numeric() and order != sorted(order))):
            enum = pl.Enum(pl.Series(order, dtype=dtype).cast(pl.String))
            table = table.with_columns(pl.nth(index).cast(pl.String).cast(enum))
    return table


def _read_ordered_columns(files: list[Path]) -> Iterator[Any]:
    import pyarrow.parquet

    for file in files:
        with file.open("rb") as stream:
            reader = pyarrow.parquet.ParquetFile(stream)
            if names := _list_ordered_columns(reader.schema_arrow):
                for index in range(reader.num_row_groups):
                    yield from reader.read_row_group(index, names).to_batches()


def _list_ordered_columns(schema: Any) -> list[str]:
    return [field.name for field in schema if getattr(field.type, "ordered", False)]
