//! Additive feature contributions: the result of both TreeSHAP and path contributions.

use super::row_selection::RowSelection;
use crate::error::{Result, ensure};
use crate::memory::try_allocate;
use crate::model::{Link, TreeEnsemble};

/// Maps each feature to the group that receives its contribution. The parts of a date share a
/// group.
#[derive(Clone, Copy)]
pub struct FeatureGroups<'a> {
    pub(super) group_by_feature: &'a [usize],
    pub n_groups: usize,
}

impl<'a> FeatureGroups<'a> {
    pub fn new(ensemble: &TreeEnsemble, group_by_feature: &'a [usize]) -> Result<Self> {
        let n_features = ensemble.key_encodings().len();
        let is_valid = group_by_feature.len() == n_features
            && group_by_feature.iter().all(|&group| group < n_features);
        ensure!(is_valid, "feature_groups must have one valid group index per feature");
        Ok(Self {
            group_by_feature,
            n_groups: group_by_feature.iter().max().map_or(0, |last| last + 1),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Contributions {
    /// The expected score of each output.
    pub base_values: Vec<f64>,
    /// `rows × groups × outputs`.
    pub values: Vec<f64>,
    /// `rows × outputs`: the base values plus the contributions.
    pub scores: Vec<f64>,
}

impl Contributions {
    pub(super) fn zeros(selection: &RowSelection, feature_groups: FeatureGroups) -> Result<Self> {
        let width = selection.ensemble.output_width();
        Ok(Self {
            base_values: vec![0.0; width],
            values: try_allocate(selection.len(), feature_groups.n_groups * width)?,
            scores: try_allocate(selection.len(), width)?,
        })
    }

    /// Converts sums over trees to the ensemble's score scale.
    pub(super) fn rescale_sums(mut self, ensemble: &TreeEnsemble) -> Self {
        let (aggregation, n_trees) = (ensemble.aggregation(), ensemble.trees().len());
        aggregation.sums_to_scores(&mut self.base_values, n_trees);
        let rows = self.scores.chunks_mut(ensemble.output_width());
        rows.for_each(|sums| aggregation.sums_to_scores(sums, n_trees));
        aggregation.scale_contributions(&mut self.values, n_trees);
        if *aggregation.link() == Link::NonNegative {
            self.clip_at_zero();
        }
        self
    }

    /// Scales the values of each row whose score is clipped, so that they sum to its prediction.
    fn clip_at_zero(&mut self) {
        let base = self.base_values[0];
        self.base_values[0] = base.max(0.0);
        let group_count = (self.values.len() / self.scores.len().max(1)).max(1);
        for (score, values) in self.scores.iter_mut().zip(self.values.chunks_mut(group_count)) {
            let prediction = score.max(0.0);
            if *score != base {
                let scale = (prediction - self.base_values[0]) / (*score - base);
                values.iter_mut().for_each(|value| *value *= scale);
            }
            *score = prediction;
        }
    }
}
