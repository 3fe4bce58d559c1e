//! The tree builder: the steps that split one node or make it a leaf.
//!
//! `dispatch` runs it with a criterion and a split finder. The growth loops in `depth_first`,
//! `best_first` and `small_subtree` decide the order of nodes.

use std::cell::Cell;
use std::ops::Range;

use super::context::{MAX_CACHED_WORDS, NodeSize, TreeContext};
use super::feature_sampler::{FeatureSampler, NodePosition};
use super::partial_tree::{PartialTree, PendingThreshold, SplitRecord, reserve_tree_memory};
use super::partition::RowPartition;
use super::small_subtree::{LoadSmallSubtree, SmallSubtree, SubtreeSplitFinder};
use super::sorted_subtree::SortedSubtree;
use crate::criterion::Criterion;
use crate::data::{NodeRows, Target};
use crate::error::Result;
use crate::memory::Reservation;
use crate::model::Node;
use crate::rng::Rng;
use crate::sampling::Bag;
use crate::simd::LANES;
use crate::split::{
    NodeHistogram, NodeRanks, NonzeroFeatureFilter, RankBuffers, SplitContext, SplitEvaluation,
    SplitFinder,
};

/// A smaller partial tree is not checked against the memory limit.
const MIN_CHECKED_TREE_BYTES: usize = 1 << 20;
/// Upper bounds on scratch memory: for a row, for each of its outputs, and for all cached ranks.
const BYTES_PER_ROW: usize = 80;
const BYTES_PER_OUTPUT: usize = 32;
const MAX_CACHED_RANK_BYTES: usize = 3 * MAX_CACHED_WORDS * size_of::<i32>();

/// After a node with this many rows is split, its scratch memory is freed. Kept until the tree is
/// complete, it would exceed the size of the tree.
const MIN_RELEASED_ROWS: usize = if cfg!(test) { 200 } else { 1 << 20 };

/// A node that has not yet become a split or a leaf.
#[derive(Default)]
pub(super) struct NodeFrame {
    pub rows: NodeRows,
    pub position: NodePosition,
    histogram: NodeHistogram,
    /// The interval that monotonic constraints allow for predictions in this subtree.
    value_bounds: [f64; 2],
}

/// The root of a subtree with all the state that its growth depends on, so any thread can grow it.
pub struct SubtreeTask {
    pub(super) frame: NodeFrame,
    pub(super) feature_sampler: FeatureSampler,
    pub(super) rng: Rng,
}

impl SubtreeTask {
    /// Returns the root's node index in the parent's partial tree.
    pub fn node_index(&self) -> u32 {
        self.frame.position.index
    }
}

#[derive(Default)]
pub struct BuilderWorkspace {
    pub(super) frames: Vec<NodeFrame>,
    pub feature_sampler: FeatureSampler,
    rank_buffers: RankBuffers,
    pub partition: RowPartition,
    pub subtree: SmallSubtree,
    pub subtree_search: SubtreeSplitFinder,
    pub sorted_subtree: SortedSubtree,
}

impl BuilderWorkspace {
    pub fn create_root_task(
        &mut self,
        context: &TreeContext,
        bag: &Bag,
        target: Target,
        features: Range<usize>,
        rng: Rng,
    ) -> SubtreeTask {
        let NodeFrame { mut rows, mut histogram, .. } =
            self.frames.first_mut().map(std::mem::take).unwrap_or_default();
        histogram.reset();
        let classes = if let Target::Classes { labels, n_classes } = target {
            Some((labels, n_classes))
        } else {
            None
        };
        // The binned split finder reads no counts.
        let counts = if context.histogram_plan.is_some() { &[] } else { &bag.counts[..] };
        rows.reset_to_root(context.split_context.simd_level, &bag.rows, counts, classes);
        context.cache_ranks_if_faster(&mut rows);
        let (ranked_matrix, n_features) = (context.ranks.ranked_matrix, features.len());
        let mut feature_sampler = FeatureSampler::new(ranked_matrix, &rows, features);
        if context.params.max_features < n_features {
            feature_sampler.separate_tokens(ranked_matrix);
        }
        let frame = NodeFrame {
            rows,
            position: NodePosition::default(),
            histogram,
            value_bounds: [f64::NEG_INFINITY, f64::INFINITY],
        };
        SubtreeTask { frame, feature_sampler, rng }
    }
}

pub struct TreeBuilder<'a> {
    pub context: &'a TreeContext<'a>,
    pub rng: Rng,
    pub workspace: &'a mut BuilderWorkspace,
    pub partial_tree: &'a mut PartialTree,
    /// Covers the growth of `partial_tree` up to `next_check_bytes`.
    reservation: Cell<Reservation>,
    next_check_bytes: Cell<usize>,
}

impl<'a> TreeBuilder<'a> {
    pub fn new(
        context: &'a TreeContext,
        root: SubtreeTask,
        workspace: &'a mut BuilderWorkspace,
        partial_tree: &'a mut PartialTree,
    ) -> Self {
        let SubtreeTask { mut frame, feature_sampler, rng } = root;
        partial_tree.reset();
        frame.position.index = 0;
        // Each frame is at most half the size of the previous one.
        let max_stack_depth = if matches!(context.node_size, NodeSize::Weight { .. }) {
            f64::MAX_EXP as u32
        } else {
            usize::BITS
        };
        let frame_count = workspace.frames.len().max(max_stack_depth as usize);
        workspace.frames.resize_with(frame_count, NodeFrame::default);
        (workspace.frames[0], workspace.feature_sampler) = (frame, feature_sampler);
        let next_check_bytes = Cell::new(MIN_CHECKED_TREE_BYTES);
        Self {
            context,
            rng,
            workspace,
            partial_tree,
            reservation: Cell::default(),
            next_check_bytes,
        }
    }

    /// Grows the subtree into `partial_tree`. Returns two child tasks if it stops at a split whose
    /// children should be grown in parallel.
    pub fn build_subtree<C: Criterion + LoadSmallSubtree>(
        mut self,
        mut criterion: C,
        mut finder: impl SplitFinder<C>,
    ) -> Result<Option<[SubtreeTask; 2]>> {
        let _reservation = reserve_tree_memory(self.estimate_scratch_bytes())?;
        let mut frames = std::mem::take(&mut self.workspace.frames);
        let child_tasks = match self.context.params.max_leaf_nodes {
            Some(max_leaf_nodes) => self
                .grow_best_first(&mut frames, max_leaf_nodes, &mut criterion, &mut finder)
                .map(|()| None),
            None => self.grow_depth_first(&mut frames, &mut criterion, &mut finder),
        };
        self.workspace.frames = frames;
        child_tasks
    }

    fn estimate_scratch_bytes(&self) -> usize {
        let row_count = self.workspace.frames[0].rows.len();
        let output_count = self.context.targets.as_ref().map_or(1, |targets| targets.width);
        // A node and its stacked descendants, each at most half as large, cache their ranks.
        let rank_bytes = 3
            * row_count
            * self.context.ranks.ranked_matrix.packed_ranks.words.len()
            * size_of::<i32>();
        row_count * (BYTES_PER_ROW + output_count * BYTES_PER_OUTPUT)
            + rank_bytes.min(MAX_CACHED_RANK_BYTES)
    }

    /// Reserves memory for `partial_tree` to grow by a quarter, which may double its capacity.
    #[cold]
    fn reserve_tree_growth(&self) -> Result<()> {
        let byte_count = self.partial_tree.byte_count();
        drop(self.reservation.take());
        self.reservation.set(reserve_tree_memory(byte_count + byte_count / 2)?);
        self.next_check_bytes.set(byte_count + byte_count / 4);
        Ok(())
    }

    /// Returns whether the node may be split. If so, caches its ranks where that is faster.
    #[inline]
    pub(super) fn prepare_node(
        &self,
        node: &mut NodeFrame,
        criterion: &impl Criterion,
    ) -> Result<bool> {
        let TreeContext { params, split_context, .. } = self.context;
        split_context.executor.check_cancelled()?;
        if self.partial_tree.byte_count() >= self.next_check_bytes.get() {
            self.reserve_tree_growth()?;
        }
        if !params.allows_split(node.rows.len(), node.position.depth as usize)
            || criterion.is_pure(&node.rows)
        {
            return Ok(false);
        }
        self.context.cache_ranks_if_faster(&mut node.rows);
        Ok(true)
    }

    #[inline]
    pub(super) fn add_leaf<C: Criterion>(
        &mut self,
        node: &NodeFrame,
        criterion: &mut C,
        finder: &mut impl SplitFinder<C>,
    ) {
        let mut leaf = finder.build_leaf(
            criterion,
            &node.rows,
            node.position.index,
            &mut self.partial_tree.entries,
        );
        if !self.context.split_context.monotonic_constraints.is_empty() {
            // Rounding or the L2 penalty can put the value out of bounds, which breaks monotonicity.
            let clamp_value = |value: f64, scale: f64| {
                value.max(node.value_bounds[0] * scale).min(node.value_bounds[1] * scale)
            };
            if let Some(targets) = self.context.targets {
                leaf.node = Node::new_value_leaf(
                    node.position.index,
                    clamp_value(
                        leaf.node.value(),
                        targets.scale * self.context.params.learning_rate,
                    ),
                );
            } else if let (2, [.., first, second]) =
                (node.rows.class_runs.len(), &mut self.partial_tree.entries[..])
            {
                second.value = clamp_value(second.value, 1.0);
                first.value = 1.0 - second.value;
            }
        }
        let len = node.rows.len();
        self.partial_tree.add_leaf(leaf, self.context.count_bag_rows(&node.rows, len, 0..len));
    }

    /// Finds the node's split, if any, and marks each row's child in the workspace's partition.
    #[inline]
    pub(super) fn find_split<C: Criterion>(
        &mut self,
        node: &mut NodeFrame,
        criterion: &mut C,
        finder: &mut impl SplitFinder<C>,
    ) -> Result<Option<(SplitRecord, SplitEvaluation)>> {
        let context = self.context;
        let BuilderWorkspace { feature_sampler, rank_buffers, partition, .. } = self.workspace;
        let is_pair = node.rows.len() == 2 && context.compute_node_size(&node.rows, 2, 0..2) == 2.0;
        let mut sampler =
            feature_sampler.start_node(&mut node.position, context.params, is_pair, &mut self.rng);
        let split_context = SplitContext {
            value_bounds: node.value_bounds,
            node_seed: sampler.node_seed,
            ..context.split_context
        };
        // Nearly all sparse features are constant in a small node, and need no search.
        let sparse_ranks =
            context.ranks.ranked_matrix.sparse_ranks.as_ref().filter(|_| node.rows.len() <= LANES);
        let mut nonzero_filter = None;
        while let Some(sampled_features) =
            sampler.sample_with_tokens(context.ranks.ranked_matrix, &node.rows, &mut self.rng)
        {
            if let (Some(sparse_ranks), &[feature]) = (sparse_ranks, sampled_features)
                && nonzero_filter
                    .get_or_insert_with(|| NonzeroFeatureFilter::new(sparse_ranks, &node.rows))
                    .is_known_constant(feature)
            {
                sampler.mark_constant(&[0]);
                continue;
            }
            let mut ranks =
                NodeRanks::new(&node.rows, sampled_features, &context.ranks, rank_buffers);
            let Some(split) =
                finder.find_split(criterion, &mut ranks, &mut node.histogram, split_context)?
            else {
                sampler.mark_constant(finder.constant_features());
                continue;
            };
            let mut evaluation = SplitEvaluation::default();
            if context.evaluates_splits {
                evaluation = finder.evaluate_split(criterion, &mut ranks, split, split_context)?;
                if evaluation.gain < context.min_gain {
                    break;
                }
            }
            let (feature, mut threshold) = (
                sampled_features[split.candidate_index],
                partition.mark_rows(split_context.simd_level, &mut ranks, split),
            );
            if let Some(key) = finder.get_threshold(split) {
                threshold = PendingThreshold::Key(key);
            } else if context.ranks.sorts_categories_per_node(feature as usize) {
                threshold = self.partial_tree.add_category_set(partition.collect_category_set(
                    context.ranks.ranked_matrix,
                    &node.rows,
                    feature as usize,
                ));
            }
            let statistics_offset = self.partial_tree.node_statistics.len() as u32;
            criterion.append_node_statistics(&node.rows, &mut self.partial_tree.node_statistics);
            self.partial_tree.statistics_per_split =
                self.partial_tree.node_statistics.len() - statistics_offset as usize;
            sampler.mark_constant(finder.constant_features());
            return Ok(Some((
                SplitRecord {
                    feature,
                    threshold,
                    missing_direction: split.candidate.missing_direction,
                    statistics_offset,
                },
                evaluation,
            )));
        }
        Ok(None)
    }

    /// Frees the buffers that the search of a node with `row_count` rows needed, if they are large.
    #[inline]
    pub(super) fn release_large_buffers<C: Criterion>(
        &mut self,
        row_count: usize,
        criterion: &mut C,
        finder: &mut impl SplitFinder<C>,
    ) {
        if row_count >= MIN_RELEASED_ROWS {
            self.workspace.rank_buffers = RankBuffers::default();
            criterion.release_buffers();
            finder.release_buffers();
        }
    }

    /// Applies the split marked in the workspace's partition. `node` becomes the larger child.
    #[inline]
    pub(super) fn apply_split<C: Criterion>(
        &mut self,
        node: &mut NodeFrame,
        smaller: &mut NodeFrame,
        record: SplitRecord,
        evaluation: SplitEvaluation,
        finder: &mut impl SplitFinder<C>,
    ) -> Result<()> {
        let left = self.partial_tree.add_split(node.position.index, record);
        node.position.count_split(self.context.ranks.ranked_matrix, record.feature);
        let left_is_smaller = self.workspace.partition.move_smaller_child(
            self.context.split_context.simd_level,
            &mut node.rows,
            &mut smaller.rows,
        );
        smaller.position = node.position.to_child(left + u32::from(!left_is_smaller));
        node.position = node.position.to_child(left + u32::from(left_is_smaller));
        if self.context.params.allows_split(node.rows.len(), node.position.depth as usize) {
            let histograms = [&mut node.histogram, &mut smaller.histogram];
            finder.split_histogram(
                [&node.rows, &smaller.rows],
                histograms,
                self.context.split_context.executor,
            )?;
        }
        smaller.value_bounds = node.value_bounds;
        if let Some(&direction @ (-1 | 1)) =
            self.context.split_context.monotonic_constraints.get(record.feature as usize)
        {
            let (low, high) =
                if left_is_smaller == (direction > 0) { (smaller, node) } else { (node, smaller) };
            (low.value_bounds[1], high.value_bounds[0]) =
                (evaluation.value_midpoint, evaluation.value_midpoint);
        }
        Ok(())
    }
}
