//! Tests of the [`Loss`] interface. The Python tests compare the built-in losses with a reference.

use ndarray::Array2;

use super::*;
use crate::data::{FeatureMatrix, RankedMatrix, Target};
use crate::model::{AdditiveModel, CriterionKind, Link, TreeWeight};
use crate::predict::predict;
use crate::sampling::{BagSampler, BagSize};

/// Splits on the signs of the residuals, and sets each leaf to their unweighted median.
struct MedianLoss<'a> {
    targets: &'a [f64],
    model: AdditiveModel,
}

impl Loss for MedianLoss<'_> {
    const HAS_CONSTANT_HESSIAN: bool = true;
    const LEAF_RENEWAL: Option<fn(&Self, &mut [LeafSample]) -> f64> = Some(|loss, samples| {
        let get_residual = |sample: &LeafSample| loss.targets[sample.row] - sample.score;
        samples.sort_by(|a, b| get_residual(a).total_cmp(&get_residual(b)));
        get_residual(&samples[samples.len() / 2])
    });

    fn additive_model(&self) -> &AdditiveModel {
        &self.model
    }

    fn compute_newton_step(&self, row: usize, score: f64) -> (f64, f64) {
        ((self.targets[row] - score).signum(), 1.0)
    }

    fn compute_loss(&self, row: usize, score: f64) -> f64 {
        (self.targets[row] - score).abs()
    }
}

#[test]
fn renewed_leaves_take_scaled_steps_to_the_median() -> Result<()> {
    let (targets, executor) = ([-900.0, -7.0, -6.0, 16.0, 17.0, 900.0], Executor::new(1));
    let features = Array2::from_shape_fn((6, 1), |(row, _)| (row / 3) as f64);
    let matrix = FeatureMatrix::from_dense(features.view());
    let dataset = Dataset {
        ranked_matrix: &RankedMatrix::new(&matrix, &[None], &executor)?,
        target: Target::Values(&targets),
        weights: &SampleWeights::new(None, 6)?,
        sampler: &BagSampler::new(0, 6, None, None, BagSize::All, false)?,
    };
    let tree_params =
        TreeParams { learning_rate: 0.5, ..TreeParams::unlimited(CriterionKind::SquaredError, 1) };
    let params = BoostingParams {
        loss: LossKind::SquaredError,
        max_rounds: 2,
        base_score: None,
        offsets: None,
        max_step: f64::INFINITY,
        early_stopping: None,
        seed: 0,
    };
    let model = AdditiveModel {
        tree_weights: vec![TreeWeight::UNIT],
        base_scores: vec![1.0],
        link: Link::Identity,
    };
    let loss = MedianLoss { targets: &targets, model };
    let (row_weights, tree_params) = (&[1.0; 6], &tree_params);
    let result = minimize_loss(&BoostingContext {
        dataset,
        row_weights,
        training_weights: row_weights,
        loss: &loss,
        tree_params,
        params,
        executor: &executor,
    })?;
    // Two half steps from 1 cover three quarters of the distance to the medians, -7 and 17.
    assert_eq!(
        predict(&result.ensemble, &matrix, &executor)?,
        [-5.0, -5.0, -5.0, 13.0, 13.0, 13.0]
    );
    Ok(())
}
