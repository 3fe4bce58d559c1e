//! The rows of a node that change child within a [`ThresholdRange`], sorted by rank.

use fearless_simd::{Simd, i32x16, prelude::*};

use super::candidate::ThresholdRange;
use crate::data::sort_by_high_half;
use crate::simd::{LANES, load_vector};

/// Up to this many rows are sorted by a branchless all-pairs comparison.
const MAX_RANK_SORT_ROWS: usize = 128;

#[derive(Default)]
pub(super) struct RangeRows {
    /// Each row as `(rank - first_rank) << 32 | position`.
    pairs: Vec<u64>,
    scratch: Vec<u64>,
}

impl RangeRows {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.pairs.clear();
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    /// Appends a row. Positions must ascend.
    #[inline(always)]
    pub fn push(&mut self, range: &ThresholdRange, rank: i32, position: usize) {
        self.pairs.push(((rank - range.first_rank) as u64) << 32 | position as u64);
    }

    #[inline(always)]
    pub fn get_rank(&self, range: &ThresholdRange, index: usize) -> i32 {
        range.first_rank + (self.pairs[index] >> 32) as i32
    }

    #[inline(always)]
    pub fn get_position(&self, index: usize) -> usize {
        self.pairs[index] as u32 as usize
    }

    #[inline(always)]
    pub fn sort_by_rank<S: Simd>(&mut self, simd: S, range: &ThresholdRange) {
        let key_bits = i32::BITS - (range.last_rank - range.first_rank).leading_zeros();
        if (2..=MAX_RANK_SORT_ROWS).contains(&self.len())
            && key_bits + MAX_RANK_SORT_ROWS.ilog2() < i32::BITS
        {
            sort_by_pairwise_rank(simd, &mut self.pairs);
        } else if self.len() > 1 {
            sort_by_high_half(&mut self.pairs, key_bits, &mut self.scratch);
        }
    }
}

/// Sorts by moving each element to the index given by the number of smaller elements.
#[inline(always)]
fn sort_by_pairwise_rank<S: Simd>(simd: S, pairs: &mut [u64]) {
    let (len, mut keys, mut unsorted) =
        (pairs.len(), [0; MAX_RANK_SORT_ROWS], [0; MAX_RANK_SORT_ROWS]);
    for (index, &pair) in pairs.iter().enumerate() {
        (keys[index], unsorted[index]) =
            (((pair >> 32) as usize * MAX_RANK_SORT_ROWS + index) as i32, pair);
    }
    for start in (0..len).step_by(LANES) {
        let (lane_keys, mut sorted_indices) =
            (load_vector(simd, &keys, start), i32x16::splat(simd, 0));
        for &key in &keys[..len] {
            sorted_indices = lane_keys.simd_gt(key).select(sorted_indices + 1, sorted_indices);
        }
        sorted_indices
            .to_array()
            .iter()
            .zip(&unsorted[start..len])
            .for_each(|(&sorted_index, &pair)| pairs[sorted_index as usize] = pair);
    }
}
