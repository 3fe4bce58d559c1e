"""Type inference and encoding of Arrow buffers, aliased values, time zones and strings."""

import pickle
from datetime import UTC, datetime, timedelta, timezone
from importlib.resources import files
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam._data._schema_inference import infer_schema
from hornbeam._data._schema_merge import find_categorical_mask, merge_schemas


def infer_column(values, **options):
    return infer_schema({"x": values}, **options)[0]["x"]


def encode_part(column, values, part):
    return column.encode(values)[column.parts.index(part)][0].tolist()


def make_dictionary(keys, values, *, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(keys, pa.int8()), values, ordered=ordered)


@pytest.mark.parametrize(
    "y",
    [
        make_dictionary([0, 1, None], ["a", "b"]),
        pa.chunked_array([make_dictionary([0, 1, None], ["a", "b"])]),
        pa.chunked_array([make_dictionary([0, 1, None], [3, 4])]),
        pa.chunked_array([make_dictionary([0, 1, 2], ["a", "b", None])]),
        pa.table({"u": make_dictionary([0, 1, None], [3, 4]), "v": [1, 2, 1]}),
        pd.Series(pd.arrays.ArrowExtensionArray(make_dictionary([0, 1, None], ["a", "b"]))),
    ],
)
def test_a_null_in_a_dictionary_target_is_an_error(y):
    with pytest.raises(ValueError, match=r"y holds .* in row 2"):
        hb.DecisionTreeClassifier().fit([[0], [1], [2]], y)


def test_a_null_struct_row_is_missing_in_every_column():
    fields = [pa.array([1, 2, 3]), pa.array(list("abc")), make_dictionary([0, 1, 2], list("xyz"))]
    rows = pa.StructArray.from_arrays(fields, list("nsd"), mask=pa.array([False, True, False]))
    schema, encoded = infer_schema(pa.chunked_array([rows, rows[1:]]))
    assert (schema["s"].levels, schema["d"].levels) == (("a", "c"), ("x", "z"))
    for column, values in zip(schema, encoded, strict=True):
        assert column.is_missing(values).tolist() == [False, True, False, True, False]


def test_ordered_dictionaries_are_merged_across_chunks():
    def make_chunks(*orders):
        return pa.chunked_array([make_dictionary([0, 1], o, ordered=True) for o in orders])

    chunks = make_chunks(["mid", "top"], ["low", "mid"], ["mid", "high", "top"])
    column = infer_column(chunks)
    assert column.levels == ("low", "mid", "high", "top")
    assert column.encode(chunks)[0][0].tolist() == [1, 3, 0, 1, 1, 2]
    with pytest.raises(ValueError, match="column 'x' declares different orders"):
        infer_column(make_chunks(["low", "high"], ["high", "low"]))


@pytest.mark.parametrize(
    ("binary_type", "string_type"),
    [
        (pa.binary(), pa.string()),
        (pa.large_binary(), pa.large_string()),
        (pa.binary_view(), pa.string_view()),
    ],
)
@pytest.mark.parametrize(
    "values", [[b"a", b"caf\xe9"], [b"a", b"longer than a view \xff"], [b"\xc3", b"\xa9"]]
)
def test_invalid_utf8_is_an_error_that_names_the_column(binary_type, string_type, values):
    buffers = pa.array(values, binary_type).buffers()
    strings = pa.Array.from_buffers(string_type, 2, buffers)
    model = hb.DecisionTreeRegressor().fit({"x": ["a", "é"]}, [0, 1])
    for column in (strings, make_dictionary([0, 1], strings)):
        for read in (infer_schema, model.predict):
            with pytest.raises(ValueError, match=r"column 'x' .* UTF-8"):
                read(pa.table({"x": column}))
    all_null = pa.Array.from_buffers(string_type, 2, [pa.py_buffer(b"\0"), *buffers[1:]])
    assert infer_column(all_null).kind == "empty"


def test_string_offsets_outside_the_buffer_are_an_error():
    offsets = pa.py_buffer(np.array([0, 1 << 20, 2], np.int32))
    strings = pa.Array.from_buffers(pa.string(), 2, [None, offsets, pa.py_buffer(b"ab")])
    with pytest.raises(ValueError, match=r"column 'x' .* outside its buffer"):
        infer_column(strings)


@pytest.mark.parametrize("dtypes", [(np.float32, np.float64), (np.float64, np.float32)])
def test_float32_and_float64_categories_match(dtypes):
    fit_values, new_values = (np.array([0.1, 1 / 3, 0.7], dtype) for dtype in dtypes)
    column = infer_column(fit_values, categorical_features=["x"])
    assert column.encode(new_values)[0][0].tolist() == [0, 1, 2]
    assert column.encode(new_values.tolist())[0][0].tolist() == [0, 1, 2]


def test_distinct_numbers_do_not_match_through_float32():
    column = infer_column(np.array([0.1, 2.0**24]), categorical_features=["x"])
    assert column.is_unseen(column.encode([0.1 + 1e-12, 2.0**24 + 1])[0]).all()


def test_intervals_match_in_a_batch_with_a_missing_value():
    complete = pd.cut(pd.Series([5, 15]), [0, 10, 20])
    incomplete = pd.cut(pd.Series([5, 15, np.nan]), [0, 10, 20])
    batches = [complete, incomplete, incomplete.astype(object), incomplete.tolist()]
    batches.append(pd.cut(pd.Series([5, 15]), [0.0, 10.0, 20.0]))
    for training_batch in batches:
        column = infer_column(training_batch)
        for batch in batches:
            assert column.encode(batch)[0][0].tolist()[:2] == [0, 1]
    assert column.is_unseen(column.encode([pd.Interval(0, 10, "left")])[0]).all()


def test_any_nonzero_boolean_byte_is_true():
    flags = np.array([[0], [255], [0], [2]], np.uint8).view(bool)
    expected, y = np.array([[False], [True], [False], [True]]), [0, 1, 0, 1]
    for X in (flags, {"x": flags[:, 0]}):
        model = hb.DecisionTreeRegressor().fit(X, y)
        assert model.tree_.threshold[0] == 0.5
        assert_array_equal(model.predict(expected), y)
    masked = np.ma.masked_array(np.ones((4, 1)), flags)
    assert_array_equal(hb.DecisionTreeRegressor().fit(masked, y).predict(masked), y)


def load_current_zone(name):
    with files("tzdata").joinpath("zoneinfo", name).open("rb") as file:
        return ZoneInfo.from_file(file)


@pytest.mark.parametrize(
    "zone",
    [
        tz.tzoffset("IST", 19_800),
        tz.tzoffset(None, -3_723),
        timezone(timedelta(hours=5), "CET"),
        tz.tzstr("EST5EDT"),
        tz.gettz("Australia/Lord_Howe"),
        load_current_zone("Europe/Oslo"),
    ],
    ids=["offset", "seconds", "misleading name", "rule", "file", "no key"],
)
def test_any_tzinfo_gives_local_time(zone):
    start = datetime(2021, 1, 1, tzinfo=UTC)
    times = [(start + timedelta(minutes=437 * step)).astimezone(zone) for step in range(1200)]
    schema = pickle.loads(pickle.dumps(infer_schema({"x": times})[0]))
    expected = [time.hour * 3600 + time.minute * 60 + time.second for time in times]
    for batch in (times, [time.astimezone(UTC) for time in times]):
        assert encode_part(schema["x"], batch, "time_of_day") == expected


def test_a_pandas_column_keeps_a_fixed_offset():
    times = pd.date_range("2024-01-01", periods=3, freq="h", tz=tz.tzoffset("IST", 19_800))
    column = infer_column(times)
    assert column.time_zone == "+05:30"
    assert encode_part(column, times, "time_of_day") == [0, 3600, 7200]


@pytest.mark.parametrize("name", ["America/Vancouver", "Europe/Chisinau", "Africa/Casablanca"])
def test_named_zones_follow_the_tzdata_package(name):
    seconds = range(1_770_000_000, 1_830_000_000, 3_500)
    zone = load_current_zone(name)
    times = [datetime.fromtimestamp(second, zone) for second in seconds]
    timestamps = pa.array(seconds, pa.timestamp("s", name))
    expected = [time.hour * 3600 + time.minute * 60 + time.second for time in times]
    assert encode_part(infer_column(timestamps), timestamps, "time_of_day") == expected


def test_an_unknown_zone_name_is_an_error():
    with pytest.raises(ValueError, match=r"column 'x' has the unknown time zone .Mars/Base"):
        infer_column(pa.array([0, 1], pa.timestamp("s", "Mars/Base")))


@pytest.mark.parametrize(
    ("strings", "kind"),
    [
        (["2024-01-31", "2024-02-01 09:30", " ", None], "datetime"),
        (["2024-01-31T09:30:00.5Z", "2024-02-01T09:30+0100"], "datetime"),
        (["29.85", "108", " ", "", None, "-1e-05", "nan"], "numeric"),
        (["2024-01-31", "2024-02-30"], "categorical"),
        (["2024-01-31", "unknown"], "categorical"),
        (["20240131", "20240201"], "categorical"),
        (["2000-01", "2001-02"], "categorical"),
        (["10115", "75001", ""], "categorical"),
        (["12E3", "45E6"], "categorical"),
        (["250.01", "038.9"], "categorical"),
        (["3.1", "3.9", "3.10"], "categorical"),
        (["1.5", "1,5"], "categorical"),
        (["", " "], "categorical"),
    ],
)
def test_the_inferred_kind_of_a_string_column(strings, kind):
    for container in (list, pd.Series, pl.Series, pa.array):
        assert infer_column(container(strings)).kind == kind
    assert infer_column(strings, categorical_features=["x"]).kind == "categorical"
    assert infer_column(pd.Categorical(strings)).kind == "categorical"


def test_parsed_strings_give_the_same_model_as_typed_columns(tmp_path):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("1969-06-01") + pd.to_timedelta(rng.integers(0, 10**11, 300), "ms")
    typed = pd.DataFrame({"day": days, "charge": rng.normal(50, 40, 300).round(2)})
    y = typed["day"].dt.month + typed["charge"] / 20
    strings = typed.astype(str)
    typed.iloc[::7], strings.iloc[::7] = None, " "
    expected = hb.RandomForestRegressor(5, random_state=0).fit(typed, y).predict(typed)
    hb.RandomForestRegressor(5, random_state=0).fit(strings, y).save(tmp_path / "model")
    model = hb.load(tmp_path / "model")
    assert_array_equal(model.predict(strings), expected)
    assert_array_equal(model.predict(typed), expected)
    assert_array_equal([model.predict(row)[0] for row in strings.to_dict("records")], expected)
    with pytest.raises(ValueError, match=r"column 'charge' holds the string \"free\""):
        model.predict({"day": "2024-01-01", "charge": "free"})


def test_iso_strings_with_one_offset_are_read_in_it():
    strings = ["2024-01-01T23:00:00+05:00", "2024-01-02T01:00:00+05:00"]
    column = infer_column(strings)
    assert column.time_zone == "+05:00"
    assert encode_part(column, strings, "day") == [1, 2]


@pytest.mark.parametrize(
    "partitions",
    [
        [["1.5", "2"], ["3", " "]],
        [["1.5", "2"], ["3", "unknown"]],
        [["2024-01-01", "2024-03-05"], [" "]],
        [["2024-01-01"], ["1.5", "never"]],
        [["2024-01-01T10:00+01:00"], ["2024-07-01T10:00+02:00"]],
    ],
)
def test_partitions_infer_the_kind_of_the_whole_column(partitions):
    schemas = [infer_schema({"x": strings})[0] for strings in partitions]
    if mask := find_categorical_mask(schemas):
        schemas = [infer_schema({"x": strings}, mask)[0] for strings in partitions]
    actual, expected = merge_schemas(schemas)["x"], infer_column([*partitions[0], *partitions[1]])
    for attribute in ("kind", "levels", "time_zone"):
        assert getattr(actual, attribute) == getattr(expected, attribute)
    assert set(actual.parts) >= set(expected.parts)
