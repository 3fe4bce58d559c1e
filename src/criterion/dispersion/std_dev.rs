//! The standard-deviation criterion: the sample standard deviation, defined as 0 for one row.

use super::{DispersionAccumulator, TargetPoint};

#[derive(Default)]
pub struct StdAccumulator {
    pub weight: f64,
    count: f64,
    pub mean: f64,
    pub sum_of_squares: f64,
}

impl DispersionAccumulator for StdAccumulator {
    const NEEDS_SORTED_TARGETS: bool = false;
    const HAS_NON_MEAN_CENTER: bool = false;

    fn clear(&mut self, _: usize) {
        *self = Self::default();
    }

    #[inline]
    fn add_point(&mut self, points: &[TargetPoint], point: usize) {
        let TargetPoint { offset, weight, count, .. } = points[point];
        let (delta, weight_fraction) = (offset - self.mean, weight / (self.weight + weight));
        self.sum_of_squares += delta * delta * weight_fraction * self.weight;
        self.mean += delta * weight_fraction;
        self.weight += weight;
        self.count += f64::from(count);
    }

    #[inline(always)]
    fn set_points(&mut self, points: &[TargetPoint], chosen: impl Iterator<Item = usize> + Clone) {
        let (mut weight, mut count, mut sum) = (0.0, 0.0, 0.0);
        chosen.clone().map(|point| points[point]).for_each(|point| {
            weight += point.weight;
            count += f64::from(point.count);
            sum += point.weight * point.offset;
        });
        if weight == 0.0 {
            return self.clear(points.len());
        }
        let (mean, mut residual, mut sum_of_squares) = (sum / weight, 0.0, 0.0);
        chosen.map(|point| points[point]).for_each(|point| {
            let weighted = point.weight * (point.offset - mean);
            (residual, sum_of_squares) =
                (residual + weighted, sum_of_squares + weighted * (point.offset - mean));
        });
        let sum_of_squares = (sum_of_squares - residual / weight * residual).max(0.0);
        *self = Self { weight, count, mean: mean + residual / weight, sum_of_squares };
    }

    #[inline(always)]
    fn total_weight(&self) -> f64 {
        self.weight
    }

    #[inline]
    fn compute_weighted_impurity(&self, _: &[TargetPoint]) -> f64 {
        (self.weight * self.sum_of_squares * self.count / (self.count - 1.0).max(1.0)).sqrt()
    }

    fn compute_center(&self, _: &[TargetPoint]) -> f64 {
        self.mean
    }
}
