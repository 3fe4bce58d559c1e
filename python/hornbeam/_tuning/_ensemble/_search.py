"""Cross-validates the members of a portfolio one by one, and drops weak or slow ones early.

A booster's round count comes from early stopping on *pilot* folds. A fold that is scored after
stopping on its own validation rows flatters the member, so small folds are fitted again with the
round count of the other pilots.
"""

import math
from dataclasses import dataclass, field, replace
from statistics import fmean
from time import monotonic
from typing import NamedTuple

import numpy as np

from ... import _core
from ..._data._dataset import Dataset
from ..._model._fingerprint import compute_prior
from ..._model._weighted._component import Component
from ..._model._weighted._rows import take_matrix_rows
from ..._utils._execution import ExecutionContext
from ..._utils._typing import Floats
from ._folds import Fold
from ._members import MAX_BINS, Member, MemberInputs, fit_component, prepare_inputs
from ._portfolio import is_small_table
from ._tasks import TaskContext, TaskRunner
from ._weights import ScoredRows

# The validation rows, or 5 times those outside the majority class, that determine a round count.
_MIN_PILOT_ROWS = 800
_MAX_PILOT_FOLDS = 3
# The mean of the folds' models overfits later than one of them does.
_ROUND_FACTOR = 1.1
_MAX_SELECTION_VALUES = 200_000
# A member is dropped if this weight for it raises the pilots' loss.
_TRIAL_WEIGHT = 0.1
_PROBE_ROUNDS = 6
# The learning rate is raised if a large table needs more rounds, or a time budget allows fewer.
_FULL_RATE_ROUNDS = 150
_FIRST_RATE_FACTOR, _MAX_RATE_FACTOR = 1.3, 2.5
# A small table's learning rate is raised only if it needs more rounds than this.
_FULL_RATE_SMALL_ROUNDS = 300


class FoldResult(NamedTuple):
    component: Component
    #: The scores of the fold's validation rows.
    scores: Floats


@dataclass
class MemberResult:
    """`folds` is empty if the member was dropped."""

    name: str
    seconds: float = 0.0
    folds: list[FoldResult] = field(default_factory=list)


class PortfolioSearch:
    """The first member must read only the original features, which it ranks for the others."""

    def __init__(self, dataset: Dataset, folds: list[Fold], runner: TaskRunner) -> None:
        self.dataset, self.folds, self._runner = dataset, folds, runner
        self.results: list[MemberResult] = []
        self.priors = [_compute_prior_scores(fold) for fold in folds]
        self._pilots = _select_pilots(dataset, folds)
        self._is_small = is_small_table(dataset)
        #: The best round count of the first booster; 0 before it.
        self._first_round_count = 0.0
        self._importances = [np.zeros(dataset.n_features)] * len(folds)
        context = ExecutionContext(runner.thread_count)
        self._binned = dataset.build_binned_matrix(MAX_BINS, dataset.positive_rows, context)
        rows = slice(None) if dataset.positive_rows is None else dataset.positive_rows
        #: The unit of the regression targets and scores in `collect_rows`.
        self.target_scale = 1.0 if dataset.classes is not None else float(np.ptp(dataset.y[rows]))
        self.target_scale = self.target_scale or 1.0

    @property
    def completed(self) -> list[MemberResult]:
        return [result for result in self.results if result.folds]

    def add_member(self, member: Member, deadline: float, progress_fraction: float) -> None:
        """Cross-validate `member`. Only the first is completed whatever the `deadline`."""
        result, start_time = MemberResult(member.name), monotonic()
        is_first = not self.results
        if is_first and deadline < math.inf:
            member, deadline = self._fit_into_budget(member, deadline), math.inf
        if not self._is_small and member.inputs == "kernel" and self._has_kernel_member():
            return
        member = replace(member, rate_factor=member.rate_factor * self._compute_rate_factor())
        try:
            folds = self._cross_validate(member, deadline, progress_fraction)
        except TimeoutError:
            folds = []
        if folds is None:
            return
        result.seconds, result.folds = monotonic() - start_time, folds
        self.results.append(result)
        if is_first:
            context, feature_count = ExecutionContext(1), self.dataset.n_features
            self._importances = [
                fold.component.compute_importances(feature_count, context) for fold in folds
            ]

    def fit_stub(self) -> _core.TreeEnsemble:
        """Return one boosting round of single leaves."""
        member = Member("stub", "boosting", max_rounds=1, params={"min_samples_leaf": 1.0})
        inputs, context = MemberInputs(self._binned), ExecutionContext(self._runner.thread_count)
        return fit_component(member, self.folds[0], inputs, context).trees

    def collect_rows(self, indices: list[int], scores: list[list[Floats]]) -> ScoredRows:
        """Return the validation rows of the folds `indices`, given `scores[member][position]`."""
        dataset, scale, parts = self.dataset, self.target_scale, []
        value_count = (
            sum(len(self.folds[i].validation_rows) for i in indices) * dataset.output_width
        )
        step = math.ceil(value_count / _MAX_SELECTION_VALUES)
        for position, index in enumerate(indices):
            rows, prior = self.folds[index].validation_rows[::step], self.priors[index]
            deviations = np.array([(member[position][::step] - prior) / scale for member in scores])
            y, prior_scores = dataset.y[rows], np.tile(prior, (len(rows), 1))
            if dataset.classes is None:
                y, prior_scores = (y - prior) / scale, np.zeros_like(prior_scores)
            parts.append((rows, y, prior_scores, deviations))
        rows, y, prior_scores = (np.concatenate([part[i] for part in parts]) for i in range(3))
        weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
        deviations = np.concatenate([part[3] for part in parts], axis=1)
        return ScoredRows(y, weights / weights.max(), prior_scores, deviations)

    def _cross_validate(
        self, member: Member, deadline: float, progress_fraction: float
    ) -> list[FoldResult] | None:
        """Return no folds if the member is dropped, and `None` if it does not suit the table."""
        pilots, start_time = self._pilots, monotonic()
        is_booster = member.family == "boosting"
        refitted = pilots if is_booster and len(pilots) > 1 else []
        remaining = [*refitted, *range(len(pilots), len(self.folds))]
        task_fraction = progress_fraction / (len(pilots) + len(remaining))
        prepared: dict[int, MemberInputs] = {}

        def fit_pilot(index: int, context: TaskContext) -> FoldResult | None:
            if (inputs := self._prepare_inputs(member, index, context)) is None:
                return None
            if refitted:
                prepared[index] = inputs
            return self._fit_fold(member, index, inputs, context, stops_early=is_booster)

        outcomes = self._runner.run_tasks(fit_pilot, pilots, task_fraction * len(pilots), deadline)
        results = {index: result for index, result in enumerate(outcomes) if result is not None}
        if len(results) < len(pilots):
            return None
        # A pilot takes longer than another fold: it runs on past its best round.
        batch_count = 0.7 * len(remaining) / max(len(pilots), min(self._runner.thread_count, 2))
        if monotonic() + (monotonic() - start_time) * batch_count > deadline:
            return []
        scores = [result.scores for result in results.values()]
        if self.results and not self._is_promising(scores):
            return []
        best_rounds = {index: result.component.trees.n_rounds for index, result in results.items()}
        if is_booster and best_rounds and not self._first_round_count:
            self._first_round_count = fmean(best_rounds.values())

        def fit_remaining(index: int, context: TaskContext) -> FoldResult:
            counts = [count for pilot, count in best_rounds.items() if pilot != index]
            resized = member
            if is_booster and counts:
                rounds = min(member.max_rounds, _ROUND_FACTOR * fmean(counts))
                factor = _clip_rate_factor(rounds / _FULL_RATE_SMALL_ROUNDS) if refitted else 1.0
                resized = replace(
                    member,
                    max_rounds=round(rounds / factor),
                    rate_factor=member.rate_factor * factor,
                )
            inputs = prepared.get(index) or self._prepare_inputs(member, index, context)
            inputs = inputs or self._prepare_inputs(
                replace(member, inputs="original"), index, context
            )
            assert inputs is not None
            return self._fit_fold(resized, index, inputs, context)

        fitted = self._runner.run_tasks(
            fit_remaining, remaining, task_fraction * len(remaining), deadline
        )
        results |= dict(zip(remaining, fitted, strict=True))
        return [results[index] for index in range(len(self.folds))]

    def _has_kernel_member(self) -> bool:
        return any(result.folds[0].component.kernel is not None for result in self.completed)

    def _compute_rate_factor(self) -> float:
        """Return the factor of the learning rate, which grows with the first booster's rounds."""
        if not self._first_round_count:
            return 1.0 if self._is_small else _FIRST_RATE_FACTOR
        full_rate_rounds = _FULL_RATE_SMALL_ROUNDS if self._is_small else _FULL_RATE_ROUNDS
        return _clip_rate_factor(self._first_round_count / full_rate_rounds)

    def _prepare_inputs(
        self, member: Member, index: int, context: TaskContext
    ) -> MemberInputs | None:
        fold, importances = self.folds[index], self._importances[index]
        return prepare_inputs(member, fold, self._binned, importances, context)

    def _fit_fold(
        self,
        member: Member,
        index: int,
        inputs: MemberInputs,
        context: TaskContext,
        *,
        stops_early: bool = False,
    ) -> FoldResult:
        fold = self.folds[index]
        component = fit_component(member, fold, inputs, context, stops_early=stops_early)
        matrix = take_matrix_rows(self.dataset.features, fold.validation_rows)
        return FoldResult(component, component.predict_scores(matrix, context))

    def _is_promising(self, scores: list[Floats]) -> bool:
        """Return whether a member with these pilot `scores` may improve the earlier ones."""
        pilots = self._pilots
        earlier = [[result.folds[index].scores for index in pilots] for result in self.completed]
        weights = np.append(self.collect_rows(pilots, earlier).select_weights(), 0)
        rows = self.collect_rows(pilots, [*earlier, scores])
        mixed = weights * (1 - _TRIAL_WEIGHT)
        mixed[-1] = weights.sum() * _TRIAL_WEIGHT
        increases = rows.compute_losses(mixed) - rows.compute_losses(weights)
        deviations = rows.weights * (increases - np.average(increases, weights=rows.weights))
        # On a small table a useless member costs little, so one standard error is tolerated.
        limit = math.sqrt((deviations**2).sum()) if self._is_small else 0.0
        return bool((rows.weights * increases).sum() <= limit)

    def _fit_into_budget(self, member: Member, deadline: float) -> Member:
        """Limit the rounds of `member`, from the time of a short fit on each thread."""
        inputs, seconds = MemberInputs(self._binned), []
        if member.family != "boosting":
            context = ExecutionContext(self._runner.thread_count)
            inputs = MemberInputs(self.dataset.get_ranked_matrix(context))
        worker_count = min(self._runner.thread_count, len(self.folds))
        for round_count in (1, 1 + _PROBE_ROUNDS):
            probe, start_time = replace(member, max_rounds=round_count), monotonic()
            self._runner.run_tasks(
                lambda index, context, probe=probe: self._fit_fold(probe, index, inputs, context),  # type: ignore[misc]
                range(worker_count),
                0.0,
            )
            seconds.append(monotonic() - start_time)
        round_seconds = max((seconds[1] - seconds[0]) / _PROBE_ROUNDS, seconds[1] / 20)
        pilot_count = len(self._pilots)
        remaining_count = len(self.folds) - (pilot_count == 1)
        batch_count = sum(
            math.ceil(count / worker_count) for count in (pilot_count, remaining_count)
        )
        affordable = max(
            1, int(((deadline - monotonic()) / batch_count - seconds[0]) / round_seconds)
        )
        return replace(
            member,
            max_rounds=min(member.max_rounds, affordable),
            rate_factor=member.rate_factor * max(1, _FULL_RATE_ROUNDS / affordable) ** 0.7,
        )


def _clip_rate_factor(factor: float) -> float:
    return min(max(factor, 1.0), _MAX_RATE_FACTOR)


def _select_pilots(dataset: Dataset, folds: list[Fold]) -> list[int]:
    """Return the indices of the first folds that together have enough validation rows."""
    row_count, pilots = 0, []
    for index, fold in enumerate(folds[:_MAX_PILOT_FOLDS]):
        rows = fold.validation_rows
        if row_count >= _MIN_PILOT_ROWS or not len(rows):
            break
        size = len(rows) if dataset.groups is None else len(np.unique(dataset.groups[rows]))
        if dataset.classes is not None:
            size = min(size, 5 * (len(rows) - int(np.bincount(dataset.y[rows]).max())))
        row_count += size
        pilots.append(index)
    return pilots


def _compute_prior_scores(fold: Fold) -> Floats:
    """Return the scores of the best constant for the fold's training rows."""
    dataset, rows = fold.dataset, fold.training_rows
    y, weights = dataset.y[rows], None if dataset.weights is None else dataset.weights[rows]
    if dataset.classes is None:
        # Relative to one target, the mean of a constant target has no rounding error.
        return np.asarray(y[0] + compute_prior(y - y[0], None, weights))
    logs = np.log(compute_prior(y, len(dataset.classes), weights) + 0.01 / len(rows))
    return np.asarray(logs - logs[::-1] if len(logs) == 2 else logs)
