//! The generalized Kullback-Leibler divergence, from which Poisson deviance and entropy are
//! computed.

/// `actual · ln(actual / expected) − excess`, where `excess` is a precise `actual − expected`.
#[inline]
pub fn compute_divergence(expected: f64, actual: f64, excess: f64) -> f64 {
    if actual <= 0.0 || expected <= 0.0 {
        return expected;
    }
    let u = excess / expected;
    if u.abs() < 1e-3 {
        // The two terms nearly cancel, so use the Taylor series of their difference.
        return excess * u * (0.5 - u * (1.0 / 6.0 - u * (1.0 / 12.0 - u / 20.0)));
    }
    actual * if u > -0.5 { u.ln_1p() } else { (actual / expected).ln() } - excess
}
