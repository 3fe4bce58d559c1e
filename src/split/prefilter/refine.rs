//! Refinement of the ranges that survive a coarse histogram, for gains with one statistic.
//!
//! The rows inside a range are sorted, and each threshold is bounded alone. That usually leaves one
//! candidate in the whole node, which makes the exact scan unnecessary.

use fearless_simd::{Simd, i32x16, prelude::*};

use super::bounds::{GainBounds, GainScorer};
use super::candidates::CandidateList;
use super::quantize::StatisticKind;
use crate::data::MISSING_RANK;
use crate::simd::{LANES, iter_set_bits, load_vector, mask_first_lanes};
use crate::split::candidate::{MissingDirection, ThresholdRange};
use crate::split::range_rows::RangeRows;

/// Bounds each threshold of `range` individually.
#[inline(always)]
pub fn refine_range<S: Simd>(
    scorer: &mut GainScorer<S, impl GainBounds<S>>,
    ranks: &[i32],
    range: &ThresholdRange,
    range_rows: &mut RangeRows,
    candidate_list: &mut CandidateList,
) {
    let (simd, quantized, len) = (scorer.simd, scorer.quantized, scorer.rows.len());
    // The statistic is the residual, or the weight of the first class.
    let (values, values_end) = match quantized.kind {
        StatisticKind::Residuals => (&quantized.residuals[..], len),
        StatisticKind::Classes => (&quantized.weights[..], scorer.rows.class_runs[0].end as usize),
    };
    let zero = i32x16::splat(simd, 0);
    let (mut weights, mut sums, mut max_left_ranks, mut counts) = (zero, zero, zero, zero);
    range_rows.clear();
    for start in (0..len).step_by(LANES) {
        let mut ranks_in_order = load_vector(simd, ranks, start);
        if range.missing_direction == MissingDirection::Right {
            ranks_in_order = MissingDirection::Right.remap_missing_ranks(ranks_in_order);
        }
        let mut row_values = load_vector(simd, values, start);
        if start + LANES > values_end {
            row_values =
                mask_first_lanes(simd, values_end.saturating_sub(start)).select(row_values, zero);
        }
        let mut is_left = ranks_in_order.simd_le(range.first_rank);
        let mut is_in_range = ranks_in_order.simd_le(range.last_rank) & !is_left;
        if start + LANES > len {
            is_left &= mask_first_lanes(simd, len - start);
            is_in_range &= mask_first_lanes(simd, len - start);
        }
        weights += is_left.select(load_vector(simd, &quantized.weights, start), zero);
        sums += is_left.select(row_values, zero);
        max_left_ranks = max_left_ranks.max(is_left.select(ranks_in_order, zero));
        counts = is_left.select(counts + 1, counts);
        for position in iter_set_bits(is_in_range.to_bitmask()).map(|lane| start + lane) {
            range_rows.push(range, ranks[position], position);
        }
    }
    range_rows.sort_by_rank(simd, range);

    // Each threshold has its rank and the left child's weight, statistic and row count.
    let mut rank = max_left_ranks.reduce_max();
    let (mut weight, mut sum, mut count) =
        (weights.reduce_sum(), sums.reduce_sum(), counts.reduce_sum());
    let (mut thresholds, mut threshold_count) = ([[0; LANES]; 4], 0);
    for index in 0..=range_rows.len() {
        for (array, value) in thresholds.iter_mut().zip([rank, weight, sum, count]) {
            array[threshold_count % LANES] = value;
        }
        let is_last = index == range_rows.len();
        let next_rank = if is_last { i32::MAX } else { range_rows.get_rank(range, index) };
        threshold_count += usize::from((next_rank != rank) & (rank != MISSING_RANK));
        if threshold_count == LANES || is_last {
            let (weights, counts) =
                (load_vector(simd, &thresholds[1], 0), load_vector(simd, &thresholds[3], 0));
            let mut accumulator = scorer.gain_bounds.init_accumulator(weights, weights);
            scorer.add_statistic(
                &mut accumulator,
                0,
                load_vector(simd, &thresholds[2], 0),
                weights,
            );
            let candidates = mask_first_lanes(simd, std::mem::take(&mut threshold_count))
                & scorer.satisfies_min_samples_leaf(counts, counts);
            candidate_list.push(
                range.candidate_index,
                range.missing_direction,
                load_vector(simd, &thresholds[0], 0),
                0,
                scorer.score_candidates(accumulator, weights, candidates),
            );
        }
        if !is_last {
            let position = range_rows.get_position(index);
            rank = next_rank;
            weight += quantized.weights[position];
            sum += values[position] * i32::from(position < values_end);
            count += 1;
        }
    }
}
