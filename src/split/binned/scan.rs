//! Finds the best threshold in the cumulative histograms of a node's features.

use super::quantizer::{Bin, Quantizer, subtract_bins};
use crate::criterion::ChildStats;
use crate::simd::{ensure_len, vectorized};
use crate::split::{MissingDirection, SplitContext, SplitEvaluation, TIE_TOLERANCE};

/// Keeps the product of two regularized Hessians finite.
const MAX_QUANTIZED_L2: f64 = 1e100;
/// A split is imprecise if a child's mean Hessian, or the gradients relative to their rounding
/// error, are below this many fixed-point units.
const MIN_HESSIAN_UNITS: f64 = 256.0;
const MIN_GRADIENT_UNITS: f64 = 1024.0;
const INVALID_SCORE: f64 = -1.0;

/// A split between bin `bin_index` and the next.
#[derive(Clone, Copy)]
pub struct BinSplit {
    pub bin_index: usize,
    pub missing_direction: MissingDirection,
    /// The sum over both children of `gradient² / (Hessian + l2)`.
    score: f64,
    /// The gradient and Hessian of the left and the right child.
    child_sums: [[f64; 2]; 2],
    left_row_count: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScanOutcome {
    /// The feature has the best split so far.
    Best,
    NotBest,
    Constant,
}

/// The search of one node. Its arithmetic is in fixed-point units.
pub struct ThresholdScanner<'a> {
    quantizer: Quantizer,
    l2_regularization: f64,
    context: SplitContext<'a>,
    scores: &'a mut Vec<f64>,
    pub best: Option<BinSplit>,
}

impl<'a> ThresholdScanner<'a> {
    pub fn new(
        quantizer: Quantizer,
        l2_regularization: f64,
        context: SplitContext<'a>,
        scores: &'a mut Vec<f64>,
    ) -> Self {
        let l2_regularization =
            (l2_regularization * quantizer.hessian_factor).min(MAX_QUANTIZED_L2);
        Self { quantizer, l2_regularization, context, scores, best: None }
    }

    /// Scans the cumulative `bins` of `feature`.
    pub fn scan_feature<const WORDS: usize>(
        &mut self,
        feature: usize,
        bins: &[Bin<WORDS>],
    ) -> ScanOutcome {
        let mut is_best = false;
        for &direction in MissingDirection::list_options(self.quantizer.get_count(bins[0]) > 0) {
            let Some(split) = self.find_threshold(feature, bins, direction) else { continue };
            let wins = |best: BinSplit| {
                let wins_tie = is_best && split.bin_index < best.bin_index;
                let tolerance = if wins_tie { -TIE_TOLERANCE } else { TIE_TOLERANCE };
                split.score > best.score * (1.0 + tolerance)
            };
            if self.best.is_none_or(wins) {
                (self.best, is_best) = (Some(split), true);
            }
        }
        // Of a constant feature's bins, each is empty or has all rows.
        let (total, middle) = (bins[bins.len() - 1], bins[bins.len() / 2]);
        let is_empty = |bin: &Bin<WORDS>| self.quantizer.get_count(*bin) == 0;
        if is_best {
            ScanOutcome::Best
        } else if (is_empty(&middle) || middle == total)
            && bins[bins.partition_point(is_empty)] == total
        {
            ScanOutcome::Constant
        } else {
            ScanOutcome::NotBest
        }
    }

    /// Returns the feature's best valid split for one direction, unless it is certain to lose.
    fn find_threshold<const WORDS: usize>(
        &mut self,
        feature: usize,
        bins: &[Bin<WORDS>],
        missing_direction: MissingDirection,
    ) -> Option<BinSplit> {
        let Self { quantizer, l2_regularization, context, .. } = *self;
        let (missing, total) = (bins[0], bins[bins.len() - 1]);
        let moved = if missing_direction == MissingDirection::Right { missing } else { [0; WORDS] };
        let split_rows = move |bin| {
            let left = subtract_bins(bin, moved);
            [left, subtract_bins(total, left)]
        };
        let min_hessian = context.min_leaf_weight * quantizer.hessian_factor;
        let is_valid_child = |child| {
            (quantizer.get_count(child) >= context.min_samples_leaf)
                & (min_hessian == 0.0 || quantizer.get_sums(child)[1] >= min_hessian)
        };
        // Counts and Hessians are monotonic, so the valid thresholds are consecutive.
        let start = bins.partition_point(|&bin| {
            (quantizer.get_count(bin) == quantizer.get_count(missing))
                | !is_valid_child(split_rows(bin)[0])
        });
        let end = bins.partition_point(|&bin| is_valid_child(split_rows(bin)[1]));
        let valid_bins = bins.get(start..end).filter(|bins| !bins.is_empty())?;
        let compute_child_sums = move |bin| {
            let [left, right] = split_rows(bin);
            [quantizer.get_sums(left), quantizer.get_sums(right)]
        };
        let scores = ensure_len(self.scores, valid_bins.len());
        let [total_gradient, total_hessian] = quantizer.get_sums(total);
        let mut max_bits = vectorized!(context.simd_level, _simd => {
            // Non-negative floats are ordered as their bits, whose maximum can be vectorized.
            let mut max_bits = i64::MIN;
            for (score, &bin) in scores.iter_mut().zip(valid_bins) {
                let [left_gradient, left_hessian] = quantizer.get_sums(subtract_bins(bin, moved));
                let right_gradient = total_gradient - left_gradient;
                let right_weight = total_hessian - left_hessian + l2_regularization;
                let left_weight = left_hessian + l2_regularization;
                *score = (left_gradient * left_gradient * right_weight
                    + right_gradient * right_gradient * left_weight)
                    / (left_weight * right_weight);
                max_bits = max_bits.max(score.to_bits() as i64);
            }
            max_bits
        });
        let min_score = self.best.map_or(0.0, |best| best.score * (1.0 - TIE_TOLERANCE));
        if f64::from_bits(max_bits as u64) >= min_score && !context.monotonic_constraints.is_empty()
        {
            for (score, &bin) in
                scores.iter_mut().zip(valid_bins).filter(|(score, _)| **score >= min_score)
            {
                let [left, right] =
                    compute_child_sums(bin).map(|sums| convert_child(quantizer, sums));
                if !context.satisfies_constraints(feature, &left, &right) {
                    *score = INVALID_SCORE;
                }
            }
            max_bits = scores
                .iter()
                .fold(i64::MIN, |max_bits, score| max_bits.max(score.to_bits() as i64));
        }
        let score = Some(f64::from_bits(max_bits as u64)).filter(|&score| score >= min_score)?;
        let min_tied_score = min_score.max(score * (1.0 - TIE_TOLERANCE));
        let offset = scores.iter().position(|&score| score >= min_tied_score)?;
        let child_sums = compute_child_sums(valid_bins[offset]);
        let left_row_count = quantizer.get_count(split_rows(valid_bins[offset])[0]);
        Some(BinSplit {
            bin_index: start + offset,
            missing_direction,
            score,
            child_sums,
            left_row_count,
        })
    }

    /// Returns the gain and child values of `split`, in the tree's scaled units.
    pub fn evaluate_split(&self, split: BinSplit) -> SplitEvaluation {
        let [[left_gradient, left_hessian], [right_gradient, right_hessian]] = split.child_sums;
        let gradient = left_gradient + right_gradient;
        let gain = split.score
            - gradient * gradient / (left_hessian + right_hessian + self.l2_regularization);
        let Quantizer { gradient_factor, hessian_factor, .. } = self.quantizer;
        let [left, right] = split.child_sums.map(|sums| convert_child(self.quantizer, sums));
        SplitEvaluation {
            gain: gain / gradient_factor * hessian_factor / gradient_factor,
            value_midpoint: left.value.midpoint(right.value),
        }
    }

    /// Returns whether rounding may have chosen `split`. That happens if the quantizer was made
    /// for a much larger weight or target than most of this node's `row_count` rows have.
    pub fn is_imprecise<const WORDS: usize>(&self, split: BinSplit, row_count: usize) -> bool {
        let [[left_gradient, left_hessian], [right_gradient, right_hessian]] = split.child_sums;
        let [left_count, right_count] =
            [split.left_row_count, row_count - split.left_row_count].map(|count| count as f64);
        (WORDS == 2
            && ((left_hessian + self.l2_regularization) / left_count)
                .min((right_hessian + self.l2_regularization) / right_count)
                < MIN_HESSIAN_UNITS)
            || left_gradient.abs() + right_gradient.abs()
                < MIN_GRADIENT_UNITS * (row_count as f64).sqrt()
    }
}

fn convert_child(quantizer: Quantizer, [gradient, hessian]: [f64; 2]) -> ChildStats {
    let weight = hessian / quantizer.hessian_factor;
    ChildStats { cost: 0.0, weight, value: gradient / quantizer.gradient_factor / weight }
}
