//! Competing and surrogate splits, as reported by R's rpart, and the best split on each feature.
//!
//! The Python bindings call [`PerFeatureSearch`] for a decision tree's summary and for
//! `best_splits`. A competing split is found by growing a depth-1 tree on one feature.

mod agreement;
mod leaf_assignment;

use std::cmp::Ordering;
use std::sync::Mutex;

use self::leaf_assignment::{AssignedRow, LeafAssignment};
use crate::data::{MISSING_KEY, OrderedKey, RankedMatrix, SampleWeights, Target, partition_stable};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::model::{CriterionKind, NodeStatistics, Tree};
use crate::sampling::Bag;
use crate::tree::{GrowerWorkspace, SplitStrategy, TreeGrower, TreeParams};

/// Both limits are the defaults of R's rpart.
const MAX_COMPETITORS: usize = 4;
const MAX_SURROGATES: usize = 5;
/// Differences below this fraction of a node's weight or cost are treated as rounding error.
const RELATIVE_TOLERANCE: f64 = 1e-12;

/// A competing or surrogate split of one node.
#[derive(Clone, Debug, Default)]
pub struct AlternativeSplit {
    pub node: usize,
    pub feature: usize,
    /// For a competitor, the impurity after the split or the gain ratio. For a surrogate, the
    /// agreement.
    pub score: f64,
    /// For a competitor, the decrease in weight times impurity. For a surrogate, the adjusted
    /// agreement: the fraction of the majority rule's errors that it avoids.
    pub gain: f64,
    pub threshold: f64,
    /// Whether values above the threshold go left.
    pub is_reversed: bool,
    pub missing_goes_right: bool,
    /// For a categorical feature, `key << 1 | goes_right` for each category in the node.
    pub categories: Vec<u32>,
}

/// Searches for splits on one feature at a time.
pub struct PerFeatureSearch<'a> {
    ranked_matrix: &'a RankedMatrix<'a>,
    target: Target<'a>,
    weights: &'a SampleWeights,
    params: TreeParams,
}

impl<'a> PerFeatureSearch<'a> {
    pub fn new(
        ranked_matrix: &'a RankedMatrix,
        target: Target<'a>,
        weights: &'a SampleWeights,
        params: &TreeParams,
    ) -> Self {
        let mut search = Self { ranked_matrix, target, weights, params: params.clone() };
        let compute_total_weight = || {
            search.collect_weighted_rows().iter().map(|&row| search.row_weight(row)).sum::<f64>()
        };
        let fraction = params.min_weight_fraction_leaf;
        search.params = TreeParams {
            splitter: SplitStrategy::BestWithCategorySets,
            max_depth: Some(1),
            min_samples_leaf: params.min_samples_leaf,
            min_leaf_weight: if fraction > 0.0 {
                fraction * compute_total_weight() * weights.scale
            } else {
                0.0
            },
            monotonic_constraints: params.monotonic_constraints.clone(),
            ..TreeParams::unlimited(params.criterion, 1)
        };
        search
    }

    /// Returns the best root split on each feature that has one, best first.
    pub fn find_best_splits(&self, executor: &Executor) -> Result<Vec<AlternativeSplit>> {
        let grower = TreeGrower::new(self.ranked_matrix, self.target, self.weights, &self.params)?;
        let (bag, n_features) =
            (build_unit_bag(self.collect_weighted_rows()), self.ranked_matrix.key_encodings.len());
        let search = |workspace: &mut GrowerWorkspace, feature| {
            self.find_best_split(&grower, &bag, feature, workspace, executor)
        };
        let splits = executor.map_parallel(
            0..n_features,
            bag.rows.len() * n_features * 20,
            GrowerWorkspace::default,
            search,
        )?;
        let mut splits: Vec<_> = splits.into_iter().flatten().collect();
        splits.sort_by(|a, b| self.compare_splits(a, b));
        Ok(splits)
    }

    /// Returns the competitors and the surrogates of each split of `tree`, best first within a
    /// node. `tree` must have been grown on the same rows.
    pub fn find_alternative_splits(
        &self,
        tree: &Tree,
        executor: &Executor,
    ) -> Result<[Vec<AlternativeSplit>; 2]> {
        let n_features = self.ranked_matrix.key_encodings.len();
        ensure!(
            tree.n_features() == n_features,
            "the tree has {} features, but the data has {n_features}",
            tree.n_features()
        );
        let grower = TreeGrower::new(self.ranked_matrix, self.target, self.weights, &self.params)?;
        let assignment = LeafAssignment::new(self, tree, executor)?;
        let splits = Mutex::new([0, 1].map(|_| vec![Vec::new(); tree.nodes().len()]));
        let search = |workspace: &mut GrowerWorkspace, feature| {
            let [competitors, surrogates] =
                self.search_feature(tree, &assignment, feature, &grower, workspace, executor)?;
            let mut splits = splits.lock().expect("no code panics while it holds the lock");
            insert_top_splits(&mut splits[0], competitors, MAX_COMPETITORS, |a, b| {
                self.compare_splits(a, b)
            });
            insert_top_splits(&mut splits[1], surrogates, MAX_SURROGATES, |a, b| {
                b.score.total_cmp(&a.score)
            });
            Ok(())
        };
        let cost = (assignment.rows.len() * n_features).saturating_mul(tree.depth() * 5);
        executor.map_parallel(0..n_features, cost, GrowerWorkspace::default, search)?;
        let splits = splits.into_inner().expect("no code panics while it holds the lock");
        Ok(splits.map(|by_node| by_node.into_iter().flatten().collect()))
    }

    /// Returns the competitor and the surrogate on `feature` in each node. Rows are sorted once and
    /// then partitioned stably.
    fn search_feature(
        &self,
        tree: &Tree,
        assignment: &LeafAssignment,
        feature: usize,
        grower: &TreeGrower,
        workspace: &mut GrowerWorkspace,
        executor: &Executor,
    ) -> Result<[Vec<AlternativeSplit>; 2]> {
        let mut rows = assignment.rows.clone();
        rows.iter_mut().for_each(|assigned| assigned.key = self.get_key(assigned.row, feature));
        executor.check_cancelled()?;
        rows.sort_unstable_by_key(|assigned| assigned.key);
        let mut partition_scratch = vec![AssignedRow::default(); rows.len()];
        let (mut competitors, mut surrogates) = (Vec::new(), Vec::new());
        let mut stack = vec![(0, &mut rows[..])];
        while let Some((index, rows)) = stack.pop() {
            executor.check_cancelled()?;
            let node = tree.nodes()[index];
            if node.is_leaf() || rows.is_empty() {
                continue;
            }
            let first_right_leaf = assignment.first_leaf_orders[node.left_child() + 1];
            if feature != node.feature() {
                let mut row_indices: Vec<_> = rows.iter().map(|assigned| assigned.row).collect();
                row_indices.sort_unstable();
                let bag = build_unit_bag(row_indices);
                let competitor =
                    self.find_best_split(grower, &bag, feature, workspace, executor)?;
                let is_non_missing = |assigned: &AssignedRow| {
                    self.get_key(assigned.row, node.feature()) != MISSING_KEY
                };
                let non_missing_rows: Option<Vec<_>> = assignment.has_missing[index]
                    .then(|| rows.iter().copied().filter(is_non_missing).collect());
                let surrogate = self.find_surrogate_split(
                    non_missing_rows.as_deref().unwrap_or(rows),
                    first_right_leaf,
                    feature,
                );
                competitors
                    .extend(competitor.map(|split| AlternativeSplit { node: index, ..split }));
                surrogates.extend(surrogate.map(|split| AlternativeSplit { node: index, ..split }));
            }
            let n_left = partition_stable(rows, &mut partition_scratch, |assigned| {
                assigned.leaf_order < first_right_leaf
            });
            let (left, right) = rows.split_at_mut(n_left);
            stack.extend([(node.left_child(), left), (node.left_child() + 1, right)]);
        }
        Ok([competitors, surrogates])
    }

    fn find_best_split(
        &self,
        grower: &TreeGrower,
        bag: &Bag,
        feature: usize,
        workspace: &mut GrowerWorkspace,
        executor: &Executor,
    ) -> Result<Option<AlternativeSplit>> {
        let stump = grower.grow_on_feature(bag, feature, workspace, executor)?;
        let (root, scales) = (stump.nodes()[0], stump.parts().scales);
        if root.is_leaf() {
            return Ok(None);
        }
        let NodeStatistics { weights, impurities, .. } =
            NodeStatistics::new(&stump, self.params.criterion);
        let weight_fractions = [weights[1] / weights[0], weights[2] / weights[0]];
        let child_impurity =
            weight_fractions[0] * impurities[1] + weight_fractions[1] * impurities[2];
        let (impurity_decrease, impurity_scale) =
            (impurities[0] - child_impurity, self.params.criterion.impurity_scale(scales));
        let compute_split_information =
            || -weight_fractions.iter().map(|fraction| fraction * fraction.log2()).sum::<f64>();
        let is_gain_ratio = self.params.criterion == CriterionKind::GainRatio;
        Ok(Some(AlternativeSplit {
            feature,
            score: if is_gain_ratio {
                impurity_decrease / compute_split_information()
            } else {
                child_impurity * impurity_scale
            },
            gain: impurity_decrease * impurity_scale * weights[0] * scales.weight,
            threshold: self.ranked_matrix.key_encodings[feature].decode_threshold(root.payload()),
            missing_goes_right: root.missing_goes_right(),
            categories: stump.parts().category_sets.get_set(root).unwrap_or_default().to_vec(),
            ..AlternativeSplit::default()
        }))
    }

    fn compare_splits(&self, a: &AlternativeSplit, b: &AlternativeSplit) -> Ordering {
        let order = a.score.total_cmp(&b.score);
        if self.params.criterion == CriterionKind::GainRatio { order.reverse() } else { order }
    }

    fn collect_weighted_rows(&self) -> Vec<u32> {
        let collect_all_rows = || (0..self.ranked_matrix.matrix.n_rows() as u32).collect();
        self.weights.positive_rows.clone().unwrap_or_else(collect_all_rows)
    }

    fn get_key(&self, row: u32, feature: usize) -> OrderedKey {
        self.ranked_matrix.matrix.get_key(
            self.ranked_matrix.key_encodings[feature],
            row as usize,
            feature,
        )
    }

    fn row_weight(&self, row: u32) -> f64 {
        self.weights.scaled.as_ref().map_or(1.0, |weights| weights[row as usize])
    }
}

/// Inserts `splits` into each node's sorted list of at most `max_count`. Ties go to the lower
/// feature.
fn insert_top_splits(
    by_node: &mut [Vec<AlternativeSplit>],
    splits: Vec<AlternativeSplit>,
    max_count: usize,
    compare: impl Fn(&AlternativeSplit, &AlternativeSplit) -> Ordering,
) {
    for split in splits {
        let top_splits = &mut by_node[split.node];
        let compare_to_new = |other: &AlternativeSplit| {
            compare(other, &split).then(other.feature.cmp(&split.feature))
        };
        let index = top_splits.partition_point(|other| compare_to_new(other).is_lt());
        if index < max_count {
            top_splits.truncate(max_count - 1);
            top_splits.insert(index, split);
        }
    }
}

fn build_unit_bag(rows: Vec<u32>) -> Bag {
    Bag { counts: vec![1; rows.len()], rows }
}
