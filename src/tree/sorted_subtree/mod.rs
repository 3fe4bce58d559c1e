//! A specialized tree learner for subtrees with at most 256 rows, under the default criteria.
//! It grows the same subtree as the general search.
//!
//! Each node sorts its rows by all sampled features at once and scores every threshold exactly, so
//! it needs no prefilter. A node is a range of one-byte row ids, and no ranks are moved. Extra
//! trees use the same loop with the search in `random`.

mod random;
mod row_sums;
mod scan;
mod search;
mod sort;

use std::hint::select_unpredictable;

use fearless_simd::Simd;

use self::random::{MAX_SUBTREE_VALUES, RandomSubtreeFinder, SubtreeValues};
use self::row_sums::RowSums;
use self::scan::{ScoreKind, ThresholdScorer};
use self::search::{SortedNode, SortedSplitFinder, SubtreeRanks};
use super::builder::{BuilderWorkspace, NodeFrame, TreeBuilder};
use super::feature_sampler::NodePosition;
use super::params::{SplitStrategy, TreeParams};
use super::small_subtree::{LeafBuilder, LoadSmallSubtree};
use crate::criterion::{FittedLeaf, RowWeights};
use crate::data::{NodeRows, PackedRanks, RankedMatrix};
use crate::model::Node;
use crate::simd::vectorized;
use crate::split::GainFunction;

/// A row's position in the subtree's root.
type RowId = u8;

const MAX_SUBTREE_ROWS: usize = 1 << RowId::BITS;
/// The root's count, and its weight over that of any row, are below this. That bounds rounding
/// errors and the size of the entropy table.
const MAX_SUBTREE_WEIGHT: usize = 4096;
/// Products of smaller weights could underflow.
const MIN_ROW_WEIGHT: f64 = 1e-9;
const _: () = assert!(NodeRows::CACHED_WORD_PADDING >= MAX_SUBTREE_ROWS);

/// The prefilter's cost falls with the number of unique values, but that of sorting does not. So
/// subtrees are smaller if most features have at most this many bits.
const MAX_NARROW_BITS: u32 = 5;
const MAX_NARROW_SUBTREE_ROWS: usize = 96;
/// In a larger node of an extra tree, vectors of rows are faster than vectors of features.
const MAX_RANDOM_SUBTREE_ROWS: usize = 128;

/// Returns the number of rows at which the learner takes over, or 0 if it does not apply.
pub fn choose_max_sorted_rows(
    ranked_matrix: &RankedMatrix,
    params: &TreeParams,
    weights: RowWeights,
) -> usize {
    let PackedRanks { fields, max_bit_width, .. } = &ranked_matrix.packed_ranks;
    let is_random = params.splitter == SplitStrategy::Random;
    // Loading a subtree does not pay off for one split.
    if (is_random && !weights.are_counts)
        || ranked_matrix.sparse_ranks.is_some()
        || params.max_depth == Some(1)
    {
        return 0;
    }
    if is_random {
        return MAX_RANDOM_SUBTREE_ROWS.min(MAX_SUBTREE_VALUES / fields.len());
    }
    if *max_bit_width > sort::MAX_RANK_BITS {
        return 0;
    }
    let narrow_count = fields.iter().filter(|field| field.mask >> MAX_NARROW_BITS == 0).count();
    if 3 * narrow_count > 2 * fields.len() { MAX_NARROW_SUBTREE_ROWS } else { MAX_SUBTREE_ROWS }
}

#[derive(Default)]
pub struct SortedSubtree {
    scorer: Box<ThresholdScorer>,
    finder: SortedSplitFinder,
    random_finder: RandomSubtreeFinder,
    values: SubtreeValues,
}

/// An impure node whose rows are `start..end` in the subtree's row order.
#[derive(Clone, Copy, Default)]
struct PendingNode {
    start: usize,
    end: usize,
    sums: RowSums,
    position: NodePosition,
}

/// Returns the sums of the first `left_count` of `rows` and of the rest, and whether each is pure.
#[inline(always)]
fn summarize_children(
    scorer: &ThresholdScorer,
    (rows, sums): (&[RowId], RowSums),
    left_count: usize,
    prefixes: &mut [(RowSums, u32); MAX_SUBTREE_ROWS],
) -> [(RowSums, bool); 2] {
    if scorer.is_binary {
        let is_left_smaller = 2 * left_count < rows.len();
        let smaller =
            select_unpredictable(is_left_smaller, &rows[..left_count], &rows[left_count..]);
        let smaller = scorer.sum_rows(smaller);
        let left = select_unpredictable(is_left_smaller, smaller, sums - smaller);
        let is_pure = |sums: RowSums| {
            (sums.odd_class_count() == 0) | (sums.odd_class_count() == sums.count())
        };
        return [(left, is_pure(left)), (sums - left, is_pure(sums - left))];
    }
    // One loop over both children saves a mispredicted branch. It counts the changes of the target.
    let (mut prefix, mut previous) =
        ((RowSums::default(), 0), scorer.targets[usize::from(rows[0])]);
    for (out, row) in prefixes.iter_mut().zip(rows.iter().map(|&row| usize::from(row))) {
        let is_change =
            std::mem::replace(&mut previous, scorer.targets[row]) != scorer.targets[row];
        prefix = (prefix.0 + scorer.row_sums[row], prefix.1 + u32::from(is_change));
        *out = prefix;
    }
    let (left, left_change_count) = prefixes[left_count - 1];
    [(left, left_change_count == 0), (sums - left, prefixes[left_count].1 == prefix.1)]
}

/// Loads the counts and weights of `rows`. Returns whether they satisfy [`MAX_SUBTREE_WEIGHT`].
fn load_weights(scorer: &mut ThresholdScorer, rows: &NodeRows, row_weights: RowWeights) -> bool {
    let (counts, weights) = (&mut scorer.counts[..rows.len()], &mut scorer.weights[..rows.len()]);
    for ((count, weight), (&row, &bag_count)) in
        counts.iter_mut().zip(&mut *weights).zip(rows.rows().iter().zip(rows.counts()))
    {
        *count = bag_count as u32;
        *weight = row_weights.get_weight(row as usize, *count);
    }
    let has_similar_weights = || {
        let min_weight = weights.iter().copied().fold(f64::INFINITY, f64::min);
        min_weight > MIN_ROW_WEIGHT
            && weights.iter().sum::<f64>() < min_weight * MAX_SUBTREE_WEIGHT as f64
    };
    counts.iter().map(|&count| count as usize).sum::<usize>() < MAX_SUBTREE_WEIGHT
        && (row_weights.are_counts || has_similar_weights())
}

impl TreeBuilder<'_> {
    /// Loads `rows` as the root of a sorted subtree. Returns `false` if the learner does not apply.
    #[inline]
    pub(super) fn load_sorted_subtree(
        &mut self,
        rows: &NodeRows,
        criterion: &impl LoadSmallSubtree,
    ) -> bool {
        rows.len() <= self.context.max_sorted_rows
            && criterion
                .get_gain_function()
                .is_some_and(|gain| self.load_supported_rows(rows, gain))
    }

    fn load_supported_rows(&mut self, rows: &NodeRows, gain_function: GainFunction) -> bool {
        let (context, SortedSubtree { scorer, values, .. }) =
            (self.context, &mut self.workspace.sorted_subtree);
        let is_random = context.params.splitter == SplitStrategy::Random;
        scorer.kind = match (gain_function, context.targets) {
            (GainFunction::Quadratic, None) => ScoreKind::Gini,
            (GainFunction::Quadratic, Some(targets)) if !targets.has_vector_leaves => {
                ScoreKind::SquaredError
            }
            (GainFunction::Divergence { .. }, None) if !is_random => ScoreKind::Entropy,
            _ => return false,
        };
        // Scores of several classes, and entropy, need integer weights.
        let has_two_classes = scorer.kind == ScoreKind::Gini && rows.class_runs.len() == 2;
        let is_supported = context.uses_small_subtrees
            && rows.has_cached_ranks()
            && (context.weights.are_counts
                || has_two_classes
                || scorer.kind == ScoreKind::SquaredError)
            && load_weights(scorer, rows, context.weights);
        if !is_supported {
            return false;
        }
        if is_random {
            let n_features = context.ranks.ranked_matrix.key_encodings.len();
            values.reset(n_features, rows.len());
        }
        scorer.class_count = rows.class_runs.len();
        scorer.inverse_target_scale = context.targets.map_or(1.0, |targets| targets.scale.recip());
        if let Some(targets) = context.targets {
            for (target, &row) in scorer.targets.iter_mut().zip(rows.rows()) {
                *target = targets.values[row as usize];
            }
        }
        for (index, positions) in rows.iter_class_ranges().enumerate() {
            scorer.targets[positions.clone()].fill(index as f64);
            scorer.classes[positions].fill(index as u8);
        }
        for row in 0..rows.len() {
            let size = context.count_bag_rows(rows, 1, std::iter::once(row));
            scorer.row_sums[row] = RowSums::from_row(scorer.counts[row], size, scorer.classes[row]);
        }
        scorer.load_binary_addends(rows.len(), context.weights.are_counts);
        true
    }

    /// Grows the subtree of `root`, which must be impure and loaded.
    pub(super) fn grow_sorted_subtree(
        &mut self,
        root: &NodeFrame,
        leaf_rows: &mut NodeRows,
        build_leaf: LeafBuilder,
    ) {
        let simd_level = self.context.split_context.simd_level;
        // One kernel with both searches would be 3% slower.
        match self.context.params.splitter {
            SplitStrategy::Random => vectorized!(simd_level, simd => {
                self.grow_sorted_subtree_simd::<_, true>(simd, root, leaf_rows, build_leaf)
            }),
            _ => vectorized!(simd_level, simd => {
                self.grow_sorted_subtree_simd::<_, false>(simd, root, leaf_rows, build_leaf)
            }),
        }
    }

    #[inline(always)]
    fn grow_sorted_subtree_simd<S: Simd, const IS_RANDOM: bool>(
        &mut self,
        simd: S,
        root: &NodeFrame,
        leaf_rows: &mut NodeRows,
        build_leaf: LeafBuilder,
    ) {
        let mut row_order: [RowId; MAX_SUBTREE_ROWS] = std::array::from_fn(|row| row as RowId);
        let end = root.rows.len();
        let sums = self.workspace.sorted_subtree.scorer.sum_rows(&row_order[..end]);
        // The smaller child is grown first, so the stack depth is logarithmic in the root's size.
        let mut stack = [PendingNode::default(); MAX_SUBTREE_WEIGHT.ilog2() as usize + 2];
        stack[0] = PendingNode { start: 0, end, sums, position: root.position };
        let mut stack_len = 1;
        let mut prefixes = [Default::default(); MAX_SUBTREE_ROWS];
        while stack_len > 0 {
            stack_len -= 1;
            let mut parent = stack[stack_len];
            let rows = &mut row_order[parent.start..parent.end];
            let Some((left_count, left_index)) =
                self.split_sorted_node::<S, IS_RANDOM>(simd, &root.rows, rows, &mut parent)
            else {
                rows.sort_unstable();
                leaf_rows.select_rows(&root.rows, rows.iter().map(|&row| row.into()));
                let leaf =
                    build_leaf(leaf_rows, parent.position.index, &mut self.partial_tree.entries);
                self.partial_tree.add_leaf(leaf, parent.sums.size());
                continue;
            };
            let scorer = &*self.workspace.sorted_subtree.scorer;
            let [(left, is_left_pure), (right, is_right_pure)] =
                summarize_children(scorer, (rows, parent.sums), left_count, &mut prefixes);
            let (middle, are_pure) = (parent.start + left_count, [is_left_pure, is_right_pure]);
            let children = [
                PendingNode { end: middle, sums: left, ..parent },
                PendingNode { start: middle, sums: right, ..parent },
            ];
            let larger = usize::from(left.size() < right.size());
            for side in [larger, 1 - larger] {
                let (child, index) = (children[side], left_index + side as u32);
                let row = usize::from(row_order[child.start]);
                let node = match root.rows.class_runs.get(usize::from(scorer.classes[row])) {
                    Some(run) => Node::new_entries_leaf(index, run.class, 0),
                    None => Node::new_value_leaf(index, scorer.targets[row]),
                };
                let get_weight = |&row: &RowId| scorer.weights[usize::from(row)];
                let weight = match self.context.weights.are_counts {
                    true => child.sums.count().into(),
                    false => row_order[child.start..child.end].iter().map(get_weight).sum(),
                };
                // Purity is unpredictable, so the child is written both as a leaf and to the stack.
                let leaf = FittedLeaf { node, weight, impurity: 0.0 };
                self.partial_tree.add_leaf(leaf, child.sums.size());
                stack[stack_len] =
                    PendingNode { position: parent.position.to_child(index), ..child };
                stack_len += usize::from(!are_pure[side]);
            }
        }
    }

    /// Adds the node's split, if any, to the partial tree, and moves its left rows to the front.
    /// Returns their number and the left child's index.
    #[inline(always)]
    fn split_sorted_node<S: Simd, const IS_RANDOM: bool>(
        &mut self,
        simd: S,
        root: &NodeRows,
        rows: &mut [RowId],
        PendingNode { start, sums, position, .. }: &mut PendingNode,
    ) -> Option<(usize, u32)> {
        let (params, index) = (self.context.params, position.index);
        if !params.allows_split(rows.len(), position.depth as usize) {
            return None;
        }
        let BuilderWorkspace { feature_sampler, sorted_subtree, .. } = self.workspace;
        let SortedSubtree { scorer, finder, random_finder, values } = sorted_subtree;
        let (ranked_matrix, (words, stride)) =
            (self.context.ranks.ranked_matrix, root.all_cached_words());
        let ranks = SubtreeRanks { words, stride, fields: &ranked_matrix.packed_ranks.fields };
        let mut sampler =
            feature_sampler.start_node(position, params, sums.size() == 2, &mut self.rng);
        let mut node = SortedNode {
            rows,
            start: *start,
            sums: *sums,
            min_samples_leaf: params.min_samples_leaf,
        };
        let node_seed = sampler.node_seed;
        while let Some(features) = sampler.sample_features(&mut self.rng) {
            let (best, constant_features) = if IS_RANDOM {
                let node_seed = node_seed.expect("the sampler seeds each node of an extra tree");
                values.load_features((ranked_matrix, root), &node, features);
                let (source, sample) = ((ranked_matrix, &*values), (features, node_seed));
                (
                    random_finder.find_split(simd, scorer, source, &mut node, sample),
                    &random_finder.constant_features,
                )
            } else {
                (
                    finder.find_split(simd, scorer, ranks, &mut node, features),
                    &finder.constant_features,
                )
            };
            sampler.mark_constant(constant_features);
            if let Some((record, left_count)) = best {
                return Some((left_count, self.partial_tree.add_split(index, record)));
            }
        }
        None
    }
}
