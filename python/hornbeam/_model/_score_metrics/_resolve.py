"""Resolution of the `metric` parameter of inspection and tuning functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self, override

import numpy as np

from ..._metrics import Metric
from ..._utils._typing import Array, Floats
from .._objective import Objective
from .._objective_metrics import choose_objective_metric
from .._positive_class import choose_positive_index
from ._callable import create_callable_metric, find_metric_function
from ._ranking import RANKING_TITLES, RankingMetric

type MetricOption = str | Callable[..., Any] | None


class TargetUnitsOption(NamedTuple):
    """A `metric` that applies after `to_target_units` converts the targets and predictions."""

    metric: MetricOption
    to_target_units: Callable[[Floats], Floats]


@dataclass(frozen=True, kw_only=True)
class _TargetUnitsMetric(Metric):
    has_core_loss: ClassVar[bool] = False

    metric: Metric
    to_target_units: Callable[[Floats], Floats]

    @property
    @override
    def title(self) -> str:
        return self.metric.title

    @property
    @override
    def higher_is_better(self) -> bool:
        return self.metric.higher_is_better

    @property
    @override
    def max_sample_size(self) -> float:
        return self.metric.max_sample_size

    @override
    def to_score(self, mean_loss: Floats) -> Floats:
        return self.metric.to_score(mean_loss)

    @override
    def bind_rows(
        self, weights: Floats, clusters: Array | None, unlearned_classes: Sequence[int]
    ) -> Self:
        return replace(self, metric=self.metric.bind_rows(weights, clusters, unlearned_classes))

    @override
    def compute_losses(self, y: Array, predicted: Floats) -> Floats:
        return self.metric.compute_losses(self.to_target_units(y), self.to_target_units(predicted))


def resolve_metric(
    option: MetricOption | TargetUnitsOption,
    y: Array,
    weights: Floats,
    classes: Array | None,
    objective: Objective | None = None,
    positive_index: int | None = None,
) -> Metric:
    """Return the metric for rows with these targets and weights.

    Without a model's `positive_index`, these rows determine the positive class.
    """
    if isinstance(option, TargetUnitsOption):
        convert = option.to_target_units
        metric = resolve_metric(option.metric, convert(y), weights, None, objective)
        return _TargetUnitsMetric(
            metric.name, "", metric.scale, False, metric=metric, to_target_units=convert
        )
    if positive_index is None:
        class_weights = None if classes is None else np.bincount(y, weights, len(classes))
        positive_index = 1 if classes is None else choose_positive_index(classes, class_weights)
    if isinstance(option, str):
        option = "auc" if option == "roc_auc" else find_metric_function(option, classes) or option
    if callable(option):
        return create_callable_metric(option, y, weights, classes, positive_index)
    if classes is not None and isinstance(option, str) and option in RANKING_TITLES:
        return RankingMetric(option, "", 1.0, True, weights=weights, positive_index=positive_index)
    n_classes = None if classes is None else len(classes)
    return choose_objective_metric(objective, option, y, weights, n_classes)
