"""`hornbeam predict --threshold`: the rule from class probabilities to a predicted class."""

from typing import NamedTuple

import numpy as np
import polars as pl

from .._utils._typing import Array, Floats


class DecisionRule(NamedTuple):
    """Without a `threshold`, the most probable class is predicted."""

    threshold: float | None
    positive_index: int
    notes: list[str]

    def select_classes(self, probabilities: Floats) -> Array:
        if self.threshold is None:
            return np.asarray(probabilities.argmax(axis=1))
        is_positive = probabilities[:, self.positive_index] >= self.threshold
        return np.where(is_positive, self.positive_index, 1 - self.positive_index)


def create_decision_rule(
    classes: Array | None, threshold: float | None, pos_label: str | None, default_index: int
) -> DecisionRule:
    if threshold is None:
        if pos_label is not None:
            raise ValueError("--pos-label requires --threshold")
        return DecisionRule(None, 1, [])
    if classes is None or len(classes) != 2:
        actual = "is not a classifier" if classes is None else f"has {len(classes):,}"
        raise ValueError(f"--threshold needs a classifier of two classes, but this model {actual}")
    labels = pl.Series(classes.tolist()).cast(pl.String).to_list()  # As in the output.
    if pos_label not in (None, *labels):
        raise ValueError(f"--pos-label must be {labels[0]!r} or {labels[1]!r}, not {pos_label!r}")
    index = default_index if pos_label is None else labels.index(pos_label)
    note = f"Predicted {labels[index]!r} where its probability is at least {threshold:g}."
    return DecisionRule(threshold, index, [note])
