//! The prefilter's kernel for unconstrained squared error with many outputs, one output per lane.
//!
//! The other kernels pass over the node once per output, and their bounds on a bin loosen with each.
//! This one sorts the rows by rank, and adds each row to the left sums of all outputs at once.

use fearless_simd::{Simd, f32x8, f32x16, i32x8, prelude::*};

use super::bounds::{GainBounds, GainScorer};
use super::candidates::CandidateList;
use super::quantize::QuantizedStats;
use crate::data::MISSING_RANK;
use crate::simd::{AlignedBuffer, LANES, load_vector, mask_first_lanes, pad_to_lanes};
use crate::split::candidate::{MissingDirection, ThresholdRange};
use crate::split::range_rows::RangeRows;
use crate::split::rank_range::RankRange;

/// With fewer outputs, sorting costs more than it saves.
pub const MIN_OUTPUTS: usize = 7;
const OUTPUT_LANES: usize = 8;

#[derive(Default)]
pub struct ManyOutputFilter {
    /// Whether `residuals` and `totals_per_weight` describe the current node.
    is_node_loaded: bool,
    /// `rows × outputs`. This and the next two are padded with zeros to whole vectors of outputs.
    residuals: AlignedBuffer<[i32; OUTPUT_LANES]>,
    totals_per_weight: Vec<f32>,
    left_sums: AlignedBuffer<[i32; OUTPUT_LANES]>,
    sorted_rows: RangeRows,
    thresholds: Thresholds,
}

/// For each threshold of one ordering: its rank, the left child's weight and row count, and `|D|²`.
#[derive(Default)]
struct Thresholds {
    ranks: Vec<i32>,
    weights: Vec<i32>,
    row_counts: Vec<i32>,
    squared_norms: Vec<f32>,
}

impl ManyOutputFilter {
    #[inline(always)]
    pub fn reset_for_node(&mut self) {
        self.is_node_loaded = false;
    }

    /// Bounds the gain of every threshold of a non-constant feature.
    #[inline(always)]
    pub fn bound_feature<S: Simd>(
        &mut self,
        scorer: &mut GainScorer<S, impl GainBounds<S>>,
        candidate_index: usize,
        ranks: &[i32],
        rank_range: RankRange,
        candidate_list: &mut CandidateList,
    ) {
        let (simd, ranks) = (scorer.simd, &ranks[..scorer.rows.len()]);
        if !std::mem::replace(&mut self.is_node_loaded, true) {
            self.transpose_residuals(scorer.quantized, ranks.len());
        }
        for &missing_direction in MissingDirection::list_options(rank_range.has_missing) {
            // Missing values take the rank before the first.
            let (first_rank, last_rank) = (rank_range.min_rank - 1, rank_range.max_rank);
            let range =
                ThresholdRange { candidate_index, missing_direction, first_rank, last_rank };
            let count = self.sum_thresholds(simd, scorer.quantized, ranks, &range);
            let Thresholds { ranks, weights, row_counts, squared_norms } = &self.thresholds;
            for start in (0..count).step_by(LANES) {
                let (weights, row_counts) =
                    (load_vector(simd, weights, start), load_vector(simd, row_counts, start));
                // The gain depends on the centered sums only through their norm.
                let norms = f32x16::from_slice(simd, &squared_norms[start..][..LANES]).sqrt();
                let mut accumulator = scorer.gain_bounds.init_accumulator(weights, weights);
                scorer.gain_bounds.add_statistic(&mut accumulator, 0, norms, None);
                let candidates = mask_first_lanes(simd, count - start)
                    & scorer.satisfies_min_samples_leaf(row_counts, row_counts);
                let upper_bounds = scorer.score_candidates(accumulator, weights, candidates);
                let ranks = load_vector(simd, ranks, start);
                candidate_list.push(candidate_index, missing_direction, ranks, 0, upper_bounds);
            }
        }
    }

    fn transpose_residuals(&mut self, quantized: &QuantizedStats, row_count: usize) {
        let (output_count, stride) = (quantized.totals.len(), pad_to_lanes(row_count));
        let width = output_count.next_multiple_of(OUTPUT_LANES);
        self.totals_per_weight.clone_from(&quantized.totals_per_weight);
        self.totals_per_weight.resize(width, 0.0);
        let residuals = self.residuals.ensure_len(stride * width / OUTPUT_LANES).as_flattened_mut();
        for (start, rows) in (0..).step_by(LANES).zip(residuals.chunks_mut(LANES * width)) {
            for output in 0..width {
                let values = match output < output_count {
                    true => &quantized.residuals[output * stride + start..][..LANES],
                    false => &[0; LANES],
                };
                (0..LANES).for_each(|row| rows[row * width + output] = values[row]);
            }
        }
    }

    /// Fills `thresholds` for the ordering of `range`, and returns their number.
    #[inline(never)]
    fn sum_thresholds<S: Simd>(
        &mut self,
        simd: S,
        quantized: &QuantizedStats,
        ranks: &[i32],
        range: &ThresholdRange,
    ) -> usize {
        let Self { residuals, totals_per_weight, left_sums, sorted_rows, thresholds, .. } = self;
        let totals_per_weight = totals_per_weight.as_chunks::<OUTPUT_LANES>().0;
        let left_sums = left_sums.ensure_len(totals_per_weight.len());
        left_sums.fill([0; _]);
        thresholds.resize(pad_to_lanes(ranks.len()));
        sorted_rows.clear();
        for (position, &rank) in ranks.iter().enumerate() {
            if rank != MISSING_RANK || range.missing_direction != MissingDirection::Right {
                sorted_rows.push(range, rank.max(range.first_rank), position);
            }
        }
        simd.vectorize(
            #[inline(always)]
            || {
                sorted_rows.sort_by_rank(simd, range);
                let (mut weight, mut count) = (0, 0);
                for index in 0..sorted_rows.len() {
                    let (position, rank) =
                        (sorted_rows.get_position(index), sorted_rows.get_rank(range, index));
                    weight += quantized.weights[position];
                    let residuals = &residuals[position * left_sums.len()..][..left_sums.len()];
                    for (sums, residuals) in left_sums.iter_mut().zip(residuals) {
                        (i32x8::from_slice(simd, sums) + i32x8::from_slice(simd, residuals))
                            .store_slice(sums);
                    }
                    let is_last = index + 1 == sorted_rows.len();
                    if rank == range.first_rank
                        || (!is_last && rank == sorted_rows.get_rank(range, index + 1))
                    {
                        continue;
                    }
                    let mut squares = f32x8::splat(simd, 0.0);
                    for (sums, totals_per_weight) in left_sums.iter().zip(totals_per_weight) {
                        let sums: f32x8<S> = i32x8::from_slice(simd, sums).to_float();
                        let centered = f32x8::from_slice(simd, totals_per_weight)
                            .mul_add(-weight as f32, sums);
                        squares += centered * centered;
                    }
                    thresholds.ranks[count] = rank;
                    thresholds.weights[count] = weight;
                    thresholds.row_counts[count] = index as i32 + 1;
                    thresholds.squared_norms[count] = squares.reduce_sum();
                    count += 1;
                }
                count
            },
        )
    }
}

impl Thresholds {
    fn resize(&mut self, len: usize) {
        self.ranks.resize(len, 0);
        self.weights.resize(len, 0);
        self.row_counts.resize(len, 0);
        self.squared_norms.resize(len, 0.0);
    }
}
