"""Conformal prediction sets, from the out-of-sample probability of each row's true class."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from ..._serialization._records import Storable, StoredAs
from ..._utils._typing import Array, Floats
from ._coverage import check_equal_lengths, compute_calibration_weights, compute_conformal_quantile


@dataclass(frozen=True, eq=False)
class ClassificationConformalScores(Storable, stored_as="Votes"):
    """The class index of each calibration row, and the probability predicted for that class."""

    labels: Annotated[Array, StoredAs("labels")]
    #: Infinite where the true class is the most probable, since every set includes that class.
    probabilities: Annotated[NDArray[np.float32], StoredAs("shares")]
    weights: Annotated[NDArray[np.float32] | None, StoredAs("weights")] = None

    def compute_prediction_sets(
        self, probabilities: Floats, coverage: float, *, per_class: bool
    ) -> NDArray[np.bool_]:
        """Return a mask of the most probable class and of each class that reaches its threshold.

        With `per_class`, the thresholds are class-conditional; otherwise one is shared.
        """
        if per_class:
            ends = np.bincount(self.labels, minlength=probabilities.shape[1]).cumsum()
            class_rows = np.split(self.labels.argsort(kind="stable"), ends[:-1])
        else:
            class_rows = [np.arange(len(self.labels))]
        thresholds = [
            -compute_conformal_quantile(
                -self.probabilities[rows], compute_calibration_weights(self.weights, rows), coverage
            )
            for rows in class_rows
        ]
        is_included = probabilities.astype(np.float32) >= np.array(thresholds, np.float32)
        is_included[np.arange(len(probabilities)), probabilities.argmax(axis=1)] = True
        return is_included

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        check_equal_lengths(self.labels, self.probabilities, self.weights)
