//! Per-row losses, shared by inspection, pruning, tuning and boosting.

use serde::Deserialize;

use crate::data::{Target, floor_to_power_of_two};
use crate::error::{Result, ensure};

/// The lower bound on probabilities in [`RowLoss::Log`], which keeps the mean loss finite.
const MIN_PROBABILITY: f64 = f64::EPSILON;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum RowLoss {
    /// The squared error. For classes, it is the Brier score summed over classes.
    #[serde(rename = "squared")]
    Squared,
    #[serde(rename = "absolute")]
    Absolute,
    /// The pinball loss of this quantile.
    #[serde(rename = "pinball")]
    Pinball(f64),
    /// The Tweedie deviance of this power in `[1, 2]`: 1 is Poisson, and 2 is gamma.
    #[serde(rename = "deviance")]
    Deviance(f64),
    /// 1 if the first most probable class is not the label.
    #[serde(rename = "mistake")]
    ZeroOne,
    #[serde(rename = "log")]
    Log,
}

impl RowLoss {
    pub fn supports_target(self, target: Target) -> bool {
        let has_classes = matches!(target, Target::Classes { .. });
        match self {
            Self::Squared => true,
            Self::Absolute | Self::Pinball(_) | Self::Deviance(_) => !has_classes,
            Self::ZeroOne | Self::Log => has_classes,
        }
    }

    /// Returns the loss of a numeric `residual`; NaN for a loss that needs more than that.
    #[inline(always)]
    pub fn evaluate_residual(self, residual: f64) -> f64 {
        match self {
            Self::Squared => residual * residual,
            Self::Absolute => residual.abs(),
            Self::Pinball(quantile) => (quantile * residual).max((quantile - 1.0) * residual),
            Self::Deviance(_) | Self::ZeroOne | Self::Log => f64::NAN,
        }
    }

    /// Returns the loss of a numeric `prediction`; NaN for a loss that needs classes.
    #[inline(always)]
    fn evaluate_value(self, target: f64, prediction: f64) -> f64 {
        match self {
            Self::Deviance(power) => compute_deviance(target, prediction, power),
            _ => self.evaluate_residual(target - prediction),
        }
    }

    /// Returns the loss of class `probabilities`; NaN for a loss that needs a numeric target.
    /// A `label` past the end is a class that was absent from training.
    #[inline(always)]
    pub fn evaluate_probabilities(self, label: usize, probabilities: &[f64]) -> f64 {
        let label_probability = probabilities.get(label).copied().unwrap_or(0.0);
        match self {
            Self::Squared => {
                probabilities.iter().map(|p| p * p).sum::<f64>() - 2.0 * label_probability + 1.0
            }
            Self::Absolute | Self::Pinball(_) | Self::Deviance(_) => f64::NAN,
            Self::ZeroOne => {
                let outranks_label = |(class, &p): (usize, &f64)| {
                    (p > label_probability) | ((p == label_probability) & (class < label))
                };
                let classes = probabilities.iter().enumerate();
                classes.fold(false, |any, class| any | outranks_label(class)).into()
            }
            Self::Log => compute_log_loss(label_probability, MIN_PROBABILITY),
        }
    }
}

/// Returns the negative log-likelihood of the label, with its probability bounded from below.
#[inline(always)]
pub fn compute_log_loss(label_probability: f64, min_probability: f64) -> f64 {
    -label_probability.max(min_probability).ln()
}

/// Returns the Tweedie deviance, as a function of `target / mean` so that no term overflows.
fn compute_deviance(target: f64, mean: f64, power: f64) -> f64 {
    let ratio = target / mean;
    let unit_deviance = match power {
        1.0 => ratio * ratio.max(f64::MIN_POSITIVE).ln() - ratio + 1.0,
        2.0 => ratio - ratio.ln() - 1.0,
        _ => {
            (ratio.powf(2.0 - power) / (1.0 - power) + 1.0) / (2.0 - power) - ratio / (1.0 - power)
        }
    };
    2.0 * mean.powf(2.0 - power) * unit_deviance
}

/// A loss, with the target and weight of each evaluated row.
#[derive(Clone, Copy)]
pub struct LossEvaluator<'a> {
    pub target: Target<'a>,
    pub weights: &'a [f64],
    pub loss: RowLoss,
}

impl LossEvaluator<'_> {
    pub(crate) fn validate(&self, n_rows: usize) -> Result<()> {
        let Self { target, weights, loss } = *self;
        target.validate(n_rows)?;
        ensure!(weights.len() == n_rows, "there are {} weights for {n_rows} rows", weights.len());
        ensure!(
            loss.supports_target(target),
            "the loss {loss:?} does not support the output kind {:?}",
            target.output_kind()
        );
        Ok(())
    }

    /// Returns a power of two to divide losses by, so that their squares stay in range.
    pub(crate) fn compute_loss_scale(&self) -> f64 {
        let values = self.target.numeric_values().map_or(&[][..], |(values, _)| values);
        let spread = values.iter().map(|value| (value - values[0]).abs()).fold(0.0, f64::max);
        let max_loss = self.loss.evaluate_value(2.0 * spread, spread);
        if max_loss.is_normal() { floor_to_power_of_two(max_loss) } else { 1.0 }
    }

    /// Returns the unweighted loss of the row at `position`, averaged over outputs.
    #[inline(always)]
    pub(crate) fn compute_row_loss(&self, position: usize, prediction: &[f64]) -> f64 {
        match self.target {
            Target::Values(values) => self.loss.evaluate_value(values[position], prediction[0]),
            Target::Vectors { values, width, n_outputs } => {
                let pairs = values[position * width..][..width].iter().zip(prediction);
                let losses =
                    pairs.map(|(value, predicted)| self.loss.evaluate_residual(value - predicted));
                losses.sum::<f64>() / n_outputs as f64
            }
            Target::Classes { labels, .. } => {
                self.loss.evaluate_probabilities(labels[position] as usize, prediction)
            }
        }
    }
}
