"""Detection of titles, headers, metadata rows and footers."""

import warnings

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sample_table import CSV_TEXT, TABLE, build_rows

from hornbeam._io._formats import _csv

FOOTERS = [
    "Source: Land registry",
    "Source: Land registry, 2024",
    "Sources: registry; survey, 2024; own work",
    "Source: a, b, c, d, e, f, g, h",
    "Exported on 2024-12-01 10:30,,,,,",
    "Exported on,2024-12-01,,,,",
    "(5 rows)",
    "5 rows selected.",
    "# provisional",
    "```",
    "-----\nConfidential\n-----",
    "\x1a",
    "Vertraulich",
    "\nAlle Angaben ohne Gewähr,,,,,",
    "Average,,,,312.03,",
    "Total (5 sales),,,,{total},",
    "Total,,,,{total},\nAverage,,,,312.03,\n\nNotes:\n1) before tax\nsee the appendix",
]


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize(("first", "repeats"), [("id", 1), ("sold", 1), ("city", 200)])
def test_a_footer_is_skipped(read_text, monkeypatch, footer, first, repeats):
    monkeypatch.setattr(_csv, "_BLOCK_LENGTH", 6_000)
    table = pl.concat([TABLE.select(first, pl.exclude(first))] * repeats)
    footer = footer.format(total=table["price"].sum())
    line = len(table) + 2 + footer.startswith("\n")
    with pytest.warns(UserWarning, match="Skipped the (remarks|totals)") as notes:
        assert_frame_equal(read_text(f"{table.write_csv()}{footer}\n"), table)
    assert f"from line {line} on" in str(notes[-1].message)


@pytest.mark.parametrize(
    ("text", "row_count"),
    [
        ("x\n1\n2\n3\n(3 rows)\n", 3),
        ("name\nAda\nBo\n(2 rows)\n", 2),
        ("name,x\nAda,1\nBo,2\nCy,3\n", 3),
        ("x,y\n1,0\n0,1\n0,0\n1,1\n", 4),
        ("x\n1\n2\n3\nask\n", 4),
        ("text\nhello\nbye\nNote: call me\n", 3),
        ("name,x\nAda,1\nBo,2\nCy\n", 3),
        ("name,x,y\nAda,1,2\nBo,2,3\nCy Young,,\n", 3),
        ("name,x,y\nAda,1\nBo,2,3\nAda\n", 3),
        ("name,x,y\nr8,1,2\nr9,2,3\nr10\n", 3),
        ("id,x,y\n1,a,2\n2,b,3\n\n3\n", 3),
        ("id,x,y\n1,a,2\n2,b,3\nC3,c,4\n", 3),
        ("id,x,y\n1,a,2\n2,b,3\n,c,\n", 3),
        ("id,x,y\n1,a,2\n2,b,3\n?,,\n", 3),
        ("x,y,z\n1,2,3\n4,5,6\n7,8,9\n,ask,\n", 4),
        ("id,x,y\n1,a,2\n2,b,3\n#3,c,4\n", 3),
        ("id,brand,y\n1,BP,2\n2,Esso,3\n,Total,4\n", 3),
        ("grade,x\nGood,1\nPoor,2\nAverage,3\n", 3),
        ("grade,x\nGood,1\nPoor,2\nAverage,\n", 3),
        ("name,x,y,z\nAda,1,2,3\nBo,2,3,4\nMax,5,,\n", 3),
        ("film,x,y\nUp,1,2\nJaws,2,3\nMission: Impossible,3,4\n", 3),
        ("film,x,y\nUp,1,2\nJaws,2,3\nTotal Recall,3,4\n", 3),
        ("film,x\nUp,1\nJaws,2\nMission: Impossible,\nThe Man Who Knew Too Much,\nIt,\n", 5),
        ("film,x,y\nUp,1,2\nJaws,2,3\nIt,,\nAlien: Covenant,,\nThe Man Who Knew Too Much,,\n", 5),
        ("tag,x,y\n#a,1,2\n#b,2,3\n#c,,\n", 3),
        ("sex,n\nTotal,3\n" + "F,1\nM,2\n" * 400 + "Total,3\n", 802),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_last_rows_that_may_be_data_are_kept(read_text, text, row_count):
    with warnings.catch_warnings(action="ignore"):
        assert len(read_text(text)) == row_count


def test_column_names(read_text):
    assert read_text("country,2019,2020\nx,1,2\ny,3,4\n").columns == ["country", "2019", "2020"]
    with pytest.warns(UserWarning, match="reserved"):
        assert read_text("^a.*$,*\n1,x\n").rows(named=True) == [{"^a.*$_": 1, "*_": "x"}]
    with pytest.warns(UserWarning, match="'a_3'"):
        assert read_text(",a,a,a_2\n0,1,2,3\n").columns == ["column_1", "a", "a_3", "a_2"]


@pytest.mark.filterwarnings("ignore:.*(Read as strings|became missing)")
@pytest.mark.parametrize("row", ["A,<0.5,<0.1", "A,ND,ND", "A,,", "A,ask,3.5"])
def test_an_unusual_first_row_is_data(read_text, row):
    table = read_text(f"name,x,y\n{row}\n{build_rows(40)}")
    assert (table.columns, table.height) == (["name", "x", "y"], 41)


def test_a_wide_row_does_not_move_the_header(read_text):
    rows = build_rows(30, "r{0},{1},{2}.5,,,,,\n")
    table = read_text(f"name,x,y,,,,,\n{rows}z,1,2,a,b,c,d,e\n{rows}")
    assert (table.columns[:3], table.height) == (["name", "x", "y"], 61)


@pytest.mark.parametrize("row_count", [1, 30, 300])
@pytest.mark.parametrize("extra", [",,", ",checked", ",a,b,c,d,e"])
def test_an_unambiguous_long_row_is_read(read_text, row_count, extra):
    text = f"name,x,y\n{build_rows(row_count)}z,1,2.5{{}}\n{build_rows(30)}"
    with warnings.catch_warnings(record=True, action="always") as notes:
        table = read_text(text.format(extra))
    values = tuple(filter(None, extra.split(",")))
    assert_frame_equal(table[:, :3], read_text(text.format("")))
    assert table.row(row_count)[3:] == values
    assert [f"line {row_count + 2}" in str(note.message) for note in notes] == [True] * bool(values)


@pytest.mark.parametrize(
    "row", ["Smith, J,1,2.5", "Smith, J,1,", "z,1,200,2.5", "z,1,200,NA", "z,1,2.5,99"]
)
def test_a_long_row_that_may_be_shifted_is_an_error(read_text, row):
    text = f"name,x,y\n{build_rows(30)}{row}\n{build_rows(30)}"
    with pytest.raises(ValueError, match=r"line 32 has more fields.*allow_long_rows=True"):
        read_text(text)
    with warnings.catch_warnings(action="ignore"):
        table = read_text(text, allow_long_rows=True)
    assert (table.columns[:3], table.height) == (["name", "x", "y"], 61)


def test_the_error_for_a_full_width_title_suggests_skip_rows(read_text):
    text = f"Sales, by region, final\nname,x,y\n{build_rows(20)}"
    with pytest.raises(ValueError, match="skip_rows=1"):
        read_text(text)
    assert read_text(text, skip_rows=1).columns == ["name", "x", "y"]


@pytest.mark.parametrize(
    "title", ["New dataset,Sample 2 on Saturday, May 11", "Sales report,final\n", "Run,A\nBy,Ada\n"]
)
def test_a_title_with_separators(read_text, title):
    with pytest.warns(UserWarning, match="title"):
        table = read_text(f"{title}\nx,y\n{build_rows(20, '{1},{2}.5\n')}")
    assert (table.columns, table.height) == (["x", "y"], 20)


@pytest.mark.parametrize("label", ["", "Total", "Yhteensä", "合計"])
@pytest.mark.parametrize("row_count", [5, 300])
def test_a_row_of_sums_is_skipped_whatever_its_label(read_text, label, row_count):
    text = f"name,x,y\n{build_rows(row_count)}"
    expected = read_text(text)
    text += f"{label},{expected['x'].sum()},{expected['y'].sum()}\n"
    with pytest.warns(UserWarning, match=f"from line {row_count + 2}"):
        assert_frame_equal(read_text(text), expected)
    assert read_text(text, footer_rows=0).height == row_count + 1


@pytest.mark.parametrize("row", ["Total,5,6.5", "Source: survey,2024,1"])
def test_a_keyword_alone_does_not_remove_a_row(read_text, row):
    text = f"name,x,y\n{build_rows(9)}{row}\n"
    with pytest.raises(ValueError, match=r"line 11 .*footer_rows=1.*footer_rows=0"):
        read_text(text)
    assert [read_text(text, footer_rows=count).height for count in (0, 1, 2)] == [10, 9, 8]


def test_metadata_rows(read_text):
    rows = build_rows(20, "r{0},{1},{2}.5,{1},{2}\n")
    with pytest.warns(UserWarning, match="through line 3"):
        table = read_text(f"name,a,b,c,d\nUnits,A,V,,\n[0],id_a,id_b,id_c,id_d\n{rows}")
    assert_frame_equal(table, read_text(f"name,a,b,c,d\n{rows}"))
    text = f"name,a,b,c,d\nUnits,A,V,,\n{rows}"
    with pytest.raises(ValueError, match=r"line 2 .*header_rows=2.*header_rows=1"):
        read_text(text)
    assert_frame_equal(read_text(text, header_rows=2), table)
    with pytest.warns(UserWarning, match="became missing"):
        assert read_text(text, header_rows=1).height == 21


def test_skip_rows(read_text):
    assert_frame_equal(read_text(f'1,2,3,4,5,6\n\n"unclosed\n{CSV_TEXT}', skip_rows=3), TABLE)
    assert read_text("note,,\na,b,c\n1,2,3\n", skip_rows=0).columns[0] == "note"
    with pytest.raises(ValueError, match="skip_rows=-1"):
        read_text(CSV_TEXT, skip_rows=-1)


def test_footer_rows_in_the_error_counts_the_remarks(read_text):
    text = f"name,x,y\n{build_rows(9)}Total,5,6.5\nSource: survey\n"
    with pytest.raises(ValueError, match=r"line 11 .*footer_rows=2.*footer_rows=1"):
        read_text(text)
    assert [read_text(text, footer_rows=count).height for count in (1, 2)] == [10, 9]


@pytest.mark.parametrize("total", [28, 28 - 999])
def test_a_sum_may_include_missing_tokens(read_text, total):
    text = "".join(f"r,{x}\n" for x in [-999, *range(1, 8)])
    with pytest.warns(UserWarning, match="totals from line 10"):
        assert read_text(f"name,x\n{text}Summa,{total}\n", missing=-999).height == 8
