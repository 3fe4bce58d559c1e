//! The split criterion of a fitted model. `crate::criterion` holds the formulas.

use serde::{Deserialize, Serialize};

use super::tree::ScaleFactors;
use crate::data::OutputKind;

/// The impurity that splits minimize.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CriterionKind {
    #[serde(rename = "squared_error")]
    SquaredError,
    #[serde(rename = "absolute_error")]
    AbsoluteError,
    /// Half the Poisson deviance.
    #[serde(rename = "poisson")]
    Poisson,
    /// The sample standard deviation.
    #[serde(rename = "std")]
    Std,
    #[serde(rename = "gini")]
    Gini,
    /// In bits.
    #[serde(rename = "entropy")]
    Entropy,
    /// Entropy, with splits ranked by information gain divided by split information, as in C4.5.
    #[serde(rename = "gain_ratio")]
    GainRatio,
}

impl CriterionKind {
    pub fn supports_output(self, output_kind: OutputKind) -> bool {
        let has_classes = matches!(output_kind, OutputKind::Classes(_));
        match self {
            Self::SquaredError | Self::AbsoluteError | Self::Poisson | Self::Std => !has_classes,
            Self::Gini | Self::Entropy => output_kind != OutputKind::Value,
            Self::GainRatio => has_classes,
        }
    }

    /// Returns the factor that converts a tree's scaled impurities to the units of the target.
    pub fn impurity_scale(self, scales: ScaleFactors) -> f64 {
        match self {
            Self::SquaredError => scales.target * scales.target,
            Self::AbsoluteError
            | Self::Poisson
            | Self::Std
            | Self::Gini
            | Self::Entropy
            | Self::GainRatio => scales.target,
        }
    }
}
