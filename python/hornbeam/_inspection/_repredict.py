"""Permutation importance and score curves for a metric that the core cannot compute.

The core needs a per-row loss. Here each permuted table, and each prefix of the ensemble, is
predicted whole.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

import numpy as np

from .. import _core
from .._data._matrix import FeatureMatrix, split_features
from .._metrics import Metric
from .._model._score_metrics._base import UndefinedMetricError
from .._model._weighted._ensemble import WeightedEnsemble
from .._model._weighted._selection import WeightedRowSelection
from .._utils._execution import iterate_with_progress
from .._utils._typing import Array, Floats
from ._kind_importance import permute_features
from ._scorer import ScoredFold, Scorer

_MAX_CURVE_POINTS = 100


def compute_permutation_increases(
    scorer: Scorer, metric: Metric, groups: list[list[int]], n_repeats: int, seed: int
) -> tuple[Floats, Floats]:
    """Return the scaled loss increase from permuting each group, and its standard error."""
    if metric.has_core_loss and not isinstance(scorer.data.state.ensemble, WeightedEnsemble):
        return scorer.compute_permutation_importance(metric, groups, n_repeats, seed)
    matrices = [split_features(_encode_fold(scorer, fold)) for fold in scorer.folds]
    baseline, results = scorer.compute_losses(metric), []
    for group in iterate_with_progress(groups, scorer.data.model._create_context("Permuting")):
        increases, rng = np.zeros(len(baseline)), np.random.default_rng(seed)
        for _ in range(n_repeats):
            selections = [
                fold.selection.with_matrix(
                    permute_features(matrix, group, rng.permutation(len(fold.positions)))
                )
                for fold, matrix in zip(scorer.folds, matrices, strict=True)
            ]
            increases += metric.compute_losses(scorer.y, scorer.predict(selections)) - baseline
        results.append(scorer.average_differences(increases / n_repeats))
    means, stderrs = np.transpose(results) * metric.scale
    return means, stderrs


def compute_prefix_losses(scorer: Scorer, metric: Metric) -> tuple[Array, Floats]:
    """Return at most `_MAX_CURVE_POINTS` counts of rounds, and the loss of each."""
    data, context = scorer.data, scorer.data.model._create_context("")
    final_loss = metric.compute_mean_loss(scorer.y, scorer.predict(), scorer.weights)
    round_count = max(fold.state.ensemble.n_rounds for fold in scorer.folds)
    point_count = min(round_count, _MAX_CURVE_POINTS)
    counts = np.linspace(1, round_count, point_count).round().astype(np.intp)
    prefixes = [_iterate_prefixes(fold.state.ensemble, counts) for fold in scorer.folds]
    matrices = [_encode_fold(scorer, fold) for fold in scorer.folds]
    sampler = data.state.create_oob_sampler() if scorer.n_train else None
    losses = np.append(np.full(point_count - 1, np.nan), final_loss)
    for index in iterate_with_progress(
        range(point_count - 1), data.model._create_context("Scoring")
    ):
        selections = []
        for fold, matrix, prefix in zip(scorer.folds, matrices, prefixes, strict=True):
            rows = scorer.rows[fold.positions]
            offsets = data.get_offsets(rows, fold.state)
            selection = _core.RowSelection(next(prefix), matrix, None, offsets)
            if sampler is not None:
                training_rows = scorer.origins.indices[rows]
                selection = selection.with_in_bag_masks(sampler, training_rows, context)
            selections.append(selection)
        # The first trees can have too few out-of-bag rows to define the metric.
        with suppress(UndefinedMetricError):
            predicted = scorer.predict(selections)
            losses[index] = metric.compute_mean_loss(scorer.y, predicted, scorer.weights)
    return counts, losses


def _encode_fold(scorer: Scorer, fold: ScoredFold) -> FeatureMatrix:
    if isinstance(fold.selection, WeightedRowSelection):
        return fold.selection.matrix  # A refit of `select_features` has fewer columns.
    data = scorer.data
    return data.build_table(range(data.state.ensemble.n_features), scorer.rows[fold.positions])[1]


def _iterate_prefixes(ensemble: _core.TreeEnsemble, counts: Array) -> Iterator[_core.TreeEnsemble]:
    """Yield the ensemble of the first `count` rounds, or of all rounds, for each of `counts`."""
    aggregation, stride = (
        _core.get_aggregation_json(ensemble),
        ensemble.n_trees // ensemble.n_rounds,
    )
    # There is one growing forest for each tree of a round.
    forests = [
        accumulate(
            map(ensemble.select_tree, range(start, ensemble.n_trees, stride)),
            _core.TreeEnsemble.concatenate,
        )
        for start in range(stride)
    ]
    for count, prefix in enumerate(zip(*forests, strict=True), 1):
        if count in counts:
            yield _core.aggregate_ensembles(prefix, aggregation) if aggregation else prefix[0]
    while True:
        yield ensemble
