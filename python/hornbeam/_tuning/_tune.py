"""Hyperparameter search for any estimator, on a dataset that is encoded and ranked once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from .. import _core
from .._data._dataset import Dataset
from .._data._folds import assign_dataset_folds, group_duplicates
from .._estimators._bagging import BaseForest
from .._estimators._base import TreeClassifierMixin
from .._estimators._base_decision_tree import BaseDecisionTree
from .._estimators._boosting_params import resolve_objective
from .._estimators._gradient_boosting import BaseGradientBoosting
from .._metrics import Metric
from .._model._bootstrap import BootstrapConfig
from .._model._model_support import check_model_operation
from .._model._score_metrics._resolve import MetricOption, resolve_metric
from .._utils._execution import ExecutionContext, iterate_with_progress
from .._utils._random import resolve_seed
from .._utils._typing import Floats
from .._utils._validation import check_bool, check_max_samples
from ._auto_forest import BaseAutoForest
from ._coordinate_search import (
    ParameterAxis,
    Params,
    build_forest_axes,
    compute_mean_loss,
    run_coordinate_search,
)
from ._evaluation_set import select_evaluation_set
from ._trials import Trials

_FOLD_COUNT = 3
_MAX_CANDIDATES = 10_000
_DISABLED_IN_TRIALS = {"verbose", "oob_score", "keep_quantiles", "keep_surrogates", "warm_start"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TuningResult(Trials):
    """The result of `tune`: the trials, and the best estimator refitted on all rows.

    Attributes
    ----------
    best_estimator_ : hornbeam estimator
        A copy of the model with `best_params_`, fitted on all rows.
    best_score_ : float
        The score of the selected trial. It is slightly optimistic, since the same rows selected it.
    score : ndarray of shape (n_trials,)
        The value of `metric` for each trial; by default R² or the Brier score.
    settings : list of dict
        The hyperparameters of each trial, in the order tried.
    loss : ndarray of shape (n_trials,)
        The validation loss of each trial.
    best_index_ : int
        The index of the selected trial.
    best_params_ : dict
        The hyperparameters of the selected trial.
    measure : str
        The name of the loss and of the validation method.
    notes : tuple of str
        Remarks that are printed below the table.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[x] for x in range(100)], [x // 10 % 2 for x in range(100)]
    >>> model = hb.RandomForestRegressor(20, random_state=0)
    >>> result = hb.tune(model, X, y, {"max_depth": [1, 9]})
    >>> result.best_estimator_.max_depth
    9
    """

    score: Floats
    best_estimator_: Any

    @property
    def best_score_(self) -> float:
        """The value of `metric` for the selected trial; by default R² or the Brier score."""
        return float(self.score[self.best_index_])

    def to_dict(self) -> dict[str, Any]:
        """Return the trials as columns.

        Returns
        -------
        dict
            One column per hyperparameter, then "loss", the boolean "chosen" and "score".

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x] for x in range(100)], [x // 10 % 2 for x in range(100)]
        >>> model = hb.RandomForestRegressor(20, random_state=0)
        >>> result = hb.tune(model, X, y, {"max_depth": [1, 9]})
        >>> list(result.to_dict())
        ['max_depth', 'loss', 'chosen', 'score']
        """
        return {**super().to_dict(), "score": self.score}


def tune(
    model: Any,
    X: Any,
    y: Any,
    grid: Any = None,
    *,
    metric: MetricOption = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> TuningResult:
    """Search for a model's best hyperparameters, and fit a copy of it with them.

    The table is encoded and ranked once. Forests are scored out of bag. If any candidate has no
    out-of-bag rows, all are scored by 3-fold cross-validation. Every trial uses the same seed.

    Parameters
    ----------
    model : hornbeam estimator
        A tree, forest or boosting model. It is not modified.
    X : table of shape (n_rows, n_columns)
        The training features, as for `model.fit`.
    y : array-like of shape (n_rows,)
        The targets.
    grid : dict of lists, or list of such dicts, optional
        The candidates of an exhaustive grid search. By default, a coordinate search varies the most
        influential hyperparameters one at a time while the loss decreases.
    metric : str or callable, optional
        The selection metric: "r2", "mse" (default) or "mae" for regression; "accuracy", "brier"
        (default), "log_loss", "auc" or "average_precision" for classification; a function
        `(y_true, y_pred)` or a scikit-learn scorer.
    sample_weight : array-like of shape (n_rows,), optional
        The row weights for fitting and scoring.
    groups : array-like of shape (n_rows,), optional
        Group labels. Bags and folds keep each group together.

    Returns
    -------
    TuningResult
        The trials, with `best_params_`, `best_score_` and `best_estimator_`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[x] for x in range(100)], [x // 10 % 2 for x in range(100)]
    >>> model = hb.RandomForestRegressor(20, random_state=0)
    >>> result = hb.tune(model, X, y, {"max_depth": [1, 9]})
    >>> result.best_params_
    {'max_depth': 9}
    """
    check_model_operation(model, "tune")
    if not isinstance(model, BaseForest | BaseAutoForest | BaseGradientBoosting | BaseDecisionTree):
        raise TypeError(
            f"model must be a hornbeam tree, forest or boosting model, not {type(model).__name__}"
        )
    candidates = None if grid is None else _expand_grid(model, grid)
    evaluator = _CandidateEvaluator(model, X, y, sample_weight, groups, metric)
    weights, dataset = evaluator.weights, evaluator.trial_dataset
    if candidates is None:
        axes = _build_axes(model, dataset)
        evaluator.is_out_of_bag = _has_oob_rows(model, dataset)
        trials = list(run_coordinate_search(axes, evaluator.compute_losses, weights))
        candidates = [trial.params for trial in trials]
        losses = np.array([compute_mean_loss(trial.losses, weights) for trial in trials])
        best_index = max(index for index, trial in enumerate(trials) if trial.is_best)
    else:
        evaluator.is_out_of_bag = all(
            _has_oob_rows(evaluator.clone_model(p), dataset) for p in candidates
        )
        tracked = iterate_with_progress(
            candidates, model._create_context("Searching hyperparameters")
        )
        losses = np.array(
            [compute_mean_loss(evaluator.compute_losses(p), weights) for p in tracked]
        )
        best_index = int(np.nan_to_num(losses, nan=np.inf).argmin())
    best_estimator = evaluator.clone_model(candidates[best_index])
    best_estimator._fit_dataset(evaluator.dataset.copy())
    method = "out-of-bag" if evaluator.is_out_of_bag else "cross-validated"
    loss, score = evaluator.loss_metric, evaluator.score_metric
    notes = (
        f"The score is {score.title}. The same rows selected the best trial, "
        "so its score is slightly optimistic.",
    )
    return TuningResult(
        settings=candidates,
        loss=losses * loss.scale,
        best_index_=best_index,
        measure=f"{method} {loss.loss_title}",
        notes=notes,
        score=score.to_score(np.array(evaluator.score_losses)),
        best_estimator_=best_estimator,
    )


class _CandidateEvaluator:
    """Scores hyperparameter candidates for one model on one dataset.

    `loss_metric` selects the best trial. `score_metric` is the reported metric, whose mean loss in
    each trial is appended to `score_losses`.
    """

    is_out_of_bag = True

    def __init__(
        self, model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, metric: MetricOption
    ) -> None:
        self.dataset = dataset = Dataset.from_table(
            X,
            y,
            sample_weight,
            groups,
            classify=isinstance(model, TreeClassifierMixin),
            categorical_features=model.categorical_features,
            text_features=model.text_features,
            n_jobs=model.n_jobs,
        )
        self._model = clone(model)
        if "random_state" in model.get_params():
            self._model.random_state = resolve_seed(model.random_state)
        evaluation_set = select_evaluation_set(dataset)
        self._rows, self.weights = evaluation_set.rows, evaluation_set.weights
        self._y = dataset.y[evaluation_set.rows]
        n_classes = None if dataset.classes is None else dataset.output_width
        objective, default_loss = None, "mse" if n_classes is None else "brier"
        if isinstance(model, BaseGradientBoosting):
            objective = resolve_objective(model, dataset, has_offset=False)
            default_loss = objective.metric_name or default_loss

        def create_metric(option: MetricOption) -> Metric:
            return resolve_metric(option, self._y, self.weights, dataset.classes, objective)

        self.score_metric = create_metric(metric)
        self.loss_metric = create_metric(
            default_loss if metric is None else "mse" if metric == "r2" else metric
        )
        self.score_losses: list[float] = []
        # Trials share the exact ranks. Boosting bins its features instead.
        if not isinstance(model, BaseGradientBoosting):
            dataset.get_ranked_matrix(ExecutionContext(model.n_jobs))
        # Trials keep duplicate rows in the same bags or fold.
        self.trial_dataset = group_duplicates(dataset)

    def clone_model(self, params: Params) -> Any:
        return clone(self._model).set_params(**params)

    def compute_losses(self, params: Params) -> Floats:
        """Return the out-of-sample loss of each evaluation row under `params`."""
        model = self.clone_model(params)
        model.set_params(**dict.fromkeys(_DISABLED_IN_TRIALS & model.get_params().keys(), False))
        predicted = self._predict(model)
        if np.isnan(predicted[:, 0]).all():
            self.score_losses.append(np.nan)
        else:
            mean_loss = self.score_metric.compute_mean_loss(self._y, predicted, self.weights)
            self.score_losses.append(mean_loss)
        return self.loss_metric.compute_losses(self._y, predicted)

    def _predict(self, model: Any) -> Floats:
        dataset, rows, context = self.trial_dataset, self._rows, ExecutionContext(model.n_jobs)
        if self.is_out_of_bag:
            model._fit_dataset(dataset.copy())
            state = model._get_state()
            selection = _core.RowSelection(state.ensemble, dataset.features, rows)
            sampler = state.bags.create_sampler()
            return selection.with_in_bag_masks(sampler, rows, context).predict(context)
        folds = assign_dataset_folds(dataset, _FOLD_COUNT)
        weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
        predicted = np.empty((len(rows), dataset.output_width))
        for fold in np.unique(folds[rows]):
            model._fit_dataset(dataset.copy(weights * (folds != fold)))
            is_held_out = folds[rows] == fold
            selection = _core.RowSelection(
                model._get_state().ensemble, dataset.features, rows[is_held_out]
            )
            predicted[is_held_out] = selection.predict(context)
        return predicted


def _expand_grid(model: Any, grid: Any) -> list[Params]:
    candidates = ParameterGrid(grid)
    if not 1 <= len(candidates) <= _MAX_CANDIDATES:
        raise ValueError(
            f"grid has {len(candidates):,} candidates, expected 1 to {_MAX_CANDIDATES:,}"
        )
    for subgrid in candidates.param_grid:
        clone(model).set_params(**{name: values[0] for name, values in subgrid.items()})
        for name in ("categorical_features", "text_features"):
            if name in subgrid:
                raise ValueError(f"grid cannot vary {name}: the table is read only once")
    return list(candidates)


def _build_axes(model: Any, dataset: Dataset) -> dict[str, ParameterAxis]:
    if isinstance(model, BaseAutoForest):
        raise ValueError(
            "grid is required for an AutoForest, whose fit already runs the default search"
        )
    if isinstance(model, BaseGradientBoosting):
        return {
            "max_depth": ParameterAxis((2, 3, 4, 6, 8, 11), 3, -1),
            "min_samples_leaf": ParameterAxis((1, 5, 20, 80), 2, -1),
            "max_features": ParameterAxis((0.1, 0.25, 0.5, 1.0), 2, -1),
        }
    axes = build_forest_axes(dataset)
    if isinstance(model, BaseDecisionTree):
        leaf_axis = axes["min_samples_leaf"]
        return {"min_samples_leaf": leaf_axis._replace(step=1)}
    if not model.bootstrap:
        del axes["max_samples"]
    return axes


def _has_oob_rows(model: Any, dataset: Dataset) -> bool:
    if not isinstance(model, BaseForest):
        return isinstance(model, BaseAutoForest)
    max_samples = check_max_samples(model.max_samples)
    replace = check_bool("bootstrap", model.bootstrap)
    bags = BootstrapConfig(
        0, dataset.n_rows, dataset.positive_rows, dataset.groups, max_samples, replace
    )
    return bags.create_sampler().has_oob_rows
