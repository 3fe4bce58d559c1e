//! Vector loads and lane masks.

use std::ops::Range;

use fearless_simd::{Simd, i32x16, mask32x16, prelude::*};

/// The lanes in one vector. Buffers that kernels read are padded to a multiple of this.
pub const LANES: usize = 16;

/// `len` rounded up to whole vectors.
#[inline(always)]
pub fn pad_to_lanes(len: usize) -> usize {
    len.next_multiple_of(LANES)
}

/// The vector that starts at `values[start]`.
#[inline(always)]
pub fn load_vector<S: Simd>(simd: S, values: &[i32], start: usize) -> i32x16<S> {
    i32x16::from_slice(simd, &values[start..start + LANES])
}

/// 0, 1, …, 15.
#[inline(always)]
pub fn lane_indices<S: Simd>(simd: S) -> i32x16<S> {
    i32x16::from_slice(simd, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
}

/// The first `count` lanes; all of them when `count` is larger.
#[inline(always)]
pub fn mask_first_lanes<S: Simd>(simd: S, count: usize) -> mask32x16<S> {
    lane_indices(simd).simd_lt(count as i32)
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn iter_set_bits(mut bits: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// The first `count` of 16 bits; all of them when `count` is larger.
#[inline(always)]
pub fn mask_first_bits(count: usize) -> u16 {
    ((1u32 << count.min(LANES)) - 1) as u16
}

/// For each vector that overlaps `positions`, yields its start and its entry of `masks` restricted
/// to `positions`.
#[inline(always)]
pub fn iter_masks_in_range(
    masks: &[u16],
    positions: Range<usize>,
) -> impl Iterator<Item = (usize, u64)> {
    let mut skipped_lanes = mask_first_bits(positions.start % LANES);
    (positions.start / LANES..positions.end.div_ceil(LANES)).map(move |vector| {
        let in_range =
            mask_first_bits(positions.end - vector * LANES) & !std::mem::take(&mut skipped_lanes);
        (vector * LANES, u64::from(masks[vector] & in_range))
    })
}
