"""The findings on a causal forest. Effects are estimated from its training rows."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtr

from ..._model._causal import CausalKind, estimate_mean
from ..._utils._formatting import format_value
from ..._utils._typing import Array
from .._charts import BarChart, Chart, build_bars
from .._checks._diagnostic import Diagnostic
from .._formatting import format_amount, format_percent, quote_name
from .._scores import BASELINE
from ._findings import Findings, ReportInput

_SIGNIFICANCE_LEVEL = 0.05
# A row has weak overlap if its treatment varies less than this fraction of the average row's.
_WEAK_RELATIVE_VARIANCE = 0.25
_MAX_WEAK_FRACTION = 0.05
_MIN_GROUPS = 30
_QUARTILE_NAMES = ("lowest quarter", "second quarter", "third quarter", "highest quarter")
_METRIC_LABELS = {
    "average_effect": ("Average effect", "the mean change in the outcome from the treatment"),
    "stderr": ("Standard error", "the sampling error of that estimate"),
}
_ASSUMPTIONS = (
    "that the columns include every common cause of the treatment and the outcome, and nothing "
    "that the treatment affects. The data cannot confirm this."
)


def find_causal_results(kind: CausalKind, inputs: ReportInput) -> Findings:
    model = inputs.model
    if inputs.sample_weight is not None:
        raise ValueError("a causal forest stores the weights of its rows; omit sample_weight")
    effect = model.average_treatment_effect(kind.weights > 0)
    lower, upper = effect.compute_interval()
    treatment = "the treatment" if inputs.treatment is None else quote_name(inputs.treatment)
    cause = treatment if kind.is_binary else f"one more unit of {treatment}"
    headline = (
        f"On average, {cause} changes {quote_name(inputs.target)} by "
        f"{format_amount(effect.estimate)} (95% confidence interval {format_amount(lower)} to "
        f"{format_amount(upper)}). Without adjustment for the other columns, the difference is "
        f"{format_amount(kind.unadjusted_effect)}."
    )
    p_value = _test_heterogeneity(kind, model._get_state().bags.groups)
    charts: list[Chart] = []
    variation = f"There is no evidence that the effect differs between rows (p = {p_value:.2f})."
    if p_value < _SIGNIFICANCE_LEVEL:
        low, high = map(format_amount, np.nanquantile(model.oob_prediction_, [0.1, 0.9]))
        evidence = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
        variation = (
            f"The effect differs between rows ({evidence}): 80% of the estimates are between "
            f"{low} and {high}."
        )
        charts.append(_build_quartile_chart(model, kind))
    importance = inputs.compute_importance()
    return Findings(
        task="causal",
        page_title=f"The effect of {treatment.strip("'")} on {format_value(inputs.target)}",
        question="What is the effect?",
        headline=("Effect", headline),
        details=[("Spread", variation), ("Assumes", _ASSUMPTIONS)],
        scores={
            "Adjusted": {"average_effect": effect.estimate, "stderr": effect.stderr},
            BASELINE: {"average_effect": kind.unadjusted_effect, "stderr": math.nan},
        },
        metric_labels=_METRIC_LABELS,
        baseline_note="Both are from the training rows. The baseline ignores the other columns.",
        diagnostics=_run_checks(kind, effect.degrees_of_freedom + 1),
        charts=charts,
        importance=importance,
        plotted_result=importance,
        json_entries={
            "treatment": inputs.treatment,
            "interval": [lower, upper],
            "heterogeneity_p_value": p_value,
        },
    )


def _test_heterogeneity(kind: CausalKind, groups: Array | None) -> float:
    """Return the one-sided p-value of the covariance of the scores and the out-of-bag effects."""
    fractions = kind.weights / kind.weights.sum()
    scores, effects = kind.compute_scores(), np.nan_to_num(kind.oob_ratios)
    products = (scores - (scores * fractions).sum()) * (effects - (effects * fractions).sum())
    covariance, stderr, _ = estimate_mean(products, kind.weights, groups)
    # Two similar rows each predict the other, which at most doubles the variance.
    return float(ndtr(-covariance / stderr / math.sqrt(2))) if stderr > 0 else 1.0


def _run_checks(kind: CausalKind, unit_count: int) -> list[Diagnostic]:
    diagnostics = []
    if (trimming := kind.trimming) is not None:
        count, name = int((~trimming.has_overlap).sum()), quote_name(trimming.column_name)
        title = (
            f"The effect excludes {count:,} rows whose treatment is determined, mostly by {name}"
        )
        detail = "Similar rows all had the same treatment, so the effect on them is unknown."
        diagnostics.append(Diagnostic("trimmed", title, detail))
    variances = kind.treatment_variance
    is_weak = variances < _WEAK_RELATIVE_VARIANCE * np.average(variances, weights=kind.weights)
    if (fraction := float(np.average(is_weak, weights=kind.weights))) > _MAX_WEAK_FRACTION:
        title = f"The treatment is nearly predictable for {format_percent(fraction)} of rows"
        detail = "Few similar rows had another treatment, so the estimates for them are unreliable."
        diagnostics.append(Diagnostic("overlap", title, detail))
    if unit_count < _MIN_GROUPS:
        title = f"There are only {unit_count} independent rows or groups"
        detail = "The confidence intervals rely on a large sample, and may be too narrow."
        diagnostics.append(Diagnostic("few_groups", title, detail))
    return diagnostics


def _build_quartile_chart(model: Any, kind: CausalKind) -> BarChart:
    effects, is_used = np.nan_to_num(kind.oob_ratios), kind.weights > 0
    quartiles = np.quantile(effects[is_used], [0.25, 0.5, 0.75]).searchsorted(effects)
    groups = model._get_state().bags.groups
    units = np.arange(len(effects)) if groups is None else groups
    results = {
        name: model.average_treatment_effect(is_used & (quartiles == index))
        for index, name in enumerate(_QUARTILE_NAMES)
        if len(np.unique(units[is_used & (quartiles == index)])) > 1
    }
    estimates = np.array([result.estimate for result in results.values()])
    stderrs = np.array([result.stderr for result in results.values()])
    bars = build_bars(list(results), estimates, list(map(format_amount, estimates)), errors=stderrs)
    caption = "Rows are grouped by their out-of-bag estimate. Error bars are one standard error."
    return BarChart("Average effect by quartile of the estimated effect", bars, caption)
