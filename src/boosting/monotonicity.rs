//! Restores a tree's monotonic constraints after its leaf values were replaced.

use crate::data::KeyEncoding;
use crate::error::Result;
use crate::model::{CriterionKind, Node, NodeStatistics, Tree};

/// The smallest, mean and largest leaf value of a subtree.
#[derive(Clone, Copy, Default)]
struct ValueSummary {
    min: f64,
    mean: f64,
    max: f64,
}

/// Clamps leaf values so that, at each split on a constrained feature, no leaf of the lower child
/// exceeds a leaf of the upper child. A tree that already satisfies this is unchanged.
pub fn enforce_monotonicity(
    tree: Tree,
    constraints: &[i8],
    key_encodings: &[KeyEncoding],
) -> Result<Tree> {
    if constraints.iter().all(|&direction| direction == 0) {
        return Ok(tree);
    }
    let summaries = summarize_subtrees(&tree);
    let mut parts = tree.parts().clone();
    let mut bounds = vec![[f64::NEG_INFINITY, f64::INFINITY]; parts.nodes.len()];
    // Children follow their parent.
    for (index, node) in parts.nodes.iter_mut().enumerate() {
        let [min, max] = bounds[index];
        if node.is_leaf() {
            *node = Node::new_value_leaf(index as u32, node.value().max(min).min(max));
            continue;
        }
        let (left, direction) = (node.left_child(), constraints[node.feature()]);
        bounds[left..left + 2].fill([min, max]);
        if direction != 0 {
            let (low, high) = if direction > 0 { (left, left + 1) } else { (left + 1, left) };
            let (low_max, high_min) = (summaries[low].max, summaries[high].min);
            let midpoint = summaries[low].mean.midpoint(summaries[high].mean);
            let boundary = midpoint.max(low_max.min(high_min)).min(low_max.max(high_min));
            let boundary = boundary.max(min).min(max);
            (bounds[low][1], bounds[high][0]) = (boundary, boundary);
        }
    }
    Tree::new(parts, key_encodings, tree.output_kind())
}

fn summarize_subtrees(tree: &Tree) -> Vec<ValueSummary> {
    let weights = NodeStatistics::new(tree, CriterionKind::SquaredError).weights;
    let mut summaries = vec![ValueSummary::default(); tree.nodes().len()];
    for (index, node) in tree.nodes().iter().enumerate().rev() {
        summaries[index] = if node.is_leaf() {
            ValueSummary { min: node.value(), mean: node.value(), max: node.value() }
        } else {
            let (left, right) = (summaries[node.left_child()], summaries[node.left_child() + 1]);
            let left_fraction = weights[node.left_child()] / weights[index];
            ValueSummary {
                min: left.min.min(right.min),
                mean: left_fraction * left.mean + (1.0 - left_fraction) * right.mean,
                max: left.max.max(right.max),
            }
        };
    }
    summaries
}
