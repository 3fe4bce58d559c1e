//! The split rule of causal trees (Athey, Tibshirani and Wager, 2019).
//!
//! With `τ` the node's least-squares slope of the outcome `Y` on the treatment `W`, a row's label
//! is its influence on that slope: `(W − W̄) · ((Y − Ȳ) − τ (W − W̄))`.

use super::Relabeler;

/// The `[outcome, treatment]` of each training row, both centered and of magnitude near 1.
pub struct TreatmentEffectRelabeler<'a>(pub &'a [[f64; 2]]);

impl Relabeler for TreatmentEffectRelabeler<'_> {
    fn is_pure(&self, rows: &[i32]) -> bool {
        let first = self.0[rows[0] as usize];
        let is_constant =
            |column: usize| rows.iter().all(|&row| self.0[row as usize][column] == first[column]);
        is_constant(0) || is_constant(1)
    }

    fn relabel_rows(&self, rows: &[i32], weights: &mut [f64], labels: &mut [f64]) {
        // Offsets from the first row avoid cancellation in the one-pass covariance.
        let origin = self.0[rows[0] as usize];
        let get_offsets = |row: i32| {
            let [outcome, treatment] = self.0[row as usize];
            (outcome - origin[0], treatment - origin[1])
        };
        let [mut total_weight, mut outcome_sum, mut treatment_sum] = [0.0; 3];
        let [mut product_sum, mut square_sum] = [0.0; 2];
        for (&row, &weight) in rows.iter().zip(&*weights) {
            let (outcome, treatment) = get_offsets(row);
            total_weight += weight;
            outcome_sum += weight * outcome;
            treatment_sum += weight * treatment;
            product_sum += weight * treatment * outcome;
            square_sum += weight * treatment * treatment;
        }
        let (outcome_mean, treatment_mean) =
            (outcome_sum / total_weight, treatment_sum / total_weight);
        let variance = square_sum - treatment_sum * treatment_mean;
        let covariance = product_sum - treatment_sum * outcome_mean;
        let effect = if variance > 0.0 { covariance / variance } else { 0.0 };
        for (&row, label) in rows.iter().zip(labels) {
            let (outcome, treatment) = get_offsets(row);
            let treatment = treatment - treatment_mean;
            *label = treatment * (outcome - outcome_mean - effect * treatment);
        }
    }

    fn changes_weights(&self) -> bool {
        false
    }
}
