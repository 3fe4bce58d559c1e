"""Permutation importance of survival and causal forests.

Their losses are not sums of per-row losses of the trees' outputs, which the core requires. Each
permuted table is therefore predicted whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from .._data._matrix import FeatureList, MixedFeatures, take_feature_rows, take_submatrix
from .._data._survival_targets import convert_survival_targets
from .._data._targets import convert_regression_targets
from .._model._causal import CausalKind, compute_ratios
from .._model._kind import ModelKind
from .._model._survival import ConcordanceScorer, SurvivalKind
from .._utils._execution import ExecutionContext, iterate_with_progress
from .._utils._typing import Array, Floats
from ._kind_data import read_kind_data
from ._row_origins import RowsOption
from ._scorer import Scorer
from ._scoring import score_out_of_sample


class PermutationLoss(NamedTuple):
    """`compute_losses` maps the trees' outputs to values whose weighted mean is the loss."""

    scorer: Scorer
    compute_losses: Callable[[Floats], Floats]
    measure: str
    notes: tuple[str, ...]
    #: Whether a column of noise has an expected importance of 0.
    is_testable: bool = True


@singledispatch
def create_permutation_loss(
    kind: ModelKind, model: Any, X: Any, y: Any, sample_weight: Any, **options: Any
) -> PermutationLoss:
    """Select the rows to score. `options` are `rows`, `max_rows` and `seed`."""
    kind.raise_unsupported("permutation importance")


@create_permutation_loss.register
def _create_concordance_loss(
    kind: SurvivalKind, model: Any, X: Any, y: Any, sample_weight: Any, **options: Any
) -> PermutationLoss:
    if y is None:
        raise ValueError("scoring requires the targets, but y is None")
    data = read_kind_data(model, X, convert_survival_targets(y), sample_weight)
    scorer = score_out_of_sample(data, **options)
    risks = scorer.predict()[:, 0]
    weights = np.where(np.isnan(risks), 0, scorer.weights)
    concordance = ConcordanceScorer(scorer.y, weights, model.n_jobs)
    concordance.score(risks)  # This raises if no pair of rows is comparable.
    scales = weights.sum() / np.where(weights > 0, weights, np.nan)

    def compute_losses(outputs: Floats) -> Floats:
        score, influences = concordance.compute_influences(outputs[:, 0])
        return np.asarray(-score - influences * scales)

    return PermutationLoss(
        scorer, compute_losses, "decrease in concordance when permuted", scorer.notes
    )


@create_permutation_loss.register
def _create_effect_loss(
    kind: CausalKind,
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    rows: RowsOption,
    **options: Any,
) -> PermutationLoss:
    targets = None if y is None else convert_regression_targets(y)
    data = read_kind_data(model, X, targets, sample_weight)
    if y is None and rows == "auto":
        rows = "new"
    scorer = score_out_of_sample(data, rows, **options)
    if scorer.n_train == len(scorer.rows):
        outcome, treatment = kind.residuals[scorer.origins.indices[scorer.rows]].T
        # The R-loss of Nie and Wager (2021), on the scale of a squared error of the effect.
        scale = kind.scale**2 / np.average(treatment**2, weights=scorer.weights)
        return PermutationLoss(
            scorer,
            lambda outputs: scale * (outcome - compute_ratios(outputs) * treatment) ** 2,
            "increase in squared error of the effect when permuted",
            scorer.notes,
        )
    ratios = compute_ratios(scorer.folds[0].selection.predict(ExecutionContext(model.n_jobs)))
    note = "Noise also changes the effect. For a test of each column, pass the training X and y."
    return PermutationLoss(
        scorer,
        lambda outputs: (kind.scale * (compute_ratios(outputs) - ratios)) ** 2,
        "mean squared change in the effect when permuted",
        (*scorer.notes[1:], note),
        is_testable=False,
    )


def compute_loss_increases(
    loss: PermutationLoss, feature_groups: Sequence[Sequence[int]], n_repeats: int, seed: int
) -> tuple[Floats, Floats]:
    """Return the mean loss increase from permuting each group, and its standard error."""
    scorer, data = loss.scorer, loss.scorer.data
    [fold], context = scorer.folds, ExecutionContext(data.model.n_jobs)
    features = take_submatrix(data.matrix, range(data.state.ensemble.n_features), scorer.rows)
    baseline, random = (
        loss.compute_losses(fold.selection.predict(context)),
        np.random.default_rng(seed),
    )
    results = []
    for group in iterate_with_progress(feature_groups, data.model._create_context("Permuting")):
        increases = np.zeros(len(baseline))
        for _ in range(n_repeats):
            permuted = permute_features(features, group, random.permutation(len(baseline)))
            outputs = fold.selection.with_matrix(permuted).predict(context)
            increases += loss.compute_losses(outputs) - baseline
        results.append(scorer.average_differences(increases / n_repeats))
    means, stderrs = np.transpose(results)
    return means, stderrs


def permute_features(features: FeatureList, group: Sequence[int], order: Array) -> FeatureList:
    dense = dict(features.dense if isinstance(features, MixedFeatures) else enumerate(features))
    dense |= {index: take_feature_rows(dense[index], order) for index in group if index in dense}
    if not isinstance(features, MixedFeatures):
        return list(dense.values())
    if dense.keys() >= set(group):
        return replace(features, dense=dense)
    tokens, is_permuted = features.to_token_csr(), np.isin(np.arange(len(features)), group)
    tokens = tokens.multiply(~is_permuted) + tokens[order].multiply(is_permuted)
    tokens.eliminate_zeros()
    return MixedFeatures.from_csr(dense, tokens, len(features))
