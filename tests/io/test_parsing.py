"""Type inference and parsing of string columns."""

import random
import warnings
from datetime import UTC, date, datetime, time, timedelta

import polars as pl
import pytest
from sample_table import DATES

from hornbeam._io._parsing import _conversion, _numbers, _type_inference


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2", " 3,25 ", "NA", "?", ""], [1.5, 2, 3.25, None, None, None]),
        (["1,234.5", "4,25,000", "1e3", "#DIV/0!"], [1234.5, 425000, 1000, None]),
        (["1.234,5", "1\u202f000", "0,125"], [1234.5, 1000, 0.125]),
        (["1,200", "14"], [1200, 14]),
        (["1.200", "14"], [1.2, 14]),
        (["(5)", "6.00-", "\u22127", "+8"], [-5, -6, -7, 8]),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
        (["45,000 kms", "40 kms"], [45000, 40]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        ([" $3.50 ", " $-   ", " $(1.00)"], [3.5, 0, -1]),
        (["1 day", "2 days", "3 days"], [1, 2, 3]),
        (["23:30", "24:00"], [timedelta(hours=23.5), timedelta(hours=24)]),
        (["2024-01-31 24:00"], [datetime(2024, 2, 1)]),
        (["9007199254740993", "?"], [9007199254740993, None]),
        (["0", "0.5", "10"], [0, 0.5, 10]),
        (["NA", "yes", "None"], [None, "yes", "None"]),
        (["18:00", "6:30:15 PM", "12:00 am"], [time(18), time(18, 30, 15), time(0)]),
        (["18.00.00", "09.30.00"], [time(18), time(9, 30)]),
        (["2024-01", "2024-02"], [date(2024, 1, 1), date(2024, 2, 1)]),
        (["5/13/2012 0:05", "5/3/2012"], [datetime(2012, 5, 13, 0, 5), datetime(2012, 5, 3)]),
        (["2024-03-01T00:30:00.25-01:30"], [datetime(2024, 3, 1, 2, 0, 0, 250000, UTC)]),
    ],
)
def test_strings_are_parsed(read_column, cells, expected):
    assert read_column(cells) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["0", "1", "2", "3+", "3+"],
        ["5 kg", "7 lb", "9 oz"],
        ["EU", "NA", "APAC"],
        ["Aa", "AA", "aa", "a", "A"],
        ["1.2.10", "1.3.11"],
        ["18-24", "25-34"],
        [*map(str, range(100, 200)), "V57", "V58", "E88", "E90"],
        [*map(str, range(100, 300)), "<=5"],
        [*map(str, range(100, 200)), "66.71K"],
        [*map(str, range(100, 200)), "12E345"],
        ["1.2 million", "3.4 million", "850000"],
        ["1.2 million", "3.4 million"],
        ["12%", "14%", "0.13"],
        ["20", "30", "40", "50-"],
        ["1,3", "2,4", "1,2,4", "2,5", "3,4"],
        [f"{year}-{(year + 1) % 100:02}" for year in range(2000, 2014)],
        [f"{year}-{(year + 1) % 100:02}" for year in range(2000, 2010)],
    ],
)
@pytest.mark.filterwarnings("ignore:.*Read as strings")
def test_values_that_no_number_represents_stay_strings(read_column, cells):
    assert read_column(cells) == cells


@pytest.mark.parametrize(
    "format_string",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%Y/%m/%d", "%d-%b-%y", "%A, %B %d, %Y"],
)
def test_common_date_formats_are_inferred(read_column, format_string):
    assert read_column([day.strftime(format_string).upper() for day in DATES]) == DATES


@pytest.mark.parametrize(
    ("cells", "separator", "message", "options", "expected"),
    [
        (["1/2/2024"], ",", "date_format=", {"date_format": "%d/%m/%Y"}, [date(2024, 2, 1)]),
        (
            ["1/2/24 9:00"],
            ",",
            "date_format=",
            {"date_format": "%m/%d/%Y"},
            [datetime(2024, 1, 2, 9)],
        ),
        (["1.200", "14"], ";", "decimal=", {"decimal": ","}, [1200, 14]),
        (["1,200", "14"], "\t", "decimal=", {"decimal": ","}, [1.2, 14]),
        (["1.5", "2,5"], ";", "mixes decimal", {"categorical": "x"}, ["1.5", "2,5"]),
        (
            ["13/1/2024", "1/13/2024"],
            ",",
            "mixes",
            {"missing": "1/13/2024"},
            [date(2024, 1, 13), None],
        ),
        ([*range(50), *"abcd"], ",", "numeric='x'", {"numeric": "x"}, [*range(50), *[None] * 4]),
    ],
)
def test_an_option_resolves_each_ambiguity(
    read_column, cells, separator, message, options, expected
):
    with pytest.raises(ValueError, match=rf"t\.csv: .*'x'.*{message}") as error:
        read_column(cells, separator)
    assert "on line" in str(error.value)
    with warnings.catch_warnings(action="ignore"):
        assert read_column(cells, separator, **options) == expected


@pytest.mark.parametrize(
    "format_string", ["%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %H:%M", "%d %b %Y %I:%M %p"]
)
def test_long_timestamp_columns_are_parsed(read_column, format_string):
    timestamps = [datetime(2020, 1, 1) + timedelta(minutes=613 * index) for index in range(2500)]
    cells = [timestamp.strftime(format_string) for timestamp in timestamps]
    assert read_column(cells) == timestamps
    assert read_column([*cells, "5 May 2031"]) == [*timestamps, datetime(2031, 5, 5)]


def test_other_columns_resolve_an_ambiguity(read_text):
    table = read_text("a;b;c;d\n1,5;1.200;13/01/2024;01/02/2024\n2;7;14/01/2024;01/03/2024\n")
    assert table.row(0) == (1.5, 1200, date(2024, 1, 13), date(2024, 2, 1))


def test_a_missing_number_matches_in_any_notation(read_column):
    assert read_column(["-200", "-200,0", "1,5"], ";", missing=-200) == [None, None, 1.5]


def test_a_format_reads_dates_that_look_like_numbers(read_column):
    assert read_column(["20240115", "20240203"], date_format={"x": "%Y%m%d"}) == DATES[:2]


def test_type_inference_uses_every_row(read_column):
    assert read_column([*range(1000), "0.5"])[-2:] == [999, 0.5]
    assert read_column([*range(1000), "007"])[-2:] == ["999", "007"]


@pytest.mark.parametrize("seed", range(30))
def test_fast_paths_match_the_general_parser(read_column, monkeypatch, seed):
    rng = random.Random(seed)
    formats = ["{}", "{}.25", "{}.125", "{},5", "{},125", "{}e-2", " {}", "0{}", "{}" + "0" * 19]
    formats += [
        "${}",
        "USD {}",
        "level {}",
        "May 1 2{:03}",
        "2{:03}-02-03",
        "2{:03}-02-03T04:05:06.5",
    ]
    format_string, outliers = (
        formats[seed % len(formats)],
        ["", "NA", "nan", "-", "7 ", "1.5", "007", "ask"],
    )
    cells = [format_string.format(rng.randrange(1, 999)) for _ in range(60)]
    for index in rng.sample(range(60), rng.randrange(3)):
        cells[index] = rng.choice(outliers)

    def read_or_get_error():
        with warnings.catch_warnings(action="ignore"):
            try:
                return repr(read_column(cells))
            except ValueError as error:
                return str(error)

    expected = read_or_get_error()
    monkeypatch.setattr(_numbers, "cast_numbers", lambda _: None)
    parsers = {kind: (r"\d", parse) for kind, (_, parse) in _type_inference._PARSERS.items()}
    monkeypatch.setattr(_type_inference, "_PARSERS", parsers)
    monkeypatch.setattr(_conversion, "_MIN_PARALLEL_ROWS", 1)
    assert read_or_get_error() == expected


def test_lists_are_no_evidence_of_a_decimal_mark(read_text):
    table = read_text('x,tags\n1.125,"1,3"\n2,"2,4"\n3.375,"1,2,4"\n')
    assert table.rows() == [(1.125, "1,3"), (2, "2,4"), (3.375, "1,2,4")]
    with pytest.raises(ValueError, match="decimal="):
        read_text('x,tags\n1.125,"1,3"\n2,"2,4"\n')


def test_a_token_in_most_cells_is_missing(read_text):
    rows = [f"{i}.5,{i},{i % 2}\n" if i % 5 == 0 else "mq,mq,mq\n" for i in range(100)]
    with pytest.warns(UserWarning, match="'mq'"):
        table = read_text("a,b,flag\n" + "".join(rows))
    assert table.dtypes == [pl.Float64, pl.Int64, pl.Int64]
    assert table.count().row(0) == (20, 20, 20)


def test_labels_and_tokens_can_be_kept(read_column):
    cells = ["AABB", "aabb", "AABB", "NA"]
    assert read_column(cells, categorical="x") == cells
    assert read_column(cells, merge_labels=False, default_missing=False) == cells
    assert read_column(cells, merge_labels=False, missing="aabb") == ["AABB", None, "AABB", "NA"]
    assert read_column(["1", "2", "3", "?"], default_missing=False) == ["1", "2", "3", "?"]


@pytest.mark.parametrize("date_format", [None, "%d/%m/%y"])
def test_two_digit_years_have_one_pivot(read_column, date_format):
    expected = [date(1962, 12, 25), date(2049, 12, 26)]
    assert read_column(["25/12/62", "26/12/49"], date_format=date_format) == expected


def test_one_date_does_not_override_date_format(read_column):
    with pytest.raises(ValueError, match=r"'05/13/2023' \(on line 3\)"):
        read_column(["01/02/2023", "05/13/2023"], date_format="%d/%m/%Y")


@pytest.mark.parametrize("date_format", ["%Y/%m/%d", "%d.%m.%Y", "%m-%d-%Y"])
@pytest.mark.parametrize("time_format", ["", " %H:%M", "T%H:%M:%S.%f", " %H:%M:%SZ", "T%H:%M+0130"])
def test_timestamps_match_strptime(read_column, date_format, time_format):
    timestamps = [datetime(2020, 1, 1) + timedelta(seconds=654_321.25 * i) for i in range(20)]
    cells = [timestamp.strftime(date_format + time_format) for timestamp in timestamps]
    format_string = date_format + time_format.replace("Z", "%z").replace("+0130", "%z")
    parse = datetime.strptime if time_format else date.strptime
    assert read_column([*cells, "NA"]) == [*(parse(cell, format_string) for cell in cells), None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["Sept 3rd, 2024 1:05 p.m.", "Tue, 3 Sep 2024 13:05", "2024/9/3 13:05:00,000"],
            datetime(2024, 9, 3, 13, 5),
        ),
        (["2024-09-13", "13-09-2024", "13-09-24", "13-sep-24"], date(2024, 9, 13)),
        (["SEPTEMBER 2024", "sep-2024", "2024-09", "2024-09-01"], date(2024, 9, 1)),
    ],
)
def test_a_column_may_mix_date_formats(read_column, cells, expected):
    assert read_column(cells) == [expected] * len(cells)


def test_a_shorter_format_does_not_truncate_dates(read_column):
    expected = [datetime(2024, 9, 1), datetime(2024, 9, 13), datetime(2024, 9, 13, 8, 30)]
    assert read_column(["2024-09", "2024-09-13", "2024-09-13 08:30"]) == expected


def test_a_word_is_no_evidence_of_a_decimal_mark(read_column):
    with pytest.raises(ValueError, match="decimal="):
        read_column(["n.d.", "1.200", "3.400", "5.600"], ";")


def test_full_width_letters_are_merged(read_column):
    with pytest.warns(UserWarning, match="into 'Rome'"):
        assert read_column(["Rome", "Rome", "\uff32ome"]) == ["Rome"] * 3
