//! Converts the quantized left sums of candidate splits to lower and upper bounds on their gains.
//!
//! Every prefilter kernel except that for absolute error passes its sums to a [`GainScorer`]. See
//! [`QuantizedStats`] for the notation.

mod constrained;
mod squared_error;
mod std_dev;

use fearless_simd::{Simd, f32x16, i32x16, mask32x16, prelude::*};

pub use self::constrained::ConstrainedBounds;
pub use self::squared_error::SquaredErrorBounds;
use super::quantize::{QuantizedStats, StatisticKind};
use crate::data::NodeRows;

/// The upper bound of a lane without a valid split. It is below every lower bound.
pub const INVALID_GAIN: f32 = -2.0;
/// The best lower bound until some split is certainly valid.
const NO_LOWER_BOUND: f32 = -1.0;

/// Per-lane bounds on the gains of candidate splits. Gains are nonnegative.
pub struct GainInterval<S: Simd> {
    pub lower: f32x16<S>,
    pub upper: f32x16<S>,
    /// The lanes that certainly satisfy the constraints, and those that may.
    pub certainly_valid: mask32x16<S>,
    pub possibly_valid: mask32x16<S>,
}

/// Interval evaluation of a gain function, one statistic at a time.
pub trait GainBounds<S: Simd> {
    type Accumulator;
    /// Whether the first of two classes determines the gain.
    const OMITS_SECOND_CLASS: bool;

    /// Sets the monotonic constraint of the next feature: -1, 0 or 1.
    fn set_monotonic_constraint(&mut self, _direction: i8) {}

    /// Starts a bound for splits whose left weight is in `min_left_weight..=max_left_weight`, which
    /// is below the node's total weight.
    fn init_accumulator(
        &self,
        min_left_weight: i32x16<S>,
        max_left_weight: i32x16<S>,
    ) -> Self::Accumulator;

    /// Adds a statistic whose centered sum is within `radius` of `center`. `radius` is `None` for a
    /// single threshold.
    fn add_statistic(
        &self,
        accumulator: &mut Self::Accumulator,
        statistic: usize,
        center: f32x16<S>,
        radius: Option<f32x16<S>>,
    );

    /// Returns the bounds. `lower` and `certainly_valid` are meaningful only for a single
    /// threshold.
    fn compute_interval(
        &self,
        accumulator: Self::Accumulator,
        n_statistics: usize,
    ) -> GainInterval<S>;

    /// Returns a superset of the lanes whose upper bound reaches the best lower bound, if that is
    /// cheaper to compute than the bound itself.
    #[inline(always)]
    fn may_reach_bound(
        &self,
        simd: S,
        _accumulator: &Self::Accumulator,
        _best_lower_bound: f32,
    ) -> mask32x16<S> {
        mask32x16::splat(simd, true)
    }

    /// Returns a bound on the absolute `f32` error, in addition to the relative error.
    fn absolute_error(&self) -> f32 {
        0.0
    }
}

/// Bounds the gains of one node's candidate splits and tracks the best lower bound.
pub struct GainScorer<'a, S: Simd, F> {
    pub simd: S,
    pub quantized: &'a QuantizedStats,
    pub rows: &'a NodeRows,
    pub gain_bounds: F,
    /// The number of statistics that a kernel must add.
    pub n_statistics: usize,
    min_samples_leaf: i32,
    best_lower_bound: f32x16<S>,
}

impl<'a, S: Simd, F: GainBounds<S>> GainScorer<'a, S, F> {
    #[inline(always)]
    pub fn new(
        simd: S,
        quantized: &'a QuantizedStats,
        rows: &'a NodeRows,
        gain_bounds: F,
        min_samples_leaf: usize,
    ) -> Self {
        let omits_second_class = F::OMITS_SECOND_CLASS
            && quantized.kind == StatisticKind::Classes
            && quantized.totals_per_weight.len() == 2;
        let n_statistics = quantized.totals_per_weight.len() - usize::from(omits_second_class);
        let best_lower_bound = f32x16::splat(simd, NO_LOWER_BOUND);
        Self {
            simd,
            quantized,
            rows,
            gain_bounds,
            n_statistics,
            min_samples_leaf: min_samples_leaf as i32,
            best_lower_bound,
        }
    }

    /// Returns the value below which an upper bound rules a split out. Negative until some split is
    /// certainly valid.
    #[inline(always)]
    pub fn best_lower_bound(&self) -> f32 {
        // The `f32` error of both the lower and the upper bound is subtracted here, once.
        let best = self.best_lower_bound.reduce_max();
        let relative_error = (64 + 4 * self.n_statistics) as f32 * f32::EPSILON;
        (best * (1.0 - relative_error) - 2.0 * self.gain_bounds.absolute_error()).max(best.min(0.0))
    }

    /// Returns whether kernels must count rows. Otherwise a positive weight in each child suffices.
    #[inline(always)]
    pub fn needs_row_counts(&self) -> bool {
        self.min_samples_leaf > 1
    }

    /// Returns the lanes where some left row count in the given range satisfies `min_samples_leaf`.
    #[inline(always)]
    pub fn satisfies_min_samples_leaf(
        &self,
        min_left_rows: i32x16<S>,
        max_left_rows: i32x16<S>,
    ) -> mask32x16<S> {
        max_left_rows.simd_ge(self.min_samples_leaf)
            & min_left_rows.simd_le(self.rows.len() as i32 - self.min_samples_leaf)
    }

    /// Returns the centered sum `D[statistic]`.
    #[inline(always)]
    pub fn compute_centered_sum(
        &self,
        statistic: usize,
        left_sum: i32x16<S>,
        left_weight: i32x16<S>,
    ) -> f32x16<S> {
        to_f32(left_weight).mul_add(-self.quantized.totals_per_weight[statistic], to_f32(left_sum))
    }

    /// Adds a statistic to the accumulator of 16 single thresholds.
    #[inline(always)]
    pub fn add_statistic(
        &self,
        accumulator: &mut F::Accumulator,
        statistic: usize,
        left_sum: i32x16<S>,
        left_weight: i32x16<S>,
    ) {
        self.gain_bounds.add_statistic(
            accumulator,
            statistic,
            self.compute_centered_sum(statistic, left_sum, left_weight),
            None,
        );
    }

    /// Updates the best lower bound with the valid `candidates`, and returns their upper bounds.
    #[inline(always)]
    pub fn score_candidates(
        &mut self,
        accumulator: F::Accumulator,
        left_weight: i32x16<S>,
        candidates: mask32x16<S>,
    ) -> f32x16<S> {
        let valid = candidates & left_weight.simd_lt(self.quantized.total_weight);
        let bounds = self.gain_bounds.compute_interval(accumulator, self.n_statistics);
        self.best_lower_bound = (valid & bounds.certainly_valid)
            .select(self.best_lower_bound.max(bounds.lower), self.best_lower_bound);
        (valid & bounds.possibly_valid).select(bounds.upper, f32x16::splat(self.simd, INVALID_GAIN))
    }

    /// Returns the upper bounds of `candidates` that each cover a range of thresholds.
    #[inline(always)]
    pub fn bound_ranges(&self, accumulator: F::Accumulator, candidates: mask32x16<S>) -> f32x16<S> {
        let bounds = self.gain_bounds.compute_interval(accumulator, self.n_statistics);
        (candidates & bounds.possibly_valid)
            .select(bounds.upper, f32x16::splat(self.simd, INVALID_GAIN))
    }
}

#[inline(always)]
pub fn to_f32<S: Simd>(values: i32x16<S>) -> f32x16<S> {
    values.to_float()
}
