//! Computes the absolute-error gains of one node's candidate splits and tracks the best.

use fearless_simd::{Simd, f32x16, i32x16, mask32x16, prelude::*};

use crate::split::SplitContext;
use crate::split::prefilter::bounds::INVALID_GAIN;
use crate::split::prefilter::quantize::SortedTargetDeltas;

pub struct AbsoluteErrorScorer<'a, S: Simd> {
    pub simd: S,
    pub target_deltas: &'a SortedTargetDeltas,
    pub min_samples_leaf: i32,
    best_gains: f32x16<S>,
}

impl<'a, S: Simd> AbsoluteErrorScorer<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, target_deltas: &'a SortedTargetDeltas, context: SplitContext) -> Self {
        Self {
            simd,
            target_deltas,
            min_samples_leaf: context.min_samples_leaf as i32,
            best_gains: f32x16::splat(simd, INVALID_GAIN),
        }
    }

    /// Returns the gain below which no split can be the best. Negative until some split is valid.
    #[inline(always)]
    pub fn best_lower_bound(&self) -> f32 {
        let best = self.best_gains.reduce_max();
        if best < 0.0 { -1.0 } else { self.target_deltas.compute_lower_bound(best) }
    }

    /// Returns the left weight and left row count of each of 16 splits.
    #[inline(always)]
    pub fn compute_left_sums(
        &self,
        delta_ranks: &[i32],
        is_left: impl Fn(i32) -> mask32x16<S>,
    ) -> [i32x16<S>; 2] {
        let [mut weight, mut row_count] = [i32x16::splat(self.simd, 0); 2];
        for (delta, &delta_rank) in
            self.target_deltas.deltas[..self.target_deltas.n_rows].iter().zip(delta_ranks)
        {
            let is_left = is_left(delta_rank);
            weight = is_left.select(weight + delta.weight, weight);
            row_count = is_left.select(row_count + 1, row_count);
        }
        [weight, row_count]
    }

    /// Records and returns the gains of the `candidates` that satisfy `min_samples_leaf`.
    #[inline(always)]
    pub fn record_valid_gains(
        &mut self,
        gains: f32x16<S>,
        row_count: i32x16<S>,
        candidates: mask32x16<S>,
    ) -> f32x16<S> {
        let max_left_rows = self.target_deltas.n_rows as i32 - self.min_samples_leaf;
        let valid = candidates
            & row_count.simd_ge(self.min_samples_leaf)
            & row_count.simd_le(max_left_rows);
        let gains = valid.select(gains, f32x16::splat(gains.simd, INVALID_GAIN));
        self.best_gains = self.best_gains.max(gains);
        gains
    }

    #[inline(always)]
    pub fn score_candidates(
        &mut self,
        delta_ranks: &[i32],
        is_left: impl Fn(i32) -> mask32x16<S> + Copy,
        candidates: impl FnOnce(i32x16<S>) -> mask32x16<S>,
    ) -> f32x16<S> {
        let [weight, row_count] = self.compute_left_sums(delta_ranks, is_left);
        let [gains, _] =
            self.target_deltas.compute_gains::<S, false>(delta_ranks, is_left, weight, weight);
        self.record_valid_gains(gains, row_count, candidates(row_count))
    }
}
