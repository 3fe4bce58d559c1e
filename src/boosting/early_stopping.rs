//! Chooses the number of boosting rounds from the validation or training loss.

use super::booster::{Booster, BoostingContext};
use crate::error::{Result, ensure};
use crate::sampling::BagSampler;

/// The minimum relative decrease of the mean loss that counts as an improvement.
const RELATIVE_TOLERANCE: f64 = 1e-5;
/// After early stopping, this fraction of additional rounds trains on all rows. The validation rows
/// then have the largest residuals, so they are fitted in far fewer rounds than a refit would take.
const REFIT_ROUND_FRACTION: f64 = 0.15;

/// Stops once `n_iter_no_change` rounds have not lowered the mean loss on the `holdouts` or, if
/// there are none, the loss on the training rows.
#[derive(Clone, Copy)]
pub struct EarlyStopping<'a> {
    /// One model is boosted for each, in lockstep. The first one's trees are kept.
    pub holdouts: &'a [Holdout<'a>],
    pub n_iter_no_change: usize,
    /// Whether final rounds train on the holdouts too. If not, the dataset's sampler must exclude
    /// their rows, which then affect only the number of rounds.
    pub trains_on_holdouts: bool,
}

#[derive(Clone, Copy)]
pub struct Holdout<'a> {
    /// The validation rows.
    pub rows: &'a [u32],
    /// Samples from the other rows.
    pub sampler: &'a BagSampler,
}

#[derive(Default)]
pub(super) struct EarlyStoppingResult {
    /// The final number of rounds, including those that are yet to be trained on all rows.
    pub round_count: usize,
    /// The mean over holdouts, for each round that was evaluated; empty without holdouts.
    pub validation_losses: Vec<f64>,
    /// See [`BoostingResult::holdout_scores`](super::BoostingResult::holdout_scores).
    pub holdout_scores: Vec<f64>,
}

impl EarlyStopping<'_> {
    pub(super) fn validate(&self, n_rows: usize) -> Result<()> {
        for Holdout { rows, sampler } in self.holdouts {
            sampler.check_row_count(n_rows)?;
            ensure!(
                rows.iter().all(|&row| (row as usize) < n_rows),
                "a validation row is out of range for {n_rows} rows"
            );
        }
        Ok(())
    }

    /// Boosts until the loss stops improving, and truncates the boosters to the best round.
    ///
    /// `boosters` has one entry per holdout or, without holdouts, one that trains on all rows.
    pub(super) fn find_round_count<'a>(
        &self,
        boosters: &mut [Booster<'a>],
        context: &BoostingContext<'a>,
    ) -> Result<EarlyStoppingResult> {
        let max_rounds = context.params.max_rounds;
        let Self { holdouts, n_iter_no_change, trains_on_holdouts } = *self;
        let refit_fraction =
            if holdouts.is_empty() || !trains_on_holdouts { 0.0 } else { REFIT_ROUND_FRACTION };
        let max_search_rounds = (max_rounds as f64 / (1.0 + refit_fraction)) as usize;
        let (mut losses, mut best_round) = (Vec::new(), 0);
        while losses.len()
            < max_search_rounds.max(1).min(n_iter_no_change.saturating_add(best_round + 1))
        {
            let mut loss = 0.0;
            for booster in &mut *boosters {
                let round_losses = booster.add_round()?;
                loss += match holdouts.len() {
                    0 => round_losses.all_rows,
                    count => round_losses.validation / count as f64,
                };
            }
            context.executor.add_completed_work(1);
            losses.push(loss);
            if is_improvement(losses[best_round], loss, context.loss.absolute_tolerance()) {
                best_round = losses.len() - 1;
            }
        }
        let kept_rounds = best_round + 1;
        boosters.iter_mut().try_for_each(|booster| {
            booster.restart_from_round(kept_rounds, context.dataset.sampler)
        })?;
        let pairs = boosters.iter().zip(holdouts);
        let holdout_scores =
            pairs.flat_map(|(booster, holdout)| booster.collect_scores(holdout.rows)).collect();
        let refit_rounds = (kept_rounds as f64 * refit_fraction).ceil() as usize;
        let round_count = match kept_rounds == max_search_rounds {
            true => max_rounds,
            false => max_rounds.min(kept_rounds + refit_rounds),
        };
        let validation_losses = if holdouts.is_empty() { Vec::new() } else { losses };
        Ok(EarlyStoppingResult { round_count, validation_losses, holdout_scores })
    }
}

fn is_improvement(best_loss: f64, loss: f64, absolute_tolerance: f64) -> bool {
    loss < best_loss - (best_loss * RELATIVE_TOLERANCE).max(absolute_tolerance)
}
