"""Fits an AutoEnsemble: searches the portfolio, weights its members and assembles the state."""

import math
from dataclasses import replace
from time import monotonic

import numpy as np
from threadpoolctl import threadpool_limits

from ..._data._dataset import Dataset
from ..._data._folds import group_duplicates
from ..._metrics import compute_accuracy, compute_r2
from ..._model._bootstrap import BootstrapConfig
from ..._model._conformal._boosting import compute_boosting_conformal_scores
from ..._model._fingerprint import get_fingerprint
from ..._model._objective import Objective
from ..._model._oob import OutOfBag
from ..._model._weighted._ensemble import NO_FOLD, FoldModel, WeightedEnsemble
from ..._model._weighted._state import EnsembleHistory, EnsembleState
from ..._utils._execution import ExecutionContext
from ..._utils._forest_memory import check_oob_memory
from ..._utils._typing import Array, Floats
from ._folds import create_folds
from ._members import screen_text
from ._portfolio import choose_fold_count, select_members
from ._search import PortfolioSearch
from ._tasks import TaskRunner
from ._weights import compute_losses

#: The loss whose error scales a regressor's conformal scores use.
CONFORMAL_OBJECTIVE = Objective("squared_error")
# The time that is left for the weights and the out-of-fold results: a fraction of the budget, plus
# seconds for each row and output.
_RESERVED_TIME_FRACTION, _RESERVED_SECONDS_PER_VALUE = 0.05, 4e-7
# With fewer validation rows in the other folds, the selected weights would be noise.
_MIN_SELECTION_ROWS = 20


def fit_ensemble(
    dataset: Dataset,
    times: Array | None,
    seed: int,
    deadline: float,
    progress: ExecutionContext,
    *,
    screens_text: bool,
) -> EnsembleState:
    """`deadline` is a `monotonic` time, or infinite."""
    check_oob_memory(dataset.n_rows, dataset.output_width)
    context, has_user_groups = ExecutionContext(progress.n_jobs), dataset.groups is not None
    dataset = group_duplicates(dataset, progress.n_jobs)
    dataset.get_row_hashes(context)
    screened = screen_text(dataset, seed, progress.n_jobs) if screens_text else dataset
    fold_count = choose_fold_count(screened)
    folds = create_folds(screened, fold_count, times, seed, has_user_groups=has_user_groups)
    members = select_members(
        screened,
        has_validation_rows=len(folds[0].validation_rows) > 0,
        has_time_budget=deadline < math.inf,
    )
    runner = TaskRunner(progress)
    try:
        search = PortfolioSearch(screened, folds, runner)
        if deadline < math.inf:
            deadline -= _RESERVED_TIME_FRACTION * (deadline - monotonic())
            deadline -= _RESERVED_SECONDS_PER_VALUE * dataset.n_rows * dataset.output_width
        # The rounding of the kernel model's BLAS calls would depend on their thread count.
        with threadpool_limits(1):
            for index, member in enumerate(members):
                if not search.results or monotonic() < deadline:
                    search.add_member(member, deadline, 1 / len(members))
                runner.set_progress((index + 1) / len(members))
    finally:
        progress.close()
    return _assemble_state(search, dataset, context)


def _select_fold_weights(search: PortfolioSearch) -> Floats:
    """Return `(n_folds, n_completed)` weights, each selected without the fold's validation rows."""
    members, folds = search.completed, search.folds
    validated = [index for index, fold in enumerate(folds) if len(fold.validation_rows)]
    weights = np.full((len(folds), len(members)), 1 / len(members))
    for index in range(len(folds)):
        others = [other for other in validated if other != index]
        if sum(len(folds[other].validation_rows) for other in others) >= _MIN_SELECTION_ROWS:
            scores = [[member.folds[other].scores for other in others] for member in members]
            weights[index] = search.collect_rows(others, scores).select_weights()
    return weights


def _assemble_state(
    search: PortfolioSearch, dataset: Dataset, context: ExecutionContext
) -> EnsembleState:
    weights = _select_fold_weights(search)
    row_folds = np.full(dataset.n_rows, NO_FOLD, np.uint8)
    scores, models = np.zeros((dataset.n_rows, dataset.output_width)), []
    for index, (fold, prior) in enumerate(zip(search.folds, search.priors, strict=True)):
        selected = {
            position: member.folds[index]
            for position, member in enumerate(search.completed)
            if weights[index, position] > 0
        }
        model = FoldModel(
            prior * (1 - weights[index].sum()),
            tuple(weights[index, list(selected)].tolist()),
            tuple(result.component for result in selected.values()),
        )
        models.append(model)
        row_folds[fold.validation_rows], scores[fold.validation_rows] = index, model.intercepts
        for position, result in selected.items():
            scores[fold.validation_rows] += weights[index, position] * result.scores
    has_full_fit = not len(search.folds[-1].validation_rows)
    first_averaged_fold = len(models) - 1 if has_full_fit else 0
    ensemble = WeightedEnsemble(
        search.fit_stub(), _choose_link(dataset), tuple(models), first_averaged_fold, row_folds
    )
    state = EnsembleState(
        dataset.schema,
        ensemble,
        dataset.classes,
        bags=BootstrapConfig(0, dataset.n_rows, dataset.positive_rows, dataset.groups, None, False),
        fingerprint=get_fingerprint(ensemble.stub, dataset, context),
        history=_build_history(search, weights[first_averaged_fold:].mean(axis=0), scores),
    )
    rows = np.flatnonzero(row_folds != NO_FOLD).astype(np.uint32)
    if not len(rows):
        return state
    return _add_out_of_fold_results(state, dataset, rows, ensemble.apply_link(scores[rows]))


def _add_out_of_fold_results(
    state: EnsembleState, dataset: Dataset, rows: Array, outputs: Floats
) -> EnsembleState:
    predictions = np.full((dataset.n_rows, dataset.output_width), np.nan)
    counts = np.zeros(dataset.n_rows, np.uint32)
    predictions[rows], counts[rows] = outputs, 1
    y, weights = dataset.y[rows], None if dataset.weights is None else dataset.weights[rows]
    if dataset.classes is None:
        oob = OutOfBag(predictions[:, 0], counts, compute_r2(y, outputs[:, 0], weights))
    else:
        oob = OutOfBag(predictions, counts, compute_accuracy(y, outputs.argmax(axis=1), weights))
    scores = compute_boosting_conformal_scores(CONFORMAL_OBJECTIVE, dataset, rows, outputs)
    return replace(state, oob=oob, conformal_scores=scores)


def _choose_link(dataset: Dataset) -> str:
    if dataset.classes is not None:
        return "logistic" if len(dataset.classes) == 2 else "softmax"
    rows = slice(None) if dataset.positive_rows is None else dataset.positive_rows
    return "non_negative" if dataset.y[rows].min() >= 0 else "identity"


def _build_history(search: PortfolioSearch, weights: Floats, scores: Floats) -> EnsembleHistory:
    """`weights` are those of the completed members, and `scores` the ensemble's for every row."""
    dataset, scale = search.dataset, search.target_scale
    rows = np.concatenate([fold.validation_rows for fold in search.folds])
    y = dataset.y[rows] / scale if dataset.classes is None else dataset.y[rows]
    row_weights = None if dataset.weights is None else dataset.weights[rows] / dataset.weights.max()

    def compute_loss(row_scores: Floats) -> float:
        if not len(row_scores):
            return math.nan
        loss = float(np.average(compute_losses(y, row_scores / scale), weights=row_weights))
        return math.sqrt(loss) * scale if dataset.classes is None else loss

    results, all_weights = search.results, np.zeros(len(search.results))
    all_weights[[bool(result.folds) for result in results]] = weights
    losses = [
        compute_loss(np.concatenate([fold.scores for fold in result.folds] or [scores[:0]]))
        for result in results
    ]
    return EnsembleHistory(
        tuple(result.name for result in results),
        np.array(losses),
        all_weights,
        np.array([result.seconds for result in results]),
        compute_loss(scores[rows]),
    )
