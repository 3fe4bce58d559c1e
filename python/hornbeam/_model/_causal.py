"""The fitted data of a causal forest, and its rules for effects and their standard errors.

A leaf holds two moments: the means of `w * y` and of `w * w`, for the centered treatment `w` and
the centered outcome `y`. An effect is the ratio of their means over the trees.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple, override

import numpy as np

from .. import _core
from .._data._matrix import FeatureMatrix, count_rows
from .._serialization._records import StoredAs
from .._utils._execution import ExecutionContext
from .._utils._typing import Array, Codes, Floats
from ._conformal import check_coverage
from ._kind import Contributions, ModelKind
from ._state import FittedState
from ._trimming import Trimming

# Partial dependence converts the moments of this many rows at a time.
_DEPENDENCE_CHUNK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class CausalKind(ModelKind, stored_as="CausalKind"):
    """The centered training data. An effect is `offset + scale * ratio`."""

    model_name = "a causal forest"
    prediction_name = "treatment effect"
    operations = frozenset(
        {"apply", "explain", "importance", "neighbors", "partial_dependence", "report", "shift"}
        | {"dask.predict", "hornbeam explain", "hornbeam predict"}
    )

    offset: Annotated[float, StoredAs("offset")]
    scale: Annotated[float, StoredAs("scale")]
    is_binary: Annotated[bool, StoredAs("is_binary")]
    #: The slope of the outcome on the treatment alone, which confounding biases.
    unadjusted_effect: Annotated[float, StoredAs("unadjusted_effect")]
    #: `(n_rows, 2)`: each training row's centered outcome and centered treatment.
    residuals: Annotated[Floats, StoredAs("residuals")]
    #: The variance of each training row's treatment, given its features.
    treatment_variance: Annotated[Floats, StoredAs("treatment_variance")]
    #: Each training row's out-of-bag ratio; NaN if it is in every bag.
    oob_ratios: Annotated[Floats, StoredAs("oob_ratios")]
    #: Each training row's weight, at most 1. It is 0 for a trimmed row.
    weights: Annotated[Floats, StoredAs("weights")]
    #: `None` if all training rows have overlap.
    trimming: Annotated[Trimming | None, StoredAs("trimming")]

    @override
    def check_ensemble(self, ensemble: _core.TreeEnsemble) -> None:
        shape = self.weights.shape
        if not (
            ensemble.output_width == 2
            and ensemble.n_trees % 2 == 0
            and self.residuals.shape == (*shape, 2)
            and self.treatment_variance.shape == self.oob_ratios.shape == shape
        ):
            raise ValueError("its causal data does not match its trees")
        if (trimming := self.trimming) is not None and not (
            trimming.has_overlap.shape == shape
            and (trimming.tree.n_features, trimming.tree.output_width) == (ensemble.n_features, 1)
        ):
            raise ValueError("its trimmed rows do not match its trees")

    def predict_overlap(self, matrix: FeatureMatrix, context: ExecutionContext) -> Array:
        """Return a mask of the rows that are not in a trimmed region."""
        if self.trimming is None:
            return np.ones(count_rows(matrix), bool)
        return self.trimming.predict_overlap(matrix, context)

    def check_overlap(self, matrix: FeatureMatrix, context: ExecutionContext) -> None:
        """Raise `OverlapError` if a row is in a trimmed region."""
        if self.trimming and not (mask := self.predict_overlap(matrix, context)).all():
            advice = "Pass only the rows for which the model's predict_overlap(X) is true"
            raise self.trimming.create_error(mask, advice)

    @override
    def convert_outputs(self, outputs: Floats) -> Floats:
        return self.offset + self.scale * compute_ratios(outputs)[..., None]

    @override
    def compute_contributions(
        self, explain_outputs: Callable[[FeatureMatrix], Contributions], matrix: FeatureMatrix
    ) -> Contributions:
        self.check_overlap(matrix, ExecutionContext(1))
        # With r the ratio of the base values, n / d - r equals (n - r * d) / d. That numerator is
        # a sum over trees with base value 0, so its contributions are exact.
        base, values, outputs = explain_outputs(matrix)
        numerators = values[..., :1] - compute_ratios(base) * values[..., 1:]
        denominators = np.where(outputs[:, 1] > 0, outputs[:, 1], np.inf)[:, None, None]
        effects = self.convert_outputs(outputs)[:, 0]
        return self.convert_outputs(base), self.scale * numerators / denominators, effects

    @override
    def compute_dependence(
        self, compute_outputs: Callable[[Codes, bool], Floats], rows: Codes, ice: bool
    ) -> Floats:
        if ice:
            return self.convert_outputs(compute_outputs(rows, True))
        chunks = np.array_split(rows, math.ceil(len(rows) / _DEPENDENCE_CHUNK_ROWS))
        sums = (self.convert_outputs(compute_outputs(each, True)).sum(axis=0) for each in chunks)
        return np.asarray(sum(sums) / len(rows))

    def predict_interval(
        self,
        ensemble: _core.TreeEnsemble,
        matrix: FeatureMatrix,
        coverage: float,
        context: ExecutionContext,
    ) -> Floats:
        """Return `(n_rows, 2)` bounds, by the bootstrap of little bags."""
        from scipy.special import erfcx, stdtrit  # Most predictions do not need this slow import.

        check_coverage(coverage)
        ratios, products, squares = _core.predict_effect_moments(ensemble, matrix, context).T
        # Trees of a pair share a half-sample, so their covariance is the sampling variance. Its
        # estimate can be negative: use the posterior mean under a flat prior on positive values.
        pair_count = ensemble.n_trees // 2
        noise = np.sqrt((squares**2 + products**2) / pair_count).clip(np.finfo(float).tiny)
        variances = products + noise * math.sqrt(2 / math.pi) / erfcx(-products / noise / 2**0.5)
        # The effect also has Monte Carlo error, from the finite number of trees.
        variances += (squares + products) / 2 / pair_count
        margins = stdtrit(pair_count - 1, (1 + coverage) / 2) * np.sqrt(variances.clip(0))
        bounds = np.column_stack([ratios - margins, ratios + margins])
        # Bounds are undefined for one pair, or if the treatment varies in none of the leaves.
        return self.offset + self.scale * np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)

    def compute_scores(self) -> Floats:
        """Return each training row's doubly robust score, whose mean is the average effect."""
        (outcome, treatment), ratios = self.residuals.T, np.nan_to_num(self.oob_ratios)
        corrections = treatment / self.treatment_variance * (outcome - ratios * treatment)
        return np.asarray(ratios + corrections)


@dataclass(frozen=True, eq=False, kw_only=True)
class CausalState(FittedState):
    """The state of a causal forest, in which each pair of trees shares a bag."""

    @override
    def create_oob_sampler(self) -> _core.BagSampler | None:
        sampler = super().create_oob_sampler()
        return sampler and sampler.with_paired_trees()


def compute_ratios(moments: Floats) -> Floats:
    """Divide the two moments on the last axis. The ratio is 0 if the treatment does not vary."""
    numerators, denominators = moments[..., 0], moments[..., 1]
    return np.asarray(numerators / np.where(denominators == 0, np.inf, denominators))


class MeanEstimate(NamedTuple):
    mean: float
    stderr: float
    #: Kish's effective number of rows or groups.
    sample_size: float


def estimate_mean(values: Floats, weights: Floats, groups: Array | None) -> MeanEstimate:
    """Return the weighted mean, with its standard error by a jackknife over `groups` or rows."""
    fractions = weights / weights.sum()
    mean = float((values * fractions).sum())
    influences = (values - mean) * fractions
    if groups is not None:
        influences, fractions = np.bincount(groups, influences), np.bincount(groups, fractions)
    count = int(np.count_nonzero(fractions))
    if fractions.max() >= 1:
        return MeanEstimate(mean, math.inf, 1)
    variance = ((influences / (1 - fractions)) ** 2).sum() * (count - 1) / count
    return MeanEstimate(mean, math.sqrt(variance), float(1 / (fractions**2).sum()))
