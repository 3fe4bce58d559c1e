//! The targets and base score of the Tweedie family: Poisson, gamma and the powers between them.
//!
//! Targets and predictions are divided by the mean target. Hessians are then near 1 at any scale,
//! and `reg_lambda` and `min_child_weight` are in those units.

use super::LossInput;
use super::input::build_scalar_model;
use crate::error::{Result, ensure};
use crate::model::{AdditiveModel, Link};

/// The bound on the log of a scaled prediction, which keeps steps and squared Hessians in range.
const MAX_LOG_PREDICTION: f64 = 100.0;

pub(super) struct LogLinkTargets<'a> {
    targets: &'a [f64],
    pub model: AdditiveModel,
    /// The weighted mean of the targets.
    pub scale: f64,
    log_scale: f64,
}

impl<'a> LogLinkTargets<'a> {
    /// The variance of a target is proportional to its mean raised to `power`.
    pub fn new(input: LossInput<'a>, power: f64) -> Result<Self> {
        let targets = input.get_numeric_targets()?;
        let scale = input.compute_mean(|row| targets[row]);
        ensure!(scale > 0.0, "a log link requires a positive mean target, not {scale}");
        let base_score = match input.base_score {
            Some(prediction) => {
                ensure!(
                    prediction > 0.0,
                    "base_score must be positive under a log link, not {prediction}"
                );
                prediction.ln()
            }
            None => {
                let center = input.compute_mean(|row| input.get_offset(row));
                let raise_exposure = |row, exponent: f64| {
                    (exponent * clamp_log_prediction(input.get_offset(row) - center)).exp()
                };
                let observed = input
                    .compute_mean(|row| targets[row] / scale * raise_exposure(row, 1.0 - power));
                let expected = input.compute_mean(|row| raise_exposure(row, 2.0 - power));
                scale.ln() + (observed / expected).ln() - center
            }
        };
        let model = build_scalar_model(base_score, Link::Log)?;
        Ok(Self { targets, model, scale, log_scale: scale.ln() })
    }

    /// A row of weight 0 may have a negative target, which becomes 0.
    #[inline]
    pub fn get_scaled_target(&self, row: usize) -> f64 {
        self.targets[row].max(0.0) / self.scale
    }

    /// Returns the log of the scaled prediction for `score`.
    #[inline]
    pub fn scale_score(&self, score: f64) -> f64 {
        clamp_log_prediction(score - self.log_scale)
    }

    /// Applies `function` to each scaled target, for terms that are the same in every round.
    pub fn map_scaled_targets(&self, function: impl Fn(f64) -> f64) -> Vec<f64> {
        (0..self.targets.len()).map(|row| function(self.get_scaled_target(row))).collect()
    }
}

#[inline]
fn clamp_log_prediction(value: f64) -> f64 {
    value.clamp(-MAX_LOG_PREDICTION, MAX_LOG_PREDICTION)
}
