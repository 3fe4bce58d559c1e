"""The concordance and the integrated Brier score of a survival forest."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, override

import numpy as np

from .._data._survival_targets import convert_survival_targets, encode_outcomes
from .._model._survival import ConcordanceScorer, SurvivalKind, compute_kaplan_meier
from .._utils._formatting import format_count, format_number
from .._utils._typing import Floats
from ._evaluation_result import EvaluationResult
from ._kind_data import read_kind_data
from ._row_origins import RowsOption
from ._scoring import score_out_of_sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TIME_COUNT = 50
# Up to this quantile of the observed times, no censoring weight exceeds 10.
_HORIZON_QUANTILE = 0.9
_RISK_GROUP_NAMES = ("lowest risk", "low risk", "high risk", "highest risk")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SurvivalEvaluation(EvaluationResult):
    """The result of `evaluate` for a survival forest.

    `actual` has two columns, the time and the event indicator, and `predicted` has risk scores.

    Attributes
    ----------
    metrics : dict of str to float
        "concordance" is Harrell's. "integrated_brier" is the mean of `brier_scores` over `times`.
    baseline : dict of str to float
        The same metrics for predicting the Kaplan-Meier curve of the training rows.
    times : ndarray of shape (n_times,)
        Evenly spaced times, from 0 to the 90th percentile of the scored rows' times.
    brier_scores : ndarray of shape (n_times,)
        The Brier score at each time, weighted by the inverse probability of remaining uncensored.
    risk_groups : dict of str to ndarray of shape (2, n_times)
        For each quartile of the risk score, its Kaplan-Meier curve and its mean predicted curve.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": range(100)}, {"time": range(200, 100, -1), "event": [True, False] * 50}
    >>> result = hb.evaluate(hb.RandomSurvivalForest(random_state=0).fit(X, y), X, y)
    >>> result.metrics["integrated_brier"] < result.baseline["integrated_brier"]
    True
    """

    times: Floats
    brier_scores: Floats
    risk_groups: dict[str, Floats]

    @property
    @override
    def title(self) -> str:
        """A one-line description of the table."""
        return "Metrics of the model and of a baseline that predicts one Kaplan-Meier curve"

    @override
    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the observed and the predicted survival curve of each quartile of the risk score.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": range(100)}, {"time": range(200, 100, -1), "event": [True, False] * 50}
        >>> ax = hb.evaluate(hb.RandomSurvivalForest(random_state=0).fit(X, y), X, y).plot()
        """
        from .._plot._survival import plot_risk_groups

        return plot_risk_groups(ax, self.times, self.risk_groups)


def evaluate_survival(
    kind: SurvivalKind,
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    rows: RowsOption,
    max_rows: int | None,
) -> SurvivalEvaluation:
    data = read_kind_data(model, X, convert_survival_targets(y), sample_weight)
    scorer = score_out_of_sample(data, rows, max_rows)
    risks, notes = scorer.predict()[:, 0], scorer.notes
    is_scored = ~np.isnan(risks)
    if unscored_count := int((~is_scored).sum()):
        notes += (f"{format_count(unscored_count, 'row')} excluded: in the bag of every tree.",)
    targets, weights, risks = scorer.y[is_scored], scorer.weights[is_scored], risks[is_scored]
    concordance = ConcordanceScorer(targets, weights, model.n_jobs).score(risks)
    horizon = np.quantile(targets[:, 0], _HORIZON_QUANTILE, method="inverted_cdf", weights=weights)
    times = np.linspace(0, horizon, _TIME_COUNT)
    context = model._create_context("Predicting curves")
    curves = kind.predict_curves(scorer.folds[0].selection, times, context, is_hazard=False)
    curves = curves[is_scored] if unscored_count else curves
    baseline = _evaluate_steps(kind.unique_times, kind.baseline_survival, times)
    brier_scores, baseline_scores = (
        compute_brier_scores(targets, weights, times, each) for each in (curves, baseline[None])
    )
    return SurvivalEvaluation(
        metrics={"concordance": concordance, "integrated_brier": _integrate(brier_scores)},
        baseline={"concordance": 0.5, "integrated_brier": _integrate(baseline_scores)},
        rows=scorer.rows[is_scored].astype(np.intp),
        actual=targets,
        predicted=risks,
        classes=None,
        n_train=scorer.n_train - unscored_count,
        notes=(*notes, f"The Brier score is averaged from time 0 to {format_number(horizon)}."),
        times=times,
        brier_scores=brier_scores,
        risk_groups=_summarize_risk_groups(targets, weights, risks, times, curves),
    )


def compute_brier_scores(targets: Floats, weights: Floats, times: Floats, curves: Floats) -> Floats:
    """Return the Brier score of `curves` at each of `times` (Graf et al., 1999).

    A row that is censored by then has weight 0. The others are weighted by the inverse probability
    of remaining uncensored, which is assumed not to depend on the features.
    """
    unique_times, outcomes = encode_outcomes(targets)
    uncensored = compute_kaplan_meier(outcomes, weights, len(unique_times), of_censoring=True)
    # Just before each row's own time, since an event precedes censoring at equal times.
    event_weights = weights * targets[:, 1] / np.append(1, uncensored)[outcomes // 2]
    scores = []
    for time, probability, survival in zip(
        times, _evaluate_steps(unique_times, uncensored, times), curves.T, strict=True
    ):
        survivor_losses = weights * (1 - survival) ** 2 / (probability or 1)
        losses = np.where(targets[:, 0] > time, survivor_losses, event_weights * survival**2)
        scores.append(losses.sum() / weights.sum())
    return np.array(scores)


def _evaluate_steps(step_times: Floats, values: Floats, times: Floats) -> Floats:
    """Evaluate a right-continuous step function that starts at 1."""
    return np.asarray(np.append(1, values)[step_times.searchsorted(times, "right")])


def _integrate(scores: Floats) -> float:
    return float(np.trapezoid(scores) / (len(scores) - 1))


def _summarize_risk_groups(
    targets: Floats, weights: Floats, risks: Floats, times: Floats, curves: Floats
) -> dict[str, Floats]:
    quartiles = np.quantile(risks, [0.25, 0.5, 0.75]).searchsorted(risks)
    groups = {}
    for index in np.unique(quartiles):
        is_member = quartiles == index
        unique_times, outcomes = encode_outcomes(targets[is_member])
        observed = compute_kaplan_meier(outcomes, weights[is_member], len(unique_times))
        observed = _evaluate_steps(unique_times, observed, times)
        # After its last censored row, nothing is known about a group.
        observed[(times > unique_times[-1]) & (observed > 0)] = np.nan
        predicted = np.average(curves[is_member], axis=0, weights=weights[is_member])
        groups[_RISK_GROUP_NAMES[index]] = np.array([observed, predicted])
    return groups
