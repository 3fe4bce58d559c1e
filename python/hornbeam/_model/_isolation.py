"""The fitted data of an isolation forest beside its trees, and its scores and explanations."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, override

import numpy as np

from .. import _core
from .._data._matrix import FeatureMatrix, count_rows
from .._data._schema import Schema
from .._serialization._records import StoredAs
from .._utils._execution import ExecutionContext
from .._utils._typing import Codes, Floats
from ._kind import Contributions, ModelKind
from ._rarity import TableRarity

# A flag such as "is_month_end" would make an ordinary day anomalous, and all parts together would
# make one date column outweigh a dozen others.
_DATE_PARTS = ("elapsed", "month", "weekday", "time_of_day")
# The core predicts a weighted mean bytewise, with the same result as a mean. That pays a cost for
# each split and for each value, so it is faster only for many rows of few features.
_WEIGHTED_MEAN = json.dumps(
    {"terms": [{"output": 0, "weight": 1.0}], "averages": True, "base": [0.0], "link": "identity"}
)
_MIN_BYTEWISE_ROWS = 4_000
_MAX_BYTEWISE_FEATURES = 100


@dataclass(frozen=True, eq=False)
class IsolationKind(ModelKind, stored_as="IsolationKind"):
    """The trees predict a path length from `rarity.build_tree_input`, before rarity factors."""

    model_name: ClassVar[str] = "an isolation forest"
    prediction_name: ClassVar[str] = "path length"
    operations: ClassVar[frozenset[str]] = frozenset({"apply", "dask.predict", "explain"})
    uses_tokens: ClassVar[bool] = False

    rarity: Annotated[TableRarity, StoredAs("rarity")]
    #: Each tree's column indices, or `None` for all columns.
    tree_columns: Annotated[list[Codes | None], StoredAs("tree_columns")]
    sample_size: Annotated[int, StoredAs("sample_size")]
    expected_path_length: Annotated[float, StoredAs("expected_path_length")]
    offset: Annotated[float, StoredAs("offset")]

    def matches_model(self, schema: Schema, ensemble: _core.TreeEnsemble) -> bool:
        """Return whether these fields, which were loaded from a file, fit the model."""
        return (
            self.rarity.matches_schema(schema)
            and len(self.tree_columns) == ensemble.n_trees
            and ensemble.output_width == 1
            and self.expected_path_length >= 0
        )

    def compute_scores(
        self,
        ensemble: _core.TreeEnsemble,
        features: FeatureMatrix,
        context: ExecutionContext,
    ) -> Floats:
        """Return `IsolationForest.score_samples` for encoded rows."""
        has_many_rows = count_rows(features) >= _MIN_BYTEWISE_ROWS
        if has_many_rows and ensemble.n_features <= _MAX_BYTEWISE_FEATURES:
            ensemble = _core.aggregate_ensembles([ensemble], _WEIGHTED_MEAN)
        lengths = ensemble.predict(self.rarity.build_tree_input(features), context)
        if self.expected_path_length == 0:
            # Trees of one row cannot rank rows.
            return np.full(len(lengths), -0.5)
        for _, factors in self.rarity.generate_factors(features):
            lengths *= factors
        # On constant data, a rounding error would decide whether every row is an anomaly.
        return _core.compute_isolation_scores((lengths / self.expected_path_length).round(12))

    @override
    def compute_contributions(
        self, explain_outputs: Callable[[FeatureMatrix], Contributions], matrix: FeatureMatrix
    ) -> Contributions:
        """Add the rarity factors' effect, which columns share in proportion to `1 - factor`."""
        base, contributions, tree_lengths = explain_outputs(self.rarity.build_tree_input(matrix))
        shares, lengths = np.zeros(contributions.shape[:2]), tree_lengths.copy()
        for column, factors in self.rarity.generate_factors(matrix):
            shares[:, column] = 1 - factors
            lengths *= factors
        totals = np.maximum(shares.sum(axis=1), math.ulp(1))
        contributions[..., 0] += shares * ((lengths - tree_lengths) / totals)[:, None]
        return base, contributions, lengths


def list_split_features(schema: Schema, column_sets: Sequence[Codes | None]) -> list[Codes]:
    """Return the features that a tree may split on, for each set of columns or `None` for all."""
    is_used = np.zeros(len(schema.sources), bool)
    is_used[schema.feature_offsets[:-1]] = True
    for column in np.flatnonzero(np.diff(schema.feature_offsets) > 1):
        start, parts = schema.feature_offsets[column], schema.columns[column].parts
        is_used[start : start + len(parts)] = np.isin(parts, _DATE_PARTS)
    masks = (
        is_used if columns is None else is_used & np.isin(schema.sources, columns)
        for columns in column_sets
    )
    return [np.flatnonzero(mask).astype(np.uint32) for mask in masks]
