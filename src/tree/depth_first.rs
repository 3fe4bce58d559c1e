//! The builder's depth-first growth loop, which uses an explicit stack.
//!
//! A split leaves the larger child's rows in place and moves the smaller child's to the next frame,
//! which is grown first. The stack depth is therefore at most `log2(rows)` for any tree depth.

use super::builder::{NodeFrame, SubtreeTask, TreeBuilder};
use super::small_subtree::LoadSmallSubtree;
use crate::criterion::Criterion;
use crate::error::Result;
use crate::simd::LANES;
use crate::split::SplitFinder;

impl TreeBuilder<'_> {
    /// Grows the subtree whose root is in `frames[0]`, up to the first parallel split.
    pub(super) fn grow_depth_first<C: Criterion + LoadSmallSubtree>(
        &mut self,
        frames: &mut [NodeFrame],
        criterion: &mut C,
        finder: &mut impl SplitFinder<C>,
    ) -> Result<Option<[SubtreeTask; 2]>> {
        let mut stack_len = 1;
        while stack_len > 0 {
            let [node, smaller] =
                frames[stack_len - 1..].first_chunk_mut().expect("the stack depth is logarithmic");
            if !self.prepare_node(node, criterion)? {
                self.add_leaf(node, criterion, finder);
            } else if self.load_sorted_subtree(&node.rows, criterion) {
                self.grow_sorted_subtree(node, &mut smaller.rows, &mut |rows, index, entries| {
                    criterion.build_leaf(rows, index, entries)
                });
            } else if self.context.uses_small_subtrees
                && node.rows.len() <= LANES
                && self.workspace.feature_sampler.allows_small_subtree(&node.position)
                && criterion.load_small_subtree(&node.rows, &mut self.workspace.subtree)
            {
                self.grow_small_subtree(node, &mut smaller.rows, &mut |rows, index, entries| {
                    criterion.build_leaf(rows, index, entries)
                });
            } else if let Some((record, evaluation)) = self.find_split(node, criterion, finder)? {
                self.release_large_buffers(node.rows.len(), criterion, finder);
                self.apply_split(node, smaller, record, evaluation, finder)?;
                // On a tie the right child, whose index is even, counts as the smaller.
                let size_key = |NodeFrame { rows, position, .. }: &NodeFrame| {
                    (
                        self.context.compute_node_size(rows, rows.len(), 0..rows.len()),
                        position.index % 2,
                    )
                };
                if !self.context.node_size.is_row_count() && size_key(smaller) > size_key(node) {
                    std::mem::swap(node, smaller);
                }
                // Only the chain of larger children from the root can fork, so no node is pending.
                if stack_len == 1 && smaller.rows.len() >= self.context.min_parallel_rows {
                    return Ok(Some([node, smaller].map(|frame| SubtreeTask {
                        frame: std::mem::take(frame),
                        feature_sampler: self.workspace.feature_sampler.clone(),
                        rng: self.rng.spawn_child(),
                    })));
                }
                stack_len += 2;
            } else {
                self.add_leaf(node, criterion, finder);
            }
            stack_len -= 1;
        }
        Ok(None)
    }
}
