"""All-relevant feature selection: Boruta's shadow features, with a max-statistic test.

Boruta's own binomial test treats the iterations as independent samples. They share one table, so it
confirms columns that are correlated with the target by chance. Here each iteration contributes one
draw of the largest shadow importance, and a column's p-value is its rank among those draws.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import hstack
from sklearn.base import clone

from .. import _core
from .._data._column import ColumnName
from .._data._matrix import FeatureMatrix, MixedFeatures, take_feature_rows, take_submatrix
from .._data._schema import EncodedTable, Schema
from .._estimators._bagging import BaseForest
from .._estimators._forest import RandomForestClassifier, RandomForestRegressor
from .._model._score_metrics._resolve import MetricOption
from .._utils._execution import iterate_with_progress
from .._utils._formatting import format_count
from .._utils._typing import Codes, Floats
from ._importance import describe_measure
from ._labeled_data import LabeledData
from ._model_input import get_fitted_state, sample_rows
from ._repredict import compute_permutation_increases
from ._result import ColumnDict, TabularResult
from ._row_origins import RowOrigins, find_row_groups
from ._scorer import ScoredFold, Scorer
from ._significance import FAMILY_ERROR_RATE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The minimum iteration count for which a p-value can reach `FAMILY_ERROR_RATE`.
MIN_ITERATIONS = 19
_TRIAL_PARAMS = {"oob_score": False, "keep_quantiles": False, "warm_start": False, "verbose": 0}


@dataclass(frozen=True, eq=False, repr=False)
class BorutaResult(TabularResult):
    """The relevant columns and their p-values, returned by `select_features(method="boruta")`.

    Attributes
    ----------
    columns : list
        The names of all columns, in the order of `X`.
    importance : ndarray of shape (n_columns,)
        Each column's permutation importance, averaged over the iterations.
    p_values : ndarray of shape (n_columns,)
        Each column's p-value, which is adjusted for testing all columns.
    shadow_importance : ndarray of shape (n_iterations,)
        The largest importance of a permuted copy in each iteration.
    measure : str
        A description of the quantity in `importance`.
    notes : tuple of str
        Which rows and which forest were used.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> hb.select_features(model, X, y, method="boruta").p_values.shape
    (4,)
    """

    columns: list[ColumnName]
    importance: Floats
    p_values: Floats
    shadow_importance: Floats
    measure: str
    notes: tuple[str, ...] = ()

    @property
    def features(self) -> list[ColumnName]:
        """The names of the columns whose p-value is at most 0.05, in the order of `X`."""
        return list(compress(self.columns, self.p_values <= FAMILY_ERROR_RATE))

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return f"Selected {len(self.features):,} of {format_count(len(self.columns), 'column')}"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each column in decreasing order of importance.

        Returns
        -------
        dict of str to array-like
            The columns "feature", "importance", "p_value" and "chosen".

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x, x % 2] for x in range(50)], range(50)
        >>> model = hb.RandomForestRegressor(10, random_state=0).fit(X, y)
        >>> list(hb.select_features(model, X, y, method="boruta").to_dict())
        ['feature', 'importance', 'p_value', 'chosen']
        """
        order = np.argsort(-self.importance, kind="stable")
        return {
            "feature": [self.columns[index] for index in order],
            "importance": self.importance[order],
            "p_value": self.p_values[order],
            "chosen": self.p_values[order] <= FAMILY_ERROR_RATE,
        }

    def plot(self, ax: Axes | None = None, *, max_features: int = 20) -> Axes:
        """Plot the largest importances as bars, and the importance that selection requires.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        max_features : int, default=20
            The maximum number of columns to plot.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x, x % 2] for x in range(50)], range(50)
        >>> model = hb.RandomForestRegressor(10, random_state=0).fit(X, y)
        >>> ax = hb.select_features(model, X, y, method="boruta").plot()
        """
        from .._plot._bars import plot_ranked_bars
        from .._plot._palette import ORANGE

        table = self.to_dict()
        names, values = list(table["feature"]), np.asarray(table["importance"])
        ax = plot_ranked_bars(ax, names, values, None, self.measure, max_features)
        rank = int(FAMILY_ERROR_RATE * (len(self.shadow_importance) + 1))
        ax.axvline(np.sort(self.shadow_importance)[-rank], color=ORANGE, ls="--", lw=1)
        return ax


def run_boruta(
    data: LabeledData,
    origins: RowOrigins,
    option: MetricOption,
    iteration_count: int,
    max_rows: int | None,
    seed: int,
) -> BorutaResult:
    """Fit a forest on the columns and on row-permuted copies of them, `iteration_count` times."""
    schema, usable_rows = data.state.schema, np.flatnonzero(data.weights > 0).astype(np.uint32)
    sample, sample_notes = sample_rows(len(usable_rows), max_rows, seed)
    rows, groups = usable_rows[sample], find_row_groups(data, origins)
    groups = None if groups is None else groups[rows]
    if isinstance(data.matrix, np.ndarray):
        matrix: FeatureMatrix = data.matrix[rows]
    else:
        matrix = take_submatrix(data.matrix, range(data.state.ensemble.n_features), rows)
    encoders = {index + len(schema): encoder for index, encoder in schema._encoders.items()}
    doubled_schema = Schema(2 * len(schema), None, schema._encoders | encoders)
    forest, rng = _create_forest(data), np.random.default_rng(seed)
    labels = data.y[rows] if data.classes is None else data.classes[data.y[rows]]
    offsets, positions = doubled_schema.feature_offsets, np.arange(len(rows), dtype=np.uint32)
    importances = np.zeros((iteration_count, 2 * len(schema)))
    context = data.model._create_context("Testing columns")
    ranks = _core.RankedMatrix(
        _append_shadows(matrix, positions), doubled_schema.category_counts, context
    )
    trial = replace(data, y=data.y[rows], weights=data.weights[rows], offsets=None)
    for importance in iterate_with_progress(list(importances), context):
        # One permutation for all columns keeps their correlations, and so their joint null.
        shadow_rows = _draw_shadow_rows(positions if groups is None else groups, rng)
        doubled = _append_shadows(matrix, shadow_rows)
        forest.random_state = int(rng.integers(2**31))
        table = EncodedTable(doubled_schema, doubled)
        dataset = forest._read_dataset(table, labels, trial.weights, groups)
        if reordered := ranks.reorder_features(doubled, offsets[len(schema)], shadow_rows):
            dataset.set_ranked_matrix(reordered)
        forest._fit_dataset(dataset)
        scorer = _score_out_of_bag(replace(trial, matrix=doubled), forest, positions)
        metric = scorer.choose_metric(option)
        used = np.flatnonzero(forest.feature_importances_)
        features = [list(range(offsets[index], offsets[index + 1])) for index in used]
        if features:
            options = features, 1, forest.random_state
            importance[used], _ = compute_permutation_increases(scorer, metric, *options)
    means = importances[:, : len(schema)].mean(axis=0)
    shadow_maxima = importances[:, len(schema) :].max(axis=1).clip(0)
    note = (
        f"Each p-value is adjusted for all columns. They come from {iteration_count:,} fits of "
        f"{type(forest).__name__} on {format_count(len(rows), 'row')} with permuted copies."
    )
    return BorutaResult(
        columns=[column.name for column in schema],
        importance=means,
        p_values=(1 + (shadow_maxima >= means[:, None]).sum(axis=1)) / (1 + iteration_count),
        shadow_importance=shadow_maxima,
        measure=describe_measure(metric, "permuted"),
        notes=(note, *sample_notes),
    )


def _create_forest(data: LabeledData) -> Any:
    """Return a clone of the model if it is a forest with out-of-bag rows, else a default forest."""
    model: Any = data.model
    if isinstance(model, BaseForest) and data.state.create_oob_sampler() is not None:
        # A constraint would favor the real columns over their copies.
        forest = clone(model).set_params(monotonic_cst=None)
        if isinstance(forest.max_features, int):
            forest.max_features *= 2
    else:
        forest_class = RandomForestRegressor if data.classes is None else RandomForestClassifier
        forest = forest_class(n_jobs=model.n_jobs, min_samples_leaf=3)
        forest.max_features = "sqrt"
    params = forest.get_params()
    return forest.set_params(
        **{key: value for key, value in _TRIAL_PARAMS.items() if key in params}
    )


def _draw_shadow_rows(groups: Codes, rng: np.random.Generator) -> Codes:
    """Permute whole groups, so that a copy is as likely to correlate by chance as its column.

    Each row gets a random row of its group's replacement, which is reused if it is smaller.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    starts, ranks = sizes.cumsum() - sizes, np.empty(len(codes), np.intp)
    targets, sources = (np.lexsort((rng.random(len(codes)), codes)) for _ in range(2))
    ranks[targets] = np.arange(len(codes)) - starts[codes[targets]]
    replacements = rng.permutation(len(sizes))[codes]
    return np.asarray(sources[starts[replacements] + ranks % sizes[replacements]], np.uint32)


def _append_shadows(matrix: Any, order: Codes) -> FeatureMatrix:
    if isinstance(matrix, np.ndarray):
        return np.hstack([matrix, matrix[order]])
    if not isinstance(matrix, MixedFeatures):
        return [*matrix, *(take_feature_rows(feature, order) for feature in matrix)]
    shadows, count = matrix.take_rows(order), matrix.n_features
    dense = matrix.dense | {index + count: feature for index, feature in shadows.dense.items()}
    tokens = hstack([matrix.to_token_csr(), shadows.to_token_csr()])
    return MixedFeatures.from_csr(dense, tokens, 2 * count)


def _score_out_of_bag(data: LabeledData, forest: Any, rows: Codes) -> Scorer:
    """Return the scorer of a `forest` that was fitted on `data`, whose row indices are `rows`."""
    state = get_fitted_state(forest)
    assert state.bags is not None
    selection = _core.RowSelection(state.ensemble, data.matrix).with_in_bag_masks(
        state.bags.create_sampler(), rows, forest._create_context("")
    )
    folds = [ScoredFold(state, selection, rows)]
    return Scorer(replace(data, model=forest, state=state), RowOrigins(rows), rows, folds, ())
