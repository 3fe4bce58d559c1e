//! The interface through which the boosting loop evaluates a loss: one block of rows at a time.
//!
//! The loop is compiled once, for `dyn BlockLoss`. Every [`Loss`] is a `BlockLoss` whose per-row
//! formulas are inlined. The two default losses implement it directly, so that they are vectorized.

use std::ops::Range;

use super::{LeafSample, Loss};
use crate::model::AdditiveModel;
use crate::predict::{BLOCK_ROWS, FloatBlock};

/// The unweighted results for each row of a block.
pub struct BlockOutput {
    pub losses: FloatBlock,
    /// `-gradient / Hessian`.
    pub steps: FloatBlock,
    pub hessians: FloatBlock,
}

impl Default for BlockOutput {
    fn default() -> Self {
        Self { losses: [0.0; BLOCK_ROWS], steps: [0.0; BLOCK_ROWS], hessians: [0.0; BLOCK_ROWS] }
    }
}

pub type LeafRenewal<'a> = Box<dyn Fn(&mut [LeafSample]) -> f64 + Sync + 'a>;

/// See [`Loss`] for the items that both traits have.
pub trait BlockLoss: Sync {
    fn additive_model(&self) -> &AdditiveModel;

    fn has_constant_hessian(&self) -> bool;

    /// The minimum absolute decrease of the mean loss that early stopping counts as an improvement.
    fn absolute_tolerance(&self) -> f64 {
        0.0
    }

    fn leaf_renewal(&self) -> Option<LeafRenewal<'_>> {
        None
    }

    /// Evaluates `rows`, given their `scores` for tree `tree_offset` of a round. With several trees
    /// per round, the scores are normalized and the losses are not needed.
    fn evaluate_block(
        &self,
        rows: Range<usize>,
        tree_offset: usize,
        scores: &FloatBlock,
        output: &mut BlockOutput,
    );

    /// With several trees per round, writes the value to subtract from all `scores` of each row,
    /// and the row's loss.
    fn normalize_block(
        &self,
        _rows: Range<usize>,
        _scores: &[FloatBlock],
        _log_normalizers: &mut FloatBlock,
        _losses: &mut FloatBlock,
    ) {
        unreachable!("this loss has one tree per round")
    }

    fn unscale_loss(&self, loss: f64) -> f64 {
        loss
    }
}

impl<L: Loss> BlockLoss for L {
    fn additive_model(&self) -> &AdditiveModel {
        Loss::additive_model(self)
    }

    fn has_constant_hessian(&self) -> bool {
        L::HAS_CONSTANT_HESSIAN
    }

    fn leaf_renewal(&self) -> Option<LeafRenewal<'_>> {
        let compute_leaf_value = L::LEAF_RENEWAL?;
        Some(Box::new(move |samples| compute_leaf_value(self, samples)))
    }

    fn evaluate_block(
        &self,
        rows: Range<usize>,
        _tree_offset: usize,
        scores: &FloatBlock,
        output: &mut BlockOutput,
    ) {
        for (offset, row) in (0..BLOCK_ROWS).zip(rows) {
            let score = self.transform_score(scores[offset]);
            (output.steps[offset], output.hessians[offset]) = self.compute_newton_step(row, score);
            output.losses[offset] = self.compute_loss(row, score);
        }
    }

    fn unscale_loss(&self, loss: f64) -> f64 {
        Loss::unscale_loss(self, loss)
    }
}
