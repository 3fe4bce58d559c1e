//! How an ensemble combines the leaves of its trees.
//!
//! Trees form *rounds* of one tree per [`TreeWeight`], and the trees of a round share a bag. A row's
//! weighted leaf values add up to its *sums*. Averaging and the base scores turn those into
//! *scores*, on which explanations are additive. The inverse [`Link`] maps scores to a prediction.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::link::Link;
use crate::data::{MAX_CLASSES, OutputKind};
use crate::error::{Result, ensure};

/// How one tree of each round contributes to the sums.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TreeWeight {
    /// The index of the sum that the tree's first output is added to.
    #[serde(rename = "output")]
    pub output_offset: usize,
    #[serde(rename = "weight")]
    pub weight: f64,
}

impl TreeWeight {
    pub const UNIT: Self = Self { output_offset: 0, weight: 1.0 };

    #[inline(always)]
    pub fn scale_by(self, factor: f64) -> Self {
        Self { weight: self.weight * factor, ..self }
    }
}

/// The coefficients and link of an ensemble that is not a plain mean.
#[derive(Clone, Debug, PartialEq)]
pub struct AdditiveModel {
    /// One for each tree of a round.
    pub tree_weights: Vec<TreeWeight>,
    /// The intercept of each score.
    pub base_scores: Vec<f64>,
    pub link: Link,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Option<StoredAggregation>", into = "Option<StoredAggregation>")]
pub enum Aggregation {
    /// The mean of the trees: a forest or a single tree.
    #[default]
    Mean,
    /// The mean over rounds: a forest with AutoForest's correction or calibration.
    WeightedMean(Arc<AdditiveModel>),
    /// The sum over rounds: gradient boosting.
    Sum(Arc<AdditiveModel>),
}

impl Aggregation {
    pub fn is_mean(&self) -> bool {
        self.additive_model().is_none()
    }

    #[inline(always)]
    pub fn additive_model(&self) -> Option<&AdditiveModel> {
        match self {
            Self::Mean => None,
            Self::WeightedMean(model) | Self::Sum(model) => Some(model),
        }
    }

    pub fn link(&self) -> &Link {
        self.additive_model().map_or(&Link::Identity, |model| &model.link)
    }

    /// The weight of each tree in a round.
    #[inline(always)]
    pub fn tree_weights(&self) -> &[TreeWeight] {
        self.additive_model().map_or(&[TreeWeight::UNIT], |model| &model.tree_weights)
    }

    /// The weight of tree `index` of the ensemble.
    #[inline(always)]
    pub fn tree_weight(&self, index: usize) -> TreeWeight {
        self.additive_model().map_or(TreeWeight::UNIT, |model| model.tree_weight(index))
    }

    pub(super) fn output_kind(&self, tree_output_kind: OutputKind) -> OutputKind {
        self.additive_model()
            .map_or(tree_output_kind, |model| model.link.output_kind(model.width()))
    }

    pub(super) fn validate(&self, n_trees: usize, tree_output_kind: OutputKind) -> Result<()> {
        self.additive_model().map_or(Ok(()), |model| model.validate(n_trees, tree_output_kind))
    }

    /// Converts differences of sums over `n_trees` trees to differences of scores. `sums` holds one
    /// or more rows.
    #[inline(always)]
    pub fn scale_contributions(&self, sums: &mut [f64], n_trees: usize) {
        let mut divide_by = |count: f64| sums.iter_mut().for_each(|sum| *sum /= count);
        match self {
            Self::Mean => divide_by(n_trees as f64),
            Self::WeightedMean(model) => {
                divide_by(n_trees as f64 / model.tree_weights.len() as f64);
                model.link.fill_implied_sums(sums);
            }
            Self::Sum(model) => model.link.fill_implied_sums(sums),
        }
    }

    /// Converts one row's sums over `n_trees` trees to its scores.
    #[inline(always)]
    pub fn sums_to_scores(&self, sums: &mut [f64], n_trees: usize) {
        self.scale_contributions(sums, n_trees);
        if let Some(model) = self.additive_model() {
            sums.iter_mut().zip(&model.base_scores).for_each(|(score, base)| *score += base);
        }
    }

    /// Converts one row's sums over `n_trees` trees to its prediction.
    #[inline(always)]
    pub fn finalize_prediction(&self, sums: &mut [f64], n_trees: usize) {
        self.sums_to_scores(sums, n_trees);
        if let Some(model) = self.additive_model() {
            model.link.apply_inverse(sums);
        }
    }
}

impl AdditiveModel {
    /// The number of scores per row.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.base_scores.len()
    }

    /// The weight of tree `index` of the ensemble.
    #[inline(always)]
    pub fn tree_weight(&self, index: usize) -> TreeWeight {
        match self.tree_weights[..] {
            [only] => only,
            _ => self.tree_weights[index % self.tree_weights.len()],
        }
    }

    fn validate(&self, n_trees: usize, tree_output_kind: OutputKind) -> Result<()> {
        let (width, trees_per_round) = (self.width(), self.tree_weights.len());
        ensure!(
            trees_per_round > 0 && n_trees.is_multiple_of(trees_per_round),
            "{n_trees} trees do not form whole rounds of {trees_per_round}"
        );
        let is_valid_weight = |&TreeWeight { output_offset, weight }: &TreeWeight| {
            weight.is_finite() && output_offset.saturating_add(tree_output_kind.width()) <= width
        };
        ensure!(
            self.link.supports_output(tree_output_kind, width)
                && width <= MAX_CLASSES
                && self.base_scores.iter().all(|score| score.is_finite())
                && self.tree_weights.iter().all(is_valid_weight),
            "the aggregation's link, base scores or tree weights are invalid for its trees"
        );
        Ok(())
    }
}

/// The JSON form of an [`Aggregation`]. [`Aggregation::Mean`] is `null` or omitted.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredAggregation {
    #[serde(rename = "terms")]
    tree_weights: Vec<TreeWeight>,
    #[serde(rename = "averages")]
    averages_rounds: bool,
    #[serde(rename = "base")]
    base_scores: Vec<f64>,
    #[serde(rename = "link")]
    link: Link,
}

impl From<Option<StoredAggregation>> for Aggregation {
    fn from(stored: Option<StoredAggregation>) -> Self {
        let Some(StoredAggregation { tree_weights, averages_rounds, base_scores, link }) = stored
        else {
            return Self::Mean;
        };
        let model = Arc::new(AdditiveModel { tree_weights, base_scores, link });
        if averages_rounds { Self::WeightedMean(model) } else { Self::Sum(model) }
    }
}

impl From<Aggregation> for Option<StoredAggregation> {
    fn from(aggregation: Aggregation) -> Self {
        let (model, averages_rounds) = match aggregation {
            Aggregation::Mean => return None,
            Aggregation::WeightedMean(model) => (model, true),
            Aggregation::Sum(model) => (model, false),
        };
        let AdditiveModel { tree_weights, base_scores, link } = Arc::unwrap_or_clone(model);
        Some(StoredAggregation { tree_weights, averages_rounds, base_scores, link })
    }
}
