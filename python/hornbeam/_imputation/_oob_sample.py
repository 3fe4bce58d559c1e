"""The rows on which the error of imputing a column is estimated, and their missing values."""

from typing import NamedTuple

import numpy as np

from .._model._imputer_layout import Mask
from .._utils._typing import Array, Codes, Floats

#: The limit on the expected size of a sample.
MAX_OOB_ROWS = 2_000
# Columns count as missing together if their joint rate exceeds chance by this many standard errors.
_MIN_Z_SCORE = 3


class OobSample(NamedTuple):
    """Rows in which one column is observed."""

    #: The indices among the column's training rows.
    positions: Codes
    #: The indices in the table.
    rows: Array
    #: The inverse of each row's probability of being sampled.
    weights: Floats
    #: `(n_sampled_rows, n_columns)`: the other columns that a prediction may not read.
    is_missing: Mask


def draw_oob_sample(
    is_missing: Mask, column: int, rows: Array, targets: Floats | None, seed: int
) -> OobSample:
    """Sample the training `rows` of `column`, whose `targets` are `None` if it is categorical."""
    rng, probabilities = np.random.default_rng([seed, column]), np.ones(len(rows))
    if len(rows) > MAX_OOB_ROWS:
        if targets is not None and targets.min() < targets.max():
            # A few extreme values can make most of the squared error, so they are oversampled.
            scaled = targets / np.abs(targets).max()
            squares = (scaled - scaled.mean()) ** 2
            probabilities += squares / squares.mean()
        probabilities = np.minimum(1, probabilities * (MAX_OOB_ROWS / probabilities.sum()))
    positions = np.flatnonzero(rng.random(len(rows)) < probabilities)
    mask = is_missing[rows[positions]] | _draw_joint_mask(is_missing, column, len(positions), rng)
    return OobSample(
        positions.astype(np.uint32), rows[positions], 1 / probabilities[positions], mask
    )


def _draw_joint_mask(
    is_missing: Mask, column: int, row_count: int, rng: np.random.Generator
) -> Mask:
    """Return a mask that makes other columns as often missing as in the rows that lack `column`.

    Related columns are often missing together. The rows that have `column` then also have its best
    predictors, and its error in them would be far below that of the imputed values.
    """
    patterns = is_missing[is_missing[:, column]]
    if len(patterns) == 0:
        return np.zeros((row_count, is_missing.shape[1]), bool)
    counts, joint_counts = is_missing.sum(axis=0), patterns.sum(axis=0)
    observed_count = len(is_missing) - len(patterns)
    rates, joint_rates = counts / len(is_missing), joint_counts / len(patterns)
    base_rates = (counts - joint_counts) / observed_count
    variances = rates * (1 - rates) * (1 / len(patterns) + 1 / observed_count)
    excess = joint_rates - base_rates
    is_related = excess > _MIN_Z_SCORE * np.sqrt(variances)
    is_related[column] = False
    # The sampled rows already lack each column at its base rate.
    fractions = np.zeros(len(rates))
    fractions[is_related] = excess[is_related] / ((1 - base_rates) * joint_rates)[is_related]
    drawn_patterns = patterns[rng.integers(len(patterns), size=row_count)]
    return np.asarray(drawn_patterns & (rng.random((row_count, 1)) < fractions))
