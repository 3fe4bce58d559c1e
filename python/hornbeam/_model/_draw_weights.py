"""Converts row weights into the sampling weights of a weighted bootstrap.

Pure leaves ignore weights, so a fully grown tree responds to them only through its bag. Draw
weights are rounded and capped; the core applies the remaining factor of each weight in the trees.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np

from .._serialization._records import Storable, StoredAs
from .._utils._frozen import frozen_dataclass
from .._utils._typing import Array, Floats

# The core clips each weight, relative to the largest, to this minimum.
_MIN_RELATIVE_WEIGHT = 1e-100
# Dropping these low bits of a float64 leaves 8 bins for each power of two.
_BIN_SHIFT = 49
_BIN_COUNT = 1024 * 8
# Every row is out of bag for about a fifth of the trees, or more.
_MAX_IN_BAG_PROBABILITY = 0.8
# The fraction of trees from which every row is withheld if some row would be in every bag. Votes
# for a rare class are skewed, so fewer out-of-bag trees for its rows would bias ranking metrics.
_MAX_WITHHELD_FRACTION = {"regression": 0.2, "classification": 0.5}
# Fully grown classifiers respond less than their weights ask, and withholding rows adds to that.
# Drawing by this power of the weights makes up the loss; the trees' weights undo it in the leaves.
_EXPONENT = {"regression": 1.0, "classification": 1.1}


@frozen_dataclass
class DrawWeights(Storable, stored_as="DrawWeights"):
    """Each row's stratum and each stratum's draw weight. See `DrawWeights` in the core."""

    strata: Annotated[Array, StoredAs("strata")]
    stratum_weights: Annotated[Floats, StoredAs("stratum_weights")]
    withheld_fraction: Annotated[float, StoredAs("withheld_fraction")]
    is_exact: Annotated[bool, StoredAs("is_exact")]


def compute_draw_weights(
    weight_chunks: Sequence[Floats],
    draw_count: int,
    *,
    replace: bool,
    has_groups: bool,
    task: Literal["regression", "classification"],
) -> tuple[DrawWeights, int] | None:
    """Return the draw weights and the number of draws, or `None` if sampling is uniform.

    `weight_chunks` hold the weights of consecutive rows.
    """
    strata, weights, sizes, is_exact = _assign_strata(weight_chunks)
    row_count, withheld_fraction = int(sizes.sum()), 0.0
    # NumPy's pow and expm1 can depend on the vector width.
    draw_weights = np.array([math.pow(weight, _EXPONENT[task]) for weight in weights])
    draw_weights = cap_weights(draw_weights, sizes, math.sqrt(row_count))
    if draw_weights.min() == draw_weights.max():
        return None
    expected_counts = draw_weights * (draw_count / math.fsum(draw_weights * sizes))
    bootstrap_probabilities = np.array([-math.expm1(-count) for count in expected_counts])
    if has_groups:
        draw_weights = bootstrap_probabilities / bootstrap_probabilities.max()
    elif replace:
        excess = max(0, bootstrap_probabilities.max() - _MAX_IN_BAG_PROBABILITY)
        withheld_fraction = _MAX_WITHHELD_FRACTION[task] * excess / (1 - _MAX_IN_BAG_PROBABILITY)
    else:
        # A heavy row is drawn once at most. Giving its other draws to light rows would undo the
        # weights, so the bag is smaller instead.
        max_probability = max(_MAX_IN_BAG_PROBABILITY, draw_count / row_count)
        draw_weights = np.minimum(expected_counts, max_probability)
        draw_count = max(1, math.floor(math.fsum(draw_weights * sizes) + 1e-6))
    is_exact = is_exact and np.array_equal(draw_weights, weights)
    return DrawWeights(strata, draw_weights, float(withheld_fraction), is_exact), draw_count


def cap_weights(weights: Floats, counts: Array, min_effective_rows: float) -> Floats:
    """Lower the largest weights until no row has over `1 / min_effective_rows` of the total.

    `counts[i]` rows have the positive weight `weights[i]`.
    """
    order = weights.argsort(kind="stable")
    # Each candidate keeps the weights up to one position, and caps the rest.
    kept_totals = (weights * counts)[order].cumsum()
    free_rows = min_effective_rows - (counts.sum() - counts[order].cumsum())
    is_feasible = free_rows > 0
    return np.asarray(
        np.minimum(weights, (kept_totals[is_feasible] / free_rows[is_feasible]).min())
    )


def _assign_strata(weight_chunks: Sequence[Floats]) -> tuple[Array, Floats, Array, bool]:
    """Bin the weights on a log scale.

    Returns each row's stratum, each stratum's largest relative weight and its count of rows of
    positive weight, and whether the weights within each stratum are equal.
    """
    max_weight = max(chunk.max(initial=0) for chunk in weight_chunks)
    maxima, minima = np.zeros(_BIN_COUNT), np.ones(_BIN_COUNT)
    sizes, bin_chunks = np.zeros(_BIN_COUNT, np.int64), []
    for chunk in weight_chunks:
        relative = np.maximum(chunk / max_weight, _MIN_RELATIVE_WEIGHT)
        # A bin includes its upper edge, so weights just below the maximum are in its bin.
        bins = (relative.view(np.int64) - 1) >> _BIN_SHIFT
        bins[chunk == 0] = 0
        np.maximum.at(maxima, bins, relative)
        np.minimum.at(minima, bins, relative)
        sizes += np.bincount(bins, minlength=_BIN_COUNT)
        bin_chunks.append(bins.astype(np.uint16))
    # Rows of weight 0 are never drawn, so their stratum is arbitrary.
    sizes[0] = 0
    used_bins = np.flatnonzero(sizes)
    stratum_by_bin = np.zeros(_BIN_COUNT, np.min_scalar_type(len(used_bins)))
    stratum_by_bin[used_bins] = np.arange(len(used_bins))
    strata = np.concatenate([stratum_by_bin[bins] for bins in bin_chunks])
    is_exact = np.array_equal(minima[used_bins], maxima[used_bins])
    return strata, maxima[used_bins], sizes[used_bins], is_exact
