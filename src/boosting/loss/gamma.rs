//! The gamma deviance with a log link, for positive targets with a constant relative error.

use super::log_link::LogLinkTargets;
use super::{Loss, LossInput};
use crate::error::Result;
use crate::model::AdditiveModel;

/// The lower bound on Hessians, which keeps steps finite.
const MIN_HESSIAN: f64 = 1e-16;

pub struct Gamma<'a> {
    targets: LogLinkTargets<'a>,
    /// The log of each scaled target.
    log_targets: Vec<f64>,
}

impl<'a> Gamma<'a> {
    pub fn new(input: LossInput<'a>) -> Result<Self> {
        let targets = LogLinkTargets::new(input, 2.0)?;
        let log_targets = targets.map_scaled_targets(|y| y.max(f64::MIN_POSITIVE).ln());
        Ok(Self { targets, log_targets })
    }

    /// Returns the target divided by its prediction.
    #[inline]
    fn compute_ratio(&self, row: usize, score: f64) -> f64 {
        self.targets.get_scaled_target(row) * (-score).exp()
    }
}

impl Loss for Gamma<'_> {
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
        let hessian = self.compute_ratio(row, score).max(MIN_HESSIAN);
        (1.0 - 1.0 / hessian, hessian)
    }

    #[inline]
    fn compute_loss(&self, row: usize, score: f64) -> f64 {
        let log_ratio = self.log_targets[row] - score;
        2.0 * (self.compute_ratio(row, score) - 1.0 - log_ratio).max(0.0)
    }
}
