"""Validation of estimator parameters."""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from .. import _core


def check_n_estimators(n_estimators: Any) -> int:
    if not (is_integer(n_estimators) and 1 <= n_estimators <= _core.MAX_TREES):
        expected = f"an integer from 1 to {_core.MAX_TREES:,}"
        raise_invalid_parameter("n_estimators", n_estimators, expected)
    return int(n_estimators)


def check_max_samples(max_samples: Any) -> float | None:
    """Return a count as an `int`, a fraction as a `float`, or `None` for the number of rows."""
    if max_samples is None:
        return None
    if is_integer(max_samples) and 1 <= max_samples <= _core.MAX_ROWS:
        return int(max_samples)
    if not (is_float(max_samples) and 0 < max_samples < math.inf):
        expected = f"None, an integer from 1 to {_core.MAX_ROWS:,} or a positive float"
        raise_invalid_parameter("max_samples", max_samples, expected)
    return float(max_samples)


def check_verbose(verbose: Any) -> None:
    is_level = isinstance(verbose, int | Integral | np.bool_) and int(verbose) >= 0
    if not (is_auto(verbose) or is_level):
        expected = "'auto', True, False or an integer of at least 0"
        raise_invalid_parameter("verbose", verbose, expected)


def check_bool(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise_invalid_parameter(name, value, "True or False")
    return bool(value)


def check_option(name: str, value: Any, options: Collection[str], *alternatives: str) -> str:
    """`alternatives` describe, for the error message, other values that the caller accepts."""
    if not (isinstance(value, str) and value in options):
        raise_invalid_parameter(name, value, " or ".join([*alternatives, *map(repr, options)]))
    return value


def check_integer(name: str, value: Any, minimum: int, *alternatives: str) -> int:
    """`alternatives` describe, for the error message, other values that the caller accepts."""
    if not (is_integer(value) and value >= minimum):
        expected = " or ".join([*alternatives, f"an integer of at least {minimum}"])
        raise_invalid_parameter(name, value, expected)
    return int(value)


def check_optional_integer(
    name: str, value: Any, minimum: int, cap: int = sys.maxsize
) -> int | None:
    """Accept `None` or an integer of at least `minimum`, which is clipped to `cap`."""
    return None if value is None else min(check_integer(name, value, minimum, "None"), cap)


def check_non_negative(name: str, value: Any, maximum: float = math.inf) -> float:
    """Accept a finite number in [0, `maximum`]."""
    is_in_range = isinstance(value, float | Real) and 0 <= float(value) <= maximum
    if not (is_in_range and math.isfinite(value)):
        bounds = f"from 0 to {maximum}" if maximum < math.inf else "of at least 0"
        raise_invalid_parameter(name, value, f"a finite number {bounds}")
    return float(value)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def is_float(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral)


def raise_invalid_parameter(name: str, value: Any, expected: str) -> NoReturn:
    raise ValueError(f"{name} must be {expected}, not {value!r}")
