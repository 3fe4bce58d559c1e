"""Padding and missing-value tokens in string cells."""

import polars as pl

PADDING = " \t\r\n\0\xa0\u2007\u202f\u200b\u3000\ufeff"
#: Missing in any column.
MISSING_LABELS = [
    "?",
    "NA",
    "N/A",
    "n/a",
    "NaN",
    "nan",
    "NULL",
    "null",
    "<NA>",
    "NaT",
    "#N/A",
    r"\N",
]
#: Missing in columns of numbers, dates, times and booleans. In lower case.
MISSING_VALUES = {
    *(token.lower() for token in MISSING_LABELS),
    *("-", "--", "\u2013", "\u2014", ".", "..", "n.a.", "#na", "0000-00-00", "0000-00-00 00:00:00"),
    *("", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}


def strip_padding(strings: pl.Series) -> pl.Series:
    return strings.str.strip_chars(PADDING)


def normalize_strings(strings: pl.Series) -> pl.Series:
    """Strip padding, apply Unicode NFC, and replace no-break spaces. Blanks become null."""
    if not strings.str.contains(r"^$|^ | $|[^ -~]").any():
        return strings
    strings = strings.str.normalize("NFC").str.replace_all("[\xa0\u202f]", " ")
    return strip_padding(strings).replace("", None)
