//! The buffers and the search stages that the best and the random split finder share.

use fearless_simd::Simd;

use super::candidate::{MissingDirection, ThresholdRange};
use super::deduplicate::PartitionDeduplicator;
use super::exact_scan::{BestSplit, ExactScanner};
use super::node_ranks::NodeRanks;
use super::prefilter::CandidateFilter;
use super::prefilter::quantize::QuantizationBuffers;
use super::{FeatureSplit, SplitContext, SplitEvaluation, TIE_TOLERANCE};
use crate::criterion::Criterion;
use crate::data::OrderedKey;
use crate::error::Result;
use crate::simd::vectorized;

/// The scratch buffers of a split finder, reused from tree to tree.
#[derive(Default)]
pub struct SearchWorkspace {
    pub(super) quantization: QuantizationBuffers,
    pub(super) prefilter: CandidateFilter,
    /// The thresholds that may still be the best.
    pub(super) ranges: Vec<ThresholdRange>,
    /// The ascending candidate indices of the features that are constant in the node.
    pub(super) constant_features: Vec<usize>,
    /// By candidate index, the thresholds that the random finder sampled.
    pub(super) random_thresholds: Vec<OrderedKey>,
    deduplicator: PartitionDeduplicator,
    scanner: ExactScanner,
}

impl SearchWorkspace {
    #[inline]
    pub(super) fn reset_for_node(&mut self) {
        self.ranges.clear();
        self.constant_features.clear();
    }

    /// Returns the best valid split in `ranges`. `has_valid_candidate` states that there is one.
    #[inline]
    pub(super) fn select_best_split<C: Criterion>(
        &mut self,
        criterion: &mut C,
        children: &mut [C::ChildAccumulator; 2],
        ranks: &mut NodeRanks,
        has_valid_candidate: bool,
        context: SplitContext,
    ) -> Result<Option<FeatureSplit>> {
        let ranges = &mut self.ranges;
        if ranges.len() > 1
            && context.allows_deduplication()
            && ranks.tree_ranks.ranked_matrix.sparse_ranks.is_none()
        {
            vectorized!(context.simd_level, simd => {
                self.deduplicator.deduplicate_partitions(simd, ranks, ranges)
            });
        }
        if let ([only], true) = (&ranges[..], has_valid_candidate)
            && only.first_rank == only.last_rank
        {
            return Ok(Some(FeatureSplit {
                candidate_index: only.candidate_index,
                candidate: only.first_candidate(),
            }));
        }
        if ranges.is_empty() {
            return Ok(None);
        }
        let parent = criterion.prepare_exact_scan(ranks.rows);
        let mut best = BestSplit::new(TIE_TOLERANCE * parent.weighted_impurity);
        for range in &self.ranges {
            context.executor.check_cancelled()?;
            self.scanner.scan_range(criterion, children, ranks, range, context, &mut best)?;
        }
        Ok(best.split())
    }

    /// Computes the exact gain and child values of a split of the loaded node.
    pub(super) fn evaluate_split<C: Criterion>(
        &mut self,
        criterion: &mut C,
        children: &mut [C::ChildAccumulator; 2],
        ranks: &mut NodeRanks,
        FeatureSplit { candidate_index, candidate }: FeatureSplit,
        context: SplitContext,
    ) -> Result<SplitEvaluation> {
        let parent = criterion.prepare_exact_scan(ranks.rows);
        let range = ThresholdRange {
            candidate_index,
            missing_direction: candidate.missing_direction,
            first_rank: candidate.rank,
            last_rank: candidate.rank,
        };
        let unconstrained =
            SplitContext { min_leaf_weight: 0.0, monotonic_constraints: &[], ..context };
        let mut best = BestSplit::new(0.0);
        // Scanning a single threshold leaves its two children in the accumulators.
        self.scanner.scan_range(criterion, children, ranks, &range, unconstrained, &mut best)?;
        let [left, right] = children.each_ref().map(|child| criterion.compute_child_stats(child));
        let gain = parent.cost - left.cost - right.cost;
        Ok(SplitEvaluation {
            gain: if gain.abs() <= TIE_TOLERANCE * parent.weighted_impurity { 0.0 } else { gain },
            value_midpoint: left.value.midpoint(right.value),
        })
    }
}

/// Appends the full rank range of each non-constant feature. With `tries_both_directions`, a
/// feature with missing values gets one range per direction.
pub(super) fn collect_full_ranges(
    ranks: &mut NodeRanks,
    tries_both_directions: bool,
    context: SplitContext,
    ranges: &mut Vec<ThresholdRange>,
    constant_features: &mut Vec<usize>,
) -> Result<()> {
    vectorized!(context.simd_level, simd => {
        collect_full_ranges_simd(
            simd,
            ranks,
            tries_both_directions,
            context,
            ranges,
            constant_features,
        )
    })
}

#[inline(always)]
fn collect_full_ranges_simd<S: Simd>(
    simd: S,
    ranks: &mut NodeRanks,
    tries_both_directions: bool,
    context: SplitContext,
    ranges: &mut Vec<ThresholdRange>,
    constant_features: &mut Vec<usize>,
) -> Result<()> {
    for candidate_index in 0..ranks.n_sampled_features() {
        context.executor.check_cancelled()?;
        let rank_range = ranks.compute_rank_range(simd, candidate_index);
        if rank_range.is_constant() {
            constant_features.push(candidate_index);
            continue;
        }
        let directions = MissingDirection::list_options(rank_range.has_missing)
            .iter()
            .take(1 + usize::from(tries_both_directions));
        ranges.extend(directions.map(|&missing_direction| ThresholdRange {
            candidate_index,
            missing_direction,
            first_rank: rank_range.min_rank,
            last_rank: rank_range.max_rank,
        }));
    }
    Ok(())
}
