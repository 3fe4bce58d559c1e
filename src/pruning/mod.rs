//! Minimal cost-complexity pruning: finds the subtree that minimizes `risk + alpha · leaves`.
//!
//! A node's risk is its fraction of the root's weight times its unscaled impurity.

mod validation;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use serde::Deserialize;

pub use self::validation::compute_pruned_losses;
use crate::data::{KeyEncoding, OrderedKey, OutputKind};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::model::{
    CategorySets, CriterionKind, LeafStatistics, Node, NodeStatistics, Tree, TreeEnsemble,
    TreeParts, compute_error_rates, compute_node_predictions,
};

/// A smaller relative decrease in risk is treated as rounding error.
const RELATIVE_TOLERANCE: f64 = 1e-12;

/// The measure of a leaf's risk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum PruningRisk {
    #[serde(rename = "impurity")]
    Impurity,
    /// The weighted misclassification rate.
    #[serde(rename = "misclassification")]
    Misclassification,
}

/// One subtree of the pruning path. It is optimal from `alpha` up to the next step's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PruningStep {
    pub alpha: f64,
    pub risk: f64,
    pub n_splits: usize,
}

/// Splits that are pruned together, and the risk that this adds.
struct WeakestLink {
    risk_increase: f64,
    n_splits: usize,
}

impl WeakestLink {
    fn alpha(&self) -> f64 {
        self.risk_increase / self.n_splits as f64
    }
}

impl Ord for WeakestLink {
    fn cmp(&self, other: &Self) -> Ordering {
        self.alpha().total_cmp(&other.alpha())
    }
}

impl PartialOrd for WeakestLink {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for WeakestLink {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for WeakestLink {}

/// The pruning path of one tree.
pub struct CostComplexityPruner<'a> {
    tree: &'a Tree,
    statistics: NodeStatistics,
    /// For each node, the minimum `alpha` at which it is no longer split; 0 for a leaf.
    pub alphas: Vec<f64>,
    /// The nested subtrees, from the full tree to the root alone.
    pub path: Vec<PruningStep>,
}

impl<'a> CostComplexityPruner<'a> {
    pub fn new(tree: &'a Tree, criterion: CriterionKind, risk: PruningRisk) -> Result<Self> {
        let (nodes, statistics) = (tree.nodes(), NodeStatistics::new(tree, criterion));
        let weights = &statistics.weights;
        let (mut risks, risk_scale) = match risk {
            PruningRisk::Impurity => {
                (statistics.impurities.clone(), criterion.impurity_scale(tree.parts().scales))
            }
            PruningRisk::Misclassification => {
                let has_classes = matches!(tree.output_kind(), OutputKind::Classes(_));
                ensure!(has_classes, "pruning by misclassification needs one output of classes");
                (compute_error_rates(tree, weights), 1.0)
            }
        };
        risks
            .iter_mut()
            .zip(weights)
            .for_each(|(risk, node_weight)| *risk *= node_weight / weights[0]);
        // `risk_scale` may be infinite, and zero times infinity is NaN.
        let unscale = |risk: f64| if risk > 0.0 { risk * risk_scale } else { 0.0 };

        // For each subtree, a max-heap of its links by alpha. A node absorbs each descendant link
        // whose alpha is at least its own.
        let mut links: Vec<BinaryHeap<WeakestLink>> =
            nodes.iter().map(|_| BinaryHeap::new()).collect();
        let mut alphas = vec![0.0; nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev().filter(|(_, node)| !node.is_leaf()) {
            let left = node.left_child();
            let mut descendants = std::mem::take(&mut links[left]);
            descendants.append(&mut std::mem::take(&mut links[left + 1]));
            let decrease = risks[index] - risks[left] - risks[left + 1];
            let is_rounding_error = decrease.abs() <= RELATIVE_TOLERANCE * risks[index];
            let mut link = WeakestLink {
                risk_increase: if is_rounding_error { 0.0 } else { decrease },
                n_splits: 1,
            };
            while let Some(descendant) = descendants.peek()
                && descendant.alpha() >= link.alpha() * (1.0 - RELATIVE_TOLERANCE)
            {
                link = WeakestLink {
                    risk_increase: link.risk_increase + descendant.risk_increase,
                    n_splits: link.n_splits + descendant.n_splits,
                };
                descendants.pop();
            }
            alphas[index] = unscale(link.alpha());
            descendants.push(link);
            links[index] = descendants;
        }
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.is_leaf()) {
            for child in [node.left_child(), node.left_child() + 1] {
                alphas[child] = alphas[child].min(alphas[index]);
            }
        }

        let leaves = nodes.iter().zip(&risks).filter(|(node, _)| node.is_leaf());
        let (mut risk, mut n_splits) = (leaves.map(|(_, risk)| risk).sum::<f64>(), nodes.len() / 2);
        let mut path = vec![PruningStep { alpha: 0.0, risk: unscale(risk), n_splits }];
        for link in std::mem::take(&mut links[0]).into_sorted_vec() {
            (risk, n_splits) = (risk + link.risk_increase, n_splits - link.n_splits);
            path.push(PruningStep { alpha: unscale(link.alpha()), risk: unscale(risk), n_splits });
        }
        Ok(Self { tree, statistics, alphas, path })
    }

    /// Builds the smallest subtree that is optimal at `alpha`.
    pub fn build_subtree(&self, alpha: f64, key_encodings: &[KeyEncoding]) -> Result<Tree> {
        let (tree, original) = (self.tree, self.tree.parts());
        let NodeStatistics { row_counts, weights, impurities } = &self.statistics;
        let has_classes = matches!(tree.output_kind(), OutputKind::Classes(_));
        let predictions =
            if has_classes { Vec::new() } else { compute_node_predictions(tree, weights) };
        let width = tree.output_kind().width();
        let is_split = |index: usize| self.alphas[index] > alpha;

        // Nodes keep their order, so siblings stay adjacent.
        let mut is_kept = vec![false; original.nodes.len()];
        let (mut new_indices, mut n_kept) = (vec![0; original.nodes.len()], 0);
        is_kept[0] = true;
        for (index, node) in original.nodes.iter().enumerate() {
            new_indices[index] = n_kept;
            n_kept += u32::from(is_kept[index]);
            if is_split(index) {
                is_kept[node.left_child()..][..2].fill(true);
            }
        }

        let (mut nodes, mut entries, mut leaves) =
            (Vec::new(), Vec::new(), LeafStatistics::default());
        let (mut sets, mut is_used) = (Vec::new(), vec![false; key_encodings.len()]);
        for (index, &node) in original.nodes.iter().enumerate().filter(|&(index, _)| is_kept[index])
        {
            if is_split(index) {
                let threshold =
                    original.category_sets.get_set(node).map_or(node.payload(), |set| {
                        sets.push(set.to_vec());
                        sets.len() as OrderedKey
                    });
                let (feature, left) = (node.feature(), new_indices[node.left_child()]);
                nodes.push(Node::new_split(
                    feature as u32,
                    threshold,
                    node.missing_goes_right(),
                    left,
                ));
                is_used[feature] = true;
                continue;
            }
            let new_index = new_indices[index];
            nodes.push(match tree.output_kind() {
                OutputKind::Value => Node::new_value_leaf(
                    new_index,
                    self.clamp_to_leaf_range(index, predictions[index]),
                ),
                OutputKind::Vector(_) => {
                    let outputs = predictions[index * width..][..width].iter().copied();
                    Node::new_vector_leaf(new_index, outputs, &mut entries)
                }
                OutputKind::Classes(_) => Node::new_probability_leaf(
                    new_index,
                    self.compute_class_probabilities(index),
                    &mut entries,
                ),
            });
            leaves.row_counts.push(row_counts[index] as u32);
            leaves.weights.push(weights[index]);
            leaves.impurities.extend((!has_classes).then_some(impurities[index]));
        }
        let kept_statistics = tree.iter_split_statistics().filter(|&(index, _)| is_split(index));
        let precision_losses =
            original.precision_losses.iter().filter(|&&(index, _)| is_split(index as usize));
        let parts = TreeParts {
            nodes,
            entries,
            leaves,
            split_statistics: kept_statistics
                .flat_map(|(_, statistics)| statistics)
                .copied()
                .collect(),
            category_orders: original.category_orders.select_features(&is_used),
            category_sets: CategorySets::new(key_encodings, sets)?,
            scales: original.scales,
            precision_losses: precision_losses
                .map(|&(index, loss)| (new_indices[index as usize], loss))
                .collect(),
        };
        Tree::new(parts, key_encodings, tree.output_kind())
    }

    fn iter_subtree_leaves(&self, root: usize) -> impl Iterator<Item = usize> {
        let mut stack = vec![root];
        std::iter::from_fn(move || {
            loop {
                let index = stack.pop()?;
                let node = self.tree.nodes()[index];
                if node.is_leaf() {
                    return Some(index);
                }
                stack.extend([node.left_child(), node.left_child() + 1]);
            }
        })
    }

    /// Clamps `value` to the range of the leaves under `root`, which preserves monotonic
    /// constraints.
    fn clamp_to_leaf_range(&self, root: usize, value: f64) -> f64 {
        let values = self.iter_subtree_leaves(root).map(|leaf| self.tree.nodes()[leaf].value());
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), widen);
        value.clamp(low, high)
    }

    /// Returns the classes under `root` with their probabilities.
    fn compute_class_probabilities(
        &self,
        root: usize,
    ) -> impl ExactSizeIterator<Item = (usize, f64)> {
        let (weights, mut class_weights) = (&self.statistics.weights, BTreeMap::new());
        for leaf in self.iter_subtree_leaves(root) {
            let node = self.tree.nodes()[leaf];
            let add = |class, probability| {
                *class_weights.entry(class).or_insert(0.0) += probability * weights[leaf]
            };
            self.tree.for_each_leaf_value(node, add);
        }
        class_weights.into_iter().map(move |(class, total)| (class, total / weights[root]))
    }
}

/// Prunes each tree at `alpha`.
pub fn prune_ensemble(
    ensemble: &TreeEnsemble,
    alpha: f64,
    risk: PruningRisk,
    executor: &Executor,
) -> Result<TreeEnsemble> {
    ensemble.check_mean_aggregation("prune")?;
    ensure!(alpha >= 0.0, "ccp_alpha must be at least 0, not {alpha}");
    let prune_tree = |(): &mut (), tree: &Arc<Tree>| {
        executor.check_cancelled()?;
        let pruner = CostComplexityPruner::new(tree, ensemble.criterion(), risk)?;
        pruner.build_subtree(alpha, ensemble.key_encodings()).map(Arc::new)
    };
    let trees =
        executor.map_parallel(ensemble.trees(), ensemble.n_nodes() * 50, || (), prune_tree)?;
    TreeEnsemble::new(trees, ensemble.key_encodings().into(), ensemble.criterion())
}
