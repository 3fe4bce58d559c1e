"""The weighted conformal quantile, and the checks that intervals and sets share."""

import math
from typing import Any

import numpy as np

from ..._utils._typing import Array, Floats
from ..._utils._validation import is_float, raise_invalid_parameter
from .._draw_weights import cap_weights


def check_coverage(coverage: Any) -> None:
    if not (is_float(coverage) and 0 < coverage < 1):
        raise_invalid_parameter("coverage", coverage, "a number between 0 and 1, such as 0.9")


def check_equal_lengths(first: Array, *others: Array | None) -> None:
    if first.ndim != 1 or any(other is not None and other.shape != first.shape for other in others):
        raise ValueError("its conformal score arrays differ in length")


def compute_calibration_weights(weights: Array | None, rows: Array) -> Floats | None:
    """Return the relative weights of `rows`, capped so that no single row determines a quantile.

    Returns `None` if they are uniform.
    """
    if weights is None or len(rows) == 0:
        return None
    relative = np.maximum(weights[rows].astype(np.float64) / weights[rows].max(), 1e-100)
    if relative.min() == 1:
        return None
    min_effective_rows = max(math.sqrt(len(rows)), min(len(rows) / 2, 50))
    capped = cap_weights(relative, np.ones(len(rows)), min_effective_rows)
    return np.asarray(capped / capped.max())


def compute_conformal_quantile(scores: Array, weights: Floats | None, coverage: float) -> float:
    """Return the bound that a new row's score satisfies with probability `coverage`.

    It is infinite if there are too few `scores` for that coverage.
    """
    row_count = count_effective_rows(len(scores), weights)
    required_rows = (row_count + 1) * coverage - 1e-9
    if required_rows > row_count or row_count == 0:
        return math.inf
    if weights is None:
        rank = max(0, math.ceil(required_rows) - 1)
        return float(np.partition(scores, rank)[rank])
    return float(compute_quantiles(scores, weights, max(0, required_rows / row_count)))


def compute_quantiles(values: Floats, weights: Floats | None, q: Any) -> Any:
    method: Any = "linear" if weights is None else "inverted_cdf"
    return np.quantile(values, q, method=method, weights=weights)


def count_effective_rows(row_count: int, weights: Floats | None) -> float:
    """Return Kish's effective sample size."""
    return row_count if weights is None else float(weights.sum() ** 2 / (weights**2).sum())
