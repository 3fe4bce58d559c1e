"""Spreadsheets: sheet selection, typed cells and merged cells."""

from datetime import timedelta

import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from sample_table import DATES, TABLE, replace_separator

import hornbeam as hb


def test_a_sheet_is_chosen_by_name_and_keeps_its_digits(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as workbook:
        workbook.add_worksheet("Notes").write_column(0, 0, ["note", "hello"])
        workbook.add_worksheet("Data").write_column(2, 1, ["x", 1.25e-12, 1.125, "n/a"])
    assert hb.read_table(tmp_path / "b.xlsx", sheet="Notes").columns == ["note"]
    cells = hb.read_table(tmp_path / "b.xlsx", sheet="data")["x"]
    assert cells.to_list() == [1.25e-12, 1.125, None]


def test_the_first_visible_table_is_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as workbook:
        workbook.add_worksheet("Cover").write_column(0, 0, ["Sales", "Exported in May"])
        workbook.add_worksheet("Empty")
        TABLE.head(2).write_excel(workbook, "Old")
        workbook.get_worksheet_by_name("Old").hide()
        TABLE.write_excel(workbook, "Data")
        workbook.get_worksheet_by_name("Data").write(7, 0, "Source: Land registry")
    with pytest.warns(UserWarning) as notes:
        assert_frame_equal(hb.read_table(tmp_path / "b.xlsx"), TABLE)
    assert "Read the sheet 'Data'; sheet=... selects another: 'Cover'" in str(notes[0].message)


def test_a_cells_format_makes_it_a_date(tmp_path):
    serials, formats = [45306, 45325, 45379, 45601], [14, 31, "mmm-yy", "dd.mm.yyyy;@"]
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["formatted", "partly", "unformatted"])
        for row, (serial, format_string) in enumerate(zip(serials, formats, strict=True), 1):
            sheet.write_row(row, 0, [serial] * 3)
            sheet.write_row(
                row, 0, [serial] * (1 + row % 2), workbook.add_format({"num_format": format_string})
            )
    with pytest.warns(UserWarning, match="read 2 unformatted numbers as dates"):
        table = hb.read_table(tmp_path / "b.xlsx")
    assert table.to_dict(as_series=False) == {
        "formatted": DATES,
        "partly": DATES,
        "unformatted": serials,
    }


def test_text_with_a_spreadsheet_suffix(tmp_path):
    (tmp_path / "t.xls").write_text(replace_separator("\t"), encoding="utf-16")
    assert_frame_equal(hb.read_table(tmp_path / "t.xls"), TABLE)


@pytest.mark.parametrize("decimal", [None, ","])
def test_typed_cells_are_not_parsed(tmp_path, decimal):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["x", 1.125, 2, 3.375])
        sheet.write_column(0, 1, ["mixed", 1.125, "12,5", 3.375])
    table = hb.read_table(tmp_path / "b.xlsx", decimal=decimal)
    assert table.rows() == [(1.125, 1.125), (2, 12.5), (3.375, 3.375)]


@pytest.mark.parametrize("is_1904", [False, True])
def test_durations_and_serial_dates_in_both_date_systems(tmp_path, is_1904):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx", {"date_1904": is_1904}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["elapsed", "clock", "day"])
        for index, number_format in enumerate(["[h]:mm", "h:mm"]):
            sheet.write_column(
                1, index, [0.5, 1.5], workbook.add_format({"num_format": number_format})
            )
        sheet.write_datetime(1, 2, DATES[0], workbook.add_format({"num_format": 14}))
        sheet.write(2, 2, 45325 - 1462 * is_1904)
    with pytest.warns(UserWarning, match="as dates"):
        table = hb.read_table(tmp_path / "b.xlsx")
    short, long = timedelta(hours=12), timedelta(hours=36)
    assert table.rows() == [(short, short, DATES[0]), (long, long, DATES[1])]


@pytest.mark.parametrize("outlier", [None, "XFD1048576"])
def test_merged_cells_are_filled_and_sparse_sheets_are_compacted(tmp_path, outlier):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.merge_range("B2:D2", "Title")
        sheet.write_row("B4", ["region", "x", "y"])
        sheet.merge_range("B5:B6", "North")
        sheet.write_row("C5", [1, 2])
        sheet.merge_range("C6:D6", 9)
        sheet.write_row("B7", ["South", 5, 6])
        if outlier:
            sheet.write(outlier, "x")
    with pytest.warns(UserWarning, match="title above line 4|from line 1048576"):
        table = hb.read_table(tmp_path / "b.xlsx")
    assert table.columns == ["region", "x", "y"]
    assert table.rows() == [("North", 1, 2), ("North", 9, 9), ("South", 5, 6)]
