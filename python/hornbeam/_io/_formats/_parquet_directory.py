"""List the data files of a partitioned Parquet dataset."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..._utils._exceptions import Message
from .._names import format_values

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
_DOCUMENTATION_NAME = re.compile(r"(?:readme|licen[cs]e)\b.*|.*\.(?:md|rst)", re.IGNORECASE)


def list_parquet_files(directory: Path, notes: list[Message]) -> list[Path]:
    """Return the data files in natural order: `part.2.parquet` before `part.10.parquet`."""
    if (directory / "_delta_log").is_dir():
        raise ValueError(
            "the directory is a Delta Lake table, whose Parquet files can include deleted rows; "
            "export it with polars.scan_delta(...).sink_parquet(...)"
        )
    data_files, ignored_names = [], []
    for file in _iterate_visible_files(directory, {directory.resolve()}):
        if _is_data_file(file):
            if not _has_footer(file):  # Polars' error would not name the file.
                raise ValueError(f"{file.relative_to(directory)} is truncated, or is not Parquet")
            data_files.append(file)
        elif not _DOCUMENTATION_NAME.fullmatch(file.name):
            ignored_names.append(str(file.relative_to(directory)))
    if not data_files:
        raise ValueError("the directory contains no Parquet files")
    if ignored_names:
        notes.append(
            f"Ignored files that are not named as Parquet: {format_values(ignored_names)}."
        )
    return data_files


def _iterate_visible_files(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """`visited` holds resolved directories, so that symbolic links cannot repeat one."""
    for entry in sorted(directory.iterdir(), key=_get_natural_sort_key):
        # Spark's rule: `_temporary` and `_SUCCESS` are hidden, but `_key=1` is a partition.
        if entry.name.startswith(".") or (entry.name.startswith("_") and "=" not in entry.name):
            continue
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in visited:
            visited.add(entry.resolve())
            yield from _iterate_visible_files(entry, visited)


def _is_data_file(file: Path) -> bool:
    # Hive and Athena write parts with no extension.
    if re.fullmatch(r"(\.\d+)?", file.suffix) and file.is_file():
        with file.open("rb") as stream:
            return stream.read(4) == b"PAR1"
    return file.suffix.lower() in PARQUET_SUFFIXES


def _has_footer(file: Path) -> bool:
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - 4))
        return stream.read() == b"PAR1"


def _get_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    tokens = re.split(r"(\d+)", path.name)
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], path.name
