"""A row's SHAP values as waterfall steps from the average prediction to the row's prediction."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .._inspection._explain import explain
from .._inspection._explanation import Explanation
from .._model._offsets import describe_zero_offset
from .._model._positive_class import get_default_positive_index
from .._utils._formatting import format_count, format_value
from .._utils._typing import Floats
from ._formatting import format_amount, format_percent, quote_name

# SHAP values add up to the raw prediction within this tolerance, relative to their magnitude.
_ROUNDING_TOLERANCE = 1e-9


class ExplanationSteps(NamedTuple):
    """Step `i` leads from `totals[i]` to `totals[i + 1]`. The last total is the prediction."""

    labels: list[str]
    totals: Floats
    changes: list[str]
    summary: str


def compute_explanation_steps(
    model: Any,
    X: Any,
    to_target_units: Callable[[Floats], Floats],
    max_steps: int,
    offset: Floats | None = None,
    explanation: Explanation | None = None,
) -> Iterator[ExplanationSteps]:
    """Yield each row's steps, in probabilities or in the units that `to_target_units` returns.

    The `offset` of a boosted model is the last step. `explanation` replaces that of `X`.
    """
    explanation = explain(model, X) if explanation is None else explanation
    options = {} if offset is None else {"offset": offset}
    average_row, offset_label = "the average row", None
    if offset is not None:
        average_row += f" {describe_zero_offset(model._get_state())}"
        offset_label = "(exposure)" if explanation.scale == "log" else "(offset)"
    if (classes := explanation.classes) is None:
        kind = model._get_state().kind
        quantity = "" if kind is None else f"a {kind.prediction_name} of "
        for row, prediction in enumerate(model.predict(X, **options)):
            labels, totals = _accumulate_steps(explanation, row, explanation.values[row], max_steps)
            totals = np.exp(totals) if explanation.scale == "log" else totals
            labels, totals = _append_final_step(
                labels, totals, prediction, offset_label or "(clipping)"
            )
            yield _format_regression_steps(labels, to_target_units(totals), quantity, average_row)
        return
    positive_index = get_default_positive_index(model._get_state())
    for row, probabilities in enumerate(model.predict_proba(X, **options)):
        index = positive_index if len(classes) == 2 else int(probabilities.argmax())
        effects = explanation.values[row, :, index]
        labels, totals = _accumulate_steps(explanation, row, effects, max_steps)
        totals = _convert_to_probabilities(totals, explanation.scale)[:, index]
        labels, totals = _append_final_step(
            labels, totals, probabilities[index], offset_label or "(probability calibration)"
        )
        summary = (
            f"Predicted {quote_name(classes[probabilities.argmax()])}. The probability of "
            f"{quote_name(classes[index])} is {format_percent(probabilities[index])}. Steps are "
            f"in percentage points, from {format_percent(round(totals[0].clip(0, 1), 9))} for "
            f"{average_row}."
        )
        yield ExplanationSteps(
            labels, totals, [f"{100 * step:+.1f}" for step in np.diff(totals)], summary
        )


def _accumulate_steps(
    explanation: Explanation, row: int, effects: Floats, max_steps: int
) -> tuple[list[str], Floats]:
    """Return labels and running totals: the largest `effects`, then the others as one step."""
    order = np.argsort(-np.abs(effects), kind="stable")
    shown, omitted = np.split(order, [max_steps + (len(order) == max_steps + 1)])
    features, [feature_values] = explanation.features, explanation.format_feature_values([row])
    labels = [f"{format_value(features[index])} = {feature_values[index]}" for index in shown]
    steps = [explanation.base, *explanation.values[row, shown]]
    if len(omitted):
        labels.append(format_count(len(omitted), "other column"))
        steps.append(explanation.values[row, omitted].sum(axis=0))
    return labels, np.cumsum(steps, axis=0)


def _convert_to_probabilities(totals: Floats, scale: str) -> Floats:
    if scale == "log-odds":
        totals = totals * [0, 1]
    return totals if scale in ("probability", "votes") else softmax(totals, axis=1)


def _append_final_step(
    labels: list[str], totals: Floats, prediction: float, label: str
) -> tuple[list[str], Floats]:
    """Add a step for clipping, calibration or an offset, if `prediction` is not the last total."""
    if abs(prediction - totals[-1]) <= _ROUNDING_TOLERANCE * np.abs(totals).max():
        return labels, np.append(totals[:-1], prediction)
    return [*labels, label], np.append(totals, prediction)


def _format_regression_steps(
    labels: list[str], totals: Floats, quantity: str, average_row: str
) -> ExplanationSteps:
    changes = [f"{'+' * bool(step >= 0)}{format_amount(step)}" for step in np.diff(totals)]
    prediction, average = format_amount(totals[-1]), format_amount(totals[0])
    summary = f"Predicted {quantity}{prediction}, against {average} for {average_row}."
    return ExplanationSteps(labels, totals, changes, summary)
