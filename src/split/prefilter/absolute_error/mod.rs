//! The prefilter for absolute error: one pass over [`SortedTargetDeltas`] scores 16 thresholds.
//!
//! A large node first scores a grid of evenly spaced thresholds, whose gains also bound the gains
//! of the thresholds between them. The surviving ranges are then refined.

mod scorer;

use fearless_simd::{Simd, f32x16, i32x16, prelude::*};

pub use self::scorer::AbsoluteErrorScorer;
use super::bounds::INVALID_GAIN;
use super::candidates::CandidateList;
use super::quantize::SortedTargetDeltas;
use crate::data::MISSING_RANK;
use crate::error::Result;
use crate::simd::{
    AlignedBuffer, LANES, iter_set_bits, lane_indices, load_vector, mask_first_lanes, pad_to_lanes,
};
use crate::split::SplitContext;
use crate::split::candidate::{MissingDirection, ThresholdRange, retain_above_bound};
use crate::split::node_ranks::NodeRanks;
use crate::split::rank_range::RankRange;

/// Up to this many rows, each row's rank is scored as a threshold.
const MAX_PAIRWISE_ROWS: usize = 48;
/// The maximum number of vectors of grid thresholds.
const MAX_GRID_VECTORS: usize = 16;
/// If a feature's surviving ranges contain more distinct ranks, the exact scan is faster than
/// refining.
const MAX_REFINED_ROWS: usize = 512;

#[derive(Default)]
pub struct AbsoluteErrorFilter {
    /// For each target delta, its row's rank; for random thresholds, one bit per threshold that
    /// sends the row left.
    delta_ranks: AlignedBuffer<i32>,
    /// The same values by row position.
    remapped_ranks: AlignedBuffer<i32>,
    ranks_in_range: Vec<i32>,
    upper_bounds: AlignedBuffer<f32>,
}

impl AbsoluteErrorFilter {
    /// Bounds the gain of every threshold of a non-constant feature.
    #[inline(always)]
    pub fn bound_feature<S: Simd>(
        &mut self,
        scorer: &mut AbsoluteErrorScorer<S>,
        candidate_index: usize,
        ranks: &[i32],
        rank_range: RankRange,
        candidate_list: &mut CandidateList,
    ) {
        let (simd, len) = (scorer.simd, scorer.target_deltas.n_rows);
        for &missing_direction in MissingDirection::list_options(rank_range.has_missing) {
            self.load_ranks(simd, scorer.target_deltas, ranks, missing_direction);
            if len <= MAX_PAIRWISE_ROWS && rank_range.rank_count() > LANES {
                score_thresholds(
                    scorer,
                    (candidate_index, missing_direction),
                    &self.delta_ranks,
                    (&self.remapped_ranks, len),
                    candidate_list,
                );
            } else {
                self.bound_threshold_grid(
                    scorer,
                    (candidate_index, missing_direction),
                    rank_range,
                    candidate_list,
                );
            }
        }
    }

    #[inline(always)]
    fn load_ranks<S: Simd>(
        &mut self,
        simd: S,
        target_deltas: &SortedTargetDeltas,
        ranks: &[i32],
        missing_direction: MissingDirection,
    ) {
        missing_direction.write_remapped_ranks(
            simd,
            ranks,
            self.remapped_ranks.ensure_len(pad_to_lanes(target_deltas.n_rows)),
        );
        self.gather_delta_ranks(target_deltas);
    }

    #[inline(always)]
    fn gather_delta_ranks(&mut self, target_deltas: &SortedTargetDeltas) {
        let remapped_ranks = &self.remapped_ranks[..];
        for (delta_rank, delta) in self
            .delta_ranks
            .ensure_len(target_deltas.deltas.len())
            .iter_mut()
            .zip(&target_deltas.deltas)
        {
            *delta_rank = remapped_ranks[delta.position as usize];
        }
    }

    /// Scores a grid of thresholds. Lane `i` is the threshold just below the `i`-th bin of ranks.
    #[inline(always)]
    fn bound_threshold_grid<S: Simd>(
        &mut self,
        scorer: &mut AbsoluteErrorScorer<S>,
        (candidate_index, missing_direction): (usize, MissingDirection),
        rank_range: RankRange,
        candidate_list: &mut CandidateList,
    ) {
        const BUFFER_LEN: usize = (MAX_GRID_VECTORS + 2) * LANES;
        let (simd, delta_ranks) = (scorer.simd, &self.delta_ranks[..]);
        let vector_count =
            scorer.target_deltas.n_rows.isqrt().div_ceil(LANES).min(MAX_GRID_VECTORS);
        let bin_width = rank_range.rank_count().div_ceil(vector_count * LANES - 1);
        let n_edges = rank_range.rank_count().div_ceil(bin_width) + 1;
        let get_thresholds = |start: usize| {
            (lane_indices(simd) + start as i32) * bin_width as i32 + (rank_range.min_rank - 1)
        };
        if bin_width == 1 || rank_range.rank_count() <= LANES {
            let is_missing = |&&delta_rank: &&i32| delta_rank == MISSING_RANK;
            let mut rows_below =
                delta_ranks[..scorer.target_deltas.n_rows].iter().filter(is_missing).count() as i32;
            for start in (0..rank_range.rank_count()).step_by(LANES) {
                let thresholds = lane_indices(simd) + (rank_range.min_rank + start as i32);
                let is_occupied = |rows: i32x16<S>| {
                    rows.simd_ne(rows.shift_elements_right::<1>(std::mem::replace(
                        &mut rows_below,
                        rows[LANES - 1],
                    )))
                };
                let gains = scorer.score_candidates(
                    delta_ranks,
                    #[inline(always)]
                    |delta_rank| thresholds.simd_ge(delta_rank),
                    is_occupied,
                );
                candidate_list.push(candidate_index, missing_direction, thresholds, 0, gains);
            }
            return;
        }
        // Each array has one leading padding element, so that every edge can load both neighbors.
        let (mut weights, mut counts, mut bounds) =
            ([0; BUFFER_LEN], [0; BUFFER_LEN], [0.0; BUFFER_LEN]);
        for start in (0..n_edges).step_by(LANES) {
            let thresholds = get_thresholds(start);
            let [weight, rows] = scorer.compute_left_sums(
                delta_ranks,
                #[inline(always)]
                |delta_rank| thresholds.simd_ge(delta_rank),
            );
            weight.store_slice(&mut weights[start + 1..][..LANES]);
            rows.store_slice(&mut counts[start + 1..][..LANES]);
        }
        (weights[0], weights[pad_to_lanes(n_edges) + 1]) =
            (weights[1], weights[pad_to_lanes(n_edges)]);
        for start in (0..n_edges).step_by(LANES) {
            let (thresholds, weight) =
                (get_thresholds(start), load_vector(simd, &weights, start + 1));
            let max_bin_weight = (weight - load_vector(simd, &weights, start))
                .max(load_vector(simd, &weights, start + 2) - weight);
            let [gains, bound] = scorer.target_deltas.compute_gains::<S, true>(
                delta_ranks,
                #[inline(always)]
                |delta_rank| thresholds.simd_ge(delta_rank),
                weight,
                (max_bin_weight + 1) >> 1,
            );
            scorer.record_valid_gains(
                gains,
                load_vector(simd, &counts, start + 1),
                thresholds.simd_ge(rank_range.min_rank),
            );
            bound.store_slice(&mut bounds[start + 1..][..LANES]);
        }
        for start in (0..n_edges - 1).step_by(LANES) {
            let [below, above] = [1, 2].map(|edge| &bounds[start + edge..][..LANES]);
            let upper_bounds = f32x16::from_slice(simd, below).max(f32x16::from_slice(simd, above));
            let (rows_below, rows) =
                (load_vector(simd, &counts, start + 1), load_vector(simd, &counts, start + 2));
            let may_be_valid = mask_first_lanes(simd, n_edges - 1 - start)
                & rows.simd_gt(rows_below)
                & rows.simd_ge(scorer.min_samples_leaf)
                & rows_below.simd_lt(scorer.target_deltas.n_rows as i32 - scorer.min_samples_leaf);
            let upper_bounds = may_be_valid.select(upper_bounds, f32x16::splat(simd, INVALID_GAIN));
            candidate_list.push(
                candidate_index,
                missing_direction,
                get_thresholds(start) + 1,
                bin_width as i32 - 1,
                upper_bounds,
            );
        }
    }

    /// Narrows `ranges` by scoring each threshold in them. A feature's refined thresholds are
    /// merged into one range per missing-value direction.
    #[inline(always)]
    pub fn refine_ranges<S: Simd>(
        &mut self,
        scorer: &mut AbsoluteErrorScorer<S>,
        ranks: &mut NodeRanks,
        candidate_list: &mut CandidateList,
        ranges: &mut Vec<ThresholdRange>,
        context: SplitContext,
    ) -> Result<()> {
        let (simd, len) = (scorer.simd, scorer.target_deltas.n_rows);
        let n_coarse_ranges = ranges.len();
        candidate_list.clear();
        let mut start = 0;
        while start < n_coarse_ranges {
            context.executor.check_cancelled()?;
            let first_range @ ThresholdRange { candidate_index, missing_direction, .. } =
                ranges[start];
            let count = ranges[start..n_coarse_ranges]
                .iter()
                .take_while(|other| other.has_same_ordering(&first_range))
                .count();
            let feature_ranges = start..start + count;
            start += count;
            self.load_ranks(
                simd,
                scorer.target_deltas,
                ranks.get_ranks(simd, candidate_index),
                missing_direction,
            );
            self.ranks_in_range.clear();
            for first in (0..len).step_by(LANES) {
                let (remapped_ranks, mut in_range) =
                    (load_vector(simd, &self.remapped_ranks, first), mask_first_lanes(simd, 0));
                for range in &ranges[feature_ranges.clone()] {
                    in_range |= remapped_ranks.simd_ge(range.first_rank)
                        & remapped_ranks.simd_le(range.last_rank);
                }
                let lanes =
                    iter_set_bits((in_range & mask_first_lanes(simd, len - first)).to_bitmask());
                self.ranks_in_range.extend(lanes.map(|lane| self.remapped_ranks[first + lane]));
            }
            self.ranks_in_range.sort_unstable();
            self.ranks_in_range.dedup();
            let n_in_range = self.ranks_in_range.len();
            if n_in_range > MAX_REFINED_ROWS {
                ranges.extend_from_within(feature_ranges);
                continue;
            }
            self.ranks_in_range.resize(pad_to_lanes(n_in_range), MISSING_RANK);
            score_thresholds(
                scorer,
                (candidate_index, missing_direction),
                &self.delta_ranks,
                (&self.ranks_in_range, n_in_range),
                candidate_list,
            );
        }
        ranges.drain(..n_coarse_ranges);
        candidate_list.collect_candidates(simd, scorer.best_lower_bound(), ranges);
        ranges.dedup_by(|next, previous| {
            let merges = next.has_same_ordering(previous);
            previous.last_rank = if merges { next.last_rank } else { previous.last_rank };
            merges
        });
        Ok(())
    }

    /// Removes the single-threshold `candidates` that cannot be the best. Returns whether any is
    /// valid.
    #[inline(always)]
    pub fn filter_candidates<S: Simd>(
        &mut self,
        mut scorer: AbsoluteErrorScorer<S>,
        ranks: &mut NodeRanks,
        candidates: &mut Vec<ThresholdRange>,
    ) -> bool {
        let (simd, len) = (scorer.simd, pad_to_lanes(scorer.target_deltas.n_rows));
        let lane_bits =
            i32x16::from_slice(simd, &std::array::from_fn::<_, LANES, _>(|lane| 1 << lane));
        self.upper_bounds.ensure_len(pad_to_lanes(candidates.len()));
        for (batch, ranges) in candidates.chunks(LANES).enumerate() {
            let left_bits = self.remapped_ranks.ensure_len(len);
            left_bits.fill(0);
            for (lane, range) in ranges.iter().enumerate() {
                for (out, ranks) in left_bits
                    .chunks_mut(LANES)
                    .zip(ranks.get_ranks(simd, range.candidate_index).chunks(LANES))
                {
                    let bits = load_vector(simd, out, 0);
                    range
                        .first_candidate()
                        .goes_left(load_vector(simd, ranks, 0))
                        .select(bits | 1 << lane, bits)
                        .store_slice(out);
                }
            }
            self.gather_delta_ranks(scorer.target_deltas);
            let is_left = |delta_rank: i32| (lane_bits & delta_rank).simd_ne(0);
            let gains = scorer.score_candidates(
                &self.delta_ranks,
                is_left,
                #[inline(always)]
                |_| mask_first_lanes(simd, LANES),
            );
            gains.store_slice(&mut self.upper_bounds[batch * LANES..][..LANES]);
        }
        retain_above_bound(candidates, &self.upper_bounds, scorer.best_lower_bound())
    }
}

/// Scores the first `count` of the padded `thresholds`.
#[inline(always)]
fn score_thresholds<S: Simd>(
    scorer: &mut AbsoluteErrorScorer<S>,
    (candidate_index, missing_direction): (usize, MissingDirection),
    delta_ranks: &[i32],
    (thresholds, count): (&[i32], usize),
    candidate_list: &mut CandidateList,
) {
    let simd = scorer.simd;
    for start in (0..count).step_by(LANES) {
        let thresholds = load_vector(simd, thresholds, start);
        let candidates = mask_first_lanes(simd, count - start) & thresholds.simd_ne(MISSING_RANK);
        let gains = scorer.score_candidates(
            delta_ranks,
            #[inline(always)]
            |delta_rank| thresholds.simd_ge(delta_rank),
            #[inline(always)]
            |_| candidates,
        );
        candidate_list.push(candidate_index, missing_direction, thresholds, 0, gains);
    }
}
