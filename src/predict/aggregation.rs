//! Sums of leaf values, and prediction for ensembles with an [`AdditiveModel`].

use std::hint::select_unpredictable;

use super::batch::PredictionBatch;
use super::bytewise::{is_bytewise_faster, predict_bytewise};
use crate::data::OutputKind;
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{AdditiveModel, LeafEntry, Node, Tree, TreeWeight};

/// Adds a leaf's weighted values to one row's `sums`.
#[inline(always)]
pub fn accumulate_weighted_leaf(
    tree_weight: TreeWeight,
    tree: &Tree,
    leaf: Node,
    sums: &mut [f64],
) {
    tree.for_each_leaf_value(leaf, |output, value| {
        sums[tree_weight.output_offset + output] += tree_weight.weight * value
    });
}

/// Adds a leaf's prediction to `sums`.
#[inline(always)]
pub fn accumulate_leaf(tree: &Tree, leaf: Node, sums: &mut [f64]) {
    // The compiler removes the multiplication by 1.
    accumulate_weighted_leaf(TreeWeight::UNIT, tree, leaf, sums);
}

/// As [`accumulate_leaf`] for two classes. It branches on whether the leaf is pure only if nearly all
/// are.
#[inline(always)]
pub(super) fn accumulate_binary_leaf(tree: &Tree, leaf: Node, sums: &mut [f64]) {
    const MIN_NODES_PER_RARE_ENTRY: usize = 32;
    static PURE_PROBABILITIES: [[f64; 2]; 2] = [[1.0, 0.0], [0.0, 1.0]];
    const fn entry(output: u32, value: f64) -> LeafEntry {
        LeafEntry { output, value }
    }
    static PURE_ENTRIES: [LeafEntry; 4] =
        [entry(0, 1.0), entry(1, 0.0), entry(0, 0.0), entry(1, 1.0)];
    let (start, len) = leaf.entry_range();
    let entries = &tree.parts().entries[..];
    if entries.len() * MIN_NODES_PER_RARE_ENTRY < tree.nodes().len() && len == 0 {
        let [first, second] = PURE_PROBABILITIES[start % 2];
        (sums[0], sums[1]) = (sums[0] + first, sums[1] + second);
        return;
    }
    let (entries, start) =
        select_unpredictable(len == 0, (&PURE_ENTRIES[..], 2 * start), (entries, start));
    match entries.get(start..start + 2) {
        Some(&[LeafEntry { output: 0, value: first }, LeafEntry { output: 1, value: second }])
            if len & !2 == 0 =>
        {
            (sums[0], sums[1]) = (sums[0] + first, sums[1] + second)
        }
        _ => accumulate_leaf(tree, leaf, sums),
    }
}

/// Returns each row's weighted sums under `model`, transformed by `finish_row`: `rows × outputs`.
pub fn predict_weighted_sums(
    batch: PredictionBatch,
    model: &AdditiveModel,
    finish_row: impl Fn(&mut [f64]) + Sync,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let (width, n_trees) = (model.width(), batch.ensemble.trees().len());
    let finish = |rows: &mut [f64]| rows.chunks_mut(width).for_each(&finish_row);
    if batch.ensemble.trees()[0].output_kind() != OutputKind::Value {
        let visit = |index, tree: &Tree, leaf, sums: &mut [f64]| {
            accumulate_weighted_leaf(model.tree_weight(index), tree, leaf, sums)
        };
        return batch.fold_leaves(width, executor, visit, finish);
    }
    if is_bytewise_faster(batch) {
        return predict_bytewise(batch.ensemble, batch.matrix, model, &finish, executor);
    }
    // A weight per tree avoids a modulo operation per leaf.
    let weights: Vec<TreeWeight> =
        model.tree_weights.iter().copied().cycle().take(n_trees).collect();
    let weights = &weights[..];
    let visit = move |index: usize, _: &Tree, leaf: Node, sums: &mut [f64]| {
        sums[weights[index].output_offset] += weights[index].weight * leaf.value()
    };
    batch.fold_leaves(width, executor, visit, finish)
}

/// Returns the scores that each round would give alone: `rows × rounds × outputs`.
pub(super) fn predict_per_round(
    batch: PredictionBatch,
    model: &AdditiveModel,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let (width, trees_per_round) = (model.width(), model.tree_weights.len());
    let visit = |index: usize, tree: &Tree, leaf, rounds: &mut [f64]| {
        accumulate_weighted_leaf(
            model.tree_weight(index),
            tree,
            leaf,
            &mut rounds[index / trees_per_round * width..],
        )
    };
    let finish = |rounds: &mut [f64]| {
        rounds
            .chunks_mut(width)
            .for_each(|sums| batch.ensemble.aggregation().sums_to_scores(sums, trees_per_round))
    };
    batch.fold_leaves(batch.ensemble.n_rounds() * width, executor, visit, finish)
}
