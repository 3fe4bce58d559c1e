//! Link functions, which map an ensemble's scores to predictions.

use serde::{Deserialize, Serialize};

use crate::data::OutputKind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Link {
    #[serde(rename = "identity")]
    Identity,
    /// `max(score, 0)`, for a target that had no negative value in training.
    #[serde(rename = "non_negative")]
    NonNegative,
    /// The prediction is `exp(score)`.
    #[serde(rename = "log")]
    Log,
    /// Two classes, each scored by its log-odds. Trees contribute only to the second score.
    #[serde(rename = "logistic")]
    Logistic,
    #[serde(rename = "softmax")]
    Softmax,
    /// Calibrates probabilities: the softmax of `exponent · ln(probability + floor) + offset`.
    #[serde(rename = "power")]
    Power {
        #[serde(rename = "exponent")]
        exponent: f64,
        #[serde(rename = "floor")]
        floor: f64,
        #[serde(rename = "offsets")]
        offsets: Vec<f64>,
    },
}

impl Link {
    /// Whether this link is valid for `width` scores, summed from trees of `tree_output_kind`.
    pub(super) fn supports_output(&self, tree_output_kind: OutputKind, width: usize) -> bool {
        let has_scalar_leaves = tree_output_kind == OutputKind::Value;
        match self {
            Self::Identity | Self::NonNegative | Self::Log => width == 1 && has_scalar_leaves,
            Self::Logistic => width == 2 && has_scalar_leaves,
            Self::Softmax => has_scalar_leaves,
            Self::Power { exponent, floor, offsets } => {
                tree_output_kind == OutputKind::Classes(width)
                    && offsets.len() == width
                    && offsets.iter().chain([exponent, floor]).all(|value| value.is_finite())
                    && *floor > 0.0
            }
        }
    }

    /// The kind of prediction that `width` scores map to.
    pub(super) fn output_kind(&self, width: usize) -> OutputKind {
        match self {
            Self::Identity | Self::NonNegative | Self::Log => OutputKind::Value,
            Self::Logistic | Self::Softmax | Self::Power { .. } => OutputKind::Classes(width),
        }
    }

    /// Whether the link commutes with averaging over rows.
    pub fn is_linear(&self) -> bool {
        match self {
            Self::Identity => true,
            Self::NonNegative | Self::Log | Self::Logistic | Self::Softmax | Self::Power { .. } => {
                false
            }
        }
    }

    /// Sets the sums that no tree contributes to. `sums` holds one or more rows.
    #[inline]
    pub(super) fn fill_implied_sums(&self, sums: &mut [f64]) {
        match self {
            Self::Logistic => sums.chunks_mut(2).for_each(|pair| pair[0] = 0.0 - pair[1]),
            Self::Identity | Self::NonNegative | Self::Log | Self::Softmax | Self::Power { .. } => {
            }
        }
    }

    /// Converts one row's scores to its prediction.
    #[inline(always)]
    pub fn apply_inverse(&self, scores: &mut [f64]) {
        match self {
            Self::Identity => {}
            // Unlike `f64::max`, this keeps the NaN of a row without an out-of-bag prediction.
            Self::NonNegative => scores[0] = scores[0].clamp(0.0, f64::INFINITY),
            Self::Log => scores[0] = scores[0].exp(),
            Self::Logistic => scores.copy_from_slice(&compute_logistic(scores[1])),
            Self::Softmax => apply_softmax(scores),
            Self::Power { exponent, floor, offsets } => {
                for (score, offset) in scores.iter_mut().zip(offsets) {
                    *score = exponent * (*score + floor).ln() + offset;
                }
                apply_softmax(scores);
            }
        }
    }
}

/// Returns both class probabilities, each with full relative precision.
#[inline]
fn compute_logistic(log_odds: f64) -> [f64; 2] {
    let odds = (-log_odds.abs()).exp();
    let (likely, unlikely) = (1.0 / (1.0 + odds), odds / (1.0 + odds));
    if log_odds > 0.0 { [unlikely, likely] } else { [likely, unlikely] }
}

#[inline]
fn apply_softmax(scores: &mut [f64]) {
    let max_score = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    scores.iter_mut().for_each(|score| *score = (*score - max_score).exp());
    let total: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}
