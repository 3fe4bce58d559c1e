//! A dense copy of the top levels of large trees, for predicting single rows.
//!
//! In a tree's own depth-first order, nearly each of those nodes is on another memory page, and the
//! TLB misses of one row take longer than its traversals.

use std::sync::{Arc, OnceLock};

use super::node::Node;
use super::tree::Tree;

pub const TOP_LEVEL_COUNT: usize = 8;
const TOP_NODE_COUNT: usize = (1 << TOP_LEVEL_COUNT) - 1;
/// Trees with fewer nodes on average are not copied, so the copies add at most 5% to the memory.
const MIN_NODES_PER_TREE: usize = if cfg!(test) { 100 } else { 16 * TOP_NODE_COUNT };

/// A complete binary tree in breadth-first order, in which a leaf is repeated down to the last
/// level. The children of that level are indices into the original tree.
pub type TopLevels = [Node; TOP_NODE_COUNT];

/// Filled on first use. It is derived from the trees, so it does not affect equality.
#[derive(Clone, Debug, Default)]
pub(super) struct TopLevelCache(OnceLock<Vec<TopLevels>>);

impl PartialEq for TopLevelCache {
    fn eq(&self, _other: &Self) -> bool {
        true
    }
}

impl TopLevelCache {
    /// Returns the top levels of each of `trees`, or `None` if the trees are small.
    pub fn get_or_build(&self, trees: &[Arc<Tree>], n_nodes: usize) -> Option<&[TopLevels]> {
        let build = || trees.iter().map(|tree| copy_top_levels(tree.nodes())).collect();
        (n_nodes >= trees.len() * MIN_NODES_PER_TREE).then(|| &self.0.get_or_init(build)[..])
    }
}

fn copy_top_levels(nodes: &[Node]) -> TopLevels {
    let mut top = [nodes[0]; TOP_NODE_COUNT];
    for index in 0..TOP_NODE_COUNT / 2 {
        let (node, left) = (top[index], 2 * index + 1);
        top[left] = nodes[node.left_child()];
        top[left + 1] = nodes[node.left_child() + usize::from(!node.is_leaf())];
        top[index] = node.with_left_child(left as u32);
    }
    top
}
