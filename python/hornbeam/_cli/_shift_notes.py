"""Notes on the columns of a prediction file whose values differ from the training data."""

import numpy as np

from .._data._matrix import FeatureMatrix, count_rows
from .._model._shift_counts import count_shifted_values
from .._model._state import FittedState
from .._utils._execution import ExecutionContext
from .._utils._formatting import format_count

# A column gets a note if half of its rows are affected, or if it reaches both of these. Fewer
# values fall outside the training range by chance.
_MIN_AFFECTED_FRACTION = 0.1
_MIN_AFFECTED_ROWS = 20
_MAX_NOTED_COLUMNS = 5
_DESCRIPTIONS = [
    "below the training range",
    "above the training range",
    "in unseen categories",
    "missing (none were in training)",
]


class ShiftCounter:
    """Accumulates the counts of `hornbeam.shift` over batches."""

    def __init__(self, state: FittedState, n_jobs: int | None) -> None:
        self._state, self._n_jobs, self._row_count = state, n_jobs, 0
        self._counts = np.zeros((len(_DESCRIPTIONS), len(state.schema)), np.int64)

    def add_batch(self, features: FeatureMatrix) -> None:
        if self._state.fingerprint is None or count_rows(features) == 0:
            return
        counts = count_shifted_values(self._state, features, ExecutionContext(self._n_jobs))
        # Rows to predict are expected to be later than the training rows.
        above = counts.above * [column.kind != "datetime" for column in self._state.schema]
        self._counts += [counts.below, above, counts.unseen, counts.newly_missing]
        self._row_count += count_rows(features)

    def format_notes(self) -> list[str]:
        """Return one note for each affected column, the most affected first."""
        row_count, totals = self._row_count, self._counts.sum(axis=0)
        threshold = min(row_count / 2, max(_MIN_AFFECTED_FRACTION * row_count, _MIN_AFFECTED_ROWS))
        indices = np.argsort(-totals, kind="stable")[: np.sum(totals >= max(threshold, 1))]
        notes = [self._format_column_note(int(index)) for index in indices[:_MAX_NOTED_COLUMNS]]
        if omitted_count := len(indices) - len(notes):
            notes.append(f"The same applies to {format_count(omitted_count, 'more column')}.")
        return notes

    def _format_column_note(self, index: int) -> str:
        pairs = zip(self._counts[:, index], _DESCRIPTIONS, strict=True)
        details = ", ".join(f"{count:,} {description}" for count, description in pairs if count)
        name = self._state.schema.columns[index].name
        return (
            f"Of {format_count(self._row_count, 'value')} in {name!r}: "
            f"{details}. Their predictions may be unreliable."
        )
