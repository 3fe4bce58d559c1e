//! Tree traversal kernels.
//!
//! Each step depends on two loads, so many traversals are interleaved to hide the latency: many
//! rows through one tree, or one row through many trees. Finished traversals are removed every few
//! steps.

use std::sync::Arc;

use super::key_block::KeyBlock;
use super::prefetch::Prefetcher;
use crate::data::OrderedKey;
use crate::model::{Node, TOP_LEVEL_COUNT, TopLevels, Tree};
use crate::simd::{SimdLevel, iter_set_bits, prefetch, vectorized};

/// The number of interleaved traversals.
pub(super) const TRAVERSAL_BATCH_SIZE: usize = 256;
const TRAVERSAL_INDICES: [u8; TRAVERSAL_BATCH_SIZE] = {
    let (mut traversals, mut traversal) = ([0; TRAVERSAL_BATCH_SIZE], 0);
    while traversal < TRAVERSAL_BATCH_SIZE {
        traversals[traversal] = traversal as u8;
        traversal += 1;
    }
    traversals
};
/// The number of traversals that advance together. In the top levels of a tree, it is as many as
/// fit in registers.
const TOP_GROUP_SIZE: usize = 10;
const GROUP_SIZE: usize = 8;
const PADDED_BATCH_SIZE: usize = TRAVERSAL_BATCH_SIZE.next_multiple_of(TOP_GROUP_SIZE);
const MAX_TOP_DEPTH: usize = 12;
/// The number of steps between removals of finished traversals.
const STEPS_PER_COMPACTION: usize = 4;

/// The leaf that one row of a [`KeyBlock`] reaches from node `start`.
#[inline]
pub fn find_leaf(tree: &Tree, start: usize, keys: &[OrderedKey]) -> usize {
    let mut node_index = start;
    loop {
        let node = tree.nodes()[node_index];
        if node.is_leaf() {
            return node_index;
        }
        node_index = tree.select_child(node, keys[node.feature_offset()]);
    }
}

/// Writes the leaf of each of the block's `rows` to `leaves`.
pub fn find_leaves(tree: &Tree, block: &KeyBlock, rows: &[u32], leaves: &mut [u32]) {
    for (rows, leaves) in
        rows.chunks(TRAVERSAL_BATCH_SIZE).zip(leaves.chunks_mut(TRAVERSAL_BATCH_SIZE))
    {
        find_batch_leaves(tree, block, false, rows, leaves, &mut Prefetcher::default());
    }
}

/// Continues the traversal of each of `rows` from its node in `leaves`, and stores its leaf there.
pub fn resume_traversals(tree: &Tree, block: &KeyBlock, rows: &[u32], leaves: &mut [u32]) {
    for (rows, leaves) in
        rows.chunks(TRAVERSAL_BATCH_SIZE).zip(leaves.chunks_mut(TRAVERSAL_BATCH_SIZE))
    {
        let batch = TraversalBatch { tree, block, rows, starts_at_root: false };
        batch.dispatch_traversal(false, leaves, &mut Prefetcher::default());
    }
}

/// As [`find_leaves`], for up to [`TRAVERSAL_BATCH_SIZE`] rows. If `is_remapped`, the block holds
/// category ranks in the tree's order instead of category keys.
pub(super) fn find_batch_leaves(
    tree: &Tree,
    block: &KeyBlock,
    is_remapped: bool,
    rows: &[u32],
    leaves: &mut [u32],
    prefetcher: &mut Prefetcher,
) {
    TraversalBatch { tree, block, rows, starts_at_root: true }.dispatch_traversal(
        is_remapped,
        leaves,
        prefetcher,
    );
}

/// The traversals of up to [`TRAVERSAL_BATCH_SIZE`] rows of a block through one tree.
#[derive(Clone, Copy)]
struct TraversalBatch<'a> {
    tree: &'a Tree,
    block: &'a KeyBlock,
    rows: &'a [u32],
    /// If not, each row starts at its node in `leaves`.
    starts_at_root: bool,
}

impl TraversalBatch<'_> {
    /// Traverses with the cheapest kernel that handles the tree's categorical splits and the
    /// block's missing values.
    fn dispatch_traversal(
        self,
        is_remapped: bool,
        leaves: &mut [u32],
        prefetcher: &mut Prefetcher,
    ) {
        let (orders, sets) = (&self.tree.parts().category_orders, &self.tree.parts().category_sets);
        if !orders.is_empty() && !is_remapped {
            traverse_rows(self, leaves, prefetcher, Node::feature_offset, |node, key| {
                node.select_child(orders.get_category_rank(node.feature_offset(), key))
            });
        } else if !sets.is_empty() {
            traverse_rows(self, leaves, prefetcher, Node::feature_offset, |node, key| {
                sets.select_child(node, key)
            });
        } else if self.block.stride() > Node::U16_OFFSET_LIMIT {
            traverse_rows(self, leaves, prefetcher, Node::feature_offset, Node::select_child);
        } else if self.block.has_missing() {
            traverse_rows(self, leaves, prefetcher, Node::feature_offset_u16, Node::select_child);
        } else {
            traverse_rows(
                self,
                leaves,
                prefetcher,
                Node::feature_offset_u16,
                Node::select_child_non_missing,
            );
        }
    }
}

/// `get_offset` must return at most [`Node::feature_offset`]. `select_child` must return a child of
/// a split, and a leaf's own index.
#[inline(never)]
fn traverse_rows(
    TraversalBatch { tree, block, rows, starts_at_root }: TraversalBatch,
    leaves: &mut [u32],
    prefetcher: &mut Prefetcher,
    get_offset: impl Fn(Node) -> usize,
    select_child: impl Fn(Node, OrderedKey) -> usize,
) {
    let (nodes, keys, stride) = (tree.nodes(), block.keys(), block.stride());
    assert!(stride == tree.n_features() + 1 && rows.len() <= TRAVERSAL_BATCH_SIZE);
    let mut node_indices = [0u32; PADDED_BATCH_SIZE];
    let mut row_starts = [keys[..stride].as_ptr(); PADDED_BATCH_SIZE];
    let (mut traversals, last_start) = (TRAVERSAL_INDICES, keys.len() - stride);
    vectorized!(SimdLevel::selected(), _simd => for (start, &row) in row_starts.iter_mut().zip(rows) {
        *start = keys.as_ptr().wrapping_add((row as usize * stride).min(last_start));
    });
    if !starts_at_root {
        assert!(leaves.iter().all(|&node| (node as usize) < nodes.len()));
        node_indices[..leaves.len()].copy_from_slice(leaves);
    }
    let step = |node_index: usize, row: *const OrderedKey| {
        // SAFETY: `node_index` was checked above or came from `select_child`, and a `Tree`'s
        // children are in range. `row` points to at least `stride` keys, and a `Tree`'s feature
        // offsets are below `stride`. A leaf steps to itself, since it reads the sentinel
        // `MISSING_KEY`, which exceeds no payload.
        unsafe {
            let node = *nodes.get_unchecked(node_index);
            select_child(node, *row.add(get_offset(node)))
        }
    };
    // The top levels are cached and have few leaves, so their node indices stay in registers.
    let mut active_count = rows.len();
    let top_steps =
        if starts_at_root { (nodes.len().ilog2() as usize).min(MAX_TOP_DEPTH) } else { 0 };
    // If the tree is only slightly deeper, finish all traversals in that loop.
    let is_shallow = tree.depth() <= top_steps + STEPS_PER_COMPACTION;
    let top_steps = if is_shallow { tree.depth() } else { top_steps };
    for (group_nodes, row_starts) in
        iter_groups::<TOP_GROUP_SIZE, _>(&mut node_indices, &row_starts, active_count)
    {
        prefetcher.prefetch_next(block, TOP_GROUP_SIZE);
        let mut group = group_nodes.map(|node| node as usize);
        for _ in 0..top_steps {
            group.iter_mut().zip(row_starts).for_each(|(node, &start)| *node = step(*node, start));
        }
        *group_nodes = group.map(|node| node as u32);
    }
    if is_shallow {
        return leaves.copy_from_slice(&node_indices[..leaves.len()]);
    }
    let mut final_nodes = [0u32; TRAVERSAL_BATCH_SIZE];
    while active_count > 0 {
        for _ in 0..STEPS_PER_COMPACTION {
            for (group_nodes, row_starts) in
                iter_groups::<GROUP_SIZE, _>(&mut node_indices, &row_starts, active_count)
            {
                for (node, &start) in group_nodes.iter_mut().zip(row_starts) {
                    let child = step(*node as usize, start);
                    prefetch(nodes.as_ptr().wrapping_add(child));
                    *node = child as u32;
                }
            }
        }
        let mut unfinished_count = 0;
        for slot in 0..active_count.min(TRAVERSAL_BATCH_SIZE) {
            let (node, start, traversal) = (node_indices[slot], row_starts[slot], traversals[slot]);
            final_nodes[traversal as usize] = node;
            (
                node_indices[unfinished_count % TRAVERSAL_BATCH_SIZE],
                row_starts[unfinished_count % TRAVERSAL_BATCH_SIZE],
                traversals[unfinished_count % TRAVERSAL_BATCH_SIZE],
            ) = (node, start, traversal);
            unfinished_count += usize::from(!nodes[node as usize].is_leaf());
        }
        active_count = unfinished_count;
    }
    leaves.copy_from_slice(&final_nodes[..leaves.len()]);
}

/// Yields the first `active_count` traversals in groups. Stale entries pad the last group.
#[inline(always)]
fn iter_groups<'a, const SIZE: usize, T>(
    node_indices: &'a mut [u32; PADDED_BATCH_SIZE],
    row_starts: &'a [T; PADDED_BATCH_SIZE],
    active_count: usize,
) -> impl Iterator<Item = (&'a mut [u32; SIZE], &'a [T; SIZE])> {
    node_indices
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(row_starts.as_chunks().0)
        .take(active_count.div_ceil(SIZE))
}

/// Writes one row's leaf in each of up to [`TRAVERSAL_BATCH_SIZE`] trees to `leaves`.
/// `top_levels` has those of the same trees, or is empty.
pub(super) fn find_leaves_across_trees(
    trees: &[Arc<Tree>],
    top_levels: &[TopLevels],
    keys: &[OrderedKey],
    leaves: &mut [u32],
) {
    if trees.iter().all(|tree| {
        tree.parts().category_orders.is_empty() && tree.parts().category_sets.is_empty()
    }) {
        traverse_trees(trees, top_levels, leaves, |_, node| {
            node.select_child(keys[node.feature_offset()]) as u32
        });
    } else {
        traverse_trees(trees, top_levels, leaves, |traversal, node| {
            trees[traversal].select_child(node, keys[node.feature_offset()]) as u32
        });
    }
}

#[inline(always)]
fn traverse_trees(
    trees: &[Arc<Tree>],
    top_levels: &[TopLevels],
    leaves: &mut [u32],
    select_child: impl Fn(usize, Node) -> u32,
) {
    let mut nodes: [&[Node]; TRAVERSAL_BATCH_SIZE] = [&[]; TRAVERSAL_BATCH_SIZE];
    nodes.iter_mut().zip(trees).for_each(|(nodes, tree)| *nodes = tree.nodes());
    leaves.fill(0);
    for _ in 0..TOP_LEVEL_COUNT {
        for (traversal, (index, top)) in leaves.iter_mut().zip(top_levels).enumerate() {
            *index = select_child(traversal, top[*index as usize]);
        }
    }
    nodes
        .iter()
        .zip(&*leaves)
        .for_each(|(nodes, &index)| prefetch(nodes.as_ptr().wrapping_add(index as usize)));
    // A bit for each unfinished traversal. Unlike a compacted list, it makes no store address
    // depend on a node, whose load often misses the cache.
    let mut active_masks = [0u64; TRAVERSAL_BATCH_SIZE / 64];
    for (mask, trees) in active_masks.iter_mut().zip(trees.chunks(64)) {
        *mask = u64::MAX >> (64 - trees.len());
    }
    while active_masks != [0; _] {
        for (first, mask) in (0..).step_by(64).zip(&mut active_masks) {
            for bit in iter_set_bits(std::mem::take(mask)) {
                let traversal = first + bit;
                let (nodes, index) = (nodes[traversal], &mut leaves[traversal]);
                let node = nodes[*index as usize];
                *index = select_child(traversal, node);
                prefetch(nodes.as_ptr().wrapping_add(*index as usize));
                *mask |= u64::from(!node.is_leaf()) << bit;
            }
        }
    }
}
