//! Out-of-bag predictions: each row is predicted by the trees whose bags exclude it.

use crate::data::{FeatureMatrix, RowSet};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{Tree, TreeEnsemble};
use crate::predict::{PredictionBatch, accumulate_weighted_leaf};
use crate::sampling::BagSampler;

/// Results for every training row.
#[derive(Clone, Debug)]
pub struct OobPredictions {
    /// `rows × outputs`; NaN where `round_counts` is 0.
    pub predictions: Vec<f64>,
    /// The number of rounds that predicted each row.
    pub round_counts: Vec<u32>,
}

/// Returns the rows that are scored by default, or `None` for all. If the data is much larger than
/// a bag, they are a sample, so that scoring does not cost more than fitting.
pub fn select_default_oob_rows(sampler: &BagSampler) -> Option<Vec<u32>> {
    sampler.sample_oob_rows((4 * sampler.bag_size()).max(200_000))
}

/// For each tree, returns the positions in `rows` (or the row indices, for `None`) that are in its
/// bag. A row index past the training data is in no bag.
pub fn compute_in_bag_masks(
    sampler: &BagSampler,
    n_trees: usize,
    rows: Option<&[u32]>,
    executor: &Executor,
) -> Result<Vec<RowSet>> {
    let n_rows = sampler.n_rows();
    let cost = n_trees.saturating_mul(4 * sampler.bag_size() + rows.map_or(0, <[u32]>::len));
    let build_mask = |(): &mut (), tree: usize| {
        // Index `n_rows` is never sampled, and represents all rows past the training data.
        let in_bag = RowSet::from_rows(n_rows + 1, sampler.list_in_bag_rows(tree));
        let Some(rows) = rows else { return Ok(in_bag) };
        Ok(RowSet::from_predicate(rows, |&row| in_bag.contains(n_rows.min(row as usize))))
    };
    executor.map_parallel(0..n_trees, cost, || (), build_mask)
}

/// Predicts each row of `matrix`, on which `ensemble` was fitted with `sampler`.
pub fn predict_oob(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    sampler: &BagSampler,
    executor: &Executor,
) -> Result<OobPredictions> {
    let (n_rows, width) = (matrix.n_rows(), ensemble.output_width());
    sampler.check_row_count(n_rows)?;
    let in_bag_masks = compute_in_bag_masks(sampler, ensemble.n_rounds(), None, executor)?;
    let batch = PredictionBatch { ensemble, matrix, rows: None, in_bag_masks: Some(&in_bag_masks) };
    // Each row's sums are followed by its count of trees.
    let visit = |index, tree: &Tree, leaf, sums: &mut [f64]| {
        accumulate_weighted_leaf(ensemble.tree_weight(index), tree, leaf, sums);
        sums[width] += 1.0;
    };
    let finish = |rows: &mut [f64]| {
        for sums in rows.chunks_mut(width + 1) {
            let n_trees = sums[width] as usize;
            ensemble.finalize_prediction(&mut sums[..width], n_trees);
        }
    };
    let mut predictions = batch.fold_leaves(width + 1, executor, visit, finish)?;
    let count_rounds = |sums: &[f64]| sums[width] as u32 / ensemble.trees_per_round() as u32;
    let round_counts = predictions.chunks(width + 1).map(count_rounds).collect();
    for row in 0..n_rows {
        predictions.copy_within(row * (width + 1)..row * (width + 1) + width, row * width);
    }
    predictions.truncate(n_rows * width);
    predictions.shrink_to_fit();
    Ok(OobPredictions { predictions, round_counts })
}
