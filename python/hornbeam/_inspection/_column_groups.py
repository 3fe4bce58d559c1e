"""Parsing of the `feature_groups` parameter."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._data._column import ColumnName
from .._data._frames import is_scalar
from .._data._schema import Schema
from .._utils._validation import raise_invalid_parameter


class ColumnGroup(NamedTuple):
    name: ColumnName
    columns: list[int]


def resolve_column_groups(schema: Schema, feature_groups: Any) -> list[ColumnGroup]:
    """Return the requested groups, followed by a singleton group for each remaining column."""
    if isinstance(feature_groups, list) and any(type(g) is ColumnGroup for g in feature_groups):
        return feature_groups  # A pipeline's groups are already resolved.
    requested = getattr(
        feature_groups, "clusters", () if feature_groups is None else feature_groups
    )
    if is_scalar(requested):
        raise_invalid_parameter("feature_groups", requested, "a list or dict of lists of columns")
    items: Iterable[tuple[Any, Any]]
    if isinstance(requested, Mapping):
        items = requested.items()
    else:
        items = ((None, members) for members in requested)
    groups = []
    for name, members in items:
        keys = [members] if is_scalar(members) else members
        columns = list(dict.fromkeys(map(schema.get_column_index, keys)))
        if not columns:
            raise ValueError("feature_groups contains an empty group")
        names = [schema.columns[index].name for index in columns]
        default_name = names[0] if len(names) == 1 else " + ".join(map(str, names))
        groups.append(ColumnGroup(default_name if name is None else name, columns))
    grouped = {index for group in groups for index in group.columns}
    return groups + [
        ColumnGroup(column.name, [index])
        for index, column in enumerate(schema)
        if index not in grouped
    ]
