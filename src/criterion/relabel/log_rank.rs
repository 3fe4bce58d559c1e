//! The log-rank split rule of survival trees.
//!
//! Let `g` be the node's Nelson-Aalen cumulative hazard at a row's time: its expected number of
//! events. Squared error on `(event − g) / g` with weights `g` has the gain
//! `(Σ_left (event − g))² · (1 / Σ_left g + 1 / Σ_right g)`, which is the log-rank statistic in the
//! form `Σ (observed − expected)² / expected`.

use super::Relabeler;
use crate::data::SurvivalOutcome;

/// The `g` of a row that is censored before the first event. It keeps the weight positive, and is
/// too small to change any sum.
const MIN_CUMULATIVE_HAZARD: f64 = 1e-130;

/// The outcome of each training row. A node's rows must be in ascending order of outcome.
pub struct LogRankRelabeler<'a>(pub &'a [SurvivalOutcome]);

impl Relabeler for LogRankRelabeler<'_> {
    fn is_pure(&self, rows: &[i32]) -> bool {
        // Rows that precede the first event are never at risk, so they carry no information.
        let mut outcomes = rows.iter().map(|&row| self.0[row as usize]);
        let first_event = outcomes.find(|outcome| outcome.is_event());
        first_event.is_none() || outcomes.next_back().is_none_or(|last| Some(last) == first_event)
    }

    fn relabel_rows(&self, rows: &[i32], weights: &mut [f64], labels: &mut [f64]) {
        // Backward, so that the weight at risk is a sum and not a difference. Each hazard increment
        // is stored at the first row of its time, and the sign bit marks a censored row.
        let (mut weight_at_risk, mut event_weight) = (0.0, 0.0);
        let mut outcome = self.0[rows[rows.len() - 1] as usize];
        for position in (0..rows.len()).rev() {
            let previous = self.0[rows[position.saturating_sub(1)] as usize];
            let is_first = (position == 0) | (previous.time_index() != outcome.time_index());
            weight_at_risk += weights[position];
            event_weight += weights[position] * f64::from(outcome.is_event());
            let increment = event_weight / weight_at_risk * f64::from(is_first);
            labels[position] = increment.copysign(f64::from(outcome.is_event()) - 0.5);
            event_weight *= f64::from(!is_first);
            outcome = previous;
        }
        let mut cumulative_hazard = MIN_CUMULATIVE_HAZARD;
        for (label, weight) in labels.iter_mut().zip(weights) {
            cumulative_hazard += label.abs();
            *weight *= cumulative_hazard;
            *label = f64::from(label.is_sign_positive()) / cumulative_hazard - 1.0;
        }
    }

    fn changes_weights(&self) -> bool {
        true
    }
}
