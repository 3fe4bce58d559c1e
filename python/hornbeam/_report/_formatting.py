"""Formatting of numbers and names in the report's sentences."""

from typing import Any

from .._utils._formatting import format_number, format_value, truncate_middle


def format_amount(value: float, digits: int = 3) -> str:
    """Format `value` with `digits` significant digits, or with thousands separators if large."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else format_number(value, digits)


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage that is 0% or 100% only if it is exactly 0 or 1."""
    decimals = 2 if 0 < fraction < 0.001 or 0.999 < fraction < 1 else 1
    if 0 < fraction < 1:
        fraction = min(max(fraction, 0.0001), 0.9999)
    return f"{fraction:.{decimals}%}"


def format_label(value: Any) -> str:
    """Format a class or a category, with enough digits to distinguish similar floats."""
    return format_value(value, 15)


def quote_name(name: Any) -> str:
    return f"'{truncate_middle(format_label(name), 50)}'"


def join_names(names: list[str], max_count: int = 4) -> str:
    """Return `a, b and c`. The names after the first `max_count` are replaced by their count."""
    if len(names) > max_count:
        names = [*names[:max_count], f"{len(names) - max_count:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
