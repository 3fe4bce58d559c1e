"""Delimited text: dialects, encodings, compression and size limits."""

import bz2
import gzip
import lzma
import random
import warnings
from compression import zstd

import pytest
from polars.testing import assert_frame_equal
from sample_table import CSV_TEXT, HEADER, ROWS, TABLE, replace_separator

import hornbeam as hb
from hornbeam._io._formats import _csv
from hornbeam._utils import _memory

EQUIVALENT_FILES = {
    "clean": CSV_TEXT,
    "semicolons and decimal commas": replace_separator(";").replace(".", ","),
    "tabs": replace_separator("\t"),
    "bars": replace_separator("|"),
    "padding": replace_separator(" , ").replace('" ', '"'),
    "windows": "\ufeff" + CSV_TEXT.replace("\n", "\r\n"),
    "old mac": CSV_TEXT.replace("\n", "\r").rstrip(),
    "empty rows": "\n" + HEADER + "  \n" + ",,,,,\n".join(ROWS) + ",,,,,\n\n",
    "empty columns": CSV_TEXT.replace("\n", ",,\n"),
    "decomposed accent": CSV_TEXT.replace("ü", "u\u0308"),
    "capitals": CSV_TEXT.replace("true", "TRUE").replace("false", "False"),
    "question mark": CSV_TEXT.replace(",,", ",?,"),
    "a row in one cell": CSV_TEXT.replace(ROWS[4], f'"{ROWS[4].strip()}",,,,,\n'),
    "utf-16": CSV_TEXT.encode("utf-16"),
    "big-endian utf-16": ("\ufeff" + CSV_TEXT).encode("utf-16-be"),
}


@pytest.mark.parametrize("text", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_csv_dialects_give_the_same_table(read_text, text):
    with warnings.catch_warnings(action="error"):
        assert_frame_equal(read_text(text), TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a,b\n" + b"1,x\n" * 5000 + b"2,\xe9\n", "line 5002 is not valid UTF-8.*encoding="),
        ("a,b\n1,2\n".encode("utf-16-le"), "NUL bytes.*encoding="),
        ("".join(ROWS), "line 1 looks like data.*header=False"),
        ("1,5;2,5\n3,5;4,5\n", "separator="),
        ('a,b\n"x\ny",1\nz,2,3\n', "line 4 has more fields"),
        ('a,b\nx,1\n"y,2\nz,3\n', "line 3 opens a quote"),
        (" \n\n", "is empty"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_errors_name_the_line(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text)


@pytest.mark.parametrize("seed", range(12))
def test_regular_blocks_split_as_the_standard_library_splits_them(read_text, monkeypatch, seed):
    rng = random.Random(seed)
    cells = ["a", "", " b ", '"c,d"', '"e\nf"', '"g""h"', '""', "#é"] * 20 + ['5" i', ' "j,k"']
    widths = [3] * 40 + [0, 2] + [4] * (seed % 3 == 0)
    rows = [",".join(rng.choices(cells, k=rng.choice(widths))) for _ in range(60)]
    text = "x,y,z\n" + "\n".join(rows) + "\n"

    def read_or_get_error():
        with warnings.catch_warnings(record=True, action="always") as notes:
            try:
                return read_text(text).rows(), [str(note.message) for note in notes]
            except ValueError as error:
                return str(error)

    expected = read_or_get_error()
    monkeypatch.setattr(_csv, "_SAMPLE_LINE_COUNT", 5)
    monkeypatch.setattr(_csv, "_BLOCK_LENGTH", 100)
    assert read_or_get_error() == expected


@pytest.mark.parametrize(
    ("suffix", "module"), {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}.items()
)
def test_compressed_text(tmp_path, suffix, module):
    path, data = tmp_path / f"t.csv.{suffix}", module.compress(CSV_TEXT.encode())
    path.write_bytes(data)
    assert_frame_equal(hb.read_table(path), TABLE)
    for corrupt in (data[:-20], CSV_TEXT.encode()):
        path.write_bytes(corrupt)
        with pytest.raises(ValueError, match=rf"t\.csv\.{suffix}"):
            hb.read_table(path)


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_output_of_r_write_table(read_text, separator):
    text = '"x"|"city"\n"1"|1.5|"New York"\n"2"|NA|"Rome"\n"3"|2.5|"Oslo"\n'
    with pytest.warns(UserWarning, match="no name for the first column"):
        table = read_text(text.replace("|", separator))
    assert table.columns == ["column_1", "x", "city"]
    assert table.rows() == [(1, 1.5, "New York"), (2, None, "Rome"), (3, 2.5, "Oslo")]


def test_one_column_of_decimal_commas(read_text):
    with pytest.raises(ValueError, match="decimal=','"):
        read_text("x\n1,5\n2,25\n3,5\n")
    assert read_text("x\n1,5\n2,25\n3\n", decimal=",")["x"].to_list() == [1.5, 2.25, 3]


@pytest.mark.parametrize(
    ("line", "message"), [(b"1,2\n", "would need about .* 100 MB"), (b"1234", "exceeds the limit")]
)
def test_a_file_that_expands_past_a_limit_is_rejected(tmp_path, monkeypatch, line, message):
    limit = _memory.MemoryLimit("test limit", 10**8, 0)
    monkeypatch.setattr(_memory, "read_memory_limit", lambda: limit)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(line * 10**6) * 150)
    with pytest.raises(ValueError, match=message):
        hb.read_table(tmp_path / "t.csv.gz")


def test_utf32_is_read_with_the_suggested_encoding(read_text):
    with pytest.raises(ValueError, match="utf-32"):
        read_text(CSV_TEXT.encode("utf-32"))
    assert_frame_equal(read_text(CSV_TEXT.encode("utf-32"), encoding="utf-32"), TABLE)
