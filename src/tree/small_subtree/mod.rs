//! A specialized tree learner for subtrees with at most 16 rows, which contain most nodes of a deep
//! tree. The depth-first builder calls it, and it grows the same subtree as the general search.
//!
//! The rows occupy one SIMD vector and a node is a bit mask, so nothing is partitioned or sorted.

mod load;
mod search;
mod statistics;

use std::hint::select_unpredictable;

use fearless_simd::Simd;

pub use self::load::LoadSmallSubtree;
pub use self::search::SubtreeSplitFinder;
use self::search::{SubtreeNode, SubtreeSplit};
use self::statistics::RowMask;
pub use self::statistics::SmallSubtree;
use super::builder::{BuilderWorkspace, NodeFrame, TreeBuilder};
use super::context::TreeContext;
use super::feature_sampler::NodePosition;
use super::params::SplitStrategy;
use super::partial_tree::{PendingThreshold, SplitRecord};
use crate::criterion::FittedLeaf;
use crate::data::NodeRows;
use crate::model::LeafEntry;
use crate::simd::{LANES, iter_set_bits, mask_first_bits, vectorized};

/// [`Criterion::build_leaf`](crate::criterion::Criterion::build_leaf) behind `dyn`, so that the
/// learner is compiled once for all criteria. Only impure leaves call it.
pub type LeafBuilder<'a> = &'a mut dyn FnMut(&NodeRows, u32, &mut Vec<LeafEntry>) -> FittedLeaf;

impl TreeContext<'_> {
    #[inline(always)]
    fn build_subtree_node<'a>(
        &'a self,
        subtree: &'a SmallSubtree,
        rows: &'a NodeRows,
        row_mask: RowMask,
    ) -> SubtreeNode<'a> {
        SubtreeNode {
            subtree,
            rows,
            ranks: &self.ranks,
            row_mask,
            min_samples_leaf: self.params.min_samples_leaf,
        }
    }
}

impl TreeBuilder<'_> {
    /// Grows the subtree of `root`, which must be impure and loaded in the workspace's `subtree`.
    pub(super) fn grow_small_subtree(
        &mut self,
        root: &NodeFrame,
        leaf_rows: &mut NodeRows,
        build_leaf: LeafBuilder,
    ) {
        vectorized!(self.context.split_context.simd_level, simd => {
            self.grow_small_subtree_simd(simd, root, leaf_rows, build_leaf)
        });
    }

    #[inline(always)]
    fn grow_small_subtree_simd<S: Simd>(
        &mut self,
        simd: S,
        root: &NodeFrame,
        leaf_rows: &mut NodeRows,
        build_leaf: LeafBuilder,
    ) {
        if self.context.params.splitter == SplitStrategy::Random {
            let BuilderWorkspace { subtree, subtree_search, .. } = self.workspace;
            let node = self.context.build_subtree_node(
                subtree,
                &root.rows,
                mask_first_bits(root.rows.len()),
            );
            subtree_search.prepare_random_splits(simd, node, self.context.params.max_features);
        }
        let mut stack = [(0, NodePosition::default()); LANES + 1];
        stack[0] = (mask_first_bits(root.rows.len()), root.position);
        let mut stack_len = 1;
        while stack_len > 0 {
            stack_len -= 1;
            let (row_mask, mut position) = stack[stack_len];
            if let Some((left, left_index)) =
                self.split_subtree_node(simd, &root.rows, row_mask, &mut position)
            {
                // The smaller child is grown first, as in the builder, so the random draws are the
                // same.
                let right = row_mask ^ left;
                let left_is_smaller = if self.context.node_size.is_row_count() {
                    left.count_ones() < right.count_ones()
                } else {
                    self.compute_node_size(&root.rows, left)
                        < self.compute_node_size(&root.rows, right)
                };
                let larger = select_unpredictable(left_is_smaller, right, left);
                for (child, is_right) in
                    [(larger, left_is_smaller), (row_mask ^ larger, !left_is_smaller)]
                {
                    let index = left_index + u32::from(is_right);
                    stack[stack_len] = (child, position.to_child(index));
                    stack_len +=
                        usize::from(!self.add_leaf_if_pure(simd, &root.rows, child, index));
                }
            } else {
                leaf_rows.select_rows(&root.rows, iter_set_bits(row_mask.into()));
                let leaf = build_leaf(leaf_rows, position.index, &mut self.partial_tree.entries);
                self.partial_tree.add_leaf(leaf, self.count_bag_rows(&root.rows, row_mask));
            }
        }
    }

    /// Adds a leaf if the node is pure, and returns whether it is. Purity is unpredictable, so
    /// a single-value leaf is added in either case, and replaced if the node is impure.
    #[inline(always)]
    fn add_leaf_if_pure<S: Simd>(
        &mut self,
        simd: S,
        rows: &NodeRows,
        row_mask: RowMask,
        index: u32,
    ) -> bool {
        let subtree = &self.workspace.subtree;
        let is_pure = subtree.is_pure(simd, row_mask);
        if !subtree.has_vector_leaves() | is_pure {
            let leaf =
                subtree.build_pure_leaf(simd, row_mask, index, &mut self.partial_tree.entries);
            self.partial_tree.add_leaf(leaf, self.count_bag_rows(rows, row_mask));
        }
        is_pure
    }

    #[inline(always)]
    fn count_bag_rows(&self, rows: &NodeRows, row_mask: RowMask) -> usize {
        self.context.count_bag_rows(
            rows,
            row_mask.count_ones() as usize,
            iter_set_bits(row_mask.into()),
        )
    }

    #[inline(always)]
    fn compute_node_size(&self, rows: &NodeRows, row_mask: RowMask) -> f64 {
        self.context.compute_node_size(
            rows,
            row_mask.count_ones() as usize,
            iter_set_bits(row_mask.into()),
        )
    }

    /// Adds the node's split, if any, to the partial tree. Returns the left child's rows and index.
    #[inline(always)]
    fn split_subtree_node<S: Simd>(
        &mut self,
        simd: S,
        rows: &NodeRows,
        row_mask: RowMask,
        position: &mut NodePosition,
    ) -> Option<(RowMask, u32)> {
        let n_rows = row_mask.count_ones() as usize;
        if !self.context.params.allows_split(n_rows, position.depth as usize) {
            return None;
        }
        let is_pair = n_rows == 2
            && (self.context.node_size.is_row_count()
                || self.compute_node_size(rows, row_mask) == 2.0);
        let BuilderWorkspace { feature_sampler, subtree, subtree_search, .. } = self.workspace;
        let node = self.context.build_subtree_node(subtree, rows, row_mask);
        let index = position.index;
        let mut sampler =
            feature_sampler.start_node(position, self.context.params, is_pair, &mut self.rng);
        let node_seed = sampler.node_seed;
        while let Some(sampled_features) = sampler.sample_features(&mut self.rng) {
            let best = if let Some(node_seed) = node_seed {
                let best =
                    subtree_search.find_best_random_split(simd, node, sampled_features, node_seed);
                best.map(|split| {
                    (
                        split.candidate_index,
                        split.missing_direction,
                        split.left_mask,
                        PendingThreshold::Key(split.threshold),
                    )
                })
            } else {
                let best = subtree_search.find_best_split(simd, node, sampled_features);
                best.map(|SubtreeSplit { split, left_mask, next_rank }| {
                    (
                        split.candidate_index,
                        split.candidate.missing_direction,
                        left_mask,
                        PendingThreshold::BetweenRanks(split.candidate.rank, next_rank),
                    )
                })
            };
            let best = best.map(|(candidate_index, missing_direction, left, threshold)| {
                (
                    left,
                    SplitRecord {
                        feature: sampled_features[candidate_index],
                        threshold,
                        missing_direction,
                        statistics_offset: 0,
                    },
                )
            });
            sampler.mark_constant(subtree_search.constant_features());
            if let Some((left, record)) = best {
                return Some((left, self.partial_tree.add_split(index, record)));
            }
        }
        None
    }
}
