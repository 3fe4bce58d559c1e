"""Permutation, drop-column, impurity and SHAP importance."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._data._column import ColumnName
from .._data._matrix import count_rows
from .._metrics import Metric, compute_mean_and_stderr
from .._model._score_metrics._resolve import MetricOption
from .._utils._execution import iterate_with_progress
from .._utils._random import resolve_seed
from .._utils._typing import Array, Floats
from .._utils._validation import check_option, is_auto, is_integer, raise_invalid_parameter
from ._column_groups import ColumnGroup, resolve_column_groups
from ._explain import compute_contributions
from ._kind_importance import compute_loss_increases, create_permutation_loss
from ._labeled_data import LabeledData, read_labeled_data
from ._model_input import get_feature_indices, get_fitted_state, sample_rows
from ._outputs import RESPONSE_SCALES, describe_scale, get_additive_scale
from ._repredict import compute_permutation_increases
from ._result import ColumnDict, TabularResult
from ._row_origins import RowsOption, find_row_origins
from ._scoring import score_out_of_sample, score_refit
from ._significance import FAMILY_ERROR_RATE, find_significant
from ._wrappers._decorator import accept_wrappers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEFAULT_MAX_ROWS = {"permutation": 50_000, "drop_column": None, "impurity": None, "shap": 512}
_MAX_KIND_ROWS = 10_000
_MAX_REPEATS = 1000
_MAX_LISTED_NAMES = 10


@dataclass(frozen=True, eq=False, repr=False)
class ImportanceResult(TabularResult):
    """Feature importances in decreasing order, returned by `importance`.

    Attributes
    ----------
    feature : list
        The names of the columns or groups.
    importance : ndarray of shape (n_features,)
        Their importances.
    stderr : ndarray of shape (n_features,)
        The standard error of each importance; NaN for `method="impurity"`.
    measure : str
        A description of the quantity in `importance`.
    notes : tuple of str
        Which rows were used, and how they were scored or sampled.
    significant : ndarray of bool of shape (n_features,) or None
        Whether each importance exceeds 0 in a one-sided t-test with Holm's correction, at a
        family-wise error rate of 5%. `None` for "impurity" and "shap", which are also positive for
        noise.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> result = hb.importance(model, X, y)
    >>> result.measure
    'increase in Brier score when permuted'
    """

    feature: list[ColumnName]
    importance: Floats
    stderr: Floats
    measure: str
    notes: tuple[str, ...] = ()
    significant: Array | None = None

    @property
    def significant_features(self) -> list[ColumnName] | None:
        """The names that `significant` selects, in decreasing order of importance."""
        if self.significant is None:
            return None
        return list(compress(self.feature, self.significant))

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return f"Importance: {self.measure}"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each column or group.

        Returns
        -------
        dict of str to array-like
            The columns "feature", "importance" and "stderr".

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> list(hb.importance(model, X, y).to_dict())
        ['feature', 'importance', 'stderr']
        """
        return {"feature": self.feature, "importance": self.importance, "stderr": self.stderr}

    def plot(self, ax: Axes | None = None, *, max_features: int = 20) -> Axes:
        """Plot the largest importances as bars, with error bars of one standard error.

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
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.importance(model, X, y).plot(max_features=3)
        """
        from .._plot._bars import plot_ranked_bars

        return plot_ranked_bars(
            ax, self.feature, self.importance, self.stderr, self.measure, max_features
        )


@accept_wrappers()
def importance(
    model: Any,
    X: Any = None,
    y: Any = None,
    method: Literal["permutation", "drop_column", "impurity", "shap"] = "permutation",
    feature_groups: Any = None,
    *,
    metric: MetricOption = None,
    n_repeats: int = 5,
    max_rows: int | Literal["auto"] | None = "auto",
    sample_weight: Any = None,
    offset: Any = None,
    rows: RowsOption = "auto",
    random_state: Any = 0,
) -> ImportanceResult:
    """Compute permutation, drop-column, impurity or SHAP feature importance.

    Permutation and drop-column importance are scored out of sample, as in `evaluate`.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator. "permutation" and "drop_column" require one output.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    X : table of shape (n_rows, n_columns), optional
        Training rows, new rows, or both. Required unless `method="impurity"`.
    y : array-like of shape (n_rows,), optional
        The targets. Required for "permutation" and "drop_column".
    method : {"permutation", "drop_column", "impurity", "shap"}, default="permutation"
        "permutation" and "drop_column" measure how much `metric` worsens when a column is permuted,
        or when the model is refitted on `X` without it. "impurity" is the mean decrease in impurity
        (MDI), as in `feature_importances_`. "shap" is the mean absolute TreeSHAP value.
    feature_groups : list of lists, dict of lists or RedundancyResult, optional
        Groups of columns to treat as one. Groups may overlap. Other columns are scored separately.
    metric : str or callable, optional
        "r2" (the default), "mse", "rmse" or "mae" for a regressor; "brier" (the default),
        "accuracy", "balanced_accuracy", "log_loss", "auc", "average_precision", "precision",
        "recall" or "f1" for a classifier; a function `(y_true, y_pred)` or a scikit-learn scorer.
        A boosted regressor defaults to the metric of its loss.
    n_repeats : int, default=5
        The number of permutations of each column, at most 1,000.
    max_rows : int, None or "auto", default="auto"
        The maximum number of rows to score. "auto" is 50,000 for "permutation", 512 for "shap" and
        all rows for "drop_column". Survival and causal forests permute 10,000.
    sample_weight : array-like of shape (n_rows,), optional
        The weight of each row in the metric. Not supported for "shap".
    offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
        The offset of each row, which a boosted model requires if its `fit` had one.
    rows : {"auto", "new", "train"}, default="auto"
        Whether `X` holds training rows, as in `evaluate`.
    random_state : int, RandomState or None, default=0
        The seed of the permutations and of the row sample.

    Returns
    -------
    ImportanceResult
        The importances in decreasing order, with standard errors.

    References
    ----------
    L. Breiman, "Random Forests", Machine Learning 45(1), 2001.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> groups = {"petal": ["petal length (cm)", "petal width (cm)"]}
    >>> hb.importance(model, X, y, feature_groups=groups).feature[0]
    'petal'
    """
    check_option("method", method, _DEFAULT_MAX_ROWS)
    if X is None and method != "impurity":
        raise ValueError(f"method={method!r} requires X, but X is None")
    if not (is_integer(n_repeats) and 1 <= n_repeats <= _MAX_REPEATS):
        raise_invalid_parameter("n_repeats", n_repeats, f"an integer from 1 to {_MAX_REPEATS:,}")
    state = get_fitted_state(model, "importance")
    schema = state.schema
    groups, seed = resolve_column_groups(schema, feature_groups), resolve_seed(random_state)
    row_limit: Any = _DEFAULT_MAX_ROWS[method] if is_auto(max_rows) else max_rows
    if method == "impurity":
        fractions = model.feature_importances_
        values = np.array([fractions[group.columns].sum() for group in groups])
        return _rank_groups(groups, values, values * np.nan, "fraction of impurity decrease", ())
    if method == "shap":
        return _compute_shap_importance(model, X, groups, row_limit, seed, sample_weight)
    features = [get_feature_indices(schema, group.columns) for group in groups]
    if (kind := state.kind) is not None:
        if method == "drop_column" or metric is not None or offset is not None:
            kind.raise_unsupported("importance with method='drop_column', metric or offset")
        row_limit = _MAX_KIND_ROWS if is_auto(max_rows) else max_rows
        loss = create_permutation_loss(
            kind, model, X, y, sample_weight, rows=rows, max_rows=row_limit, seed=seed
        )
        results = *compute_loss_increases(loss, features, n_repeats, seed), loss.measure, loss.notes
        if loss.is_testable:
            return rank_and_test(groups, *results, loss.scorer.sample_size)
        return _rank_groups(groups, *results)
    data = read_labeled_data(model, X, y, sample_weight, offset)
    if method == "drop_column":
        return _compute_drop_column_importance(data, groups, metric, rows, row_limit, seed)
    scorer = score_out_of_sample(data, rows, row_limit, seed)
    scoring = scorer.choose_metric(metric)
    values, stderrs = compute_permutation_increases(scorer, scoring, features, n_repeats, seed)
    measure = describe_measure(scoring, "permuted")
    sample_size = min(scorer.sample_size, scoring.max_sample_size)
    return rank_and_test(groups, values, stderrs, measure, scorer.notes, sample_size)


def describe_measure(metric: Metric, operation: str) -> str:
    direction = "decrease" if metric.higher_is_better else "increase"
    return f"{direction} in {metric.title} when {operation}"


def rank_and_test(
    groups: list[ColumnGroup],
    values: Floats,
    stderrs: Floats,
    measure: str,
    notes: tuple[str, ...],
    sample_size: float,
) -> ImportanceResult:
    """Rank loss increases, and mark those that are significant."""
    result = _rank_groups(groups, values, stderrs, measure, notes)
    significant = find_significant(result.importance, result.stderr, sample_size)
    names = [str(name) for name in compress(result.feature, significant)]
    name_list = ", ".join(names[:_MAX_LISTED_NAMES]) or "none"
    if len(names) > _MAX_LISTED_NAMES:
        name_list += f" and {len(names) - _MAX_LISTED_NAMES:,} more"
    note = f"Significant at a family-wise error rate of {FAMILY_ERROR_RATE:.0%}: {name_list}."
    return replace(result, significant=significant, notes=(*notes, note))


def _rank_groups(
    groups: list[ColumnGroup], values: Floats, stderrs: Floats, measure: str, notes: tuple[str, ...]
) -> ImportanceResult:
    order = np.argsort(-values, kind="stable")
    names = [groups[index].name for index in order]
    return ImportanceResult(names, values[order], stderrs[order], measure, notes)


def _compute_shap_importance(
    model: Any,
    X: Any,
    groups: list[ColumnGroup],
    max_rows: int | None,
    seed: int,
    sample_weight: Any,
) -> ImportanceResult:
    state = get_fitted_state(model, "importance")
    if sample_weight is not None:
        raise ValueError("method='shap' does not support sample_weight")
    matrix = state.schema.encode_table(X, model)
    rows, notes = sample_rows(count_rows(matrix), max_rows, seed)
    context, weights = model._create_context("Explaining"), np.ones(len(rows))
    _, values, _ = compute_contributions(state, matrix, rows, True, context)
    magnitudes = [np.abs(values[:, group.columns].sum(axis=1)).mean(axis=1) for group in groups]
    means, stderrs = np.transpose([compute_mean_and_stderr(each, weights) for each in magnitudes])
    if (scale := get_additive_scale(state)) not in RESPONSE_SCALES:
        notes += (f"The values are in {describe_scale(scale)}.",)
    return _rank_groups(groups, means, stderrs, "mean absolute SHAP value", notes)


def _compute_drop_column_importance(
    data: LabeledData,
    groups: list[ColumnGroup],
    option: MetricOption,
    rows: RowsOption,
    max_rows: int | None,
    seed: int,
) -> ImportanceResult:
    schema, origins = data.state.schema, find_row_origins(data, rows)
    scorer = score_refit(data, range(data.state.ensemble.n_features), origins, max_rows, seed)
    metric = scorer.choose_metric(option)
    full_losses, increases = scorer.compute_losses(metric), []
    for group in iterate_with_progress(groups, data.model._create_context("Refitting")):
        columns = (index for index in range(len(schema)) if index not in group.columns)
        if features := get_feature_indices(schema, columns):
            losses = score_refit(data, features, origins, max_rows, seed).compute_losses(metric)
        else:
            losses = metric.compute_losses(scorer.y, scorer.predict_constant())
        increases.append(scorer.average_differences(losses - full_losses))
    values, stderrs = np.array(increases).T * metric.scale
    measure = describe_measure(metric, "dropped")
    sample_size = min(scorer.sample_size, metric.max_sample_size)
    return rank_and_test(groups, values, stderrs, measure, scorer.notes, sample_size)
