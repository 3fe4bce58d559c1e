"""A table and its targets in a fitted model's encoding, and refits of the model on subsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .. import _core
from .._data._matrix import (
    EncodedFeature,
    FeatureMatrix,
    compute_present_mask,
    count_rows,
    take_submatrix,
)
from .._data._schema import EncodedTable
from .._data._targets import convert_regression_targets, convert_sample_weight, encode_labels
from .._estimators._base import BaseTreeModel
from .._model._offsets import convert_scoring_offsets, select_class_offsets, to_offset_argument
from .._model._positive_class import get_default_positive_index
from .._model._state import FittedState
from .._utils._typing import Array, Codes, Floats
from ._model_input import check_not_empty, get_fitted_state
from ._outputs import check_single_output, map_to_class_indices

# A temporary refit needs no optional results and no progress bar.
_REFIT_PARAMS = {"oob_score": False, "keep_quantiles": False, "warm_start": False, "verbose": 0}


@dataclass(frozen=True)
class LabeledData:
    """The table `X`, its encoded `matrix`, and its targets.

    For a classifier, `y` holds indices into `classes`, which lists the model's classes followed by
    any labels that did not occur in training.
    """

    model: BaseTreeModel
    state: FittedState
    X: Any
    matrix: FeatureMatrix
    y: Array
    classes: Array | None
    weights: Floats
    #: `(n_rows, n_outputs)`: added to the scores of a boosted model.
    offsets: Floats | None = None

    @property
    def n_classes(self) -> int | None:
        return None if self.classes is None else len(self.classes)

    @property
    def positive_index(self) -> int:
        return get_default_positive_index(self.state)

    def create_targets(self) -> _core.Targets:
        return _core.Targets(len(self.y), self.y, self.n_classes, None)

    def get_offsets(self, rows: Array, state: FittedState | None = None) -> Floats | None:
        """Return the offsets of `rows`, for the classes of a refit's `state` if one is given."""
        if self.offsets is None:
            return None
        if state is None or state.classes is None or self.classes is None:
            return self.offsets[rows]
        return select_class_offsets(
            self.offsets[rows], map_to_class_indices(self.classes, state.classes)
        )

    def get_offset_argument(self, rows: Array) -> dict[str, Any]:
        """Return the `offset` keyword argument of a refit on `rows`, if the model's fit had one."""
        if self.offsets is None or not self.state.has_offset:
            return {}
        offsets = self.offsets[rows]
        if self.classes is not None:
            offsets = select_class_offsets(offsets, np.unique(self.y[rows]))
        return {"offset": to_offset_argument(offsets)}

    def build_table(self, features: Sequence[int], rows: Codes) -> EncodedTable:
        """Return `rows` of the columns with these `features`, as the input of a refit."""
        schema = self.state.schema
        columns = np.unique(schema.sources[features]).tolist()
        return EncodedTable(
            schema._select_columns(columns), take_submatrix(self.matrix, features, rows)
        )

    def refit(self, features: Sequence[int], rows: Codes, groups: Codes | None) -> FittedState:
        """Fit a clone of the model on `features` of `rows`, and return its state."""
        schema, params = self.state.schema, self.model.get_params()
        overrides: dict[str, Any] = dict(_REFIT_PARAMS)
        if params.get("random_state") is None:
            overrides["random_state"] = 0
        if (constraints := params.get("monotonic_cst")) is not None:
            if isinstance(constraints, dict):
                constraints = [constraints.get(column.name, 0) for column in schema]
            columns = np.unique(schema.sources[features])
            overrides["monotonic_cst"] = np.asarray(constraints)[columns]
        model: Any = clone(self.model)
        model.set_params(**{name: value for name, value in overrides.items() if name in params})
        y = self.y[rows] if self.classes is None else self.classes[self.y[rows]]
        options: dict[str, Any] = {} if groups is None else {"groups": groups[rows]}
        options |= self.get_offset_argument(rows)
        model.fit(self.build_table(features, rows), y, self.weights[rows], **options)
        return get_fitted_state(model)


def read_labeled_data(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any = None
) -> LabeledData:
    state = get_fitted_state(model)
    check_single_output(state, "scoring")
    matrix = state.schema.encode_table(X, model)
    n_rows = count_rows(matrix)
    check_not_empty(n_rows)
    if y is None:
        raise ValueError("scoring requires the targets, but y is None")
    if state.classes is None:
        classes, targets = None, convert_regression_targets(y)
    else:
        classes, targets = _encode_class_labels(state.classes, y)
    weights = convert_sample_weight(sample_weight, n_rows)
    # The constructor validates the lengths and values of the targets and weights.
    _core.Targets(n_rows, targets, None if classes is None else len(classes), weights)
    weights = np.ones(n_rows) if weights is None else weights
    if state.objective is not None:
        state.objective.check_targets(targets, weights)
    offsets = convert_scoring_offsets(state, offset, n_rows)
    return LabeledData(model, state, X, matrix, targets, classes, weights, offsets)


def to_masked_array(encoded: EncodedFeature, category_count: int | None) -> Array:
    """Convert an encoded feature to an input column for `fit`, with missing values masked."""
    is_present = compute_present_mask(encoded, is_categorical=category_count is not None)
    return encoded[0] if is_present.all() else np.ma.MaskedArray(encoded[0], ~is_present)


def _encode_class_labels(classes: Array, y: Any) -> tuple[Array, Array]:
    """Return `classes` extended by the unseen labels of `y`, and `y` as indices into them."""
    labels, codes = encode_labels(y)
    indices = map_to_class_indices(classes, labels)
    is_unseen = indices == len(classes)
    if is_unseen.all():
        raise ValueError(
            f"y has none of the model's classes: its first labels are {labels[:5].tolist()}, "
            f"and the first of classes_ are {classes[:5].tolist()}"
        )
    if is_unseen.any():
        indices[is_unseen] += np.arange(is_unseen.sum(), dtype=np.uint32)
        classes = np.concatenate([classes, labels[is_unseen]])
    return classes, indices[codes]
