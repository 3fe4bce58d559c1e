"""Compares baseline models, from a constant to AutoEnsemble, on a holdout set."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_limits

from .._data._duplicates import find_duplicate_groups
from .._data._folds import select_holdout
from .._data._indexing import count_container_rows, take_rows
from .._data._matrix import FeatureMatrix, count_rows
from .._data._rare_categories import mask_rare_categories
from .._data._schema_inference import CategoricalFeatures, infer_schema
from .._data._targets import convert_regression_targets, encode_labels
from .._data._task import require_task
from .._estimators._base_decision_tree import BaseDecisionTree
from .._estimators._decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from .._estimators._gradient_boosting import (
    BaseGradientBoosting,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from .._estimators._one_rule import OneRClassifier
from .._inspection._result import ColumnDict, TabularResult
from .._metrics import compute_mean_and_stderr
from .._model._score_metrics._resolve import MetricOption, resolve_metric
from .._preprocessing._table_encoder import TableEncoder
from .._preprocessing._time_split import time_split
from .._utils import _validation
from .._utils._execution import ExecutionContext, iterate_with_progress
from .._utils._formatting import format_count
from .._utils._random import resolve_seed
from .._utils._typing import Array, Floats
from ._auto_forest import AutoForestClassifier, AutoForestRegressor, BaseAutoForest
from ._ensemble._estimators import AutoEnsembleClassifier, AutoEnsembleRegressor, BaseAutoEnsemble

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AVERAGED_MODEL_COUNT = 2
_MAX_ONE_HOT_CATEGORIES = 30
# The linear model and the MLP need a dense matrix, so they are fitted on a sample of this size.
_MAX_DENSE_VALUES = 20_000_000
_MAX_DENSE_ROWS = 50_000
_BATCH_ROWS = 2_000


@dataclass(frozen=True, eq=False, repr=False)
class BaselinesResult(TabularResult):
    """The result of `baselines`: each model's holdout score and fit time.

    Attributes
    ----------
    model : list of str
        The model names. The last is "average", the mean prediction of the best two.
    score : ndarray of shape (n_models,)
        The value of `metric` on the holdout rows.
    stderr : ndarray of shape (n_models,)
        The standard error of each score.
    seconds : ndarray of shape (n_models,)
        The duration of each fit.
    metric : str
        The name of the metric.
    estimators : dict
        The fitted models by name. Classifiers predict indices into `classes`.
    classes : ndarray or None
        The class labels; `None` for regression.
    notes : tuple of str
        Remarks that are printed below the table.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[x] for x in range(60)], [x + 0.5 for x in range(60)]
    >>> result = hb.baselines(X, y)
    >>> result.model[:-1]
    ['constant', 'OneR', 'tree', 'linear', 'neural net', 'forest', 'boosting', 'ensemble']
    """

    model: list[str]
    score: Floats
    stderr: Floats
    seconds: Floats
    metric: str
    estimators: dict[str, Any]
    classes: Array | None
    notes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """The name of the metric, in one line."""
        return f"Baselines, by held-out {self.metric}"

    def to_dict(self) -> ColumnDict:
        """Return the comparison as columns.

        Returns
        -------
        dict
            The columns "model", "score", "stderr" and "seconds".

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x] for x in range(60)], [x + 0.5 for x in range(60)]
        >>> result = hb.baselines(X, y)
        >>> list(result.to_dict())
        ['model', 'score', 'stderr', 'seconds']
        """
        return {name: getattr(self, name) for name in ("model", "score", "stderr", "seconds")}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot each model's score as a bar, with an error bar of one standard error.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes with the chart.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x] for x in range(60)], [x + 0.5 for x in range(60)]
        >>> result = hb.baselines(X, y)
        >>> len(result.plot().patches)
        9
        """
        from .._plot._bars import plot_ranked_bars

        pairs = zip(self.model, self.seconds, strict=True)
        names = [f"{name} ({seconds:.2f} s)" for name, seconds in pairs]
        return plot_ranked_bars(ax, names, self.score, self.stderr, self.metric, len(names))


def baselines(
    X: Any,
    y: Any,
    *,
    task: str = "auto",
    by: Any = None,
    n_valid: float = 0.2,
    metric: MetricOption = None,
    categorical_features: CategoricalFeatures = "from_dtype",
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> BaselinesResult:
    """Compare baseline models, from a constant to gradient boosting, on a holdout set.

    The models are a constant, OneR, a decision tree, a linear model, a neural network, AutoForest,
    gradient boosting, AutoEnsemble, and the average of the best two.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
        The features, in any form that an estimator's `fit` accepts.
    y : array-like of shape (n_rows,)
        The targets.
    task : {"auto", "regression", "classification"}, default="auto"
        "auto" selects classification for strings, booleans, and integers with at most 10 distinct
        values. It raises an error for integers that could also be counts.
    by : str, int or array-like, optional
        The time column or each row's time, as for `time_split`. The latest rows are then held out
        instead of random rows.
    n_valid : int or float, default=0.2
        The count or fraction of rows to hold out. A random holdout is stratified by class and keeps
        duplicate rows together, so its size can differ slightly.
    metric : str or callable, optional
        "r2" (default), "mse" or "mae" for regression; "brier" (default), "accuracy", "log_loss",
        "auc" or "average_precision" for classification; a function `(y_true, y_pred)` or a
        scikit-learn scorer.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        The columns to treat as categorical, as for a forest.
    n_jobs : int, optional
        The number of threads for hornbeam's models, as for a forest.
    random_state : int, RandomState or None, default=0
        The seed of the holdout and of the models.

    Returns
    -------
    BaselinesResult
        Each model's score, standard error and fit time, and the fitted models.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[x] for x in range(60)], [x + 0.5 for x in range(60)]
    >>> result = hb.baselines(X, y)
    >>> bool(result.score[result.model.index("linear")] > 0.99)
    True
    """
    classes, targets = _read_target(y, task)
    seed, n_classes = (
        resolve_seed(random_state),
        None if classes is None else len(classes),
    )
    if by is None:
        _, features = infer_schema(X, categorical_features, n_jobs)
        is_held_out = _select_random_holdout(features, targets, classes is not None, n_valid, seed)
        train, valid = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        X_train, X_valid = take_rows(X, train), take_rows(X, valid)
        y_train, y_valid = targets[train], targets[valid]
        del features
    else:
        X_train, X_valid, y_train, y_valid = time_split(X, targets, by=by, n_valid=n_valid)
    weights = np.ones(len(y_valid))
    reported_metric = resolve_metric(metric, y_valid, weights, classes)
    if classes is not None and len(np.unique(y_train)) < 2:
        raise ValueError("y has only one class in the training rows; baselines needs at least two")
    n_train, common_params = (
        len(y_train),
        {"categorical_features": categorical_features, "n_jobs": n_jobs},
    )
    holdout_kind = "the latest" if by is not None else "a random"
    notes = [
        f"Fitted on {format_count(n_train, 'row')}, "
        f"and scored on {holdout_kind} {len(y_valid):,} others."
    ]
    trees = _create_tree_models(classes is not None, n_train, seed, common_params)
    dense, sample = _create_dense_models(
        X_train, y_train, classes is not None, seed, categorical_features
    )
    if len(sample) < n_train:
        notes.append(
            f"The linear model and the neural net were fitted on {len(sample):,} of the rows."
        )
    models = dict([*list(trees.items())[:3], *dense.items(), *list(trees.items())[3:]])
    predictions, seconds = {}, {}
    for name in iterate_with_progress(
        list(models), ExecutionContext(n_jobs, "auto", "Fitting baselines")
    ):
        rows = (
            (take_rows(X_train, sample), y_train[sample]) if name in dense else (X_train, y_train)
        )
        start = perf_counter()
        _fit_model(models[name], *rows)
        seconds[name] = perf_counter() - start
        predictions[name] = _predict_in_batches(models[name], X_valid, n_classes)

    # Accuracy cannot tell a useful model from a constant when a class is rare.
    ranking_metric = resolve_metric(
        None if metric == "accuracy" else metric, y_valid, weights, classes
    )
    mean_losses = {
        name: ranking_metric.compute_mean_loss(y_valid, predictions[name], weights)
        for name in models
    }
    best = sorted(models, key=mean_losses.__getitem__)[:_AVERAGED_MODEL_COUNT]
    predictions["average"] = np.mean([predictions[name] for name in best], axis=0)
    seconds["average"] = sum(seconds[name] for name in best)
    notes.append(f"The average is of the best two on these same rows: {' and '.join(best)}.")
    losses, stderrs = np.array(
        [
            compute_mean_and_stderr(reported_metric.compute_losses(y_valid, values), weights)
            for values in predictions.values()
        ]
    ).T
    return BaselinesResult(
        model=list(predictions),
        score=reported_metric.to_score(losses),
        stderr=stderrs * reported_metric.scale,
        seconds=np.array(list(seconds.values())),
        metric=reported_metric.title,
        estimators=models,
        classes=classes,
        notes=tuple(notes),
    )


def _select_random_holdout(
    features: FeatureMatrix, y: Array, is_classification: bool, n_valid: Any, seed: int
) -> Array:
    """Return a mask of about `n_valid` rows, stratified by class, with duplicate rows together."""
    row_count = count_rows(features)
    if len(y) != row_count:
        raise ValueError(f"X has {row_count} rows, but y has {len(y)}")
    fraction = n_valid / row_count if _validation.is_integer(n_valid) else n_valid
    if not (_validation.is_float(fraction) and 0 < fraction < 1):
        expected = f"a count or fraction of the {row_count} rows that leaves both splits non-empty"
        _validation.raise_invalid_parameter("n_valid", n_valid, expected)
    groups = find_duplicate_groups(features, y)
    labels = y if is_classification else None
    return select_holdout(row_count, fraction, labels=labels, groups=groups, seed=seed)


def _fit_model(model: Any, X: Any, y: Array) -> None:
    if isinstance(model, BaseDecisionTree):
        # A single tree would overfit the rare categories.
        dataset = model._read_dataset(X, y, None, None)
        mask_rare_categories(dataset, "auto")
        model._fit_dataset(dataset)
    elif isinstance(model, BaseGradientBoosting | BaseAutoForest | BaseAutoEnsemble):
        model.fit(X, y)
    else:
        # The MLP's matrices are so small that BLAS threading only adds overhead.
        ignore_convergence = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
        with ignore_convergence, threadpool_limits(1):
            # scikit-learn's MLP turns a KeyboardInterrupt into this warning, and returns.
            warnings.filterwarnings("error", "Training interrupted by user")
            try:
                model.fit(X, y)
            except UserWarning as warning:
                if isinstance(warning.__context__, KeyboardInterrupt):
                    raise KeyboardInterrupt from None
                raise


def _read_target(y: Any, task: str) -> tuple[Array | None, Array]:
    _validation.check_option("task", task, ("auto", "regression", "classification"))
    if task == "auto":
        task, _ = require_task(y)
    return (None, convert_regression_targets(y)) if task == "regression" else encode_labels(y)


def _create_tree_models(
    is_classification: bool, n_rows: int, seed: int, common_params: dict[str, Any]
) -> dict[str, Any]:
    seeded_params: dict[str, Any] = common_params | {"random_state": seed}
    # A fully grown tree would overfit, and be an unfairly weak baseline.
    leaf_params: dict[str, Any] = {"min_samples_leaf": max(1, round(n_rows**0.5 / 8))}
    if is_classification:
        return {
            "constant": DummyClassifier(),
            "OneR": OneRClassifier(**common_params),
            "tree": DecisionTreeClassifier(**leaf_params, **seeded_params),
            "forest": AutoForestClassifier(**seeded_params),
            "boosting": GradientBoostingClassifier(**seeded_params),
            "ensemble": AutoEnsembleClassifier(**seeded_params),
        }
    return {
        "constant": DummyRegressor(),
        "OneR": DecisionTreeRegressor(max_depth=1, **leaf_params, **seeded_params),
        "tree": DecisionTreeRegressor(**leaf_params, **seeded_params),
        "forest": AutoForestRegressor(**seeded_params),
        "boosting": GradientBoostingRegressor(**seeded_params),
        "ensemble": AutoEnsembleRegressor(**seeded_params),
    }


def _create_dense_models(
    X: Any, y: Array, is_classification: bool, seed: int, categorical_features: CategoricalFeatures
) -> tuple[dict[str, Any], Array]:
    """Return the linear model and the MLP, and the indices of their training rows."""

    def create_encoder() -> TableEncoder:
        return TableEncoder(
            _MAX_ONE_HOT_CATEGORIES + 1,
            _MAX_ONE_HOT_CATEGORIES,
            categorical_features=categorical_features,
        )

    def create_pipeline(model: Any) -> Any:
        # Infinities and extreme outliers would dominate the scaling or the predictions.
        clip_infinite, clip_outliers = (
            FunctionTransformer(_clip_infinite),
            FunctionTransformer(_clip_outliers),
        )
        pipeline = make_pipeline(
            create_encoder(), clip_infinite, StandardScaler(), clip_outliers, model
        )
        if is_classification:
            return pipeline
        return TransformedTargetRegressor(
            pipeline, transformer=StandardScaler(), check_inverse=False
        )

    order = np.random.default_rng(seed).permutation(len(y))
    width = len(create_encoder().fit(take_rows(X, order[:_BATCH_ROWS])).get_feature_names_out())
    sample = order[: min(_MAX_DENSE_ROWS, max(100, _MAX_DENSE_VALUES // width))]
    if is_classification:  # Include at least one row of each class.
        sample = np.union1d(sample, np.unique(y, return_index=True)[1])
    counts = (
        np.unique(y[sample], return_counts=True)[1]
        if is_classification
        else np.array([len(sample)])
    )
    # Early stopping holds out 10% of each class, so it needs enough rows.
    early_stopping = bool(counts.min() >= 10 and len(sample) >= 1000)
    mlp_class: Callable[..., Any] = MLPClassifier if is_classification else MLPRegressor
    options = {"learning_rate_init": 0.003, "n_iter_no_change": 5, "random_state": seed % 2**32}
    models = {
        "linear": create_pipeline(
            LogisticRegression(max_iter=300) if is_classification else Ridge()
        ),
        "neural net": create_pipeline(
            mlp_class(hidden_layer_sizes=(64,), early_stopping=early_stopping, **options)
        ),
    }
    return models, np.sort(sample)


def _clip_infinite(matrix: Floats) -> Floats:
    return matrix.clip(-1e100, 1e100)


def _clip_outliers(scaled: Floats) -> Floats:
    return scaled.clip(-10, 10)


def _predict_in_batches(model: Any, X: Any, n_classes: int | None) -> Floats:
    """Return `(n_rows, n_outputs)` predictions, in batches since some models densify `X`."""
    n_rows = count_container_rows(X)
    predicted = np.zeros((n_rows, n_classes or 1))
    for rows in np.array_split(np.arange(n_rows), 1 + n_rows // _BATCH_ROWS):
        if n_classes is None:
            predicted[rows, 0] = model.predict(take_rows(X, rows))
        else:
            predicted[np.ix_(rows, model.classes_)] = model.predict_proba(take_rows(X, rows))
    return predicted
