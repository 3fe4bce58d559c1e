//! Row counts, weights, impurities and values of all nodes, reconstructed on demand from the
//! leaves.

use super::criterion_kind::CriterionKind;
use super::divergence::compute_divergence;
use super::tree::Tree;
use crate::data::OutputKind;

/// Indexed by node. Weights and impurities are scaled by the tree's
/// [`ScaleFactors`](super::ScaleFactors).
#[derive(Clone, Debug)]
pub struct NodeStatistics {
    pub row_counts: Vec<u64>,
    pub weights: Vec<f64>,
    pub impurities: Vec<f64>,
}

impl NodeStatistics {
    pub fn new(tree: &Tree, criterion: CriterionKind) -> Self {
        let leaves = &tree.parts().leaves;
        let row_counts = sum_over_subtrees(
            tree,
            leaves.row_counts.iter().map(|&row_counts| u64::from(row_counts)),
        );
        let weights = tree.compute_node_weights();
        let has_classes = matches!(tree.output_kind(), OutputKind::Classes(_));
        let compute_from_means = |impurity| compute_impurities_from_means(tree, &weights, impurity);
        let impurities = match criterion {
            CriterionKind::AbsoluteError | CriterionKind::Std => collect_stored_impurities(tree),
            // A boosted tree's impurities derive from Hessians, which its weights no longer hold.
            CriterionKind::SquaredError if !tree.parts().split_statistics.is_empty() => {
                collect_stored_impurities(tree)
            }
            CriterionKind::SquaredError => compute_from_means(MeanImpurity::SquaredError),
            CriterionKind::Poisson => compute_from_means(MeanImpurity::Poisson),
            CriterionKind::Gini if has_classes => {
                fold_class_probabilities(tree, &weights, |sum, p| sum + p * (1.0 - p))
            }
            CriterionKind::Gini => compute_from_means(MeanImpurity::Gini),
            CriterionKind::Entropy | CriterionKind::GainRatio if has_classes => {
                fold_class_probabilities(tree, &weights, |sum, p| sum - p * p.log2())
            }
            CriterionKind::Entropy | CriterionKind::GainRatio => {
                compute_from_means(MeanImpurity::Entropy)
            }
        };
        Self { row_counts, weights, impurities }
    }
}

impl Tree {
    /// Returns each node's scaled training weight.
    pub fn compute_node_weights(&self) -> Vec<f64> {
        sum_over_subtrees(self, self.parts().leaves.weights.iter().copied())
    }

    /// Yields each split's node index and its slice of
    /// [`TreeParts::split_statistics`](super::TreeParts::split_statistics).
    pub(crate) fn iter_split_statistics(&self) -> impl Iterator<Item = (usize, &[f64])> {
        let (split_statistics, nodes) = (&self.parts().split_statistics, self.nodes());
        let splits = (0..nodes.len()).filter(|&index| !nodes[index].is_leaf());
        splits.zip(
            split_statistics.chunks((split_statistics.len() / (nodes.len() / 2).max(1)).max(1)),
        )
    }
}

/// Returns a value per node: the item of `leaves` for a leaf, and the sum of its children for a
/// split.
fn sum_over_subtrees<T>(tree: &Tree, leaves: impl DoubleEndedIterator<Item = T>) -> Vec<T>
where
    T: Copy + Default + std::ops::Add<Output = T>,
{
    let mut leaves = leaves.rev();
    let mut sums = vec![T::default(); tree.nodes().len()];
    for (index, node) in tree.nodes().iter().enumerate().rev() {
        sums[index] = match node.is_leaf() {
            true => leaves.next().unwrap_or_default(),
            false => sums[node.left_child()] + sums[node.left_child() + 1],
        };
    }
    sums
}

/// Each node's prediction, `nodes × outputs`, given each node's weight.
pub fn compute_node_values(tree: &Tree, weights: &[f64]) -> Vec<f64> {
    let width = tree.output_kind().width();
    let mut values = vec![0.0; tree.nodes().len() * width];
    for (index, &node) in tree.nodes().iter().enumerate().rev() {
        if node.is_leaf() {
            tree.for_each_leaf_value(node, |output, value| values[index * width + output] = value);
            continue;
        }
        let left = node.left_child();
        let fractions = [left, left + 1].map(|child| weights[child] / weights[index]);
        for output in 0..width {
            let [left_value, right_value] =
                [left, left + 1].map(|child| values[child * width + output]);
            // Keep a constant output exact.
            values[index * width + output] = if left_value == right_value {
                left_value
            } else {
                fractions[0] * left_value + fractions[1] * right_value
            };
        }
    }
    values
}

/// Returns what each node would predict as a leaf. This equals [`compute_node_values`] unless the
/// tree predicts medians.
pub fn compute_node_predictions(tree: &Tree, weights: &[f64]) -> Vec<f64> {
    let (mut values, width) = (compute_node_values(tree, weights), tree.output_kind().width());
    for (index, statistics) in
        tree.iter_split_statistics().filter(|(_, statistics)| statistics.len() > 1)
    {
        values[index * width..][..width].copy_from_slice(&statistics[1..]);
    }
    values
}

fn collect_stored_impurities(tree: &Tree) -> Vec<f64> {
    let mut impurities = vec![0.0; tree.nodes().len()];
    let leaves = impurities.iter_mut().zip(tree.nodes()).filter(|(_, node)| node.is_leaf());
    leaves.zip(&tree.parts().leaves.impurities).for_each(|((out, _), &impurity)| *out = impurity);
    tree.iter_split_statistics().for_each(|(index, statistics)| impurities[index] = statistics[0]);
    impurities
}

/// An impurity that the mean minimizes. Gini and entropy apply to the class indicators of several
/// outputs.
#[derive(Clone, Copy)]
enum MeanImpurity {
    SquaredError,
    Poisson,
    Gini,
    Entropy,
}

/// A node's impurity is the weighted impurity of its children
/// plus the between-children term.
fn compute_impurities_from_means(tree: &Tree, weights: &[f64], impurity: MeanImpurity) -> Vec<f64> {
    let (means, width) = (compute_node_values(tree, weights), tree.output_kind().width());
    let target_scale = tree.parts().scales.target;
    // The impurity is a mean over outputs, and the class probabilities of each output sum to 1.
    let n_outputs = || means[..width].iter().sum::<f64>().round().max(1.0);
    let (scale, is_quadratic) = match impurity {
        MeanImpurity::SquaredError => ((width as f64).recip(), true),
        MeanImpurity::Poisson => ((width as f64).recip(), false),
        MeanImpurity::Gini => (n_outputs().recip(), true),
        MeanImpurity::Entropy => (std::f64::consts::LOG2_E / n_outputs(), false),
    };
    let mut leaves = tree.parts().leaves.impurities.iter().rev();
    let mut impurities = vec![0.0; weights.len()];
    for (index, node) in tree.nodes().iter().enumerate().rev() {
        if node.is_leaf() {
            impurities[index] = leaves.next().copied().unwrap_or(0.0);
            continue;
        }
        let (left, right) = (node.left_child(), node.left_child() + 1);
        let fractions = [left, right].map(|child| weights[child] / weights[index]);
        let compute_between_term = |output: usize| {
            let [parent_mean, left_mean, right_mean] =
                [index, left, right].map(|node| means[node * width + output]);
            let difference = (left_mean - right_mean) / target_scale;
            if is_quadratic {
                return fractions[0] * fractions[1] * difference * difference;
            }
            fractions[0]
                * compute_divergence(
                    parent_mean / target_scale,
                    left_mean / target_scale,
                    fractions[1] * difference,
                )
                + fractions[1]
                    * compute_divergence(
                        parent_mean / target_scale,
                        right_mean / target_scale,
                        -fractions[0] * difference,
                    )
        };
        impurities[index] = fractions[0] * impurities[left]
            + fractions[1] * impurities[right]
            + (0..width).map(compute_between_term).sum::<f64>() * scale;
    }
    impurities
}

/// Returns each node's weighted misclassification rate.
pub(crate) fn compute_error_rates(tree: &Tree, weights: &[f64]) -> Vec<f64> {
    fold_class_probabilities(tree, weights, f64::max)
        .into_iter()
        .map(|max_probability| (1.0 - max_probability).max(0.0))
        .collect()
}

/// Folds each node's nonzero class probabilities. Visiting only the classes that are present avoids
/// a cost of `nodes × classes`.
fn fold_class_probabilities(
    tree: &Tree,
    weights: &[f64],
    fold: impl Fn(f64, f64) -> f64,
) -> Vec<f64> {
    let mut classes_by_node: Vec<Vec<(usize, f64)>> = vec![Vec::new(); weights.len()];
    let mut results = vec![0.0; weights.len()];
    for (index, &node) in tree.nodes().iter().enumerate().rev() {
        let mut classes = Vec::new();
        if node.is_leaf() {
            tree.for_each_leaf_value(node, |class, probability| {
                classes.push((class, probability * weights[index]))
            });
        } else {
            classes = std::mem::take(&mut classes_by_node[node.left_child()]);
            classes.extend(std::mem::take(&mut classes_by_node[node.left_child() + 1]));
            classes.sort_by_key(|&(class, _)| class);
            classes.dedup_by(|next, previous| {
                let is_same_class = next.0 == previous.0;
                previous.1 += if is_same_class { next.1 } else { 0.0 };
                is_same_class
            });
        }
        let probabilities = classes.iter().map(|&(_, class_weight)| class_weight / weights[index]);
        results[index] =
            probabilities.filter(|probability| *probability > 0.0).fold(0.0, &fold).max(0.0);
        classes_by_node[index] = classes;
    }
    results
}
