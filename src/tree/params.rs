//! The hyperparameters of a tree, and their validation.

use serde::Deserialize;

use crate::data::{KeyEncoding, Target};
use crate::error::{Result, ensure};
use crate::model::CriterionKind;

/// How the thresholds of a feature are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum SplitStrategy {
    /// The best threshold. Categories are split in an order that is fixed per tree.
    #[serde(rename = "best")]
    Best,
    /// The best threshold, and the best subset of categories in each node.
    #[serde(rename = "subsets")]
    BestWithCategorySets,
    /// One random threshold, as in extra trees.
    #[serde(rename = "random")]
    Random,
}

/// Tree hyperparameters. Weights and gains are in unscaled units.
#[derive(Clone, Debug)]
pub struct TreeParams {
    pub criterion: CriterionKind,
    pub splitter: SplitStrategy,
    /// The number of features sampled per node. More are sampled while all are constant in the
    /// node.
    pub max_features: usize,
    /// Whether features keep their index order when all are sampled, so that ties go to the first.
    pub features_in_order: bool,
    pub max_depth: Option<usize>,
    /// If set, the tree is grown best-first until it has this many leaves.
    pub max_leaf_nodes: Option<usize>,
    /// Counts distinct rows, as does `min_samples_leaf`.
    pub min_samples_split: usize,
    pub min_samples_leaf: usize,
    pub min_leaf_weight: f64,
    /// The minimum leaf weight as a fraction of the bag's weight.
    pub min_weight_fraction_leaf: f64,
    /// The minimum decrease in weight times impurity.
    pub min_gain: f64,
    /// The minimum of that decrease divided by the bag's weight.
    pub min_impurity_decrease: f64,
    /// By feature: 1 (increasing), -1 (decreasing) or 0. May be empty.
    pub monotonic_constraints: Vec<i8>,
    /// For squared error only: the penalty on squared leaf values, and the factor applied to them.
    pub l2_regularization: f64,
    pub learning_rate: f64,
    /// Whether large subtrees are grown in parallel. This changes the random draws, but the result
    /// does not depend on the thread count.
    pub parallel_subtrees: bool,
}

impl TreeParams {
    /// Returns the parameters of a fully grown tree.
    pub fn unlimited(criterion: CriterionKind, max_features: usize) -> Self {
        Self {
            criterion,
            splitter: SplitStrategy::Best,
            max_features,
            features_in_order: false,
            max_depth: None,
            max_leaf_nodes: None,
            min_samples_split: 2,
            min_samples_leaf: 1,
            min_leaf_weight: 0.0,
            min_weight_fraction_leaf: 0.0,
            min_gain: 0.0,
            min_impurity_decrease: 0.0,
            monotonic_constraints: Vec::new(),
            l2_regularization: 0.0,
            learning_rate: 1.0,
            parallel_subtrees: false,
        }
    }

    pub(super) fn validate(&self, key_encodings: &[KeyEncoding], target: Target) -> Result<()> {
        ensure!(self.max_features >= 1, "max_features must be at least 1, got 0");
        ensure!(self.min_samples_leaf >= 1, "min_samples_leaf must be at least 1, got 0");
        ensure!(
            self.criterion.supports_output(target.output_kind()),
            "criterion {:?} does not support this type of target",
            self.criterion
        );
        let supports_l2 = self.criterion == CriterionKind::SquaredError;
        let is_l2_valid = self.l2_regularization == 0.0
            || (supports_l2 && self.l2_regularization.is_normal() && self.l2_regularization > 0.0);
        ensure!(
            is_l2_valid,
            "l2_regularization must be 0, or positive with squared error; got {}",
            self.l2_regularization
        );
        if self.monotonic_constraints.is_empty() {
            return Ok(());
        }
        ensure!(
            self.monotonic_constraints.len() == key_encodings.len(),
            "monotonic_cst has {} values, but there are {} features",
            self.monotonic_constraints.len(),
            key_encodings.len()
        );
        ensure!(
            matches!(target, Target::Values(_) | Target::Classes { n_classes: ..=2, .. }),
            "monotonic_cst needs one numeric target or two classes"
        );
        let is_valid_constraint = |(&direction, encoding): (&i8, &KeyEncoding)| {
            direction == 0 || !matches!(encoding, KeyEncoding::Categorical { .. })
        };
        ensure!(
            self.monotonic_constraints.iter().zip(key_encodings).all(is_valid_constraint),
            "monotonic_cst must be 0 for unordered categorical features"
        );
        Ok(())
    }

    pub(super) fn allows_split(&self, row_count: usize, depth: usize) -> bool {
        row_count >= self.min_samples_split
            && row_count / 2 >= self.min_samples_leaf
            && self.max_depth.is_none_or(|max_depth| depth < max_depth)
    }
}
