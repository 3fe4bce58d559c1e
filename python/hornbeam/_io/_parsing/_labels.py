"""Booleans and labels: merging by letter case, and lookup among a model's categories."""

import polars as pl

from ..._utils._exceptions import Message, Option
from .._strings import MISSING_LABELS, normalize_strings, strip_padding
from ._raw_column import ParsedColumn, RawColumn

BOOLEAN = r"^(?i:true|false)$"
# Letter case distinguishes short codes (a and A, Aa and AA), but not words.
_WORD = r"^(?:[\p{L} .'&/-]{3,}|(?i:no))$"


def parse_booleans(raw: RawColumn) -> ParsedColumn:
    values = raw.strings.str.to_lowercase() == "true"
    values = values.set(~raw.strings.str.contains(BOOLEAN), None)
    return ParsedColumn.from_unique(raw, "boolean", {"": values})


def keep_strings(raw: RawColumn, *, strip: bool) -> ParsedColumn:
    """Return the cells unchanged, except for the `missing` tokens and, if `strip`, padding."""
    cells = raw.drop_typed().cells
    return ParsedColumn(
        raw, "text", {"": strip_padding(cells).replace("", None) if strip else cells}
    )


def parse_labels(raw: RawColumn, notes: list[Message]) -> ParsedColumn:
    """Replace each label with the most common one that differs from it only in letter case."""
    strings, options = raw.strings, raw.options
    if options.default_missing and (is_missing := strings.is_in(MISSING_LABELS)).any():
        others = strings.filter(~is_missing & ~strings.is_in(["YES", "NO"]))
        if len(others) and others.str.contains("^[A-Z]{2,5}$").all():
            is_missing &= strings != "NA"  # Namibia or North America
        strings = strings.set(is_missing, None)
    folded_count = strings.str.to_lowercase().str.normalize("NFKC").n_unique()
    if options.merge_labels and folded_count < strings.n_unique():
        counts = raw.cells.drop_nulls().unique_counts()
        table = pl.DataFrame({"label": strings, "count": counts, "key": _fold_case(strings)})
        most_common = pl.col("label").sort_by("count", "label", descending=True).first()
        table = table.with_columns(pl.col("count").sum().over("label"))
        labels = table.select(most_common.over("key")).to_series()
        if (is_merged := labels != strings).any():
            suffix = f", and {is_merged.sum() - 1:,} more" * (is_merged.sum() > 1)
            notes.append(
                t"In {raw.name!r}, merged {strings.filter(is_merged)[0]!r:.40} into "
                t"{labels.filter(is_merged)[0]!r:.40}{suffix}; "
                t"{Option('merge_labels', False)} keeps them apart."
            )
            strings = labels
    return ParsedColumn.from_unique(raw, "text", {"": strings})


def match_categories(raw: RawColumn, categories: pl.Series, *, fold_case: bool) -> ParsedColumn:
    """Replace each label with the only category that it matches, if there is one."""
    labels = raw.strings
    if labels.is_in(categories.implode()).all():
        return ParsedColumn.from_unique(raw, "text", {"": labels})

    def make_keys(strings: pl.Series) -> pl.Series:
        """Return keys that are equal for `007`, `7` and `7.0`, and for `PARIS.` and `Paris`."""
        keys = normalize_strings(strings).str.replace(r"^0*(\d+?)(?:\.0*)?$", "${1}")
        return _fold_case(keys.str.strip_suffix(".")) if fold_case else keys

    matches = [labels.set(~labels.is_in(categories.implode()), None)]
    for transform in (normalize_strings, make_keys):
        is_unique = (keys := transform(categories)).is_unique() & keys.is_not_null()
        old, new = keys.filter(is_unique), categories.filter(is_unique)
        matches.append(transform(labels).replace_strict(old, new, default=None))
    unseen = labels.set(labels.is_in(MISSING_LABELS) & raw.options.default_missing, None)
    values = pl.select(pl.coalesce(*matches, unseen)).to_series()
    return ParsedColumn.from_unique(raw, "text", {"": values})


def _fold_case(strings: pl.Series) -> pl.Series:
    lower = strings.str.to_lowercase()
    is_regular = (strings == strings.str.to_uppercase()) | (strings == strings.str.to_titlecase())
    is_regular |= strings.str.slice(1) == lower.str.slice(1)
    is_word = (is_regular & strings.str.contains(_WORD)).fill_null(False)
    return lower.str.normalize("NFKC").zip_with(is_word, strings)
