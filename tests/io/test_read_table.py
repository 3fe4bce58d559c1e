"""Format dispatch, options and warnings of `read_table`."""

import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sample_table import CSV_TEXT, HEADER, ROWS, TABLE, replace_separator

import hornbeam as hb

FILES_WITH_WARNINGS = {
    "repeated header": ("".join([HEADER, *ROWS[:2], "South,,,,,\n", HEADER, *ROWS[2:]]), "line 4"),
    "title": ("Sales of 2024\n\n" + CSV_TEXT, "title above line 3"),
    "title with a comma": ("Sales, 2024\n" + replace_separator(";"), "title above line 2"),
    "groups of columns": ("Where,,,When,,\n" + CSV_TEXT, "title above line 2"),
    "units": ("".join([HEADER, ",,,,EUR,\n", *ROWS]), "through line 2"),
    "totals": (CSV_TEXT + "Total,,,,1248.125,\n", "from line 7"),
    "letter case": (CSV_TEXT.replace("Rome", "ROME", 1), "merged 'ROME' into 'Rome'"),
    "invalid value": (CSV_TEXT.replace(",,", ",ask,"), r"'price'.*'ask' \(on line 5\)"),
}


@pytest.mark.parametrize(("text", "note"), FILES_WITH_WARNINGS.values(), ids=FILES_WITH_WARNINGS)
def test_skipped_rows_and_changed_values_are_reported(read_text, text, note):
    with pytest.warns(UserWarning, match=note):
        assert_frame_equal(read_text(text), TABLE)


def test_options_for_the_whole_file(read_text):
    assert_frame_equal(read_text(CSV_TEXT.encode("cp1252"), encoding="cp1252"), TABLE)
    assert_frame_equal(read_text(replace_separator(":"), separator=":"), TABLE)
    unnamed = read_text("".join(ROWS), header=False)
    assert (unnamed.columns[-1], unnamed.rows()) == ("column_6", TABLE.rows())
    assert read_text('a\tb\n"big" box\t1\n', quotes=False)["a"][0] == '"big" box'


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows", "XLSX"])
def test_other_formats(tmp_path, suffix):
    path = tmp_path / f"sales [1].{suffix}"
    with path.open("wb") as file:
        writer = {"parquet": "parquet", "arrow": "ipc", "arrows": "ipc_stream", "XLSX": "excel"}
        getattr(TABLE, f"write_{writer[suffix]}")(file)
    assert_frame_equal(hb.read_table(path), TABLE)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(ValueError, match=r"sales \[1\]"):
        hb.read_table(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_categorical_columns_are_categorical_at_fit(tmp_path, suffix):
    columns = {"code": ["1.5", "2.25"], "day": ["2024-01-31", "2024-02-01"], "shop": [7, 9]}
    getattr(pl.DataFrame(columns), f"write_{suffix}")(path := tmp_path / f"t.{suffix}")
    table = hb.read_table(path, categorical=list(columns))
    assert table.row(0) == ("1.5", "2024-01-31", "7")
    model = hb.DecisionTreeRegressor().fit(table, [0.0, 1.0])
    assert [column.kind for column in model.schema_] == ["categorical"] * 3
    assert model.predict(pl.DataFrame(columns)).tolist() == [0, 1]


FORK_SCRIPT = """
import os, signal, polars as pl

def read_in_child(timeout):
    if os.fork():
        return os.wait()
    signal.alarm(60)
    from hornbeam._io import _read_table, _sources
    _sources._PROBE_TIMEOUT_SECONDS = timeout
    try:
        print(_read_table.read_table("t.csv").height, flush=True)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)

frame = pl.DataFrame({"x": [1, 2]})  # This starts no thread pool.
read_in_child(50)
frame.select(pl.col("x") + 1)
read_in_child(0.2)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_raises_only_if_polars_would_deadlock(tmp_path, run_python):
    (tmp_path / "t.csv").write_text(CSV_TEXT, encoding="utf-8")
    row_count, message = run_python(FORK_SCRIPT).splitlines()
    assert row_count == "5"
    assert "cannot read a file in a forked child" in message
