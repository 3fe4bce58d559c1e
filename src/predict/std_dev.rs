//! The standard deviation of the trees' predictions.

use super::batch::PredictionBatch;
use crate::data::{FeatureMatrix, floor_to_power_of_two};
use crate::error::Result;
use crate::executor::Executor;
use crate::memory::try_allocate;
use crate::model::{Node, Tree, TreeEnsemble};

/// Returns the population standard deviation of `predict_per_tree` over rounds: `rows × outputs`.
pub fn predict_std(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let (width, n_rounds) = (ensemble.output_width(), ensemble.n_rounds() as f64);
    let target_scale =
        ensemble.trees().iter().map(|tree| tree.parts().scales.target).fold(0.0, f64::max);
    let target_scale = floor_to_power_of_two(target_scale);
    let visit = |_, tree: &Tree, leaf: Node, out: &mut [WelfordAccumulator]| {
        tree.for_each_leaf_value(leaf, |output, value| {
            out[output].add_sample(value / target_scale)
        });
    };
    // The trees of a round are summed into one sample.
    let visit_weighted = |index: usize, tree: &Tree, leaf: Node, out: &mut [WelfordAccumulator]| {
        let (tree_weight, is_last) =
            (ensemble.tree_weight(index), (index + 1).is_multiple_of(ensemble.trees_per_round()));
        tree.for_each_leaf_value(leaf, |output, value| {
            let moments = &mut out[tree_weight.output_offset + output];
            moments.round_sum += tree_weight.weight * value / target_scale;
            if is_last {
                let round = std::mem::take(&mut moments.round_sum);
                moments.add_sample(round);
            }
        });
    };
    let batch = PredictionBatch::from_matrix(ensemble, matrix);
    let moments = match ensemble.aggregation().is_mean() {
        true => batch.fold_leaves(width, executor, visit, |_| ())?,
        false => batch.fold_leaves(width, executor, visit_weighted, |_| ())?,
    };
    let mut deviations = try_allocate(matrix.n_rows(), width)?;
    for (deviation, moments) in deviations.iter_mut().zip(&moments) {
        *deviation = moments.compute_zero_padded_std(n_rounds) * target_scale;
    }
    Ok(deviations)
}

/// Welford's running mean and sum of squared deviations.
#[derive(Clone, Copy, Default)]
struct WelfordAccumulator {
    count: f64,
    mean: f64,
    sum_of_squares: f64,
    /// The partial sum of the current round.
    round_sum: f64,
}

impl WelfordAccumulator {
    fn add_sample(&mut self, value: f64) {
        let delta = value - self.mean;
        self.count += 1.0;
        self.mean += delta / self.count;
        self.sum_of_squares += delta * (value - self.mean);
    }

    /// Returns the standard deviation of the samples, padded with zeros to a count of `total`.
    fn compute_zero_padded_std(&self, total: f64) -> f64 {
        let between = self.mean * self.mean * self.count * (total - self.count) / total;
        ((self.sum_of_squares + between) / total).sqrt()
    }
}
