//! The steps that survival and causal forests share. Each tree is grown with a [`Relabeler`], and
//! its leaves are then filled from the rows that reach them.

use std::ops::Range;

use super::COST_PER_ROW;
use crate::criterion::Relabeler;
use crate::data::{RankedMatrix, partition_stable};
use crate::dataset::Dataset;
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::try_allocate;
use crate::model::{CriterionKind, MAX_TREES, Tree};
use crate::sampling::Bag;
use crate::tree::{GrowerWorkspace, TreeGrower, TreeParams};

/// The size and the hyperparameters of a forest.
#[derive(Clone, Copy)]
pub struct ForestConfig<'a> {
    pub params: &'a TreeParams,
    pub n_trees: usize,
    pub seed: u64,
}

/// Grows the structure of one tree from a bag.
pub(super) type GrowTree<'a> = &'a mut dyn FnMut(&Bag) -> Result<Tree>;

/// Calls `fit_tree` with each tree index, in parallel. `dataset.target` only orders categories.
pub(super) fn fit_relabeled_trees<T: Send>(
    dataset: Dataset,
    relabeler: &dyn Relabeler,
    ForestConfig { params, n_trees, seed }: ForestConfig,
    executor: &Executor,
    fit_tree: impl Fn(usize, GrowTree) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let Dataset { ranked_matrix, target, weights, sampler } = dataset;
    ensure!(
        (1..=MAX_TREES).contains(&n_trees),
        "n_estimators must be 1 to {MAX_TREES}, not {n_trees}"
    );
    ensure!(
        params.criterion == CriterionKind::SquaredError && params.monotonic_constraints.is_empty(),
        "relabeling requires unconstrained squared error"
    );
    sampler.check_row_count(ranked_matrix.matrix.n_rows())?;
    let grower = TreeGrower::new(ranked_matrix, target, weights, params)?.with_relabeler(relabeler);
    let cost = sampler.bag_size().saturating_mul(n_trees * COST_PER_ROW);
    executor.add_total_work(n_trees);
    executor.map_parallel(0..n_trees, cost, GrowerWorkspace::default, |workspace, index| {
        let result =
            fit_tree(index, &mut |bag| grower.grow_tree(bag, seed, index, workspace, executor));
        executor.add_completed_work(1);
        result
    })
}

/// Returns the labels of a node that holds every row of positive weight in `rows`, by row index.
pub(super) fn compute_root_labels(
    relabeler: &dyn Relabeler,
    rows: &[i32],
    row_weights: Option<&[f64]>,
    n_rows: usize,
) -> Result<Vec<f64>> {
    let get_weight = |&row: &i32| row_weights.map_or(1.0, |weights| weights[row as usize]);
    let mut weights: Vec<f64> = rows.iter().map(get_weight).collect();
    let (mut labels, mut labels_by_row) = (try_allocate(rows.len(), 1)?, try_allocate(n_rows, 1)?);
    relabeler.relabel_rows(rows, &mut weights, &mut labels);
    for ((row, label), weight) in rows.iter().zip(labels).zip(weights) {
        labels_by_row[*row as usize] = label * (weight / get_weight(row));
    }
    Ok(labels_by_row)
}

/// Reorders `rows` so that those of each node are contiguous, and returns each node's range. The
/// rows of a leaf keep their order. Only the split features are read.
pub(super) fn group_rows_by_node(
    tree: &Tree,
    ranked_matrix: &RankedMatrix,
    rows: &mut [u32],
    executor: &Executor,
) -> Result<Vec<Range<u32>>> {
    let mut ranges = vec![0..rows.len() as u32; tree.nodes().len()];
    let (mut keys, mut scratch) = (try_allocate(rows.len(), 1)?, try_allocate(rows.len(), 1)?);
    // A parent precedes its children.
    for (index, &node) in tree.nodes().iter().enumerate().filter(|(_, node)| !node.is_leaf()) {
        executor.check_cancelled()?;
        let Range { start, end } = ranges[index];
        let (rows, left) = (&mut rows[start as usize..end as usize], node.left_child());
        ranked_matrix.matrix.get_feature(node.feature()).write_keys(
            ranked_matrix.key_encodings[node.feature()],
            rows.iter().map(|&row| row as usize),
            &mut keys,
            1,
        );
        let position = std::cell::Cell::new(0);
        let goes_left = |_| {
            let key = keys[position.replace(position.get() + 1)];
            tree.select_child(node, key) == left
        };
        let middle = start + partition_stable(rows, &mut scratch, goes_left) as u32;
        (ranges[left], ranges[left + 1]) = (start..middle, middle..end);
    }
    Ok(ranges)
}
