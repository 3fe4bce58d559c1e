//! The range of a feature's ranks in one node, which tells whether the feature is constant there
//! and which thresholds it has.

use fearless_simd::{Simd, i32x16, prelude::*, u32x16};

use crate::data::MISSING_RANK;
use crate::simd::{LANES, load_vector, mask_first_lanes};

/// The smallest and largest rank of a feature's non-missing values in one node.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RankRange {
    pub min_rank: i32,
    pub max_rank: i32,
    pub has_missing: bool,
}

impl RankRange {
    #[inline(always)]
    pub fn from_ranks<S: Simd>(simd: S, ranks: &[i32], len: usize) -> Self {
        let (last, full_vectors) =
            ranks.as_chunks::<LANES>().0.split_last().expect("a node has rows");
        let mut accumulator =
            RankRangeAccumulator::from_last_vector(load_vector(simd, last, 0), len);
        for ranks in full_vectors {
            accumulator.add_ranks(load_vector(simd, ranks, 0));
        }
        accumulator.into_range()
    }

    #[inline(always)]
    pub fn is_constant(self) -> bool {
        self.max_rank == MISSING_RANK || (self.min_rank == self.max_rank && !self.has_missing)
    }

    /// Returns the number of ranks in `min_rank..=max_rank`.
    #[inline(always)]
    pub fn rank_count(self) -> usize {
        (self.max_rank - self.min_rank) as usize + 1
    }
}

/// Computes a [`RankRange`] one vector at a time.
pub(super) struct RankRangeAccumulator<S: Simd> {
    /// Subtracting 1 wraps `MISSING_RANK` to `u32::MAX`, so this minimum ignores missing values.
    min_present_minus_one: u32x16<S>,
    max_rank: i32x16<S>,
    min_rank: i32x16<S>,
}

impl<S: Simd> RankRangeAccumulator<S> {
    /// Starts from the last, possibly partial, vector of an array of `len` ranks.
    #[inline(always)]
    pub fn from_last_vector(ranks: i32x16<S>, len: usize) -> Self {
        let valid_lanes = mask_first_lanes(ranks.simd, (len - 1) % LANES + 1);
        let max_rank = valid_lanes.select(ranks, i32x16::splat(ranks.simd, MISSING_RANK));
        Self {
            min_present_minus_one: (max_rank - 1).bitcast(),
            max_rank,
            min_rank: valid_lanes.select(ranks, i32x16::splat(ranks.simd, i32::MAX)),
        }
    }

    #[inline(always)]
    pub fn add_ranks(&mut self, ranks: i32x16<S>) {
        self.min_present_minus_one =
            self.min_present_minus_one.min((ranks - 1).bitcast::<u32x16<S>>());
        self.max_rank = self.max_rank.max(ranks);
        self.min_rank = self.min_rank.min(ranks);
    }

    #[inline(always)]
    pub fn into_range(self) -> RankRange {
        let min_rank = self.min_present_minus_one.reduce_min().wrapping_add(1) as i32;
        RankRange {
            min_rank,
            max_rank: self.max_rank.reduce_max(),
            has_missing: self.min_rank.simd_eq(MISSING_RANK).any_true(),
        }
    }
}
