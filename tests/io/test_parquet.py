"""Parquet and Arrow files are read completely, in order, and with their declared types."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import hornbeam as hb
from hornbeam._cli._main import main

SUFFIXES = ["parquet", "arrow", "arrows"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_table(table, path, **parquet_options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.startswith(".arrow"):
        create_writer = pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream
        with create_writer(str(path), table.schema) as writer:
            writer.write_table(table)
    else:
        pq.write_table(table, path, **parquet_options)
    return path


def create_ordered_table(values, categories):
    return pa.table(pd.DataFrame({"size": pd.Categorical(values, categories, ordered=True)}))


def test_directory_yields_only_data_files_in_natural_order():
    for index, name in enumerate(["part.1.parquet", "part.2.parquet", "part.10.parquet", "z_0"]):
        write_table(pa.table({"x": [index]}), f"parts/{name}")
    for name in ["_temporary/0/part.3.parquet", ".staging/a.parquet", "_metadata"]:
        write_table(pa.table({"x": [-1]}), f"parts/{name}")
    Path("parts/README.md").write_text("About this dataset.")
    assert hb.read_table("parts")["x"].to_list() == [0, 1, 2, 3]
    Path("parts/more.csv").write_text("x\n4\n")
    with pytest.warns(UserWarning, match="Ignored.*more.csv"):
        assert hb.read_table("parts").height == 4


def test_partition_columns_come_only_from_inside_the_directory():
    for month in (10, 2):
        write_table(pa.table({"x": [month / 2]}), f"run=7/parts/_month={month}/a.parquet")
    assert hb.read_table("run=7/parts").to_dict(as_series=False) == {
        "x": [1.0, 5.0],
        "_month": [2, 10],
    }
    assert hb.read_table("run=7/parts/_month=2").columns == ["x"]


@pytest.mark.parametrize(
    ("subdirectory", "message"), [("_temporary", "no Parquet files"), ("_delta_log", "Delta Lake")]
)
def test_unreadable_directory_is_rejected(subdirectory, message):
    write_table(pa.table({"x": [1]}), f"parts/{subdirectory}/a.parquet")
    with pytest.raises(ValueError, match=message):
        hb.read_table("parts")


def test_truncated_part_is_named():
    content = write_table(pa.table({"x": [1]}), "parts/a.parquet").read_bytes()
    Path("parts/b.parquet").write_bytes(content[:-1])
    with pytest.raises(ValueError, match=r"b\.parquet is truncated"):
        hb.read_table("parts")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_periods_become_their_start_times(suffix):
    frequencies = ["Y", "Y-MAR", "Q", "Q-JAN", "M", "2M", "W", "W-WED", "D"]
    frequencies += ["h", "min", "s", "ms", "us", "ns"]
    times = pd.DatetimeIndex(["1965-11-30 07:08:09.123456", None, "2024-02-29 23:59:59"])
    frame = pd.DataFrame({frequency: times.to_period(frequency) for frequency in frequencies})
    table = hb.read_table(write_table(pa.table(frame), f"periods.{suffix}"))
    for frequency in frequencies:
        expected = frame[frequency].dt.start_time.to_numpy()
        np.testing.assert_array_equal(table[frequency].to_numpy(), expected, err_msg=frequency)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_ordered_categories_keep_their_order(suffix):
    values, categories = ["large", None, "small", "medium"], ["tiny", "small", "medium", "large"]
    table = create_ordered_table(values, categories)
    table = table.append_column("color", pa.array(["red", "blue"] * 2).dictionary_encode())
    frame = hb.read_table(write_table(table, f"sizes.{suffix}"))
    assert frame.dtypes == [pl.Enum(categories), pl.Categorical()]
    assert frame["size"].to_list() == values


@pytest.mark.parametrize("suffix", ["arrow", "arrows"])
@pytest.mark.parametrize("has_pandas_metadata", [False, True])
def test_ordered_integer_categories_keep_their_order(suffix, has_pandas_metadata):
    for categories, dtype in [([30, 10, 20], pl.Enum(["30", "10", "20"])), ([10, 20], pl.Int64)]:
        table = create_ordered_table([10, 20], categories)
        table = table if has_pandas_metadata else table.replace_schema_metadata()
        column = hb.read_table(write_table(table, f"sizes.{suffix}"))["size"]
        assert (column.dtype, list(map(int, column))) == (dtype, [10, 20])


def test_parquet_has_no_order_for_integer_categories():
    paths = [
        write_table(create_ordered_table([10, 20], categories), f"{categories[0]}.parquet")
        for categories in ([10, 20], [20, 10])
    ]
    assert paths[0].read_bytes() == paths[1].read_bytes()
    with pytest.warns(UserWarning, match="'size' as numbers"):
        assert hb.read_table(paths[1])["size"].to_list() == [10, 20]


def test_category_orders_are_merged_across_files():
    write_table(create_ordered_table(["high"], ["low", "high"]), "parts/1.parquet")
    write_table(create_ordered_table(["mid"], ["low", "mid", "high"]), "parts/2.parquet")
    assert hb.read_table("parts")["size"].dtype == pl.Enum(["low", "mid", "high"])
    write_table(create_ordered_table(["low"], ["high", "low"]), "parts/3.parquet")
    with pytest.warns(UserWarning, match="conflicting orders"):
        assert hb.read_table("parts")["size"].to_list() == ["high", "mid", "low"]


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize("path", ["parts", "parts/key=1/a.parquet"])
def test_int96_timestamps_are_not_clipped(path, store_schema):
    times = [datetime(9999, 12, 31), datetime(2020, 1, 1, 0, 0, 0, 123_456), datetime(1, 1, 1)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    write_table(pa.table({"time": times}), "parts/key=1/a.parquet", **options)
    assert hb.read_table(path)["time"].to_list() == times


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_typed_values_are_unchanged(suffix):
    table = pa.table(
        {
            "float": pa.array([0.1, 1.125, None], pa.float32()),
            "integer": [2**60 + 1, -999, None],
            "decimal": [Decimal("1.125"), Decimal("2.000"), None],
            "time": pa.array([1, 2, None], pa.timestamp("ns", "Europe/Paris")),
            "duration": pa.array([90_000_000, 1, None], pa.duration("ms")),
            "flag": [True, False, None],
            "code": [" 007", "NA", None],
        }
    )
    frame = hb.read_table(write_table(table, f"typed.{suffix}"), decimal=",")
    assert frame.schema == pl.DataFrame(table).schema
    assert frame.equals(pl.DataFrame(table))


@pytest.mark.parametrize("output", ["parts/a.parquet", "parts/new/../m.hornbeam", "linked.parquet"])
def test_output_cannot_replace_or_join_the_input_files(output, capsys):
    table = pa.table({"x": [1.0, 2.0, 3.0], "y": [0.5, 1.5, 2.5]})
    write_table(table, "parts/a.parquet")
    Path("parts/new").mkdir()
    Path("parts/b.parquet").hardlink_to(write_table(table, "linked.parquet"))
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert main(["fit", "parts", "--target", "y", "--output", output]) == 1
    assert "input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("command", ["predict m a.parquet -o out.csv", "fit a.parquet --target x"])
def test_page_that_makes_polars_panic_is_an_error(command, capsys):
    table = pa.table({"x": [None if row % 7 == 0 else row % 5 / 2 for row in range(200)]})
    hb.RandomForestRegressor(2).fit(table, np.arange(200)).save("m")
    path = write_table(table, "a.parquet", row_group_size=100, compression="none")
    content = bytearray(path.read_bytes())
    # Zero the header of the run that holds the last page's definition levels.
    definition_levels = np.packbits(np.arange(100, 164) % 7 != 0, bitorder="little").tobytes()
    content[content.rindex(definition_levels) - 1] = 0
    path.write_bytes(content)
    assert main(command.split()) == 1
    assert "metadata declares 200 rows" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["a.parquet", "m"]


def test_strings_in_parquet_are_verbatim(tmp_path):
    table = pl.DataFrame({"label": [" a", "NA", "", "A"], "number": ["1", "2", "3", "4"]})
    table.write_parquet(tmp_path / "t.parquet")
    assert_frame_equal(hb.read_table(tmp_path / "t.parquet"), table)
