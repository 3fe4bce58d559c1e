//! Adjustments to the leaves of a grown tree.

use super::loss::LeafSample;
use crate::data::KeyEncoding;
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{CriterionKind, Node, NodeStatistics, Tree};

const RENEWAL_COST_PER_ROW: usize = 15;

/// Limits each leaf's value to `[-max_value, max_value]`.
pub fn clamp_leaf_values(
    tree: Tree,
    max_value: f64,
    key_encodings: &[KeyEncoding],
) -> Result<Tree> {
    let exceeds = |node: &Node| node.is_leaf() && node.value().abs() > max_value;
    if !tree.nodes().iter().any(exceeds) {
        return Ok(tree);
    }
    let mut parts = tree.parts().clone();
    for node in parts.nodes.iter_mut().filter(|node| exceeds(node)) {
        *node = Node::new_value_leaf(node.left_child() as u32, max_value.copysign(node.value()));
    }
    Tree::new(parts, key_encodings, tree.output_kind())
}

/// Sets each leaf's value to `compute_value` of its samples. Each of `samples` has its leaf's index.
pub fn renew_leaf_values(
    tree: &Tree,
    samples: impl Iterator<Item = (u32, LeafSample)>,
    compute_value: impl Fn(&mut [LeafSample]) -> f64 + Sync,
    key_encodings: &[KeyEncoding],
    executor: &Executor,
) -> Result<Tree> {
    let mut parts = tree.parts().clone();
    let mut row_counts = parts.leaves.row_counts.iter();
    let allocate = |node: &Node| {
        let row_count = node.is_leaf().then(|| row_counts.next()).flatten();
        Vec::with_capacity(row_count.map_or(0, |&count| count as usize))
    };
    let mut samples_by_node: Vec<_> = parts.nodes.iter().map(allocate).collect();
    samples.for_each(|(leaf, sample)| samples_by_node[leaf as usize].push(sample));
    let cost = samples_by_node.iter().map(Vec::len).sum::<usize>() * RENEWAL_COST_PER_ROW;
    let leaves = parts.nodes.iter_mut().zip(samples_by_node).filter(|(node, _)| node.is_leaf());
    executor.map_parallel(
        leaves,
        cost,
        || (),
        |(), (node, mut samples)| {
            *node = Node::new_value_leaf(node.left_child() as u32, compute_value(&mut samples));
            Ok(())
        },
    )?;
    Tree::new(parts, key_encodings, tree.output_kind())
}

/// Replaces the leaves' Hessian sums with `weights`, which are indexed by node.
///
/// SHAP values need the fraction of the sample weight on each side of a split. Each node's product
/// of weight and impurity is preserved, so split gains do not change.
pub fn replace_leaf_weights(
    tree: &Tree,
    mut weights: Vec<f64>,
    key_encodings: &[KeyEncoding],
) -> Result<Tree> {
    for (index, node) in tree.nodes().iter().enumerate().rev().filter(|(_, node)| !node.is_leaf()) {
        weights[index] = weights[node.left_child()] + weights[node.left_child() + 1];
    }
    let original = NodeStatistics::new(tree, CriterionKind::SquaredError);
    let rescale_impurity =
        |index: usize| original.impurities[index] * (original.weights[index] / weights[index]);
    let select_nodes = |is_leaf: bool| {
        (0..tree.nodes().len()).filter(move |&index| tree.nodes()[index].is_leaf() == is_leaf)
    };
    let mut parts = tree.parts().clone();
    parts.leaves.weights = select_nodes(true).map(|index| weights[index]).collect();
    parts.leaves.impurities = select_nodes(true).map(rescale_impurity).collect();
    parts.split_statistics = select_nodes(false).map(rescale_impurity).collect();
    Tree::new(parts, key_encodings, tree.output_kind())
}
