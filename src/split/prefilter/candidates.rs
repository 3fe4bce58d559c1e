//! The gain upper bounds of one node's candidates. The prefilter's kernels append to the list, and
//! the candidates that reach the best lower bound become threshold ranges for the exact scan.

use fearless_simd::{Simd, f32x16, i32x16, prelude::*};

use crate::simd::{LANES, iter_set_bits};
use crate::split::candidate::{MissingDirection, ThresholdRange, merge_excess_ranges};

/// Ranges at most this many bins apart are merged, since each range costs a pass over the node.
const MAX_MERGE_DISTANCE: i64 = 2;

/// Lane `i` bounds the thresholds `first_ranks[i]..=first_ranks[i] + extent`.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CandidateVector {
    upper_bounds: [f32; LANES],
    first_ranks: [i32; LANES],
    extent: i32,
    candidate_index: u32,
    missing_direction: MissingDirection,
}

#[derive(Default)]
pub struct CandidateList {
    vectors: Vec<CandidateVector>,
}

impl CandidateList {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.vectors.clear();
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.vectors.len()
    }

    #[inline(always)]
    pub fn push<S: Simd>(
        &mut self,
        candidate_index: usize,
        missing_direction: MissingDirection,
        first_ranks: i32x16<S>,
        extent: i32,
        upper_bounds: f32x16<S>,
    ) {
        let (upper_bounds, first_ranks) = (upper_bounds.to_array(), first_ranks.to_array());
        self.vectors.push(CandidateVector {
            upper_bounds,
            first_ranks,
            extent,
            candidate_index: candidate_index as u32,
            missing_direction,
        });
    }

    /// Removes the vectors from index `start` on whose lanes are all below `best_lower_bound`.
    #[inline(always)]
    pub fn prune_below_bound<S: Simd>(&mut self, simd: S, start: usize, best_lower_bound: f32) {
        let mut kept_count = start;
        for index in start..self.vectors.len() {
            let vector = self.vectors[index];
            self.vectors[kept_count] = vector;
            kept_count += usize::from(vector.mask_above_bound(simd, best_lower_bound) != 0);
        }
        self.vectors.truncate(kept_count);
    }

    /// Appends each surviving lane, which must be a single threshold, as its own range.
    #[inline(always)]
    pub fn collect_candidates<S: Simd>(
        &self,
        simd: S,
        best_lower_bound: f32,
        ranges: &mut Vec<ThresholdRange>,
    ) {
        for vector in &self.vectors {
            ranges.extend(
                iter_set_bits(vector.mask_above_bound(simd, best_lower_bound))
                    .map(|lane| vector.get_range(lane)),
            );
        }
    }

    /// Appends the surviving lanes, merging those that are close.
    #[inline(always)]
    pub fn collect_ranges<S: Simd>(
        &self,
        simd: S,
        best_lower_bound: f32,
        ranges: &mut Vec<ThresholdRange>,
    ) {
        for vector in &self.vectors {
            let merge_distances = 1..=MAX_MERGE_DISTANCE * (i64::from(vector.extent) + 1);
            for range in iter_set_bits(vector.mask_above_bound(simd, best_lower_bound))
                .map(|lane| vector.get_range(lane))
            {
                match ranges.last_mut().filter(|previous| previous.has_same_ordering(&range)) {
                    Some(previous) if *previous == range => {}
                    Some(previous)
                        if merge_distances
                            .contains(&i64::from(range.first_rank - previous.last_rank)) =>
                    {
                        previous.last_rank = range.last_rank
                    }
                    _ => ranges.push(range),
                }
            }
        }
        merge_excess_ranges(ranges);
    }
}

impl CandidateVector {
    #[inline(always)]
    fn get_range(&self, lane: usize) -> ThresholdRange {
        let first_rank = self.first_ranks[lane];
        ThresholdRange {
            candidate_index: self.candidate_index as usize,
            missing_direction: self.missing_direction,
            first_rank,
            last_rank: first_rank.saturating_add(self.extent),
        }
    }

    #[inline(always)]
    fn mask_above_bound<S: Simd>(&self, simd: S, best_lower_bound: f32) -> u64 {
        f32x16::from_slice(simd, &self.upper_bounds).simd_ge(best_lower_bound).to_bitmask()
    }
}
