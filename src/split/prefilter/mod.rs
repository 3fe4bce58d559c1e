//! The prefilter: bounds the gain of every threshold, 16 at a time, and discards those whose upper
//! bound is below the best lower bound. The split finders pass the rest to the exact scan.
//!
//! The kernels differ only in how they compute left sums: `pairwise` for few rows or few ranks,
//! `sparse` for sparse features, `many_outputs`, `random_threshold_sums` for extra trees and
//! `histogram` otherwise. All share the scorer in `bounds`; only `absolute_error` has its own.

mod absolute_error;
mod bounds;
mod candidates;
mod histogram;
mod many_outputs;
mod pairwise;
pub(super) mod quantize;
mod random_threshold_sums;
mod refine;
mod sparse;

use fearless_simd::Simd;

use self::absolute_error::{AbsoluteErrorFilter, AbsoluteErrorScorer};
use self::bounds::{ConstrainedBounds, GainBounds, GainScorer, SquaredErrorBounds};
use self::candidates::CandidateList;
use self::histogram::Histogram;
use self::many_outputs::{MIN_OUTPUTS, ManyOutputFilter};
use self::pairwise::PairwiseFilter;
use self::quantize::{
    GainFunction, QuantizationBuffers, QuantizeNode, QuantizedNode, QuantizedStats,
    SortedTargetDeltas, StatisticKind,
};
use self::random_threshold_sums::RandomThresholdSums;
use self::sparse::SparseFilter;
use super::SplitContext;
use super::candidate::{ThresholdRange, merge_excess_ranges};
use super::node_ranks::NodeRanks;
use super::range_rows::RangeRows;
use crate::data::NodeRows;
use crate::error::Result;
use crate::simd::vectorized;

/// Returns the prefilter's input for the loaded node, or `None` if it cannot score the node.
#[inline]
pub(super) fn quantize_if_supported<'b>(
    criterion: &impl QuantizeNode,
    rows: &NodeRows,
    context: SplitContext,
    buffers: &'b mut QuantizationBuffers,
) -> Option<QuantizedNode<'b>> {
    criterion.quantize_node(rows, context.simd_level, buffers).filter(|node| match node {
        QuantizedNode::Stats(_) => true,
        // Target deltas give no child values, so they cannot be checked against constraints.
        QuantizedNode::TargetDeltas(_) => !context.has_child_constraints(),
    })
}

fn is_unconstrained_squared_error(quantized: &QuantizedStats, context: SplitContext) -> bool {
    quantized.gain_function == GainFunction::Quadratic && !context.has_child_constraints()
}

/// Evaluates `$kernel` with a [`GainScorer`] that has the [`GainBounds`] the node needs.
macro_rules! with_scorer {
    ($quantized:expr, $rows:expr, $context:expr, $scorer:ident => $kernel:expr) => {{
        let min_samples_leaf = $context.min_samples_leaf;
        if is_unconstrained_squared_error($quantized, $context) {
            let bounds = SquaredErrorBounds($quantized);
            vectorized!($context.simd_level, simd => {
                let $scorer = GainScorer::new(simd, $quantized, $rows, bounds, min_samples_leaf);
                $kernel
            })
        } else {
            let bounds = ConstrainedBounds::new($quantized, $context);
            vectorized!($context.simd_level, simd => {
                let $scorer = GainScorer::new(simd, $quantized, $rows, bounds, min_samples_leaf);
                $kernel
            })
        }
    }};
}

#[derive(Default)]
pub(super) struct CandidateFilter {
    absolute_error: AbsoluteErrorFilter,
    pairwise: PairwiseFilter,
    histogram: Histogram,
    many_outputs: ManyOutputFilter,
    sparse: SparseFilter,
    random_threshold_sums: RandomThresholdSums,
    candidates: CandidateList,
    range_rows: RangeRows,
}

impl CandidateFilter {
    /// Appends ranges that contain every threshold that may be or tie with the best, and the
    /// candidate indices of constant features. Returns whether the ranges certainly contain a valid
    /// split.
    pub fn find_candidate_ranges(
        &mut self,
        quantized_node: QuantizedNode,
        ranks: &mut NodeRanks,
        context: SplitContext,
        ranges: &mut Vec<ThresholdRange>,
        constant_features: &mut Vec<usize>,
    ) -> Result<bool> {
        self.candidates.clear();
        let quantized = match quantized_node {
            QuantizedNode::Stats(quantized) => quantized,
            QuantizedNode::TargetDeltas(target_deltas) => {
                return vectorized!(context.simd_level, simd => {
                    self.find_absolute_error_ranges(
                        simd,
                        target_deltas,
                        ranks,
                        context,
                        ranges,
                        constant_features,
                    )
                });
            }
        };
        let rows = ranks.rows;
        let best_lower_bound = with_scorer!(quantized, rows, context, scorer => {
            self.bound_features(scorer, ranks, context, constant_features)
        })?;

        vectorized!(context.simd_level, simd => {
            self.candidates.collect_ranges(simd, best_lower_bound, ranges)
        });
        self.sparse.collect_ranges(
            best_lower_bound,
            (quantized, ranks),
            context.allows_deduplication(),
            ranges,
        );
        let has_valid_candidate = best_lower_bound >= 0.0;
        if is_unconstrained_squared_error(quantized, context)
            && has_valid_candidate
            && ranges.iter().any(|range| range.first_rank < range.last_rank)
        {
            vectorized!(context.simd_level, simd => {
                self.refine_ranges(
                    GainScorer::new(
                        simd,
                        quantized,
                        rows,
                        SquaredErrorBounds(quantized),
                        context.min_samples_leaf,
                    ),
                    ranks,
                    ranges,
                )
            });
        }
        Ok(has_valid_candidate)
    }

    /// Removes the single-threshold `candidates` that cannot be the best. Returns whether the rest
    /// certainly contain a valid split.
    pub fn filter_candidates(
        &mut self,
        quantized_node: QuantizedNode,
        ranks: &mut NodeRanks,
        context: SplitContext,
        candidates: &mut Vec<ThresholdRange>,
    ) -> bool {
        let rows = ranks.rows;
        match quantized_node {
            QuantizedNode::Stats(quantized) => {
                with_scorer!(quantized, rows, context, scorer => {
                    self.random_threshold_sums.filter_candidates(
                        scorer,
                        ranks,
                        context.monotonic_constraints,
                        candidates,
                    )
                })
            }
            QuantizedNode::TargetDeltas(target_deltas) => {
                vectorized!(context.simd_level, simd => {
                    self.absolute_error.filter_candidates(
                        AbsoluteErrorScorer::new(simd, target_deltas, context),
                        ranks,
                        candidates,
                    )
                })
            }
        }
    }

    #[inline(always)]
    fn find_absolute_error_ranges<S: Simd>(
        &mut self,
        simd: S,
        target_deltas: &SortedTargetDeltas,
        ranks: &mut NodeRanks,
        context: SplitContext,
        ranges: &mut Vec<ThresholdRange>,
        constant_features: &mut Vec<usize>,
    ) -> Result<bool> {
        let (Self { absolute_error, candidates, .. }, mut scorer) =
            (self, AbsoluteErrorScorer::new(simd, target_deltas, context));
        for candidate_index in 0..ranks.n_sampled_features() {
            context.executor.check_cancelled()?;
            match ranks.compute_rank_range(simd, candidate_index) {
                rank_range if rank_range.is_constant() => constant_features.push(candidate_index),
                rank_range => absolute_error.bound_feature(
                    &mut scorer,
                    candidate_index,
                    ranks.get_ranks(simd, candidate_index),
                    rank_range,
                    candidates,
                ),
            }
        }
        candidates.collect_ranges(simd, scorer.best_lower_bound(), ranges);
        if ranges.iter().any(|range| range.first_rank < range.last_rank) {
            absolute_error.refine_ranges(&mut scorer, ranks, candidates, ranges, context)?;
        }
        Ok(scorer.best_lower_bound() >= 0.0)
    }

    /// Replaces each range with those of its thresholds that may still be the best.
    #[inline(always)]
    fn refine_ranges<S: Simd>(
        &mut self,
        mut scorer: GainScorer<S, SquaredErrorBounds>,
        ranks: &mut NodeRanks,
        ranges: &mut Vec<ThresholdRange>,
    ) {
        if scorer.n_statistics > 1 {
            return;
        }
        self.candidates.clear();
        for range in ranges.drain(..) {
            let ranks = ranks.get_ranks(scorer.simd, range.candidate_index);
            refine::refine_range(
                &mut scorer,
                ranks,
                &range,
                &mut self.range_rows,
                &mut self.candidates,
            );
        }
        self.candidates.collect_candidates(scorer.simd, scorer.best_lower_bound(), ranges);
        merge_excess_ranges(ranges);
    }

    /// Runs the cheapest kernel on each sampled feature. Returns the best lower bound.
    #[inline(always)]
    fn bound_features<S: Simd>(
        &mut self,
        mut scorer: GainScorer<S, impl GainBounds<S>>,
        ranks: &mut NodeRanks,
        context: SplitContext,
        constant_features: &mut Vec<usize>,
    ) -> Result<f32> {
        let Self { pairwise, histogram, many_outputs, sparse, candidates, .. } = self;
        let (simd, len, scorer) = (scorer.simd, ranks.rows.len(), &mut scorer);
        histogram.reset_for_node();
        pairwise.reset_for_node();
        many_outputs.reset_for_node();
        sparse.reset_for_node();
        let has_many_outputs = scorer.n_statistics >= MIN_OUTPUTS
            && scorer.quantized.kind == StatisticKind::Residuals
            && is_unconstrained_squared_error(scorer.quantized, context);
        for candidate_index in 0..ranks.n_sampled_features() {
            context.executor.check_cancelled()?;
            let rank_range = ranks.compute_rank_range(simd, candidate_index);
            if rank_range.is_constant() {
                constant_features.push(candidate_index);
                continue;
            }
            scorer.gain_bounds.set_monotonic_constraint(
                context
                    .monotonic_constraints
                    .get(ranks.get_feature(candidate_index))
                    .copied()
                    .unwrap_or(0),
            );

            if let Some(nonzeros) = ranks.get_nonzeros(candidate_index) {
                // Features with different monotonic constraints cannot be scored in one batch.
                if sparse.add_feature(candidate_index, nonzeros)
                    || !context.monotonic_constraints.is_empty()
                {
                    sparse.bound_pending(scorer);
                }
                continue;
            }
            let ranks = ranks.get_ranks(simd, candidate_index);
            if has_many_outputs {
                many_outputs.bound_feature(scorer, candidate_index, ranks, rank_range, candidates);
            } else if PairwiseFilter::is_faster_than_histogram::<S>(len, rank_range) {
                pairwise.bound_feature(scorer, candidate_index, ranks, rank_range, candidates);
            } else {
                histogram.bound_feature(scorer, candidate_index, ranks, rank_range, candidates);
            }
        }
        sparse.bound_pending(scorer);
        Ok(scorer.best_lower_bound())
    }
}
