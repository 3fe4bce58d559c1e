"""Checks for covariate shift between the training rows and the scored rows."""

from collections.abc import Iterator

from ..._inspection._drift import drift
from ..._inspection._shift import shift
from ..._utils._typing import Array
from .._context import ReportContext, ScoringSet
from .._formatting import join_names, quote_name
from .._subtables import sample_table
from ._auxiliary_forest import MAX_AUXILIARY_ROWS
from ._diagnostic import MIN_ROWS, Diagnostic

_MAX_DRIFT_COLUMNS = 100
_MIN_DRIFT_AUC = 0.75
_MIN_SHIFTED_FRACTION = 0.1
_EXTRAPOLATION_NOTE = "Trees do not extrapolate beyond the values that they were trained on."


def check_holdout_drift(context: ReportContext) -> Iterator[Diagnostic]:
    """Test whether a classifier can distinguish the holdout rows (adversarial validation)."""
    # Later rows differ in their dates by definition.
    columns = [
        column
        for column in context.ranked_columns[:_MAX_DRIFT_COLUMNS]
        if column.kind != "datetime" and column.name != context.time_name
    ]
    split = context.holdout_split
    if split is None or not columns or len(split[1].y) < MIN_ROWS:
        return

    def sample_set(scoring_set: ScoringSet) -> tuple[dict[str, Array], list[str]]:
        table = context.get_table(scoring_set)
        features = context.schema.encode_features(table, context.model)
        texts = context.read_text_columns(table)
        table_columns = context.map_columns_to_features(features) | texts
        return sample_table(table_columns, columns, MAX_AUXILIARY_ROWS)

    (train, categorical), (holdout, _) = map(sample_set, split)
    result = drift(train, holdout, categorical_features=categorical)
    if result.auc >= _MIN_DRIFT_AUC:
        largest = result.importance[0]
        leading_count = (result.importance[:3] >= min(0.25 * largest, largest)).sum()
        names = [quote_name(name) for name in result.feature[:leading_count]]
        rows = "validation" if context.time is None else "latest"
        yield Diagnostic(
            "drift",
            f"The {rows} rows have drifted, mainly in {join_names(names)}",
            f"A forest distinguishes them from the other rows with an AUC of {result.auc:.2f}, "
            f"where 0.5 would mean no change. {_EXTRAPOLATION_NOTE}",
        )


def check_new_row_shift(context: ReportContext) -> Iterator[Diagnostic]:
    """Compare new rows with the ranges and categories that the model stored at fit."""
    if context.is_training_table or context.data.state.fingerprint is None:
        return
    result = shift(context.model, context.full_set.X)
    names = [
        f"{quote_name(name)} ({fraction:.0%})"
        for name, fraction in zip(result.feature, result.share, strict=True)
        if fraction >= _MIN_SHIFTED_FRACTION
    ]
    if names:
        yield Diagnostic(
            "drift",
            f"These rows have drifted from the training rows in {join_names(names)}",
            "That fraction of their values is outside the training range, in an unseen category "
            f"or newly missing. {_EXTRAPOLATION_NOTE}",
        )
