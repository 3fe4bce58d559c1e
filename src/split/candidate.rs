//! Candidate splits and threshold ranges, expressed in the ranks of one feature.

use fearless_simd::{Simd, i32x16, mask32x16, prelude::*};

use crate::data::MISSING_RANK;
use crate::simd::{LANES, load_vector};

/// The child that receives the node's missing values. The order of variants breaks ties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum MissingDirection {
    /// The feature has no missing value in the node.
    #[default]
    Absent,
    Right,
    Left,
}

impl MissingDirection {
    #[inline(always)]
    pub fn list_options(has_missing: bool) -> &'static [Self] {
        if has_missing { &[Self::Right, Self::Left] } else { &[Self::Absent] }
    }

    /// Returns `ranks` with missing values ranked lowest or highest, according to the direction.
    #[inline(always)]
    pub fn remap_missing_ranks<S: Simd>(self, ranks: i32x16<S>) -> i32x16<S> {
        let missing_rank = if self == Self::Right { i32::MAX } else { MISSING_RANK };
        ranks.simd_eq(MISSING_RANK).select(i32x16::splat(ranks.simd, missing_rank), ranks)
    }

    /// Applies [`MissingDirection::remap_missing_ranks`] to a padded array.
    #[inline(always)]
    pub(super) fn write_remapped_ranks<S: Simd>(self, simd: S, ranks: &[i32], out: &mut [i32]) {
        for (out, ranks) in out.chunks_mut(LANES).zip(ranks.chunks(LANES)) {
            self.remap_missing_ranks(load_vector(simd, ranks, 0)).store_slice(out);
        }
    }
}

/// A threshold: non-missing values with a rank up to `rank` go left, and at least one does. The
/// split that separates missing from non-missing values therefore sends the missing ones right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SplitCandidate {
    pub rank: i32,
    pub missing_direction: MissingDirection,
}

impl SplitCandidate {
    #[inline(always)]
    pub fn goes_left<S: Simd>(self, ranks: i32x16<S>) -> mask32x16<S> {
        self.missing_direction.remap_missing_ranks(ranks).simd_le(self.rank)
    }
}

/// The thresholds `first_rank..=last_rank` of the sampled feature at `candidate_index`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ThresholdRange {
    pub candidate_index: usize,
    pub missing_direction: MissingDirection,
    pub first_rank: i32,
    pub last_rank: i32,
}

impl ThresholdRange {
    /// Returns whether both ranges have the same feature and missing-value direction.
    #[inline(always)]
    pub fn has_same_ordering(&self, other: &Self) -> bool {
        (self.candidate_index, self.missing_direction)
            == (other.candidate_index, other.missing_direction)
    }

    #[inline(always)]
    pub fn first_candidate(&self) -> SplitCandidate {
        SplitCandidate { rank: self.first_rank, missing_direction: self.missing_direction }
    }
}

/// Removes the `candidates` whose `upper_bounds` are below `best_lower_bound`. Returns whether some
/// candidate is certainly valid.
#[inline(always)]
pub(super) fn retain_above_bound(
    candidates: &mut Vec<ThresholdRange>,
    upper_bounds: &[f32],
    best_lower_bound: f32,
) -> bool {
    let mut upper_bounds = upper_bounds.iter();
    candidates.retain(|_| {
        upper_bounds.next().is_some_and(|&upper_bound| upper_bound >= best_lower_bound)
    });
    best_lower_bound >= 0.0
}

/// Replaces a feature's ranges with their hull if there are many, since each range costs a pass
/// over the node. Ranges with the same feature and missing-value direction must be adjacent.
pub(super) fn merge_excess_ranges(ranges: &mut Vec<ThresholdRange>) {
    const MAX_RANGES_PER_FEATURE: usize = 16;
    if ranges.len() <= MAX_RANGES_PER_FEATURE {
        return;
    }
    for feature_ranges in ranges.chunk_by_mut(ThresholdRange::has_same_ordering) {
        if feature_ranges.len() > MAX_RANGES_PER_FEATURE {
            let merge = |merged: ThresholdRange, next: &ThresholdRange| ThresholdRange {
                first_rank: merged.first_rank.min(next.first_rank),
                last_rank: merged.last_rank.max(next.last_rank),
                ..merged
            };
            feature_ranges.fill(feature_ranges.iter().fold(feature_ranges[0], merge));
        }
    }
    ranges.dedup();
}
