"""Conversion of `random_state` to the seed of the core's random streams."""

from typing import Any

import numpy as np

from ._validation import is_integer, raise_invalid_parameter


def resolve_seed(random_state: Any) -> int:
    """Return an integer as is, or sample one from a `RandomState`; NumPy's global for `None`."""
    if is_integer(random_state) and 0 <= random_state < 2**64:
        return int(random_state)
    if not (random_state is None or isinstance(random_state, np.random.RandomState)):
        expected = "None, an integer from 0 to 2**64 - 1 or a RandomState"
        raise_invalid_parameter("random_state", random_state, expected)
    from sklearn.utils import check_random_state  # A slow import that prediction does not need.

    return int(check_random_state(random_state).randint(2**63, dtype=np.uint64))
