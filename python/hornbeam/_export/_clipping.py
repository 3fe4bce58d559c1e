"""Proves that no input has a negative score, so that an export without clipping is exact.

The sum of each tree's lowest reachable leaf bounds the score over a region of the inputs. Branch
and bound splits the regions whose bound is negative. The problem is NP-hard, so it can give up.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from .._utils._typing import Array, Floats

if TYPE_CHECKING:
    from ._arrays import ExportTree

# These limit a proof to about a second.
_MAX_NODE_VISITS = 12_000_000
_MAX_REGIONS = 2_000

#: The nodes at which the inputs of a region go left (`True`) or right.
type Region = tuple[tuple[int, bool], ...]


def prove_non_negative(trees: Iterable[ExportTree], base_score: float) -> bool:
    """Return `True` only if `base_score` plus the sum of `trees` is at least 0 for every input."""
    nodes = _FlatTrees(list(trees))
    regions: list[Region] = [()]
    for _ in range(min(_MAX_REGIONS, 1 + _MAX_NODE_VISITS // len(nodes.left))):
        region = regions.pop()
        child_minima, minima = nodes.compute_minima(region)
        if base_score + minima[nodes.roots].sum() < 0:
            if (node := nodes.choose_split(child_minima)) is None:
                return False
            regions += [(*region, (node, True)), (*region, (node, False))]
        if not regions:
            return True
    return False


class _FlatTrees:
    """The nodes of all trees, in one set of arrays."""

    def __init__(self, trees: list[ExportTree]) -> None:
        sizes = [len(tree.left) for tree in trees]
        self.roots = np.cumsum([0, *sizes[:-1]])
        self.left, self.feature, self.threshold, self.missing_left, self.value = (
            np.concatenate([getattr(tree, name).ravel() for tree in trees])
            for name in ("left", "feature", "threshold", "missing_left", "value")
        )
        self.is_split = self.left >= 0
        self.left = self.left + self.roots.repeat(sizes)
        self.splits_by_depth: list[Array] = []
        nodes = self.roots
        while len(nodes := nodes[self.is_split[nodes]]):
            self.splits_by_depth.append(nodes)
            nodes = np.concatenate([self.left[nodes], self.left[nodes] + 1])

    def compute_minima(self, region: Region) -> tuple[Floats, Floats]:
        """Return the lowest value that `region` reaches through each child, and from each node."""
        feature_count = self.feature.max() + 2
        # A feature's values are in `(lower, upper]`, or are missing.
        lower, upper = np.full(feature_count, np.nan), np.full(feature_count, np.inf)
        allows_missing = np.ones(feature_count, bool)
        for node, goes_left in region:
            feature, threshold = self.feature[node], self.threshold[node]
            allows_missing[feature] &= bool(self.missing_left[node]) == goes_left
            if goes_left:
                upper[feature] = min(upper[feature], threshold)
            else:  # NaN is no limit, since -inf is a valid input.
                lower[feature] = np.fmax(lower[feature], threshold)
        has_values = ~(lower >= upper)
        minima, child_minima = self.value.copy(), np.full((2, len(self.left)), np.inf)
        for nodes in reversed(self.splits_by_depth):
            features, thresholds = self.feature[nodes], self.threshold[nodes]
            sides = ~(lower[features] >= thresholds), upper[features] > thresholds
            is_missing_left = self.missing_left[nodes].astype(bool)
            for side, (has_side, takes_missing) in enumerate(
                zip(sides, (is_missing_left, ~is_missing_left), strict=True)
            ):
                is_reachable = (has_side & has_values[features]) | (
                    takes_missing & allows_missing[features]
                )
                child_minima[side, nodes] = np.where(
                    is_reachable, minima[self.left[nodes] + side], np.inf
                )
            minima[nodes] = child_minima[:, nodes].min(axis=0)
        return child_minima, minima

    def choose_split(self, child_minima: Floats) -> int | None:
        """Return a split on the trees' lowest paths, of the feature that they disagree on most."""
        paths, nodes = [self.roots[:0]], self.roots
        while len(nodes := nodes[self.is_split[nodes]]):
            paths.append(nodes)
            nodes = self.left[nodes] + child_minima[:, nodes].argmin(axis=0)
        nodes = np.concatenate(paths)
        nodes = nodes[np.isfinite(child_minima[:, nodes]).all(axis=0)]
        if not len(nodes):
            return None
        nodes = nodes[np.lexsort((self.threshold[nodes], self.feature[nodes]))]
        # The increase of a tree's minimum if a node must go right, or if negative, left.
        increases = child_minima[1, nodes] - child_minima[0, nodes]
        # Trees that agree on every threshold can still disagree on missing values.
        best_node, best_increase = int(nodes[np.abs(increases).argmax()]), 0.0
        starts = np.flatnonzero(np.diff(self.feature[nodes])) + 1
        for indices in np.split(np.arange(len(nodes)), starts):
            above = increases[indices].clip(0).cumsum()
            below = (-increases[indices]).clip(0)[::-1].cumsum()[::-1]
            if (increase := np.minimum(above, below)).max() > best_increase:
                best_node, best_increase = int(nodes[indices[increase.argmax()]]), increase.max()
        return best_node
