"""Counts out-of-distribution values. `hornbeam predict` uses this without scikit-learn."""

from typing import NamedTuple

import numpy as np

from .. import _core
from .._data._matrix import FeatureMatrix, split_features
from .._utils._execution import ExecutionContext
from .._utils._typing import Array
from ._state import FittedState
from ._weighted._ensemble import get_core_ensemble


class ShiftCounts(NamedTuple):
    """Row counts for each column of the schema. `missing` excludes unseen categories."""

    below: Array
    above: Array
    unseen: Array
    newly_missing: Array
    missing: Array


def count_shifted_values(
    state: FittedState, features: FeatureMatrix, context: ExecutionContext
) -> ShiftCounts:
    """`features` must come from `state.schema.encode_table`, and the fingerprint must be set."""
    assert state.fingerprint is not None
    ranges, indices = state.fingerprint.feature_ranges, state.schema.feature_offsets[:-1]
    encoded = split_features(features)
    selection = _core.RowSelection(get_core_ensemble(state.ensemble), features)
    counts = selection.count_out_of_range(ranges, context)
    below, above, missing = counts[indices].astype(np.int64).T
    pairs = zip(state.schema, indices, strict=True)
    unseen = np.array([column.is_unseen(encoded[index]).sum() for column, index in pairs])
    missing = missing - unseen
    newly_missing = np.where(ranges[indices, 2] == 0, missing, 0)
    return ShiftCounts(below, above, unseen, newly_missing, missing)
