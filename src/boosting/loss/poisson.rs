//! The Poisson deviance with a log link, for counts and rates.

use super::log_link::LogLinkTargets;
use super::{Loss, LossInput};
use crate::error::Result;
use crate::model::AdditiveModel;

pub struct Poisson<'a> {
    targets: LogLinkTargets<'a>,
    /// `y · ln(y) - y` for each scaled target `y`.
    constant_terms: Vec<f64>,
}

impl<'a> Poisson<'a> {
    pub fn new(input: LossInput<'a>) -> Result<Self> {
        let targets = LogLinkTargets::new(input, 1.0)?;
        let constant_terms =
            targets.map_scaled_targets(|y| if y > 0.0 { y * y.ln() - y } else { 0.0 });
        Ok(Self { targets, constant_terms })
    }
}

impl Loss for Poisson<'_> {
    const HAS_CONSTANT_HESSIAN: bool = false;

    fn additive_model(&self) -> &AdditiveModel {
        &self.targets.model
    }

    #[inline]
    fn transform_score(&self, score: f64) -> f64 {
        self.targets.scale_score(score)
    }

    #[inline]
    fn compute_newton_step(&self, row: usize, score: f64) -> (f64, f64) {
        let mean = score.exp();
        (self.targets.get_scaled_target(row) / mean - 1.0, mean)
    }

    #[inline]
    fn compute_loss(&self, row: usize, score: f64) -> f64 {
        let target = self.targets.get_scaled_target(row);
        2.0 * (self.constant_terms[row] - target * score + score.exp()).max(0.0)
    }

    fn unscale_loss(&self, loss: f64) -> f64 {
        loss * self.targets.scale
    }
}
