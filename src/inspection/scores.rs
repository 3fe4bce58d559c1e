//! Predictions and losses that respect the in-bag masks of a [`RowSelection`].

use std::ops::Range;

use super::row_selection::RowSelection;
use crate::error::Result;
use crate::executor::Executor;
use crate::memory::try_allocate;
use crate::metrics::LossEvaluator;
use crate::predict::{KeyBlock, accumulate_weighted_leaf, find_leaves};

/// The maximum number of keys and sums in one block of rows.
const BLOCK_VALUES: usize = 1 << 17;

/// A block of rows, and their sums over the trees added so far.
#[derive(Default)]
struct PredictionAccumulator {
    keys: KeyBlock,
    sums: Vec<f64>,
    tree_counts: Vec<usize>,
    /// The rows that the latest tree scored.
    scored_rows: Vec<u32>,
    leaves: Vec<u32>,
}

impl PredictionAccumulator {
    fn choose_block_rows(selection: &RowSelection) -> usize {
        let row_values =
            selection.ensemble.key_encodings().len() + selection.ensemble.output_width();
        selection.choose_block_rows((BLOCK_VALUES / row_values).max(64))
    }

    fn load_block(&mut self, selection: &RowSelection, positions: Range<usize>) {
        selection
            .fill_key_block(&mut self.keys, positions.len(), |offset| positions.start + offset);
        self.sums = vec![0.0; positions.len() * selection.ensemble.output_width()];
        self.tree_counts = vec![0; positions.len()];
    }

    fn add_tree(&mut self, selection: &RowSelection, positions: Range<usize>, index: usize) {
        let ensemble = selection.ensemble;
        let (tree, width) = (&*ensemble.trees()[index], ensemble.output_width());
        selection.collect_scored_rows(index, positions, &mut self.scored_rows);
        self.leaves.resize(self.scored_rows.len(), 0);
        find_leaves(tree, &self.keys, &self.scored_rows, &mut self.leaves);
        for (&row, &leaf) in self.scored_rows.iter().zip(&self.leaves) {
            accumulate_weighted_leaf(
                ensemble.tree_weight(index),
                tree,
                tree.nodes()[leaf as usize],
                &mut self.sums[row as usize * width..],
            );
            self.tree_counts[row as usize] += 1;
        }
    }
}

/// `rows × outputs`; NaN in a row that no tree may score.
pub fn predict_selection(selection: &RowSelection, executor: &Executor) -> Result<Vec<f64>> {
    let (ensemble, block_rows) =
        (selection.ensemble, PredictionAccumulator::choose_block_rows(selection));
    let mut out = try_allocate(selection.len(), ensemble.output_width())?;
    executor.add_total_work(selection.len());
    let blocks =
        selection.iter_blocks(block_rows).zip(out.chunks_mut(block_rows * ensemble.output_width()));
    executor.map_parallel(
        blocks,
        selection.estimate_cost(),
        PredictionAccumulator::default,
        |accumulator, (positions, out)| {
            accumulator.load_block(selection, positions.clone());
            for index in 0..ensemble.trees().len() {
                executor.check_cancelled()?;
                accumulator.add_tree(selection, positions.clone(), index);
            }
            out.copy_from_slice(&accumulator.sums);
            let rows = out.chunks_mut(ensemble.output_width()).zip(&accumulator.tree_counts);
            for (position, (sums, &count)) in positions.clone().zip(rows) {
                selection.finalize_prediction(position, sums, count);
            }
            executor.add_completed_work(positions.len());
            Ok(())
        },
    )?;
    Ok(out)
}

/// Returns `rows × 2`: the first output's prediction, and the sample standard deviation of the
/// first tree of each round, which is NaN for fewer than two rounds.
///
/// This is the scale of conformal scores, and deliberately not `predict_std`. Bessel's correction
/// makes a row's few out-of-bag trees comparable with all trees on a new row. Saved models store
/// scores on this scale, so its definition is part of the file format.
pub fn predict_with_std(selection: &RowSelection, executor: &Executor) -> Result<Vec<f64>> {
    let (ensemble, block_rows) =
        (selection.ensemble, PredictionAccumulator::choose_block_rows(selection));
    let (target_scale, width) =
        (ensemble.trees()[0].parts().scales.target, ensemble.output_width());
    let mut out = try_allocate(selection.len(), 2)?;
    executor.add_total_work(selection.len());
    let blocks = selection.iter_blocks(block_rows).zip(out.chunks_mut(block_rows * 2));
    executor.map_parallel(
        blocks,
        selection.estimate_cost(),
        PredictionAccumulator::default,
        |accumulator, (positions, out)| {
            accumulator.load_block(selection, positions.clone());
            // Shifting by each row's first value avoids cancellation in the variance.
            let mut moments = vec![(0.0, 0.0, 0.0); positions.len()];
            for (index, tree) in ensemble.trees().iter().enumerate() {
                executor.check_cancelled()?;
                accumulator.add_tree(selection, positions.clone(), index);
                if !index.is_multiple_of(ensemble.trees_per_round()) {
                    continue;
                }
                for (&row, &leaf) in accumulator.scored_rows.iter().zip(&accumulator.leaves) {
                    let value = tree.get_leaf_value(leaf as usize, 0) / target_scale;
                    let (shift, sum, sum_of_squares) = &mut moments[row as usize];
                    *shift =
                        if accumulator.tree_counts[row as usize] == 1 { value } else { *shift };
                    *sum += value - *shift;
                    *sum_of_squares += (value - *shift) * (value - *shift);
                }
            }
            let rows =
                accumulator.sums.chunks_mut(width).zip(&accumulator.tree_counts).zip(moments);
            let outputs = positions.clone().zip(out.chunks_mut(2));
            for ((position, out), ((sums, &count), (_, sum, sum_of_squares))) in outputs.zip(rows) {
                selection.finalize_prediction(position, sums, count);
                let rounds = (count / ensemble.trees_per_round()) as f64;
                let variance = (sum_of_squares - sum * sum / rounds) / (rounds - 1.0);
                out.copy_from_slice(&[sums[0], variance.abs().sqrt() * target_scale]);
            }
            executor.add_completed_work(positions.len());
            Ok(())
        },
    )?;
    Ok(out)
}

/// The mean loss after 1, 2, … rounds of trees, over the rows that some tree has scored by then.
pub fn compute_loss_curve(
    selection: &RowSelection,
    evaluator: &LossEvaluator,
    executor: &Executor,
) -> Result<Vec<f64>> {
    evaluator.validate(selection.len())?;
    let (ensemble, width) = (selection.ensemble, selection.ensemble.output_width());
    executor.add_total_work(selection.len());
    let blocks = selection.iter_blocks(PredictionAccumulator::choose_block_rows(selection));
    let totals = executor.map_parallel(
        blocks,
        selection.estimate_cost(),
        PredictionAccumulator::default,
        |accumulator, positions| {
            accumulator.load_block(selection, positions.clone());
            let mut rows = vec![[0.0; 2]; positions.len()];
            let mut prediction = vec![0.0; width];
            let mut totals = Vec::with_capacity(ensemble.trees().len());
            for index in 0..ensemble.trees().len() {
                executor.check_cancelled()?;
                accumulator.add_tree(selection, positions.clone(), index);
                if !(index + 1).is_multiple_of(ensemble.trees_per_round()) {
                    continue;
                }
                for row in accumulator.scored_rows.iter().map(|&row| row as usize) {
                    prediction
                        .iter_mut()
                        .zip(&accumulator.sums[row * width..])
                        .for_each(|(p, s)| *p = *s);
                    let (position, count) = (positions.start + row, accumulator.tree_counts[row]);
                    selection.finalize_prediction(position, &mut prediction, count);
                    let weight = evaluator.weights[position];
                    rows[row] =
                        [weight * evaluator.compute_row_loss(position, &prediction), weight];
                }
                totals.push(sum_pairs(rows.iter().copied()));
            }
            executor.add_completed_work(positions.len());
            Ok(totals)
        },
    )?;
    let mean_after = |index: usize| {
        let [loss, weight] = sum_pairs(totals.iter().map(|block| block[index]));
        loss / weight
    };
    Ok((0..ensemble.trees().len() / ensemble.trees_per_round()).map(mean_after).collect())
}

fn sum_pairs(pairs: impl Iterator<Item = [f64; 2]>) -> [f64; 2] {
    pairs.fold([0.0; 2], |sum, pair| [sum[0] + pair[0], sum[1] + pair[1]])
}
