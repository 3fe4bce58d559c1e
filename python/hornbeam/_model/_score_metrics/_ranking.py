"""ROC AUC and average precision, with their influence functions."""

from dataclasses import dataclass
from typing import override

import numpy as np

from ..._metrics import ScoreCounts
from ..._utils._typing import Array, Floats
from ._base import ScoreMetric, UndefinedMetricError

RANKING_TITLES = {"auc": "AUC", "average_precision": "average precision"}


@dataclass(frozen=True, kw_only=True)
class RankingMetric(ScoreMetric):
    """The score of the positive class of two, or the one-vs-rest macro average of more."""

    positive_index: int

    @property
    @override
    def title(self) -> str:
        return RANKING_TITLES[self.name]

    @property
    @override
    def loss_title(self) -> str:
        return f"1 - {self.title}"

    @property
    @override
    def higher_is_better(self) -> bool:
        return True

    @override
    def _compute_loss(self, y: Array, predicted: Floats, weights: Floats) -> float:
        return float(np.average(1 - self._compute_scores(y, predicted, weights), weights=weights))

    @override
    def _compute_pseudo_values(
        self, y: Array, predicted: Floats, weights: Floats, units: Array
    ) -> Floats:
        return 1 - self._compute_scores(y, predicted, weights)

    def _compute_scores(self, y: Array, predicted: Floats, weights: Floats) -> Floats:
        """Return the score plus each row's influence on it."""
        labels = np.setdiff1d(y, np.array(self.unlearned_classes, np.intp))
        if len(labels) < 2:
            raise UndefinedMetricError(
                f"metric={self.name!r} needs at least two classes among the scored rows of "
                "each fold; pass more rows, or use metric='brier'"
            )
        labels = labels[[self.positive_index]] if predicted.shape[1] == 2 else labels
        compute = _compute_auc_values if self.name == "auc" else _compute_precision_values
        total = np.zeros(len(y))
        for label in labels:
            counts = ScoreCounts.from_scores(y == label, predicted[:, label], weights)
            positive_values, negative_values = compute(counts.positives, counts.negatives)
            total += np.where(
                y == label, positive_values[counts.indices], negative_values[counts.indices]
            )
        return total / len(labels)


def _compute_auc_values(positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
    """Return the pseudo-values of a positive and a negative row at each score (DeLong)."""
    positive_total, negative_total = positives.sum(), negatives.sum()
    negatives_below = 1 - (negatives.cumsum() - negatives / 2) / negative_total
    positives_above = (positives.cumsum() - positives / 2) / positive_total
    auc = (negatives_below * positives).sum() / positive_total
    return (
        auc + (negatives_below - auc) / positive_total,
        auc + (positives_above - auc) / negative_total,
    )


def _compute_precision_values(positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
    """Return the average precision plus its derivative by the weight of a row at each score."""
    selected, recall_steps = (positives + negatives).cumsum(), positives / positives.sum()
    precisions = positives.cumsum() / selected
    average = (recall_steps * precisions).sum()
    # A row changes the precision at its own score and at every lower score.
    gains, penalties = (
        (recall_steps * values / selected)[::-1].cumsum()[::-1]
        for values in (1 - precisions, precisions)
    )
    return average + (precisions - average) / positives.sum() + gains, average - penalties
