//! The row-independent data of one output of one tree, flattened for the kernels.
//!
//! An *edge index* identifies an edge of the current path or its sibling: the children of a split
//! at depth `d` have `2d + 2` and `2d + 3`. Kernels keep their per-edge state in arrays with this
//! index. A *slot* is the index of a feature group among the distinct groups on a path.

use crate::data::OutputKind;
use crate::inspection::FeatureGroups;
use crate::model::{Node, Tree};

/// The edge index of the root. It also represents the state of a group that has no split yet.
pub const ROOT_EDGE: usize = 0;
/// A lower bound on a node's fraction of the training weight, so that its inverse is finite.
const MIN_COVER: f64 = 1e-150;

/// The data of a split that every kernel reads. Each pair has the left child first.
#[derive(Clone, Copy)]
pub struct PlanSplit {
    pub node: Node,
    /// For each child, `1 / z`, where `z` is the fraction of the training weight that satisfies
    /// the splits on `group` down to it.
    pub inverse_fractions: [f64; 2],
    /// A leaf's value times its fraction of the training weight; 0 for a split.
    pub weighted_values: [f64; 2],
    pub group: u32,
    /// The edge that leads to this split.
    pub edge: u32,
    /// The last edge on the path that is below a split on `group`, or [`ROOT_EDGE`].
    pub previous_edge: u32,
    pub has_child_split: [bool; 2],
}

impl PlanSplit {
    /// The edge to the right child is the next one.
    #[inline(always)]
    pub fn get_left_edge(&self) -> usize {
        (self.edge as usize | 1) + 1
    }
}

/// The data of a split that only depth-first kernels read.
#[derive(Clone, Copy)]
pub struct SplitLinks {
    /// The plan index of each child that is a split.
    pub children: [u32; 2],
    pub slot: u32,
    /// The number of slots on the path, including `slot`.
    pub slot_count: u32,
    /// The maximum `slot_count` in the subtree.
    pub max_slot_count: u32,
}

/// The splits in preorder, left child first. A subtree whose output is 0 in every leaf is a leaf.
#[derive(Default)]
pub struct TreePlan {
    pub tree_index: usize,
    pub tree_output: usize,
    pub splits: Vec<PlanSplit>,
    pub links: Vec<SplitLinks>,
    /// The indices of the splits in postorder.
    pub postorder: Vec<u32>,
}

impl TreePlan {
    pub fn get_max_slot_count(&self) -> usize {
        self.links[0].max_slot_count as usize
    }
}

/// An upper bound on the edge indices of `tree`.
pub fn count_edges(tree: &Tree) -> usize {
    2 * tree.depth() + 2
}

/// Outputs may share a bit, which only keeps unnecessary splits.
fn get_output_mask(output: usize) -> u64 {
    1 << (output % 64)
}

/// Builds the plans of one tree.
pub struct PlanBuilder<'a> {
    tree: &'a Tree,
    /// Each node's fraction of the training weight.
    covers: Vec<f64>,
    /// For each node, the [`get_output_mask`] bits of the outputs that are nonzero below it.
    output_masks: Vec<u64>,
    /// The tree's mean prediction in training.
    pub expected_values: Vec<f64>,
}

impl<'a> PlanBuilder<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let mut covers = tree.compute_node_weights();
        let total = covers[0];
        covers.iter_mut().for_each(|cover| *cover = (*cover / total).max(MIN_COVER));
        let mut expected_values = vec![0.0; tree.output_kind().width()];
        let mut output_masks = vec![0; covers.len()];
        for (index, &node) in tree.nodes().iter().enumerate().rev() {
            if node.is_leaf() {
                tree.for_each_leaf_value(node, |output, value| {
                    expected_values[output] += covers[index] * value;
                    output_masks[index] |= u64::from(value != 0.0) * get_output_mask(output);
                });
            } else {
                let left = node.left_child();
                output_masks[index] = output_masks[left] | output_masks[left + 1];
            }
        }
        Self { tree, covers, output_masks, expected_values }
    }

    /// Whether the node is a split in the plan of `output`.
    #[inline(always)]
    pub fn is_split(&self, index: usize, output: usize) -> bool {
        !self.tree.nodes()[index].is_leaf()
            & (self.output_masks[index] & get_output_mask(output) != 0)
    }

    #[inline(always)]
    fn compute_weighted_value(&self, index: usize, output: usize) -> f64 {
        let node = self.tree.nodes()[index];
        let value = match self.tree.output_kind() {
            OutputKind::Value => {
                f64::from_bits(node.payload() & u64::from(node.is_leaf()).wrapping_neg())
            }
            _ if node.is_leaf() => self.tree.get_leaf_value(index, output),
            _ => 0.0,
        };
        self.covers[index] * value
    }

    /// Computes the splits of `plan.tree_output`, for which the root must be a split.
    pub fn fill_plan(&self, plan: &mut TreePlan, feature_groups: FeatureGroups) {
        let (nodes, covers, output) = (self.tree.nodes(), &self.covers, plan.tree_output);
        let split_count = (0..nodes.len()).filter(|&index| self.is_split(index, output)).count();
        let TreePlan { splits, links, postorder, .. } = plan;
        clear_and_reserve(splits, split_count);
        clear_and_reserve(links, split_count);
        clear_and_reserve(postorder, split_count);
        // The plan index of each split on the path, and each group's last edge on it.
        let mut path: Vec<usize> = Vec::with_capacity(self.tree.depth());
        let mut last_edges = vec![ROOT_EDGE as u32; feature_groups.n_groups];
        // For each edge, its group's slot and `1 / z`.
        let mut edge_states = vec![(u32::MAX, 1.0); count_edges(self.tree)];
        // A stack of nodes and their edges.
        let (mut pending, mut pending_count) = (vec![(0, ROOT_EDGE); self.tree.depth() + 2], 1);
        while pending_count > 0 {
            pending_count -= 1;
            let (node_index, edge) = pending[pending_count];
            for index in path.drain(edge / 2..).rev() {
                last_edges[splits[index].group as usize] = splits[index].previous_edge;
                postorder.push(index as u32);
            }
            let mut slot_count = 0;
            if let Some(&parent) = path.last() {
                last_edges[splits[parent].group as usize] = edge as u32;
                links[parent].children[edge % 2] = splits.len() as u32;
                slot_count = links[parent].slot_count;
            }
            let (node, cover) = (nodes[node_index], covers[node_index]);
            let (left, group) =
                (node.left_child(), feature_groups.group_by_feature[node.feature()]);
            let (slot, inverse_fraction) = edge_states[last_edges[group] as usize];
            let slot = slot.min(slot_count);
            slot_count = slot_count.max(slot + 1);
            let split = PlanSplit {
                node,
                inverse_fractions: [covers[left], covers[left + 1]]
                    .map(|child_cover| inverse_fraction * (cover / child_cover)),
                weighted_values: [
                    self.compute_weighted_value(left, output),
                    self.compute_weighted_value(left + 1, output),
                ],
                group: group as u32,
                edge: edge as u32,
                previous_edge: last_edges[group],
                has_child_split: [self.is_split(left, output), self.is_split(left + 1, output)],
            };
            for side in [1, 0] {
                let child_edge = split.get_left_edge() + side;
                edge_states[child_edge] = (slot, split.inverse_fractions[side]);
                pending[pending_count] = (left + side, child_edge);
                pending_count += usize::from(split.has_child_split[side]);
            }
            path.push(splits.len());
            splits.push(split);
            let max_slot_count = slot_count;
            links.push(SplitLinks { children: [0; 2], slot, slot_count, max_slot_count });
        }
        postorder.extend(path.iter().rev().map(|&index| index as u32));
        for index in (0..links.len()).rev() {
            // A leaf has index 0, and the root's count is still its minimum.
            let counts = links[index].children.map(|child| links[child as usize].max_slot_count);
            links[index].max_slot_count = links[index].slot_count.max(counts[0]).max(counts[1]);
        }
    }
}

fn clear_and_reserve<T>(buffer: &mut Vec<T>, capacity: usize) {
    buffer.clear();
    buffer.reserve_exact(capacity);
}
