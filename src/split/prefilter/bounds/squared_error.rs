//! Gain bounds for unconstrained squared error and Gini impurity.

use fearless_simd::{Simd, f32x16, i32x16, mask32x16, prelude::*};

use super::{GainBounds, GainInterval, to_f32};
use crate::split::prefilter::quantize::QuantizedStats;

/// Bounds on `|D|² / (W_left · W_right)`: unconstrained squared error and Gini, the common case.
pub struct SquaredErrorBounds<'a>(pub &'a QuantizedStats);

pub struct SquaredErrorAccumulator<S: Simd> {
    left_weight_range: [i32x16<S>; 2],
    last_magnitude: f32x16<S>,
    sum_of_squares: f32x16<S>,
}

impl SquaredErrorBounds<'_> {
    /// The product of the child weights is concave in the left weight, so an endpoint minimizes it.
    #[inline(always)]
    fn min_weight_product<S: Simd>(&self, accumulator: &SquaredErrorAccumulator<S>) -> f32x16<S> {
        let QuantizedStats { total_weight, weight_error, .. } = self.0;
        let [min_left_weight, max_left_weight] = accumulator.left_weight_range;
        multiply_child_weights(min_left_weight, *total_weight, *weight_error)
            .min(multiply_child_weights(max_left_weight, *total_weight, *weight_error))
    }
}

impl<S: Simd> GainBounds<S> for SquaredErrorBounds<'_> {
    type Accumulator = SquaredErrorAccumulator<S>;
    const OMITS_SECOND_CLASS: bool = true;

    #[inline(always)]
    fn init_accumulator(
        &self,
        min_left_weight: i32x16<S>,
        max_left_weight: i32x16<S>,
    ) -> SquaredErrorAccumulator<S> {
        let zero = f32x16::splat(min_left_weight.simd, 0.0);
        SquaredErrorAccumulator {
            left_weight_range: [min_left_weight, max_left_weight],
            last_magnitude: zero,
            sum_of_squares: zero,
        }
    }

    #[inline(always)]
    fn add_statistic(
        &self,
        accumulator: &mut SquaredErrorAccumulator<S>,
        _: usize,
        center: f32x16<S>,
        radius: Option<f32x16<S>>,
    ) {
        accumulator.last_magnitude = center.abs();
        if let Some(radius) = radius {
            accumulator.last_magnitude += radius;
        }
        accumulator.sum_of_squares = accumulator
            .last_magnitude
            .mul_add(accumulator.last_magnitude, accumulator.sum_of_squares);
    }

    #[inline(always)]
    fn may_reach_bound(
        &self,
        _: S,
        accumulator: &SquaredErrorAccumulator<S>,
        best_lower_bound: f32,
    ) -> mask32x16<S> {
        // (a + b)² ≤ a² · (1 + t) + b² · (1 + 1 / t) avoids the square root. Here t = 1 / 128, and
        // the second coefficient is doubled to cover rounding.
        let error = self.0.centered_sum_error;
        let max_squared_norm =
            accumulator.sum_of_squares.mul_add(1.0 + 1.0 / 128.0, error * error * 258.0);
        max_squared_norm.simd_ge(self.min_weight_product(accumulator) * best_lower_bound)
    }

    #[inline(always)]
    fn compute_interval(
        &self,
        accumulator: SquaredErrorAccumulator<S>,
        n_statistics: usize,
    ) -> GainInterval<S> {
        let QuantizedStats { total_weight, fixed_error, error_per_row, .. } = *self.0;
        // A child has at most as many rows as it weighs, so a light child has a smaller error.
        let [min_left_weight, max_left_weight] = accumulator.left_weight_range;
        let centered_sum_error = to_f32(max_left_weight.min(-min_left_weight + total_weight))
            .mul_add(2.0 * error_per_row, fixed_error)
            .min(self.0.centered_sum_error);
        let norm = if n_statistics == 1 {
            accumulator.last_magnitude
        } else {
            accumulator.sum_of_squares.sqrt()
        };
        let (min_norm, max_norm) =
            ((norm - centered_sum_error).max(0.0), norm + centered_sum_error);
        let product = self.min_weight_product(&accumulator);
        let all_lanes = mask32x16::splat(norm.simd, true);
        let lower = min_norm * min_norm
            / (to_f32(min_left_weight) * to_f32(-min_left_weight + total_weight));
        GainInterval {
            lower,
            upper: max_norm * max_norm / product,
            certainly_valid: all_lanes,
            possibly_valid: all_lanes,
        }
    }
}

#[inline(always)]
fn multiply_child_weights<S: Simd>(left: i32x16<S>, total: i32, error: f32) -> f32x16<S> {
    (to_f32(left) - error).max(0.0) * (to_f32(-left + total) - error).max(0.0)
}
