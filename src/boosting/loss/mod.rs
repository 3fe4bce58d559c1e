//! The losses that boosting minimizes. `docs/development/add-loss.md` explains how to add one.

mod block;
mod gamma;
mod huber;
mod input;
mod log_link;
mod log_loss;
mod poisson;
mod quantile;
mod residuals;
mod squared_error;
mod tweedie;

use serde::Deserialize;

pub use self::block::{BlockLoss, BlockOutput};
use self::gamma::Gamma;
use self::huber::Huber;
pub use self::input::LossInput;
use self::log_loss::LogLoss;
use self::poisson::Poisson;
use self::quantile::Quantile;
use self::squared_error::SquaredError;
use self::tweedie::Tweedie;
use crate::error::Result;
use crate::model::AdditiveModel;

/// The `loss` parameter, with the loss's own parameter if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossKind {
    SquaredError,
    AbsoluteError,
    /// The residual at which the loss becomes linear.
    Huber(f64),
    Quantile(f64),
    Poisson,
    Gamma,
    /// The variance power.
    Tweedie(f64),
    LogLoss,
}

impl LossKind {
    pub fn build_loss<'a>(self, input: LossInput<'a>) -> Result<Box<dyn BlockLoss + 'a>> {
        Ok(match self {
            Self::SquaredError => Box::new(SquaredError::new(input)?),
            Self::AbsoluteError => Box::new(Quantile::new_absolute_error(input)?),
            Self::Huber(delta) => Box::new(Huber::new(input, delta)?),
            Self::Quantile(quantile) => Box::new(Quantile::new(input, quantile)?),
            Self::Poisson => Box::new(Poisson::new(input)?),
            Self::Gamma => Box::new(Gamma::new(input)?),
            Self::Tweedie(power) => Box::new(Tweedie::new(input, power)?),
            Self::LogLoss => Box::new(LogLoss::new(input)?),
        })
    }
}

/// A loss of one score, bound to the training targets. Rows are unweighted here: the boosting
/// loop applies the sample weights.
pub trait Loss: Sync {
    /// Whether every Hessian is 1. The trees' weights are then the sample weights.
    const HAS_CONSTANT_HESSIAN: bool;

    /// Computes a leaf's value, before the learning rate, from its in-bag rows. It is for losses
    /// such as the absolute error, whose optimal leaf value is not the Newton step.
    const LEAF_RENEWAL: Option<fn(&Self, &mut [LeafSample]) -> f64> = None;

    /// The trees of a round, the base scores and the link of the fitted model.
    fn additive_model(&self) -> &AdditiveModel;

    /// Converts a row's score to the one that the next two methods receive.
    #[inline]
    fn transform_score(&self, score: f64) -> f64 {
        score
    }

    /// Returns `(-gradient / hessian, hessian)` with respect to the score. The step must be finite
    /// and the Hessian positive.
    fn compute_newton_step(&self, row: usize, score: f64) -> (f64, f64);

    /// Returns one row's non-negative loss. It may be scaled to avoid overflow.
    fn compute_loss(&self, row: usize, score: f64) -> f64;

    /// Reverses the scaling of [`Loss::compute_loss`], for the reported loss curves.
    fn unscale_loss(&self, loss: f64) -> f64 {
        loss
    }
}

/// An in-bag row of a leaf, for [`Loss::LEAF_RENEWAL`].
#[derive(Clone, Copy, Debug)]
pub struct LeafSample {
    pub row: usize,
    /// The row's sample weight times its multiplicity in the bag.
    pub weight: f64,
    /// The row's score for the tree's output, before this round. It includes the offset.
    pub score: f64,
}
