"""Small forests that the checks fit on subsets of the columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._data._column import Column
from ..._estimators._forest import RandomForestClassifier, RandomForestRegressor
from ..._inspection._model_input import sample_rows
from ..._utils._typing import Array, Floats
from .._context import ReportContext
from .._subtables import build_table

MAX_AUXILIARY_ROWS = 5_000
MAX_AUXILIARY_COLUMNS = 12
# Bounds the rows x classes matrix of out-of-bag probabilities.
_MAX_CLASSES = 50
_TREE_COUNT = 24


class OobErrors(NamedTuple):
    """Each row's OOB prediction, and its squared error divided by the target's variance."""

    predicted: Floats
    errors: Floats

    @property
    def skill(self) -> float:
        """R², or the Brier skill score: 0 for a constant model and 1 for a perfect one."""
        return 1 - float(self.errors.mean())


def find_usable_rows(context: ReportContext) -> Array:
    """Return the indices of rows with positive weight, in the most frequent classes."""
    y, is_usable = context.data.y, context.data.weights > 0
    if context.classes is not None:
        is_usable &= np.isin(y, np.argsort(-np.bincount(y), kind="stable")[:_MAX_CLASSES])
    return np.flatnonzero(is_usable)


def sample_usable_rows(context: ReportContext) -> Array:
    rows = find_usable_rows(context)
    return np.asarray(rows[sample_rows(len(rows), MAX_AUXILIARY_ROWS)[0]])


def compute_oob_errors(
    context: ReportContext, columns: Sequence[Column], rows: Array, groups: Array | None = None
) -> OobErrors:
    """Fit a small forest on `columns` and `rows`, whose targets must not all be equal."""
    table, categorical = build_table(context.table_columns, columns, rows)
    y = context.data.y[rows]
    forest = (RandomForestRegressor if context.classes is None else RandomForestClassifier)(
        _TREE_COUNT,
        min_samples_leaf=5 if len(rows) >= 500 else 2,
        max_features=0.5,
        categorical_features=categorical,
        random_state=0,
    )
    if isinstance(forest, RandomForestRegressor):
        targets = ((y - y.min()) / np.ptp(y))[:, None]
        predicted = forest.fit(table, targets[:, 0], groups=groups).oob_prediction_[:, None]
    else:
        targets = y[:, None] == np.unique(y)
        predicted = forest.fit(table, y, groups=groups).oob_decision_function_
    # A row in every bag has no prediction, so it gets the mean target.
    predicted = np.where(np.isnan(predicted), targets.mean(axis=0), predicted)
    errors = np.square(predicted - targets).sum(axis=1) / targets.var(axis=0).sum()
    return OobErrors(predicted, errors)
