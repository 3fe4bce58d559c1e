//! The input of bagging and boosting.

use crate::data::{RankedMatrix, SampleWeights, Target};
use crate::sampling::BagSampler;

/// The training data of an ensemble, and the sampler of its bags.
#[derive(Clone, Copy)]
pub struct Dataset<'a> {
    pub ranked_matrix: &'a RankedMatrix<'a>,
    pub target: Target<'a>,
    pub weights: &'a SampleWeights,
    pub sampler: &'a BagSampler,
}
