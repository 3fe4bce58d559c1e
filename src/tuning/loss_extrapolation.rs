//! Extrapolates the out-of-bag loss of a small forest to a large one, which makes hyperparameter
//! search cheap.
//!
//! A small forest's out-of-bag loss is dominated by the variance of its trees, which would favor
//! large leaves. The difference between its even and odd trees estimates that variance, which is
//! then subtracted.

use super::calibration::CalibrationSet;
use crate::data::{FeatureMatrix, Target};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::forest::compute_in_bag_masks;
use crate::metrics::RowLoss;
use crate::model::{Link, Tree, TreeEnsemble};
use crate::predict::{PredictionBatch, accumulate_leaf};
use crate::sampling::BagSampler;

/// The number of probabilities that suffices to fit the three calibration parameters.
const CALIBRATION_VALUES: usize = 30_000;
const CALIBRATION_ROW_RANGE: std::ops::RangeInclusive<usize> = 500..=3000;

/// The training rows on which trials are compared.
#[derive(Clone, Copy)]
pub struct EvaluationSet<'a> {
    pub matrix: &'a FeatureMatrix<'a>,
    pub target: Target<'a>,
    pub rows: &'a [u32],
    /// By position in `rows`.
    pub weights: &'a [f64],
    /// The fraction of the training rows in each class.
    pub class_prior: &'a [f64],
    /// The divisor of regression residuals.
    pub target_scale: f64,
}

/// Returns each evaluation row's expected squared error, or calibrated Brier score, for a forest of
/// `n_planned_trees`. It is NaN if the row is in the bags of all even or all odd trees.
pub fn extrapolate_oob_losses(
    ensemble: &TreeEnsemble,
    sampler: &BagSampler,
    evaluation_set: EvaluationSet,
    n_planned_trees: usize,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let width = ensemble.output_width();
    evaluation_set.target.validate(evaluation_set.matrix.n_rows())?;
    sampler.check_row_count(evaluation_set.matrix.n_rows())?;
    ensemble.check_mean_aggregation("extrapolate the loss of")?;
    ensure!(
        evaluation_set.weights.len() == evaluation_set.rows.len(),
        "each evaluation row needs one weight"
    );
    ensure!(
        evaluation_set.target.output_kind() == ensemble.output_kind(),
        "the evaluation target does not match the trees' output"
    );
    let is_in_range = |&row: &u32| (row as usize) < sampler.n_rows();
    ensure!(evaluation_set.rows.iter().all(is_in_range), "an evaluation row is out of range");
    let in_bag_masks =
        compute_in_bag_masks(sampler, ensemble.n_rounds(), Some(evaluation_set.rows), executor)?;
    let batch = PredictionBatch {
        ensemble,
        matrix: evaluation_set.matrix,
        rows: Some(evaluation_set.rows),
        in_bag_masks: Some(&in_bag_masks),
    };
    // For each half of the trees, a row has `width` sums followed by a tree count.
    let visit = |index: usize, tree: &Tree, leaf, halves: &mut [f64]| {
        let half = &mut halves[index % 2 * (width + 1)..];
        accumulate_leaf(tree, leaf, half);
        half[width] += 1.0;
    };
    let halves = batch.fold_leaves(2 * (width + 1), executor, visit, |_| ())?;
    let link = match evaluation_set.target {
        Target::Classes { labels, .. } => {
            fit_calibration(&halves, labels, evaluation_set, executor)?
        }
        Target::Values(_) | Target::Vectors { .. } => Link::Identity,
    };
    let target_scale = if link == Link::Identity { evaluation_set.target_scale } else { 1.0 };
    let extrapolate = |means: &mut Vec<f64>, row: usize, halves: &[f64]| {
        let (even, odd) = halves.split_at(width + 1);
        let (n_even, n_odd) = (even[width], odd[width]);
        if n_even == 0.0 || n_odd == 0.0 {
            return f64::NAN;
        }
        means.clear();
        means.extend(average_halves(halves));
        means.extend(even[..width].iter().map(|sum| sum / n_even));
        means.extend(odd[..width].iter().map(|sum| sum / n_odd));
        means.chunks_mut(width).for_each(|mean| link.apply_inverse(mean));
        let get_target = |output: usize| match evaluation_set.target {
            Target::Classes { labels, .. } => f64::from(labels[row] as usize == output),
            Target::Values(values) | Target::Vectors { values, .. } => values[row * width + output],
        };
        let sum_squares = |get_residual: &dyn Fn(usize) -> f64| -> f64 {
            (0..width)
                .map(|output| {
                    RowLoss::Squared.evaluate_residual(get_residual(output) / target_scale)
                })
                .sum()
        };
        let variance = sum_squares(&|output| means[width + output] - means[2 * width + output])
            / (1.0 / n_even + 1.0 / n_odd);
        sum_squares(&|output| get_target(output) - means[output])
            - variance * (1.0 / (n_even + n_odd) - 1.0 / n_planned_trees as f64)
    };
    let blocks = evaluation_set.rows.chunks(1024).zip(halves.chunks(1024 * 2 * (width + 1)));
    let losses =
        executor.map_parallel(blocks, halves.len() * 20, Vec::new, |means, (rows, halves)| {
            let rows = rows.iter().zip(halves.chunks(2 * (width + 1)));
            Ok(rows
                .map(|(&row, halves)| extrapolate(means, row as usize, halves))
                .collect::<Vec<_>>())
        })?;
    Ok(losses.concat())
}

/// One row's mean over both halves.
fn average_halves(halves: &[f64]) -> impl Iterator<Item = f64> {
    let (even, odd) = halves.split_at(halves.len() / 2);
    let width = even.len() - 1;
    (0..width).map(move |output| (even[output] + odd[output]) / (even[width] + odd[width]))
}

/// Fits the calibration on evenly spaced evaluation rows.
fn fit_calibration(
    halves: &[f64],
    all_labels: &[u32],
    evaluation_set: EvaluationSet,
    executor: &Executor,
) -> Result<Link> {
    let (width, prior_len) =
        (evaluation_set.target.output_kind().width(), evaluation_set.class_prior.len());
    ensure!(prior_len == width, "class_prior has {prior_len} values for {width} classes");
    let sample_size = (CALIBRATION_VALUES / width.max(1))
        .clamp(*CALIBRATION_ROW_RANGE.start(), *CALIBRATION_ROW_RANGE.end());
    let (mut probabilities, mut labels, mut weights) = (Vec::new(), Vec::new(), Vec::new());
    let rows = halves.chunks(2 * (width + 1)).zip(evaluation_set.rows).zip(evaluation_set.weights);
    for ((halves, &row), &weight) in
        rows.step_by(evaluation_set.rows.len().div_ceil(sample_size).max(1))
    {
        if average_halves(halves).all(f64::is_finite) {
            probabilities.extend(average_halves(halves));
            labels.push(all_labels[row as usize]);
            weights.push(weight);
        }
    }
    CalibrationSet {
        probabilities: &probabilities,
        labels: &labels,
        weights: &weights,
        class_prior: evaluation_set.class_prior,
    }
    .fit_calibration(executor)
}
