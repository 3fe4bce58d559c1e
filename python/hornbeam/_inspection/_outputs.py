"""The output axis of a model's predictions: its labels, shape and scale."""

import json
from typing import Any

import numpy as np

from .. import _core
from .._model._positive_class import get_default_positive_index
from .._model._state import FittedState
from .._model._weighted._ensemble import get_core_ensemble
from .._utils._typing import Array, Codes, Floats
from .._utils._validation import raise_invalid_parameter

#: The scales on which the trees sum to the result of `predict` or `predict_proba`.
RESPONSE_SCALES = ("prediction", "probability")
_SCALES_BY_LINK = {"log": "log", "logistic": "log-odds", "softmax": "softmax score"}


def check_single_output(state: FittedState, operation: str) -> None:
    if state.n_outputs > 1:
        raise ValueError(
            f"{operation} needs a model of one output, but model has {state.n_outputs} outputs"
        )


def squeeze_output_axis(state: FittedState, values: Floats) -> Floats:
    """Remove the last axis of `values` for a single-output regressor."""
    return values[..., 0] if state.classes is None and values.shape[-1] == 1 else values


def get_output_labels(state: FittedState) -> Array | None:
    """Return the classes or, for multiple outputs, `y0`, `y1`, … or `y0=label`, …."""
    if state.n_outputs == 1:
        return state.classes
    if state.classes is None:
        return np.array([f"y{output}" for output in range(state.n_outputs)])
    outputs = np.repeat(np.arange(state.n_outputs), state.class_counts or ())
    pairs = zip(outputs, state.classes, strict=True)
    return np.array([f"y{output}={label}" for output, label in pairs])


def get_additive_scale(state: FittedState) -> str:
    """Return the name of the scale on which the trees, and so their contributions, are summed."""
    if state.classes is None and state.kind is not None:
        return state.kind.prediction_name
    aggregation = _core.get_aggregation_json(get_core_ensemble(state.ensemble))
    if aggregation is None:
        return "prediction" if state.classes is None else "probability"
    # The link of a calibrated forest is a dict of parameters.
    link = str(json.loads(aggregation)["link"])
    return _SCALES_BY_LINK.get(link, "prediction" if state.classes is None else "votes")


def describe_scale(scale: str) -> str:
    """Return the unit of a result of `get_additive_scale`, for use in a sentence."""
    return "log units" if scale == "log" else scale


def get_class_index(classes: Array, label: Any, parameter: str = "label") -> int:
    labels = classes.tolist()
    if label not in labels:
        raise_invalid_parameter(parameter, label, f"one of the classes {labels!r:.200}")
    return int(labels.index(label))


def get_positive_index(state: FittedState, pos_label: Any) -> int:
    """Return the index of the positive class of a binary classifier."""
    assert state.classes is not None
    if pos_label is None:
        return get_default_positive_index(state)
    return get_class_index(state.classes, pos_label, "pos_label")


def map_to_class_indices(classes: Array, labels: Array) -> Codes:
    """Return each label's index in `classes`, or `len(classes)` if it is absent."""
    indices = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([indices.get(label, len(classes)) for label in labels.tolist()], np.uint32)
