//! Prediction. Trees are always summed in order, so results are bit-identical for any batch size
//! and thread count.

mod aggregation;
mod batch;
mod block_loader;
mod block_traversal;
mod bytewise;
mod category_remap;
mod key_block;
mod prefetch;
mod sparse_traversal;
mod std_dev;
#[cfg(test)]
mod tests;
mod tiled;
mod traversal;

use std::cmp::Reverse;
use std::hint::select_unpredictable;

pub use self::aggregation::{accumulate_leaf, accumulate_weighted_leaf, predict_weighted_sums};
pub use self::batch::{COST_PER_TRAVERSAL, PredictionBatch};
pub use self::bytewise::{BLOCK_ROWS, ByteBlock, ByteThreshold, ByteTree, FloatBlock, LeafValues};
pub use self::key_block::KeyBlock;
pub use self::std_dev::predict_std;
pub use self::traversal::{find_leaf, find_leaves, resume_traversals};

use self::aggregation::{accumulate_binary_leaf, predict_per_round};
use crate::data::{FeatureMatrix, OutputKind};
use crate::error::{Error, Result, ensure};
use crate::executor::Executor;
use crate::model::{Node, Tree, TreeEnsemble};

/// Returns the predictions: `rows × outputs`.
pub fn predict(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let n_trees = ensemble.trees().len() as f64;
    let divide = |sums: &mut [f64]| sums.iter_mut().for_each(|sum| *sum /= n_trees);
    let batch = PredictionBatch::from_matrix(ensemble, matrix);
    if let Some(model) = ensemble.aggregation().additive_model() {
        let finish = |sums: &mut [f64]| ensemble.finalize_prediction(sums, ensemble.trees().len());
        return predict_weighted_sums(batch, model, finish, executor);
    }
    match ensemble.output_kind() {
        OutputKind::Value => {
            batch.fold_leaves(1, executor, |_, _, leaf, sum| sum[0] += leaf.value(), divide)
        }
        OutputKind::Classes(2) => batch.fold_leaves(
            2,
            executor,
            #[inline(always)]
            |_, tree, leaf, sums| accumulate_binary_leaf(tree, leaf, sums),
            divide,
        ),
        output => batch.fold_leaves(
            output.width(),
            executor,
            #[inline(always)]
            |_, tree, leaf, sums| accumulate_leaf(tree, leaf, sums),
            divide,
        ),
    }
}

/// Returns the scores before the link, on which explanations are additive: `rows × outputs`.
pub fn predict_scores(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let aggregation = ensemble.aggregation();
    let Some(model) = aggregation.additive_model() else {
        return predict(ensemble, matrix, executor);
    };
    let finish = |sums: &mut [f64]| aggregation.sums_to_scores(sums, ensemble.trees().len());
    predict_weighted_sums(PredictionBatch::from_matrix(ensemble, matrix), model, finish, executor)
}

/// Adds `round` to `sums`, which hold the earlier rounds, and returns the scores after it.
pub fn predict_next_stage(
    ensemble: &TreeEnsemble,
    round: usize,
    matrix: &FeatureMatrix,
    sums: &mut [f64],
    executor: &Executor,
) -> Result<Vec<f64>> {
    let (aggregation, n_rounds) = (ensemble.aggregation(), ensemble.n_rounds());
    let Some(model) = aggregation.additive_model() else {
        return Err(Error::Invalid("staged predictions require a boosted model".into()));
    };
    let (n_rows, width, trees_per_round) =
        (matrix.n_rows(), model.width(), ensemble.trees_per_round());
    ensure!(round < n_rounds, "round {round} is out of range for {n_rounds} rounds");
    ensure!(
        sums.len() == n_rows * width,
        "sums has {} values, but {n_rows} rows with {width} outputs need {}",
        sums.len(),
        n_rows * width
    );
    let trees = ensemble.trees()[round * trees_per_round..][..trees_per_round].to_vec();
    let round_ensemble =
        TreeEnsemble::new(trees, ensemble.key_encodings().into(), ensemble.criterion())?;
    let batch = PredictionBatch::from_matrix(&round_ensemble, matrix);
    let mut scores = predict_weighted_sums(batch, model, |_| (), executor)?;
    for (score, sum) in scores.iter_mut().zip(sums) {
        *sum += *score;
        *score = *sum;
    }
    let n_trees = (round + 1) * trees_per_round;
    scores.chunks_mut(width).for_each(|row| aggregation.sums_to_scores(row, n_trees));
    Ok(scores)
}

/// Returns the argmax of each row of [`predict`]. For a mean, only one block of probabilities is in
/// memory at a time.
pub fn predict_classes(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    executor: &Executor,
) -> Result<Vec<i64>> {
    let (width, n_trees) = (ensemble.output_width(), ensemble.trees().len() as f64);
    if !ensemble.aggregation().is_mean() {
        let probabilities = predict(ensemble, matrix, executor)?;
        return Ok(probabilities.chunks(width).map(|row| argmax(row.iter().copied())).collect());
    }
    if let [tree] = ensemble.trees() {
        return predict_tree_classes(
            tree,
            PredictionBatch::from_matrix(ensemble, matrix),
            executor,
        );
    }
    // Divide first: different sums can round to equal means.
    let best_class = |sums: &mut [f64]| argmax(sums.iter().map(|sum| sum / n_trees));
    let visit = |_, tree: &Tree, leaf, sums: &mut [f64]| accumulate_leaf(tree, leaf, sums);
    PredictionBatch::from_matrix(ensemble, matrix)
        .fold_and_reduce(width, executor, visit, best_class)
}

/// As [`predict_classes`] for one tree, without a probability for each class that a leaf lacks.
fn predict_tree_classes(
    tree: &Tree,
    batch: PredictionBatch,
    executor: &Executor,
) -> Result<Vec<i64>> {
    let find_best_class = |leaf: Node| {
        let mut best = (0.0, Reverse(0));
        tree.for_each_leaf_value(leaf, |class, value| {
            best =
                select_unpredictable((value, Reverse(class)) > best, (value, Reverse(class)), best)
        });
        best.1.0 as i64
    };
    // For a small tree, one search per node is cheaper than one per row.
    let nodes = if tree.nodes().len() <= batch.row_count() { tree.nodes() } else { &[] };
    let class_by_node: Vec<_> =
        nodes.iter().map(|&node| if node.is_leaf() { find_best_class(node) } else { 0 }).collect();
    let visit = |_, _: &Tree, leaf: Node, out: &mut [i64]| {
        out[0] =
            class_by_node.get(leaf.left_child()).copied().unwrap_or_else(|| find_best_class(leaf))
    };
    batch.fold_leaves(1, executor, visit, |_| ())
}

/// Returns the index of the first maximum.
#[inline(always)]
pub fn argmax(values: impl Iterator<Item = f64>) -> i64 {
    let keep =
        |best: (f64, i64), next: (f64, i64)| select_unpredictable(next.0 > best.0, next, best);
    values.zip(0..).fold((f64::NEG_INFINITY, 0), keep).1
}

/// Returns each tree's prediction or, for an additive model, each round's scores: `rows × rounds ×
/// outputs`.
pub fn predict_per_tree(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let width = ensemble.output_width();
    if let Some(model) = ensemble.aggregation().additive_model() {
        return predict_per_round(PredictionBatch::from_matrix(ensemble, matrix), model, executor);
    }
    let visit = |index: usize, tree: &Tree, leaf, out: &mut [f64]| {
        accumulate_leaf(tree, leaf, &mut out[index * width..])
    };
    PredictionBatch::from_matrix(ensemble, matrix).fold_leaves(
        ensemble.trees().len() * width,
        executor,
        visit,
        |_| (),
    )
}

/// Returns the node index of each row's leaf: `rows × trees`.
pub fn predict_leaf_indices(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    executor: &Executor,
) -> Result<Vec<i64>> {
    let visit =
        |index: usize, _: &Tree, leaf: Node, out: &mut [i64]| out[index] = leaf.left_child() as i64;
    PredictionBatch::from_matrix(ensemble, matrix).fold_leaves(
        ensemble.trees().len(),
        executor,
        visit,
        |_| (),
    )
}
