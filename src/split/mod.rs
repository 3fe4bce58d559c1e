//! The search for a node's best split among its sampled features. `tree` calls it for each node.
//!
//! [`SplitFinder`] is the interface: `best` considers every threshold, and `random` one per
//! feature. Both have two stages. The `prefilter` bounds gains in `i32` and `f32` arithmetic and
//! keeps the threshold ranges that may contain the best split; `exact_scan` evaluates those in
//! `f64`. For boosting, `binned` considers the thresholds between bins instead. See `docs/development/split-search.md`.

mod best;
mod binned;
mod candidate;
mod categorical;
mod deduplicate;
mod exact_scan;
mod node_nonzeros;
mod node_ranks;
mod prefilter;
mod random;
mod range_rows;
mod rank_range;
mod skip_index;
mod workspace;

pub use self::best::BestSplitFinder;
pub use self::binned::{
    BinnedSplitFinder, BinnedWorkspace, CategoryStats, HistogramPlan, NodeHistogram, RowGradients,
    TargetMagnitudes,
};
pub use self::candidate::{MissingDirection, SplitCandidate};
pub use self::categorical::CategorySorter;
pub(crate) use self::exact_scan::BestSplit;
pub use self::node_nonzeros::NonzeroFeatureFilter;
pub use self::node_ranks::{NodeRanks, RankBuffers, TreeRanks};
pub use self::prefilter::quantize::{ClassGain, GainFunction, MeanGain, QuantizeNode};
pub use self::random::{NodeSeed, RandomSplitFinder};
pub use self::skip_index::SkipIndex;
pub use self::workspace::SearchWorkspace;
use crate::criterion::{ChildStats, Criterion, FittedLeaf};
use crate::data::{NodeRows, OrderedKey};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::LeafEntry;
use crate::simd::SimdLevel;

/// Two costs tie if they differ by at most this fraction of the node's weighted impurity.
pub(crate) const TIE_TOLERANCE: f64 = 1e-12;

/// A split on the sampled feature at `candidate_index`.
#[derive(Clone, Copy, Debug)]
pub struct FeatureSplit {
    pub candidate_index: usize,
    pub candidate: SplitCandidate,
}

/// The constraints on a split, in scaled units, and the search's execution context.
#[derive(Clone, Copy)]
pub struct SplitContext<'a> {
    pub min_samples_leaf: usize,
    pub min_leaf_weight: f64,
    /// By feature: 1 (increasing), -1 (decreasing) or 0. Empty if no feature is constrained.
    pub monotonic_constraints: &'a [i8],
    /// The interval that must contain both children's values under `monotonic_constraints`.
    pub value_bounds: [f64; 2],
    /// The seed of the node's thresholds, if they are random.
    pub node_seed: Option<NodeSeed>,
    pub simd_level: SimdLevel,
    pub executor: &'a Executor<'a>,
}

impl SplitContext<'_> {
    /// Returns whether there is a constraint on a child's weight or value.
    #[inline(always)]
    pub fn has_child_constraints(&self) -> bool {
        self.min_leaf_weight > 0.0 || !self.monotonic_constraints.is_empty()
    }

    /// Under monotonic constraints the same partition may be valid for one feature and not another.
    #[inline(always)]
    fn allows_deduplication(&self) -> bool {
        self.monotonic_constraints.is_empty()
    }

    #[inline(always)]
    fn satisfies_constraints(&self, feature: usize, left: &ChildStats, right: &ChildStats) -> bool {
        let is_in_bounds = |child: &ChildStats| {
            (self.value_bounds[0]..=self.value_bounds[1]).contains(&child.value)
        };
        let is_monotonic = |&direction: &i8| {
            is_in_bounds(left)
                && is_in_bounds(right)
                && (left.value - right.value) * f64::from(direction) <= 0.0
        };
        left.weight.min(right.weight) >= self.min_leaf_weight
            && self.monotonic_constraints.get(feature).is_none_or(is_monotonic)
    }
}

/// The exact gain and child values of a chosen split.
#[derive(Clone, Copy, Debug, Default)]
pub struct SplitEvaluation {
    /// The decrease in weight times impurity.
    pub gain: f64,
    /// The midpoint of the two children's values.
    pub value_midpoint: f64,
}

/// A strategy for choosing a node's split under criterion `C`.
///
/// The tree builder is generic over the finder and keeps one for a whole subtree task, so a finder
/// may hold state between nodes, and may be implemented for only some criteria. It must never be
/// used as `dyn`, since the kernels depend on inlining.
pub trait SplitFinder<C: Criterion> {
    /// Loads the node into `criterion` and returns its best valid split among the sampled features
    /// in `ranks`. Ties go to the first sampled feature, then to the lowest threshold.
    fn find_split(
        &mut self,
        criterion: &mut C,
        ranks: &mut NodeRanks,
        histogram: &mut NodeHistogram,
        context: SplitContext,
    ) -> Result<Option<FeatureSplit>>;

    /// Returns the ascending candidate indices of the features that the last search found constant.
    fn constant_features(&self) -> &[usize];

    /// Frees scratch memory that is proportional to the rows of a node, and ends the last search.
    fn release_buffers(&mut self) {}

    /// Evaluates the `split` that the last search returned.
    fn evaluate_split(
        &mut self,
        criterion: &mut C,
        ranks: &mut NodeRanks,
        split: FeatureSplit,
        context: SplitContext,
    ) -> Result<SplitEvaluation>;

    /// Derives the histograms of a split's larger and smaller child. The first is still the parent's.
    #[inline(always)]
    fn split_histogram(
        &mut self,
        _rows: [&NodeRows; 2],
        _histograms: [&mut NodeHistogram; 2],
        _executor: &Executor,
    ) -> Result<()> {
        Ok(())
    }

    /// Calls [`Criterion::build_leaf`], unless the finder has a faster equivalent.
    #[inline(always)]
    fn build_leaf(
        &mut self,
        criterion: &mut C,
        rows: &NodeRows,
        index: u32,
        entries: &mut Vec<LeafEntry>,
    ) -> FittedLeaf {
        criterion.build_leaf(rows, index, entries)
    }

    /// Returns the threshold of the `split` that the last search returned, or `None` for the
    /// midpoint of the two feature values that it separates.
    #[inline(always)]
    fn get_threshold(&self, _split: FeatureSplit) -> Option<OrderedKey> {
        None
    }
}
