"""The metric and the constant baseline that suit a model's `Objective`.

Each function takes the `objective` of a fitted state, which is `None` except in boosting.
"""

import math
from dataclasses import dataclass
from typing import override

import numpy as np
from scipy.special import logsumexp, xlogy

from .._metrics import Metric, choose_metric
from .._utils._typing import Array, Floats
from ._objective import Objective

METRIC_TITLES = {
    "pinball_loss": "pinball loss",
    "poisson_deviance": "Poisson deviance",
    "gamma_deviance": "gamma deviance",
    "tweedie_deviance": "Tweedie deviance",
}


@dataclass(frozen=True, kw_only=True)
class _ParametricMetric(Metric):
    """The mean pinball loss of a quantile, or the mean Tweedie deviance of a power."""

    parameter: float

    @property
    @override
    def title(self) -> str:
        return METRIC_TITLES[self.name]

    @property
    @override
    def core_loss(self) -> dict[str, float]:
        return {self.loss: self.parameter}

    @override
    def compute_losses(self, y: Array, predicted: Floats) -> Floats:
        if self.loss == "deviance":
            return _compute_deviances(y, predicted[:, 0], self.parameter)
        errors = y - predicted[:, 0]
        return np.asarray(np.maximum(self.parameter * errors, (self.parameter - 1) * errors))


def choose_objective_metric(
    objective: Objective | None, name: str | None, y: Array, weights: Floats, n_classes: int | None
) -> Metric:
    """Resolve the `metric` parameter, whose default is the metric of `objective` if it has one."""
    if objective is None or name not in (None, objective.metric_name):
        return choose_metric(name, y, weights, n_classes)
    name, power = objective.metric_name, objective.variance_power
    if name not in METRIC_TITLES:
        return choose_metric(name, y, weights, n_classes)
    loss, parameter = ("pinball", objective.quantile) if power is None else ("deviance", power)
    assert parameter is not None
    return _ParametricMetric(name, loss, 1.0, False, parameter=parameter)


def compute_objective_metrics(
    objective: Objective | None, y: Array, predicted: Floats, baseline: Floats, weights: Floats
) -> dict[str, float]:
    """Return the metric of `objective`, and the fraction "d2" of the baseline's that is removed.

    A quantile model also gets "coverage". `predicted` and `baseline` are `(n_rows, 1)`.
    """
    if objective is None or objective.metric_name is None:
        return {}
    metric = choose_objective_metric(objective, None, y, weights, None)
    fractions = weights / weights.sum()
    loss, baseline_loss = (
        float((metric.compute_losses(y, values) * fractions).sum())
        for values in (predicted, baseline)
    )
    d2 = 1 - loss / baseline_loss if baseline_loss > 0 else float(loss == 0)
    metrics = {metric.name: loss, "d2": d2 if len(y) > 1 else math.nan}
    if objective.loss == "quantile":
        metrics["coverage"] = float(fractions[y <= predicted[:, 0]].sum())
    return metrics


def predict_baseline(
    objective: Objective, y: Floats, weights: Floats, offsets: Floats | None
) -> Floats:
    """Return the `(n_rows, 1)` predictions of `offsets` plus the best constant score for `y`."""
    shifts = np.zeros(len(y)) if offsets is None else offsets[:, 0]
    fractions = weights / weights.sum()
    if (power := objective.variance_power) is not None:
        observed = logsumexp((1 - power) * shifts, b=fractions * y)
        expected = logsumexp((2 - power) * shifts, b=fractions)
        return np.asarray(np.exp(shifts + observed - expected))[:, None]
    if objective.quantile is None:
        constant = ((y - shifts) * fractions).sum()
    else:
        constant = np.quantile(
            y - shifts, objective.quantile, weights=fractions, method="inverted_cdf"
        )
    return np.asarray(shifts + constant)[:, None]


def _compute_deviances(y: Floats, means: Floats, power: float) -> Floats:
    """Return the Tweedie deviances, as a function of `y / means` so that no term overflows."""
    ratios = np.divide(y, means, out=np.zeros(len(y)), where=y != 0)
    if power == 1:
        deviances = xlogy(ratios, ratios) - ratios + 1
    elif power == 2:
        deviances = ratios - np.log(ratios) - 1
    else:
        deviances = (ratios ** (2 - power) / (1 - power) + 1) / (2 - power) - ratios / (1 - power)
    return np.asarray(2 * means ** (2 - power) * np.maximum(deviances, 0))
