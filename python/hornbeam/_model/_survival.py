"""The fitted data of a survival forest, its curves, and Harrell's concordance index."""

import math
from typing import Annotated, Any, override

import numpy as np

from .. import _core
from .._data._survival_targets import encode_outcomes
from .._serialization._records import StoredAs
from .._utils._execution import ExecutionContext
from .._utils._frozen import frozen_dataclass
from .._utils._typing import Codes, Floats
from .._utils._validation import raise_invalid_parameter
from ._kind import ModelKind


@frozen_dataclass
class SurvivalKind(ModelKind, stored_as="SurvivalKind"):
    """The training outcomes, and the rows in each leaf. Curves are computed from them on demand."""

    model_name = "a survival forest"
    prediction_name = "risk score"
    operations = frozenset(
        {"evaluate", "explain", "importance", "neighbors", "partial_dependence", "report", "shift"}
        | {"apply", "survival_curves", "to_encoder", "to_onnx", "to_treelite"}
        | {"dask.predict", "hornbeam explain", "hornbeam predict"}
    )

    unique_times: Annotated[Floats, StoredAs("unique_times")]
    #: Each training row's `2 * time_index + is_censored`.
    outcomes: Annotated[Codes, StoredAs("outcomes")]
    #: The weight of one draw of each training row, or `None` for equal weights.
    weights: Annotated[Floats | None, StoredAs("weights")]
    #: Each node's start and end offset in its tree's rows, and the rows of all trees.
    leaf_rows: Annotated[tuple[Codes, Codes, Codes], StoredAs("leaf_rows")]
    #: The Kaplan-Meier estimate of all training rows at `unique_times`.
    baseline_survival: Annotated[Floats, StoredAs("baseline_survival")]

    @override
    def check_ensemble(self, ensemble: _core.TreeEnsemble) -> None:
        # The core validates the indices when it reads them.
        if not (
            ensemble.output_width == 1
            and self.leaf_rows[0].shape == self.leaf_rows[1].shape == (ensemble.n_nodes,)
            and self.unique_times.shape == self.baseline_survival.shape
            and self.unique_times.ndim == self.outcomes.ndim == self.leaf_rows[2].ndim == 1
        ):
            raise ValueError("its survival data does not match its trees")

    def predict_curves(
        self, rows: _core.RowSelection, times: Any, context: ExecutionContext, *, is_hazard: bool
    ) -> Floats:
        """Return the survival function or the cumulative hazard of `rows` at `times`."""
        times = self.unique_times if times is None else convert_times(times)
        grid, inverse = np.unique(times, return_inverse=True)
        first_points = grid.searchsorted(self.unique_times).astype(np.uint32)
        data = self.leaf_rows, self.outcomes, self.weights
        curves = _core.predict_survival_curves(
            rows, *data, first_points, len(grid), is_hazard, context
        )
        return curves if np.array_equal(grid, times) else curves[:, inverse]


def convert_times(times: Any) -> Floats:
    """Validate the `times` at which curves are evaluated."""
    array = np.array(times, ndmin=1)
    if not (array.ndim == 1 and array.dtype.kind in "iuf" and (array >= 0).all()):
        raise_invalid_parameter("times", times, "None or a 1d array of non-negative numbers")
    return array.astype(np.float64)


def compute_kaplan_meier(
    outcomes: Codes, weights: Floats | None, time_count: int, *, of_censoring: bool = False
) -> Floats:
    """Return the probability of no event, or of no censoring, up to and including each time."""
    scaled = None if weights is None else weights / weights.max()
    totals = np.bincount(outcomes, scaled, 2 * time_count).astype(np.float64)
    # At equal times, events precede censoring.
    at_risk = totals[::-1].cumsum()[::-1]
    hazards = np.divide(totals, at_risk, out=np.zeros_like(totals), where=at_risk > 0)
    return np.cumprod(1 - hazards[int(of_censoring) :: 2])


class ConcordanceScorer:
    """Computes Harrell's concordance of risk scores for fixed survival targets."""

    def __init__(self, targets: Floats, weights: Floats | None, n_jobs: int | None) -> None:
        self._outcomes, self._n_jobs = encode_outcomes(targets)[1], n_jobs
        self._weights = np.ones(len(targets)) if weights is None else weights / (weights.max() or 1)

    def score(self, risks: Floats) -> float:
        """Return the concordance. Raise `ValueError` if no pair of rows is comparable."""
        if math.isnan(concordance := self.compute_influences(risks)[0]):
            raise ValueError(
                "the concordance is undefined: y has no event that precedes another row's time"
            )
        return concordance

    def compute_influences(self, risks: Floats) -> tuple[float, Floats]:
        """Return the concordance, and each row's term in its first-order error.

        The concordance is NaN if no pair of rows is comparable.
        """
        ranks = np.unique(risks, return_inverse=True)[1].astype(np.uint32)
        concordant, comparable = _core.count_concordant_pairs(
            self._outcomes, self._weights, ranks, ExecutionContext(self._n_jobs)
        ).T
        if (total := comparable.sum()) == 0:
            return math.nan, np.full(len(risks), np.nan)
        concordance = float(concordant.sum() / total)
        return concordance, 2 * (concordant - concordance * comparable) / total
