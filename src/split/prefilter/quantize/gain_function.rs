//! The gain functions that the fast paths can bound, and the one that each criterion has.

use crate::criterion::{
    ClassImpurity, Entropy, GainRatio, Gini, MeanLoss, PoissonDevianceLoss, SquaredErrorLoss,
};

/// The contribution of one child and one statistic to the gain, given the child's weight `w`, its
/// centered sum `d` and the statistic's `mean` in the node.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum GainFunction {
    /// `d² / w`: squared error and Gini impurity.
    #[default]
    Quadratic,
    /// `(e + d) · ln((e + d) / e) − d`, where `e = mean · w`: Poisson deviance and entropy.
    Divergence { allows_zero: bool },
    /// `Divergence` with zeros allowed, divided by the split information.
    GainRatio,
    /// The sample standard deviation. Each output has two statistics: the residual `r`, and `r² / σ
    /// − σ`, whose entry in `means` is the node's standard deviation `σ`.
    StdDev,
}

/// A class impurity whose gain is a [`GainFunction`]. Implementing it enables both fast paths.
pub trait ClassGain: ClassImpurity {
    const GAIN_FUNCTION: GainFunction;
}

impl ClassGain for Gini {
    const GAIN_FUNCTION: GainFunction = GainFunction::Quadratic;
}

impl ClassGain for Entropy {
    const GAIN_FUNCTION: GainFunction = GainFunction::Divergence { allows_zero: true };
}

impl ClassGain for GainRatio {
    const GAIN_FUNCTION: GainFunction = GainFunction::GainRatio;
}

/// A loss whose gain is a [`GainFunction`]. Implementing it enables both fast paths.
pub trait MeanGain: MeanLoss {
    /// Returns `None` if the loss has parameters that the fast paths do not support.
    fn get_gain_function(self) -> Option<GainFunction>;
}

impl MeanGain for SquaredErrorLoss {
    /// Only boosting has L2 regularization, and its split finder uses no prefilter.
    #[inline]
    fn get_gain_function(self) -> Option<GainFunction> {
        (self.l2_regularization == 0.0).then_some(GainFunction::Quadratic)
    }
}

impl MeanGain for PoissonDevianceLoss {
    #[inline]
    fn get_gain_function(self) -> Option<GainFunction> {
        Some(GainFunction::Divergence { allows_zero: self.allows_zero })
    }
}
