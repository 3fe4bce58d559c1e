//! The log loss: logistic for two classes, and softmax cross-entropy otherwise.

use std::ops::Range;

use super::{BlockLoss, BlockOutput, LossInput};
use crate::data::Target;
use crate::error::{Error, Result, ensure};
use crate::model::{AdditiveModel, Link, TreeWeight};
use crate::predict::{BLOCK_ROWS, FloatBlock};
use crate::simd::{SimdLevel, compute_exp, compute_ln, vectorized};

/// The lower bound on Hessians and class priors, which keeps steps and base scores finite.
const EPSILON: f64 = 1e-16;
/// The limits of the search for base scores under offsets. The trees fit any remaining error.
const MAX_BASE_SCORE_ITERATIONS: usize = 20;
const BASE_SCORE_TOLERANCE: f64 = 1e-6;

pub struct LogLoss<'a> {
    labels: &'a [u32],
    model: AdditiveModel,
}

impl<'a> LogLoss<'a> {
    /// `base_score` is a probability. By default, the initial prediction is the class prior.
    pub fn new(input: LossInput<'a>) -> Result<Self> {
        let LossInput { target, row_weights, offsets, base_score } = input;
        let Target::Classes { labels, n_classes } = target else {
            return Err(Error::Invalid("loss='log_loss' requires one target of classes".into()));
        };
        if let Some(probability) = base_score {
            ensure!(
                0.0 < probability && probability < 1.0,
                "a classifier's base_score is a probability, and must lie between 0 and 1, not {probability}"
            );
        }
        let mut priors = vec![0.0; n_classes];
        labels
            .iter()
            .zip(row_weights)
            .for_each(|(&label, weight)| priors[label as usize] += weight);
        let total_weight: f64 = priors.iter().sum();
        priors.iter_mut().for_each(|prior| *prior = (*prior / total_weight).max(EPSILON));
        let create_tree_weight = |output_offset| TreeWeight { output_offset, weight: 1.0 };
        let mut model = if n_classes == 2 {
            let log_odds = base_score.map_or(priors[1] / priors[0], |p| p / (1.0 - p)).ln();
            AdditiveModel {
                tree_weights: vec![create_tree_weight(1)],
                base_scores: vec![-log_odds, log_odds],
                link: Link::Logistic,
            }
        } else {
            AdditiveModel {
                tree_weights: (0..n_classes).map(create_tree_weight).collect(),
                base_scores: priors.iter().map(|prior| base_score.unwrap_or(prior.ln())).collect(),
                link: Link::Softmax,
            }
        };
        input.check_offset_count(model.tree_weights.len())?;
        if let (Some(offsets), None) = (offsets, base_score) {
            fit_base_scores(&mut model, &priors, input, offsets);
        }
        Ok(Self { labels, model })
    }
}

/// Shifts the base scores until the mean probabilities, with the `offsets`, equal the `priors`.
fn fit_base_scores(model: &mut AdditiveModel, priors: &[f64], input: LossInput, offsets: &[f64]) {
    let (total_weight, tree_count) =
        (input.row_weights.iter().sum::<f64>(), model.tree_weights.len());
    for (index, tree_weight) in model.tree_weights.iter().enumerate() {
        model.base_scores[tree_weight.output_offset] -=
            input.compute_mean(|row| offsets[row * tree_count + index]);
    }
    let mut scores = model.base_scores.clone();
    for _ in 0..MAX_BASE_SCORE_ITERATIONS {
        let mut means = vec![0.0; priors.len()];
        for row in input.iter_rows() {
            scores.copy_from_slice(&model.base_scores);
            for (tree_weight, offset) in model.tree_weights.iter().zip(&offsets[row * tree_count..])
            {
                scores[tree_weight.output_offset] += offset;
            }
            model.link.apply_inverse(&mut scores);
            let fraction = input.row_weights[row] / total_weight;
            means.iter_mut().zip(&scores).for_each(|(mean, p)| *mean += fraction * p);
        }
        let steps: Vec<f64> = priors
            .iter()
            .zip(means)
            .map(|(prior, mean)| (prior / mean.max(EPSILON)).ln())
            .collect();
        if let [first, second] = &mut model.base_scores[..] {
            *second += steps[1] - steps[0];
            *first = -*second;
        } else {
            model.base_scores.iter_mut().zip(&steps).for_each(|(score, step)| *score += step);
        }
        if steps.iter().all(|step| step.abs() < BASE_SCORE_TOLERANCE) {
            break;
        }
    }
}

impl BlockLoss for LogLoss<'_> {
    fn additive_model(&self) -> &AdditiveModel {
        &self.model
    }

    fn has_constant_hessian(&self) -> bool {
        false
    }

    /// On separable classes, the relative improvement never vanishes.
    fn absolute_tolerance(&self) -> f64 {
        1e-6
    }

    fn evaluate_block(
        &self,
        rows: Range<usize>,
        tree_offset: usize,
        scores: &FloatBlock,
        output: &mut BlockOutput,
    ) {
        let labels = &self.labels[rows];
        vectorized!(SimdLevel::selected(), _simd => match self.model.link {
            Link::Logistic => evaluate_logistic(labels, scores, output),
            _ => evaluate_softmax_class(labels, (tree_offset as u32, self.model.width() as f64), scores, output),
        });
    }

    fn normalize_block(
        &self,
        rows: Range<usize>,
        scores: &[FloatBlock],
        log_normalizers: &mut FloatBlock,
        losses: &mut FloatBlock,
    ) {
        vectorized!(SimdLevel::selected(), _simd => compute_log_sum_exp(scores, log_normalizers));
        for (offset, &label) in self.labels[rows].iter().enumerate() {
            losses[offset] = log_normalizers[offset] - scores[label as usize][offset];
        }
    }
}

#[inline(always)]
fn evaluate_logistic(labels: &[u32], log_odds: &FloatBlock, output: &mut BlockOutput) {
    // Several short loops overlap their iterations better than one long one.
    let mut odds = [0.0; BLOCK_ROWS];
    for offset in 0..BLOCK_ROWS {
        odds[offset] = compute_exp(-log_odds[offset].abs());
    }
    for offset in 0..BLOCK_ROWS {
        output.losses[offset] = compute_ln(1.0 + odds[offset]);
    }
    for offset in 0..labels.len().min(BLOCK_ROWS) {
        let sign = if labels[offset] == 1 { 1.0 } else { -1.0 };
        let margin = sign * log_odds[offset];
        // Both probabilities keep their full relative precision.
        let likely = 1.0 / (1.0 + odds[offset]);
        let unlikely = odds[offset] * likely;
        let hessian = (likely * unlikely).max(EPSILON);
        output.steps[offset] = sign * if margin > 0.0 { unlikely } else { likely } / hessian;
        output.hessians[offset] = hessian;
        output.losses[offset] += (-margin).max(0.0);
    }
}

#[inline(always)]
fn evaluate_softmax_class(
    labels: &[u32],
    (class, class_count): (u32, f64),
    log_probabilities: &FloatBlock,
    output: &mut BlockOutput,
) {
    // One class's score is redundant, so Friedman (2001) shortens each step by this factor.
    let factor = class_count / (class_count - 1.0).max(1.0);
    for offset in 0..labels.len().min(BLOCK_ROWS) {
        let probability = compute_exp(log_probabilities[offset]);
        let hessian = (factor * probability * (1.0 - probability)).max(EPSILON);
        let indicator = if labels[offset] == class { 1.0 } else { 0.0 };
        output.steps[offset] = (indicator - probability) / hessian;
        output.hessians[offset] = hessian;
    }
}

#[inline(always)]
fn compute_log_sum_exp(scores: &[FloatBlock], out: &mut FloatBlock) {
    let (mut max_scores, mut sums) = (scores[0], [0.0; BLOCK_ROWS]);
    for scores in scores {
        for offset in 0..BLOCK_ROWS {
            max_scores[offset] = max_scores[offset].max(scores[offset]);
        }
    }
    for scores in scores {
        for offset in 0..BLOCK_ROWS {
            sums[offset] += compute_exp(scores[offset] - max_scores[offset]);
        }
    }
    for offset in 0..BLOCK_ROWS {
        out[offset] = max_scores[offset] + compute_ln(sums[offset]);
    }
}
