//! Bounds on the gain term of one child and one output under [`GainFunction::StdDev`].
//!
//! In units of the node's standard deviation, let a child of weight `w` have the centered sums `b`
//! (residuals) and `a` (squared residuals), and let `e = a − b² / w`. The child's sum of squares
//! about its own mean is then `w + e`, and twice its gain term is `b² / w + (√(w + e) − √w)²` minus
//! Bessel's correction.
//!
//! [`GainFunction::StdDev`]: crate::split::GainFunction::StdDev

use fearless_simd::{Simd, f32x16, prelude::*};

/// A per-lane minimum and maximum.
pub type Interval<S> = [f32x16<S>; 2];

/// Returns an upper bound on the sum of both children's Bessel corrections.
#[inline(always)]
pub fn max_bessel_correction(total_weight: f32) -> f32 {
    2.4 * total_weight.sqrt()
}

#[inline(always)]
pub fn compute_gain_upper_bound<S: Simd>(
    [min_weight, max_weight]: Interval<S>,
    b: Interval<S>,
    a: Interval<S>,
) -> f32x16<S> {
    let ([min_excess, max_excess], [_, between_squares]) =
        compute_excess_intervals([min_weight, max_weight], b, a);
    let correction = compute_bessel_correction((min_weight + min_excess).max(0.0), max_weight);
    let correction =
        min_weight.simd_ge(2.0).select(correction, f32x16::splat(min_excess.simd, 0.0));
    between_squares
        + compute_squared_root_difference(min_weight, min_excess)
            .max(compute_squared_root_difference(min_weight, max_excess))
        - correction
}

/// Valid only for a single threshold.
#[inline(always)]
pub fn compute_gain_lower_bound<S: Simd>(
    weight: f32x16<S>,
    b: Interval<S>,
    a: Interval<S>,
) -> f32x16<S> {
    let ([min_excess, max_excess], [between_squares, _]) =
        compute_excess_intervals([weight, weight], b, a);
    let correction = compute_bessel_correction((weight + max_excess).max(0.0), weight);
    let correction = weight.simd_ge(2.0).select(correction, f32x16::splat(min_excess.simd, 0.0));
    between_squares + compute_squared_root_difference(weight, min_excess.max(max_excess.min(0.0)))
        - correction
}

/// Returns the intervals of `e` and of `b² / w`.
#[inline(always)]
fn compute_excess_intervals<S: Simd>(
    weight: Interval<S>,
    b: Interval<S>,
    a: Interval<S>,
) -> (Interval<S>, Interval<S>) {
    let (min_magnitude, max_magnitude) = (b[0].max(-b[1]).max(0.0), b[1].max(-b[0]));
    let between_squares =
        [min_magnitude * min_magnitude / weight[1], max_magnitude * max_magnitude / weight[0]];
    ([a[0] - between_squares[1], a[1] - between_squares[0]], between_squares)
}

/// Returns `(√(w + e) − √w)²`, which decreases with `w`. A child's weight is at least `−e`.
#[inline(always)]
fn compute_squared_root_difference<S: Simd>(weight: f32x16<S>, excess: f32x16<S>) -> f32x16<S> {
    let weight = weight.max(-excess);
    let sum_of_squares = weight + excess;
    excess * excess / (weight * sum_of_squares).sqrt().mul_add(2.0, weight + sum_of_squares)
}

/// Returns twice the increase in the child's cost from dividing by `w − 1` instead of `w`.
#[inline(always)]
fn compute_bessel_correction<S: Simd>(sum_of_squares: f32x16<S>, weight: f32x16<S>) -> f32x16<S> {
    let degrees_of_freedom = (weight - 1.0).max(1.0);
    (sum_of_squares * weight).sqrt() * 2.0
        / ((weight * degrees_of_freedom).sqrt() + degrees_of_freedom)
}
