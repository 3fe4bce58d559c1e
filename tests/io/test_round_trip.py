"""Random typed tables, written in each format and locale, are read back equal or rejected."""

import csv
import gzip
import io
import warnings
from datetime import date, datetime, time
from typing import NamedTuple

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam._utils._exceptions import InputError


class Locale(NamedTuple):
    separator: str
    decimal: str
    grouping: str
    date_format: str
    encoding: str = "utf-8"


LOCALES = {
    "iso.csv": Locale(",", ".", "", "%Y-%m-%d"),
    "us.csv": Locale(",", ".", ",", "%m/%d/%Y", "utf-8-sig"),
    "uk.tsv": Locale("\t", ".", ",", "%d/%m/%Y", "utf-16"),
    "de.csv": Locale(";", ",", ".", "%d.%m.%Y"),
    "fr.csv.gz": Locale(";", ",", "\u202f", "%d/%m/%Y"),
    "ch.txt": Locale("|", ".", "'", "%d-%b-%Y"),
}
WRITERS = {"t.parquet": "write_parquet", "t.arrow": "write_ipc", "t.xlsx": "write_excel"}
DATES = st.dates(date(1950, 1, 1), date(2049, 12, 31))
TIMES = st.times().map(lambda value: value.replace(microsecond=0, fold=0))
VALUES = [
    st.integers(-(10**9), 10**9),
    st.integers(-(10**8), 10**8).map(lambda value: value / 100),
    st.integers(-(10**6), 10**6).map(lambda value: value / 1000),
    st.booleans(),
    DATES,
    TIMES,
    st.builds(datetime.combine, DATES, TIMES.filter(lambda value: value != time())),
    st.sampled_from(["Zürich", "a, b", 'say "hi"', "x;y", "two\nlines", "東京", "None", "=1+1"]),
]


@st.composite
def generate_tables(draw):
    row_count = draw(st.integers(1, 12))
    columns = {"key": [f"k{index}" for index in range(row_count)]}
    for index, values in enumerate(draw(st.lists(st.sampled_from(VALUES), min_size=1, max_size=4))):
        others = st.lists(st.none() | values, min_size=row_count - 1, max_size=row_count - 1)
        columns[f"value {index}"] = draw(st.permutations([draw(values), *draw(others)]))
    return pl.DataFrame(columns)


def format_value(value, locale):
    if type(value) in (int, float):
        return f"{value:,}".translate({ord(","): locale.grouping, ord("."): locale.decimal})
    if isinstance(value, date):
        return value.strftime(locale.date_format + " %H:%M:%S" * isinstance(value, datetime))
    return value


def write_table(table, path):
    if path.name in WRITERS:
        getattr(table, WRITERS[path.name])(path)
        return
    locale, text = LOCALES[path.name], io.StringIO()
    rows = [[format_value(value, locale) for value in row] for row in table.rows()]
    csv.writer(text, delimiter=locale.separator).writerows([table.columns, *rows])
    data = text.getvalue().encode(locale.encoding)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


@pytest.mark.parametrize("name", [*LOCALES, *WRITERS])
@settings(max_examples=12, deadline=None, derandomize=True)
@given(table=generate_tables())
def test_a_table_is_read_back_equal_or_the_error_names_an_option(tmp_path_factory, name, table):
    write_table(table, path := tmp_path_factory.mktemp("round_trip") / name)
    with warnings.catch_warnings(action="error"):
        try:
            result = hb.read_table(path)
        except InputError:
            locale = LOCALES[name]  # A typed format is never ambiguous.
            options = {key: getattr(locale, key) for key in ("separator", "decimal", "date_format")}
            result = hb.read_table(path, **options)
    assert result.to_dict(as_series=False) == table.to_dict(as_series=False)
