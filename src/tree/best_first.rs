//! Best-first (leaf-wise) growth under `max_leaf_nodes`: the leaf with the highest gain is split
//! next.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use super::builder::{NodeFrame, TreeBuilder};
use super::partial_tree::SplitRecord;
use super::partition::RowPartition;
use crate::criterion::Criterion;
use crate::error::Result;
use crate::split::{SplitEvaluation, SplitFinder};

/// A leaf and its best split.
struct FrontierNode {
    frame_index: usize,
    split: SplitRecord,
    evaluation: SplitEvaluation,
    partition: RowPartition,
}

impl Ord for FrontierNode {
    fn cmp(&self, other: &Self) -> Ordering {
        self.evaluation
            .gain
            .total_cmp(&other.evaluation.gain)
            .then(Reverse(self.frame_index).cmp(&Reverse(other.frame_index)))
    }
}

impl PartialOrd for FrontierNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for FrontierNode {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for FrontierNode {}

impl TreeBuilder<'_> {
    /// Grows the tree from the root in `frames[0]`. Each leaf occupies one frame.
    pub(super) fn grow_best_first<C: Criterion>(
        &mut self,
        frames: &mut Vec<NodeFrame>,
        max_leaf_nodes: usize,
        criterion: &mut C,
        finder: &mut impl SplitFinder<C>,
    ) -> Result<()> {
        let mut frontier = BinaryHeap::new();
        let (mut new_frames, mut n_leaves) = (vec![0], 1);
        while n_leaves < max_leaf_nodes {
            for frame_index in new_frames.drain(..) {
                let node = &mut frames[frame_index];
                // The sampler's prefix of constant features is valid only in depth-first order.
                node.position.n_constant_features = 0;
                if self.prepare_node(node, criterion)?
                    && let Some((record, evaluation)) = self.find_split(node, criterion, finder)?
                {
                    let partition = std::mem::take(&mut self.workspace.partition);
                    frontier.push(FrontierNode {
                        frame_index,
                        split: record,
                        evaluation,
                        partition,
                    });
                }
            }
            let Some(FrontierNode { frame_index, split: record, evaluation, partition }) =
                frontier.pop()
            else {
                break;
            };
            self.workspace.partition = partition;
            frames.resize_with(frames.len().max(n_leaves + 1), NodeFrame::default);
            let [node, smaller] =
                frames.get_disjoint_mut([frame_index, n_leaves]).expect("the frame is new");
            self.apply_split(node, smaller, record, evaluation, finder)?;
            new_frames.extend([frame_index, n_leaves]);
            n_leaves += 1;
        }
        frames[..n_leaves].iter().for_each(|node| self.add_leaf(node, criterion, finder));
        Ok(())
    }
}
