"""The format-neutral form of a model: trees of numeric splits, an aggregation and a link.

Each export matches `Aggregation` and `Link` exhaustively, so a new variant fails type checking
until every export implements or rejects it.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import cycle
from typing import Any, assert_never

import numpy as np

from .. import _core
from .._model._state import FittedState
from .._model._tree_arrays import count_node_values, reshape_values_by_output
from .._utils._memory import check_memory
from .._utils._typing import Array, Floats
from ._clipping import prove_non_negative
from ._encoder import ExportEncoder

_MAX_COLUMNS_IN_MESSAGE = 5
# Copies of one tree's values that exist while it is converted.
_TEMPORARY_VALUE_COPIES = 4

SIZE_ADVICE = "Lower n_estimators or max_depth, or raise min_samples_leaf."


@dataclass(frozen=True)
class Mean:
    """The score is the mean of the trees."""


@dataclass(frozen=True)
class WeightedMean:
    """The score is `base_scores` plus the mean over rounds of each round's weighted trees."""

    #: The weight of each tree of a round.
    weights: Sequence[float]
    base_scores: Sequence[float]


@dataclass(frozen=True)
class Sum:
    """The score is `base_scores` plus the sum of the trees, which have scalar leaves."""

    #: The output that each tree of a round adds to.
    output_indices: Sequence[int]
    base_scores: Sequence[float]


class FixedLink(Enum):
    """A link without parameters. Its value is the core's serialized name."""

    IDENTITY = "identity"
    #: `max(score, 0)`.
    NON_NEGATIVE = "non_negative"
    #: `exp(score)`.
    LOG = "log"
    #: Two classes. Only the log-odds of the second has trees.
    LOGISTIC = "logistic"
    SOFTMAX = "softmax"


@dataclass(frozen=True)
class PowerLink:
    """Probability calibration: the softmax of `exponent * log(score + floor) + offsets`."""

    exponent: float
    floor: float
    offsets: Sequence[float]


#: Maps the outputs of the trees to scores.
type Aggregation = Mean | WeightedMean | Sum
#: Maps scores to predictions.
type Link = FixedLink | PowerLink


def parse_aggregation(serialized: str | None) -> tuple[Aggregation, Link]:
    """Parse the result of `_core.get_aggregation_json`. An unknown link raises `ValueError`."""
    if serialized is None:
        return Mean(), FixedLink.IDENTITY
    record = json.loads(serialized)
    link: Link
    match record["link"]:
        case {"power": parameters}:
            link = PowerLink(**parameters)
        case name:
            link = FixedLink(name)
    if record["averages"]:
        return WeightedMean([term["weight"] for term in record["terms"]], record["base"]), link
    return Sum([term["output"] for term in record["terms"]], record["base"]), link


@dataclass(frozen=True)
class ExportTree:
    """One tree of `value <= threshold` splits, as arrays indexed by node.

    `left` and `feature` are -1 for a leaf, and a right child's index is `left + 1`. `feature`
    indexes the output of the `ExportEncoder`. `value` is `(n_nodes, n_outputs, max_n_classes)`.
    """

    left: Array
    feature: Array
    threshold: Floats
    missing_left: Array
    value: Floats
    rows: Array
    weight: Floats
    impurity: Floats
    depth: int


class ExportModel:
    """A fitted model in which each categorical split is a threshold on a lookup feature."""

    def __init__(self, state: FittedState) -> None:
        self.state, ensemble = state, state.ensemble
        self.aggregation, self.link = parse_aggregation(_core.get_aggregation_json(ensemble))
        self._trees = [ensemble.select_tree(index) for index in range(ensemble.n_trees)]
        self._splits = [_core.export_numeric_splits(tree) for tree in self._trees]
        # For each tree, the encoder feature of each of its lookup tables, then a sentinel.
        self._lookup_features: list[Array] = []
        lookups: list[tuple[int, Array]] = []
        # An identity lookup needs no new feature: the feature of category codes equals it.
        feature_by_lookup = {
            (feature, np.arange(count, dtype=np.float32).tobytes()): feature
            for feature, count in enumerate(state.schema.category_counts)
            if count
        }
        for _, _, tree_lookups in self._splits:
            features = []
            for feature, lookup in tree_lookups:
                new_feature = ensemble.n_features + len(lookups)
                key = feature, lookup.tobytes()
                features.append(feature_by_lookup.setdefault(key, new_feature))
                if features[-1] == new_feature:
                    lookups.append((feature, lookup))
            self._lookup_features.append(np.array([*features, -1]))
        self.encoder = ExportEncoder(state.schema, lookups)
        self.n_features = ensemble.n_features + len(lookups)

    @property
    def needs_encoder(self) -> bool:
        return any(column.kind not in ("numeric", "empty") for column in self.state.schema)

    @property
    def has_clipped_rows(self) -> bool:
        """Whether the non-negative link may change a score: `False` is proven for every input."""
        if self.link is not FixedLink.NON_NEGATIVE:
            return False
        base_score = self.aggregation.base_scores[0] if isinstance(self.aggregation, Sum) else 0.0
        return self.state.has_clipped_rows or not prove_non_negative(self.iter_trees(), base_score)

    def check_memory(self, *, node_bytes: int, value_copies: int) -> None:
        """Raise unless `node_bytes` and `value_copies` of the values per node fit in memory."""
        ensemble = self.state.ensemble
        value_count = 1 if isinstance(self.aggregation, Sum) else count_node_values(self.state)
        max_tree_nodes = max(tree.n_nodes for tree in self._trees)
        check_memory(
            ensemble.n_nodes * (node_bytes + value_copies * 8 * value_count)
            + max_tree_nodes * _TEMPORARY_VALUE_COPIES * 8 * value_count,
            f"an export of {ensemble.n_nodes:,} nodes with {value_count:,} values each",
            SIZE_ADVICE,
        )

    def check_precision(self, format_name: str, dtype: Any) -> None:
        """Raise if rounding to `dtype` would merge training values that a split separates."""
        schema = self.state.schema
        features = _core.find_precision_loss_features(self.state.ensemble, dtype == np.float64)
        names = [repr(schema.columns[index].name) for index in np.unique(schema.sources[features])]
        if not names:
            return
        listed = ", ".join(names[:_MAX_COLUMNS_IN_MESSAGE])
        if len(names) > _MAX_COLUMNS_IN_MESSAGE:
            listed += f" and {len(names) - _MAX_COLUMNS_IN_MESSAGE} more"
        advice = "" if dtype == np.float64 else "use to_treelite() or to_onnx() on float64, "
        raise ValueError(
            f"{format_name} reads {np.dtype(dtype)}, which would merge training values that a "
            f"split separates in column {listed}. Shift, scale or round that column before "
            f"fitting, {advice}or pass allow_rounding=True to accept different predictions for "
            "such rows."
        )

    def iter_trees(self) -> Iterator[ExportTree]:
        """Yield the trees one at a time, since each has a dense array of node values.

        The trees of a `WeightedMean` are rescaled so that the score is their unweighted mean.
        """
        match self.aggregation:
            case Mean() | Sum():
                yield from self._iter_unscaled_trees()
            case WeightedMean(weights, base_scores):
                for tree, weight in zip(self._iter_unscaled_trees(), cycle(weights)):
                    factor = len(weights) * weight
                    value = np.add(base_scores, factor * tree.value)
                    yield replace(tree, value=value, impurity=factor**2 * tree.impurity)
            case _:
                assert_never(self.aggregation)

    def _iter_unscaled_trees(self) -> Iterator[ExportTree]:
        items = zip(self._trees, self._splits, self._lookup_features, strict=True)
        for tree, (thresholds, lookup_indices, _), lookup_features in items:
            arrays = _core.TreeNodes(tree, 0).to_arrays()
            is_numeric = lookup_indices < 0
            arrays["feature"] = np.where(
                is_numeric, arrays["feature"], lookup_features[lookup_indices]
            )
            arrays["threshold"] = thresholds
            if isinstance(self.aggregation, Sum):
                arrays["value"] = arrays["value"][..., None]
            else:
                arrays["value"] = reshape_values_by_output(self.state, arrays["value"])
            yield ExportTree(**arrays, depth=tree.max_depth)
