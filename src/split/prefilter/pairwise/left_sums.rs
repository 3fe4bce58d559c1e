//! The inner loops of the pairwise kernel: for each threshold, the sum of the values whose rank is
//! at most that threshold.

use fearless_simd::{Simd, i32x16, prelude::*};

use crate::simd::{LANES, lane_indices, load_vector, mask_first_lanes};

/// The number of thresholds per pass of [`sum_with_rows_in_lanes`].
const THRESHOLDS_PER_PASS: usize = 3;

#[derive(Clone, Copy)]
pub enum ThresholdList<'a> {
    /// The `count` ranks from `min_rank`.
    Consecutive { min_rank: i32, count: usize },
    /// The first `count` of the padded `ranks`.
    Explicit { ranks: &'a [i32], count: usize },
}

impl ThresholdList<'_> {
    #[inline(always)]
    pub fn threshold_count(self) -> usize {
        let (Self::Consecutive { count, .. } | Self::Explicit { count, .. }) = self;
        count
    }

    #[inline(always)]
    pub fn load_thresholds<S: Simd>(self, simd: S, start: usize) -> i32x16<S> {
        match self {
            Self::Consecutive { min_rank, .. } => lane_indices(simd) + (min_rank + start as i32),
            Self::Explicit { ranks, .. } => load_vector(simd, ranks, start),
        }
    }
}

/// Writes the left sum of each threshold to the padded `out`. Sums wrap on overflow.
#[inline(always)]
pub fn compute_left_sums<S: Simd>(
    simd: S,
    thresholds: ThresholdList,
    ranks: &[i32],
    values: &[i32],
    out: &mut [i32],
) {
    let len = ranks.len();
    if let ThresholdList::Consecutive { min_rank, count: count @ 1..=LANES } = thresholds
        && count.div_ceil(THRESHOLDS_PER_PASS) * (len / 8 + LANES) < len
    {
        return sum_with_rows_in_lanes(simd, min_rank, count, ranks, values).store_slice(out);
    }
    // Several independent accumulators hide the latency of each addition.
    let (has_16_lanes, mut start) = (S::i32s::LEN == LANES, 0);
    while start < out.len() {
        start += match (out.len() - start) / LANES {
            1 if has_16_lanes => {
                sum_with_thresholds_in_lanes::<S, 1, 2>(simd, thresholds, start, ranks, values, out)
            }
            1 => {
                sum_with_thresholds_in_lanes::<S, 1, 1>(simd, thresholds, start, ranks, values, out)
            }
            3 | 5 | 6 if has_16_lanes => {
                sum_with_thresholds_in_lanes::<S, 3, 1>(simd, thresholds, start, ranks, values, out)
            }
            4.. if has_16_lanes => {
                sum_with_thresholds_in_lanes::<S, 4, 1>(simd, thresholds, start, ranks, values, out)
            }
            _ => {
                sum_with_thresholds_in_lanes::<S, 2, 1>(simd, thresholds, start, ranks, values, out)
            }
        };
    }
}

/// Computes `VECTORS` vectors of left sums from `start`, unrolled by `ROWS` rows. Returns the
/// number of thresholds covered.
#[inline(always)]
fn sum_with_thresholds_in_lanes<S: Simd, const VECTORS: usize, const ROWS: usize>(
    simd: S,
    thresholds: ThresholdList,
    start: usize,
    ranks: &[i32],
    values: &[i32],
    out: &mut [i32],
) -> usize {
    let zero = i32x16::splat(simd, 0);
    let (mut vectors, mut sums) = ([zero; VECTORS], [[zero; VECTORS]; ROWS]);
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = thresholds.load_thresholds(simd, start + index * LANES);
    }
    let ((ranks, last_ranks), (values, last_values)) =
        (ranks.as_chunks::<ROWS>(), values.as_chunks::<ROWS>());
    for (ranks, values) in ranks.iter().zip(values) {
        for row in 0..ROWS {
            add_row(&mut sums[row], &vectors, ranks[row], values[row]);
        }
    }
    for (&rank, &value) in last_ranks.iter().zip(last_values) {
        add_row(&mut sums[0], &vectors, rank, value);
    }
    for (index, out) in out[start..][..VECTORS * LANES].chunks_mut(LANES).enumerate() {
        let mut sum = zero;
        for sums in &sums {
            sum += sums[index];
        }
        sum.store_slice(out);
    }
    VECTORS * LANES
}

#[inline(always)]
fn add_row<S: Simd, const N: usize>(
    sums: &mut [i32x16<S>; N],
    thresholds: &[i32x16<S>; N],
    rank: i32,
    value: i32,
) {
    for (sum, thresholds) in sums.iter_mut().zip(thresholds) {
        *sum = thresholds.simd_ge(rank).select(*sum + value, *sum);
    }
}

/// Requires at most 16 consecutive thresholds and at least 16 rows.
#[inline(always)]
fn sum_with_rows_in_lanes<S: Simd>(
    simd: S,
    min_rank: i32,
    count: usize,
    ranks: &[i32],
    values: &[i32],
) -> i32x16<S> {
    let (zero, len) = (i32x16::splat(simd, 0), ranks.len());
    let full_len = (len - 1) / LANES * LANES;
    // The last vector overlaps the one before it.
    let last_values = mask_first_lanes(simd, full_len + LANES - len)
        .select(zero, load_vector(simd, values, len - LANES));
    let vectors =
        ranks[..full_len].as_chunks::<LANES>().0.iter().zip(values.as_chunks::<LANES>().0);
    let mut left_sums = zero;
    for first in (0..count as i32).step_by(THRESHOLDS_PER_PASS) {
        let mut sums = [zero; THRESHOLDS_PER_PASS];
        add_rows(&mut sums, min_rank + first, load_vector(simd, ranks, len - LANES), last_values);
        for (ranks, values) in vectors.clone() {
            add_rows(
                &mut sums,
                min_rank + first,
                load_vector(simd, ranks, 0),
                load_vector(simd, values, 0),
            );
        }
        for (sum, lane) in sums.iter().zip(first..) {
            left_sums = lane_indices(simd)
                .simd_eq(lane)
                .select(i32x16::splat(simd, sum.reduce_sum()), left_sums);
        }
    }
    left_sums
}

#[inline(always)]
fn add_rows<S: Simd>(
    sums: &mut [i32x16<S>; THRESHOLDS_PER_PASS],
    min_rank: i32,
    ranks: i32x16<S>,
    values: i32x16<S>,
) {
    for (sum, threshold) in sums.iter_mut().zip(min_rank..) {
        *sum = ranks.simd_le(threshold).select(*sum + values, *sum);
    }
}
