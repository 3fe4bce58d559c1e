//! Vectorized elementary functions.

use fearless_simd::{Simd, f32x16, i32x16, prelude::*};

/// The natural logarithm of positive, normal values, accurate to a few ULPs.
#[inline(always)]
pub fn ln<S: Simd>(values: f32x16<S>) -> f32x16<S> {
    let bits: i32x16<S> = values.bitcast();
    let exponent = (bits - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa: f32x16<S> = (bits - (exponent << 23)).bitcast();
    // ln(x) = 2 · atanh((x − 1) / (x + 1))
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let square = z * z;
    let series = square
        .mul_add(2.0 / 9.0, 2.0 / 7.0)
        .mul_add(square, 0.4)
        .mul_add(square, 2.0 / 3.0)
        .mul_add(square, 2.0);
    exponent.to_float::<f32x16<S>>().mul_add(std::f32::consts::LN_2, z * series)
}
