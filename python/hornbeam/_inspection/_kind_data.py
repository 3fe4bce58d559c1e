"""Rows and targets for scoring a survival or causal forest, which is never refitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, override

import numpy as np

from .. import _core
from .._data._matrix import count_rows
from .._data._targets import convert_sample_weight
from .._utils._typing import Codes, Floats
from ._labeled_data import LabeledData
from ._model_input import check_not_empty


@dataclass(frozen=True)
class KindData(LabeledData):
    """`y` is the target that the model's training rows were hashed with."""

    @override
    def create_targets(self) -> _core.Targets:
        return _create_targets(len(self.y), self.y, None)

    @override
    def refit(self, features: Sequence[int], rows: Codes, groups: Codes | None) -> NoReturn:
        raise ValueError(
            "X holds training rows, and this forest has no out-of-bag rows to score them with; "
            "pass new rows, or fit with bootstrap=True"
        )


def read_kind_data(model: Any, X: Any, y: Floats | None, sample_weight: Any) -> KindData:
    """Encode `X`, and validate it against the converted targets `y`, which are 0 for `None`."""
    state = model._get_state()
    matrix = model._encode_table(state, X)
    check_not_empty(n_rows := count_rows(matrix))
    y = np.zeros(n_rows) if y is None else y
    weights = convert_sample_weight(sample_weight, n_rows)
    _create_targets(n_rows, y, weights)
    return KindData(
        model, state, X, matrix, y, None, np.ones(n_rows) if weights is None else weights
    )


def _create_targets(n_rows: int, y: Floats, weights: Floats | None) -> _core.Targets:
    """The constructor validates the lengths and values of the targets and weights."""
    return _core.Targets(n_rows, y, None, weights, None if y.ndim == 1 else y.shape[1])
