//! Fixed-point gradients, Hessians and row counts, packed so that one addition sums all three.
//!
//! Integer sums are exact, so a histogram can be built in any order and subtracted from another.

use super::gradients::{BLOCK_ROWS, GatherBuffers, RowGradients, TargetMagnitudes};
use crate::data::floor_to_power_of_two;
use crate::simd::{convert_to_float, round_to_integer, vectorized};

/// `round_to_integer` and `convert_to_float` take magnitudes below 2⁵¹.
const MAX_SUM_BITS: u32 = 50;
/// Keeps the scale factors finite.
const MIN_SUM: f64 = 1e-250;
/// A row that is this many times heavier than the next fixes its child's value. A larger weight
/// would change no split, but would round the other rows away.
const MAX_WEIGHT_RATIO: f64 = (1u64 << 30) as f64;

/// The sums of a set of rows. The low bits of the last word hold the row count.
///
/// If every weight is 1, the Hessian is the count, and the only word's high bits hold the gradient.
/// Otherwise the first word is the gradient, and the second word's high bits hold the Hessian.
pub type Bin<const WORDS: usize> = [i64; WORDS];

#[inline(always)]
pub fn add_bins<const WORDS: usize>(a: Bin<WORDS>, b: Bin<WORDS>) -> Bin<WORDS> {
    let mut sum = a;
    (0..WORDS).for_each(|word| sum[word] += b[word]);
    sum
}

#[inline(always)]
pub fn subtract_bins<const WORDS: usize>(a: Bin<WORDS>, b: Bin<WORDS>) -> Bin<WORDS> {
    let mut difference = a;
    (0..WORDS).for_each(|word| difference[word] -= b[word]);
    difference
}

/// The fixed-point format of a node and of its descendants.
#[derive(Clone, Copy)]
pub struct Quantizer {
    pub gradient_factor: f64,
    pub hessian_factor: f64,
    count_bits: u32,
    /// A larger weight counts as this one.
    max_weight: f64,
}

impl Quantizer {
    /// Returns the finest format in which no sum over `rows` overflows.
    pub fn for_rows(gradients: &RowGradients, rows: &[i32], buffers: &mut GatherBuffers) -> Self {
        let max_weight =
            gradients.weights.map_or(f64::INFINITY, |weights| find_max_weight(weights, rows));
        let mut magnitudes = TargetMagnitudes::default();
        for rows in rows.chunks(BLOCK_ROWS) {
            gradients.visit_block(rows, buffers, |targets, weights| {
                let weights: Vec<f64> =
                    weights.iter().map(|weight| weight.min(max_weight)).collect();
                magnitudes = magnitudes.merge(TargetMagnitudes::measure_block(targets, &weights));
            });
        }
        Self { max_weight, ..Self::new(gradients, magnitudes, rows.len()) }
    }

    /// Returns a format for `row_count` of the rows that have these `magnitudes`.
    pub fn new(gradients: &RowGradients, magnitudes: TargetMagnitudes, row_count: usize) -> Self {
        let sums = [magnitudes.gradient_sum * gradients.target_factor, magnitudes.hessian_sum];
        let count_bits = row_count.ilog2() + 1;
        let max_sum = (1u64 << (MAX_SUM_BITS.min(62 - count_bits) - 1)) as f64;
        let [gradient_factor, hessian_factor] =
            sums.map(|sum| max_sum / floor_to_power_of_two(sum.max(MIN_SUM)));
        let hessian_factor = if gradients.weights.is_some() { hessian_factor } else { 1.0 };
        Self { gradient_factor, hessian_factor, count_bits, max_weight: f64::INFINITY }
    }

    /// Writes the bin of each of at most [`BLOCK_ROWS`] `rows`. Each Hessian is at least 1.
    pub fn quantize_rows<const WORDS: usize>(
        self,
        gradients: &RowGradients,
        rows: &[i32],
        buffers: &mut GatherBuffers,
        bins: &mut [Bin<WORDS>],
    ) {
        let (Self { gradient_factor, hessian_factor, count_bits, max_weight }, factor) =
            (self, gradients.target_factor);
        gradients.visit_block(rows, buffers, |targets, weights| {
            vectorized!(gradients.simd_level, _simd => if WORDS == 1 {
                for (bin, target) in bins.iter_mut().zip(targets) {
                    bin[0] = round_to_integer(target * factor * gradient_factor) << count_bits | 1;
                }
            } else {
                for ((bin, target), weight) in bins.iter_mut().zip(targets).zip(weights) {
                    let weight = if *weight < max_weight { *weight } else { max_weight };
                    let hessian = weight * hessian_factor;
                    bin[0] = round_to_integer(target * factor * weight * gradient_factor);
                    bin[WORDS - 1] = round_to_integer(if hessian > 1.0 { hessian } else { 1.0 }) << count_bits | 1;
                }
            })
        });
    }

    #[inline(always)]
    pub fn get_count<const WORDS: usize>(self, bin: Bin<WORDS>) -> usize {
        (bin[WORDS - 1] & ((1 << self.count_bits) - 1)) as usize
    }

    /// Returns the gradient and the Hessian of `bin`, still multiplied by their factors.
    #[inline(always)]
    pub fn get_sums<const WORDS: usize>(self, bin: Bin<WORDS>) -> [f64; 2] {
        match WORDS {
            1 => [
                convert_to_float(bin[0] >> self.count_bits),
                convert_to_float(self.get_count(bin) as i64),
            ],
            _ => [
                convert_to_float(bin[0]),
                convert_to_float((bin[WORDS - 1] as u64 >> self.count_bits) as i64),
            ],
        }
    }
}

/// Returns the limit on the weights of `rows` that shortens the first large gap above their median.
fn find_max_weight(weights: &[f64], rows: &[i32]) -> f64 {
    let mut sorted: Vec<f64> = rows.iter().map(|&row| weights[row as usize]).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let mut pairs = sorted[(sorted.len() - 1) / 2..].array_windows();
    let gap = pairs.find(|&&[lower, upper]| upper > lower * MAX_WEIGHT_RATIO);
    gap.map_or(f64::INFINITY, |[lower, _]| lower * MAX_WEIGHT_RATIO)
}
