//! Criteria whose impurity is a dispersion statistic that is updated one row at a time: absolute
//! error and standard deviation. Each output has its own [`DispersionAccumulator`].

mod absolute_error;
mod std_dev;

pub use self::absolute_error::MedianAccumulator;
pub use self::std_dev::StdAccumulator;
use super::row_weights::RowWeights;
use super::targets::NumericTargets;
use super::{ChildStats, Criterion, FittedLeaf, ParentStats};
use crate::data::NodeRows;
use crate::model::LeafEntry;
use crate::simd::{LANES, iter_set_bits};

/// One output of one row in a node.
#[derive(Clone, Copy, Default)]
pub struct TargetPoint {
    /// The scaled target minus [`OutputPoints::origin`].
    pub offset: f64,
    pub weight: f64,
    pub count: u32,
    pub position: u32,
}

/// The dispersion of one output over a set of rows. Rows are added but never removed.
pub trait DispersionAccumulator: Default {
    /// Whether points must be indexed in ascending order of target.
    const NEEDS_SORTED_TARGETS: bool;
    /// Whether [`DispersionAccumulator::compute_center`] is something other than the mean.
    const HAS_NON_MEAN_CENTER: bool;

    fn clear(&mut self, n_points: usize);
    fn add_point(&mut self, points: &[TargetPoint], point: usize);
    /// Replaces the set with the points at `point_indices`.
    #[inline(always)]
    fn set_points(
        &mut self,
        points: &[TargetPoint],
        point_indices: impl Iterator<Item = usize> + Clone,
    ) {
        self.clear(points.len());
        point_indices.for_each(|point| self.add_point(points, point));
    }
    fn total_weight(&self) -> f64;
    /// Returns the total weight times the impurity.
    fn compute_weighted_impurity(&self, points: &[TargetPoint]) -> f64;
    /// Returns the prediction, as an offset from the origin.
    fn compute_center(&self, points: &[TargetPoint]) -> f64;
}

/// The targets of one output in the loaded node.
#[derive(Default)]
pub struct OutputPoints {
    pub origin: f64,
    pub points: Vec<TargetPoint>,
    /// By row position, the row's index in `points`.
    point_indices: Vec<u32>,
}

/// The [`Criterion`] whose impurity is the mean over outputs of the dispersion that `T`
/// accumulates.
pub struct DispersionCriterion<'a, T> {
    targets: NumericTargets<'a>,
    pub weights: RowWeights<'a>,
    pub outputs: Vec<OutputPoints>,
    target_order: Vec<(f64, u32)>,
    pub parent_accumulators: Vec<T>,
    /// Whether [`ChildStats::value`] is needed.
    is_monotonic: bool,
}

impl<'a, T: DispersionAccumulator> DispersionCriterion<'a, T> {
    pub fn new(targets: NumericTargets<'a>, weights: RowWeights<'a>, is_monotonic: bool) -> Self {
        let outputs = (0..targets.width).map(|_| OutputPoints::default()).collect();
        Self {
            targets,
            weights,
            outputs,
            target_order: Vec::new(),
            parent_accumulators: Vec::new(),
            is_monotonic,
        }
    }

    /// Yields the loaded node's prediction for each output, in the unscaled target's units.
    fn iter_predictions(&self) -> impl Iterator<Item = f64> {
        let outputs = self.outputs.iter().zip(&self.parent_accumulators);
        outputs.map(|(output, accumulator)| {
            (output.origin + accumulator.compute_center(&output.points)) * self.targets.scale
        })
    }

    fn compute_impurity(&self) -> f64 {
        self.compute_child_stats(&self.parent_accumulators).cost
            / self.parent_accumulators[0].total_weight()
    }
}

impl<T: DispersionAccumulator> Criterion for DispersionCriterion<'_, T> {
    /// One accumulator per output.
    type ChildAccumulator = Vec<T>;

    fn is_pure(&self, rows: &NodeRows) -> bool {
        self.targets.are_constant(rows)
    }

    fn load_node(&mut self, rows: &NodeRows) {
        let scale = self.targets.scale.recip();
        for (index, output) in self.outputs.iter_mut().enumerate() {
            self.target_order.clear();
            self.target_order.extend(
                rows.rows().iter().map(|&row| self.targets.get_row(row)[index] * scale).zip(0..),
            );
            if T::NEEDS_SORTED_TARGETS {
                self.target_order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            }
            output.origin = self.target_order[rows.len() / 2].0;
            output.point_indices.resize(rows.len(), 0);
            output.points.clear();
            for (point_index, &(target, position)) in self.target_order.iter().enumerate() {
                let (row, count) =
                    (rows.rows()[position as usize], rows.counts()[position as usize] as u32);
                let weight = self.weights.get_weight(row as usize, count);
                output.points.push(TargetPoint {
                    offset: target - output.origin,
                    weight,
                    count,
                    position,
                });
                output.point_indices[position as usize] = point_index as u32;
            }
        }

        self.parent_accumulators.resize_with(self.targets.width, T::default);
        for (accumulator, output) in self.parent_accumulators.iter_mut().zip(&self.outputs) {
            accumulator.set_points(&output.points, 0..rows.len());
        }
    }

    fn prepare_exact_scan(&mut self, _: &NodeRows) -> ParentStats {
        let cost = self.compute_child_stats(&self.parent_accumulators).cost;
        ParentStats { cost, weighted_impurity: cost }
    }

    fn init_child(&self, child: &mut Vec<T>, rows: &NodeRows, masks: &[u16]) {
        let masks = masks[..rows.len().div_ceil(LANES)].iter().enumerate();
        let positions = masks.flat_map(|(vector, &mask)| {
            iter_set_bits(mask.into()).map(move |lane| vector * LANES + lane)
        });
        child.resize_with(self.targets.width, T::default);
        for (accumulator, output) in child.iter_mut().zip(&self.outputs) {
            accumulator.set_points(
                &output.points,
                positions.clone().map(|position| output.point_indices[position] as usize),
            );
        }
    }

    #[inline(always)]
    fn add_row(&self, child: &mut Vec<T>, position: usize) {
        for (accumulator, output) in child.iter_mut().zip(&self.outputs) {
            accumulator.add_point(&output.points, output.point_indices[position] as usize);
        }
    }

    #[inline(always)]
    fn compute_child_stats(&self, child: &Vec<T>) -> ChildStats {
        let costs = child
            .iter()
            .zip(&self.outputs)
            .map(|(accumulator, output)| accumulator.compute_weighted_impurity(&output.points));
        let center = || self.outputs[0].origin + child[0].compute_center(&self.outputs[0].points);
        let value = if self.is_monotonic { center() } else { 0.0 };
        ChildStats {
            cost: costs.sum::<f64>() * self.targets.output_weight,
            weight: child[0].total_weight(),
            value,
        }
    }

    fn append_node_statistics(&mut self, _: &NodeRows, statistics: &mut Vec<f64>) {
        statistics.push(self.compute_impurity());
        if T::HAS_NON_MEAN_CENTER {
            statistics.extend(self.iter_predictions());
        }
    }

    fn build_leaf(
        &mut self,
        rows: &NodeRows,
        index: u32,
        entries: &mut Vec<LeafEntry>,
    ) -> FittedLeaf {
        if self.is_pure(rows) {
            let node = self.targets.build_leaf(
                index,
                self.targets.get_row(rows.rows()[0]).iter().copied(),
                entries,
            );
            return FittedLeaf {
                node,
                weight: self.weights.sum_weights(rows, 0..rows.len()),
                impurity: 0.0,
            };
        }
        self.load_node(rows);
        let node = self.targets.build_leaf(index, self.iter_predictions(), entries);
        FittedLeaf {
            node,
            weight: self.parent_accumulators[0].total_weight(),
            impurity: self.compute_impurity(),
        }
    }
}
