"""Fits an AutoForest: a search on small forests, the final forest, and its correction."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from time import monotonic
from typing import Any

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._folds import group_duplicates
from .._estimators._bagging import BaseForest
from .._model._auto_forest_state import AutoForestState, SearchHistory
from .._model._bootstrap import build_bootstrap_config
from .._model._conformal import compute_oob_conformal_scores
from .._model._oob import compute_oob_results
from .._utils import _validation
from .._utils._execution import ExecutionContext
from .._utils._forest_memory import check_oob_memory
from .._utils._typing import Floats
from ._coordinate_search import (
    MAX_TRIALS,
    ParameterAxis,
    Params,
    Trial,
    build_forest_axes,
    compute_mean_loss,
    get_initial_params,
    run_coordinate_search,
    start_at_interpolation,
)
from ._corrections import add_residual_forest, calibrate_probabilities
from ._evaluation_set import EvaluationSet, select_evaluation_set

# With fewer rows, out-of-bag losses are too noisy to compare parameters or corrections.
_MIN_EVALUATION_ROWS = 20
# With fewer trees, too many rows have no out-of-bag prediction.
_MIN_TREES = 16
_MIN_AUTO_TREES = 100
_SEARCH_TIME_FRACTION = 0.4
_MAX_CHEAP_CLASSES = 10
# With this fraction of copies, new rows may repeat training rows too. More suggest replication.
_MIN_COPY_FRACTION, _MAX_COPY_FRACTION = 0.03, 0.3
# The time of the final forest with its correction, relative to the forest alone.
_REGRESSION_TIME_FACTOR = 1.7
_CLASSIFICATION_TIME_FACTOR = 1.2

#: Creates an unfitted random forest from keyword parameters.
type ForestFactory = Callable[..., BaseForest]


def compute_deadline(time_budget: Any) -> float:
    """Return the `monotonic` time at which a fit that starts now must end."""
    if time_budget is None:
        return math.inf
    if not (isinstance(time_budget, Real) and float(time_budget) > 0):
        _validation.raise_invalid_parameter(
            "time_budget", time_budget, "None or a positive number of seconds"
        )
    return monotonic() + float(time_budget)


def fit_auto_forest(
    dataset: Dataset, create_forest: ForestFactory, n_estimators: Any, seed: int, deadline: float
) -> AutoForestState:
    """Select a forest's parameters, fit it, and correct it if that lowers the out-of-bag loss."""
    check_oob_memory(dataset.n_rows, dataset.output_width)
    axes, has_user_groups = build_forest_axes(dataset), dataset.groups is not None
    dataset = group_duplicates(dataset, create_forest().n_jobs)
    if not has_user_groups and dataset.groups is not None:
        copy_count = dataset.n_positive - int(dataset.groups.max()) - 1
        # New rows may repeat training rows too, which grouped losses ignore. So break their ties
        # in favor of a forest that predicts such rows well.
        if _MIN_COPY_FRACTION <= copy_count / dataset.n_positive <= _MAX_COPY_FRACTION:
            axes = start_at_interpolation(axes)
    evaluation_set = select_evaluation_set(dataset)
    n_trees = _resolve_tree_count(n_estimators, dataset.n_positive)
    search = _search_params(dataset, axes, create_forest, evaluation_set, n_trees, seed, deadline)
    best_params = search.trials[search.best_index].params
    if _validation.is_auto(n_estimators):
        n_trees = _scale_tree_count(n_trees, best_params, search.trials[0].params)
    if deadline < math.inf and search.seconds_per_tree > 0:
        factor = _REGRESSION_TIME_FACTOR if dataset.classes is None else _CLASSIFICATION_TIME_FACTOR
        max_trees = int((deadline - monotonic()) / (search.seconds_per_tree * factor))
        n_trees = min(n_trees, max(_MIN_TREES, max_trees))

    forest = create_forest(n_estimators=n_trees, random_state=seed, oob_score=False, **best_params)
    forest._fit_dataset(dataset)
    scale, weights = evaluation_set.target_scale, evaluation_set.weights
    losses = [compute_mean_loss(trial.losses, weights) * scale * scale for trial in search.trials]
    history = SearchHistory(
        [trial.params for trial in search.trials], np.array(losses), search.best_index, {}
    )
    return _correct_forest(forest, dataset, evaluation_set, seed, history)


@dataclass(frozen=True)
class _SearchResult:
    trials: list[Trial]
    #: The fit time of one tree with the best parameters; 0 if it was not measured.
    seconds_per_tree: float

    @property
    def best_index(self) -> int:
        return max(index for index, trial in enumerate(self.trials) if trial.is_best)


def _search_params(
    dataset: Dataset,
    axes: dict[str, ParameterAxis],
    create_forest: ForestFactory,
    evaluation_set: EvaluationSet,
    final_tree_count: int,
    seed: int,
    deadline: float,
) -> _SearchResult:
    """Run a coordinate search on small forests, with losses extrapolated to the final size."""
    weights = evaluation_set.weights
    if dataset.n_positive < _MIN_EVALUATION_ROWS:
        params = get_initial_params(axes) | {"min_samples_leaf": 1}
        return _SearchResult([Trial(params, weights * np.nan, True)], 0.0)
    # The final forest has different bags, which reduces the selection bias of its OOB score.
    seed ^= 2
    n_trees = _compute_trial_tree_count(dataset)
    progress = create_forest()._create_context("Searching parameters")
    context = ExecutionContext(progress.n_jobs)
    # This precedes ranking, since a constraint on a date column masks its periodic parts.
    create_forest()._build_tree_params(dataset)
    ranked = dataset.get_ranked_matrix(context)

    def compute_losses(params: Params) -> Floats:
        tree_params = create_forest(**params)._build_tree_params(dataset)
        bags = build_bootstrap_config(dataset, seed, params["max_samples"], replace=True)
        sampler = bags.create_sampler()
        ensemble = _core.fit_forest(
            ranked, dataset.targets, sampler, tree_params, n_trees, seed, context, 0
        )
        return _core.extrapolate_oob_losses(
            ensemble, sampler, evaluation_set, final_tree_count, context
        )

    groups = None if dataset.groups is None else dataset.groups[evaluation_set.rows]
    trials, best_seconds, start_time = [], 0.0, monotonic()
    search_deadline = start_time + _SEARCH_TIME_FRACTION * (deadline - start_time)
    progress.get_thread_count()
    try:
        for trial in run_coordinate_search(axes, compute_losses, weights, groups):
            trials.append(trial)
            progress.report_progress(len(trials), MAX_TRIALS)
            seconds, start_time = monotonic() - start_time, monotonic()
            best_seconds = seconds if trial.is_best else best_seconds
            if start_time + seconds > search_deadline:
                break
    finally:
        progress.close()
    return _SearchResult(trials, best_seconds / n_trees)


def _correct_forest(
    forest: BaseForest,
    dataset: Dataset,
    evaluation_set: EvaluationSet,
    seed: int,
    history: SearchHistory,
) -> AutoForestState:
    """Add a residual forest or a probability calibration, and compute the out-of-bag results."""
    state, context = forest._get_state(), forest._create_context("Correcting")
    assert state.bags is not None
    ensemble, sampler = state.ensemble, state.bags.create_sampler()
    oob = compute_oob_results(ensemble, dataset, sampler, context)
    if np.count_nonzero(oob.counts[evaluation_set.rows]) >= _MIN_EVALUATION_ROWS:
        if dataset.classes is None:
            spec = sampler, forest._build_tree_params(dataset), seed
            result = add_residual_forest(ensemble, oob, dataset, spec, evaluation_set, context)
        else:
            result = calibrate_probabilities(ensemble, oob, dataset, evaluation_set, context)
        ensemble, oob = result.ensemble, result.oob
        history = replace(
            history,
            correction=result.correction,
            corrected_losses=result.losses,
            has_clipped_rows=result.has_clipped_rows,
        )
    return AutoForestState(
        state.schema,
        ensemble,
        state.classes,
        bags=state.bags,
        fingerprint=state.fingerprint,
        oob=oob,
        conformal_scores=compute_oob_conformal_scores(ensemble, dataset, sampler, oob, context),
        history=history,
    )


def _resolve_tree_count(n_estimators: Any, n_rows: int) -> int:
    if not _validation.is_auto(n_estimators):
        return _validation.check_n_estimators(n_estimators)
    tree_counts = (500, 200, 200, _MIN_AUTO_TREES)
    return int(np.interp(n_rows, (3_000, 10_000, 100_000, 1_000_000), tree_counts))


def _scale_tree_count(n_trees: int, best_params: Params, initial_params: Params) -> int:
    """Reduce `n_trees` if each samples more features and rows: they are slower and more alike."""
    names = ("max_features", "max_samples")
    relative_cost = math.prod(best_params[name] / initial_params[name] for name in names)
    return max(_MIN_AUTO_TREES, int(n_trees / math.sqrt(max(1.0, relative_cost))))


def _compute_trial_tree_count(dataset: Dataset) -> int:
    """Return an even count, which is larger for fewer rows to offset their noisier loss.

    It is smaller for many classes, whose trees are several times slower to grow and to score.
    """
    class_factor = math.cbrt(max(1, dataset.output_width / _MAX_CHEAP_CLASSES))
    return 2 * int(np.clip(120_000 / (dataset.n_positive * class_factor), 8, 64))
