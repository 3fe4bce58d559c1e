//! Right-censored outcomes, and the Nelson-Aalen hazard of a set of rows.

use crate::error::{Result, ensure};

/// `2 × time_index + is_censored`, where `time_index` is the rank among the distinct times. At
/// equal times an event sorts before a censored row, which is still at risk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SurvivalOutcome(pub u32);

impl SurvivalOutcome {
    #[inline(always)]
    pub fn time_index(self) -> usize {
        (self.0 >> 1) as usize
    }

    #[inline(always)]
    pub fn is_event(self) -> bool {
        self.0 & 1 == 0
    }
}

/// The weight of the events at one time, divided by the weight at risk.
#[derive(Clone, Copy, Debug)]
pub struct HazardIncrement {
    pub time_index: usize,
    pub hazard: f64,
}

/// The outcome and the weight of each training row.
#[derive(Clone, Copy)]
pub struct SurvivalData<'a> {
    pub outcomes: &'a [SurvivalOutcome],
    /// `None` for equal weights.
    pub weights: Option<&'a [f64]>,
}

impl SurvivalData<'_> {
    /// Returns an error unless there are `n_rows` rows, with time indices below `n_times`.
    pub fn validate(&self, n_rows: usize, n_times: usize) -> Result<()> {
        ensure!(
            self.outcomes.len() == n_rows
                && self.weights.is_none_or(|weights| weights.len() == n_rows)
                && self.outcomes.iter().all(|outcome| outcome.time_index() < n_times),
            "each of the {n_rows} rows needs a weight and a time index below {n_times}"
        );
        Ok(())
    }

    #[inline(always)]
    pub fn get_weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// Yields the increment at each event time of `rows`, latest first. `rows` must be in ascending
    /// order of outcome, and may have repeats.
    pub fn iter_hazard_increments(self, rows: &[u32]) -> impl Iterator<Item = HazardIncrement> {
        let get_time_index = move |row: u32| self.outcomes[row as usize].time_index();
        let mut weight_at_risk = 0.0;
        let ties = rows.chunk_by(move |&a, &b| get_time_index(a) == get_time_index(b));
        ties.rev().filter_map(move |tied_rows| {
            let mut event_weight = 0.0;
            for &row in tied_rows {
                let weight = self.get_weight(row as usize);
                weight_at_risk += weight;
                event_weight += weight * f64::from(self.outcomes[row as usize].is_event());
            }
            (event_weight > 0.0).then(|| HazardIncrement {
                time_index: get_time_index(tied_rows[0]),
                hazard: event_weight / weight_at_risk,
            })
        })
    }
}
