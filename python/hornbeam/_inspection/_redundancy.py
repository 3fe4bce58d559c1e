"""Hierarchical clustering of correlated columns."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._data._column import ColumnName
from .._data._matrix import (
    EncodedFeature,
    compute_present_mask,
    count_rows,
    split_features,
    take_feature_rows,
)
from .._data._schema_inference import CategoricalFeatures, infer_schema
from .._estimators._forest import RandomForestClassifier, RandomForestRegressor
from .._utils._execution import ExecutionContext, iterate_with_progress
from .._utils._random import resolve_seed
from .._utils._typing import Array, Floats
from .._utils._validation import raise_invalid_parameter
from ._labeled_data import to_masked_array
from ._model_input import sample_rows
from ._result import ColumnDict, TabularResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_COLUMNS = 5_000
_MAX_CLASSES = 50
_MAX_ROWS_PER_TREE = 3_000


@dataclass(frozen=True, eq=False, repr=False)
class RedundancyResult(TabularResult):
    """Pairwise correlations and clusters of columns, returned by `redundancy`.

    Attributes
    ----------
    features : list
        The column names.
    correlation : ndarray of shape (n_columns, n_columns)
        The association of each pair of columns.
    linkage : ndarray of shape (n_columns - 1, 4)
        SciPy's linkage matrix, by average linkage on the distance `1 - abs(correlation)`.
    threshold : float
        The minimum mean absolute correlation at which clusters are merged.
    notes : tuple of str
        Which rows were used, and how they were scored or sampled.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.redundancy({"a": [1, 2, 3, 4], "b": [9, 7, 2, 1]}).correlation.round(2)
    array([[ 1., -1.],
           [-1.,  1.]])
    """

    features: list[ColumnName]
    correlation: Floats
    linkage: Floats
    threshold: float
    _sample: list[EncodedFeature]
    _category_counts: list[int | None]
    _texts: dict[int, Array]
    _n_jobs: int | None
    _seed: int
    notes: tuple[str, ...] = ()

    @cached_property
    def clusters(self) -> list[list[ColumnName]]:
        """The column names, partitioned into clusters at `threshold`."""
        members = {index: [index] for index in range(len(self.features))}
        for node, (left, right, distance, _) in enumerate(self.linkage.tolist(), len(members)):
            if distance <= 1 - self.threshold + 1e-12:
                members[node] = members.pop(int(left)) + members.pop(int(right))
        clusters = sorted(map(sorted, members.values()))
        return [[self.features[index] for index in cluster] for cluster in clusters]

    @cached_property
    def predictability(self) -> Floats:
        """The out-of-bag score of a small forest that predicts each column from the others.

        The score is R² on ranks or, for a categorical column, the relative reduction in error from
        predicting the mode. It is NaN for a constant column. The first access fits the forests.
        """
        columns = list(map(to_masked_array, self._sample, self._category_counts, strict=True))
        columns = [self._texts.get(index, column) for index, column in enumerate(columns)]
        context = ExecutionContext(self._n_jobs, "auto", "Predicting columns")
        targets = iterate_with_progress(list(range(len(columns))), context)
        return np.array([self._compute_predictability(columns, target) for target in targets])

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return "Most correlated column, and predictability from all other columns"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each column, in decreasing order of predictability.

        Returns
        -------
        dict of str to array-like
            "feature", "cluster" (an index into `clusters`), "closest" (the most correlated column),
            its "correlation", and "predictability".

        Examples
        --------
        >>> import hornbeam as hb
        >>> hours = list(range(100))
        >>> result = hb.redundancy({"hours": hours, "minutes": [60 * each for each in hours]})
        >>> result.to_dict()["cluster"]
        [0, 0]
        """
        closest = (np.abs(self.correlation) - 2 * np.eye(len(self.features))).argmax(axis=1)
        cluster_indices = {
            name: index for index, names in enumerate(self.clusters) for name in names
        }
        order = np.argsort(-self.predictability, kind="stable")
        return {
            "feature": [self.features[index] for index in order],
            "cluster": [cluster_indices[self.features[index]] for index in order],
            "closest": [self.features[closest[index]] for index in order],
            "correlation": self.correlation[order, closest[order]],
            "predictability": self.predictability[order],
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the dendrogram of the 80 most correlated columns.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> ax = hb.redundancy({"a": [1, 2, 3, 4], "b": [9, 7, 2, 1]}).plot()
        """
        from .._plot._dendrogram import plot_dendrogram

        return plot_dendrogram(ax, self.features, self.linkage, self.threshold)

    def _compute_predictability(self, columns: list[Array], target: int) -> float:
        is_categorical = [count is not None for count in self._category_counts]
        encoded = self._sample[target]
        rows = np.flatnonzero(compute_present_mask(encoded, is_categorical=is_categorical[target]))
        _, codes, counts = np.unique(encoded[0][rows], return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return np.nan
        X = {str(index): column[rows] for index, column in enumerate(columns) if index != target}
        model = (RandomForestClassifier if is_categorical[target] else RandomForestRegressor)(
            20,
            min_samples_leaf=3,
            max_features=0.5,
            max_samples=min(len(rows), _MAX_ROWS_PER_TREE),
            categorical_features=[name for name in X if is_categorical[int(name)]],
            text_features=[name for name in X if int(name) in self._texts],
            n_jobs=self._n_jobs,
            random_state=self._seed,
        )
        if not is_categorical[target]:
            ranks = (counts.cumsum() - counts / 2)[codes]
            return model.fit(X, ranks).oob_score_
        # The least frequent categories are pooled into one class.
        labels = np.argsort(-counts, kind="stable").argsort().clip(max=_MAX_CLASSES)[codes]
        mode_accuracy = np.bincount(labels).max() / len(labels)
        return float((model.fit(X, labels).oob_score_ - mode_accuracy) / (1 - mode_accuracy))


def redundancy(
    X: Any,
    *,
    threshold: float = 0.8,
    max_rows: int | None = 10_000,
    categorical_features: CategoricalFeatures = "from_dtype",
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> RedundancyResult:
    """Find redundant (collinear) columns by hierarchical clustering of their correlations.

    Each pair is compared on the rows where both values are present. Numbers, dates and ordered
    categories use Spearman's correlation. Pairs with unordered categories use the correlation ratio
    or Cramér's V, corrected for chance.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
        A table of 2 to 5,000 columns.
    threshold : float, default=0.8
        The minimum mean absolute correlation at which clusters are merged, from 0 to 1.
    max_rows : int or None, default=10_000
        The maximum number of rows to use. A larger table is sampled.
    categorical_features : "from_dtype" or list, default="from_dtype"
        The columns to treat as categorical, as in `RandomForestRegressor`.
    n_jobs : int, optional
        The number of threads, as in `RandomForestRegressor`.
    random_state : int, RandomState or None, default=0
        The seed of the row sample, and of the forests for `predictability`.

    Returns
    -------
    RedundancyResult
        The correlations and clusters. `importance` accepts it as `feature_groups`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X = {"hours": [1, 2, 3, 4], "minutes": [60, 120, 180, 240], "age": [7, 2, 9, 4]}
    >>> hb.redundancy(X).clusters
    [['hours', 'minutes'], ['age']]
    """
    from scipy.cluster.hierarchy import linkage

    if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise_invalid_parameter("threshold", threshold, "a number from 0 to 1")
    schema, matrix = infer_schema(X, categorical_features, n_jobs)
    if not 2 <= len(schema) <= _MAX_COLUMNS:
        raise ValueError(f"X must have 2 to {_MAX_COLUMNS:,} columns, not {len(schema):,}")
    seed = resolve_seed(random_state)
    rows, notes = sample_rows(count_rows(matrix), max_rows, seed)
    features, first_features = split_features(matrix), schema.feature_offsets[:-1]
    sample = [take_feature_rows(features[index], rows) for index in first_features]
    category_counts = [schema.category_counts[index] for index in first_features]
    context = ExecutionContext(n_jobs, "auto", "Comparing columns")
    ranks = _core.RankedMatrix(sample, category_counts, context)
    correlation = _core.compute_associations(ranks, context)
    merges = linkage(1 - np.abs(correlation[np.triu_indices(len(schema), 1)]), "average")
    names = [column.name for column in schema]
    texts = {index: strings[rows] for index, strings in schema._read_texts(X, None).items()}
    if texts:
        notes += ("Correlations of text use its length. Its words only predict the other columns.",)
    return RedundancyResult(
        names, correlation, merges, threshold, sample, category_counts, texts, n_jobs, seed, notes
    )
