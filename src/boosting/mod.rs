//! Gradient boosting: the trees of each round take a Newton step from the previous rounds.
//!
//! With Hessians as weights and `-gradient / Hessian` as targets, the tree grower's regularized
//! squared error equals the second-order gain, so forests and boosting share one grower.

#[cfg(test)]
mod binned_tests;
mod booster;
mod early_stopping;
mod leaves;
mod loss;
mod monotonicity;
mod scores;
#[cfg(test)]
mod tests;
mod training_leaves;

use std::borrow::Cow;

pub use self::early_stopping::{EarlyStopping, Holdout};
pub use self::loss::{LeafSample, Loss, LossKind};

use self::booster::{Booster, BoostingContext, RowSplit};
use self::early_stopping::EarlyStoppingResult;
use self::loss::LossInput;
use crate::data::{RowSet, SampleWeights};
use crate::dataset::Dataset;
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::model::{MAX_TREES, TreeEnsemble};
use crate::tree::TreeParams;

/// The parameters of the boosting loop. The learning rate and regularization are in [`TreeParams`].
#[derive(Clone, Copy)]
pub struct BoostingParams<'a> {
    pub loss: LossKind,
    pub max_rounds: usize,
    /// The prediction before the first round; by default the best constant.
    pub base_score: Option<f64>,
    /// Added to each row's scores: `rows × trees per round`.
    pub offsets: Option<&'a [f64]>,
    /// The largest magnitude of a leaf's Newton step, before the learning rate.
    pub max_step: f64,
    pub early_stopping: Option<EarlyStopping<'a>>,
    pub seed: u64,
}

/// A boosted model, with its mean losses by round.
pub struct BoostingResult {
    pub ensemble: TreeEnsemble,
    /// The loss on each round's bag.
    pub in_bag_losses: Vec<f64>,
    /// The decrease in loss on each round's out-of-bag rows; NaN if there are none.
    pub oob_improvement: Vec<f64>,
    /// The mean over holdouts, for each round that early stopping evaluated; empty without holdouts.
    pub validation_losses: Vec<f64>,
    /// The scores of each holdout's rows at the best round, before any tree trains on them:
    /// `rows × outputs`, with the holdouts concatenated. They include base scores and offsets.
    pub holdout_scores: Vec<f64>,
    /// Whether the link clips the score of any training row.
    pub has_clipped_rows: bool,
}

/// Fits a gradient-boosted ensemble.
pub fn run_boosting(
    dataset: Dataset,
    tree_params: &TreeParams,
    params: BoostingParams,
    executor: &Executor,
) -> Result<BoostingResult> {
    let (target, n_rows) = (dataset.target, dataset.ranked_matrix.matrix.n_rows());
    target.validate(n_rows)?;
    dataset.sampler.check_row_count(n_rows)?;
    params.early_stopping.map_or(Ok(()), |early_stopping| early_stopping.validate(n_rows))?;
    let row_weights = expand_row_weights(dataset.weights, n_rows);
    let training_weights = exclude_validation_rows(&row_weights, params.early_stopping);
    let BoostingParams { offsets, base_score, .. } = params;
    let input = LossInput { target, row_weights: &training_weights, offsets, base_score };
    minimize_loss(&BoostingContext {
        dataset,
        row_weights: &row_weights,
        training_weights: &training_weights,
        loss: &*params.loss.build_loss(input)?,
        tree_params,
        params,
        executor,
    })
}

/// Returns `row_weights` with 0 for each validation row that is never trained on.
fn exclude_validation_rows<'a>(
    row_weights: &'a [f64],
    early_stopping: Option<EarlyStopping>,
) -> Cow<'a, [f64]> {
    let mut weights = Cow::Borrowed(row_weights);
    if let Some(EarlyStopping { holdouts, trains_on_holdouts: false, .. }) = early_stopping {
        let rows = holdouts.iter().flat_map(|holdout| holdout.rows);
        rows.for_each(|&row| weights.to_mut()[row as usize] = 0.0);
    }
    weights
}

/// Returns a weight for every row, in the units of [`SampleWeights::scaled`].
fn expand_row_weights(weights: &SampleWeights, n_rows: usize) -> Vec<f64> {
    match (&weights.scaled, &weights.positive_rows) {
        (Some(scaled), _) => scaled.clone(),
        (None, None) => vec![1.0; n_rows],
        (None, Some(positive_rows)) => {
            let mut row_weights = vec![0.0; n_rows];
            positive_rows.iter().for_each(|&row| row_weights[row as usize] = 1.0);
            row_weights
        }
    }
}

fn minimize_loss(context: &BoostingContext) -> Result<BoostingResult> {
    let BoostingContext { dataset: Dataset { sampler, .. }, loss, params, executor, .. } = *context;
    let (max_rounds, trees_per_round) = (params.max_rounds, context.trees_per_round());
    ensure!(
        (1..=MAX_TREES).contains(&max_rounds.saturating_mul(trees_per_round)),
        "n_estimators={max_rounds} with {trees_per_round} trees per round exceeds the limit of {MAX_TREES} trees"
    );
    executor.add_total_work(max_rounds);
    executor.run_on_pool(|| {
        let holdouts = params.early_stopping.map_or(&[][..], |stopping| stopping.holdouts);
        let no_holdout = [Holdout { rows: &[], sampler }];
        let create_booster = |&Holdout { rows, sampler }| {
            let validation_rows = RowSet::from_rows(sampler.n_rows(), rows.iter().copied());
            Booster::new(context, RowSplit { sampler, validation_rows })
        };
        let splits = if holdouts.is_empty() { &no_holdout } else { holdouts };
        let mut boosters: Vec<_> = splits.iter().map(create_booster).collect::<Result<_>>()?;
        let EarlyStoppingResult { round_count, validation_losses, holdout_scores } =
            match params.early_stopping {
                Some(stopping) => stopping.find_round_count(&mut boosters, context)?,
                None => EarlyStoppingResult { round_count: max_rounds, ..Default::default() },
            };
        let mut booster = boosters.swap_remove(0);
        drop(boosters);
        while booster.round_losses().len() < round_count {
            booster.add_round()?;
            executor.add_completed_work(1);
        }
        let (rounds, unscale) = (booster.round_losses(), |value| loss.unscale_loss(value));
        Ok(BoostingResult {
            in_bag_losses: rounds.iter().map(|losses| unscale(losses.in_bag)).collect(),
            oob_improvement: rounds.iter().map(|losses| unscale(losses.oob_improvement)).collect(),
            validation_losses: validation_losses.into_iter().map(unscale).collect(),
            holdout_scores,
            has_clipped_rows: booster.has_clipped_rows(),
            ensemble: booster.into_ensemble()?,
        })
    })
}
