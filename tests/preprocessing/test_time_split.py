"""`time_split`."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hornbeam as hb

DAYS = [dt.date(2020, month, 1) for month in (10, 2, 12, 2, 1)]


@pytest.mark.parametrize(
    ("make_table", "make_column"),
    [
        (lambda X: pd.DataFrame(X, index=[4, 3, 2, 1, 0]), pd.Series),
        (pl.DataFrame, pl.Series),
        (pa.table, np.array),
        (dict, list),
    ],
)
@pytest.mark.parametrize("times", [DAYS, list(map(str, DAYS)), [day.month for day in DAYS]])
def test_time_split_holds_out_the_latest_rows(make_table, make_column, times):
    X, y = make_table({"on": times, "row": list(range(5))}), make_column(range(5))
    for by, n_valid in [("on", 2), (times, 0.3)]:
        X_train, X_valid, y_train, y_valid = hb.time_split(X, y, by=by, n_valid=n_valid)
        assert (type(X_valid), type(y_valid)) == (type(X), type(y))
        assert np.asarray(X_train["row"]).tolist() == list(y_train) == [4, 1, 3]
        assert np.asarray(X_valid["row"]).tolist() == list(y_valid) == [0, 2]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"by": "onn"}, "did you mean 'on'"),
        ({"by": ["5/3/2012"] * 5}, "where dates"),
        ({"by": [*DAYS[:4], None]}, "no time in 1 of"),
        ({"by": [1, 2]}, "X has 5 rows"),
        ({"y": [1]}, "y has 1 rows"),
        *(({"n_valid": invalid}, "n_valid") for invalid in (0, 5, 1.0, 0.99, "2", np.nan)),
    ],
)
def test_time_split_rejects_invalid_arguments(overrides, message):
    with pytest.raises(ValueError, match=message):
        hb.time_split(**{"X": {"on": DAYS}, "y": range(5), "by": "on"} | overrides)


@pytest.mark.parametrize(
    ("rows_per_time", "n_valid", "expected_count"),
    [
        ([25, 25, 25, 25], 0.2, 25),
        ([25, 25, 25, 25], 0.45, 50),
        ([50, 31, 19], 0.2, 19),
        ([50, 49, 1], 0.2, 50),
        ([95, 5], 0.2, 5),
        ([5, 95], 1, 95),
        ([1] * 100, 7, 7),
    ],
)
def test_time_split_falls_between_distinct_times(rows_per_time, n_valid, expected_count):
    times = np.random.default_rng(0).permutation(
        np.repeat(range(len(rows_per_time)), rows_per_time)
    )
    _, _, earlier, later = hb.time_split(times[:, None], times, by=0, n_valid=n_valid)
    assert earlier.max() < later.min()
    assert (len(earlier), len(later)) == (100 - expected_count, expected_count)


def test_time_split_rejects_a_single_time():
    with pytest.raises(ValueError, match="same time"):
        hb.time_split([[2020]] * 5, range(5), by=0)
