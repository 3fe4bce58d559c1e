//! A node's weights and residuals quantized to `i32`, with bounds on the quantization error.
//!
//! A *statistic* is one output's weighted residual or one class's weight. A split is scored from
//! its left weight and its *centered sums* `D`, where `D[k]` is the left sum of statistic `k` minus
//! `left_weight * totals_per_weight[k]`. Integer sums are fast and independent of summation order.
//! `docs/development/split-search.md` derives the error bounds.

use fearless_simd::{Simd, f32x16, f64x8, i32x16, prelude::*};

use super::gain_function::GainFunction;
use crate::criterion::{RowWeights, sum_lanes};
use crate::data::NodeRows;
use crate::simd::{AlignedBuffer, LANES, load_vector, mask_first_lanes, pad_to_lanes};

/// Weights and absolute residuals are scaled to sum to this, which leaves headroom in an `i32`.
const QUANTIZED_TOTAL: f64 = (1 << 29) as f64;
/// A bound on the relative error of 16 `f32` operations.
const F32_RELATIVE_ERROR: f32 = 1.0 / (1 << 20) as f32;
/// Below this total weight, each row's weight is packed into the low bits of its residual.
const MAX_PACKED_WEIGHT: i32 = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StatisticKind {
    /// One statistic per output, stored as consecutive padded arrays in `residuals`.
    #[default]
    Residuals,
    /// One statistic per class: the `weights` of that class's rows.
    Classes,
}

/// The quantized statistics of one node. Per-row arrays are zero-padded to whole vectors and may be
/// longer than that.
#[derive(Debug, Default)]
pub struct QuantizedStats {
    pub kind: StatisticKind,
    pub gain_function: GainFunction,
    /// By row position; at least 1.
    pub weights: AlignedBuffer<i32>,
    pub residuals: AlignedBuffer<i32>,
    pub total_weight: i32,
    /// By statistic: its sum over the node, and that sum divided by `total_weight`.
    pub totals: Vec<i32>,
    pub totals_per_weight: Vec<f32>,
    /// By statistic: the mean target, in quantized residual units per quantized weight unit.
    pub means: Vec<f32>,
    /// Quantized units per unit of weight.
    pub weight_scale: f64,
    /// A child with weight `w` and first centered sum `d` has the `ChildStats::value` `parent_value
    /// + d / (w * value_scale)`.
    pub parent_value: f64,
    pub value_scale: f64,
    /// A sum of `weights` exceeds the unquantized sum by at most this.
    pub weight_error: f32,
    /// A bound on the absolute error of `|D|`.
    pub centered_sum_error: f32,
    /// That bound is `fixed_error` plus `error_per_row` for each row of the node.
    pub fixed_error: f32,
    pub error_per_row: f32,
    /// The low bits of each residual that hold the row's weight, so that one sum yields both. Zero
    /// if weights are not packed.
    pub weight_mask: i32,
}

impl QuantizedStats {
    /// Quantizes the row weights. `exact_weights` is the result of [`RowWeights::write_weights`],
    /// and is not read if the weights are counts.
    #[inline(always)]
    pub(super) fn quantize_weights<S: Simd>(
        &mut self,
        simd: S,
        rows: &NodeRows,
        row_weights: RowWeights,
        exact_weights: &[f64],
    ) {
        let len = rows.len();
        // One extra vector allows an unaligned load from any row position.
        let out = self.weights.ensure_len(pad_to_lanes(len) + LANES);
        let scale = if row_weights.are_counts {
            1.0
        } else {
            QUANTIZED_TOTAL / sum_values(simd, &exact_weights[..pad_to_lanes(len)])
        };
        let zero = i32x16::splat(simd, 0);
        let mut total = zero;
        for start in (0..len).step_by(LANES) {
            let weights = match row_weights.are_counts {
                true => load_vector(simd, rows.counts(), start),
                false => quantize_vector(simd, &exact_weights[start..], scale) + 1,
            };
            let weights = mask_first_lanes(simd, len - start).select(weights, zero);
            weights.store_slice(&mut out[start..start + LANES]);
            total += weights;
        }
        self.total_weight = total.reduce_sum();
        self.weight_scale = scale;
        self.weight_error = if row_weights.are_counts { 0.0 } else { len as f32 };
    }

    /// Quantizes `residuals`, which holds one padded array per element of `centers`. The absolute
    /// values of each array sum to at most `max_absolute_sum`. Returns whether the result is
    /// usable.
    #[inline(always)]
    pub(super) fn quantize_residuals<S: Simd>(
        &mut self,
        simd: S,
        len: usize,
        residuals: &[f64],
        centers: impl ExactSizeIterator<Item = f64>,
        max_absolute_sum: f64,
    ) -> bool {
        let (stride, scale, n_statistics) =
            (pad_to_lanes(len), QUANTIZED_TOTAL / max_absolute_sum, centers.len());
        let out = self.residuals.ensure_len(stride * n_statistics);
        self.kind = StatisticKind::Residuals;
        self.value_scale = scale / self.weight_scale;
        self.totals.clear();
        self.totals_per_weight.clear();
        self.means.clear();
        let packs_weights = self.total_weight < MAX_PACKED_WEIGHT
            && n_statistics == 1
            && self.gain_function == GainFunction::Quadratic;
        self.weight_mask =
            if packs_weights { i32::MAX >> (self.total_weight.leading_zeros() - 1) } else { 0 };
        self.error_per_row = (self.weight_mask as usize + n_statistics) as f32;
        self.fixed_error = 0.0;
        let mut max_fixed_error = 0f32;
        for (statistic, center) in centers.enumerate() {
            let mut total = i32x16::splat(simd, 0);
            for start in (statistic * stride..(statistic + 1) * stride).step_by(LANES) {
                let mut quantized = quantize_vector(simd, &residuals[start..], scale);
                if packs_weights {
                    quantized =
                        (quantized & !self.weight_mask) | load_vector(simd, &self.weights, start);
                }
                quantized.store_slice(&mut out[start..start + LANES]);
                total += quantized;
            }
            self.totals.push(total.reduce_sum());
            let total_per_weight = total.reduce_sum() as f32 / self.total_weight as f32;
            self.totals_per_weight.push(total_per_weight);
            self.means.push((center * self.value_scale) as f32);
            self.parent_value = if statistic == 0 { center } else { self.parent_value };
            let fixed_error = total_per_weight.abs() * 2.0 * self.weight_error
                + QUANTIZED_TOTAL as f32 * F32_RELATIVE_ERROR;
            self.fixed_error += fixed_error;
            max_fixed_error = max_fixed_error.max(fixed_error);
        }
        if self.gain_function == GainFunction::Quadratic {
            // Its gain depends on the Euclidean norm of `D`, which is below the sum of magnitudes.
            let factor = (n_statistics as f32).sqrt();
            (self.fixed_error, self.error_per_row) =
                (max_fixed_error * factor, self.weight_mask as f32 + factor);
        }
        self.centered_sum_error = self.fixed_error + len as f32 * self.error_per_row;
        // If the targets differ only in their last digits, `f32` cannot resolve a gain function
        // that depends on the mean.
        scale.is_finite()
            && (self.gain_function == GainFunction::Quadratic
                || self.gain_function == GainFunction::StdDev
                || self.means.iter().all(|mean| mean.abs() * (self.total_weight as f32) < 1e14))
    }

    #[inline(always)]
    pub(super) fn sum_class_weights<S: Simd>(&mut self, simd: S, rows: &NodeRows) {
        let zero = i32x16::splat(simd, 0);
        let total = self.total_weight as f32;
        self.kind = StatisticKind::Classes;
        self.totals.clear();
        self.totals_per_weight.clear();
        for class_range in rows.iter_class_ranges() {
            let mut sum = zero;
            for start in class_range.clone().step_by(LANES) {
                sum += mask_first_lanes(simd, class_range.end - start)
                    .select(load_vector(simd, &self.weights, start), zero);
            }
            self.totals.push(sum.reduce_sum());
            self.totals_per_weight.push(sum.reduce_sum() as f32 / total);
        }
        self.means.clone_from(&self.totals_per_weight);
        (self.parent_value, self.value_scale) = (1.0 - f64::from(self.totals_per_weight[0]), -1.0);
        self.centered_sum_error = 4.0 * self.weight_error + total * F32_RELATIVE_ERROR;
        (self.fixed_error, self.error_per_row) = (self.centered_sum_error, 0.0);
    }
}

/// Returns the first 16 `values`, multiplied by `scale` and truncated.
#[inline(always)]
fn quantize_vector<S: Simd>(simd: S, values: &[f64], scale: f64) -> i32x16<S> {
    let low = f64x8::from_slice(simd, &values[..8]) * scale;
    let high = f64x8::from_slice(simd, &values[8..LANES]) * scale;
    let narrowed: f32x16<S> = low.narrow(high);
    narrowed.to_int()
}

#[inline(always)]
fn sum_values<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let mut total = f64x8::splat(simd, 0.0);
    for values in values.as_chunks::<8>().0 {
        total += f64x8::from_slice(simd, values);
    }
    sum_lanes(total)
}
