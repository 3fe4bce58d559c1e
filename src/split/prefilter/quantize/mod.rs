//! Converts the node that a criterion has loaded to the prefilter's input.
//!
//! [`QuantizeNode`] is an optional fast path: the split finders call it, and scan every threshold
//! exactly if it returns `None`.

mod gain_function;
mod stats;
mod target_deltas;

pub use self::gain_function::{ClassGain, GainFunction, MeanGain};
pub use self::stats::{QuantizedStats, StatisticKind};
pub use self::target_deltas::SortedTargetDeltas;
use crate::criterion::{
    ClassificationCriterion, Criterion, DispersionCriterion, MeanCriterion, MedianAccumulator,
    StdAccumulator,
};
use crate::data::NodeRows;
use crate::simd::{AlignedBuffer, SimdLevel, pad_to_lanes, vectorized};

/// A node's statistics in `i32` and `f32`: the input of the prefilter.
#[derive(Clone, Copy)]
pub enum QuantizedNode<'a> {
    Stats(&'a QuantizedStats),
    TargetDeltas(&'a SortedTargetDeltas),
}

/// The storage behind a [`QuantizedNode`], reused from node to node.
#[derive(Default)]
pub struct QuantizationBuffers {
    stats: QuantizedStats,
    target_deltas: SortedTargetDeltas,
    /// Values to be quantized that the criterion does not itself store.
    unquantized: AlignedBuffer<f64>,
}

/// A criterion's support for the prefilter. An empty `impl` opts out.
pub trait QuantizeNode: Criterion {
    /// Quantizes the loaded node `rows`, or returns `None` if the prefilter cannot score it.
    fn quantize_node<'b>(
        &self,
        _rows: &NodeRows,
        _simd_level: SimdLevel,
        _buffers: &'b mut QuantizationBuffers,
    ) -> Option<QuantizedNode<'b>> {
        None
    }
}

impl<I: ClassGain> QuantizeNode for ClassificationCriterion<'_, I> {
    fn quantize_node<'b>(
        &self,
        rows: &NodeRows,
        simd_level: SimdLevel,
        buffers: &'b mut QuantizationBuffers,
    ) -> Option<QuantizedNode<'b>> {
        let stats = &mut buffers.stats;
        stats.gain_function = I::GAIN_FUNCTION;
        vectorized!(simd_level, simd => {
            stats.quantize_weights(simd, rows, self.weights, &self.buffers.weights);
            stats.sum_class_weights(simd, rows);
        });
        Some(QuantizedNode::Stats(stats))
    }
}

impl<L: MeanGain> QuantizeNode for MeanCriterion<'_, L> {
    fn quantize_node<'b>(
        &self,
        rows: &NodeRows,
        simd_level: SimdLevel,
        buffers: &'b mut QuantizationBuffers,
    ) -> Option<QuantizedNode<'b>> {
        let (stats, residuals) = (&mut buffers.stats, &self.buffers.residuals);
        stats.gain_function = self.loss.get_gain_function()?;
        let max_absolute_sum = self
            .output_moments
            .iter()
            .fold(0.0, |maximum: f64, moments| maximum.max(moments.absolute_sum));
        let centers = self.output_moments.iter().map(|moments| moments.mean);
        let is_usable = vectorized!(simd_level, simd => {
            stats.quantize_weights(simd, rows, self.weights, &self.buffers.weights);
            stats.quantize_residuals(simd, rows.len(), residuals, centers, max_absolute_sum)
        });
        is_usable.then_some(QuantizedNode::Stats(stats))
    }
}

impl QuantizeNode for DispersionCriterion<'_, MedianAccumulator> {
    fn quantize_node<'b>(
        &self,
        rows: &NodeRows,
        simd_level: SimdLevel,
        buffers: &'b mut QuantizationBuffers,
    ) -> Option<QuantizedNode<'b>> {
        let QuantizationBuffers { stats, target_deltas, unquantized } = buffers;
        vectorized!(simd_level, simd => {
            let exact_weights = self.weights.write_weights(simd, rows, unquantized);
            stats.quantize_weights(simd, rows, self.weights, exact_weights);
        });
        target_deltas
            .load_targets(&self.outputs, stats)
            .then_some(QuantizedNode::TargetDeltas(target_deltas))
    }
}

impl QuantizeNode for DispersionCriterion<'_, StdAccumulator> {
    /// Builds the two statistics per output of [`GainFunction::StdDev`]. Its bounds use a child's
    /// weight as the sample size, so sample weights are not supported.
    fn quantize_node<'b>(
        &self,
        rows: &NodeRows,
        simd_level: SimdLevel,
        buffers: &'b mut QuantizationBuffers,
    ) -> Option<QuantizedNode<'b>> {
        if !self.weights.are_counts {
            return None;
        }
        let QuantizationBuffers { stats, unquantized, .. } = buffers;
        let (outputs, parents) = (&self.outputs, &self.parent_accumulators);
        let stride = pad_to_lanes(rows.len());
        let residuals = unquantized.ensure_len(2 * outputs.len() * stride);
        let compute_std = |parent: &StdAccumulator| (parent.sum_of_squares / parent.weight).sqrt();
        let mut max_absolute_sum: f64 = 0.0;
        for ((output, parent), terms) in
            outputs.iter().zip(parents).zip(residuals.chunks_mut(2 * stride))
        {
            terms.fill(0.0);
            let (linear_terms, quadratic_terms) = terms.split_at_mut(stride);
            let std_dev = compute_std(parent);
            let inverse_std = if std_dev > 0.0 { std_dev.recip() } else { 0.0 };
            for ((point, linear), quadratic) in
                output.points.iter().zip(linear_terms).zip(quadratic_terms)
            {
                let residual = point.offset - parent.mean;
                *linear = point.weight * residual;
                *quadratic = *linear * residual * inverse_std - point.weight * std_dev;
            }
            max_absolute_sum = max_absolute_sum.max(2.0 * parent.weight * std_dev);
        }
        let centers =
            (0..2 * outputs.len()).map(|statistic| match (statistic / 2, statistic % 2) {
                (output, 0) => outputs[output].origin + parents[output].mean,
                (output, _) => compute_std(&parents[output]),
            });
        stats.gain_function = GainFunction::StdDev;
        // Below this magnitude the squared residuals may have underflowed.
        let is_usable = max_absolute_sum > 1e-100
            && vectorized!(simd_level, simd => {
                stats.quantize_weights(simd, rows, self.weights, &[]);
                stats.quantize_residuals(simd, rows.len(), residuals, centers, max_absolute_sum)
            });
        is_usable.then_some(QuantizedNode::Stats(stats))
    }
}
