//! The Tweedie deviance with a log link, for non-negative amounts that are often exactly 0.

use super::log_link::LogLinkTargets;
use super::{Loss, LossInput};
use crate::error::{Result, ensure};
use crate::model::AdditiveModel;

pub struct Tweedie<'a> {
    targets: LogLinkTargets<'a>,
    power: f64,
    /// `y^(2 - power) / ((1 - power) · (2 - power))` for each scaled target `y`.
    constant_terms: Vec<f64>,
}

impl<'a> Tweedie<'a> {
    pub fn new(input: LossInput<'a>, power: f64) -> Result<Self> {
        ensure!(1.0 < power && power < 2.0, "tweedie_power must be in (1, 2), not {power}");
        let targets = LogLinkTargets::new(input, power)?;
        let constant_terms =
            targets.map_scaled_targets(|y| y.powf(2.0 - power) / ((1.0 - power) * (2.0 - power)));
        Ok(Self { targets, power, constant_terms })
    }

    /// Returns `y · mean^(1 - power)` and `mean^(2 - power)`, whose difference is the gradient.
    #[inline]
    fn compute_terms(&self, row: usize, score: f64) -> (f64, f64) {
        let observed = self.targets.get_scaled_target(row) * ((1.0 - self.power) * score).exp();
        (observed, ((2.0 - self.power) * score).exp())
    }
}

impl Loss for Tweedie<'_> {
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
        let (observed, expected) = self.compute_terms(row, score);
        let hessian = (self.power - 1.0) * observed + (2.0 - self.power) * expected;
        ((observed - expected) / hessian, hessian)
    }

    #[inline]
    fn compute_loss(&self, row: usize, score: f64) -> f64 {
        let (observed, expected) = self.compute_terms(row, score);
        let variable_terms = observed / (self.power - 1.0) + expected / (2.0 - self.power);
        2.0 * (self.constant_terms[row] + variable_terms).max(0.0)
    }

    fn unscale_loss(&self, loss: f64) -> f64 {
        loss * self.targets.scale.powf(2.0 - self.power)
    }
}
