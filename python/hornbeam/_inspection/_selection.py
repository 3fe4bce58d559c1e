"""`select_features`, and its default method: cross-validated recursive feature elimination."""

from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._data._column import ColumnName
from .._metrics import compute_mean_and_stderr
from .._model._model_support import check_model_operation
from .._model._score_metrics._resolve import MetricOption, resolve_metric
from .._utils._execution import iterate_with_progress
from .._utils._formatting import format_count
from .._utils._random import resolve_seed
from .._utils._typing import Array, Codes, Floats
from .._utils._validation import check_option, check_optional_integer, raise_invalid_parameter
from ._boruta import MIN_ITERATIONS, BorutaResult, run_boruta
from ._column_groups import ColumnGroup, resolve_column_groups
from ._elimination import RecursiveElimination
from ._labeled_data import read_labeled_data
from ._model_input import get_feature_indices, sample_rows
from ._result import ColumnDict, TabularResult
from ._row_origins import RowsOption, find_row_groups, find_row_origins
from ._scoring import assign_row_folds
from ._wrappers._decorator import accept_wrappers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DROPPED_FRACTION = 0.2
_MAX_FIVE_FOLD_ROWS = 5_000
_MAX_AUC_DROP = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class FeatureSelectionResult(TabularResult):
    """The selected columns and the score of each elimination step, returned by `select_features`.

    Attributes
    ----------
    features : list
        The names of the selected columns, in the order of `X`.
    n_features : ndarray of shape (n_steps,)
        The number of columns that remain at each step.
    dropped : list of lists
        The names of the columns that each step drops.
    score, stderr : ndarray of shape (n_steps,)
        The cross-validated score of each step, and its standard error.
    metric : str
        The display name of the metric.
    notes : tuple of str
        Which rows were used, and how they were scored or sampled.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> hb.select_features(model, X, y).n_features
    array([4, 3, 2, 1])
    """

    features: list[ColumnName]
    n_features: Array
    dropped: list[list[ColumnName]]
    score: Floats
    stderr: Floats
    metric: str
    notes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return f"Selected {len(self.features):,} of {format_count(self.n_features[0], 'column')}"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each elimination step.

        Returns
        -------
        dict of str to array-like
            The columns "n_features", "score", "stderr", "chosen" and "dropped".

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> list(hb.select_features(model, X, y).to_dict())
        ['n_features', 'score', 'stderr', 'chosen', 'dropped']
        """
        return {
            "n_features": self.n_features,
            "score": self.score,
            "stderr": self.stderr,
            "chosen": self.n_features == len(self.features),
            "dropped": [", ".join(map(str, names)) for names in self.dropped],
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the score against the number of columns, and mark the selected step.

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
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.select_features(model, X, y).plot()
        """
        from .._plot._curves import mark_selection, plot_score_curve

        ax = plot_score_curve(ax, self.n_features, self.score, "columns", self.metric, self.title)
        return mark_selection(ax, self.n_features, self.score, self.stderr, len(self.features))


@accept_wrappers()
def select_features(
    model: Any,
    X: Any,
    y: Any,
    method: Literal["rfe", "boruta"] = "rfe",
    *,
    feature_groups: Any = None,
    metric: MetricOption = None,
    tolerance: float | None = None,
    n_iter: int | None = None,
    max_rows: int | None = 50_000,
    sample_weight: Any = None,
    offset: Any = None,
    rows: RowsOption = "auto",
    random_state: Any = 0,
) -> FeatureSelectionResult | BorutaResult:
    """Select columns by recursive feature elimination (RFE), or by Boruta.

    RFE finds a small subset that predicts as well as all columns. Each step refits the model and
    drops the 20% of columns with the lowest permutation importance.
    The elimination is repeated inside each fold, so no step is scored on rows that ranked its
    columns. A final elimination on all rows determines the selected columns.

    Boruta finds all columns that are more important than permuted copies of the columns, including
    redundant ones, at a family-wise error rate of 5%.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator with one output. Clones of it are refitted.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    X : table of shape (n_rows, n_columns)
        The rows to refit and score on.
    y : array-like of shape (n_rows,)
        The targets.
    method : {"rfe", "boruta"}, default="rfe"
        "boruta" fits clones of `model` if it is a bootstrapped forest, else random forests.
    feature_groups : list of lists, dict of lists or RedundancyResult, optional
        Groups of columns to select as one, as in `importance`. For "boruta", a group has the
        importance and the p-value of its most important column.
    metric : str or callable, optional
        The metric that scores each step or column, as in `importance`.
    tolerance : float, optional
        The smallest subset that scores within `tolerance` of the best is selected. The default is
        one standard error of their paired difference, and the selected step's score is then nested:
        each fold is scored at the size that the other folds select. If `metric` is also the
        default, a classifier's subset must have an AUC within 0.005 of that of all columns.
        Only "rfe" takes it.
    n_iter : int, optional
        The number of forests that "boruta" fits: at least 19, which is the default. The smallest
        possible p-value is `1 / (n_iter + 1)`.
    max_rows : int or None, default=50_000
        The maximum number of rows that rank or score a step. The refits use all rows, except
        for "boruta".
    sample_weight : array-like of shape (n_rows,), optional
        The weight of each row in the refits and in the metric.
    offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
        The offset of each row, which a boosted model requires if its `fit` had one. Only "rfe"
        takes it.
    rows : {"auto", "new", "train"}, default="auto"
        Whether `X` holds training rows, and so whether the `groups` passed to `fit` apply.
    random_state : int, RandomState or None, default=0
        The seed of the folds, the permutations and the row sample.

    Returns
    -------
    FeatureSelectionResult or BorutaResult
        The selected columns as `features`, with the score of each step or each column's p-value.

    References
    ----------
    I. Guyon, J. Weston, S. Barnhill and V. Vapnik, "Gene Selection for Cancer Classification using
    Support Vector Machines", Machine Learning 46, 2002.

    M. B. Kursa and W. R. Rudnicki, "Feature Selection with the Boruta Package", Journal of
    Statistical Software 36(11), 2010.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> "sepal width (cm)" in hb.select_features(model, X, y).features
    False
    """
    check_model_operation(model, "select_features")
    check_option("method", method, ("rfe", "boruta"))
    name, value = ("n_iter", n_iter) if method == "rfe" else ("tolerance", tolerance)
    if value is not None:
        raise_invalid_parameter(name, value, f"None if method={method!r}")
    if method == "boruta" and offset is not None:
        raise ValueError("method='boruta' fits forests, which take no offset; use method='rfe'")
    iteration_count = check_optional_integer("n_iter", n_iter, MIN_ITERATIONS) or MIN_ITERATIONS
    if not (tolerance is None or (isinstance(tolerance, Real) and tolerance >= 0)):
        raise_invalid_parameter("tolerance", tolerance, "None or a number of at least 0")
    data, seed = read_labeled_data(model, X, y, sample_weight, offset), resolve_seed(random_state)
    schema, bags = data.state.schema, data.state.bags
    # Every score comes from a refit, so the rows' origins matter only for their groups.
    has_groups = bags is not None and bags.groups is not None
    origins = find_row_origins(data, "new" if rows == "auto" and not has_groups else rows)
    groups = resolve_column_groups(schema, feature_groups)
    if method == "boruta":
        result = run_boruta(data, origins, metric, iteration_count, max_rows, seed)
        return _merge_boruta_groups(result, groups)
    sizes = [len(groups)]
    while sizes[-1] > 1:
        sizes.append(sizes[-1] - max(1, int(sizes[-1] * _DROPPED_FRACTION)))

    usable_rows = np.flatnonzero(data.weights > 0).astype(np.uint32)
    sample, sample_notes = sample_rows(len(usable_rows), max_rows, seed)
    scored_rows = usable_rows[sample]
    weights = data.weights[scored_rows] / data.weights[scored_rows].max()
    scoring = resolve_metric(
        metric,
        data.y[scored_rows],
        weights,
        data.classes,
        data.state.objective,
        data.positive_index,
    )
    fold_count = 5 if len(usable_rows) <= _MAX_FIVE_FOLD_ROWS else 3
    folds = assign_row_folds(data, usable_rows, find_row_groups(data, origins), fold_count, seed)
    features = [get_feature_indices(schema, group.columns) for group in groups]
    elimination = RecursiveElimination(features, origins, sizes, scoring, max_rows, seed)
    losses, aucs = np.empty((len(sizes), len(scored_rows))), np.zeros((fold_count, len(sizes)))
    scored_folds = np.unique(folds[sample]).tolist()
    for fold in iterate_with_progress(scored_folds, model._create_context("Cross-validating")):
        positions = np.flatnonzero(folds[sample] == fold)
        losses[:, positions], aucs[fold] = elimination.score_held_out_rows(
            data, usable_rows[folds == fold], scored_rows[positions]
        )
    means, stderrs = np.array([compute_mean_and_stderr(step, weights) for step in losses]).T
    if tolerance is not None:
        selected_step = np.flatnonzero(means <= means.min() + tolerance / scoring.scale)[-1]
    else:
        # A few discrete columns can gain in calibration what they lose in discrimination.
        auc_drops = (aucs[:, :1] - aucs).mean(axis=0)
        steps = np.flatnonzero((auc_drops <= _MAX_AUC_DROP) | (metric is not None))
        selected_step = _select_step(losses, weights, steps)
        if len(scored_folds) > 1:
            nested_losses = _select_nested_losses(losses, weights, steps, folds[sample])
            means[selected_step], stderrs[selected_step] = compute_mean_and_stderr(
                nested_losses, weights
            )

    subsets = [columns for columns, _ in elimination.iterate_steps(data)]
    names = [group.name for group in groups]
    note = (
        f"The score is {scoring.title} on {format_count(len(scored_rows), 'row')}, by "
        f"{folds.max() + 1}-fold cross-validation with the elimination repeated in each fold."
    )
    return FeatureSelectionResult(
        features=[names[index] for index in subsets[selected_step]],
        n_features=np.array(sizes),
        dropped=[
            [names[index] for index in sorted(set(previous) - set(current))]
            for previous, current in pairwise([subsets[0], *subsets])
        ],
        score=scoring.to_score(means),
        stderr=stderrs * scoring.scale,
        metric=scoring.title,
        notes=(note, *sample_notes),
    )


def _merge_boruta_groups(result: BorutaResult, groups: list[ColumnGroup]) -> BorutaResult:
    """The p-values are adjusted for all columns, so the smallest of a group is valid for it."""
    leaders = [max(group.columns, key=result.importance.item) for group in groups]
    return replace(
        result,
        columns=[group.name for group in groups],
        importance=result.importance[leaders],
        p_values=result.p_values[leaders],
    )


def _select_step(losses: Floats, weights: Floats, steps: Array) -> int:
    """Return the last of `steps` within one paired standard error of the best of them."""
    best = steps[np.average(losses[steps], axis=1, weights=weights).argmin()]
    differences, stderrs = np.transpose(
        [compute_mean_and_stderr(losses[step] - losses[best], weights) for step in steps]
    )
    return int(steps[differences <= stderrs][-1])


def _select_nested_losses(losses: Floats, weights: Floats, steps: Array, folds: Codes) -> Floats:
    """Return each row's loss at the step that the other folds select.

    The best of many noisy steps has an optimistic score, which this nesting removes.
    """
    nested_losses = np.empty(len(folds))
    for fold in np.unique(folds):
        is_held_out = folds == fold
        step = _select_step(losses[:, ~is_held_out], weights[~is_held_out], steps)
        nested_losses[is_held_out] = losses[step, is_held_out]
    return nested_losses
