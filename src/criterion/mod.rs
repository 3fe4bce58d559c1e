//! Split criteria: the impurity that a split minimizes and the value that a leaf predicts.
//!
//! `split` scores candidate splits through [`Criterion`], and `tree` builds leaves with it. Child
//! accumulators only ever add rows, so uneven weights cause no catastrophic cancellation. Weights
//! and targets are divided by the tree's `ScaleFactors`.
//!
//! This module holds only exact formulas. The optional fast paths are the traits `QuantizeNode` in
//! `split` and `LoadSmallSubtree` in `tree`. See `docs/development/add-criterion.md`.

mod classification;
mod dispersion;
mod mean;
mod relabel;
mod row_weights;
mod targets;

pub use self::classification::{
    ClassImpurity, ClassWeights, ClassificationCriterion, Entropy, GainRatio, Gini, GiniSums,
    compute_weighted_entropy,
};
pub use self::dispersion::{DispersionCriterion, MedianAccumulator, OutputPoints, StdAccumulator};
pub use self::mean::{MeanCriterion, MeanLoss, PoissonDevianceLoss, SquaredErrorLoss};
pub use self::relabel::{LogRankRelabeler, Relabeler, TreatmentEffectRelabeler};
pub use self::row_weights::{RowWeights, sum_lanes};
pub use self::targets::{NumericTargets, build_vector_leaf};

use crate::data::NodeRows;
use crate::model::{LeafEntry, Node};
use crate::simd::AlignedBuffer;

/// Scratch buffers that are reused from tree to tree.
#[derive(Default)]
pub struct CriterionBuffers {
    /// By row position, zero-padded to whole vectors.
    pub weights: AlignedBuffer<f64>,
    /// Weighted residuals: one padded array per output.
    pub residuals: AlignedBuffer<f64>,
    weighted_targets: AlignedBuffer<f64>,
    class_indices: AlignedBuffer<u32>,
}

pub struct FittedLeaf {
    pub node: Node,
    pub weight: f64,
    /// Zero if the impurity can be recomputed from the prediction.
    pub impurity: f64,
}

/// The statistics of one child of a candidate split.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChildStats {
    /// Weight times impurity, up to terms whose sum over both children is the same for every split
    /// of the node. Infinite if the child is not a valid leaf.
    pub cost: f64,
    pub weight: f64,
    /// The value that monotonic constraints apply to: the prediction for the first output, or the
    /// probability of the second class.
    pub value: f64,
}

/// The statistics of the node being split.
#[derive(Clone, Copy, Debug)]
pub struct ParentStats {
    /// On the scale of [`ChildStats::cost`]: a split's gain is this minus its children's costs.
    pub cost: f64,
    /// Weight times impurity. The tie tolerance is relative to this.
    pub weighted_impurity: f64,
}

/// A split criterion in exact (`f64`) arithmetic. It holds one node at a time.
pub trait Criterion {
    /// The sufficient statistics of one child.
    type ChildAccumulator: Default;

    /// Returns whether all `rows` have the same target.
    fn is_pure(&self, rows: &NodeRows) -> bool;

    /// Makes `rows` the node that the following methods refer to.
    fn load_node(&mut self, rows: &NodeRows);

    /// Completes the precomputation that `init_child` and `add_row` need. It is separate from
    /// `load_node` because most nodes need no exact scan.
    fn prepare_exact_scan(&mut self, rows: &NodeRows) -> ParentStats;

    /// Resets `child` to the rows whose bits are set in `masks` (16 row positions per mask).
    fn init_child(&self, child: &mut Self::ChildAccumulator, rows: &NodeRows, masks: &[u16]);

    /// Adds the row at `position` in the loaded node to `child`.
    fn add_row(&self, child: &mut Self::ChildAccumulator, position: usize);

    /// Returns the statistics of `child`, which must not be empty.
    fn compute_child_stats(&self, child: &Self::ChildAccumulator) -> ChildStats;

    /// Returns the value that the split search minimizes.
    #[inline]
    fn compute_split_cost(&self, left: &ChildStats, right: &ChildStats) -> f64 {
        left.cost + right.cost
    }

    /// Appends the statistics of the loaded split node that cannot be recomputed from its leaves:
    /// nothing, the impurity, or the impurity followed by the prediction for each output.
    fn append_node_statistics(&mut self, _rows: &NodeRows, _statistics: &mut Vec<f64>) {}

    /// Frees scratch memory that is proportional to the rows of a node. No node is loaded after it.
    fn release_buffers(&mut self) {}

    /// Builds the leaf for `rows` at node `index`. May replace the loaded node.
    fn build_leaf(
        &mut self,
        rows: &NodeRows,
        index: u32,
        entries: &mut Vec<LeafEntry>,
    ) -> FittedLeaf;
}
