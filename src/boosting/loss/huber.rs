//! The Huber loss: half the squared error up to `delta`, and linear beyond it.

use super::residuals::{ResidualTargets, WeightedResidual, select_quantile};
use super::{LeafSample, Loss, LossInput};
use crate::error::{Result, ensure};
use crate::model::AdditiveModel;

pub struct Huber<'a> {
    targets: ResidualTargets<'a>,
    delta: f64,
    /// The typical magnitude of a gradient.
    gradient_scale: f64,
}

impl<'a> Huber<'a> {
    pub fn new(input: LossInput<'a>, delta: f64) -> Result<Self> {
        ensure!(delta > 0.0, "huber_delta must be positive, not {delta}");
        let targets = ResidualTargets::new(input, |residuals| estimate_location(residuals, delta))?;
        Ok(Self { gradient_scale: delta.min(targets.scale), targets, delta })
    }
}

/// Takes one step from the median toward the Huber loss's minimizer, as in Friedman (2001).
fn estimate_location(residuals: &mut [WeightedResidual], delta: f64) -> f64 {
    let median = select_quantile(residuals, 0.5);
    let total_weight: f64 = residuals.iter().map(|(_, weight)| weight).sum();
    let clip_deviation = |&(residual, weight): &WeightedResidual| {
        (residual - median).clamp(-delta, delta) * (weight / total_weight)
    };
    median + residuals.iter().map(clip_deviation).sum::<f64>()
}

impl Loss for Huber<'_> {
    const HAS_CONSTANT_HESSIAN: bool = true;
    const LEAF_RENEWAL: Option<fn(&Self, &mut [LeafSample]) -> f64> = Some(|loss, samples| {
        estimate_location(&mut loss.targets.collect_residuals(samples), loss.delta)
    });

    fn additive_model(&self) -> &AdditiveModel {
        &self.targets.model
    }

    #[inline]
    fn compute_newton_step(&self, row: usize, score: f64) -> (f64, f64) {
        let residual = self.targets.compute_residual(row, score);
        (residual.max(-self.delta).min(self.delta) / self.gradient_scale * self.targets.scale, 1.0)
    }

    #[inline]
    fn compute_loss(&self, row: usize, score: f64) -> f64 {
        let error = self.targets.compute_error(row, score).abs();
        let clipped = error.min(self.delta);
        (clipped / self.gradient_scale) * ((error - clipped / 2.0) / self.targets.scale)
    }

    fn unscale_loss(&self, loss: f64) -> f64 {
        loss * self.gradient_scale * self.targets.scale
    }
}
