//! The prefilter's kernel for sparse features, which scores 16 thresholds at a time across
//! features.
//!
//! A feature's nonzeros form two *segments*, each ordered from one extreme towards zero. The child
//! without the zeros is always a prefix of a segment, so a segmented prefix sum gives all left
//! sums.

use fearless_simd::{Simd, f32x16, i32x16, mask32x16, prelude::*};

use super::bounds::{GainBounds, GainScorer};
use super::quantize::{QuantizedStats, StatisticKind};
use crate::data::MISSING_RANK;
use crate::simd::{
    AlignedBuffer, LANES, ensure_len, iter_set_bits, load_vector, mask_first_lanes, pad_to_lanes,
};
use crate::split::candidate::{MissingDirection, ThresholdRange, merge_excess_ranges};
use crate::split::deduplicate::SparseDeduplicator;
use crate::split::node_nonzeros::{FeatureNonzeros, Nonzero};
use crate::split::node_ranks::NodeRanks;

/// The batch size at which pending nonzeros are scored, so that they stay in the L1 cache.
const MAX_PENDING_NONZEROS: usize = 1024;
/// Marks a nonzero after which its segment cannot be split.
const NO_THRESHOLD: i32 = -1;

#[derive(Default)]
pub struct SparseFilter {
    /// For each pending nonzero: its row position, its segment label and the threshold that follows
    /// it.
    positions: AlignedBuffer<i32>,
    segment_labels: AlignedBuffer<i32>,
    thresholds: AlignedBuffer<i32>,
    n_pending: usize,
    upper_bounds: AlignedBuffer<f32>,
    /// By statistic, the prefix sum at the end of the previous vector.
    carries: Vec<i32>,
    scored_candidates: Vec<(ThresholdRange, f32)>,
    retained_ranges: Vec<ThresholdRange>,
    deduplicator: SparseDeduplicator,
}

/// Packs a segment's identity into an integer whose lowest bit is `goes_left`.
#[inline(always)]
fn encode_segment_label(
    candidate_index: usize,
    missing_direction: MissingDirection,
    goes_left: bool,
) -> i32 {
    (candidate_index as i32) << 3 | (missing_direction as i32) << 1 | i32::from(goes_left)
}

fn decode_segment_label(label: i32, rank: i32) -> ThresholdRange {
    let missing_direction =
        [MissingDirection::Absent, MissingDirection::Right, MissingDirection::Left]
            [(label >> 1 & 3) as usize];
    ThresholdRange {
        candidate_index: (label >> 3) as usize,
        missing_direction,
        first_rank: rank,
        last_rank: rank,
    }
}

impl SparseFilter {
    #[inline(always)]
    pub fn reset_for_node(&mut self) {
        self.scored_candidates.clear();
        self.n_pending = 0;
    }

    /// Queues the thresholds of a non-constant feature. Returns whether the batch is full, so that
    /// [`SparseFilter::bound_pending`] is due.
    #[inline(always)]
    pub fn add_feature(
        &mut self,
        candidate_index: usize,
        feature_nonzeros: FeatureNonzeros,
    ) -> bool {
        let FeatureNonzeros { nonzeros, zero_rank, zero_count } = feature_nonzeros;
        let (max_pending, threshold_below) =
            (pad_to_lanes(self.n_pending + 2 * nonzeros.len()), |rank: i32| rank - 1);
        self.positions.ensure_len(max_pending);
        self.segment_labels.ensure_len(max_pending);
        self.thresholds.ensure_len(max_pending);
        if nonzeros[0].rank > zero_rank {
            // The common case: all nonzeros are positive.
            self.add_segment(
                encode_segment_label(candidate_index, MissingDirection::Absent, false),
                nonzeros.iter().rev(),
                threshold_below,
                zero_count > 0,
            );
            return self.n_pending >= MAX_PENDING_NONZEROS;
        }
        let (missing_values, non_missing_values) =
            nonzeros.split_at(nonzeros.partition_point(|nonzero| nonzero.rank == MISSING_RANK));
        let (below, above) = non_missing_values
            .split_at(non_missing_values.partition_point(|nonzero| nonzero.rank < zero_rank));
        for &missing_direction in MissingDirection::list_options(!missing_values.is_empty()) {
            let (left, right) =
                missing_values.split_at(if missing_direction == MissingDirection::Left {
                    missing_values.len()
                } else {
                    0
                });
            let threshold_at = |rank: i32| if rank == MISSING_RANK { NO_THRESHOLD } else { rank };
            self.add_segment(
                encode_segment_label(candidate_index, missing_direction, true),
                left.iter().chain(below),
                threshold_at,
                true,
            );
            let threshold_below =
                |rank: i32| threshold_below(if rank == MISSING_RANK { i32::MAX } else { rank });
            self.add_segment(
                encode_segment_label(candidate_index, missing_direction, false),
                right.iter().chain(above.iter().rev()),
                threshold_below,
                zero_count > 0,
            );
        }
        self.n_pending >= MAX_PENDING_NONZEROS
    }

    #[inline(always)]
    fn add_segment<'a>(
        &mut self,
        label: i32,
        nonzeros: impl Iterator<Item = &'a Nonzero>,
        threshold_after: impl Fn(i32) -> i32,
        ends_at_threshold: bool,
    ) {
        let (positions, segment_labels, thresholds) =
            (&mut self.positions[..], &mut self.segment_labels[..], &mut self.thresholds[..]);
        let (first, mut next, mut last_rank) = (self.n_pending, self.n_pending, NO_THRESHOLD);
        for nonzero in nonzeros {
            if nonzero.rank == std::mem::replace(&mut last_rank, nonzero.rank) {
                thresholds[next - 1] = NO_THRESHOLD;
            }
            (positions[next], segment_labels[next], thresholds[next]) =
                (nonzero.position as i32, label, threshold_after(nonzero.rank));
            next += 1;
        }
        if !ends_at_threshold && next > first {
            thresholds[next - 1] = NO_THRESHOLD;
        }
        self.n_pending = next;
    }

    /// Bounds the pending thresholds and retains those that reach the current best lower bound.
    #[inline(always)]
    pub fn bound_pending<S: Simd>(&mut self, scorer: &mut GainScorer<S, impl GainBounds<S>>) {
        let n_pending = std::mem::take(&mut self.n_pending);
        if n_pending == 0 {
            return;
        }
        let (simd, quantized, rows) = (scorer.simd, scorer.quantized, scorer.rows);
        let zero = i32x16::splat(simd, 0);
        self.positions[n_pending..pad_to_lanes(n_pending)].fill(0);
        let upper_bounds = self.upper_bounds.ensure_len(pad_to_lanes(n_pending));
        let carries = ensure_len(&mut self.carries, scorer.n_statistics);
        let (mut last_label, mut weight_carry, mut rows_carry) = (-1, 0, 0);
        for start in (0..n_pending).step_by(LANES) {
            let (positions, segment_labels) = (
                load_vector(simd, &self.positions, start),
                load_vector(simd, &self.segment_labels, start),
            );
            let scan = SegmentedScan::new(
                segment_labels,
                std::mem::replace(&mut last_label, segment_labels[LANES - 1]),
            );
            let weights = gather_values(positions, &quantized.weights);
            let weight = scan.compute_left_sums(weights, &mut weight_carry, quantized.total_weight);
            let mut accumulator = scorer.gain_bounds.init_accumulator(weight, weight);
            let mut class_start = 0;
            for (statistic, carry) in carries.iter_mut().enumerate() {
                let values = if quantized.kind == StatisticKind::Classes {
                    let end = rows.class_runs[statistic].end as i32;
                    let start = std::mem::replace(&mut class_start, end);
                    (positions.simd_ge(start) & positions.simd_lt(end)).select(weights, zero)
                } else {
                    gather_values(
                        positions,
                        &quantized.residuals[statistic * pad_to_lanes(rows.len())..],
                    )
                };
                scorer.add_statistic(
                    &mut accumulator,
                    statistic,
                    scan.compute_left_sums(values, carry, quantized.totals[statistic]),
                    weight,
                );
            }
            let mut candidates = mask_first_lanes(simd, n_pending - start)
                & load_vector(simd, &self.thresholds, start).simd_ne(NO_THRESHOLD);
            if scorer.needs_row_counts() {
                let count = scan.compute_left_sums(zero + 1, &mut rows_carry, rows.len() as i32);
                candidates &= scorer.satisfies_min_samples_leaf(count, count);
            }
            scorer
                .score_candidates(accumulator, weight, candidates)
                .store_slice(&mut upper_bounds[start..start + LANES]);
        }
        let best_lower_bound = scorer.best_lower_bound();
        for start in (0..n_pending).step_by(LANES) {
            let retained = f32x16::from_slice(simd, &upper_bounds[start..start + LANES])
                .simd_ge(best_lower_bound);
            for index in iter_set_bits(retained.to_bitmask()).map(|lane| start + lane) {
                self.scored_candidates.push((
                    decode_segment_label(self.segment_labels[index], self.thresholds[index]),
                    upper_bounds[index],
                ));
            }
        }
    }

    /// Appends the thresholds that reach `best_lower_bound`. With `deduplicates`, only the first of
    /// those with the same partition signature is appended.
    #[inline]
    pub fn collect_ranges(
        &mut self,
        best_lower_bound: f32,
        (quantized, ranks): (&QuantizedStats, &NodeRanks),
        deduplicates: bool,
        ranges: &mut Vec<ThresholdRange>,
    ) {
        let retained = &mut self.retained_ranges;
        retained.clear();
        retained.extend(
            self.scored_candidates
                .iter()
                .filter(|(_, upper_bound)| *upper_bound >= best_lower_bound)
                .map(|(range, _)| range),
        );
        merge_excess_ranges(retained);
        if retained.len() < 2 || !deduplicates {
            return ranges.append(retained);
        }
        let has_class_counts =
            quantized.kind == StatisticKind::Classes && quantized.weight_error == 0.0;
        let row_counts = has_class_counts.then_some(&quantized.weights[..]);
        self.deduplicator.append_distinct(retained, ranks, row_counts, ranges);
    }
}

#[inline(always)]
fn gather_values<S: Simd>(positions: i32x16<S>, values: &[i32]) -> i32x16<S> {
    let mut gathered = [0; LANES];
    for (gathered, position) in gathered.iter_mut().zip(positions.to_array()) {
        *gathered = values[position as u32 as usize];
    }
    i32x16::from_slice(positions.simd, &gathered)
}

/// A prefix sum over one vector that restarts at each segment boundary.
struct SegmentedScan<S: Simd> {
    /// The lanes in the same segment as the lane 1, 2, 4 and 8 positions earlier.
    same_segment_masks: [mask32x16<S>; 4],
    /// The lanes that continue the last segment of the previous vector.
    continuation_mask: mask32x16<S>,
    goes_left: mask32x16<S>,
}

impl<S: Simd> SegmentedScan<S> {
    #[inline(always)]
    fn new(segment_labels: i32x16<S>, last_label: i32) -> Self {
        let same_segment_masks = [
            segment_labels.simd_eq(segment_labels.shift_elements_right::<1>(-1)),
            segment_labels.simd_eq(segment_labels.shift_elements_right::<2>(-1)),
            segment_labels.simd_eq(segment_labels.shift_elements_right::<4>(-1)),
            segment_labels.simd_eq(segment_labels.shift_elements_right::<8>(-1)),
        ];
        Self {
            same_segment_masks,
            continuation_mask: segment_labels.simd_eq(last_label),
            goes_left: (segment_labels & 1).simd_eq(1),
        }
    }

    /// Returns the left sum of `values` at each threshold. `total` is their sum over the node.
    #[inline(always)]
    fn compute_left_sums(&self, values: i32x16<S>, carry: &mut i32, total: i32) -> i32x16<S> {
        let sums =
            self.same_segment_masks[0].select(values + values.shift_elements_right::<1>(0), values);
        let sums =
            self.same_segment_masks[1].select(sums + sums.shift_elements_right::<2>(0), sums);
        let sums =
            self.same_segment_masks[2].select(sums + sums.shift_elements_right::<4>(0), sums);
        let sums =
            self.same_segment_masks[3].select(sums + sums.shift_elements_right::<8>(0), sums);
        let sums = self.continuation_mask.select(sums + *carry, sums);
        *carry = sums[LANES - 1];
        self.goes_left.select(sums, -sums + total)
    }
}
