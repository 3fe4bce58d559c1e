//! The nodes on each row's path from the root to its leaf.

use crate::data::FeatureMatrix;
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::try_allocate;
use crate::model::{Tree, TreeEnsemble};
use crate::predict;

const ROWS_PER_TASK: usize = 1024;

/// A CSR indicator matrix of rows by nodes. Nodes are indexed consecutively across trees.
pub struct DecisionPaths {
    /// Row `i` visits the sorted nodes `indices[indptr[i]..indptr[i + 1]]`.
    pub indptr: Vec<i64>,
    pub indices: Vec<i32>,
    /// The index of each tree's root, followed by the total node count.
    pub tree_offsets: Vec<i64>,
}

/// A node's parent, and the number of nodes from the root to it.
#[derive(Clone, Copy)]
struct ParentLink {
    parent: u32,
    path_len: u32,
}

fn compute_parent_links(tree: &Tree) -> Vec<ParentLink> {
    let mut links = vec![ParentLink { parent: 0, path_len: 1 }; tree.nodes().len()];
    for (index, node) in tree.nodes().iter().enumerate().filter(|(_, node)| !node.is_leaf()) {
        let child = ParentLink { parent: index as u32, path_len: links[index].path_len + 1 };
        links[node.left_child()..][..2].fill(child);
    }
    links
}

pub fn compute_decision_paths(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    executor: &Executor,
) -> Result<DecisionPaths> {
    ensure!(
        ensemble.n_nodes() <= i32::MAX as usize,
        "decision_path supports at most 2**31 - 1 nodes"
    );
    let leaves = predict::predict_leaf_indices(ensemble, matrix, executor)?;
    let trees = executor.map_parallel(
        ensemble.trees(),
        ensemble.n_nodes(),
        || (),
        |(), tree| Ok(compute_parent_links(tree)),
    )?;
    let running_total = |total: &mut i64, len: usize| {
        *total += len as i64;
        Some(*total)
    };
    let tree_offsets: Vec<_> =
        [0].into_iter().chain(trees.iter().map(Vec::len)).scan(0, running_total).collect();
    let row_len = |leaves: &[i64]| -> usize {
        leaves.iter().zip(&trees).map(|(&leaf, tree)| tree[leaf as usize].path_len as usize).sum()
    };
    let compute_row_lens =
        |(): &mut (), leaves: &[i64]| Ok(Vec::from_iter(leaves.chunks(trees.len()).map(row_len)));
    let row_lens = executor.map_parallel(
        leaves.chunks(ROWS_PER_TASK * trees.len()),
        leaves.len(),
        || (),
        compute_row_lens,
    )?;
    let indptr: Vec<_> = [0].into_iter().chain(row_lens.concat()).scan(0, running_total).collect();

    let total = indptr[matrix.n_rows()] as usize;
    let mut indices: Vec<i32> = try_allocate(total, 1)?;
    let mut remaining = &mut indices[..];
    let tasks = (0..matrix.n_rows()).step_by(ROWS_PER_TASK).map(|first_row| {
        let rows = first_row..matrix.n_rows().min(first_row + ROWS_PER_TASK);
        let len = (indptr[rows.end] - indptr[first_row]) as usize;
        (rows, remaining.split_off_mut(..len).expect("the rows' lengths add up to the total"))
    });
    // Tree by tree, so that one tree's parents stay in the cache.
    let fill = |(): &mut (), (rows, out): (std::ops::Range<usize>, &mut [i32])| {
        let mut ends: Vec<_> = indptr[rows.clone()]
            .iter()
            .map(|start| (start - indptr[rows.start]) as usize)
            .collect();
        for (index, (tree, &root)) in trees.iter().zip(&tree_offsets).enumerate() {
            executor.check_cancelled()?;
            for (row, end) in rows.clone().zip(&mut ends) {
                let mut node = leaves[row * trees.len() + index] as usize;
                let len = tree[node].path_len as usize;
                for entry in out[*end..][..len].iter_mut().rev() {
                    *entry = (root as usize + node) as i32;
                    node = tree[node].parent as usize;
                }
                *end += len;
            }
        }
        Ok(())
    };
    executor.map_parallel(tasks, total, || (), fill)?;
    Ok(DecisionPaths { indptr, indices, tree_offsets })
}
