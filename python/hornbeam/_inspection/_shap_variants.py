"""Validation and summaries for SHAP interaction values and interventional SHAP values."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np

from .._data._column import ColumnName
from .._model._kind import UnsupportedModelError
from .._model._state import FittedState
from .._model._survival import SurvivalKind
from .._model._weighted._ensemble import WeightedEnsemble
from .._utils._typing import Floats
from .._utils._validation import check_bool


def check_shap_variant(state: FittedState, method: str, interactions: Any, background: Any) -> None:
    """Raise unless the model and `method` support the `interactions` and `background` arguments."""
    if check_bool("interactions", interactions):
        if background is not None:
            raise ValueError(
                "interactions=True cannot be combined with background: "
                "interaction values are path-dependent"
            )
        argument = "interactions=True"
    elif isinstance(background, Number):
        raise TypeError(
            f"background must be a table, such as a sample of the training rows, not {background!r}"
        )
    elif background is not None:
        argument = "background"
    else:
        return
    if method != "shap":
        raise ValueError(f"{argument} requires method='shap', but method is {method!r}")
    if isinstance(state.ensemble, WeightedEnsemble):
        model_name = "an AutoEnsemble"
    elif state.kind is not None and not isinstance(state.kind, SurvivalKind):
        model_name = state.kind.model_name
    else:
        return
    raise UnsupportedModelError(
        f"explain does not support {argument} for {model_name}, "
        "whose prediction is not a sum over trees"
    )


def rank_column_pairs(names: Sequence[ColumnName], strengths: Floats) -> tuple[list[str], Floats]:
    """Return the labels and entries of the upper triangle of `strengths`, in descending order."""
    first, second = np.triu_indices(len(names), 1)
    order = np.argsort(-strengths[first, second], kind="stable")
    first, second = first[order], second[order]
    pairs = zip(first.tolist(), second.tolist(), strict=True)
    labels = [f"{names[i]} \N{MULTIPLICATION SIGN} {names[j]}" for i, j in pairs]
    return labels, strengths[first, second]
