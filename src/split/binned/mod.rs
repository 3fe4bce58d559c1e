//! The split finder of boosting on a binned matrix. It sums gradients and Hessians into a histogram
//! of each feature, and scans every threshold between two bins.
//!
//! If most features are sampled, each node keeps a histogram of all of them: only the smaller child
//! of a split builds its own, and the larger child's is the difference. Otherwise each node builds
//! a histogram of its sampled features alone. Both give the same splits.

mod categories;
mod gradients;
mod histogram;
mod quantizer;
mod scan;
mod wide;

pub use self::categories::CategoryStats;
use self::gradients::{GatherBuffers, TargetMoments};
pub use self::gradients::{RowGradients, TargetMagnitudes};
use self::histogram::{HistogramBuilder, HistogramInput, ensure_bins};
use self::quantizer::Quantizer;
use self::scan::{ScanOutcome, ThresholdScanner};
use self::wide::WideHistogram;
use super::{
    FeatureSplit, NodeRanks, SplitCandidate, SplitContext, SplitEvaluation, SplitFinder, TreeRanks,
};
use crate::criterion::{FittedLeaf, MeanCriterion, MeanLoss, SquaredErrorLoss};
use crate::data::{ByteRanks, NodeRows};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{LeafEntry, Node};

/// With subtraction, about this fraction of a tree's node rows is added to a histogram.
const BUILT_ROW_FRACTION: f64 = 0.45;
/// Reading and quantizing a row costs as much as this many histogram updates.
const UPDATES_PER_ROW: f64 = 3.0;
/// Subtracting a bin and accumulating it costs as much as this many histogram updates.
const UPDATES_PER_BIN: f64 = 1.0;
/// The limit on the histograms that the pending nodes of a tree keep.
const MAX_KEPT_HISTOGRAM_BYTES: usize = 64 << 20;

/// The state that a node passes on to its children. Only [`BinnedSplitFinder`] uses it.
#[derive(Default)]
pub struct NodeHistogram {
    quantizer: Option<Quantizer>,
    /// Whether `words` holds the cumulative bins of all byte features.
    is_complete: bool,
    words: Vec<i64>,
}

impl NodeHistogram {
    pub fn reset(&mut self) {
        (self.quantizer, self.is_complete) = (None, false);
    }
}

#[derive(Default)]
pub struct BinnedWorkspace {
    builder: HistogramBuilder,
    /// The histogram of a node that keeps none.
    sampled_words: Vec<i64>,
    wide: WideHistogram,
    buffers: GatherBuffers,
    scores: Vec<f64>,
    constant_features: Vec<usize>,
}

/// The properties of a tree that select how its histograms are built.
#[derive(Clone, Copy)]
pub struct HistogramPlan {
    pub magnitudes: TargetMagnitudes,
    pub max_features: usize,
    /// The maximum number of nodes that await a split at one time.
    pub max_pending_nodes: usize,
}

pub struct BinnedSplitFinder<'a> {
    byte_ranks: &'a ByteRanks,
    tree_ranks: &'a TreeRanks<'a>,
    gradients: RowGradients<'a>,
    magnitudes: TargetMagnitudes,
    l2_regularization: f64,
    /// A node with fewer rows builds a histogram of its sampled features alone.
    min_subtraction_rows: usize,
    workspace: &'a mut BinnedWorkspace,
    evaluation: SplitEvaluation,
}

impl<'a> BinnedSplitFinder<'a> {
    /// `criterion` must have one output, and the bag no repeated row.
    pub fn new(
        criterion: &MeanCriterion<'a, SquaredErrorLoss>,
        byte_ranks: &'a ByteRanks,
        tree_ranks: &'a TreeRanks<'a>,
        plan: HistogramPlan,
        workspace: &'a mut BinnedWorkspace,
    ) -> Self {
        let gradients = RowGradients {
            targets: criterion.targets.values,
            target_factor: criterion.targets.scale.recip(),
            weights: criterion.weights.sample_weights,
            simd_level: criterion.simd_level,
        };
        Self {
            byte_ranks,
            tree_ranks,
            gradients,
            magnitudes: plan.magnitudes,
            l2_regularization: criterion.loss.l2_regularization,
            min_subtraction_rows: compute_min_subtraction_rows(byte_ranks, plan),
            workspace,
            evaluation: SplitEvaluation::default(),
        }
    }

    fn create_input<'b>(
        &self,
        quantizer: Quantizer,
        rows: &'b NodeRows,
        executor: &'b Executor,
    ) -> HistogramInput<'b>
    where
        'a: 'b,
    {
        let Self { byte_ranks, tree_ranks, gradients, .. } = *self;
        HistogramInput { byte_ranks, tree_ranks, gradients, quantizer, rows, executor }
    }

    fn build_complete_histogram<const WORDS: usize>(
        &mut self,
        input: HistogramInput,
        histogram: &mut NodeHistogram,
    ) -> Result<()> {
        let bins = ensure_bins::<WORDS>(&mut histogram.words, self.byte_ranks.bin_count);
        self.workspace.builder.build_histogram(input, 0..self.byte_ranks.features.len(), bins)?;
        histogram.is_complete = true;
        Ok(())
    }

    fn search_node<const WORDS: usize>(
        &mut self,
        ranks: &mut NodeRanks,
        histogram: &mut NodeHistogram,
        uses_own_quantizer: bool,
        context: SplitContext,
    ) -> Result<Option<FeatureSplit>> {
        let (rows, is_first_search) = (ranks.rows, histogram.quantizer.is_none());
        let create_quantizer = || match uses_own_quantizer {
            true => Quantizer::for_rows(&self.gradients, rows.rows(), &mut self.workspace.buffers),
            false => Quantizer::new(&self.gradients, self.magnitudes, rows.len()),
        };
        let quantizer = *histogram.quantizer.get_or_insert_with(create_quantizer);
        let input = self.create_input(quantizer, rows, context.executor);
        if is_first_search && rows.len() >= self.min_subtraction_rows {
            self.build_complete_histogram::<WORDS>(input, histogram)?;
        }
        let BinnedWorkspace { builder, sampled_words, wide, scores, constant_features, .. } =
            self.workspace;
        let words = if histogram.is_complete { &mut histogram.words } else { sampled_words };
        let byte_bins = ensure_bins::<WORDS>(words, self.byte_ranks.bin_count);
        if !histogram.is_complete {
            let features = (0..ranks.n_sampled_features()).map(|index| ranks.get_feature(index));
            builder.build_histogram(input, features, byte_bins)?;
        }
        wide.reset_for_node();
        constant_features.clear();
        let mut scanner = ThresholdScanner::new(quantizer, self.l2_regularization, context, scores);
        let mut best_split = None;
        for candidate_index in 0..ranks.n_sampled_features() {
            // One child of a split on a sparse feature has only nonzeros.
            if let Some(sparse) = ranks.get_nonzeros(candidate_index)
                && sparse.nonzeros.len() < context.min_samples_leaf
            {
                constant_features
                    .extend(sparse.rank_range().is_constant().then_some(candidate_index));
                continue;
            }
            let feature = ranks.get_feature(candidate_index);
            let byte_feature = self.byte_ranks.features[feature].as_ref();
            let bins = match byte_feature {
                Some(byte_feature) => &byte_bins[byte_feature.bin_range.clone()],
                None => {
                    context.executor.check_cancelled()?;
                    wide.build_histogram(input, ranks, candidate_index, context.simd_level)
                }
            };
            let outcome = scanner.scan_feature(feature, bins);
            if outcome == ScanOutcome::Constant {
                constant_features.push(candidate_index);
            } else if outcome == ScanOutcome::Best
                && let Some(split) = scanner.best
            {
                let rank = byte_feature
                    .map_or_else(|| wide.get_rank(split.bin_index), |_| split.bin_index as i32);
                let candidate = SplitCandidate { rank, missing_direction: split.missing_direction };
                best_split = Some(FeatureSplit { candidate_index, candidate });
            }
        }
        let Some(split) = scanner.best else { return Ok(None) };
        if !uses_own_quantizer && scanner.is_imprecise::<WORDS>(split, rows.len()) {
            histogram.reset();
            return self.search_node::<WORDS>(ranks, histogram, true, context);
        }
        self.evaluation = scanner.evaluate_split(split);
        Ok(best_split)
    }
}

/// Returns the node size from which subtraction is faster than building the sampled features.
fn compute_min_subtraction_rows(byte_ranks: &ByteRanks, plan: HistogramPlan) -> usize {
    let (bundle_count, bin_count) =
        (byte_ranks.code_counts.len() as f64, byte_ranks.bin_count as f64);
    let feature_count = byte_ranks.features.iter().flatten().count() as f64;
    let sampled_fraction = (plan.max_features as f64 / feature_count).min(1.0);
    let sampled_bundle_count = bundle_count.min(sampled_fraction * feature_count);
    let saving_per_row = sampled_bundle_count + UPDATES_PER_ROW
        - BUILT_ROW_FRACTION * (bundle_count + UPDATES_PER_ROW);
    let cost_per_node = UPDATES_PER_BIN * bin_count * (0.75 - sampled_fraction);
    let kept_bytes =
        plan.max_pending_nodes.saturating_mul(byte_ranks.bin_count * 2 * size_of::<i64>());
    match saving_per_row > 0.0 && kept_bytes <= MAX_KEPT_HISTOGRAM_BYTES {
        true => (cost_per_node / saving_per_row) as usize,
        false => usize::MAX,
    }
}

impl<'a> SplitFinder<MeanCriterion<'a, SquaredErrorLoss>> for BinnedSplitFinder<'_> {
    fn find_split(
        &mut self,
        _criterion: &mut MeanCriterion<'a, SquaredErrorLoss>,
        ranks: &mut NodeRanks,
        histogram: &mut NodeHistogram,
        context: SplitContext,
    ) -> Result<Option<FeatureSplit>> {
        match self.gradients.weights.is_none() {
            true => self.search_node::<1>(ranks, histogram, false, context),
            false => self.search_node::<2>(ranks, histogram, false, context),
        }
    }

    fn constant_features(&self) -> &[usize] {
        &self.workspace.constant_features
    }

    fn evaluate_split(
        &mut self,
        _criterion: &mut MeanCriterion<'a, SquaredErrorLoss>,
        _ranks: &mut NodeRanks,
        _split: FeatureSplit,
        _context: SplitContext,
    ) -> Result<SplitEvaluation> {
        Ok(self.evaluation)
    }

    fn build_leaf(
        &mut self,
        criterion: &mut MeanCriterion<'a, SquaredErrorLoss>,
        rows: &NodeRows,
        index: u32,
        _entries: &mut Vec<LeafEntry>,
    ) -> FittedLeaf {
        let TargetMoments { weight, mean, variance } =
            self.gradients.compute_moments(rows.rows(), &mut self.workspace.buffers);
        let value = mean * criterion.targets.scale * criterion.loss.compute_shrinkage(weight);
        FittedLeaf { node: Node::new_value_leaf(index, value), weight, impurity: variance }
    }

    fn split_histogram(
        &mut self,
        [larger_rows, smaller_rows]: [&NodeRows; 2],
        [larger, smaller]: [&mut NodeHistogram; 2],
        executor: &Executor,
    ) -> Result<()> {
        larger.is_complete &= larger_rows.len() >= self.min_subtraction_rows;
        (smaller.quantizer, smaller.is_complete) = (larger.quantizer, false);
        let Some(quantizer) = larger.quantizer.filter(|_| larger.is_complete) else {
            return Ok(());
        };
        let input = self.create_input(quantizer, smaller_rows, executor);
        let word_count = if self.gradients.weights.is_none() {
            self.build_complete_histogram::<1>(input, smaller)?;
            self.byte_ranks.bin_count
        } else {
            self.build_complete_histogram::<2>(input, smaller)?;
            2 * self.byte_ranks.bin_count
        };
        larger.words[..word_count]
            .iter_mut()
            .zip(&smaller.words)
            .for_each(|(word, other)| *word -= other);
        Ok(())
    }
}
