"""The base class of metrics that are not means of per-row losses.

Such a metric gives each row a *pseudo-value* in place of a loss. The weighted mean of the
pseudo-values is the metric's loss, and their standard error estimates that of the metric. Paired
comparisons and significance tests therefore treat every metric alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, override

import numpy as np

from ..._metrics import Metric
from ..._utils._typing import Array, Floats


class UndefinedMetricError(ValueError):
    """The metric has no finite value on these rows."""


@dataclass(frozen=True, kw_only=True)
class ScoreMetric(Metric, ABC):
    """A metric of all rows together. `bind_rows` sets the fields that describe those rows."""

    has_core_loss: ClassVar[bool] = False

    weights: Floats
    clusters: Array | None = None
    unlearned_classes: Sequence[int] = ()

    @override
    def bind_rows(
        self, weights: Floats, clusters: Array | None, unlearned_classes: Sequence[int]
    ) -> Self:
        return replace(
            self, weights=weights, clusters=clusters, unlearned_classes=unlearned_classes
        )

    @override
    def compute_losses(self, y: Array, predicted: Floats) -> Floats:
        rows, losses = self._find_scored_rows(predicted), np.full(len(y), np.nan)
        if len(rows):
            units = np.arange(len(rows)) if self.clusters is None else self.clusters[rows]
            arguments = y[rows], predicted[rows], self.weights[rows], units
            losses[rows] = self._compute_pseudo_values(*arguments)
        return losses

    @override
    def compute_mean_loss(self, y: Array, predicted: Floats, weights: Floats) -> float:
        rows = self._find_scored_rows(predicted)
        if not len(rows):
            return np.nan
        return self._compute_loss(y[rows], predicted[rows], weights[rows])

    @abstractmethod
    def _compute_loss(self, y: Array, predicted: Floats, weights: Floats) -> float:
        """Return the loss of rows that all have a prediction."""

    @abstractmethod
    def _compute_pseudo_values(
        self, y: Array, predicted: Floats, weights: Floats, units: Array
    ) -> Floats:
        """Return each row's pseudo-value. Rows with equal `units` are not independent."""

    def _find_scored_rows(self, predicted: Floats) -> Array:
        return np.flatnonzero(~np.isnan(predicted[:, 0]) & (self.weights > 0))
