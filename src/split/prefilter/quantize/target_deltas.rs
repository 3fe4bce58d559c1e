//! The prefilter's representation of absolute error: the deltas between a node's sorted targets.
//!
//! At each delta, let `z` be the weight below it minus the weight above it, and let `x` be the same
//! quantity for the rows that a split sends left. The gain is the sum over deltas of the delta
//! times the distance from `x` to the interval between 0 and `z`. No median is needed, so one pass
//! scores 16 splits.

use fearless_simd::{Simd, f32x16, i32x16, mask32x16, prelude::*};

use super::stats::QuantizedStats;
use crate::criterion::OutputPoints;

/// Terms are summed in blocks of this length, which limits the accumulated rounding error.
const SUMMATION_BLOCK_LEN: usize = 256;

/// One row of one output, with the delta from its target to the next larger one.
#[derive(Clone, Copy)]
pub struct TargetDelta {
    pub position: u32,
    /// The quantized weight.
    pub weight: i32,
    /// The endpoints of the interval between 0 and `z`.
    imbalance_range: [i32; 2],
    delta: f32,
}

#[derive(Default)]
pub struct SortedTargetDeltas {
    /// For each output in turn, the node's rows in ascending order of target.
    pub deltas: Vec<TargetDelta>,
    pub n_rows: usize,
    pub total_weight: i32,
    /// A bound on the absolute error of a gain, in addition to its relative error.
    absolute_error: f32,
}

impl SortedTargetDeltas {
    /// Loads the sorted targets. Returns whether their range is large enough to normalize.
    pub(super) fn load_targets(
        &mut self,
        outputs: &[OutputPoints],
        quantized: &QuantizedStats,
    ) -> bool {
        (self.n_rows, self.total_weight) = (outputs[0].points.len(), quantized.total_weight);
        let compute_range =
            |output: &OutputPoints| output.points[self.n_rows - 1].offset - output.points[0].offset;
        let scale = outputs.iter().map(compute_range).sum::<f64>().recip();
        self.deltas.clear();
        for OutputPoints { points, .. } in outputs {
            let mut imbalance = -self.total_weight;
            let next_points = points[1..].iter().chain(points.last());
            self.deltas.extend(points.iter().zip(next_points).map(|(point, next_point)| {
                let weight = quantized.weights[point.position as usize];
                imbalance = imbalance + weight + weight;
                let (imbalance_range, delta) = (
                    [imbalance.min(0), imbalance.max(0)],
                    (next_point.offset - point.offset) * scale,
                );
                TargetDelta {
                    position: point.position,
                    weight,
                    imbalance_range,
                    delta: delta as f32,
                }
            }));
        }
        // The deltas sum to 1. The last term retains splits that tie in the exact scan.
        let total = self.total_weight as f32;
        let weight_error = if quantized.weight_error > 0.0 {
            quantized.weight_error + total * f32::EPSILON
        } else {
            0.0
        };
        self.absolute_error = 2.0 * weight_error + total * 1e-11;
        scale.is_finite()
    }

    /// Returns the smallest computed gain of a split that may tie with or beat a split whose
    /// computed gain is `gain`.
    pub fn compute_lower_bound(&self, gain: f32) -> f32 {
        let rounding_count = self.n_rows.min(SUMMATION_BLOCK_LEN)
            + self.deltas.len().div_ceil(self.n_rows.min(SUMMATION_BLOCK_LEN)) * 2
            + 8;
        (gain * (1.0 - 2.0 * rounding_count as f32 * f32::EPSILON) - 2.0 * self.absolute_error)
            .max(0.0)
    }

    /// Returns the gains of 16 splits. `delta_ranks` has one value per delta, which `is_left` maps
    /// to the splits that send that row left. With `BOUNDS_RANGES`, the second result bounds the
    /// gain of any split that differs from the lane's by rows of total weight at most `radius`.
    #[inline(always)]
    pub fn compute_gains<S: Simd, const BOUNDS_RANGES: bool>(
        &self,
        delta_ranks: &[i32],
        is_left: impl Fn(i32) -> mask32x16<S>,
        left_weight: i32x16<S>,
        radius: i32x16<S>,
    ) -> [f32x16<S>; 2] {
        let zero = f32x16::splat(radius.simd, 0.0);
        let (mut gains, mut bounds) = (zero, zero);
        for (deltas, delta_ranks) in
            self.deltas.chunks(self.n_rows).zip(delta_ranks.chunks(self.n_rows))
        {
            let mut imbalance = -left_weight;
            for (deltas, delta_ranks) in
                deltas.chunks(SUMMATION_BLOCK_LEN).zip(delta_ranks.chunks(SUMMATION_BLOCK_LEN))
            {
                let (mut gain, mut bound) = (zero, zero);
                for (delta, &delta_rank) in deltas.iter().zip(delta_ranks) {
                    imbalance = is_left(delta_rank)
                        .select(imbalance + delta.weight.wrapping_mul(2), imbalance);
                    let distance = (imbalance - delta.imbalance_range[1])
                        .max(-imbalance + delta.imbalance_range[0]);
                    gain += distance.max(0).to_float::<f32x16<S>>() * delta.delta;
                    if BOUNDS_RANGES {
                        bound += (distance + radius).max(0).to_float::<f32x16<S>>() * delta.delta;
                    }
                }
                (gains, bounds) = (gains + gain, bounds + bound);
            }
        }
        [gains, bounds]
    }
}
