//! The per-tree state that is constant during growth: `TreeParams` resolved for one bag, in scaled
//! units.

use super::TreeGrower;
use super::params::{SplitStrategy, TreeParams};
use super::sorted_subtree::choose_max_sorted_rows;
use crate::criterion::{NumericTargets, RowWeights};
use crate::data::{KeyEncoding, NodeRows, Target};
use crate::executor::Executor;
use crate::model::{CategoryOrders, CriterionKind};
use crate::sampling::Bag;
use crate::split::{CategorySorter, HistogramPlan, SplitContext, TreeRanks};

/// A node caches the packed ranks of its rows once they fit in this many words.
pub const MAX_CACHED_WORDS: usize = 1 << 22;
/// Partitioning a cached word is about this many times cheaper than gathering one.
const CACHED_WORDS_PER_SAMPLED_FEATURE: usize = 8;
/// The children of a split are grown in parallel if the smaller has at least `MIN_PARALLEL_ROWS`
/// rows and at least `1 / PARALLEL_ROWS_DIVISOR` of the bag's rows.
const MIN_PARALLEL_ROWS: usize = 512;
const PARALLEL_ROWS_DIVISOR: usize = 24;

/// How a node's size is measured. The smaller child is grown first, so sizes determine the order of
/// random draws.
#[derive(Clone, Copy)]
pub enum NodeSize<'a> {
    RowCount,
    /// The row count before identical rows were merged, given each row's multiplicity.
    MergedRowCount(&'a [u32]),
    /// For extra trees, so that an integer sample weight gives the same tree as repeating the row.
    Weight {
        scale: f64,
    },
}

impl NodeSize<'_> {
    #[inline(always)]
    pub fn is_row_count(self) -> bool {
        matches!(self, Self::RowCount)
    }
}

pub struct TreeContext<'a> {
    pub params: &'a TreeParams,
    pub ranks: TreeRanks<'a>,
    pub split_context: SplitContext<'a>,
    pub weights: RowWeights<'a>,
    pub targets: Option<NumericTargets<'a>>,
    pub min_gain: f64,
    /// Whether the exact gain or child values of a chosen split are needed.
    pub evaluates_splits: bool,
    pub uses_small_subtrees: bool,
    pub min_parallel_rows: usize,
    /// Present if the matrix is binned.
    pub histogram_plan: Option<HistogramPlan>,
    pub node_size: NodeSize<'a>,
    /// The most rows in a sorted subtree; 0 if that learner does not apply to this tree.
    pub max_sorted_rows: usize,
}

impl<'a> TreeContext<'a> {
    pub fn new(
        grower: &'a TreeGrower<'a>,
        bag: &Bag,
        multiplicities: Option<&'a [u32]>,
        weights: RowWeights<'a>,
        orders: &'a CategoryOrders,
        executor: &'a Executor,
    ) -> Self {
        let &TreeGrower { ranked_matrix, target, params, scales, simd_level, .. } = grower;
        let uses_bag_weight =
            params.min_weight_fraction_leaf > 0.0 || params.min_impurity_decrease > 0.0;
        let rows =
            bag.rows.iter().zip(&bag.counts).take(if uses_bag_weight { usize::MAX } else { 0 });
        let bag_weight: f64 =
            rows.map(|(&row, &count)| weights.get_weight(row as usize, count)).sum();
        let split_context = SplitContext {
            min_samples_leaf: params.min_samples_leaf,
            min_leaf_weight: (params.min_leaf_weight / scales.weight)
                .max(params.min_weight_fraction_leaf * bag_weight),
            monotonic_constraints: if params
                .monotonic_constraints
                .iter()
                .any(|&direction| direction != 0)
            {
                &params.monotonic_constraints
            } else {
                &[]
            },
            value_bounds: [f64::NEG_INFINITY, f64::INFINITY],
            node_seed: None,
            simd_level,
            executor,
        };
        let min_gain =
            (params.min_gain / scales.weight).max(params.min_impurity_decrease * bag_weight);
        let min_gain = if min_gain > 0.0 {
            min_gain / params.criterion.impurity_scale(scales)
        } else {
            f64::NEG_INFINITY
        };
        let has_category_sets = params.splitter == SplitStrategy::BestWithCategorySets
            && ranked_matrix
                .key_encodings
                .iter()
                .any(|encoding| matches!(encoding, KeyEncoding::Categorical { .. }));
        // Small subtrees sample thresholds in `f64`, which cannot represent every 64-bit integer.
        let has_random_integer_thresholds = params.splitter == SplitStrategy::Random
            && ranked_matrix
                .key_encodings
                .iter()
                .any(|encoding| matches!(encoding, KeyEncoding::Integer { .. }));
        let sorter = CategorySorter {
            target,
            weights,
            criterion: params.criterion,
            min_samples_leaf: params.min_samples_leaf,
            min_leaf_weight: split_context.min_leaf_weight,
        };
        let evaluates_splits = min_gain >= 0.0
            || params.max_leaf_nodes.is_some()
            || !split_context.monotonic_constraints.is_empty();
        let targets = target.numeric_values().map(|(values, width)| {
            let log_base_factor = if params.criterion == CriterionKind::Entropy {
                std::f64::consts::LOG2_E
            } else {
                1.0
            };
            let (has_vector_leaves, n_outputs) = if let Target::Vectors { n_outputs, .. } = target {
                (true, n_outputs)
            } else {
                (false, 1)
            };
            let (scale, output_weight) = (scales.target, log_base_factor / n_outputs as f64);
            let all_targets = NumericTargets {
                values,
                width,
                has_vector_leaves,
                omits_complements: false,
                scale,
                output_weight,
            };
            match &grower.binary_indicators {
                Some(values) => NumericTargets {
                    values,
                    width: n_outputs,
                    omits_complements: true,
                    output_weight: 2.0 * output_weight,
                    ..all_targets
                },
                None => all_targets,
            }
        });
        let histogram_plan =
            grower.magnitudes.filter(|_| ranked_matrix.byte_ranks.is_some()).map(|magnitudes| {
                HistogramPlan {
                    magnitudes,
                    max_features: params.max_features,
                    max_pending_nodes: params.max_leaf_nodes.unwrap_or_else(|| {
                        params
                            .max_depth
                            .unwrap_or(usize::MAX)
                            .min(bag.rows.len().max(1).ilog2() as usize)
                    }),
                }
            });
        Self {
            params,
            histogram_plan,
            ranks: TreeRanks::new(ranked_matrix, orders, has_category_sets.then_some(sorter)),
            split_context,
            weights,
            targets,
            min_gain,
            evaluates_splits,
            uses_small_subtrees: !(evaluates_splits
                || histogram_plan.is_some()
                || has_category_sets
                || has_random_integer_thresholds
                || ranked_matrix.sparse_ranks.as_ref().is_some_and(|ranks| !ranks.has_tokens)
                || split_context.has_child_constraints()),
            min_parallel_rows: if params.parallel_subtrees {
                MIN_PARALLEL_ROWS.max(bag.rows.len() / PARALLEL_ROWS_DIVISOR)
            } else {
                usize::MAX
            },
            node_size: match multiplicities {
                Some(multiplicities) => NodeSize::MergedRowCount(multiplicities),
                None if params.splitter == SplitStrategy::Random
                    && grower.weights.scaled.is_some() =>
                {
                    NodeSize::Weight { scale: scales.weight }
                }
                None => NodeSize::RowCount,
            },
            max_sorted_rows: choose_max_sorted_rows(ranked_matrix, params, weights),
        }
    }

    /// Returns the number of the bag's rows that the `count` rows at `positions` represent.
    #[inline(always)]
    pub fn count_bag_rows(
        &self,
        rows: &NodeRows,
        count: usize,
        positions: impl Iterator<Item = usize>,
    ) -> usize {
        let NodeSize::MergedRowCount(multiplicities) = self.node_size else { return count };
        positions.map(|position| multiplicities[rows.rows()[position] as usize] as usize).sum()
    }

    /// Returns the [`NodeSize`] of the `count` rows at `positions`.
    #[inline(always)]
    pub fn compute_node_size(
        &self,
        rows: &NodeRows,
        count: usize,
        positions: impl Iterator<Item = usize>,
    ) -> f64 {
        let NodeSize::Weight { scale } = self.node_size else {
            return self.count_bag_rows(rows, count, positions) as f64;
        };
        let weight = |position: usize| {
            self.weights.get_weight(rows.rows()[position] as usize, rows.counts()[position] as u32)
        };
        positions.map(weight).sum::<f64>() * scale
    }

    #[inline]
    pub fn cache_ranks_if_faster(&self, rows: &mut NodeRows) {
        let n_words = self.ranks.ranked_matrix.packed_ranks.words.len();
        if !rows.has_cached_ranks()
            && self.ranks.ranked_matrix.sparse_ranks.as_ref().is_none_or(|ranks| ranks.has_tokens)
            && self.histogram_plan.is_none()
            && n_words <= self.params.max_features.saturating_mul(CACHED_WORDS_PER_SAMPLED_FEATURE)
            && rows.len() <= (MAX_CACHED_WORDS / n_words).max(64)
        {
            self.ranks.cache_ranks(rows);
        }
    }
}
