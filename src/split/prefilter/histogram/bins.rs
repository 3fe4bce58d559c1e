//! The layout of a histogram's arrays, and the vector loops that index, merge and accumulate them.

use std::ops::AddAssign;

use fearless_simd::{Simd, i32x16, prelude::*, u64x8};

use crate::data::MISSING_RANK;
use crate::simd::{LANES, lane_indices};
use crate::split::rank_range::RankRange;

/// Each array starts with one vector of extra bins for the most frequent values. Missing values are
/// spread over its first half, and values of the lowest rank over its second half.
pub const FIRST_BIN: usize = LANES;
pub const LAST_MISSING_BIN: usize = LANES / 2 - 1;

/// Writes each row's index: its bin, plus `array_by_row[row] * stride`, plus its lane's offset.
#[inline(always)]
pub fn compute_bin_indices<S: Simd>(
    simd: S,
    ranks: &[i32],
    rank_range: RankRange,
    shift: u32,
    array_by_row: &[i32],
    (stride, offsets): (usize, i32x16<S>),
    bin_indices: &mut [i32],
) {
    let lane_bins = lane_indices(simd) & LAST_MISSING_BIN as i32;
    let rows = ranks.as_chunks::<LANES>().0.iter().zip(array_by_row.as_chunks::<LANES>().0);
    for ((ranks, array_indices), bin_indices) in rows.zip(bin_indices.as_chunks_mut::<LANES>().0) {
        let ranks = i32x16::from_slice(simd, ranks);
        let bins = ((ranks - rank_range.min_rank) >> shift) + FIRST_BIN as i32;
        let bins = ranks
            .simd_eq(rank_range.min_rank)
            .select(lane_bins + (LAST_MISSING_BIN + 1) as i32, bins);
        let bins = ranks.simd_eq(MISSING_RANK).select(lane_bins, bins);
        (i32x16::from_slice(simd, array_indices) * stride as i32 + bins + offsets)
            .store_slice(bin_indices);
    }
}

/// Adds each row's value to its bin. The length of `bins` is a power of two, so that a mask replaces
/// the bounds check. Padding rows have zero values, so their indices do not matter.
#[inline(always)]
pub fn add_rows_to_bins<T: Copy + AddAssign>(bins: &mut [T], bin_indices: &[i32], values: &[T]) {
    let mask = bins.len().checked_sub(1).expect("a histogram has bins");
    let vectors = bin_indices.as_chunks::<LANES>().0.iter().zip(values.as_chunks::<LANES>().0);
    for (bin_indices, values) in vectors {
        for (&bin_index, &value) in bin_indices.iter().zip(values) {
            bins[bin_index as u32 as usize & mask] += value;
        }
    }
}

/// Adds all copies of the histogram to the first, zeroes the others, and returns the first.
#[inline(always)]
pub fn merge_histogram_copies<S: Simd, V: SimdInt<S>>(
    simd: S,
    arrays: &mut [V::Element],
    histogram_len: usize,
) -> &mut [V::Element] {
    let (first, mut others) = arrays.split_at_mut(histogram_len);
    while let Some((copy, rest)) = others.split_at_mut_checked(histogram_len) {
        for (sums, values) in first.chunks_exact_mut(V::LEN).zip(copy.chunks_exact_mut(V::LEN)) {
            (V::from_slice(simd, sums) + V::from_slice(simd, values)).store_slice(sums);
            values.fill(V::Element::default());
        }
        others = rest;
    }
    first
}

/// Returns the low and the high halves of the first 16 values, and zeroes those values.
#[inline(always)]
pub fn take_packed_bins<S: Simd>(simd: S, packed: &mut [u64]) -> (i32x16<S>, i32x16<S>) {
    let packed = &mut packed[..LANES];
    let first: i32x16<S> = u64x8::from_slice(simd, &packed[..8]).bitcast();
    let halves = first.deinterleave(u64x8::from_slice(simd, &packed[8..]).bitcast::<i32x16<S>>());
    packed.fill(0);
    halves
}

#[inline(always)]
pub fn accumulate_bins<S: Simd>(simd: S, array: &mut [i32]) {
    let mut carry = i32x16::splat(simd, 0);
    for values in array.as_chunks_mut::<LANES>().0 {
        compute_prefix_sums(i32x16::from_slice(simd, values), &mut carry).store_slice(values);
    }
}

#[inline(always)]
pub fn compute_prefix_sums<S: Simd>(values: i32x16<S>, carry: &mut i32x16<S>) -> i32x16<S> {
    let sums = values + values.shift_elements_right::<1>(0);
    let sums = sums + sums.shift_elements_right::<2>(0);
    let sums = sums + sums.shift_elements_right::<4>(0);
    let sums = sums + sums.shift_elements_right::<8>(0);
    let totals = sums + *carry;
    *carry += sums[LANES - 1];
    totals
}
