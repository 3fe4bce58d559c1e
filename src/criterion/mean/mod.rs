//! Criteria whose leaves predict the mean of each output: squared error and Poisson deviance.
//! Multi-output classification also uses them, on one-hot class indicators.

mod loss;

use fearless_simd::{Simd, f64x8, prelude::*};

use self::loss::OutputSums;
pub use self::loss::{MeanLoss, PoissonDevianceLoss, SquaredErrorLoss};
use super::row_weights::{RowWeights, sum_lanes, sum_masked};
use super::targets::NumericTargets;
use super::{ChildStats, Criterion, CriterionBuffers, FittedLeaf, ParentStats, Relabeler};
use crate::data::NodeRows;
use crate::model::{LeafEntry, Node};
use crate::simd::{SimdLevel, pad_to_lanes, vectorized};

/// The [`Criterion`] for a loss `L` that the mean minimizes.
pub struct MeanCriterion<'a, L> {
    pub loss: L,
    pub targets: NumericTargets<'a>,
    pub weights: RowWeights<'a>,
    pub simd_level: SimdLevel,
    /// If set, it supplies each node's labels in place of `targets`.
    pub relabeler: Option<&'a dyn Relabeler>,
    /// The residuals of output `k` start at `k * stride`.
    pub buffers: &'a mut CriterionBuffers,
    stride: usize,
    total_weight: f64,
    pub output_moments: Vec<ResidualMoments>,
}

/// The moments of one output in the loaded node.
#[derive(Clone, Copy, Default)]
pub struct ResidualMoments {
    /// The first-pass mean; `residual_sum` corrects its rounding error.
    pub mean: f64,
    /// The sums of `w * r`, `|w * r|` and `w * r²`, for weights `w` and residuals `r`.
    residual_sum: f64,
    pub absolute_sum: f64,
    sum_of_squares: f64,
}

#[derive(Default)]
pub struct MeanAccumulator {
    weight: f64,
    output_sums: Vec<OutputSums>,
}

impl<'a, L: MeanLoss> MeanCriterion<'a, L> {
    pub fn new(
        loss: L,
        targets: NumericTargets<'a>,
        weights: RowWeights<'a>,
        simd_level: SimdLevel,
        buffers: &'a mut CriterionBuffers,
    ) -> Self {
        let output_moments = vec![ResidualMoments::default(); targets.width];
        Self {
            loss,
            targets,
            weights,
            simd_level,
            relabeler: None,
            buffers,
            stride: 0,
            total_weight: 0.0,
            output_moments,
        }
    }

    pub fn with_relabeler(mut self, relabeler: Option<&'a dyn Relabeler>) -> Self {
        if let Some(relabeler) = relabeler {
            self.weights.are_counts &= !relabeler.changes_weights();
            self.targets.scale = 1.0;
        }
        Self { relabeler, ..self }
    }

    /// Computes the weighted residuals and the moments of one output.
    #[inline(always)]
    fn compute_residuals<S: Simd>(&mut self, simd: S, rows: &NodeRows, output: usize) {
        let NumericTargets { values: targets, width, scale: target_scale, .. } = self.targets;
        let CriterionBuffers { weights, residuals, weighted_targets, .. } = &mut *self.buffers;
        let output_range = output * self.stride..(output + 1) * self.stride;
        let values = &mut residuals[output_range.clone()];
        if let Some(relabeler) = self.relabeler {
            let len = rows.len();
            relabeler.relabel_rows(rows.rows(), &mut weights[..len], &mut values[..len]);
        } else {
            let targets = &targets[output..];
            for (value, &row) in values.iter_mut().zip(rows.rows()) {
                *value = targets[row as u32 as usize * width];
            }
        }
        let weights = weights[..self.stride].as_chunks::<8>().0;
        let values = values.as_chunks_mut::<8>().0;
        let (zero, scale) = (f64x8::splat(simd, 0.0), target_scale.recip());
        let (mut weight, mut sum) = (zero, zero);
        for (index, (weights, values)) in weights.iter().zip(values.iter_mut()).enumerate() {
            let weights = f64x8::from_slice(simd, weights);
            let scaled = weights.simd_gt(0.0).select(f64x8::from_slice(simd, values) * scale, zero);
            scaled.store_slice(values);
            if L::NEEDS_TARGETS {
                (weights * scaled)
                    .store_slice(&mut weighted_targets[output_range.start + 8 * index..][..8]);
            }
            weight += weights;
            sum += weights * scaled;
        }
        self.total_weight = sum_lanes(weight);
        let mean = sum_lanes(sum) / self.total_weight;
        let (mut sum, mut absolute_sum, mut sum_of_squares) = (zero, zero, zero);
        for (weights, values) in weights.iter().zip(values) {
            let residuals = f64x8::from_slice(simd, values) - mean;
            let weighted = f64x8::from_slice(simd, weights) * residuals;
            weighted.store_slice(values);
            sum += weighted;
            absolute_sum += weighted.abs();
            sum_of_squares += weighted * residuals;
        }
        self.output_moments[output] = ResidualMoments {
            mean,
            residual_sum: sum_lanes(sum),
            absolute_sum: sum_lanes(absolute_sum),
            sum_of_squares: sum_lanes(sum_of_squares),
        };
    }

    /// Returns the loaded node's weight times its impurity.
    fn compute_total_loss(&self, rows: &NodeRows) -> f64 {
        let compute_output_loss = |(output, moments): (usize, &ResidualMoments)| {
            let compute_row_loss = |(&row, weight): (&i32, &f64)| {
                Some(
                    weight
                        * self.loss.compute_row_loss(
                            moments.mean,
                            self.targets.get_row(row)[output] / self.targets.scale,
                        )?,
                )
            };
            let total_loss: Option<f64> =
                rows.rows().iter().zip(self.buffers.weights.iter()).map(compute_row_loss).sum();
            total_loss.unwrap_or(
                moments.sum_of_squares
                    - moments.residual_sum / self.total_weight * moments.residual_sum,
            )
        };
        self.output_moments.iter().enumerate().map(compute_output_loss).sum::<f64>().max(0.0)
            * self.targets.output_weight
    }
}

impl<L: MeanLoss> Criterion for MeanCriterion<'_, L> {
    type ChildAccumulator = MeanAccumulator;

    #[inline]
    fn is_pure(&self, rows: &NodeRows) -> bool {
        match self.relabeler {
            Some(relabeler) => relabeler.is_pure(rows.rows()),
            None => self.targets.are_constant(rows),
        }
    }

    fn load_node(&mut self, rows: &NodeRows) {
        self.stride = pad_to_lanes(rows.len());
        self.buffers.residuals.ensure_len(self.stride * self.targets.width);
        if L::NEEDS_TARGETS {
            self.buffers.weighted_targets.ensure_len(self.stride * self.targets.width);
        }
        vectorized!(self.simd_level, simd => {
            self.weights.write_weights(simd, rows, &mut self.buffers.weights);
            for output in 0..self.targets.width {
                self.compute_residuals(simd, rows, output);
            }
        });
    }

    fn release_buffers(&mut self) {
        *self.buffers = CriterionBuffers::default();
    }

    fn prepare_exact_scan(&mut self, rows: &NodeRows) -> ParentStats {
        let compute_gain =
            |&ResidualMoments { mean, residual_sum: residual, .. }: &ResidualMoments| {
                self.loss.compute_gain(
                    mean,
                    self.total_weight,
                    OutputSums { residual, target: mean * self.total_weight + residual },
                )
            };
        let cost =
            -self.output_moments.iter().map(compute_gain).sum::<f64>() * self.targets.output_weight;
        ParentStats { cost, weighted_impurity: self.compute_total_loss(rows) }
    }

    fn init_child(&self, child: &mut MeanAccumulator, rows: &NodeRows, masks: &[u16]) {
        let CriterionBuffers { weights, residuals, weighted_targets, .. } = &*self.buffers;
        child.output_sums.resize(self.targets.width, OutputSums::default());
        vectorized!(self.simd_level, simd => {
            child.weight = sum_masked(simd, weights, masks, 0..rows.len());
            for (output, sums) in child.output_sums.iter_mut().enumerate() {
                let start = output * self.stride;
                sums.residual = sum_masked(simd, &residuals[start..], masks, 0..rows.len());
                if L::NEEDS_TARGETS {
                    sums.target =
                        sum_masked(simd, &weighted_targets[start..], masks, 0..rows.len());
                }
            }
        });
    }

    #[inline]
    fn add_row(&self, child: &mut MeanAccumulator, position: usize) {
        child.weight += self.buffers.weights[position];
        for (output, sums) in child.output_sums.iter_mut().enumerate() {
            sums.residual += self.buffers.residuals[output * self.stride + position];
            if L::NEEDS_TARGETS {
                sums.target += self.buffers.weighted_targets[output * self.stride + position];
            }
        }
    }

    #[inline]
    fn compute_child_stats(&self, child: &MeanAccumulator) -> ChildStats {
        let outputs = self.output_moments.iter().zip(&child.output_sums);
        let gain: f64 = outputs
            .map(|(moments, &sums)| self.loss.compute_gain(moments.mean, child.weight, sums))
            .sum();
        let value = self.output_moments[0].mean + child.output_sums[0].residual / child.weight;
        ChildStats { cost: -gain * self.targets.output_weight, weight: child.weight, value }
    }

    #[inline]
    fn build_leaf(
        &mut self,
        rows: &NodeRows,
        index: u32,
        entries: &mut Vec<LeafEntry>,
    ) -> FittedLeaf {
        if self.relabeler.is_some() {
            let weight = self.weights.sum_weights(rows, 0..rows.len());
            return FittedLeaf { node: Node::new_value_leaf(index, 0.0), weight, impurity: 0.0 };
        }
        if self.is_pure(rows) {
            let weight = self.weights.sum_weights(rows, 0..rows.len());
            let outputs = self
                .targets
                .get_row(rows.rows()[0])
                .iter()
                .map(|value| value * self.loss.compute_shrinkage(weight));
            return FittedLeaf {
                node: self.targets.build_leaf(index, outputs, entries),
                weight,
                impurity: 0.0,
            };
        }
        self.load_node(rows);
        let (weight, scale) = (
            self.total_weight,
            self.targets.scale * self.loss.compute_shrinkage(self.total_weight),
        );
        let outputs = self
            .output_moments
            .iter()
            .map(|moments| (moments.mean + moments.residual_sum / weight) * scale);
        FittedLeaf {
            node: self.targets.build_leaf(index, outputs, entries),
            weight,
            impurity: self.compute_total_loss(rows) / weight,
        }
    }
}
