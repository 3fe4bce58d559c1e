"""Multiple testing of importances."""

import numpy as np
from scipy.special import stdtr

from .._utils._typing import Array, Floats

FAMILY_ERROR_RATE = 0.05


def find_significant(means: Floats, stderrs: Floats, sample_size: float) -> Array:
    """Return a mask of the `means` that exceed 0, by one-sided t-tests with Holm's correction."""
    # An unused column has a mean and a standard error of 0, and so a p-value of NaN.
    with np.errstate(divide="ignore", invalid="ignore"):
        p_values = stdtr(sample_size - 1, -means / stderrs)
    order = np.argsort(p_values)
    is_rejected = p_values[order] <= FAMILY_ERROR_RATE / np.arange(len(order), 0, -1)
    is_significant = np.empty(len(order), bool)
    is_significant[order] = np.logical_and.accumulate(is_rejected)
    return is_significant
