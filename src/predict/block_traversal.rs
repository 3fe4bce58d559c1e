//! Runs one block of a [`PredictionBatch`] through all trees, and visits each row's leaves in tree
//! order.

use super::batch::PredictionBatch;
use super::category_remap::CategoryRemapper;
use super::key_block::KeyBlock;
use super::prefetch::Prefetcher;
use super::sparse_traversal::SparseTraversal;
use super::tiled::{CHUNK_ROWS, TiledTraversal};
use super::traversal::{TRAVERSAL_BATCH_SIZE, find_batch_leaves, find_leaves_across_trees};
use crate::data::{JaggedArray, OrderedKey, RowSet};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{Node, Tree};
use crate::simd::for_each_batched;

/// With fewer rows, traversals are interleaved across trees instead of across rows.
pub(super) const MIN_BATCHED_ROWS: usize = 16;
/// All trees of a group visit this many bytes of outputs before the next, so that those stay cached.
const OUTPUT_BYTES_PER_VISIT: usize = 16 << 10;

/// The keys of consecutive rows of the batch, starting at `first_position`.
pub(super) enum RowBlock<'a> {
    Dense { first_position: usize, keys: &'a mut KeyBlock },
    Sparse { first_position: usize, by_feature: &'a JaggedArray<(OrderedKey, u32)> },
    Tiled(&'a mut TiledTraversal),
}

impl PredictionBatch<'_> {
    pub(super) fn visit_block<T>(
        &self,
        block: RowBlock,
        out: &mut [T],
        width: usize,
        executor: &Executor,
        visit: &impl Fn(usize, &Tree, Node, &mut [T]),
    ) -> Result<()> {
        match block {
            RowBlock::Sparse { first_position, by_feature } => {
                self.visit_sparse_rows(by_feature, first_position, out, width, executor, visit)
            }
            RowBlock::Tiled(traversal) => {
                self.visit_tiled_rows(traversal, out, width, executor, visit)
            }
            RowBlock::Dense { keys, .. }
                if out.len() < MIN_BATCHED_ROWS * width && self.in_bag_masks.is_none() =>
            {
                self.visit_by_row(keys, out, width, visit);
                Ok(())
            }
            RowBlock::Dense { first_position, keys } => {
                self.visit_by_tree(keys, first_position, out, width, executor, visit)
            }
        }
    }

    /// Returns the positions that tree `index` skips. The trees of a round share a bag.
    fn get_in_bag_mask(&self, index: usize) -> Option<&RowSet> {
        self.in_bag_masks.map(|masks| &masks[index / self.ensemble.trees_per_round()])
    }

    /// Returns the nodes of the tree after tree `index`, to prefetch them.
    fn get_next_nodes(&self, index: usize) -> &[Node] {
        self.ensemble.trees().get(index + 1).map_or(&[], |tree| tree.nodes())
    }

    fn visit_by_row<T>(
        &self,
        block: &KeyBlock,
        out: &mut [T],
        width: usize,
        visit: &impl Fn(usize, &Tree, Node, &mut [T]),
    ) {
        let mut leaves = [0; TRAVERSAL_BATCH_SIZE];
        let top_levels = self.ensemble.get_top_levels().unwrap_or_default();
        for (row, out) in out.chunks_mut(width).enumerate() {
            let mut top_levels = top_levels.chunks(TRAVERSAL_BATCH_SIZE);
            for (batch_index, trees) in
                self.ensemble.trees().chunks(TRAVERSAL_BATCH_SIZE).enumerate()
            {
                find_leaves_across_trees(
                    trees,
                    top_levels.next().unwrap_or_default(),
                    block.row(row),
                    &mut leaves[..trees.len()],
                );
                for (offset, (tree, &leaf)) in trees.iter().zip(&leaves).enumerate() {
                    visit(
                        batch_index * TRAVERSAL_BATCH_SIZE + offset,
                        tree,
                        tree.nodes()[leaf as usize],
                        out,
                    );
                }
            }
        }
    }

    fn visit_sparse_rows<T>(
        &self,
        by_feature: &JaggedArray<(OrderedKey, u32)>,
        first_position: usize,
        out: &mut [T],
        width: usize,
        executor: &Executor,
        visit: &impl Fn(usize, &Tree, Node, &mut [T]),
    ) -> Result<()> {
        let (mut traversal, mut leaves) = (SparseTraversal::default(), vec![0; out.len() / width]);
        for (index, tree) in self.ensemble.trees().iter().enumerate() {
            executor.check_cancelled()?;
            traversal.find_leaves(tree, self.ensemble.key_encodings(), by_feature, &mut leaves);
            let in_bag_mask = self.get_in_bag_mask(index);
            for (row, (out, &leaf)) in out.chunks_mut(width).zip(&leaves).enumerate() {
                if !in_bag_mask
                    .is_some_and(|in_bag_mask| in_bag_mask.contains(first_position + row))
                {
                    visit(index, tree, tree.nodes()[leaf as usize], out);
                }
            }
        }
        Ok(())
    }

    fn visit_tiled_rows<T>(
        &self,
        traversal: &mut TiledTraversal,
        out: &mut [T],
        width: usize,
        executor: &Executor,
        visit: &impl Fn(usize, &Tree, Node, &mut [T]),
    ) -> Result<()> {
        let (trees, output_bytes) = (self.ensemble.trees(), width * size_of::<T>());
        let rows: Vec<u32> = (0..(out.len() / width) as u32).collect();
        let rows_per_visit = (OUTPUT_BYTES_PER_VISIT / output_bytes).max(MIN_BATCHED_ROWS);
        let mut first_tree = 0;
        while first_tree < trees.len() {
            let group = traversal.load_group(&trees[first_tree..], output_bytes);
            for chunk in rows.chunks(CHUNK_ROWS) {
                executor.check_cancelled()?;
                let leaves = traversal.find_leaves(group, chunk[0] as usize);
                for rows in chunk.chunks(rows_per_visit) {
                    let leaves = leaves[(rows[0] - chunk[0]) as usize..].chunks(CHUNK_ROWS);
                    for ((index, tree), leaves) in (first_tree..).zip(group).zip(leaves) {
                        visit_leaves(index, tree, rows, leaves, out, width, visit);
                    }
                }
            }
            first_tree += group.len();
        }
        Ok(())
    }

    fn visit_by_tree<T>(
        &self,
        block: &mut KeyBlock,
        first_position: usize,
        out: &mut [T],
        width: usize,
        executor: &Executor,
        visit: &impl Fn(usize, &Tree, Node, &mut [T]),
    ) -> Result<()> {
        let row_count = out.len() / width;
        let mut rows: Vec<u32> = (0..row_count as u32).collect();

        let mut remapper = CategoryRemapper::new(self.ensemble);
        let mut leaves = [0; TRAVERSAL_BATCH_SIZE];
        for (index, tree) in self.ensemble.trees().iter().enumerate() {
            if let Some(in_bag_mask) = self.get_in_bag_mask(index) {
                in_bag_mask
                    .collect_complement(first_position..first_position + row_count, &mut rows);
            }
            let mut prefetcher = Prefetcher::for_tree(self.get_next_nodes(index), rows.len());
            let orders = remapper
                .as_mut()
                .map(|remapper| remapper.collect_changed_orders(tree, block, row_count));
            let mut batches = rows.chunks(TRAVERSAL_BATCH_SIZE).peekable();
            while let Some(rows) = batches.next() {
                executor.check_cancelled()?;
                prefetcher.set_next_rows(block, batches.peek().copied().unwrap_or_default());
                if let (Some(remapper), Some(orders)) = (&remapper, &orders) {
                    remapper.remap_rows(orders, block, rows);
                }
                find_batch_leaves(
                    tree,
                    block,
                    remapper.is_some(),
                    rows,
                    &mut leaves[..rows.len()],
                    &mut prefetcher,
                );
                visit_leaves(index, tree, rows, &leaves, out, width, visit);
            }
        }
        Ok(())
    }
}

/// Not inlined, so that the compiler knows that `out` does not alias anything that `visit` reads.
#[inline(never)]
fn visit_leaves<T>(
    index: usize,
    tree: &Tree,
    rows: &[u32],
    leaves: &[u32],
    out: &mut [T],
    width: usize,
    visit: &impl Fn(usize, &Tree, Node, &mut [T]),
) {
    let (nodes, leaves) = (tree.nodes(), &leaves[..rows.len()]);
    let read = |leaf: u32| Node::new_leaf(leaf, nodes[leaf as usize].payload());
    // The rows ascend. If they are contiguous, no store address waits for a load of `rows`.
    let (first, is_contiguous) =
        (rows[0] as usize, (rows[rows.len() - 1] - rows[0]) as usize + 1 == rows.len());
    match (width, is_contiguous) {
        (1, true) => out[first..]
            .as_chunks_mut::<1>()
            .0
            .iter_mut()
            .zip(leaves)
            .for_each(|(out, &leaf)| visit(index, tree, read(leaf), out)),
        (2, true) => out[2 * first..]
            .as_chunks_mut::<2>()
            .0
            .iter_mut()
            .zip(leaves)
            .for_each(|(out, &leaf)| visit(index, tree, read(leaf), out)),
        (_, true) => for_each_batched(
            leaves,
            read,
            #[inline(always)]
            |offset, leaf| visit(index, tree, leaf, &mut out[(first + offset) * width..][..width]),
        ),
        (_, false) => rows.iter().zip(leaves).for_each(|(&row, &leaf)| {
            visit(index, tree, read(leaf), &mut out[row as usize * width..][..width])
        }),
    }
}
