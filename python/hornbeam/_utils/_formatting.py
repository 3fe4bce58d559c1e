"""String formatting of numbers, table values and counts."""

from typing import Any

import numpy as np


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits. The integer part is never rounded."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"  # Adding 0.0 normalizes -0.0.


def format_value(value: Any, digits: int = 4) -> str:
    """Format a value of any type on one line, with spaces for non-printable characters."""
    if isinstance(value, float | np.floating):
        return format_number(float(value), digits)
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def truncate_middle(text: str, max_length: int) -> str:
    """Replace the middle of `text` with an ellipsis. Long names often differ only in a suffix."""
    if len(text) <= max_length:
        return text
    suffix_length = (max_length - 1) // 3
    return f"{text[: max_length - 1 - suffix_length]}…{text[len(text) - suffix_length :]}"


def format_count(count: int, noun: str) -> str:
    """Return, for example, "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
