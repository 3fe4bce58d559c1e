//! The exact scan: evaluates every threshold of a [`ThresholdRange`] in `f64` through
//! [`Criterion`].
//!
//! This is the reference split search. The prefilter only narrows the ranges that it receives.

use fearless_simd::{Simd, i32x16, prelude::*};

use super::candidate::{SplitCandidate, ThresholdRange};
use super::node_ranks::NodeRanks;
use super::range_rows::RangeRows;
use super::{FeatureSplit, SplitContext};
use crate::criterion::{ChildStats, Criterion};
use crate::data::MISSING_RANK;
use crate::error::Result;
use crate::simd::{
    AlignedBuffer, LANES, SimdLevel, iter_set_bits, load_vector, mask_first_lanes, vectorized,
};

/// The number of thresholds evaluated between two checks for cancellation.
const THRESHOLDS_PER_CANCELLATION_CHECK: usize = 1 << 10;

const INVALID_CHILD: ChildStats = ChildStats { cost: f64::INFINITY, weight: 0.0, value: 0.0 };

/// The lowest-cost split so far. Among costs within `tolerance`, the first sampled feature wins,
/// then the lowest threshold.
pub(crate) struct BestSplit {
    cost: f64,
    tolerance: f64,
    split: Option<FeatureSplit>,
}

impl BestSplit {
    pub fn new(tolerance: f64) -> Self {
        Self { cost: f64::INFINITY, tolerance, split: None }
    }

    pub fn split(&self) -> Option<FeatureSplit> {
        self.split
    }

    /// Returns whether `split` became the best split.
    #[inline(always)]
    pub fn update_if_better(&mut self, cost: f64, split: FeatureSplit) -> bool {
        if cost > self.cost + self.tolerance {
            return false;
        }
        let precedes = |current: FeatureSplit| {
            (split.candidate_index, split.candidate) < (current.candidate_index, current.candidate)
        };
        let is_better = cost < self.cost - self.tolerance || self.split.is_none_or(precedes);
        if is_better {
            self.split = Some(split);
        }
        self.cost = self.cost.min(cost);
        is_better
    }
}

#[derive(Default)]
pub(super) struct ExactScanner {
    /// The rows that go left, and those that go right, at every threshold of the range.
    left_masks: AlignedBuffer<u16>,
    right_masks: AlignedBuffer<u16>,
    rows_in_range: RangeRows,
    /// The left and right child at each threshold.
    child_stats: AlignedBuffer<[ChildStats; 2]>,
}

impl ExactScanner {
    /// Updates `best` with every valid threshold in `range`.
    pub fn scan_range<C: Criterion>(
        &mut self,
        criterion: &C,
        [left, right]: &mut [C::ChildAccumulator; 2],
        ranks: &mut NodeRanks,
        range: &ThresholdRange,
        context: SplitContext,
        best: &mut BestSplit,
    ) -> Result<()> {
        let (rows, feature) = (ranks.rows, ranks.get_feature(range.candidate_index));
        let (left_row_count, max_left_rank) =
            self.partition_and_sort(context.simd_level, ranks, range);
        let rows_in_range = &self.rows_in_range;
        // Threshold `k` sends the first `k` of `rows_in_range` left.
        let get_rank = |k: usize| match k {
            0 => max_left_rank,
            _ => rows_in_range.get_rank(range, k - 1),
        };
        let valid_left_counts = context.min_samples_leaf..=rows.len() - context.min_samples_leaf;
        let is_valid_threshold = |k: usize| {
            let is_last_of_rank = k == rows_in_range.len() || get_rank(k) != get_rank(k + 1);
            is_last_of_rank
                && get_rank(k) != MISSING_RANK
                && valid_left_counts.contains(&(left_row_count + k))
        };
        let n_rows_in_range = rows_in_range.len();
        let child_stats = self.child_stats.ensure_len(n_rows_in_range + 1);
        criterion.init_child(left, rows, &self.left_masks);
        criterion.init_child(right, rows, &self.right_masks);
        // Filling both children in one loop, from opposite ends, overlaps their dependency chains.
        for (forward, backward) in (0..=n_rows_in_range).zip((0..=n_rows_in_range).rev()) {
            child_stats[forward][0] = if is_valid_threshold(forward) {
                criterion.compute_child_stats(left)
            } else {
                INVALID_CHILD
            };
            child_stats[backward][1] = if is_valid_threshold(backward) {
                criterion.compute_child_stats(right)
            } else {
                INVALID_CHILD
            };
            if backward > 0 {
                criterion.add_row(left, rows_in_range.get_position(forward));
                criterion.add_row(right, rows_in_range.get_position(backward - 1));
            }
            if forward % THRESHOLDS_PER_CANCELLATION_CHECK == THRESHOLDS_PER_CANCELLATION_CHECK - 1
            {
                context.executor.check_cancelled()?;
            }
        }
        for (k, [left, right]) in child_stats.iter().enumerate() {
            if left.cost + right.cost != f64::INFINITY
                && context.satisfies_constraints(feature, left, right)
            {
                let candidate = SplitCandidate {
                    rank: get_rank(k),
                    missing_direction: range.missing_direction,
                };
                best.update_if_better(
                    criterion.compute_split_cost(left, right),
                    FeatureSplit { candidate_index: range.candidate_index, candidate },
                );
            }
        }
        Ok(())
    }

    /// Calls `partition_rows` and sorts `rows_in_range`. It is not generic over the criterion, so
    /// it is compiled once.
    fn partition_and_sort(
        &mut self,
        simd_level: SimdLevel,
        ranks: &mut NodeRanks,
        range: &ThresholdRange,
    ) -> (usize, i32) {
        let len = ranks.rows.len();
        vectorized!(simd_level, simd => {
            let feature_ranks = ranks.get_ranks(simd, range.candidate_index);
            let left_summary = self.partition_rows(simd, feature_ranks, len, range);
            self.rows_in_range.sort_by_rank(simd, range);
            left_summary
        })
    }

    /// Partitions the rows into those below, in and above `range`. Returns the number of rows that
    /// always go left and their largest rank.
    #[inline(always)]
    fn partition_rows<S: Simd>(
        &mut self,
        simd: S,
        ranks: &[i32],
        len: usize,
        range: &ThresholdRange,
    ) -> (usize, i32) {
        let vector_count = len.div_ceil(LANES);
        let masks = self
            .left_masks
            .ensure_len(vector_count)
            .iter_mut()
            .zip(self.right_masks.ensure_len(vector_count));
        self.rows_in_range.clear();
        let (mut left_row_count, mut max_left_rank) = (0, i32x16::splat(simd, MISSING_RANK));
        for (vector, (left, right)) in masks.enumerate() {
            let start = vector * LANES;
            let valid_lanes = mask_first_lanes(simd, len - start);
            let remapped_ranks =
                range.missing_direction.remap_missing_ranks(load_vector(simd, ranks, start));
            let is_left = remapped_ranks.simd_le(range.first_rank) & valid_lanes;
            max_left_rank = is_left.select(max_left_rank.max(remapped_ranks), max_left_rank);
            *left = is_left.to_bitmask() as u16;
            *right = (remapped_ranks.simd_gt(range.last_rank) & valid_lanes).to_bitmask() as u16;
            left_row_count += left.count_ones() as usize;
            for position in iter_set_bits(valid_lanes.to_bitmask() & !u64::from(*left | *right))
                .map(|lane| start + lane)
            {
                self.rows_in_range.push(range, ranks[position], position);
            }
        }
        (left_row_count, max_left_rank.reduce_max())
    }
}
