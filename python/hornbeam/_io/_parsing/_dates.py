"""Dates, timestamps, times of day and durations. Polars parses dates by a derived format."""

import re
from collections.abc import Iterable

import polars as pl

from ._raw_column import ParsedColumn, RawColumn

#: A format for each order of day, month and year.
DATE_ORDERS = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%y/%m/%d"}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR = r"(?:1[5-9]|2\d|99)\d\d"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = (
    r"(?P<hour>[0-9]{1,5})[:.](?P<minute>[0-5][0-9])(?:[:.](?P<second>[0-5][0-9])"
    r"(?:[.,](?P<fraction>[0-9]+))?)? ?(?:(?P<meridiem>[ap])\.?m\.?)?"
)
# 1.2.10 is a version, 1 2 10 is three numbers, and 1234-5-6 is an identifier.
_DATE_LAYOUTS = (
    rf"{_YEAR}[-/. ] ?(?:\d\d?|{_MONTH})[-/. ] ?\d\d?|\d\d?[-/. ] ?\d\d?[-/. ] ?{_YEAR}|"
    rf"\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|(?:19|20)\d\d-\d\d|{_MONTH}[ -]{_YEAR}|"
    rf"(?:{_DAY}[-/. ] ?{_MONTH}|{_MONTH}[-/. ] ?{_DAY})[-/., ] ?(?:{_YEAR}|\d\d)"
)
DATE = (
    rf"(?i)^(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE_LAYOUTS})"
    rf"(?:(?P<time>(?:t|,? +){_TIME})(?P<zone> ?(?:z|utc|gmt)? ?(?:[+-]\d\d:?(?:\d\d)?)?))?$"
)
TIME = rf"(?i)^{_TIME}$"
# Two-digit years below this are in the 2000s.
_YEAR_PIVOT = 50
_SAMPLE_SIZE = 16
# Abbreviations that strftime formats do not accept.
_ABBREVIATIONS = {"september": "sep", "sept": "sep", "a.m.": "am", "p.m.": "pm"}
_MICROSECONDS_PER_DAY = 86_400_000_000


def parse_dates(raw: RawColumn, expected_order: str = "") -> ParsedColumn:
    """Return the dates under each plausible order of day, month and year."""
    strings = raw.strings.str.replace_many(
        _ABBREVIATIONS, ascii_case_insensitive=True, leftmost=True
    )
    strings = strings.set(~strings.str.contains(DATE), None)
    strings = strings.str.replace(r"^([A-Za-z]+)[ -](\d{4})$", "1 ${1} ${2}")
    if strings.count() > 1 and strings.str.len_bytes().max() == len("2000-01"):
        years = strings.str.head(4).cast(pl.Int32, strict=False)
        if ((years + 1) % 100).equals(strings.str.slice(5).cast(pl.Int32, strict=False)):
            strings = strings.clear(len(strings))  # 2000-01, 2001-02, ... are fiscal years.
    if not strings.str.contains(r"^(?:\w+,? )?\d\d?\W+\d").any():
        return ParsedColumn.from_unique(raw, "date", {"": _parse_in_order(strings, "dmy")})
    dates = {order: _parse_in_order(strings, order) for order in DATE_ORDERS}
    # Nearly any 31/07/18 could be 18 July 2031, so that order must give the narrowest range.
    scores = {order: (values.count(), -_compute_range(values)) for order, values in dates.items()}
    expected_order = expected_order or get_date_order(raw.options.get_date_format(raw.name))
    if expected_order != "ymd" and scores["ymd"] <= max(scores["dmy"], scores["mdy"]):
        del dates["ymd"]
    return ParsedColumn.from_unique(raw, "date", dates)


def parse_with_format(raw: RawColumn, date_format: str, *, pivot: bool = True) -> ParsedColumn:
    """Parse by a strftime format. With `pivot`, two-digit years are read as in `parse_dates`."""
    dates = _apply_format(raw.strings, date_format, pivot=pivot)
    return ParsedColumn.from_unique(raw, "date", {date_format: dates})


def get_date_order(date_format: str) -> str:
    day, month, year = (date_format.lower().find(code) for code in ("%d", "%m", "%y"))
    return "ymd" if year < min(day, month) else "dmy" if day < month else "mdy"


def parse_times(raw: RawColumn) -> ParsedColumn:
    """Return times of day, or durations if any is 24 hours or more. 18.30 is a number."""
    strings = raw.strings.set(raw.strings.str.contains(r"^\d+\.\d+$|^\d\.|^\d{3,}\."), None)
    hour, minute, second = (pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "second"))
    meridiem = pl.col("meridiem").str.to_lowercase()
    hours = pl.when(meridiem.is_null()).then(hour).when(hour <= 12)
    seconds = (hours.then(hour % 12 + 12 * (meridiem == "p")) * 60 + minute) * 60
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64)
    total = (seconds + second.fill_null(0)) * 1_000_000 + fraction.fill_null(0)
    parts = strings.str.extract_groups(TIME).struct.unnest()
    microseconds = parts.select(total).to_series()
    is_duration = (microseconds >= _MICROSECONDS_PER_DAY).any()
    times = (
        microseconds.cast(pl.Duration("us")) if is_duration else (microseconds * 1000).cast(pl.Time)
    )
    return ParsedColumn.from_unique(raw, "time", {"": times})


def _parse_in_order(strings: pl.Series, order: str) -> pl.Series:
    """Apply the formats of the unparsed `strings`, which match `DATE`, until none is new."""
    dates, formats = strings.clear(len(strings)).cast(pl.Date), set[str]()
    while sample := strings.drop_nulls().head(_SAMPLE_SIZE).to_list():
        derived = (_derive_format(string, order) for string in sample)
        if (date_format := next((item for item in derived if item not in formats), None)) is None:
            break
        formats.add(date_format)
        parsed = _apply_format(strings, date_format)
        if "24:00" in date_format:
            parsed = parsed.dt.offset_by("1d").cast(pl.Datetime("us"))
        elif "%#z" in date_format:
            parsed = parsed.dt.replace_time_zone(None)
        dates = pl.select(pl.coalesce(dates, parsed)).to_series()
        strings = strings.set(parsed.is_not_null(), None)
    has_zone = re.search("(?i)%#z|utc|gmt", "".join(formats))
    return dates.dt.replace_time_zone("UTC") if has_zone else dates


def _derive_format(string: str, order: str) -> str:
    """Return the strftime format of a string that matches `DATE`."""
    if not (match := re.match(DATE, string)):  # Polars may know newer Unicode digits.
        return "%F"
    parts = match.groupdict("")
    numbers = re.findall(r"\d+", parts["date"])
    if len(numbers[0]) == 4:
        order = "ymd"
    elif len(numbers) < 3 or (order == "ymd" and len(numbers[-1]) == 4):
        order = "dmy"
    date, has_month_name = re.subn(f"(?i){_MONTH}", "%B", parts["date"])
    keys = order.replace("m", "") if has_month_name else order
    keys = keys.replace("y", "Y") if re.search(r"\d{4}", date) else keys
    date = _replace_numbers(date, keys)
    if not re.fullmatch(r"\D+24:00(?::00)? ?", clock := parts["time"]):
        time_keys = ["I" if parts["meridiem"] else "H", "M", "S", f"{len(parts['fraction'])}f"]
        clock = _replace_numbers(re.sub("(?i)[ap]m", "%p", clock), time_keys)
    zone = re.sub(r"(?i)z$|[+-].*", "%#z", parts["zone"])
    return re.sub(r"\w+", "%A", parts["weekday"]) + date + re.sub(r"\.%\d+f", "%.f", clock) + zone


def _replace_numbers(text: str, keys: Iterable[str]) -> str:
    iterator = iter(keys)
    return re.sub(r"\d+", lambda _: f"%{next(iterator)}", text)


def _apply_format(strings: pl.Series, date_format: str, *, pivot: bool = True) -> pl.Series:
    try:
        dates = strings.str.to_datetime(date_format, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        raise ValueError(f"{date_format!r} is not a date format such as '%d/%m/%Y'") from None
    dates = dates.set(dates.dt.year() < 1000, None)  # %Y also accepts two digits.
    if pivot and re.search("%[yD]", date_format):
        dates = dates.dt.offset_by("-100y").zip_with(dates.dt.year() >= 2000 + _YEAR_PIVOT, dates)
    return dates if re.search("%[HITRs]", date_format) else dates.cast(pl.Date)


def _compute_range(dates: pl.Series) -> int:
    values = dates.to_physical().drop_nulls().to_numpy()
    return int(values.max() - values.min()) if len(values) else 0
