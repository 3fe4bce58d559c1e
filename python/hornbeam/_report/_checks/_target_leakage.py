"""Checks for columns that are derived from the target, or recorded after it."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ..._data._column import Column
from ..._utils._formatting import format_count, format_value
from ..._utils._typing import Array, Floats
from .._context import ReportContext
from .._formatting import format_percent, join_names, quote_name
from ._auxiliary_forest import MAX_AUXILIARY_COLUMNS, compute_oob_errors, sample_usable_rows
from ._diagnostic import MIN_ROWS, Diagnostic

_CANDIDATE_COUNT = 3
# At this skill a column determines the target, whatever the other columns do.
_DETERMINING_SKILL = 0.98
_DETERMINING_RANK_CORRELATION = 0.995
_SUSPECT_SKILL = 0.85
# A column's fill rate outside the class, over its fill rate in the class.
_MAX_FILL_RATE_RATIO = 0.02
_MAX_P_VALUE = 1e-4
_RECOMMENDATION = (
    "If it is unknown at prediction time, the score is too optimistic: drop it and refit."
)


def check_target_leakage(context: ReportContext) -> Iterator[Diagnostic]:
    """Yield at most one diagnostic for each column."""
    rows = sample_usable_rows(context)
    if len(context.schema) < 2 or len(rows) < MIN_ROWS or not np.ptp(context.data.y[rows]):
        return
    diagnostics = dict(chain(_check_fill_patterns(context), _check_single_columns(context, rows)))
    yield from diagnostics.values() or _check_linear_identity(context, rows)


def _check_single_columns(
    context: ReportContext, rows: Array
) -> Iterator[tuple[Column, Diagnostic]]:
    for column in context.ranked_columns[:_CANDIDATE_COUNT]:
        result = compute_oob_errors(context, [column], rows)
        is_monotonic = context.classes is None and (
            _compute_rank_correlation(result.predicted[:, 0], context.data.y[rows])
            >= _DETERMINING_RANK_CORRELATION
        )
        if (
            is_monotonic
            or result.skill >= _DETERMINING_SKILL
            or (
                result.skill >= _SUSPECT_SKILL
                and _is_noisy_copy(context, column, rows, result.skill)
            )
        ):
            title = f"{quote_name(column.name)} may leak the target"
            skill = format_percent(result.skill)
            detail = f"Alone it removes {skill} of the baseline's squared error."
            yield column, Diagnostic("leak", title, f"{detail} {_RECOMMENDATION}")


def _is_noisy_copy(context: ReportContext, column: Column, rows: Array, skill: float) -> bool:
    """Return whether `column`, of this `skill` alone, behaves as a noisy copy of the target.

    The other columns then predict the target, much worse than the copy, and add little to it. A
    strong cause, such as a diamond's weight, leaves a residual that the other causes explain.
    """
    others = [
        other for other in context.ranked_columns[:MAX_AUXILIARY_COLUMNS] if other is not column
    ]
    other_skill = compute_oob_errors(context, others, rows).skill
    if other_skill < 0.1 or 1 - other_skill < 3 * (1 - skill):
        return False
    return 1 - compute_oob_errors(context, [column, *others], rows).skill > 0.6 * (1 - skill)


def _compute_rank_correlation(first: Floats, second: Floats) -> float:
    ranks = [np.sort(values).searchsorted(values) for values in (first, second)]
    return float(np.asarray(np.corrcoef(ranks))[0, 1]) if np.ptp(first) else 0.0


def _check_linear_identity(context: ReportContext, rows: Array) -> Iterator[Diagnostic]:
    """Find leading columns of which a numeric target is an exact linear function."""
    columns = [
        column
        for column in context.significant_columns[:MAX_AUXILIARY_COLUMNS]
        if column.kind == "numeric"
    ]
    if context.classes is not None or len(columns) < 2:
        return
    vectors = [context.to_target_units(context.data.y), *map(context.get_values, columns)]
    matrix = np.column_stack([vector[rows] for vector in vectors])
    matrix = matrix[np.isfinite(matrix).all(axis=1)]
    if len(matrix) < MIN_ROWS + len(columns):
        return
    matrix /= np.abs(matrix).max(axis=0).clip(np.finfo(float).tiny)
    matrix -= matrix.mean(axis=0)
    targets, features = matrix[:, 0], matrix[:, 1:]
    coefficients = np.linalg.lstsq(features, targets)[0]
    if (targets - features @ coefficients).std() < 1e-3 * targets.std():
        is_term = np.abs(coefficients) * features.std(axis=0) > 1e-3 * targets.std()
        names = [quote_name(columns[index].name) for index in np.flatnonzero(is_term)]
        yield Diagnostic(
            "leak",
            f"The target is a linear function of {join_names(names)}",
            "If those are unknown at prediction time, the score is too optimistic: drop them and "
            "refit. If they are known, the formula is exact and needs no model.",
        )


def _check_fill_patterns(context: ReportContext) -> Iterator[tuple[Column, Diagnostic]]:
    """Find columns that are filled, or empty, for one outcome only."""
    labels, descriptions = _encode_outcomes(context)
    counts = np.bincount(labels, minlength=len(descriptions))
    for column in context.schema:
        for state, has_state, min_rate in _list_states(context, column, len(descriptions) == 2):
            state_counts = np.bincount(labels[has_state], minlength=len(counts))
            label = int(state_counts.argmax())
            inside, outside = state_counts[label], state_counts.sum() - state_counts[label]
            if inside < max(1, min_rate * counts[label]) or counts[label] == len(labels):
                continue
            rate, other_rate = inside / counts[label], outside / (len(labels) - counts[label])
            p_value = (counts[label] / len(labels)) ** inside * len(context.schema) * len(counts)
            if other_rate <= _MAX_FILL_RATE_RATIO * rate and p_value < _MAX_P_VALUE:
                only = "almost only" if outside else "only"
                title = f"{quote_name(column.name)} is {state} {only} where {descriptions[label]}"
                detail = (
                    f"It is {state} in {format_percent(rate)} of those rows and in "
                    f"{format_count(int(outside), 'other row')}, so it may be recorded after the "
                    "outcome."
                )
                yield column, Diagnostic("leak", title, f"{detail} {_RECOMMENDATION}")


def _encode_outcomes(context: ReportContext) -> tuple[Array, list[str]]:
    """Return each row's outcome index, and descriptions. A numeric target is zero or nonzero."""
    target = format_value(context.target)
    if context.classes is not None:
        return context.data.y, [f"{target} is {quote_name(label)}" for label in context.classes]
    is_nonzero = context.to_target_units(context.data.y) != 0
    return is_nonzero.astype(np.intp), [f"{target} is 0", f"{target} is not 0"]


def _list_states(
    context: ReportContext, column: Column, is_binary: bool
) -> list[tuple[str, Array, float]]:
    """Return each state's name, row mask, and the fraction of an outcome's rows it must cover."""
    values = context.get_values(column)
    is_missing = np.isnan(values)
    if is_missing.any():
        return [("missing", is_missing, 0.5), ("filled", ~is_missing, 0.1)]
    # An amount that does not apply is often recorded as 0. An indicator is an ordinary cause.
    is_candidate = is_binary and column in context.ranked_columns[:_CANDIDATE_COUNT]
    if is_candidate and column.kind == "numeric" and len(np.unique(values)) > 10:
        return [("nonzero", values != 0, 0.25)]
    return []
