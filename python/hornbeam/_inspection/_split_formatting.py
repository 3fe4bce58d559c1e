"""Split conditions as text, such as `cab in {enclosed, open}` or `saledate ≤ 2012-03-04`."""

import math
from collections.abc import Callable

from .._data._schema import Schema
from .._model._surrogates import AlternativeSplit
from .._utils._formatting import format_value
from .._utils._typing import Array

_MAX_LISTED_CATEGORIES = 8


def format_feature_name(schema: Schema, feature: int) -> str:
    """Format a feature's name. The first feature of a date column has the column's name."""
    column = schema.sources.item(feature)
    is_first = schema.columns[column].kind != "text" and feature == schema.feature_offsets.item(
        column
    )
    return format_value(schema.columns[column].name if is_first else schema.expanded_names[feature])


def create_threshold_formatter(schema: Schema, feature: int) -> Callable[[float], tuple[str, str]]:
    """Return a function from a threshold of `feature` to its left and right conditions."""
    name = format_feature_name(schema, feature)
    column = schema.columns[schema.sources[feature]]
    is_numeric = column.kind == "numeric"
    if column.tokens and (part := feature - schema.feature_offsets[schema.sources[feature]]):
        token, name = format_value(column.tokens[part - 1]), format_value(column.name)
        return lambda _: (f"“{token}” not in {name}", f"“{token}” in {name}")

    def format_conditions(threshold: float) -> tuple[str, str]:
        if threshold == math.inf:
            return f"{name} is not missing", f"{name} is missing"
        value = threshold if is_numeric else schema.decode(feature, threshold)
        if value is False:
            return f"not {name}", name
        text = _format_threshold(value) if isinstance(value, float) else format_value(value)
        return f"{name} ≤ {text}", f"{name} > {text}"

    return format_conditions


def format_category_conditions(
    schema: Schema, feature: int, left_codes: Array, right_codes: Array
) -> tuple[str, str]:
    """Return the left and right conditions of a categorical split."""
    name = format_feature_name(schema, feature)
    categories = schema.columns[schema.sources[feature]].levels

    def format_set(codes: Array) -> str:
        items = [format_value(categories[int(code)], 15) for code in codes[:_MAX_LISTED_CATEGORIES]]
        if len(codes) > len(items):
            items.append(f"… {len(codes) - len(items):,} more")
        return f"{{{', '.join(items)}}}"

    def format_condition(included: Array, excluded: Array) -> str:
        if len(included) == 0:
            return f"{name} is missing"
        if len(excluded) == 0:
            return f"{name} is not missing"
        if len(included) > _MAX_LISTED_CATEGORIES >= len(excluded):
            return f"{name} not in {format_set(excluded)}"
        return f"{name} in {format_set(included)}"

    return format_condition(left_codes, right_codes), format_condition(right_codes, left_codes)


def format_left_condition(schema: Schema, split: AlternativeSplit) -> str:
    """Return the condition under which `split` sends a row to the left child."""
    if schema.category_counts[split.feature] is not None:
        return format_category_conditions(schema, split.feature, split.left, split.right)[0]
    return create_threshold_formatter(schema, split.feature)(split.threshold)[split.is_reversed]


def _format_threshold(threshold: float) -> str:
    """Format with 7 significant digits for a float32 feature, and otherwise with 15."""
    # The midpoint of two float32 values has at most 25 significant bits.
    is_float32 = (math.frexp(threshold)[0] * 2**26).is_integer() and abs(threshold) < 1e5
    return format(threshold, ".7g" if is_float32 else ".15g")
