"""The default positive class of a binary target, which every metric and threshold shares."""

from .._utils._typing import Array, Floats
from ._state import FittedState

#: A target is imbalanced if its largest class is this many times its smallest.
IMBALANCE_RATIO = 2.5
# The second of these labels is positive by convention, whichever is more frequent.
_NEGATIVE_LABELS = {"1": ("0", "-1"), "true": ("false",), "yes": ("no",), "y": ("n",)}


def choose_positive_index(classes: Array, class_weights: Floats | None) -> int:
    """Return the minority class if it is imbalanced and its labels have no convention, else 1."""
    if len(classes) != 2 or class_weights is None:
        return 1
    first, second = (str(label).casefold().removesuffix(".0") for label in classes)
    if first in _NEGATIVE_LABELS.get(second, ()):
        return 1
    return 0 if class_weights[1] >= IMBALANCE_RATIO * class_weights[0] > 0 else 1


def get_default_positive_index(state: FittedState) -> int:
    """Apply `choose_positive_index` to the training rows, so that it is the same for each table."""
    if state.classes is None or state.fingerprint is None:
        return 1
    return choose_positive_index(state.classes, state.fingerprint.prior)
