"""The fixed row sample on which a statistic of a large dataset is computed."""

import numpy as np

from .._utils._typing import Array, Codes


def subsample_rows(rows: Array, max_count: int) -> Codes:
    """Return a seeded, ascending sample of at most `max_count` of the ascending `rows`."""
    if len(rows) > max_count:
        rows = np.sort(np.random.default_rng(0).choice(rows, max_count, replace=False))
    return rows.astype(np.uint32, copy=False)
