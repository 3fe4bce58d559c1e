//! Bagging: trees are grown independently and in parallel, each on its own bag.

mod causal;
pub mod isolation;
mod merge;
mod oob;
mod relabeled;
mod survival;

use std::ops::Range;
use std::sync::Arc;

pub use self::causal::fit_causal_forest;
pub use self::merge::{MergeInput, merge_ensembles};
pub use self::oob::{OobPredictions, compute_in_bag_masks, predict_oob, select_default_oob_rows};
pub use self::relabeled::ForestConfig;
pub use self::survival::fit_survival_forest;

use crate::dataset::Dataset;
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::model::{MAX_TREES, TreeEnsemble};
use crate::tree::{GrowerWorkspace, TreeGrower, TreeParams};

/// The estimated cost of growing a tree, per row of its bag.
const COST_PER_ROW: usize = 100;

/// Grows `n_trees` trees. Tree `i` depends only on `dataset`, `params`, `seed` and `i`.
pub fn fit_forest(
    dataset: Dataset,
    params: &TreeParams,
    n_trees: usize,
    seed: u64,
    executor: &Executor,
) -> Result<TreeEnsemble> {
    fit_tree_range(dataset, params, 0..n_trees, seed, executor)
}

/// Grows only the trees of [`fit_forest`] with these `indices`.
pub fn fit_tree_range(
    dataset: Dataset,
    params: &TreeParams,
    indices: Range<usize>,
    seed: u64,
    executor: &Executor,
) -> Result<TreeEnsemble> {
    let n_trees = indices.len();
    let Dataset { ranked_matrix, target, weights, sampler } = dataset;
    ensure!(
        (1..=MAX_TREES).contains(&n_trees),
        "n_estimators must be 1 to {MAX_TREES}, not {n_trees}"
    );
    sampler.check_row_count(ranked_matrix.matrix.n_rows())?;
    let residual_weights = sampler.compute_residual_weights(weights);
    let grower = TreeGrower::new(
        ranked_matrix,
        target,
        residual_weights.as_ref().unwrap_or(weights),
        params,
    )?
    .with_merged_rows();
    let cost = sampler.bag_size().saturating_mul(n_trees * COST_PER_ROW);
    executor.add_total_work(n_trees);
    let trees =
        executor.map_parallel(indices, cost, GrowerWorkspace::default, |workspace, index| {
            let tree =
                grower.grow_tree(&sampler.sample_bag(index), seed, index, workspace, executor)?;
            executor.add_completed_work(1);
            Ok(Arc::new(tree))
        })?;
    TreeEnsemble::new(trees, ranked_matrix.key_encodings.as_slice().into(), params.criterion)
}
