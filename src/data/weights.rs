//! Validation and scaling of sample weights.

use super::MAX_ROWS;
use crate::error::{Result, ensure};

/// The minimum ratio of a positive weight to the scale, so that products of weights are not
/// subnormal.
const MIN_RELATIVE_WEIGHT: f64 = 1e-100;

/// Sample weights, divided by a `scale` that brings the largest near 1.
#[derive(Clone, Debug)]
pub struct SampleWeights {
    /// `None` when all positive weights are equal.
    pub scaled: Option<Vec<f64>>,
    pub scale: f64,
    /// The ascending indices of the rows with positive weight; `None` if all weights are positive.
    pub positive_rows: Option<Vec<u32>>,
}

impl SampleWeights {
    pub fn new(weights: Option<&[f64]>, n_rows: usize) -> Result<Self> {
        ensure!(n_rows <= MAX_ROWS, "X has {n_rows} rows; the limit is {MAX_ROWS}");
        let Some(weights) = weights else {
            return Ok(Self { scaled: None, scale: 1.0, positive_rows: None });
        };
        ensure!(
            weights.len() == n_rows,
            "X has {n_rows} rows, but sample_weight has {}",
            weights.len()
        );
        ensure!(
            weights.iter().all(|weight| weight.is_finite()),
            "sample_weight holds NaN or infinity"
        );
        ensure!(
            weights.iter().all(|&weight| weight >= 0.0),
            "sample_weight holds a negative weight"
        );
        let max_weight = weights.iter().copied().fold(0.0, f64::max);
        ensure!(
            max_weight > 0.0,
            "sample_weight is zero in every row; some weight must be positive"
        );

        let collect_positive_rows =
            || (0..n_rows as u32).filter(|&row| weights[row as usize] > 0.0).collect();
        let positive_rows = weights.contains(&0.0).then(collect_positive_rows);
        if weights.iter().all(|&weight| weight == 0.0 || weight == max_weight) {
            return Ok(Self { scaled: None, scale: max_weight, positive_rows });
        }
        let scale = floor_to_power_of_two(max_weight);
        let rescale = |&weight: &f64| {
            if weight > 0.0 { (weight / scale).max(MIN_RELATIVE_WEIGHT) } else { 0.0 }
        };
        Ok(Self { scaled: Some(weights.iter().map(rescale).collect()), scale, positive_rows })
    }
}

/// Rounds `value` down to a normal power of two, by which division is exact.
pub fn floor_to_power_of_two(value: f64) -> f64 {
    const EXPONENT: u64 = 0x7FF << 52;
    f64::from_bits(value.to_bits() & EXPONENT).max(f64::MIN_POSITIVE)
}
