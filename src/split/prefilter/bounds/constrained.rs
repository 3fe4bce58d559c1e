//! Gain bounds for every [`GainFunction`], with optional constraints on child weights and values.
//!
//! A gain is a sum of one term per child and statistic. Each term is convex in the centered sum and
//! decreases with the child's weight, so its maximum over an interval of both is at a corner.

use fearless_simd::{Simd, f32x16, i32x16, mask32x16, prelude::*};

use super::std_dev::{
    Interval, compute_gain_lower_bound, compute_gain_upper_bound, max_bessel_correction,
};
use super::{GainBounds, GainInterval, to_f32};
use crate::simd::ln;
use crate::split::SplitContext;
use crate::split::prefilter::quantize::{GainFunction, QuantizedStats};

/// Keeps divisions and logarithms finite.
const MIN_DENOMINATOR: f32 = 1e-9;
/// A relative tolerance that covers the `f32` rounding error in a constraint.
const CONSTRAINT_TOLERANCE: f32 = 1e-5;

pub struct ConstrainedBounds<'a> {
    quantized: &'a QuantizedStats,
    /// `min_leaf_weight` in quantized units.
    min_weight: f32,
    /// The allowed range of a child's first centered sum divided by its weight; `None` if
    /// unconstrained.
    value_range: Option<(f32, f32)>,
    /// The sign of the first centered sum that violates the monotonic constraint, or 0.
    forbidden_sign: f32,
}

pub struct ConstrainedAccumulator<S: Simd> {
    /// Bounds on the weights of the left and the right child.
    min_weights: [f32x16<S>; 2],
    max_weights: [f32x16<S>; 2],
    /// For `StdDev`, the centered sum of the first of an output's two statistics.
    residual: Interval<S>,
    bounds: GainInterval<S>,
}

impl<'a> ConstrainedBounds<'a> {
    pub fn new(quantized: &'a QuantizedStats, context: SplitContext) -> Self {
        let [low, high] = context
            .value_bounds
            .map(|value| ((value - quantized.parent_value) * quantized.value_scale) as f32);
        let value_range =
            (!context.monotonic_constraints.is_empty()).then_some((low.min(high), low.max(high)));
        Self {
            quantized,
            min_weight: (context.min_leaf_weight * quantized.weight_scale) as f32,
            value_range,
            forbidden_sign: 0.0,
        }
    }

    /// Returns a bound on the absolute `f32` error of a sum of divergence terms.
    #[inline(always)]
    fn divergence_error(&self) -> f32 {
        self.quantized.means.iter().sum::<f32>()
            * self.quantized.total_weight as f32
            * 8.0
            * f32::EPSILON
    }

    #[inline(always)]
    fn compute_gain_term<S: Simd>(
        &self,
        statistic: usize,
        centered_sum: f32x16<S>,
        weight: f32x16<S>,
    ) -> f32x16<S> {
        match self.quantized.gain_function {
            GainFunction::Quadratic => centered_sum * centered_sum / weight.max(MIN_DENOMINATOR),
            // `add_statistic` routes `StdDev` to `add_std_statistic`, so it does not get here.
            GainFunction::Divergence { .. } | GainFunction::GainRatio | GainFunction::StdDev => {
                // A child's target sum is nonnegative, so `expected` is at least `-centered_sum`.
                let expected = (weight * self.quantized.means[statistic])
                    .max(-centered_sum)
                    .max(MIN_DENOMINATOR);
                let actual = expected + centered_sum;
                actual
                    .mul_sub(
                        ln((actual / expected).max(MIN_DENOMINATOR * MIN_DENOMINATOR)),
                        centered_sum,
                    )
                    .max(0.0)
            }
        }
    }

    /// Returns whether an output's standard deviation is comparable to the quantization error.
    #[inline(always)]
    fn is_negligible(&self, std_dev: f32) -> bool {
        std_dev * (self.quantized.total_weight as f32) < 16.0 * self.quantized.centered_sum_error
    }

    #[inline(always)]
    fn add_std_statistic<S: Simd>(
        &self,
        accumulator: &mut ConstrainedAccumulator<S>,
        statistic: usize,
        centered_sum: Interval<S>,
        is_single_threshold: bool,
    ) {
        let std_dev = self.quantized.means[statistic | 1];
        if self.is_negligible(std_dev) {
            return;
        }
        let mut normalized_sum =
            [centered_sum[0] * std_dev.recip(), centered_sum[1] * std_dev.recip()];
        if statistic.is_multiple_of(2) {
            accumulator.residual = normalized_sum;
            return;
        }
        // Adding the largest possible Bessel correction keeps every score nonnegative.
        let mut upper = f32x16::splat(
            normalized_sum[0].simd,
            max_bessel_correction(self.quantized.total_weight as f32),
        );
        let mut lower = upper;
        for child in 0..2 {
            let weight =
                [accumulator.min_weights[child].max(1.0), accumulator.max_weights[child].max(1.0)];
            upper += compute_gain_upper_bound(weight, accumulator.residual, normalized_sum);
            if is_single_threshold {
                lower += compute_gain_lower_bound(weight[1], accumulator.residual, normalized_sum);
            }
            normalized_sum = [-normalized_sum[1], -normalized_sum[0]];
        }
        accumulator.bounds.upper += upper * std_dev;
        accumulator.bounds.lower += lower * std_dev;
    }

    /// Returns the interval of the first centered sum that satisfies the monotonic constraint and
    /// the value bounds, for children with the given weights.
    #[inline(always)]
    fn compute_feasible_interval<S: Simd>(
        &self,
        (low, high): (f32, f32),
        [left, right]: [f32x16<S>; 2],
    ) -> [f32x16<S>; 2] {
        let (left, right) = (left.max(MIN_DENOMINATOR), right.max(MIN_DENOMINATOR));
        let min_sum = (left * low).max(right * -high).max(if self.forbidden_sign < 0.0 {
            0.0
        } else {
            f32::MIN
        });
        let max_sum = (left * high).min(right * -low).min(if self.forbidden_sign > 0.0 {
            0.0
        } else {
            f32::MAX
        });
        [min_sum, max_sum]
    }
}

impl<S: Simd> GainBounds<S> for ConstrainedBounds<'_> {
    type Accumulator = ConstrainedAccumulator<S>;
    const OMITS_SECOND_CLASS: bool = false;

    #[inline(always)]
    fn set_monotonic_constraint(&mut self, direction: i8) {
        self.forbidden_sign = f32::from(direction) * self.quantized.value_scale.signum() as f32;
    }

    #[inline(always)]
    fn init_accumulator(
        &self,
        min_left_weight: i32x16<S>,
        max_left_weight: i32x16<S>,
    ) -> ConstrainedAccumulator<S> {
        let QuantizedStats { total_weight, weight_error, .. } = *self.quantized;
        let min_weights = [
            to_f32(min_left_weight) - weight_error,
            to_f32(-max_left_weight + total_weight) - weight_error,
        ];
        let max_weights = [to_f32(max_left_weight), to_f32(-min_left_weight + total_weight)];
        let zero = f32x16::splat(min_left_weight.simd, 0.0);
        let certainly_valid = min_weights[0]
            .min(min_weights[1])
            .max(0.0)
            .simd_ge(self.min_weight * (1.0 + CONSTRAINT_TOLERANCE));
        let min_feasible_weight = self.min_weight * (1.0 - CONSTRAINT_TOLERANCE);
        let possibly_valid: mask32x16<S> =
            max_weights[0].min(max_weights[1]).simd_ge(min_feasible_weight);
        let bounds = GainInterval { lower: zero, upper: zero, certainly_valid, possibly_valid };
        ConstrainedAccumulator {
            min_weights: [
                min_weights[0].max(min_feasible_weight),
                min_weights[1].max(min_feasible_weight),
            ],
            max_weights,
            residual: [zero; 2],
            bounds,
        }
    }

    #[inline(always)]
    fn add_statistic(
        &self,
        accumulator: &mut ConstrainedAccumulator<S>,
        statistic: usize,
        center: f32x16<S>,
        radius: Option<f32x16<S>>,
    ) {
        let ConstrainedAccumulator { min_weights, max_weights, bounds, .. } = accumulator;
        let error = self.quantized.centered_sum_error;
        let total_radius = radius.unwrap_or(f32x16::splat(center.simd, 0.0)) + error;
        let (mut low, mut high) = (center - total_radius, center + total_radius);
        if let (Some(value_range), 0) = (self.value_range, statistic) {
            let [min_sum, max_sum] = self.compute_feasible_interval(
                value_range,
                [
                    min_weights[0] * (1.0 - CONSTRAINT_TOLERANCE),
                    min_weights[1] * (1.0 - CONSTRAINT_TOLERANCE),
                ],
            );
            bounds.certainly_valid &= low.simd_gt(min_sum) & high.simd_lt(max_sum);
            let [min_sum, max_sum] = self.compute_feasible_interval(
                value_range,
                [
                    max_weights[0] * (1.0 + CONSTRAINT_TOLERANCE),
                    max_weights[1] * (1.0 + CONSTRAINT_TOLERANCE),
                ],
            );
            (low, high) = (low.max(min_sum - error), high.min(max_sum + error));
            bounds.possibly_valid &= low.simd_le(high);
        }
        if self.quantized.gain_function == GainFunction::StdDev {
            return self.add_std_statistic(accumulator, statistic, [low, high], radius.is_none());
        }
        if self.quantized.gain_function == (GainFunction::Divergence { allows_zero: false }) {
            let mean = self.quantized.means[statistic] * (1.0 - CONSTRAINT_TOLERANCE);
            bounds.certainly_valid &=
                (min_weights[0] * mean).simd_gt(-low) & (min_weights[1] * mean).simd_gt(high);
        }
        let gain_at_low = self.compute_gain_term(statistic, low, min_weights[0])
            + self.compute_gain_term(statistic, -low, min_weights[1]);
        let gain_at_high = self.compute_gain_term(statistic, high, min_weights[0])
            + self.compute_gain_term(statistic, -high, min_weights[1]);
        bounds.upper += gain_at_low.max(gain_at_high);
        if radius.is_none() {
            bounds.lower +=
                self.compute_gain_term(statistic, low.max(high.min(0.0)), max_weights[0])
                    + self.compute_gain_term(
                        statistic,
                        (-high).max((-low).min(0.0)),
                        max_weights[1],
                    );
        }
    }

    #[inline(always)]
    fn compute_interval(
        &self,
        accumulator: ConstrainedAccumulator<S>,
        _: usize,
    ) -> GainInterval<S> {
        if self.quantized.gain_function != GainFunction::GainRatio {
            return accumulator.bounds;
        }
        // The split information increases with the weight of the lighter child.
        let (total, error) = (self.quantized.total_weight as f32, self.divergence_error());
        let min_split_entropy = compute_split_entropy(
            accumulator.min_weights[0].min(accumulator.min_weights[1]),
            total - self.quantized.weight_error,
        ) - error;
        let max_split_entropy = compute_split_entropy(
            accumulator.max_weights[0].min(accumulator.max_weights[1]),
            total,
        ) + error;
        let GainInterval { lower, upper, .. } = accumulator.bounds;
        GainInterval {
            lower: (lower - error).max(0.0) / max_split_entropy,
            upper: (upper + error) / min_split_entropy.max(0.0),
            ..accumulator.bounds
        }
    }

    #[inline(always)]
    fn absolute_error(&self) -> f32 {
        match self.quantized.gain_function {
            GainFunction::Divergence { .. } => self.divergence_error(),
            GainFunction::StdDev => {
                let std_devs = self.quantized.means.iter().skip(1).step_by(2);
                let omitted_std_sum: f32 =
                    std_devs.filter(|&&std_dev| self.is_negligible(std_dev)).sum();
                3.0 * omitted_std_sum * self.quantized.total_weight as f32
            }
            // `compute_interval` includes the error of `GainRatio`.
            GainFunction::Quadratic | GainFunction::GainRatio => 0.0,
        }
    }
}

/// Returns `total` times the entropy, in nats, of a split whose lighter child weighs `lighter`.
#[inline(always)]
fn compute_split_entropy<S: Simd>(lighter: f32x16<S>, total: f32) -> f32x16<S> {
    let lighter = lighter.max(MIN_DENOMINATOR).min(total / 2.0);
    let heavier = -lighter + total;
    -(lighter * ln(lighter / total) + heavier * ln(heavier / total))
}
