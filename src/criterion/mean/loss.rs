//! Losses that are minimized by the mean, expressed through sufficient statistics.

use crate::model::compute_divergence;

/// The sufficient statistics of one output in one child.
#[derive(Clone, Copy, Default)]
pub struct OutputSums {
    /// The sum of `weight * (target - center)`, where `center` is the parent's mean.
    pub residual: f64,
    /// The sum of `weight * target`. Maintained only if [`MeanLoss::NEEDS_TARGETS`].
    pub target: f64,
}

pub trait MeanLoss: Copy {
    const NEEDS_TARGETS: bool;

    /// Returns the loss reduction, up to a constant, from predicting the child's own optimum
    /// instead of the parent's mean `center`.
    fn compute_gain(self, center: f64, weight: f64, sums: OutputSums) -> f64;

    /// Returns a row's loss per unit weight, or `None` if that is the squared residual.
    fn compute_row_loss(self, _center: f64, _target: f64) -> Option<f64> {
        None
    }

    /// Returns the factor applied to the mean of a leaf of this weight.
    fn compute_shrinkage(self, _weight: f64) -> f64 {
        1.0
    }
}

/// Squared error plus `l2_regularization` times the squared leaf value. With Hessians as weights
/// and Newton steps as targets, this gives the split gain of XGBoost and LightGBM.
#[derive(Clone, Copy)]
pub struct SquaredErrorLoss {
    pub l2_regularization: f64,
    /// Multiplies every leaf value.
    pub learning_rate: f64,
}

impl MeanLoss for SquaredErrorLoss {
    const NEEDS_TARGETS: bool = false;

    #[inline]
    fn compute_gain(self, center: f64, weight: f64, sums: OutputSums) -> f64 {
        let regularized_sum = sums.residual - center * self.l2_regularization;
        regularized_sum / (weight + self.l2_regularization) * regularized_sum
            - center * self.l2_regularization * center
    }

    #[inline]
    fn compute_shrinkage(self, weight: f64) -> f64 {
        if self.l2_regularization == 0.0 {
            self.learning_rate
        } else {
            self.learning_rate * weight / (weight + self.l2_regularization)
        }
    }
}

/// Half the Poisson deviance. On one-hot class indicators it equals the entropy in nats.
#[derive(Clone, Copy)]
pub struct PoissonDevianceLoss {
    /// Whether a leaf may predict zero.
    pub allows_zero: bool,
}

impl MeanLoss for PoissonDevianceLoss {
    const NEEDS_TARGETS: bool = true;

    #[inline]
    fn compute_gain(self, center: f64, weight: f64, sums: OutputSums) -> f64 {
        if sums.target <= 0.0 && !self.allows_zero {
            return f64::NEG_INFINITY;
        }
        compute_divergence(center * weight, sums.target, sums.residual)
    }

    fn compute_row_loss(self, center: f64, target: f64) -> Option<f64> {
        Some(compute_divergence(center, target, target - center))
    }
}
