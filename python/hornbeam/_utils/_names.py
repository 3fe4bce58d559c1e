"""Column names: generation, deduplication, lookup, and suggestions for misspellings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from ._exceptions import ColumnError

_MAX_NAMES_IN_ERROR = 5


def generate_column_names(count: int) -> tuple[str, ...]:
    """Return `x0`, `x1`, ..., the names of the columns of an unnamed table."""
    return tuple(f"x{index}" for index in range(count))


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Append underscores to each name until it differs from all earlier names."""
    unique_names: dict[str, None] = {}
    for name in names:
        while name in unique_names:
            name += "_"
        unique_names[name] = None
    return list(unique_names)


def number_duplicate_names(names: Sequence[str]) -> list[str]:
    """Append `_2`, `_3`, ... to repeated names. A name that is already unique never changes."""
    reserved_names, counts, unique_names = set(names), Counter[str](), []
    for name in names:
        counts[name] += 1
        if counts[name] > 1:
            while f"{name}_{counts[name]}" in reserved_names:
                counts[name] += 1
            name = f"{name}_{counts[name]}"
            reserved_names.add(name)
        unique_names.append(name)
    return unique_names


def find_column_index(names: Sequence[Any], key: Any) -> int:
    """Return the index of the column named `key`. An integer that is not a name is an index."""
    if key in names:
        return names.index(key)
    if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
        return int(key) % len(names)
    raise ColumnError(f"there is no column {key!r}{format_suggestion(key, names)}")


def check_unique_names(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ColumnError(f"X has {count} columns named {name!r}; rename the duplicates")


def match_columns_by_name(expected: Sequence[Any], actual: Sequence[Any]) -> list[int]:
    """Return the index in `actual` of each name in `expected`.

    Names are compared as strings, since some containers support only string names.
    """
    actual_names, expected_names = list(map(str, actual)), dict.fromkeys(map(str, expected))
    indices = {name: index for index, name in enumerate(actual_names)}
    if len(indices) < len(actual_names):
        check_unique_names(name for name in actual_names if name in expected_names)
    if missing := [name for name in expected if str(name) not in indices]:
        name_list = ", ".join(map(repr, missing[:_MAX_NAMES_IN_ERROR]))
        if len(missing) > _MAX_NAMES_IN_ERROR:
            name_list += f" and {len(missing) - _MAX_NAMES_IN_ERROR} more"
        unused_names = [name for name in actual_names if name not in expected_names]
        raise ColumnError(
            f"X is missing the column{'s' * (len(missing) > 1)} {name_list} seen at fit"
            f"{format_suggestion(missing[0], unused_names)}"
        )
    return [indices[name] for name in expected_names]


def format_suggestion(query: object, names: Iterable[Any]) -> str:
    """Return "; did you mean 'x'?" for the name most similar to `query`, or else "".

    Letter case is ignored. If no name is similar, the first that contains `query` is suggested.
    """
    folded_query = str(query).casefold()
    names_by_folded = {str(name).casefold(): str(name) for name in names}
    matches = get_close_matches(folded_query, names_by_folded, n=1)
    matches = matches or [name for name in names_by_folded if folded_query in name]
    return f"; did you mean {names_by_folded[matches[0]]!r}?" if matches else ""
