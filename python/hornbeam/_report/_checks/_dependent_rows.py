"""Checks for rows that are not independent, so that a random split overestimates the score."""

import re
from collections.abc import Iterator

import numpy as np

from ..._data._column import Column
from ..._utils._formatting import format_count
from ..._utils._typing import Array, Floats
from .._context import ReportContext
from .._formatting import format_percent, join_names, quote_name
from ._auxiliary_forest import (
    MAX_AUXILIARY_COLUMNS,
    MAX_AUXILIARY_ROWS,
    compute_oob_errors,
    find_usable_rows,
)
from ._columns import ID_NAME
from ._diagnostic import MIN_ROWS, Diagnostic

_SUBJECT_NAME = re.compile(
    r"(?i)(?:subj(?:ect)?|patient|participant|person|respondent|customer|client|user|student"
    r"|employee|household|account|device|animal)[\W_]?(?:id|code|name|num(?:ber)?)?#?"
)
_TIME_NAME = re.compile(r"(?i)year|yr|date|time|timestamp|period|wave")
_MAX_TESTED_COLUMNS = 2
# Without an id's name, a column with larger groups is an ordinary category, which new rows share.
_MAX_UNNAMED_GROUP_SIZE = 50
_MIN_ERROR_INCREASE = 0.1


def check_duplicates(context: ReportContext) -> Iterator[Diagnostic]:
    if not (count := context.duplicate_count) or context.has_user_groups:
        return
    percentage = format_percent(count / context.n_rows)
    yield Diagnostic(
        "duplicates",
        f"{format_count(count, 'row')} ({percentage}) duplicate an earlier row",
        "A score is too optimistic if a held-out row has a duplicate among the training rows, as "
        "in a random split of this table. Remove the duplicates, unless they are separate cases.",
    )


def check_repeated_subjects(context: ReportContext) -> Iterator[Diagnostic]:
    """Find an id whose rows are correlated, and measure the error on unseen ids."""
    if not context.is_training_table or context.has_user_groups:
        return
    rows = find_usable_rows(context)
    if len(rows) < MIN_ROWS:
        return
    samples = (
        (column, _sample_subjects(context, column, rows))
        for column in context.schema
        if column.kind in ("numeric", "categorical") and column.name != context.time_name
    )
    candidates = [
        (correlation, column, *sample)
        for column, sample in samples
        if sample is not None and (correlation := _estimate_correlation(context, *sample)) > 0
    ]
    candidates.sort(key=lambda entry: (not _is_named_as_subject(entry[1]), -entry[0]))
    for _, column, sample, groups in candidates[:_MAX_TESTED_COLUMNS]:
        columns = list(dict.fromkeys([column, *context.ranked_columns[:MAX_AUXILIARY_COLUMNS]]))
        row_errors = compute_oob_errors(context, columns, sample).errors
        increases = compute_oob_errors(context, columns, sample, groups).errors - row_errors
        # The standard error is clustered by subject.
        stderr = np.hypot.reduce(np.bincount(groups, increases - increases.mean())) / len(sample)
        if increases.mean() > max(_MIN_ERROR_INCREASE * row_errors.mean(), 2 * stderr, 0.01):
            name = quote_name(column.name)
            yield Diagnostic(
                "repeated_id",
                f"{name} looks like a repeated id, so the score may not hold for a new one",
                f"In a small forest, the squared error is {row_errors.mean():.0%} of the "
                f"baseline's for a known {name} and {(row_errors + increases).mean():.0%} for an "
                "unseen one. If new rows will have new ids, pass this column as groups (--group).",
            )
            return


def _is_named_as_subject(column: Column) -> bool:
    return bool(ID_NAME.search(name := str(column.name)) or _SUBJECT_NAME.fullmatch(name))


def _sample_subjects(
    context: ReportContext, column: Column, rows: Array
) -> tuple[Array, Array] | None:
    """Return whole subjects' rows and group indices; `None` if `column` cannot be a subject id.

    The rows are sorted by subject, and shuffled within each.
    """
    has_subject_name = _is_named_as_subject(column)
    if not (has_subject_name or column in context.ranked_columns[:MAX_AUXILIARY_COLUMNS]):
        return None
    values = context.get_values(column)[rows]
    is_finite = np.isfinite(values)
    rows, values = rows[is_finite], values[is_finite]
    if (values % 1).any():
        return None
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    has_digits = all(re.search(r"\d", str(category)) for category in column.levels[:MIN_ROWS])
    min_group_count = 10 if has_subject_name else 30 if has_digits else 100
    if len(sizes) < min_group_count or len(rows) - len(sizes) < 0.2 * len(rows):
        return None
    # Subjects have similar row counts, while a measurement's values are concentrated at its mode.
    has_small_groups = len(rows) <= _MAX_UNNAMED_GROUP_SIZE * len(sizes)
    has_similar_sizes = np.square(sizes).mean() <= 2 * sizes.mean() ** 2
    if not (has_subject_name or (has_small_groups and has_similar_sizes)):
        return None
    rng = np.random.default_rng(0)
    group_count = max(MIN_ROWS, len(sizes) * MAX_AUXILIARY_ROWS // len(rows))
    selected = np.flatnonzero(rng.permutation(len(sizes))[groups] < group_count)
    selected = rng.permutation(selected)[:MAX_AUXILIARY_ROWS]
    selected = selected[groups[selected].argsort(kind="stable")]
    return rows[selected], np.unique(groups[selected], return_inverse=True)[1]


def _estimate_correlation(context: ReportContext, rows: Array, groups: Array) -> float:
    """Return the target's intraclass correlation, or 0 if it is not significant.

    Rows of one value are compared with rows of adjacent values, so a smooth effect gives 0.
    """
    y, sizes = context.data.y[rows], np.bincount(groups)
    if context.classes is None:
        y = np.sort(y).searchsorted(y) / len(y)

    def compute_distances(offset: int) -> Floats:
        """Pair each row with a different row of the group `offset` indices after its own."""
        first = np.flatnonzero(groups + offset < len(sizes) if offset else sizes[groups] > 1)
        starts, other_groups = sizes.cumsum() - sizes, groups[first] + offset
        second = starts[other_groups] + (first - starts[groups[first]] + 1) % sizes[other_groups]
        if context.classes is None:
            return np.asarray(np.square(y[first] - y[second]))
        return np.asarray(y[first] != y[second], float)

    within, between = compute_distances(0), compute_distances(1)
    if not (len(within) and between.any()):
        return 0.0
    stderr = np.sqrt(within.var() / len(within) + between.var() / len(between))
    difference = between.mean() - within.mean()
    return float(difference / between.mean()) if difference > 2.5 * stderr else 0.0


def check_leading_dates(context: ReportContext) -> Iterator[Diagnostic]:
    """Find a date among the leading columns when the score comes from randomly held-out rows."""
    if not context.is_training_table or context.holdout_set is not None:
        return
    if context.data.state.has_time_folds:
        return
    columns = [column for column in context.leading_columns if _is_time_column(context, column)]
    if names := [quote_name(column.name) for column in columns]:
        yield Diagnostic(
            "time",
            f"The model relies on the date in {join_names(names)}, so the score may not hold "
            "for later rows; measure that with --time",
            "Each scored row had training rows from before and after it, which a future row will "
            "not have. Pass the column as time (--time) to take the score from the latest rows.",
        )


def _is_time_column(context: ReportContext, column: Column) -> bool:
    if column.kind != "numeric" or not _TIME_NAME.fullmatch(str(column.name)):
        return column.kind == "datetime"
    # An unsorted year with many values is more often an attribute, such as a car's model year.
    values = context.get_values(column)
    return bool((values[1:] >= values[:-1]).all() or len(np.unique(values)) <= 10)
