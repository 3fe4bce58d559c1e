"""Subtotal rows are skipped only if they add up."""

import pytest

import hornbeam as hb

ROWS = ["north,3,1.5", "north,4,2.5", "north total,7,", "south,5,1", "south,6,3", "Subtotal,11,2"]


def write_table(directory, rows):
    path = directory / "sales.csv"
    path.write_text("\n".join(["region,units,price", *rows]))
    return path


@pytest.mark.parametrize("footer", [[], ["Grand total,18,"]])
def test_subtotals_that_add_up_are_skipped(tmp_path, footer):
    path = write_table(tmp_path, ROWS + footer)
    with pytest.warns(UserWarning) as warnings:
        assert hb.read_table(path)["units"].to_list() == [3, 4, 5, 6]
    assert "footer_rows=0 keeps: 2, the first on line 4" in str(warnings[0].message)
    assert hb.read_table(path, footer_rows=0).height == len(ROWS + footer)


def test_labelled_rows_are_data_unless_all_add_up(tmp_path):
    rows = [*ROWS[:5], "Total Recall,12,2", "west,1,1"]
    assert hb.read_table(write_table(tmp_path, rows)).height == len(rows)
