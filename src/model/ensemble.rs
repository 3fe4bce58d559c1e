//! A sequence of trees with the same features and output kind.

use std::sync::Arc;

use super::aggregation::{Aggregation, TreeWeight};
use super::criterion_kind::CriterionKind;
use super::top_levels::{TopLevelCache, TopLevels};
use super::tree::Tree;
use crate::data::{KeyEncoding, MAX_CLASSES, MAX_FEATURES, OutputKind};
use crate::error::{Error, Result, ensure};

pub const MAX_TREES: usize = 1_000_000;

/// Trees, and the [`Aggregation`] that combines their leaves into a prediction.
#[derive(Clone, Debug, PartialEq)]
pub struct TreeEnsemble {
    trees: Vec<Arc<Tree>>,
    key_encodings: Arc<[KeyEncoding]>,
    criterion: CriterionKind,
    n_nodes: usize,
    aggregation: Aggregation,
    top_levels: TopLevelCache,
}

impl TreeEnsemble {
    /// Creates an ensemble that predicts the mean of `trees`.
    pub fn new(
        trees: Vec<Arc<Tree>>,
        key_encodings: Arc<[KeyEncoding]>,
        criterion: CriterionKind,
    ) -> Result<Self> {
        ensure!(
            (1..=MAX_TREES).contains(&trees.len()),
            "an ensemble must have 1 to {MAX_TREES} trees, not {}",
            trees.len()
        );
        ensure!(
            (1..=MAX_FEATURES).contains(&key_encodings.len()),
            "an ensemble must have 1 to {MAX_FEATURES} features, not {}",
            key_encodings.len()
        );
        let output_kind = trees[0].output_kind();
        ensure!(
            (1..=MAX_CLASSES).contains(&output_kind.width()),
            "an ensemble must have 1 to {MAX_CLASSES} outputs, not {}",
            output_kind.width()
        );
        ensure!(
            criterion.supports_output(output_kind),
            "criterion {criterion:?} does not support the output kind {output_kind:?}"
        );
        let is_consistent = |tree: &Arc<Tree>| {
            tree.output_kind() == output_kind && tree.n_features() == key_encodings.len()
        };
        ensure!(
            trees.iter().all(is_consistent),
            "the trees have different feature counts or output kinds"
        );
        let n_nodes = trees.iter().map(|tree| tree.nodes().len()).sum();
        Ok(Self {
            trees,
            key_encodings,
            criterion,
            n_nodes,
            aggregation: Aggregation::Mean,
            top_levels: TopLevelCache::default(),
        })
    }

    /// Builds the ensemble whose round `i` has tree `i` of each of `forests`. It has as many rounds
    /// as the smallest forest has trees.
    pub fn interleave_forests(forests: &[&Self], aggregation: Aggregation) -> Result<Self> {
        let trees_per_round = aggregation.tree_weights().len();
        ensure!(
            !forests.is_empty() && forests.len() == trees_per_round,
            "the aggregation needs {trees_per_round} forests, not {}",
            forests.len()
        );
        forests.iter().try_for_each(|forest| forest.check_mean_aggregation("aggregate"))?;
        let n_rounds = forests.iter().map(|forest| forest.trees.len()).min().unwrap_or(0);
        let trees = (0..n_rounds)
            .flat_map(|round| forests.iter().map(move |forest| Arc::clone(&forest.trees[round])));
        let Self { key_encodings, criterion, .. } = forests[0];
        Self::new(trees.collect(), Arc::clone(key_encodings), *criterion)?
            .with_aggregation(aggregation)
    }

    /// Replaces the aggregation, which must be consistent with the trees.
    pub fn with_aggregation(self, aggregation: Aggregation) -> Result<Self> {
        aggregation.validate(self.trees.len(), self.trees[0].output_kind())?;
        Ok(Self { aggregation, ..self })
    }

    #[inline(always)]
    pub fn aggregation(&self) -> &Aggregation {
        &self.aggregation
    }

    /// Returns an error unless this ensemble is the mean of its trees. Operations that build a new
    /// ensemble from the trees call it, since they would drop any other aggregation.
    pub fn check_mean_aggregation(&self, operation: &str) -> Result<()> {
        let description = match self.aggregation {
            Aggregation::Mean => return Ok(()),
            Aggregation::WeightedMean(_) => "a corrected or calibrated forest",
            Aggregation::Sum(_) => "a boosted model",
        };
        Err(Error::Invalid(format!(
            "cannot {operation} {description}: its prediction is not the mean of its trees"
        )))
    }

    /// The number of consecutive trees that share a bag.
    #[inline(always)]
    pub fn trees_per_round(&self) -> usize {
        self.aggregation.tree_weights().len()
    }

    pub fn n_rounds(&self) -> usize {
        self.trees.len() / self.trees_per_round()
    }

    /// The output offset and weight of tree `index`.
    #[inline(always)]
    pub fn tree_weight(&self, index: usize) -> TreeWeight {
        self.aggregation.tree_weight(index)
    }

    /// Converts one row's sums over `n_trees` trees to its prediction; NaN for a mean of no trees.
    #[inline(always)]
    pub fn finalize_prediction(&self, sums: &mut [f64], n_trees: usize) {
        self.aggregation.finalize_prediction(sums, n_trees);
    }

    /// Returns an ensemble of only tree `index`, with its raw leaf values. It shares the tree's
    /// memory.
    pub fn select_tree(&self, index: usize) -> Result<Self> {
        let tree = self.trees.get(index).cloned();
        ensure!(
            tree.is_some(),
            "tree index {index} is out of range for {} trees",
            self.trees.len()
        );
        Self::new(Vec::from_iter(tree), Arc::clone(&self.key_encodings), self.criterion)
    }

    /// Returns the forest of these trees followed by those of `other`.
    pub fn concatenate(&self, other: &Self) -> Result<Self> {
        self.check_mean_aggregation("concatenate")?;
        other.check_mean_aggregation("concatenate")?;
        ensure!(self.criterion == other.criterion, "the forests have different criteria");
        ensure!(
            self.key_encodings == other.key_encodings,
            "the forests have different feature encodings"
        );
        Self::new(
            [self.trees(), other.trees()].concat(),
            Arc::clone(&self.key_encodings),
            self.criterion,
        )
    }

    pub fn trees(&self) -> &[Arc<Tree>] {
        &self.trees
    }

    /// Returns a copy of each tree's top levels, unless the trees are small.
    pub fn get_top_levels(&self) -> Option<&[TopLevels]> {
        self.top_levels.get_or_build(&self.trees, self.n_nodes)
    }

    pub fn key_encodings(&self) -> &[KeyEncoding] {
        &self.key_encodings
    }

    pub fn criterion(&self) -> CriterionKind {
        self.criterion
    }

    /// The kind of the ensemble's prediction. For a boosted classifier, it differs from that of a
    /// tree.
    pub fn output_kind(&self) -> OutputKind {
        self.aggregation.output_kind(self.trees[0].output_kind())
    }

    /// The number of values in one row's prediction.
    pub fn output_width(&self) -> usize {
        self.output_kind().width()
    }

    pub fn n_nodes(&self) -> usize {
        self.n_nodes
    }
}
