"""`Schema` and `Column`. Category codes and date parts are compared with reference code."""

import datetime as dt
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hornbeam as hb


def fit_schema(X, **parameters):
    return hb.TableEncoder(**parameters).fit(X).schema_


@pytest.mark.parametrize(
    "categories",
    [
        ("", "Item3", "item", "item02", "item2", "item2b", "item10", "é"),
        ("-10", "-2", "0.25", "0.5", "3", "1e3"),
        (-10, -2, 0.25, 3, 2**60, 2**60 + 1, np.inf),
    ],
)
def test_category_order_is_independent_of_row_order(categories):
    for seed in range(3):
        values = [
            categories[index] for index in np.random.default_rng(seed).permutation(len(categories))
        ]
        assert fit_schema({"x": values}, categorical_features=["x"])["x"].levels == categories


def get_natural_sort_key(text):
    tokens = re.findall(rb"[0-9]+|.", text.encode(), re.DOTALL)
    return [(ord("0"), int(token)) if token.isdigit() else (token[0], 0) for token in tokens], text


@pytest.mark.parametrize("seed", range(4))
def test_codes_equal_a_dictionary_lookup(seed):
    rng = np.random.default_rng(seed)
    suffixes = (
        "".join(rng.choice([*"01aé"], rng.integers(4))) + "\0" * (n % 2) for n in range(900)
    )
    candidates = np.array([None, *("x" * rng.integers(18) + suffix for suffix in suffixes)], object)
    train_values, test_values = (
        rng.choice(candidates[:500], 2000).tolist(),
        [*rng.choice(candidates, 3000), None] * 2,
    )
    categories = sorted(set(train_values) - {None}, key=get_natural_sort_key)
    codes = {None: -1} | {category: code for code, category in enumerate(categories)}
    for arrow_type in (pa.string(), pa.large_string(), pa.string_view()):
        column = fit_schema({"x": pa.array(train_values, arrow_type)})["x"]
        assert column.levels == tuple(categories)
        for container in (pa.array(test_values, arrow_type)[3:], test_values[3:]):
            [encoded] = column.encode(container)
            assert encoded[0].tolist() == [codes.get(value, -2) for value in test_values[3:]]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "dateutil/America/Sao_Paulo", "-09:30"])
@pytest.mark.parametrize("years", [2, 120])
def test_date_parts_equal_those_of_pandas(zone, years):
    seconds = np.random.default_rng(0).integers(0, years * 365 * 86_400, 6000)
    times = pd.Series(np.datetime64("2025-06-01") - seconds.astype("m8[s]"))
    times[::50] = pd.NaT
    if zone:
        if zone.startswith("dateutil"):  # dateutil rounds historical UTC offsets differently.
            times = times.where(times > "1970")
        times = times.dt.tz_localize("UTC").dt.tz_convert(zone)
    column, local_times = fit_schema({"t": times})["t"], times.dt.tz_localize(None)
    derived_parts = {
        "elapsed": (times - pd.Timestamp(0, tz=zone and "UTC")).dt.total_seconds(),
        "week": local_times.dt.isocalendar().week,
        "weekday": local_times.dt.day_of_week,
        "time_of_day": (local_times - local_times.dt.normalize()).dt.total_seconds(),
    }
    assert len(column.parts) == 14
    for part, (values, _) in zip(column.parts, column.encode(times), strict=True):
        expected = derived_parts[part] if part in derived_parts else getattr(local_times.dt, part)
        np.testing.assert_array_equal(values, expected.astype(float).where(times.notna()), part)


def test_naive_time_is_read_in_the_fitted_time_zone():
    times = pd.Series(pd.date_range("2021-03-27", periods=60, freq="h", tz="Europe/Oslo"))
    column = fit_schema({"t": times})["t"]
    np.testing.assert_equal(column.encode(times.dt.tz_localize(None)), column.encode(times))
    nonexistent_time, next_valid_time = (
        column.encode([dt.datetime(2021, 3, 28, hour)])[0][0] for hour in (2, 3)
    )
    assert nonexistent_time == next_valid_time


def test_constant_date_parts_are_dropped():
    schema = fit_schema({"a": [dt.date(2020, 3, 3), dt.date(2020, 3, 4)], "b": [dt.date.max] * 2})
    assert schema.expanded_names == [
        "a_elapsed",
        "a_day",
        "a_weekday",
        "a_day_of_year",
        "b_elapsed",
    ]
    assert schema.sources.tolist() == [0, 0, 0, 0, 1]
    assert schema.sum_by_column(np.arange(5.0)).tolist() == [6, 4]


def test_out_of_range_dates_are_rejected():
    with pytest.raises(ValueError, match="'t' holds a date out of range"):
        fit_schema({"t": np.array([2**62], "M8[s]")})


@pytest.fixture(scope="module")
def schema():
    return fit_schema(
        {
            "price": [1.5, 2.5],
            "shop": ["b", "a"],
            "size": pl.Series(["S", "L"], dtype=pl.Enum(["S", "M", "L"])),
            "day": [dt.date(2012, 3, 5), dt.date(2012, 3, 6)],
            "at": pd.to_datetime(["2012-03-05 08:00", "2012-03-05 10:00"]).tz_localize(
                "Asia/Tokyo"
            ),
            "wait": np.array([1, 2 * 10**9], "m8[ns]"),
        }
    )


def test_thresholds_decode_to_original_values(schema):
    def decode_midpoint(name, values, part=0):
        return schema[name].decode(schema[name].encode(values)[part][0].mean(), part)

    days = [dt.date(2012, 3, 5), dt.date(2012, 3, 6)]
    assert decode_midpoint("price", [1, 2]) == 1.5
    assert decode_midpoint("shop", ["b"]) == "b"
    assert decode_midpoint("shop", [None]) is decode_midpoint("price", [None]) is None
    assert decode_midpoint("size", ["M", "L"]) == "M"
    assert [decode_midpoint("day", days, part) for part in range(3)] == [days[0], 5, "Monday"]
    hours = ["2012-03-05 08:00", "2012-03-05 10:00"]
    assert str(decode_midpoint("at", hours)) == "2012-03-05 09:00:00+09:00"
    assert decode_midpoint("at", hours, 1) == dt.time(9)
    assert decode_midpoint("wait", np.array([1, 3], "m8[s]")) == dt.timedelta(seconds=2)
    assert schema.decode(schema.expanded_names.index("day_weekday"), 5.5) == "Saturday"


def test_unseen_categories_are_distinguished_from_missing_values(schema):
    for column in (schema["shop"], schema["size"]):
        [encoded] = column.encode([column.levels[0], "new", None])
        assert column.is_unseen(encoded).tolist() == [False, True, False]
        assert column.is_missing(encoded).tolist() == [False, True, True]


def test_repr_has_one_line_per_column(schema):
    assert repr(schema).splitlines()[:5] == [
        "Schema of 6 columns (10 after dates expand)",
        "  price  numeric",
        "  shop   categorical  2 levels: 'a', 'b'",
        "  size   ordered      3 levels: 'S' < 'M' < 'L'",
        "  day    datetime     2012-03-05 to 2012-03-06: elapsed, day, weekday, day_of_year",
    ]


def test_json_round_trips_and_invalid_json_is_rejected(schema):
    assert repr(hb.Schema.from_json(schema.to_json())) == repr(schema)
    duplicated = {"kind": "categorical", "spellings": ["a", "a"], "numeric": False}
    for changes in (
        {"n_features": 2},
        {"fields": {"9": {"kind": "empty"}}},
        {"fields": {0: duplicated}},
    ):
        with pytest.raises(ValueError, match="damaged"):
            hb.Schema.from_json(json.dumps(json.loads(schema.to_json()) | changes))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numeric_columns_are_not_copied(table):
    X = table({"a": np.arange(9), "b": np.arange(9.0)})
    for name, (values, _) in zip("ab", fit_schema(X).encode_features(X, None), strict=True):
        assert np.shares_memory(values, X[name].to_numpy())


def test_mutating_a_public_attribute_leaves_the_schema_unchanged():
    model = hb.DecisionTreeClassifier().fit({"shop": ["a", "b"], "size": [1, 2]}, [3, 4])
    labels, schema = model.classes_, model.schema_
    labels += 1
    schema.expanded_names.clear()
    with pytest.raises(ValueError, match="read-only"):
        schema.sources[0] = 1
    assert schema.expanded_names == ["shop", "size"]
    assert model.predict({"shop": "a", "size": 1}).tolist() == [3]
