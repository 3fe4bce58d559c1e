//! The prefilter's pairwise kernel: left sums from comparing each row with 16 thresholds at once.
//!
//! It needs no sort, branch or scatter, so it is the fastest kernel for few rows or few distinct
//! ranks. Sums that need few bits are packed into one word and computed by one addition.

mod left_sums;

use fearless_simd::{Simd, i32x16, prelude::*};

use self::left_sums::{ThresholdList, compute_left_sums};
use super::bounds::{GainBounds, GainScorer};
use super::candidates::CandidateList;
use super::quantize::StatisticKind;
use crate::data::MISSING_RANK;
use crate::simd::{AlignedBuffer, LANES, load_vector, mask_first_lanes, pad_to_lanes};
use crate::split::candidate::MissingDirection;
use crate::split::rank_range::RankRange;

/// The cost of the histogram kernel, in comparisons of one row with one vector of thresholds.
const HISTOGRAM_COST_PER_ROW: usize = 2;
const HISTOGRAM_COST_PER_FEATURE: usize = 600;

/// The arrays in `PairwiseSums::left_sums`.
const ROW_COUNT_ARRAY: usize = 0;
const WEIGHT_ARRAY: usize = 1;
const FIRST_STATISTIC_ARRAY: usize = 2;

#[derive(Default)]
pub struct PairwiseFilter {
    /// Whether `sums` is prepared for the current node.
    is_node_loaded: bool,
    remapped_ranks: AlignedBuffer<i32>,
    sums: PairwiseSums,
}

#[derive(Default)]
struct PairwiseSums {
    /// Each row's weight, shifted to the bit field of its class.
    packed_weights: AlignedBuffer<i32>,
    field_bits: u32,
    classes_per_word: usize,
    ones: Vec<i32>,
    /// Consecutive padded arrays, each with one element per threshold.
    left_sums: AlignedBuffer<i32>,
}

impl PairwiseFilter {
    #[inline(always)]
    pub fn reset_for_node(&mut self) {
        self.is_node_loaded = false;
    }

    /// Compares this kernel's cost, rows times vectors of thresholds, with the histogram's.
    #[inline(always)]
    pub fn is_faster_than_histogram<S: Simd>(n_rows: usize, rank_range: RankRange) -> bool {
        let vector_count = rank_range.rank_count().min(n_rows).div_ceil(LANES)
            << usize::from(rank_range.has_missing);
        let cost = vector_count * (LANES / S::i32s::LEN).min(3) * n_rows;
        cost <= HISTOGRAM_COST_PER_ROW * n_rows + HISTOGRAM_COST_PER_FEATURE
    }

    /// Scores each rank in `rank_range` as a threshold, or each row's rank if there are fewer rows.
    #[inline(always)]
    pub fn bound_feature<S: Simd>(
        &mut self,
        scorer: &mut GainScorer<S, impl GainBounds<S>>,
        candidate_index: usize,
        ranks: &[i32],
        rank_range: RankRange,
        candidate_list: &mut CandidateList,
    ) {
        let (simd, len) = (scorer.simd, scorer.rows.len());
        if !std::mem::replace(&mut self.is_node_loaded, true) {
            self.sums.prepare_rows(scorer);
        }

        for &missing_direction in MissingDirection::list_options(rank_range.has_missing) {
            let mut remapped_ranks = ranks;
            if missing_direction == MissingDirection::Right {
                let out = self.remapped_ranks.ensure_len(ranks.len());
                missing_direction.write_remapped_ranks(simd, ranks, out);
                remapped_ranks = out;
            }
            let n_ranks =
                rank_range.rank_count() - usize::from(missing_direction != MissingDirection::Right);
            let thresholds = match n_ranks <= pad_to_lanes(len) {
                true => {
                    ThresholdList::Consecutive { min_rank: rank_range.min_rank, count: n_ranks }
                }
                false => ThresholdList::Explicit { ranks: remapped_ranks, count: len },
            };
            self.sums.compute_left_sums(scorer, thresholds, &remapped_ranks[..len]);
            self.sums.score_candidates(
                scorer,
                thresholds,
                (candidate_index, missing_direction),
                candidate_list,
            );
        }
    }
}

impl PairwiseSums {
    #[inline(always)]
    fn prepare_rows<S: Simd>(&mut self, scorer: &GainScorer<S, impl GainBounds<S>>) {
        let (quantized, len) = (scorer.quantized, scorer.rows.len());
        if scorer.needs_row_counts() && self.ones.len() < len {
            self.ones.resize(len, 1);
        }
        if quantized.kind != StatisticKind::Classes {
            return;
        }
        self.field_bits = quantized.totals.iter().fold(1, |bits, total| bits | total).ilog2() + 1;
        self.classes_per_word = (i32::BITS / self.field_bits) as usize;
        let (packed_weights, mut shift) =
            (self.packed_weights.ensure_len(pad_to_lanes(len) + LANES), 0);
        for class_range in scorer.rows.iter_class_ranges() {
            for start in class_range.step_by(LANES) {
                (load_vector(scorer.simd, &quantized.weights, start) << shift)
                    .store_slice(&mut packed_weights[start..][..LANES]);
            }
            shift =
                if shift + 2 * self.field_bits <= i32::BITS { shift + self.field_bits } else { 0 };
        }
    }

    #[inline(always)]
    fn compute_left_sums<S: Simd>(
        &mut self,
        scorer: &GainScorer<S, impl GainBounds<S>>,
        thresholds: ThresholdList,
        ranks: &[i32],
    ) {
        let (simd, quantized, len, stride) = (
            scorer.simd,
            scorer.quantized,
            ranks.len(),
            pad_to_lanes(thresholds.threshold_count()),
        );
        let sums =
            self.left_sums.ensure_len((FIRST_STATISTIC_ARRAY + quantized.totals.len()) * stride);
        let mut array = if scorer.needs_row_counts() { ROW_COUNT_ARRAY } else { WEIGHT_ARRAY };
        let (mut class, mut start) = (0, 0);
        // A single call site, so that the kernel is inlined only once.
        loop {
            let (rows, values) = match (array, quantized.kind) {
                (ROW_COUNT_ARRAY, _) => (0..len, &self.ones[..]),
                (WEIGHT_ARRAY, StatisticKind::Residuals) if quantized.weight_mask == 0 => {
                    (0..len, &quantized.weights[..])
                }
                (_, StatisticKind::Residuals) => {
                    array = array.max(FIRST_STATISTIC_ARRAY);
                    class += 1;
                    (
                        0..len,
                        &quantized.residuals[(array - FIRST_STATISTIC_ARRAY) * pad_to_lanes(len)..],
                    )
                }
                (_, StatisticKind::Classes) => {
                    array = array.max(FIRST_STATISTIC_ARRAY);
                    class = quantized.totals.len().min(class + self.classes_per_word);
                    let end = scorer.rows.class_runs[class - 1].end as usize;
                    (std::mem::replace(&mut start, end)..end, &self.packed_weights[..])
                }
            };
            compute_left_sums(
                simd,
                thresholds,
                &ranks[rows.clone()],
                &values[rows],
                &mut sums[array * stride..][..stride],
            );
            array += 1;
            if class == quantized.totals.len() {
                return;
            }
        }
    }

    #[inline(always)]
    fn score_candidates<S: Simd>(
        &self,
        scorer: &mut GainScorer<S, impl GainBounds<S>>,
        thresholds: ThresholdList,
        (candidate_index, missing_direction): (usize, MissingDirection),
        candidate_list: &mut CandidateList,
    ) {
        let (simd, quantized, stride) =
            (scorer.simd, scorer.quantized, pad_to_lanes(thresholds.threshold_count()));
        let (sums, mut weight_below) = (&self.left_sums[..], i32x16::splat(simd, 0));
        for start in (0..thresholds.threshold_count()).step_by(LANES) {
            let (words, mut weight) =
                (&sums[FIRST_STATISTIC_ARRAY * stride + start..], i32x16::splat(simd, 0));
            let mut accumulator;
            if quantized.kind == StatisticKind::Residuals {
                weight = match quantized.weight_mask {
                    0 => load_vector(simd, sums, WEIGHT_ARRAY * stride + start),
                    mask => load_vector(simd, words, 0) & mask,
                };
                accumulator = scorer.gain_bounds.init_accumulator(weight, weight);
                for statistic in 0..scorer.n_statistics {
                    scorer.add_statistic(
                        &mut accumulator,
                        statistic,
                        load_vector(simd, words, statistic * stride),
                        weight,
                    );
                }
            } else {
                let mut reader = PackedClassReader::new(words, stride, self.field_bits);
                let first_class_weight = reader.read_next_class(simd);
                weight += first_class_weight;
                let mut remaining_reader = reader;
                for _ in 1..quantized.totals.len() {
                    weight += reader.read_next_class(simd);
                }
                accumulator = scorer.gain_bounds.init_accumulator(weight, weight);
                scorer.add_statistic(&mut accumulator, 0, first_class_weight, weight);
                for statistic in 1..scorer.n_statistics {
                    scorer.add_statistic(
                        &mut accumulator,
                        statistic,
                        remaining_reader.read_next_class(simd),
                        weight,
                    );
                }
            }
            let ranks = thresholds.load_thresholds(simd, start);
            let mut candidates = mask_first_lanes(simd, thresholds.threshold_count() - start)
                & match thresholds {
                    ThresholdList::Consecutive { .. } => {
                        weight.simd_ne(weight_below.slide::<{ LANES - 1 }>(weight))
                    }
                    ThresholdList::Explicit { .. } => ranks.simd_ne(MISSING_RANK),
                };
            weight_below = weight;
            if scorer.needs_row_counts() {
                let count = load_vector(simd, sums, ROW_COUNT_ARRAY * stride + start);
                candidates &= scorer.satisfies_min_samples_leaf(count, count);
            }
            candidate_list.push(
                candidate_index,
                missing_direction,
                ranks,
                0,
                scorer.score_candidates(accumulator, weight, candidates),
            );
        }
    }
}

/// Extracts the left weights of successive classes from their packed bit fields.
#[derive(Clone, Copy)]
struct PackedClassReader<'a> {
    words: &'a [i32],
    stride: usize,
    field_bits: u32,
    start: usize,
    shift: u32,
}

impl<'a> PackedClassReader<'a> {
    #[inline(always)]
    fn new(words: &'a [i32], stride: usize, field_bits: u32) -> Self {
        Self { words, stride, field_bits, start: 0, shift: 0 }
    }

    #[inline(always)]
    fn read_next_class<S: Simd>(&mut self, simd: S) -> i32x16<S> {
        let field = (load_vector(simd, self.words, self.start) >> self.shift)
            & (i32::MAX >> (31 - self.field_bits));
        (self.start, self.shift) = match self.shift + 2 * self.field_bits <= i32::BITS {
            true => (self.start, self.shift + self.field_bits),
            false => (self.start + self.stride, 0),
        };
        field
    }
}
