//! The training data that a loss is built from.

use crate::data::Target;
use crate::error::{Error, Result, ensure};
use crate::model::{AdditiveModel, Link, TreeWeight};

#[derive(Clone, Copy)]
pub struct LossInput<'a> {
    pub target: Target<'a>,
    /// The weight of each row; 0 for a row that is never trained on.
    pub row_weights: &'a [f64],
    /// Added to the scores: `rows × trees per round`.
    pub offsets: Option<&'a [f64]>,
    /// The prediction before the first round, at an offset of 0; by default the best constant.
    pub base_score: Option<f64>,
}

impl<'a> LossInput<'a> {
    pub(super) fn get_numeric_targets(&self) -> Result<&'a [f64]> {
        let Target::Values(targets) = self.target else {
            return Err(Error::Invalid("a regression loss requires one numeric target".into()));
        };
        self.check_offset_count(1)?;
        Ok(targets)
    }

    pub(super) fn check_offset_count(&self, trees_per_round: usize) -> Result<()> {
        let expected = self.row_weights.len() * trees_per_round;
        let count = self.offsets.map_or(expected, <[f64]>::len);
        ensure!(count == expected, "offset has {count} values, but {expected} are required");
        Ok(())
    }

    /// Iterates over the rows of positive weight.
    pub(super) fn iter_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.row_weights.len()).filter(|&row| self.row_weights[row] > 0.0)
    }

    /// The offset of `row`, for a loss with one tree per round.
    pub(super) fn get_offset(&self, row: usize) -> f64 {
        self.offsets.map_or(0.0, |offsets| offsets[row])
    }

    /// Returns the weighted mean of `get_value` over the rows.
    pub(super) fn compute_mean(&self, get_value: impl Fn(usize) -> f64) -> f64 {
        let total_weight: f64 = self.row_weights.iter().sum();
        self.iter_rows().map(|row| get_value(row) * (self.row_weights[row] / total_weight)).sum()
    }

    /// Builds the model of a loss whose score is on the scale of `targets`.
    pub(super) fn build_identity_model(
        &self,
        targets: &[f64],
        base_score: f64,
    ) -> Result<AdditiveModel> {
        // With offsets, the trees predict a difference, which may be negative.
        let is_non_negative =
            self.offsets.is_none() && self.iter_rows().all(|row| targets[row] >= 0.0);
        let link = if is_non_negative { Link::NonNegative } else { Link::Identity };
        build_scalar_model(base_score, link)
    }
}

/// Builds a model with one score and one tree per round.
pub(super) fn build_scalar_model(base_score: f64, link: Link) -> Result<AdditiveModel> {
    ensure!(base_score.is_finite(), "base_score must be finite, not {base_score}");
    Ok(AdditiveModel { tree_weights: vec![TreeWeight::UNIT], base_scores: vec![base_score], link })
}
