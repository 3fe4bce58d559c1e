"""Checks that a command's outputs are writable and cannot overwrite its inputs."""

import io
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from .._io._formats._csv import DECOMPRESSORS
from .._io._formats._parquet_directory import list_parquet_files
from .._io._sources import prefix_errors


def check_outputs(outputs: Iterable[Path | None], inputs: Sequence[Path]) -> None:
    """Raise if an output is not writable or would modify an input."""
    input_directories = [path for path in inputs if path.is_dir()]
    reserved = [(file, "an input") for file in _list_input_files(inputs)]
    for output in filter(None, outputs):
        if output.is_dir():
            raise ValueError(f"cannot write {output}: it is a directory")
        if not output.parent.is_dir():
            raise ValueError(f"cannot write {output}: there is no directory {output.parent}")
        if not os.access(output if output.exists() else output.parent, os.W_OK):
            raise ValueError(f"cannot write {output}: permission denied")
        for other, role in reserved:
            if _is_same_file(output, other):
                raise ValueError(f"cannot write {output}: it is {role}; choose another path")
        for directory in input_directories:
            if any(map(directory.samefile, output.resolve().parents)):
                raise ValueError(
                    f"cannot write {output}: it is inside the input directory {directory}; "
                    "choose a path outside it"
                )
        reserved.append((output, "another output"))


def check_standard_output(inputs: Sequence[Path]) -> None:
    """Raise if standard output is redirected to an input, as in `predict m a.csv >> a.csv`."""
    with suppress(io.UnsupportedOperation):  # An in-memory stream has no file descriptor.
        status = os.fstat(sys.stdout.fileno())
        for file in _list_input_files(inputs):
            if file.is_file() and os.path.samestat(status, file.stat()):
                raise ValueError(f"standard output is redirected to {file}, which is an input")


def remove_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path


def _list_input_files(inputs: Sequence[Path]) -> list[Path]:
    files = []
    for path in inputs:
        with prefix_errors(path):
            files += list_parquet_files(path, []) if path.is_dir() else [path]
    return files


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return first.resolve() == second.resolve()
