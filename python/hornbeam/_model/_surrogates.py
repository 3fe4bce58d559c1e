"""Competing and surrogate splits. They are found during the fit, since a model stores no rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._serialization._records import Storable, StoredAs
from .._utils._execution import ExecutionContext
from .._utils._tree_params import TreeParams
from .._utils._typing import Array, Codes, Floats

# Cost is measured in feature values read. This is the overhead per feature and node.
_SEARCH_OVERHEAD = 40
# The largest cost at which the search runs by default: about a millisecond.
_MAX_DEFAULT_COST = 30_000


class AlternativeSplit(NamedTuple):
    """The core's `AlternativeSplit`. `left` and `right` hold each child's category codes."""

    node: int
    feature: int
    score: float
    gain: float
    threshold: float
    is_reversed: bool
    missing_goes_right: bool
    left: Array
    right: Array


@dataclass(frozen=True, eq=False)
class PackedSplits(Storable, stored_as="Splits"):
    """A sequence of `AlternativeSplit`, stored as two arrays."""

    #: `(n_splits, 8)`: each split's seven scalar fields, then its number of `category_keys`.
    records: Annotated[Floats, StoredAs("figures")]
    #: `(code + 1) << 1 | goes_right` for each category of each split.
    category_keys: Annotated[Codes, StoredAs("levels")]

    def __iter__(self) -> Iterator[AlternativeSplit]:
        end = 0
        for node, feature, score, gain, threshold, reverse, missing, count in self.records.tolist():
            start, end = end, end + int(count)
            keys, goes_right = np.divmod(self.category_keys[start:end], 2)
            left, right = (keys[goes_right == child] - 1 for child in (0, 1))
            flags = bool(reverse), bool(missing)
            yield AlternativeSplit(
                int(node), int(feature), score, gain, threshold, *flags, left, right
            )

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        if self.records.shape[1:] != (8,) or self.records[:, 7].sum() != len(self.category_keys):
            raise ValueError("the arrays of its competing or surrogate splits have invalid shapes")


@dataclass(frozen=True, eq=False)
class SurrogateSplits(Storable, stored_as="Alternatives"):
    """A tree's alternative splits, grouped by node and sorted best first."""

    competitors: Annotated[PackedSplits, StoredAs("competitors")]
    surrogates: Annotated[PackedSplits, StoredAs("surrogates")]


def find_surrogate_splits(
    tree: _core.TreeEnsemble, dataset: Dataset, params: TreeParams, context: ExecutionContext
) -> SurrogateSplits:
    split_arrays = _core.find_alternative_splits(
        tree, dataset.get_ranked_matrix(context), dataset.targets, params, context
    )
    return SurrogateSplits(*(PackedSplits(*splits) for splits in split_arrays))


def is_surrogate_search_cheap(tree: _core.TreeEnsemble, dataset: Dataset) -> bool:
    """Return whether `find_surrogate_splits` is fast enough to run by default."""
    overhead = tree.n_nodes // 2 * _SEARCH_OVERHEAD
    # Try a lower and an upper bound on the rows visited before counting them.
    if (dataset.n_positive + overhead) * dataset.n_features > _MAX_DEFAULT_COST:
        return False
    if (dataset.n_positive * tree.max_depth + overhead) * dataset.n_features <= _MAX_DEFAULT_COST:
        return True
    arrays = _core.TreeNodes(tree, 0).to_arrays()
    visited_rows = int(arrays["rows"][arrays["left"] >= 0].sum())
    return (visited_rows + overhead) * dataset.n_features <= _MAX_DEFAULT_COST
