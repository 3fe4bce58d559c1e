"""Numbers with either decimal mark, digit grouping, and a currency or a unit."""

import math
import re

import polars as pl

from .._strings import MISSING_VALUES, strip_padding
from ._raw_column import ParsedColumn, RawColumn

# By decimal mark. Commas may group in the Indian way, as in 4,25,000.
_INTEGER_PART = {
    ".": r"\d+|0,000|[1-9]\d{0,2}(?:(?:,\d{3})+|(?:[ '’]\d{3})+)|[1-9]\d?(?:,\d\d)+,\d{3}",  # noqa: RUF001
    ",": r"\d+|[1-9]\d{0,2}(?:(?:\.\d{3})+|(?:[ '’]\d{3})+)",  # noqa: RUF001
}
_NUMBER = {
    mark: rf"(?i)^[+-]?(?:(?:(?:{part})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf(?:inity)?)$"
    for mark, part in _INTEGER_PART.items()
}
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|(?:USD|EUR|GBP|CHF|INR|Rs\.?) )"
_SUFFIX = r"(?: ?(?:%|\p{Sc}|°[CF]?)| \p{L}[\p{L}/]{0,9}[23]?\.?)"
_NUMBER_WITH_UNIT = rf"^([-+(]?)({_CURRENCY})? ?([-+(]?[\d.,][\d.,'’ ]*?\)?-?)({_SUFFIX})?(\)?)$"  # noqa: RUF001
# A magnitude is part of the value, so removing it as a unit would give another number.
_MAGNITUDE = (
    r"^ (?:[kKMB]|(?i:[mb]n|mio|mrd|tsd|cr|lacs?|(?:[a-z]+illion|thousand|lakh|crore)s?))\.?$"
)
_ACCOUNTING_ZERO = rf"^(?:({_CURRENCY}) *-|- *(\p{{Sc}}))$"
POSSIBLE_NUMBER = rf"^\W*{_CURRENCY}?\W*[\d\W]+(?:[eE][+-]?\d+)?{_SUFFIX}?\)?$"
#: An invalid number that must not become missing, such as `<5` or `2K`, unlike a word or a typo.
INFORMATIVE = r"\d.*[^\d. ]|[^\d. ].*\d"
_PLAIN_NUMBER = re.compile(r"\s*[+-]?\d*[.,]?\d+(?:[eE][+-]?\d+)?\s*")
_SAMPLE_SIZE = 16


def are_identifiers(column: ParsedColumn) -> bool:
    """Return whether conversion would lose a leading zero, or digits beyond 64 bits."""
    cells, maximum = column.raw.cells, column.values.max()
    if not cells.count():  # A spreadsheet's typed cells.
        return False
    if not isinstance(maximum, float) or maximum < 2**63:
        # Comparisons find the cells that start with padding or 00 to 09 faster than a pattern.
        if not (mask := ((cells >= "00") & (cells < "1")) | ((cells > "") & (cells < "!"))).any():
            return False
        cells = cells.filter(mask)
    digits = strip_padding(cells.filter(cells.str.contains(r"^\s*\d{2,}\s*$")))
    return digits.str.starts_with("0").any() or digits.cast(pl.Int64, strict=False).has_nulls()


def cast_numbers(raw: RawColumn) -> ParsedColumn | None:
    """The fast path of `parse_numbers`: plain numbers with an unambiguous mark, and words."""
    head = list(filter(None, raw.cells.head(_SAMPLE_SIZE).to_list()))
    sample = list(filter(_PLAIN_NUMBER.fullmatch, head))
    if raw.typed is not None or not (sample or MISSING_VALUES.issuperset(map(str.lower, head))):
        return None
    text, cells = "".join(sample), raw.cells
    strings = cells = strip_padding(cells) if " " in text else cells
    mark, other_mark = (",", ".") if "," in text else (".", ",")
    if mark == ",":
        if cells.str.contains(".", literal=True).any():
            return None
        strings = cells.str.replace(",", ".", literal=True)
    for style in [mark] if mark in text else ["", mark]:
        numbers = strings.cast(pl.Float64 if style else pl.Int64, strict=False)
        if not math.isfinite(numbers.sum()):
            numbers = numbers.set(~numbers.is_finite(), None)
        column = ParsedColumn(raw, "number", {style: numbers})
        words = None if column.invalid is None else column.invalid["string"]
        if words is None or not words.str.contains(r"(?i)\d|inf|\p{Sc}").any():
            break
    else:
        return None
    grouped = _NUMBER[other_mark]
    if not style or any(mark in cell and not re.match(grouped, cell.strip()) for cell in sample):
        return column if numbers.count() else None
    has_mark = cells.str.contains(mark, literal=True) & numbers.is_not_null()
    return None if cells.filter(has_mark).str.contains(grouped).all() else column


def parse_numbers(
    raw: RawColumn,
    unit: str | None = None,
    *,
    allow_unitless: bool = False,
    scale_percent: bool = True,
) -> ParsedColumn:
    """Return the numbers under each decimal mark, without `unit`, which defaults to the mode.

    A number in another unit is invalid. So is a non-zero number without the unit, whose scale is
    unknown, unless the unit is a currency or `allow_unitless`.
    """
    strings, unit = _remove_unit(raw.strings, unit, allow_unitless, scale_percent)
    candidates = {mark: _cast_with_mark(strings, mark) for mark in _NUMBER}
    return ParsedColumn.from_unique(raw, "number", candidates, unit)


def mask_missing_numbers(frame: pl.DataFrame, tokens: list[str]) -> pl.DataFrame:
    """Replace with null the numbers that equal one of `tokens`, in any notation."""
    numbers = _cast_with_mark(_remove_unit(pl.Series(tokens), "", True, True)[0], ".").drop_nulls()
    columns = pl.selectors.numeric()
    is_missing = columns.cast(pl.Float64).is_in(numbers.cast(pl.Float64).to_list())
    return frame.with_columns(pl.when(~is_missing).then(columns))


def _remove_unit(
    strings: pl.Series, unit: str | None, allow_unitless: bool, scale_percent: bool
) -> tuple[pl.Series, str]:
    strings = strings.str.normalize("NFKC").str.replace(r"^[\u2212\u2013]", "-")
    strings = strings.str.replace(_ACCOUNTING_ZERO, "${1}0${2}")
    groups = strings.str.extract_groups(_NUMBER_WITH_UNIT).struct.unnest()
    sign, currency, digits, suffix, parenthesis = groups
    suffix = suffix.fill_null("")
    is_amount = digits.is_not_null() & ~suffix.str.contains(_MAGNITUDE)
    is_amount &= currency.is_null() | (suffix == "")
    units = _normalize_units(currency.fill_null("") + suffix)
    is_currency = (is_amount & (currency.is_not_null() | suffix.str.contains(r"\p{Sc}"))).any()
    if unit is None:
        modes = units.filter(is_amount & ((units != "") | (not is_currency))).mode().sort()
        unit = modes[-1] if len(modes) else ""
    unit = _normalize_units(pl.Series([unit])).item()
    has_unit = is_amount & (units == unit)
    strings = (sign + digits + parenthesis).zip_with(has_unit, strings)
    if unit and not (is_currency or allow_unitless):
        strings = strings.set(~has_unit & strings.str.contains("[1-9]").fill_null(False), None)
    # A trailing minus needs decimals, since 50- may be an age band.
    strings = strings.str.replace(r"^\((.*)\)$|^(.*[.,]\d+)-$", "-${1}${2}")
    if unit == "%" and scale_percent:
        strings = (strings + "e-2").zip_with(has_unit, strings)
    return strings, unit


def _normalize_units(units: pl.Series) -> pl.Series:
    """Remove padding, letter case and a plural s."""
    return units.str.strip_chars().str.to_lowercase().str.replace(r"^(\p{L}{2,})s$", "${1}")


def _cast_with_mark(strings: pl.Series, mark: str) -> pl.Series:
    # No number format writes 12E34, but identifiers look like it.
    is_valid = strings.str.contains(_NUMBER[mark]) & ~strings.str.contains(r"^\d{2,}[eE]\d+$")
    strings = strings.set(~is_valid.fill_null(False), None)
    strings = strings.str.replace_all(rf"[^\w{mark}+-]", "").str.replace(",", ".", literal=True)
    integers = strings.cast(pl.Int64, strict=False)
    if integers.null_count() == strings.null_count():
        return integers
    numbers = strings.cast(pl.Float64, strict=False)
    return numbers.set((numbers.is_infinite() & strings.str.contains(r"\d")).fill_null(False), None)
