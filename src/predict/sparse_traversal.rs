//! Traversal of sparse rows, at a cost proportional to their nonzeros instead of the tree's depth.
//!
//! From any node, an all-zero row follows one *default path* to a leaf. All rows start on the
//! root's default path. Splits are processed in node order, and each reassigns only those rows
//! whose nonzero value of its feature leaves the default path.

use crate::data::{CsrMatrix, JaggedArray, KeyEncoding, OrderedKey};
use crate::model::{Tree, TreeEnsemble};

/// The sample sizes for estimating which traversal is faster.
const SAMPLED_TREES: usize = 2;
const SAMPLED_ROWS: usize = 1024;

#[derive(Default)]
pub(super) struct SparseTraversal {
    /// For each node, the first node of its default path; and for each such start, the path's leaf.
    default_path_starts: Vec<u32>,
    default_path_leaves: Vec<u32>,
}

impl SparseTraversal {
    /// Writes the leaf of each row of `by_feature`, a CSC matrix of keys, to `leaves`.
    pub fn find_leaves(
        &mut self,
        tree: &Tree,
        key_encodings: &[KeyEncoding],
        by_feature: &JaggedArray<(OrderedKey, u32)>,
        leaves: &mut [u32],
    ) {
        self.default_path_starts.resize(tree.nodes().len(), 0);
        self.default_path_leaves.resize(tree.nodes().len(), 0);
        leaves.fill(0);
        for (index, &node) in tree.nodes().iter().enumerate() {
            let path_start = self.default_path_starts[index];
            if node.is_leaf() {
                self.default_path_leaves[path_start as usize] = index as u32;
                continue;
            }
            let default_child =
                tree.select_child(node, key_encodings[node.feature()].encode_value(0u8));
            let other_child = (2 * node.left_child() + 1 - default_child) as u32;
            (
                self.default_path_starts[default_child],
                self.default_path_starts[other_child as usize],
            ) = (path_start, other_child);
            for &(key, row) in by_feature.get(node.feature()) {
                if leaves[row as usize] == path_start
                    && tree.select_child(node, key) != default_child
                {
                    leaves[row as usize] = other_child;
                }
            }
        }
        leaves
            .iter_mut()
            .for_each(|path_start| *path_start = self.default_path_leaves[*path_start as usize]);
    }
}

/// Estimates whether sparse traversal is faster than densifying `n_rows` rows. The `i`-th row is
/// `get_row_index(i)`.
pub(super) fn is_sparse_traversal_faster(
    ensemble: &TreeEnsemble,
    csr: &CsrMatrix,
    n_rows: usize,
    get_row_index: impl Fn(usize) -> usize,
) -> bool {
    let (n_features, n_trees) = (ensemble.key_encodings().len(), ensemble.trees().len());
    let nodes_per_tree = ensemble.n_nodes() / n_trees;
    // The estimate costs a pass over some trees, which is too much for a few rows.
    if n_rows * (n_features / n_trees + 64) < 8 * nodes_per_tree {
        return false;
    }
    let stride = n_rows.div_ceil(SAMPLED_ROWS).max(1);
    let mut nonzero_counts = vec![0; n_features];
    for position in (0..n_rows).step_by(stride) {
        csr.row_features(get_row_index(position))
            .iter()
            .for_each(|&feature| nonzero_counts[feature as usize] += stride);
    }
    csr.iter_dense_indices().for_each(|feature| nonzero_counts[feature] = n_rows);
    let (mut sparse_cost, mut dense_cost) = (0.0, 0.0);
    for tree in ensemble.trees().iter().take(SAMPLED_TREES) {
        let weights = tree.compute_node_weights();
        for (node, weight) in tree.nodes().iter().zip(&weights).filter(|(node, _)| !node.is_leaf())
        {
            sparse_cost += 2.0 * (nonzero_counts[node.feature()] + 12) as f64;
            dense_cost += n_rows as f64 * weight / weights[0];
        }
        dense_cost += (n_rows * n_features / n_trees) as f64;
    }
    sparse_cost < dense_cost
}
