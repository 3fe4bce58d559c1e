//! Row weights in one tree: the row's count in the bag times its sample weight.

use std::ops::Range;

use fearless_simd::{Simd, f64x8, i32x16, mask64x8, prelude::*};

use crate::data::NodeRows;
use crate::simd::{
    AlignedBuffer, LANES, iter_masks_in_range, load_vector, mask_first_lanes, pad_to_lanes,
};

#[derive(Clone, Copy)]
pub struct RowWeights<'a> {
    pub sample_weights: Option<&'a [f64]>,
    /// Whether there are no sample weights and the counts sum to at most 2³⁰.
    pub are_counts: bool,
    /// Whether no row is in the bag twice.
    pub has_unit_counts: bool,
}

impl<'a> RowWeights<'a> {
    pub fn new(sample_weights: Option<&'a [f64]>, bag_counts: &[u32]) -> Self {
        let total: u64 = bag_counts.iter().map(|&count| u64::from(count)).sum();
        let are_counts = sample_weights.is_none() && total <= 1 << 30;
        Self { sample_weights, are_counts, has_unit_counts: total == bag_counts.len() as u64 }
    }

    #[inline(always)]
    pub fn get_weight(&self, row: usize, count: u32) -> f64 {
        f64::from(count) * self.sample_weights.map_or(1.0, |weights| weights[row])
    }

    /// Returns the total weight of the rows at `positions`.
    #[inline(always)]
    pub fn sum_weights(&self, rows: &NodeRows, positions: Range<usize>) -> f64 {
        let counts = &rows.counts()[positions.clone()];
        if self.are_counts {
            return counts.iter().sum::<i32>().into();
        }
        counts
            .iter()
            .zip(&rows.rows()[positions])
            .map(|(&count, &row)| self.get_weight(row as usize, count as u32))
            .sum()
    }

    /// Writes each row's weight to `out`, zero-padded to whole vectors.
    #[inline(always)]
    pub fn write_weights<'b, S: Simd>(
        &self,
        simd: S,
        rows: &NodeRows,
        out: &'b mut AlignedBuffer<f64>,
    ) -> &'b [f64] {
        let out = out.ensure_len(pad_to_lanes(rows.len()));
        for (vector, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let counts = load_vector(simd, rows.counts(), vector * LANES);
            let counts = mask_first_lanes(simd, rows.len() - vector * LANES)
                .select(counts, i32x16::splat(simd, 0));
            *out = counts.to_array().map(f64::from);
        }
        if let Some(weights) = self.sample_weights {
            out.iter_mut().zip(rows.rows()).for_each(|(out, &row)| *out *= weights[row as usize]);
        }
        out
    }
}

/// Sums the padded `values` at those `positions` whose bits are set in `masks`.
#[inline(always)]
pub(super) fn sum_masked<S: Simd>(
    simd: S,
    values: &[f64],
    masks: &[u16],
    positions: Range<usize>,
) -> f64 {
    let zero = f64x8::splat(simd, 0.0);
    let (mut low, mut high) = (zero, zero);
    for (start, bits) in iter_masks_in_range(masks, positions) {
        let values = &values[start..][..LANES];
        low +=
            mask64x8::from_bitmask(simd, bits).select(f64x8::from_slice(simd, &values[..8]), zero);
        high += mask64x8::from_bitmask(simd, bits >> 8)
            .select(f64x8::from_slice(simd, &values[8..]), zero);
    }
    sum_lanes(low + high)
}

/// Sums the lanes in a fixed order, so that every SIMD level gives the same bits.
#[inline(always)]
pub fn sum_lanes<S: Simd>(values: f64x8<S>) -> f64 {
    let (low, high) = values.split();
    let (low, high) = (low + high).split();
    let pair = low + high;
    pair[0] + pair[1]
}
