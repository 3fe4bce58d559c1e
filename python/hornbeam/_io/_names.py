"""Column names: deduplication, lookup and formatting."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from .._utils._exceptions import InputError, Message, Option
from .._utils._names import format_suggestion, number_duplicate_names
from ._strings import PADDING

# Polars interprets such a name as a pattern.
_SELECTOR = re.compile(r"\*|\^.*\$")


def normalize_name(name: str) -> str:
    name = re.sub("[\xa0\u202f]", " ", unicodedata.normalize("NFC", name).strip(PADDING))
    return " ".join(name.splitlines())


def make_unique_names(header: Sequence[str], notes: list[Message]) -> list[str]:
    """Replace blank names with `column_1` and so on, and number the duplicates."""
    originals = [normalize_name(name) or f"column_{i}" for i, name in enumerate(header, 1)]
    names = number_duplicate_names(
        [f"{name}_" if _SELECTOR.fullmatch(name) else name for name in originals]
    )
    if renamed := [new for old, new in zip(originals, names, strict=True) if old != new]:
        notes.append(f"Renamed duplicate or reserved column names to {format_values(renamed)}.")
    return names


def match_name(query: str, names: Iterable[str]) -> str | None:
    """Return `query`, or else the only name that differs from it in letter case or padding."""
    if query in names:
        return query
    matches = [name for name in names if name.strip().casefold() == query.strip().casefold()]
    return matches[0] if len(matches) == 1 else None


def find_name(query: str, names: Sequence[str]) -> str:
    """Return `match_name`'s result, or raise an error that suggests an alternative."""
    if (name := match_name(query, names)) is not None:
        return name
    hint: Message = f"; the columns are {format_values(names, 8)}"
    if len(names) == 1:
        hint = t"{hint}, so try {Option('separator')} or {Option('sheet')}"
    raise InputError(t"there is no column {query!r}{format_suggestion(query, names) or hint}")


def format_values(values: Sequence[object], max_count: int = 3) -> str:
    text = ", ".join(f"{value!r:.40}" for value in values[:max_count])
    return text + f" and {len(values) - max_count:,} more" * (len(values) > max_count)
