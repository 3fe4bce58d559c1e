//! The pinball loss, which a quantile minimizes. The absolute error is twice that of the median.

use super::residuals::{ResidualTargets, select_quantile};
use super::{LeafSample, Loss, LossInput};
use crate::error::{Result, ensure};
use crate::model::AdditiveModel;

pub struct Quantile<'a> {
    targets: ResidualTargets<'a>,
    quantile: f64,
    /// Multiplies the reported loss.
    loss_factor: f64,
}

impl<'a> Quantile<'a> {
    pub fn new(input: LossInput<'a>, quantile: f64) -> Result<Self> {
        ensure!(0.0 < quantile && quantile < 1.0, "quantile must be in (0, 1), not {quantile}");
        let targets =
            ResidualTargets::new(input, |residuals| select_quantile(residuals, quantile))?;
        Ok(Self { targets, quantile, loss_factor: 1.0 })
    }

    pub fn new_absolute_error(input: LossInput<'a>) -> Result<Self> {
        Ok(Self { loss_factor: 2.0, ..Self::new(input, 0.5)? })
    }
}

impl Loss for Quantile<'_> {
    const HAS_CONSTANT_HESSIAN: bool = true;
    const LEAF_RENEWAL: Option<fn(&Self, &mut [LeafSample]) -> f64> = Some(|loss, samples| {
        select_quantile(&mut loss.targets.collect_residuals(samples), loss.quantile)
    });

    fn additive_model(&self) -> &AdditiveModel {
        &self.targets.model
    }

    /// An exact prediction has the subgradient 0, so that splits can separate it from both sides.
    #[inline]
    fn compute_newton_step(&self, row: usize, score: f64) -> (f64, f64) {
        let residual = self.targets.compute_residual(row, score);
        let (is_above, is_below) = (f64::from(residual > 0.0), f64::from(residual < 0.0));
        let gradient = self.quantile * is_above - (1.0 - self.quantile) * is_below;
        (gradient * self.targets.scale, 1.0)
    }

    #[inline]
    fn compute_loss(&self, row: usize, score: f64) -> f64 {
        let error = self.targets.compute_error(row, score) / self.targets.scale;
        (self.quantile * error).max((self.quantile - 1.0) * error)
    }

    fn unscale_loss(&self, loss: f64) -> f64 {
        loss * self.loss_factor * self.targets.scale
    }
}
