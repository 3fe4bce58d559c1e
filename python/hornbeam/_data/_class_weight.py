"""Conversion of the `class_weight` parameter to per-class and per-row weights."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from .._utils._typing import Array, Codes, Floats
from .._utils._validation import check_non_negative, raise_invalid_parameter

type WeightByLabel = Mapping[Any, float]
type ClassWeight = (
    Literal["balanced", "balanced_subsample"] | WeightByLabel | list[WeightByLabel] | None
)


def compute_row_class_weights(
    class_weight: ClassWeight, classes: list[Array], codes: Codes, sample_weight: Floats | None
) -> Floats:
    """Return each row's class weight. `codes` holds class indices: `(n_rows, n_outputs)`.

    "balanced" equalizes the sum of `sample_weight` across classes.
    """
    scaled_weight = None if sample_weight is None else sample_weight / sample_weight.max()

    def compute_class_totals(output_index: int) -> Array:
        return np.bincount(codes[:, output_index], scaled_weight, len(classes[output_index]))

    class_weights = compute_class_weights(class_weight, classes, compute_class_totals)
    return expand_class_weights(class_weights, codes)


def expand_class_weights(class_weights: list[Floats], codes: Codes) -> Floats:
    """Return, for each row, the product over outputs of the weight of its class."""
    row_weights = np.ones(len(codes))
    for output_weights, output_codes in zip(class_weights, codes.T, strict=True):
        row_weights *= output_weights[output_codes]
    return row_weights


def compute_class_weights(
    class_weight: ClassWeight, classes: list[Array], get_class_totals: Callable[[int], Array]
) -> list[Floats]:
    """Validate `class_weight`, and return the weights of the classes of each output.

    `get_class_totals(output_index)` returns the total sample weight of each class.
    """
    items = class_weight if isinstance(class_weight, list) else [class_weight] * len(classes)
    balanced_modes = ("balanced", "balanced_subsample")
    is_balanced = isinstance(class_weight, str) and class_weight in balanced_modes
    if not (is_balanced or all(isinstance(item, Mapping) for item in items)):
        expected = "None, 'balanced', 'balanced_subsample' or a dict"
        raise_invalid_parameter("class_weight", class_weight, expected)
    if len(items) != len(classes) or (isinstance(class_weight, Mapping) and len(classes) > 1):
        expected = f"a list of one dict for each of the {len(classes)} outputs"
        raise_invalid_parameter("class_weight", class_weight, expected)
    return [
        _look_up_weights(item, labels.tolist())
        if isinstance(item, Mapping)
        else _compute_balanced_weights(get_class_totals(output_index))
        for output_index, (item, labels) in enumerate(zip(items, classes, strict=True))
    ]


def _compute_balanced_weights(class_totals: Array) -> Floats:
    mean_total = class_totals.sum() / np.count_nonzero(class_totals)
    return np.asarray(mean_total / np.where(class_totals > 0, class_totals, np.inf))


def _look_up_weights(weights: WeightByLabel, labels: list[Any]) -> Floats:
    """Return the weight of each label, which defaults to 1.

    An unused key is valid, since a fold may lack a class, unless some label also has no key.
    """
    unweighted_labels, label_set = [label for label in labels if label not in weights], set(labels)
    if unweighted_labels and (unknown_keys := [key for key in weights if key not in label_set]):
        raise ValueError(
            f"The classes, {unweighted_labels[:10]}, are not in class_weight, and its keys "
            f"{unknown_keys[:10]} are not in y"
        )
    return np.array(
        [check_non_negative(f"class_weight[{label!r}]", weights.get(label, 1)) for label in labels]
    )
