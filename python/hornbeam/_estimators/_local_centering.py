"""Local centering for causal forests: removes the part of the treatment and of the outcome that the
features predict, and finds the rows in which treated and untreated rows do not overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression, nnls

from .. import _core
from .._data._dataset import Dataset
from .._data._rare_categories import mask_identifier_features
from .._model._bootstrap import BootstrapConfig
from .._model._trimming import Trimming
from .._utils._execution import ExecutionContext
from .._utils._tree_params import TreeParams
from .._utils._typing import Array, Floats
from ._overlap_scan import find_constant_treatment_rows

_TREE_COUNT = 40
# Forests with these `min_samples_leaf` are stacked, which adapts the smoothing to the data.
_TREATMENT_LEAF_SIZES = (5, 25, 100)
_OUTCOME_LEAF_SIZES = (4, 16)
_PILOT_LEAF_SIZES = (32,)
_VARIANCE_LEAF_SIZES = (16, 64)
# A binary treatment lacks overlap where an arm's probability is below this fraction of its overall
# rate. A continuous one does where its variance is below this fraction of the overall variance.
_MIN_RELATIVE_PROPENSITY = 0.02
_MIN_RELATIVE_VARIANCE = 0.002
# The tail of a smooth propensity counts if it has this fraction of the rows...
_MIN_TAIL_FRACTION = 0.05
# ...and if the overall rate would give those rows this many of the absent arm, so that chance
# cannot explain its absence.
_MIN_EXPECTED_ROWS = 45
# No row has overlap if the features explain this fraction of the treatment's variance.
_MAX_BINARY_R2, _MAX_CONTINUOUS_R2 = 0.9, 0.97
# These floors on the relative propensity and variance bound the inverse-propensity weights.
_PROPENSITY_FLOOR, _VARIANCE_FLOOR = 0.1, 0.1


class TreatmentModel(NamedTuple):
    """The out-of-bag regression of the treatment on the features."""

    residuals: Floats
    #: The variance of the treatment given the features, with a floor.
    variance: Floats
    #: True for a row of weight 0.
    has_overlap: Array


class CenteredData(NamedTuple):
    """Residuals from out-of-bag predictions, in the units of the standardized inputs."""

    #: The residual of `outcome - pilot_effect * treatment`.
    outcome: Floats
    treatment: Floats
    pilot_effect: float


@dataclass(frozen=True)
class LocalCenterer:
    """Fits the nuisance regressions on the features of `dataset`."""

    dataset: Dataset
    bags: BootstrapConfig
    #: Each row's weight, at most 1.
    weights: Floats
    context: ExecutionContext

    def fit_treatment(self, treatment: Floats, *, is_binary: bool) -> TreatmentModel:
        """`treatment` must be scaled to [0, 1]."""
        expected = self._predict_oob(treatment, _TREATMENT_LEAF_SIZES)
        if is_binary:
            rate = self._average(treatment)
            has_overlap = self._check_arms(treatment, expected)
            residuals = treatment - expected.clip(0, 1)
            propensity = expected.clip(_PROPENSITY_FLOOR * rate, 1 - _PROPENSITY_FLOOR * (1 - rate))
            variance = propensity * (1 - propensity)
        else:
            residuals = treatment - expected
            variance = self._predict_oob(residuals**2, _VARIANCE_LEAF_SIZES)
            mean_variance = self._average(residuals**2)
            has_overlap = self._check_variance(residuals**2, variance)
            variance = variance.clip(_VARIANCE_FLOOR * mean_variance)
        total_variance = self._average((treatment - self._average(treatment)) ** 2)
        max_r2 = _MAX_BINARY_R2 if is_binary else _MAX_CONTINUOUS_R2
        if self._average(residuals**2) < (1 - max_r2) * total_variance:
            has_overlap[:] = False
        if self._average(~has_overlap) <= _MIN_TAIL_FRACTION:
            has_overlap[:] = True
        has_overlap &= ~find_constant_treatment_rows(
            self.dataset, treatment, expected, self.weights, self.bags.groups
        )
        return TreatmentModel(residuals, variance, has_overlap | (self.weights == 0))

    def center_outcome(self, outcome: Floats, treatment: Floats, residuals: Floats) -> CenteredData:
        """`residuals` are those of `treatment`, from `fit_treatment`."""
        # Error in the predicted treatment shrinks an effect toward 0. Removing a pilot estimate of
        # the effect first leaves only the deviation from that estimate to be shrunk.
        outcome_residuals = outcome - self._predict_oob(outcome, _PILOT_LEAF_SIZES)
        pilot_effect = self._average(residuals * outcome_residuals) / self._average(residuals**2)
        baseline = outcome - pilot_effect * treatment
        baseline -= self._predict_oob(baseline, _OUTCOME_LEAF_SIZES)
        return CenteredData(baseline, residuals, pilot_effect)

    def _average(self, values: Array) -> float:
        return float((values * self.weights).sum() / self.weights.sum())

    def _fit_forest(self, y: Floats, leaf_size: int) -> tuple[_core.TreeEnsemble, _core.BagSampler]:
        dataset = self.dataset
        bags = replace(self.bags, seed=(self.bags.seed + leaf_size) % 2**64)
        sampler, ranks = bags.create_sampler(), dataset.get_ranked_matrix(self.context)
        targets = _core.Targets(dataset.n_rows, y, None, dataset.weights)
        params = TreeParams("squared_error", self.max_features, None, 2, leaf_size)
        arguments = sampler, params, _TREE_COUNT, bags.seed, self.context
        return _core.fit_forest(ranks, targets, *arguments), sampler

    @property
    def max_features(self) -> int:
        feature_count = self.dataset.n_dense_features
        return min(feature_count, max(20, feature_count // 3))

    def _predict_oob(self, y: Floats, leaf_sizes: Sequence[int]) -> Floats:
        """Return the non-negative least-squares combination of one forest for each leaf size."""
        mean, predictions = self._average(y), []
        for leaf_size in leaf_sizes:
            ensemble, sampler = self._fit_forest(y, leaf_size)
            values, counts = ensemble.predict_oob(self.dataset.features, sampler, self.context)
            values[counts == 0] = mean
            predictions.append(values - self._average(values))
        # NumPy's sums, unlike those of BLAS, do not depend on the thread count.
        gram = np.array([[self._average(a * b) for a in predictions] for b in predictions])
        covariances = np.array([self._average(each * (y - mean)) for each in predictions])
        # The penalty is the variance that chance explains, which keeps a flat forest out.
        penalty = self._average((y - mean) ** 2) / self.dataset.n_positive + 1e-30
        factor = np.linalg.cholesky(gram + penalty * np.eye(len(gram)))
        coefficients = nnls(factor.T, np.linalg.solve(factor, covariances))[0]
        return np.asarray(mean + (coefficients[:, None] * predictions).sum(axis=0))

    def _check_arms(self, treatment: Floats, propensity: Floats) -> Array:
        """Return a mask of the rows that could be in either arm."""
        rate = self._average(treatment)
        is_never = self._find_low_rows(treatment, propensity, _MIN_RELATIVE_PROPENSITY)
        is_always = self._find_low_rows(1 - treatment, -propensity, _MIN_RELATIVE_PROPENSITY)
        expected_count = is_never.sum() * rate + is_always.sum() * (1 - rate)
        return np.asarray(~(is_never | is_always) | (expected_count < _MIN_EXPECTED_ROWS))

    def _check_variance(self, squared_residuals: Floats, variance: Floats) -> Array:
        """Return a mask of the rows whose continuous treatment varies."""
        is_fixed = self._find_low_rows(squared_residuals, variance, _MIN_RELATIVE_VARIANCE)
        return np.asarray(~is_fixed | (is_fixed.sum() / 2 < _MIN_EXPECTED_ROWS))

    def _find_low_rows(self, y: Floats, scores: Floats, min_fraction: float) -> Array:
        """Return a mask of the lowest `scores`, where `y` is under `min_fraction` of its mean."""
        rows = np.flatnonzero(self.weights > 0)
        # Equal scores share a block, so that the order of the rows has no effect.
        blocks = np.unique(scores[rows], return_inverse=True)[1]
        block_weights = np.bincount(blocks, self.weights[rows])
        means = np.bincount(blocks, (y * self.weights)[rows]) / block_weights
        calibrated = isotonic_regression(means, weights=block_weights).x[blocks]
        is_low = np.zeros(len(y), bool)
        is_low[rows] = calibrated < min_fraction * self._average(y)
        return is_low


def fit_trimming(
    dataset: Dataset, has_overlap: Array, treatment: Floats, context: ExecutionContext
) -> Trimming:
    """Grow one full tree on `has_overlap` or, if no row has it, on `treatment` to name a column."""
    dataset, schema = dataset.copy(), dataset.schema
    # An identifier would fit the training rows as well as the true column, and no new row.
    mask_identifier_features(dataset)
    rows = slice(None) if dataset.positive_rows is None else dataset.positive_rows
    y = has_overlap.astype(np.float64) if has_overlap[rows].any() else treatment
    targets = _core.Targets(dataset.n_rows, y, None, dataset.weights)
    sampler = BootstrapConfig(0, dataset.n_rows, dataset.positive_rows, None, None, False)
    params = TreeParams("squared_error", len(schema.sources), None, 2, 1)
    ranks = dataset.get_ranked_matrix(context)
    tree = _core.fit_forest(ranks, targets, sampler.create_sampler(), params, 1, 0, context)
    importances = schema.sum_by_column(tree.compute_impurity_importances(context))
    return Trimming(has_overlap, tree, schema.columns[int(importances.argmax())].name)
