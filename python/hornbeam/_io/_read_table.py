"""Reading a whole file as a typed table."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from .._utils._exceptions import Message, format_message
from ._batch import Batch, concat_batches
from ._names import find_name
from ._options import ReadHints, ReadOptions
from ._parsing._raw_column import ColumnFormat
from ._parsing._type_inference import infer_types
from ._sources import prefix_errors, read_batches


class Table(NamedTuple):
    """A typed `frame`. `names` includes the dropped and empty columns."""

    frame: pl.DataFrame
    names: list[str]
    formats: dict[str, ColumnFormat]
    messages: list[Message]

    @property
    def notes(self) -> list[str]:
        """The `messages`, formatted for the command line."""
        return [format_message(message, use_flags=True) for message in self.messages]


def read_file(
    path: Path,
    options: ReadOptions,
    drop: Sequence[str] = (),
    sample: Batch | None = None,
    *,
    keep_extra_fields: bool = False,
) -> Table:
    """Read all rows, or only `sample`. The columns in `drop` are not parsed."""
    notes, hints = list[Message](), ReadHints(keep_extra_fields=keep_extra_fields)
    with prefix_errors(path):
        batch = sample or concat_batches(read_batches(path, options, hints, notes))
        names = batch.cells.columns
        dropped = {find_name(name, names) for name in drop}
        indices = {name: index for index, name in enumerate(names) if name not in dropped}
        frame, formats = infer_types(batch, indices, options.resolve_names(names), notes)
    if frame.height and sample is None:
        frame = pl.DataFrame([column for column in frame if column.null_count() < frame.height])
    return Table(frame, names, formats, notes)


def read_table(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    header_rows: int | None = None,
    footer_rows: int | None = None,
    allow_long_rows: bool = False,
    quotes: bool = True,
    sheet: str | None = None,
    missing: str | float | Sequence[str | float] = (),
    default_missing: bool = True,
    decimal: str | None = None,
    date_format: str | Mapping[str, str] | None = None,
    categorical: str | Sequence[str] = (),
    numeric: str | Sequence[str] = (),
    merge_labels: bool = True,
) -> pl.DataFrame:
    """Read a CSV, TSV, Parquet, Arrow or spreadsheet file into a typed Polars DataFrame.

    Parameters
    ----------
    path : str or path-like
        The suffix selects the format. An unknown suffix means delimited text, which may be
        compressed (`.gz`, `.bz2`, `.xz`, `.zst`).
    separator : str, optional
        The field separator. By default it is inferred.
    encoding : str, optional
        A Python codec name, UTF-8 by default. A byte order mark takes precedence.
    header : bool, optional
        `False` names the columns `column_1`, `column_2`, ... `True` accepts names that look like
        data.
    skip_rows : int, optional
        The number of lines above the header. By default titles are detected.
    header_rows : int, optional
        The number of header rows: the names, and then rows to skip, such as units. By default
        units and repeats of the header are detected.
    footer_rows : int, optional
        The number of non-empty rows to skip at the end. By default totals and remarks are detected.
    allow_long_rows : bool, default=False
        `True` reads the fields beyond the header as unnamed columns, even if an unquoted separator
        could explain them.
    quotes : bool, default=True
        `False` reads `"` as literal text.
    sheet : str, optional
        The sheet's name. By default, the first visible sheet that holds a table.
    missing : str, number or list of them
        Additional missing-value tokens, such as `-999`.
    default_missing : bool, default=True
        `False` makes only empty cells and `missing` missing, and keeps `NA`, `?` and other words.
    decimal : {".", ","}, optional
        The decimal mark in columns whose values allow both, such as `1,234`.
    date_format : str or dict, optional
        A strftime format such as `"%d/%m/%Y"`, or a format by column name.
    categorical : str or list of str
        Columns to read as `polars.Categorical`, with values unchanged except for padding.
    numeric : str or list of str
        Columns to read as numbers. Their other values become missing.
    merge_labels : bool, default=True
        `False` keeps labels apart that differ only in letter case.

    Returns
    -------
    polars.DataFrame
        The data rows, without empty rows and columns.

    Raises
    ------
    ValueError
        If the file is invalid or ambiguous. The message names the line and the option to pass.
    RuntimeError
        In a forked child of a process that has used Polars, where Polars would deadlock.

    Warns
    -----
    UserWarning
        For skipped rows, values that became missing and merged labels.

    Examples
    --------
    >>> import hornbeam as hb
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "sales.csv")
    ...     _ = path.write_text("zip;price\\n01234;1.234,50\\n75001;?\\n")
    ...     hb.read_table(path).rows()
    [('01234', 1234.5), ('75001', None)]
    """
    options = ReadOptions(
        separator=separator,
        encoding=encoding,
        header=header,
        skip_rows=skip_rows,
        header_rows=header_rows,
        footer_rows=footer_rows,
        allow_long_rows=allow_long_rows,
        quotes=quotes,
        sheet=sheet,
        missing=_to_strings(missing),
        default_missing=default_missing,
        decimal=decimal,
        date_format=date_format,
        categorical=_to_strings(categorical),
        numeric=_to_strings(numeric),
        merge_labels=merge_labels,
    )
    table = read_file(Path(path).expanduser(), options, keep_extra_fields=True)
    for message in table.messages:
        warnings.warn(f"{os.fspath(path)}: {format_message(message)}", stacklevel=2)
    # An estimator would parse a string column that looks like decimals or dates.
    names = {find_name(name, table.names) for name in options.categorical}
    columns = [c for c in table.frame if c.name in names and c.dtype != pl.Enum]
    columns = [column.cast(pl.String).cast(pl.Categorical) for column in columns]
    return table.frame.with_columns(columns) if columns else table.frame


def _to_strings(values: str | float | Sequence[str | float]) -> list[str]:
    return [str(values)] if isinstance(values, str | int | float) else list(map(str, values))
