//! The `f32` scores of a small subtree's candidate splits, with margins that cover their rounding
//! error. `docs/development/split-search.md` derives the margins.

use fearless_simd::{Simd, f32x16, i32x16, mask32x16, prelude::*};

use super::{FEATURES_PER_PASS, FeatureCandidates, SubtreeNode};
use crate::data::MISSING_RANK;
use crate::simd::{LANES, iter_set_bits, ln, load_vector};
use crate::split::GainFunction;

const INVALID_GAIN: f32 = -1.0;
/// Keeps divisions and logarithms finite.
const MIN_DENOMINATOR: f32 = 1e-35;

/// Scores the first `n_vectors` of `candidates`. Returns the score below which no split can be the
/// best, or `None` if no split is valid. With `HAS_LEFT_MASKS`, the splits are given by
/// `left_masks` instead of `ranks`.
#[inline(always)]
pub(super) fn score_candidates<S: Simd, const HAS_LEFT_MASKS: bool>(
    simd: S,
    node: SubtreeNode,
    candidates: &mut [FeatureCandidates],
    n_vectors: usize,
) -> Option<f32> {
    if node.subtree.gain_function != GainFunction::Quadratic {
        score_divergence::<S, HAS_LEFT_MASKS>(simd, node, &mut candidates[..n_vectors])
    } else if S::f32s::LEN == LANES && !HAS_LEFT_MASKS {
        score_squared_error::<S, FEATURES_PER_PASS, HAS_LEFT_MASKS>(
            simd, node, candidates, n_vectors,
        )
    } else {
        // With narrower vectors, one feature at a time keeps the sums in registers.
        score_squared_error::<S, 1, HAS_LEFT_MASKS>(simd, node, candidates, n_vectors)
    }
}

#[inline(always)]
fn score_squared_error<S: Simd, const N: usize, const HAS_LEFT_MASKS: bool>(
    simd: S,
    node: SubtreeNode,
    candidates: &mut [FeatureCandidates],
    n_vectors: usize,
) -> Option<f32> {
    let SubtreeNode { subtree, row_mask, .. } = node;
    let zero = f32x16::splat(simd, 0.0);
    let weights = f32x16::from_slice(simd, &subtree.weights_f32);
    let total_weight =
        mask32x16::from_bitmask(simd, row_mask.into()).select(weights, zero).reduce_sum();
    let has_one_statistic =
        subtree.is_single_output_quadratic() && !subtree.is_multiclass(row_mask);
    let statistic = subtree.compute_statistic_f32(simd, row_mask);
    let (total, values) = (statistic.reduce_sum(), statistic.to_array());
    let (mut best, mut statistic_count) = (f32x16::splat(simd, INVALID_GAIN), 0.0);
    let mut squared_magnitude = statistic.abs().reduce_sum().powi(2);
    for (group, candidates) in
        candidates[..n_vectors.next_multiple_of(N)].as_chunks_mut::<N>().0.iter_mut().enumerate()
    {
        let mut right_masks = [i32x16::splat(simd, 0); N];
        let (mut right_weights, mut sums) = ([zero; N], [zero; N]);
        for row in iter_set_bits(row_mask.into()).map(|row| row % LANES) {
            for index in 0..N {
                let is_right = candidates[index].goes_right::<S, HAS_LEFT_MASKS>(simd, row);
                right_masks[index] =
                    is_right.select(right_masks[index] | 1 << row, right_masks[index]);
                right_weights[index] = is_right
                    .select(right_weights[index] + subtree.weights_f32[row], right_weights[index]);
                sums[index] = is_right.select(sums[index] + values[row], sums[index]);
            }
        }
        let mut squares = [zero; N];
        if has_one_statistic {
            add_squares(&mut squares, &sums, total, &right_weights, total_weight);
        } else {
            (squared_magnitude, statistic_count) = (0.0, 0.0);
            subtree.for_each_statistic_f32(
                simd,
                row_mask,
                #[inline(always)]
                |rows, values| {
                    let (mut sums, mut total, mut absolute_sum) = ([zero; N], 0.0, 0.0);
                    for row in iter_set_bits(rows.into()).map(|row| row % LANES) {
                        (total, absolute_sum) =
                            (total + values[row], absolute_sum + values[row].abs());
                        for index in 0..N {
                            sums[index] = candidates[index]
                                .goes_right::<S, HAS_LEFT_MASKS>(simd, row)
                                .select(sums[index] + values[row], sums[index]);
                        }
                    }
                    add_squares(&mut squares, &sums, total, &right_weights, total_weight);
                    squared_magnitude += absolute_sum * absolute_sum;
                    statistic_count += 1.0;
                },
            );
        }
        for (index, feature_candidates) in candidates.iter_mut().enumerate() {
            let (left, weight) = (
                if HAS_LEFT_MASKS {
                    feature_candidates.load_left_masks(simd)
                } else {
                    right_masks[index] ^ i32::from(row_mask)
                },
                right_weights[index],
            );
            let valid = mask_valid_candidates::<S, HAS_LEFT_MASKS>(node, feature_candidates, left)
                & mask32x16::splat(simd, group * N + index < n_vectors);
            let scores = squares[index] / (weight * (-weight + total_weight));
            let scores = valid.select(scores, f32x16::splat(simd, INVALID_GAIN));
            best = best.max(scores);
            (feature_candidates.scores, feature_candidates.left_masks) =
                (scores.to_array(), left.to_array());
        }
    }
    // Each sum's error is a few ulps of its absolute sum, and the smallest row weight is 1.
    let best = best.reduce_max();
    let error = (best + 4.0 * squared_magnitude) * total_weight * 64.0 + best * statistic_count;
    let margin = error * f32::EPSILON + 1e-30;
    (best >= 0.0).then_some((best - margin).max(0.0))
}

/// Adds the square of `total_weight` times one statistic's centered sum to each of `squares`.
#[inline(always)]
fn add_squares<S: Simd, const N: usize>(
    squares: &mut [f32x16<S>; N],
    sums: &[f32x16<S>; N],
    total: f32,
    right_weights: &[f32x16<S>; N],
    total_weight: f32,
) {
    for index in 0..N {
        let centered_sum = sums[index].mul_sub(total_weight, right_weights[index] * total);
        squares[index] = centered_sum.mul_add(centered_sum, squares[index]);
    }
}

/// Sums both children directly, since subtraction would lose the precision of a light child.
#[inline(always)]
fn score_divergence<S: Simd, const HAS_LEFT_MASKS: bool>(
    simd: S,
    node: SubtreeNode,
    candidates: &mut [FeatureCandidates],
) -> Option<f32> {
    let SubtreeNode { subtree, row_mask, .. } = node;
    let zero = f32x16::splat(simd, 0.0);
    let (mut best, mut absolute_sum, mut n_statistics) =
        (f32x16::splat(simd, INVALID_GAIN), 0f32, 0.0);
    for feature_candidates in candidates {
        let (mut left, mut weights, mut total_weight) = (i32x16::splat(simd, 0), [zero; 2], 0.0);
        for row in iter_set_bits(row_mask.into()).map(|row| row % LANES) {
            let is_right = feature_candidates.goes_right::<S, HAS_LEFT_MASKS>(simd, row);
            left = is_right.select(left, left | 1 << row);
            add_to_child(&mut weights, is_right, subtree.weights_f32[row]);
            total_weight += subtree.weights_f32[row];
        }
        let mut scores = zero;
        (absolute_sum, n_statistics) = (0.0, 0.0);
        subtree.for_each_statistic_f32(
            simd,
            row_mask,
            #[inline(always)]
            |rows, values| {
                let (mut sums, mut total) = ([zero; 2], 0.0);
                for row in iter_set_bits(rows.into()).map(|row| row % LANES) {
                    add_to_child(
                        &mut sums,
                        feature_candidates.goes_right::<S, HAS_LEFT_MASKS>(simd, row),
                        values[row],
                    );
                    total += values[row];
                }
                for (actual, weight) in sums.into_iter().zip(weights) {
                    let expected = (weight * (total / total_weight)).max(MIN_DENOMINATOR);
                    scores += actual
                        .mul_add(ln((actual / expected).max(MIN_DENOMINATOR)), expected - actual);
                }
                (absolute_sum, n_statistics) = (absolute_sum + total, n_statistics + 1.0);
            },
        );
        if subtree.gain_function == GainFunction::GainRatio {
            let [left, right] = [weights[0].max(1.0), weights[1].max(1.0)];
            scores /= left * ln((left + right) / left) + right * ln((left + right) / right);
        }
        let mut valid = mask_valid_candidates::<S, HAS_LEFT_MASKS>(node, feature_candidates, left);
        for &required_rows in &subtree.required_row_masks {
            let required_rows = i32::from(required_rows & row_mask);
            valid &=
                (left & required_rows).simd_ne(0) & (left & required_rows).simd_ne(required_rows);
        }
        let scores = valid.select(scores.max(0.0), f32x16::splat(simd, INVALID_GAIN));
        best = best.max(scores);
        (feature_candidates.scores, feature_candidates.left_masks) =
            (scores.to_array(), left.to_array());
    }
    let best = best.reduce_max();
    // A relative error in a sum changes its term by that fraction of the term plus the centered
    // sum, which is of order `√(term · sum)`. The weighted split information exceeds 1.
    let error_scale = match subtree.gain_function {
        GainFunction::GainRatio => 128.0 * absolute_sum,
        GainFunction::Divergence { .. } => {
            (128.0 + 2.0 * n_statistics) * (best + best.sqrt() * absolute_sum.sqrt())
                + 8.0 * absolute_sum
        }
        GainFunction::Quadratic | GainFunction::StdDev => {
            unreachable!("the gain function is not a divergence")
        }
    };
    (best >= 0.0).then_some((best - error_scale * f32::EPSILON - 1e-30).max(0.0))
}

#[inline(always)]
fn add_to_child<S: Simd>([left, right]: &mut [f32x16<S>; 2], is_right: mask32x16<S>, value: f32) {
    *left = is_right.select(*left, *left + value);
    *right = is_right.select(*right + value, *right);
}

/// Returns the lanes that hold a split which satisfies `min_samples_leaf`.
#[inline(always)]
fn mask_valid_candidates<S: Simd, const HAS_LEFT_MASKS: bool>(
    node: SubtreeNode,
    feature_candidates: &FeatureCandidates,
    left: i32x16<S>,
) -> mask32x16<S> {
    let (simd, row_mask) = (left.simd, node.row_mask);
    let mut valid = left.simd_ne(i32::from(row_mask));
    valid &= match HAS_LEFT_MASKS {
        true => left.simd_ne(0),
        false => {
            mask32x16::from_bitmask(simd, row_mask.into())
                & load_vector(simd, &feature_candidates.ranks, 0).simd_ne(MISSING_RANK)
        }
    };
    if node.min_samples_leaf > 1 {
        let (rows, min_samples_leaf) = (left.count_ones(), node.min_samples_leaf as i32);
        valid &= rows.simd_ge(min_samples_leaf)
            & rows.simd_le(row_mask.count_ones() as i32 - min_samples_leaf);
    }
    valid
}
