//! The prefilter's kernel for extra trees: the left sums of one random threshold per feature.

use std::ops::Range;

use fearless_simd::{Simd, f32x16, i32x16, mask32x16, prelude::*};

use super::bounds::{GainBounds, GainScorer};
use super::quantize::{QuantizedStats, StatisticKind};
use crate::data::NodeRows;
use crate::simd::{
    AlignedBuffer, LANES, iter_masks_in_range, load_vector, mask_first_lanes, pad_to_lanes,
};
use crate::split::candidate::{SplitCandidate, ThresholdRange, retain_above_bound};
use crate::split::node_nonzeros::FeatureNonzeros;
use crate::split::node_ranks::NodeRanks;

/// The arrays in `RandomThresholdSums::sums`.
const ROW_COUNT_ARRAY: usize = 0;
const WEIGHT_ARRAY: usize = 1;
const FIRST_STATISTIC_ARRAY: usize = 2;

#[derive(Default)]
pub struct RandomThresholdSums {
    /// Consecutive arrays of left sums, each with one lane per candidate.
    sums: AlignedBuffer<i32>,
    upper_bounds: AlignedBuffer<f32>,
    left_masks: AlignedBuffer<u16>,
}

impl RandomThresholdSums {
    /// Removes the `candidates` that cannot be the best. Returns whether one is certainly valid.
    #[inline(always)]
    pub fn filter_candidates<S: Simd>(
        &mut self,
        mut scorer: GainScorer<S, impl GainBounds<S>>,
        ranks: &mut NodeRanks,
        monotonic_constraints: &[i8],
        candidates: &mut Vec<ThresholdRange>,
    ) -> bool {
        let (simd, quantized, rows) = (scorer.simd, scorer.quantized, scorer.rows);
        // Features with different monotonic constraints cannot be scored in one batch.
        let batch_size = if monotonic_constraints.is_empty() { LANES } else { 1 };
        self.upper_bounds.ensure_len(candidates.len() + LANES);
        self.sums.ensure_len((FIRST_STATISTIC_ARRAY + quantized.totals.len()) * LANES);
        for (batch, ranges) in candidates.chunks(batch_size).enumerate() {
            for (lane, range) in ranges.iter().enumerate() {
                let candidate = range.first_candidate();
                match ranks.get_nonzeros(range.candidate_index) {
                    Some(nonzeros) => {
                        self.sum_sparse_feature(lane, quantized, rows, nonzeros, candidate)
                    }
                    None => self.sum_dense_feature(
                        simd,
                        lane,
                        quantized,
                        rows,
                        ranks.get_ranks(simd, range.candidate_index),
                        candidate,
                    ),
                }
            }
            scorer.gain_bounds.set_monotonic_constraint(
                monotonic_constraints
                    .get(ranks.get_feature(ranges[0].candidate_index))
                    .copied()
                    .unwrap_or(0),
            );
            let upper_bounds = self.score_candidates(&mut scorer, ranges.len());
            upper_bounds.store_slice(&mut self.upper_bounds[batch * batch_size..][..LANES]);
        }
        retain_above_bound(candidates, &self.upper_bounds, scorer.best_lower_bound())
    }

    fn sum_sparse_feature(
        &mut self,
        lane: usize,
        quantized: &QuantizedStats,
        rows: &NodeRows,
        nonzeros: FeatureNonzeros,
        candidate: SplitCandidate,
    ) {
        let (sums, zeros_go_left) = (&mut self.sums[lane..], nonzeros.zero_rank <= candidate.rank);
        let totals = [rows.len() as i32, quantized.total_weight]
            .into_iter()
            .chain(quantized.totals.iter().copied());
        for (sum, total) in sums.iter_mut().step_by(LANES).zip(totals) {
            *sum = if zeros_go_left { total } else { 0 };
        }
        let sign = if zeros_go_left { -1 } else { 1 };
        for position in nonzeros.iter_nonzero_child(candidate) {
            let weight = sign * quantized.weights[position as usize];
            sums[ROW_COUNT_ARRAY * LANES] += sign;
            sums[WEIGHT_ARRAY * LANES] += weight;
            if quantized.kind == StatisticKind::Classes {
                let class =
                    rows.class_runs.partition_point(|class_range| class_range.end <= position);
                sums[(FIRST_STATISTIC_ARRAY + class) * LANES] += weight;
                continue;
            }
            for statistic in 0..quantized.totals.len() {
                let residual =
                    quantized.residuals[statistic * pad_to_lanes(rows.len()) + position as usize];
                sums[(FIRST_STATISTIC_ARRAY + statistic) * LANES] += sign * residual;
            }
        }
    }

    #[inline(always)]
    fn sum_dense_feature<S: Simd>(
        &mut self,
        simd: S,
        lane: usize,
        quantized: &QuantizedStats,
        rows: &NodeRows,
        ranks: &[i32],
        candidate: SplitCandidate,
    ) {
        let (len, masks) = (rows.len(), self.left_masks.ensure_len(rows.len().div_ceil(LANES)));
        let (zero, mut count) = (i32x16::splat(simd, 0), 0);
        let mut weight = zero;
        let vectors =
            ranks.as_chunks::<LANES>().0.iter().zip(quantized.weights.as_chunks::<LANES>().0);
        for (vector, ((ranks, weights), mask)) in vectors.zip(masks.iter_mut()).enumerate() {
            let left = candidate.goes_left(load_vector(simd, ranks, 0))
                & mask_first_lanes(simd, len - vector * LANES);
            weight = left.select(weight + load_vector(simd, weights, 0), weight);
            *mask = left.to_bitmask() as u16;
            count += mask.count_ones() as i32;
        }
        let (sums, weight) = (&mut self.sums[lane..], weight.reduce_sum());
        (sums[ROW_COUNT_ARRAY * LANES], sums[WEIGHT_ARRAY * LANES]) = (count, weight);
        let statistic_sums = sums[FIRST_STATISTIC_ARRAY * LANES..].iter_mut().step_by(LANES);
        if quantized.kind == StatisticKind::Classes {
            // The last class has the remaining weight.
            let mut remaining_weight = weight;
            for (class_range, out) in rows.iter_class_ranges().zip(statistic_sums) {
                *out = if class_range.end == len {
                    remaining_weight
                } else {
                    sum_masked(simd, &quantized.weights, masks, class_range)
                };
                remaining_weight -= *out;
            }
            return;
        }
        for (residuals, out) in quantized
            .residuals
            .chunks(pad_to_lanes(len))
            .take(quantized.totals.len())
            .zip(statistic_sums)
        {
            let mut sum = zero;
            for (residuals, &mask) in residuals.as_chunks::<LANES>().0.iter().zip(&*masks) {
                sum = mask32x16::from_bitmask(simd, mask.into())
                    .select(sum + load_vector(simd, residuals, 0), sum);
            }
            *out = sum.reduce_sum();
        }
    }

    /// Returns the upper bounds of the first `n_candidates` lanes.
    #[inline(always)]
    fn score_candidates<S: Simd>(
        &self,
        scorer: &mut GainScorer<S, impl GainBounds<S>>,
        n_candidates: usize,
    ) -> f32x16<S> {
        let simd = scorer.simd;
        let (weight, rows) = (
            load_vector(simd, &self.sums, WEIGHT_ARRAY * LANES),
            load_vector(simd, &self.sums, ROW_COUNT_ARRAY * LANES),
        );
        let mut accumulator = scorer.gain_bounds.init_accumulator(weight, weight);
        for statistic in 0..scorer.n_statistics {
            scorer.add_statistic(
                &mut accumulator,
                statistic,
                load_vector(simd, &self.sums, (FIRST_STATISTIC_ARRAY + statistic) * LANES),
                weight,
            );
        }
        let candidates =
            mask_first_lanes(simd, n_candidates) & scorer.satisfies_min_samples_leaf(rows, rows);
        scorer.score_candidates(accumulator, weight, candidates)
    }
}

/// Sums the padded `values` at those `positions` whose bits are set in `masks`.
#[inline(always)]
fn sum_masked<S: Simd>(simd: S, values: &[i32], masks: &[u16], positions: Range<usize>) -> i32 {
    let mut sum = i32x16::splat(simd, 0);
    for (start, bits) in iter_masks_in_range(masks, positions) {
        sum =
            mask32x16::from_bitmask(simd, bits).select(sum + load_vector(simd, values, start), sum);
    }
    sum.reduce_sum()
}
