"""The log transform of a target, and its inverse: log(y) if `offset` is 0, log(1 + y) if 1."""

import numpy as np

from .._utils._typing import Floats


def apply_log(values: Floats, offset: int) -> Floats:
    if (is_invalid := values < 0 if offset else values <= 0).any():
        raise ValueError(f"the target holds {values[is_invalid][0]:g}, which has no logarithm")
    return np.log1p(values) if offset else np.log(values)


def invert_log(values: Floats, offset: int) -> Floats:
    return np.expm1(np.maximum(values, 0)) if offset else np.exp(values)
