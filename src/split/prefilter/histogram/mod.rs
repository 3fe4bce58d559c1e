//! The prefilter's histogram kernel: left sums from equal-width bins of ranks, built per node.
//!
//! The upper edge of a bin is a real threshold and gives a lower bound. The thresholds inside a bin
//! share one upper bound: if a centered sum goes from `a` to `b` across the bin with total
//! variation `v`, it stays within `v / 2` of `(a + b) / 2`.

mod bins;

use fearless_simd::{Simd, f32x16, i32x16, prelude::*, u64x8};

use self::bins::{
    FIRST_BIN, LAST_MISSING_BIN, accumulate_bins, add_rows_to_bins, compute_bin_indices,
    compute_prefix_sums, merge_histogram_copies, take_packed_bins,
};
use super::bounds::{GainBounds, GainScorer, to_f32};
use super::candidates::CandidateList;
use super::quantize::StatisticKind;
use crate::simd::{AlignedBuffer, LANES, lane_indices, load_vector, pad_to_lanes};
use crate::split::candidate::MissingDirection;
use crate::split::rank_range::RankRange;

const MAX_BINS: usize = 1024;
const MAX_EXACT_BINS: usize = 768;
/// If a feature appends more vectors than this to the candidate list, they are pruned at once.
const MAX_UNPRUNED_VECTORS: usize = 64;
/// The limit on bins times classes, so that a histogram fits the L1 cache.
const MAX_HISTOGRAM_ENTRIES: usize = 8192;
/// In a large node, consecutive rows update different copies of the histogram, so that updates of a
/// frequent bin do not form one store-to-load dependency chain.
const HISTOGRAM_COPIES: usize = 4;
/// The arrays in `cumulative_sums`, each with one element per bin. The residual sums of all
/// statistics are followed by their absolute sums.
const WEIGHT_ARRAY: usize = 0;
const ROW_COUNT_ARRAY: usize = 1;
const FIRST_STATISTIC_ARRAY: usize = 2;

#[derive(Default)]
pub struct Histogram {
    /// Whether `array_by_row` and `packed_rows` describe the current node.
    is_node_loaded: bool,
    /// By row, the array of bins that it updates: its class or, per output, its residual's sign.
    array_by_row: AlignedBuffer<i32>,
    /// By row, `|residual| << 32 | weight`, so that one addition updates both sums.
    packed_rows: AlignedBuffer<u64>,
    /// The bins, by class and by residual sign. Reading them resets them to zero.
    class_bins: AlignedBuffer<i32>,
    packed_bins: AlignedBuffer<u64>,
    /// By row, its index in `class_bins` or `packed_bins`.
    bin_indices: AlignedBuffer<i32>,
    cumulative_sums: AlignedBuffer<i32>,
    stride: usize,
}

impl Histogram {
    #[inline(always)]
    pub fn reset_for_node(&mut self) {
        self.is_node_loaded = false;
    }

    /// Bounds the gain of every threshold of a non-constant feature.
    #[inline(always)]
    pub fn bound_feature<S: Simd>(
        &mut self,
        scorer: &mut GainScorer<S, impl GainBounds<S>>,
        candidate_index: usize,
        ranks: &[i32],
        rank_range: RankRange,
        candidate_list: &mut CandidateList,
    ) {
        let (len, n_statistics) = (scorer.rows.len(), scorer.quantized.totals_per_weight.len());
        let bin_budget =
            (len / n_statistics.div_ceil(2)).min(MAX_HISTOGRAM_ENTRIES / n_statistics).max(LANES);
        // One bin per rank needs no interior bounds and leaves less to scan. That matters most
        // where bounds are loose (many classes) or many rows share a rank (a short rank range).
        let max_exact_bins = bin_budget.max((12 * bin_budget).min(MAX_EXACT_BINS));
        let max_bins = if rank_range.rank_count() <= max_exact_bins {
            rank_range.rank_count()
        } else {
            (bin_budget / 2).clamp(LANES, MAX_BINS)
        };
        let shift = rank_range.rank_count().div_ceil(max_bins).next_power_of_two().ilog2();
        let n_bins = ((rank_range.rank_count() - 1) >> shift) + 1;
        self.stride = FIRST_BIN + pad_to_lanes(n_bins);
        if !std::mem::replace(&mut self.is_node_loaded, true) {
            self.prepare_rows(scorer);
        }
        self.build_histogram(scorer, ranks, rank_range, shift);
        let (list_start, best_lower_bound) = (candidate_list.len(), scorer.best_lower_bound());
        for &missing_direction in MissingDirection::list_options(rank_range.has_missing) {
            for first in (0..n_bins).step_by(LANES) {
                let upper_bounds = match shift {
                    0 => self.bound_bins::<S, false>(
                        scorer,
                        first,
                        missing_direction,
                        best_lower_bound,
                    ),
                    _ => self.bound_bins::<S, true>(
                        scorer,
                        first,
                        missing_direction,
                        best_lower_bound,
                    ),
                };
                let Some(upper_bounds) = upper_bounds else { continue };
                let thresholds =
                    ((lane_indices(scorer.simd) + first as i32) << shift) + rank_range.min_rank;
                candidate_list.push(
                    candidate_index,
                    missing_direction,
                    thresholds,
                    (1 << shift) - 1,
                    upper_bounds,
                );
            }
        }
        if candidate_list.len() > list_start + MAX_UNPRUNED_VECTORS {
            candidate_list.prune_below_bound(scorer.simd, list_start, scorer.best_lower_bound());
        }
    }

    #[inline(always)]
    fn prepare_rows<S: Simd>(&mut self, scorer: &GainScorer<S, impl GainBounds<S>>) {
        let (quantized, len) = (scorer.quantized, pad_to_lanes(scorer.rows.len()));
        if quantized.kind == StatisticKind::Classes {
            let array_by_row = self.array_by_row.ensure_len(len + LANES);
            for (class, class_range) in scorer.rows.iter_class_ranges().enumerate() {
                for start in class_range.step_by(LANES) {
                    i32x16::splat(scorer.simd, class as i32)
                        .store_slice(&mut array_by_row[start..][..LANES]);
                }
            }
            return;
        }
        let (arrays, packed) = (
            self.array_by_row.ensure_len(len * scorer.n_statistics),
            self.packed_rows.ensure_len(len * scorer.n_statistics),
        );
        for start in (0..scorer.n_statistics).map(|statistic| statistic * len) {
            let rows = arrays[start..start + len].iter_mut().zip(&mut packed[start..]);
            for ((array, packed), (&weight, &residual)) in
                rows.zip(quantized.weights.iter().zip(&quantized.residuals[start..]))
            {
                *array = i32::from(residual < 0);
                *packed = u64::from(residual.unsigned_abs()) << 32 | u64::from(weight as u32);
            }
        }
    }

    /// Builds the histogram and stores its prefix sums in `cumulative_sums`.
    #[inline(always)]
    fn build_histogram<S: Simd>(
        &mut self,
        scorer: &GainScorer<S, impl GainBounds<S>>,
        ranks: &[i32],
        rank_range: RankRange,
        shift: u32,
    ) {
        let (simd, quantized, len, stride) =
            (scorer.simd, scorer.quantized, scorer.rows.len(), self.stride);
        let is_classes = quantized.kind == StatisticKind::Classes;
        let histogram_len = if is_classes { quantized.totals_per_weight.len() } else { 2 } * stride;
        let statistics_len =
            if is_classes { histogram_len } else { scorer.n_statistics * histogram_len };
        let copy_count = if len >= 2 * histogram_len
            && HISTOGRAM_COPIES * histogram_len <= MAX_HISTOGRAM_ENTRIES
        {
            HISTOGRAM_COPIES
        } else {
            1
        };
        let capacity = (copy_count * histogram_len).next_power_of_two();
        let (totals, statistic_sums) = self
            .cumulative_sums
            .ensure_len(FIRST_STATISTIC_ARRAY * stride + statistics_len)
            .split_at_mut(FIRST_STATISTIC_ARRAY * stride);
        let (weights, counts) = totals.split_at_mut(stride);
        let bin_indices = self.bin_indices.ensure_len(pad_to_lanes(len));
        if scorer.needs_row_counts() {
            compute_bin_indices(
                simd,
                ranks,
                rank_range,
                shift,
                &self.array_by_row,
                (0, i32x16::splat(simd, 0)),
                bin_indices,
            );
            counts.fill(0);
            bin_indices[..len].iter().for_each(|&bin_index| counts[bin_index as usize] += 1);
            accumulate_bins(simd, counts);
        }
        let offsets = (lane_indices(simd) & (copy_count as i32 - 1)) * histogram_len as i32;
        if is_classes {
            compute_bin_indices(
                simd,
                ranks,
                rank_range,
                shift,
                &self.array_by_row,
                (stride, offsets),
                bin_indices,
            );
            add_rows_to_bins(self.class_bins.ensure_len(capacity), bin_indices, &quantized.weights);
            let class_bins = &mut self.class_bins[..copy_count * histogram_len];
            let arrays = merge_histogram_copies::<S, i32x16<S>>(simd, class_bins, histogram_len)
                .chunks_exact_mut(stride);
            for (class, (array, out)) in
                arrays.zip(statistic_sums.chunks_exact_mut(stride)).enumerate()
            {
                let mut carry = i32x16::splat(simd, 0);
                let outs = out
                    .as_chunks_mut::<LANES>()
                    .0
                    .iter_mut()
                    .zip(weights.as_chunks_mut::<LANES>().0);
                for (sums, (out, weights)) in array.as_chunks_mut::<LANES>().0.iter_mut().zip(outs)
                {
                    let totals = compute_prefix_sums(
                        load_vector(simd, &std::mem::take(sums), 0),
                        &mut carry,
                    );
                    totals.store_slice(out);
                    if class == 0 { totals } else { totals + load_vector(simd, weights, 0) }
                        .store_slice(weights);
                }
            }
            return;
        }
        let (all_residuals, all_absolute_sums) =
            statistic_sums.split_at_mut(scorer.n_statistics * stride);
        for statistic in 0..scorer.n_statistics {
            let first = statistic * pad_to_lanes(len);
            compute_bin_indices(
                simd,
                ranks,
                rank_range,
                shift,
                &self.array_by_row[first..],
                (stride, offsets),
                bin_indices,
            );
            add_rows_to_bins(
                self.packed_bins.ensure_len(capacity),
                bin_indices,
                &self.packed_rows[first..],
            );
            let packed_bins = &mut self.packed_bins[..copy_count * histogram_len];
            let packed_bins =
                merge_histogram_copies::<S, u64x8<S>>(simd, packed_bins, histogram_len);
            let (residuals, absolute_sums) = (
                &mut all_residuals[statistic * stride..],
                &mut all_absolute_sums[statistic * stride..],
            );
            let mut carries = [i32x16::splat(simd, 0); 3];
            for start in (0..stride).step_by(LANES) {
                let (positive_weight, positive_sum) =
                    take_packed_bins(simd, &mut packed_bins[start..]);
                let (negative_weight, negative_sum) =
                    take_packed_bins(simd, &mut packed_bins[stride + start..]);
                compute_prefix_sums(positive_weight + negative_weight, &mut carries[0])
                    .store_slice(&mut weights[start..start + LANES]);
                compute_prefix_sums(positive_sum - negative_sum, &mut carries[1])
                    .store_slice(&mut residuals[start..start + LANES]);
                compute_prefix_sums(positive_sum + negative_sum, &mut carries[2])
                    .store_slice(&mut absolute_sums[start..start + LANES]);
            }
        }
    }

    /// Returns the left sums of `array` at the lower and upper edges of 16 bins from `first`.
    #[inline(always)]
    fn load_edge_sums<S: Simd>(
        &self,
        simd: S,
        array: usize,
        first: usize,
        missing_direction: MissingDirection,
    ) -> (i32x16<S>, i32x16<S>) {
        let array = &self.cumulative_sums[array * self.stride..][..self.stride];
        let missing_sum =
            if missing_direction == MissingDirection::Right { array[LAST_MISSING_BIN] } else { 0 };
        let upper_edges = load_vector(simd, array, FIRST_BIN + first);
        let before = array[if first == 0 { LAST_MISSING_BIN } else { FIRST_BIN + first - 1 }];
        (upper_edges.shift_elements_right::<1>(before) - missing_sum, upper_edges - missing_sum)
    }

    /// Returns the upper bounds of 16 bins from `first`, or `None` if none can reach
    /// `best_lower_bound`. With `BOUNDS_RANGES`, a bin spans several ranks.
    #[inline(always)]
    fn bound_bins<S: Simd, const BOUNDS_RANGES: bool>(
        &self,
        scorer: &mut GainScorer<S, impl GainBounds<S>>,
        first: usize,
        missing_direction: MissingDirection,
        best_lower_bound: f32,
    ) -> Option<f32x16<S>> {
        let (simd, quantized) = (scorer.simd, scorer.quantized);
        let (weight_before, weight) =
            self.load_edge_sums(simd, WEIGHT_ARRAY, first, missing_direction);
        let occupied = weight.simd_ne(weight_before);
        let (mut valid_edges, mut valid_interiors) = (occupied, occupied);
        if scorer.needs_row_counts() {
            let (rows_before, rows) =
                self.load_edge_sums(simd, ROW_COUNT_ARRAY, first, missing_direction);
            valid_edges &= scorer.satisfies_min_samples_leaf(rows, rows);
            valid_interiors &= scorer.satisfies_min_samples_leaf(rows_before + 1, rows);
        }
        let bin_weight = to_f32(weight - weight_before);
        let (min_left_weight, max_left_weight) =
            (weight_before + 1, weight.min(quantized.total_weight - 1));
        let (mut edge_accumulator, mut interior_accumulator) = (
            scorer.gain_bounds.init_accumulator(weight, weight),
            scorer.gain_bounds.init_accumulator(min_left_weight, max_left_weight),
        );
        for statistic in 0..scorer.n_statistics {
            let (sum_before, sum) = self.load_edge_sums(
                simd,
                FIRST_STATISTIC_ARRAY + statistic,
                first,
                missing_direction,
            );
            scorer.add_statistic(&mut edge_accumulator, statistic, sum, weight);
            if BOUNDS_RANGES {
                let total_per_weight = quantized.totals_per_weight[statistic];
                let total_variation = if quantized.kind == StatisticKind::Classes {
                    to_f32(sum - sum_before)
                        .mul_add(1.0 - 2.0 * total_per_weight, bin_weight * total_per_weight)
                } else {
                    let (absolute_sum_before, absolute_sum) = self.load_edge_sums(
                        simd,
                        FIRST_STATISTIC_ARRAY + scorer.n_statistics + statistic,
                        first,
                        missing_direction,
                    );
                    bin_weight
                        .mul_add(total_per_weight.abs(), to_f32(absolute_sum - absolute_sum_before))
                };
                let endpoint_sum = scorer.compute_centered_sum(statistic, sum, weight)
                    + scorer.compute_centered_sum(statistic, sum_before, weight_before);
                scorer.gain_bounds.add_statistic(
                    &mut interior_accumulator,
                    statistic,
                    endpoint_sum * 0.5,
                    Some(total_variation * 0.5),
                );
            }
        }
        let (accumulator, candidates) = if BOUNDS_RANGES {
            (&interior_accumulator, valid_interiors)
        } else {
            (&edge_accumulator, valid_edges)
        };
        if !(scorer.gain_bounds.may_reach_bound(simd, accumulator, best_lower_bound)
            & candidates
            & min_left_weight.simd_le(max_left_weight))
        .any_true()
        {
            return None;
        }
        let upper_bounds = scorer.score_candidates(edge_accumulator, weight, valid_edges);
        Some(if BOUNDS_RANGES {
            scorer.bound_ranges(
                interior_accumulator,
                valid_interiors & min_left_weight.simd_le(max_left_weight),
            )
        } else {
            upper_bounds
        })
    }
}
