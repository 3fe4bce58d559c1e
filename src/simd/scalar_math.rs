//! Elementary functions of `f64` without branches or calls, so that loops over them are vectorized.
//! They use no fused multiply-add, and give the same bits on every SIMD level.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
/// Adding this to a float below 2⁵¹ in magnitude leaves its nearest integer in the low bits.
const ROUNDING_OFFSET: f64 = (3u64 << 51) as f64;
/// `ln 2` as a sum. The first term has so few digits that its integer multiples are exact.
const LN_2_TERMS: [f64; 2] = [0.693_145_751_953_125, 1.428_606_820_309_417_3e-6];
/// The exponential of this is a normal float.
const MIN_EXPONENT: f64 = -708.0;

/// Rounds a `value` below 2⁵¹ in magnitude to the nearest integer.
#[inline(always)]
pub fn round_to_integer(value: f64) -> i64 {
    ((value + ROUNDING_OFFSET).to_bits() as i64).wrapping_sub(ROUNDING_OFFSET.to_bits() as i64)
}

/// Converts a `value` below 2⁵¹ in magnitude. Before AVX-512, a cast is not vectorized.
#[inline(always)]
pub fn convert_to_float(value: i64) -> f64 {
    f64::from_bits(value.wrapping_add(ROUNDING_OFFSET.to_bits() as i64) as u64) - ROUNDING_OFFSET
}

/// The exponential of a `value` of at most 709, accurate to a few ULPs down to 1e-307.
#[inline(always)]
pub fn compute_exp(value: f64) -> f64 {
    let value = if value > MIN_EXPONENT { value } else { MIN_EXPONENT };
    let exponent = round_to_integer(value * LOG2_E);
    let multiple = convert_to_float(exponent);
    let remainder = value - multiple * LN_2_TERMS[0] - multiple * LN_2_TERMS[1];
    const TAYLOR_COEFFICIENTS: [f64; 14] = {
        let (mut coefficients, mut degree) = ([1.0; 14], 1);
        while degree < coefficients.len() {
            coefficients[degree] = coefficients[degree - 1] / degree as f64;
            degree += 1;
        }
        coefficients
    };
    evaluate_polynomial(TAYLOR_COEFFICIENTS, remainder)
        * f64::from_bits((exponent.wrapping_add(1023) as u64) << MANTISSA_BITS)
}

/// The natural logarithm of a positive, normal `value`, accurate to a few ULPs.
#[inline(always)]
pub fn compute_ln(value: f64) -> f64 {
    let bits = value.to_bits() as i64;
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i64) >> MANTISSA_BITS;
    let mantissa = f64::from_bits(bits.wrapping_sub(exponent << MANTISSA_BITS) as u64);
    // ln(x) = 2 · atanh((x − 1) / (x + 1))
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    const SERIES_COEFFICIENTS: [f64; 10] = {
        let (mut coefficients, mut index) = ([0.0; 10], 0);
        while index < coefficients.len() {
            coefficients[index] = 2.0 / (2 * index + 1) as f64;
            index += 1;
        }
        coefficients
    };
    convert_to_float(exponent) * LN_2
        + ratio * evaluate_polynomial(SERIES_COEFFICIENTS, ratio * ratio)
}

/// Evaluates the even and the odd terms separately, which halves the latency. `LEN` is even.
#[inline(always)]
fn evaluate_polynomial<const LEN: usize>(coefficients: [f64; LEN], x: f64) -> f64 {
    let (mut even, mut odd, square) = (coefficients[LEN - 2], coefficients[LEN - 1], x * x);
    for pair in (0..LEN / 2 - 1).rev() {
        even = even * square + coefficients[2 * pair];
        odd = odd * square + coefficients[2 * pair + 1];
    }
    even + odd * x
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        for index in -70_000..70_000 {
            let value = f64::from(index) * 0.010_001;
            assert!((compute_exp(value) / value.exp() - 1.0).abs() < 1e-15, "exp({value})");
            let positive = value.exp();
            assert!(
                (compute_ln(positive) - positive.ln()).abs() <= 1e-15 * value.abs(),
                "ln({positive})"
            );
        }
    }
}
