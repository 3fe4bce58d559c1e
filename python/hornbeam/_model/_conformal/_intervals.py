"""Conformal prediction intervals, from normalized out-of-sample residuals."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from ..._serialization._records import Storable, StoredAs
from ..._utils._typing import Floats
from ._coverage import (
    check_equal_lengths,
    compute_conformal_quantile,
    compute_quantiles,
    count_effective_rows,
)

# An interval's width is proportional to `std / mean_std + offset`, for the best of these offsets.
_STD_OFFSETS = (0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0)
# Widths are fitted at this coverage and scaled for any other, so that intervals are nested.
_REFERENCE_COVERAGE = 0.9
_MIN_BIN_ROWS = 150
_MAX_BINS = 20


class _WidthModel(NamedTuple):
    """The relative width of each side of an interval, given the prediction and per-tree std."""

    mean_std: float
    std_offset: float
    knots: Floats
    #: `(2, len(knots))`: the widths below and above the prediction.
    knot_widths: Floats

    def compute_widths(self, predictions: Floats, stds: Floats) -> Floats:
        scales = _compute_scales(stds, self.mean_std, self.std_offset)
        return scales * np.array([np.interp(predictions, self.knots, w) for w in self.knot_widths])


@dataclass(frozen=True, eq=False)
class RegressionConformalScores(Storable, stored_as="Errors"):
    """The out-of-sample residuals of the calibration rows."""

    residuals: Annotated[Floats, StoredAs("sizes")]
    #: The standard deviation of the per-tree predictions; all zero if it is unavailable.
    stds: Annotated[Floats, StoredAs("spreads")]
    #: If `None`, `residuals` are absolute values and intervals are symmetric.
    predictions: Annotated[Floats | None, StoredAs("predictions")] = None
    weights: Annotated[Floats | None, StoredAs("weights")] = None
    is_nonnegative: Annotated[bool, StoredAs("is_nonnegative")] = False

    def compute_intervals(self, predictions: Floats, stds: Floats, coverage: float) -> Floats:
        """Return the `(n_rows, 2)` bounds for new rows with these `predictions` and `stds`."""
        model, scores = self._calibrated_model
        factor = compute_conformal_quantile(scores, self.weights, coverage)
        if factor == math.inf:
            raise ValueError(
                f"coverage={coverage} needs at least {math.ceil(coverage / (1 - coverage)):,} "
                "out-of-bag or held-out rows, and this model has "
                f"{count_effective_rows(len(scores), self.weights):,.0f}"
            )
        below, above = factor * model.compute_widths(predictions, stds)
        bounds = np.column_stack([predictions - below, predictions + above])
        return np.maximum(bounds, 0) if self.is_nonnegative else bounds

    @cached_property
    def _calibrated_model(self) -> tuple[_WidthModel, Floats]:
        """The width model with the narrowest intervals, and each row's conformal score under it."""
        predictions = np.zeros(len(self.stds)) if self.predictions is None else self.predictions
        candidates = []
        for offset in _STD_OFFSETS:
            model = self._fit_width_model(offset)
            widths = model.compute_widths(predictions, self.stds)
            scores = np.maximum(-self.residuals / widths[0], self.residuals / widths[1])
            factor = compute_quantiles(scores, self.weights, _REFERENCE_COVERAGE)
            mean_width = factor * np.average(widths.sum(axis=0), weights=self.weights)
            candidates.append((mean_width, model, scores))
        return min(candidates, key=lambda candidate: candidate[0])[1:]

    def _fit_width_model(self, std_offset: float) -> _WidthModel:
        """Fit the tail quantiles of the scaled residuals within bins of the prediction."""
        mean_std = float(self.stds.mean())
        if self.predictions is None or not self.residuals.any():
            return _WidthModel(mean_std, std_offset, np.zeros(1), np.ones((2, 1)))
        scaled = self.residuals / _compute_scales(self.stds, mean_std, std_offset)
        row_count = count_effective_rows(len(scaled), self.weights)
        bin_count = min(max(int(row_count / _MIN_BIN_ROWS), 1), _MAX_BINS)
        tail, knots, knot_widths = (1 - _REFERENCE_COVERAGE) / 2, [], []
        for rows in np.array_split(self.predictions.argsort(kind="stable"), bin_count):
            weights = None if self.weights is None else self.weights[rows]
            lower, upper = compute_quantiles(scaled[rows], weights, [tail, 1 - tail])
            knots.append(self.predictions[rows[len(rows) // 2]])
            # Scores divide by the widths, which must be positive even for one-sided residuals.
            knot_widths.append(np.maximum([-lower, upper], 0.05 * (upper - lower)))
        widths = np.maximum(np.transpose(knot_widths), 1e-3 * np.abs(scaled).mean())
        return _WidthModel(mean_std, std_offset, np.array(knots), widths)

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        check_equal_lengths(self.residuals, self.stds, self.predictions, self.weights)


def _compute_scales(stds: Floats, mean_std: float, std_offset: float) -> Floats:
    return stds / mean_std + std_offset if mean_std > 0 else np.ones(len(stds))
