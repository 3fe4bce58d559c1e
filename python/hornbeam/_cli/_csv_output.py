"""CSV output that is safe from formula injection in a spreadsheet."""

import polars as pl

from .._utils._names import deduplicate_names

# A spreadsheet evaluates a string with this prefix, unless it is a number or only a sign.
_FORMULA = r"^[\s\x00]*[=+\-@][\s\S]"
_NUMBER = r"^[+-][\d.,]+(?:[eE][+-]?\d+)?%?$"


def format_csv(columns: list[pl.Series], separator: str, *, include_header: bool) -> bytes:
    names = deduplicate_names(_escape_formulas(pl.Series([column.name for column in columns])))
    frame = pl.DataFrame(dict(zip(names, map(_prepare_column, columns), strict=True)))
    return frame.write_csv(separator=separator, include_header=include_header).encode()


def _prepare_column(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        column = column.dt.to_string("iso")
    is_string = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    return _escape_formulas(column) if is_string else column


def _escape_formulas(strings: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate."""
    strings = strings.cast(pl.String).replace("", None)
    is_formula = strings.str.contains(_FORMULA) & ~strings.str.contains(_NUMBER)
    return ("'" + strings).zip_with(is_formula.fill_null(False), strings)
