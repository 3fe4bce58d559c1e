"""A small table, as CSV text and as a DataFrame, for the tests of `read_table`."""

from datetime import date

import polars as pl

CSV_TEXT = """\
id,city,zip,sold,price,paid
1,Zürich,01234,2024-01-15,1234.5,true
2,"Paris, 1er",75001,2024-02-03,20.25,false
3,None,00501,2024-03-28,-7.125,true
4,Rome,75001,2024-11-05,,false
5,Rome,10100,2023-12-31,0.5,true
"""
DATES = [date(2024, 1, 15), date(2024, 2, 3), date(2024, 3, 28), date(2024, 11, 5)]
TABLE = pl.DataFrame(
    {
        "id": [1, 2, 3, 4, 5],
        "city": ["Zürich", "Paris, 1er", "None", "Rome", "Rome"],
        "zip": ["01234", "75001", "00501", "75001", "10100"],
        "sold": [*DATES, date(2023, 12, 31)],
        "price": [1234.5, 20.25, -7.125, None, 0.5],
        "paid": [True, False, True, False, True],
    }
)
HEADER, *ROWS = CSV_TEXT.splitlines(keepends=True)


def replace_separator(separator):
    return CSV_TEXT.replace(",", separator).replace(f"Paris{separator}", "Paris,")


def build_rows(count, template="r{0},{1},{2}.5\n"):
    return "".join(template.format(i, i * 7 % 31 + 1, i * 3 % 17) for i in range(count))
