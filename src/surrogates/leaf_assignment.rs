//! The leaf of each training row, computed once so that no per-feature search traverses the tree.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::PerFeatureSearch;
use crate::data::{MISSING_KEY, OrderedKey};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::Tree;

const ROWS_PER_TASK: usize = 1024;
/// The approximate cost of routing one row through one split, in the executor's units.
const COST_PER_SPLIT: usize = 5;

/// One row with its key in some feature. `leaf_order` is its leaf's index from left to right.
#[derive(Clone, Copy, Default)]
pub struct AssignedRow {
    pub key: OrderedKey,
    pub row: u32,
    pub leaf_order: u32,
}

pub struct LeafAssignment {
    /// One entry per row with positive weight; `key` is not set.
    pub rows: Vec<AssignedRow>,
    /// By node, the `leaf_order` of its leftmost leaf.
    pub first_leaf_orders: Vec<u32>,
    /// By node, whether one of its rows has a missing value in the split feature.
    pub has_missing: Vec<bool>,
}

impl LeafAssignment {
    pub fn new(search: &PerFeatureSearch, tree: &Tree, executor: &Executor) -> Result<Self> {
        let (nodes, first_leaf_orders, rows) =
            (tree.nodes(), compute_first_leaf_orders(tree), search.collect_weighted_rows());
        let has_missing: Vec<_> = nodes.iter().map(|_| AtomicBool::new(false)).collect();
        let assign_row = |&row: &u32| {
            let mut index = 0;
            while !nodes[index].is_leaf() {
                let key = search.get_key(row, nodes[index].feature());
                if key == MISSING_KEY {
                    has_missing[index].store(true, Relaxed);
                }
                index = tree.select_child(nodes[index], key);
            }
            AssignedRow { key: MISSING_KEY, row, leaf_order: first_leaf_orders[index] }
        };
        let cost = rows.len().saturating_mul(tree.depth() * COST_PER_SPLIT);
        let assign_rows =
            |(): &mut (), rows: &[u32]| Ok(Vec::from_iter(rows.iter().map(assign_row)));
        let rows =
            executor.map_parallel(rows.chunks(ROWS_PER_TASK), cost, || (), assign_rows)?.concat();
        let has_missing = has_missing.into_iter().map(AtomicBool::into_inner).collect();
        Ok(Self { rows, first_leaf_orders, has_missing })
    }
}

fn compute_first_leaf_orders(tree: &Tree) -> Vec<u32> {
    let splits = || tree.nodes().iter().enumerate().filter(|(_, node)| !node.is_leaf());
    let (mut n_leaves, mut first_leaf_orders) =
        (vec![1; tree.nodes().len()], vec![0; tree.nodes().len()]);
    for (index, node) in splits().rev() {
        n_leaves[index] = n_leaves[node.left_child()] + n_leaves[node.left_child() + 1];
    }
    for (index, node) in splits() {
        first_leaf_orders[node.left_child()] = first_leaf_orders[index];
        first_leaf_orders[node.left_child() + 1] =
            first_leaf_orders[index] + n_leaves[node.left_child()];
    }
    first_leaf_orders
}
