"""Greedy selection of the members' weights from their out-of-fold scores (Caruana et al., 2004)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from ..._utils._typing import Array, Floats

_GREEDY_STEPS = 20
_NEWTON_STEPS = 3
# The limit on the sum of the weights. With many classes it is their logarithm, since the votes of a
# forest are then very underconfident.
_MAX_SCALE = 1.5


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Rows with their members' out-of-fold scores. Regression targets must be of order 1."""

    y: Array
    weights: Floats
    #: `(n_rows, n_outputs)`: the scores of the best constant.
    prior_scores: Floats
    #: `(n_members, n_rows, n_outputs)`: each member's scores, minus `prior_scores`.
    deviations: Floats

    def combine_scores(self, member_weights: Floats) -> Floats:
        return np.asarray(
            self.prior_scores + np.einsum("m,mro->ro", member_weights, self.deviations)
        )

    def compute_losses(self, member_weights: Floats) -> Floats:
        """Return each row's squared error or log loss."""
        return compute_losses(self.y, self.combine_scores(member_weights))

    def select_weights(self) -> Floats:
        """Return non-negative weights. The remainder to a sum of 1 is that of the constant."""
        weights = np.full(len(self.deviations), 1 / len(self.deviations))
        max_scale = max(_MAX_SCALE, math.log(self.deviations.shape[2]))
        for _ in range(1 if self.y.dtype.kind == "f" else _NEWTON_STEPS):
            weights = _select_greedily(*self._expand_loss(weights), max_scale)
        return weights

    def _expand_loss(self, member_weights: Floats) -> tuple[Floats, Floats]:
        """Return `A` and `b`, where `wᵀAw / 2 - bᵀw` is the loss near `member_weights`."""
        scores, deviations = self.combine_scores(member_weights), self.deviations
        if self.y.dtype.kind == "f":
            residuals, curved = self.y[:, None] - scores, deviations
        else:
            factor = _get_softmax_factor(scores)
            probabilities, deviations = softmax(factor * scores, axis=1), factor * deviations
            residuals = (self.y[:, None] == np.arange(scores.shape[1])) - probabilities
            means = np.einsum("mro,ro->mr", deviations, probabilities)
            curved = probabilities * (deviations - means[..., None])
        # `einsum` does not call BLAS, whose rounding depends on its thread count.
        weighted = deviations * self.weights[:, None]
        hessian = np.einsum("mro,nro->mn", weighted, curved)
        slopes = np.einsum("mro,ro->m", weighted, residuals)
        return hessian, slopes + (hessian * member_weights).sum(axis=1)


def compute_losses(y: Array, scores: Floats) -> Floats:
    """Return each row's squared error, or its log loss if `y` holds class indices."""
    if y.dtype.kind == "f":
        return np.asarray((y - scores[:, 0]) ** 2)
    logs = log_softmax(_get_softmax_factor(scores) * scores, axis=1)
    return np.asarray(-logs[np.arange(len(y)), y])


def _get_softmax_factor(scores: Floats) -> float:
    """Two classes are scored by their log-odds, which differ by twice the softmax scores."""
    return 0.5 if scores.shape[1] == 2 else 1.0


def _select_greedily(hessian: Floats, slopes: Floats, max_scale: float) -> Floats:
    """Add members with replacement, each time the one whose mean has the least loss when scaled."""
    counts, identity = np.zeros(len(slopes)), np.eye(len(slopes))
    weights = counts
    for step in range(1, _GREEDY_STEPS + 1):
        candidates = (counts + identity) / step
        linear = (candidates * slopes).sum(axis=1)
        quadratic = np.einsum("cm,mn,cn->c", candidates, hessian, candidates)
        scales = np.clip(linear / np.maximum(quadratic, 1e-300), 0, max_scale)
        best = (scales * (scales * quadratic / 2 - linear)).argmin()
        counts, weights = counts + identity[best], scales[best] * candidates[best]
    return weights
