//! Residuals and their quantiles, for the losses that renew their leaves.

use super::{LeafSample, LossInput};
use crate::data::floor_to_power_of_two;
use crate::error::Result;
use crate::model::AdditiveModel;

/// The targets and model of a loss that depends only on `target - score`.
pub(super) struct ResidualTargets<'a> {
    targets: &'a [f64],
    pub model: AdditiveModel,
    /// A power of two near the mean absolute residual before the first round. Steps are scaled to
    /// it, since a tree's statistics must be in the units of its renewed leaves.
    pub scale: f64,
}

impl<'a> ResidualTargets<'a> {
    /// `find_minimizer` returns the best constant for the residuals that it receives.
    pub fn new(
        input: LossInput<'a>,
        find_minimizer: impl FnOnce(&mut [WeightedResidual]) -> f64,
    ) -> Result<Self> {
        let targets = input.get_numeric_targets()?;
        let get_residual = |row: usize| targets[row] - input.get_offset(row);
        let base_score = input.base_score.unwrap_or_else(|| {
            let pair = |row| (get_residual(row), input.row_weights[row]);
            find_minimizer(&mut input.iter_rows().map(pair).collect::<Vec<_>>())
        });
        let mean_residual = input.compute_mean(|row| (get_residual(row) - base_score).abs());
        let model = input.build_identity_model(targets, base_score)?;
        let scale = if mean_residual > 0.0 { floor_to_power_of_two(mean_residual) } else { 1.0 };
        Ok(Self { targets, model, scale })
    }

    /// The residual that trees fit: that of the unclipped score.
    #[inline]
    pub fn compute_residual(&self, row: usize, score: f64) -> f64 {
        self.targets[row] - score
    }

    /// The residual of the prediction, which the loss is computed from.
    #[inline]
    pub fn compute_error(&self, row: usize, score: f64) -> f64 {
        let mut prediction = [score];
        self.model.link.apply_inverse(&mut prediction);
        self.targets[row] - prediction[0]
    }

    pub fn collect_residuals(&self, samples: &[LeafSample]) -> Vec<WeightedResidual> {
        let pair =
            |sample: &LeafSample| (self.compute_residual(sample.row, sample.score), sample.weight);
        samples.iter().map(pair).collect()
    }
}

/// A residual and its positive weight.
pub(super) type WeightedResidual = (f64, f64);

/// Returns the constant that minimizes the pinball loss or, if an interval does, its midpoint.
/// It takes linear time, and reorders `residuals`, which must not be empty.
pub(super) fn select_quantile(mut residuals: &mut [WeightedResidual], quantile: f64) -> f64 {
    let sum_weights = |residuals: &[WeightedResidual]| residuals.iter().map(|r| r.1).sum::<f64>();
    let total_weight = sum_weights(residuals);
    // Rounding must not decide whether a cumulative weight equals `remaining_weight`.
    let (mut remaining_weight, tolerance) = (quantile * total_weight, 1e-12 * total_weight);
    // The smallest residual above `residuals`.
    let mut successor = None;
    // With equal weights the first pivot is the result or its neighbor. Later passes bisect.
    let mut fraction = quantile;
    while residuals.len() > 1 {
        let index = ((fraction * residuals.len() as f64) as usize).min(residuals.len() - 1);
        let (lower, &mut (pivot, pivot_weight), _) =
            residuals.select_nth_unstable_by(index, |a, b| a.0.total_cmp(&b.0));
        let lower_weight = sum_weights(lower);
        if index > 0 && lower_weight >= remaining_weight - tolerance {
            (residuals, successor) = (&mut residuals[..index], Some(pivot));
        } else if lower_weight + pivot_weight > remaining_weight + tolerance {
            return pivot;
        } else {
            let is_boundary = lower_weight + pivot_weight >= remaining_weight - tolerance;
            residuals = &mut residuals[index + 1..];
            if is_boundary || residuals.is_empty() {
                let next = residuals.iter().map(|r| r.0).chain(successor).reduce(f64::min);
                return pivot.midpoint(next.unwrap_or(pivot));
            }
            remaining_weight -= lower_weight + pivot_weight;
        }
        fraction = 0.5;
    }
    let (value, weight) = residuals[0];
    match successor {
        Some(next) if weight <= remaining_weight + tolerance => value.midpoint(next),
        _ => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::{Rng, RngStream};

    #[test]
    fn selected_quantile_equals_that_of_sorted_repeated_values() {
        let mut rng = Rng::new(0, RngStream::Bag, 0);
        for case in 0..2000 {
            let mut residuals: Vec<WeightedResidual> = (0..=case % 23)
                .map(|_| (rng.next_below(30) as f64, (1 + rng.next_below(1 + case % 4)) as f64))
                .collect();
            let repeat = |&(value, weight): &WeightedResidual| vec![value; weight as usize];
            let mut sorted: Vec<f64> = residuals.iter().flat_map(repeat).collect();
            sorted.sort_by(f64::total_cmp);
            let tenths = 1 + rng.next_below(9);
            let rank = tenths * sorted.len();
            let expected = sorted[rank.div_ceil(10) - 1].midpoint(sorted[rank / 10]);
            assert_eq!(select_quantile(&mut residuals, tenths as f64 / 10.0), expected);
        }
    }
}
