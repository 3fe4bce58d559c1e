//! The squared error, for regression.

use std::ops::Range;

use super::{BlockLoss, BlockOutput, LossInput};
use crate::data::floor_to_power_of_two;
use crate::error::Result;
use crate::model::{AdditiveModel, Link};
use crate::predict::{BLOCK_ROWS, FloatBlock};
use crate::simd::{SimdLevel, vectorized};

pub struct SquaredError<'a> {
    targets: &'a [f64],
    model: AdditiveModel,
    /// The divisor of residuals, which keeps their squares in range.
    residual_scale: f64,
}

impl<'a> SquaredError<'a> {
    /// `base_score` defaults to the weighted mean of the targets.
    pub fn new(input: LossInput<'a>) -> Result<Self> {
        let targets = input.get_numeric_targets()?;
        let get_residual = |row: usize| targets[row] - input.get_offset(row);
        // Centering on one of the targets makes the mean of a constant exact.
        let origin = input.iter_rows().next().map_or(0.0, get_residual);
        let compute_mean = || origin + input.compute_mean(|row| get_residual(row) - origin);
        let base_score = input.base_score.unwrap_or_else(compute_mean);
        let model = input.build_identity_model(targets, base_score)?;
        let max_residual =
            input.iter_rows().map(|row| (get_residual(row) - base_score).abs()).fold(0.0, f64::max);
        Ok(Self { targets, model, residual_scale: floor_to_power_of_two(max_residual) })
    }
}

impl BlockLoss for SquaredError<'_> {
    fn additive_model(&self) -> &AdditiveModel {
        &self.model
    }

    fn has_constant_hessian(&self) -> bool {
        true
    }

    fn evaluate_block(
        &self,
        rows: Range<usize>,
        _tree_offset: usize,
        scores: &FloatBlock,
        output: &mut BlockOutput,
    ) {
        let (targets, factor) = (&self.targets[rows], self.residual_scale.recip());
        let min_prediction =
            if self.model.link == Link::NonNegative { 0.0 } else { f64::NEG_INFINITY };
        vectorized!(SimdLevel::selected(), _simd => for offset in 0..targets.len().min(BLOCK_ROWS) {
            // Trees fit the residuals of the unclipped score. Only the loss applies the link.
            output.steps[offset] = targets[offset] - scores[offset];
            output.losses[offset] = ((targets[offset] - scores[offset].max(min_prediction)) * factor).powi(2);
        });
    }

    fn unscale_loss(&self, loss: f64) -> f64 {
        loss * self.residual_scale * self.residual_scale
    }
}
