//! Traversal of large blocks, on copies of the rows and trees that have half the size.
//!
//! A *tile* of 64 rows passes through the `top` of a tree in vectors, and through the rest in the
//! scalar steps of `queue`. Small trees form a *group*, so that a tile is read once for all of them.

mod categories;
mod cost;
mod keys;
mod packed_trees;
mod queue;
mod rank_tables;
mod top;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use fearless_simd::Simd;

pub use self::cost::{is_tiled_faster, limit_tiled_rows};
pub use self::queue::CHUNK_ROWS;

use self::categories::CategoryColumns;
use self::keys::{StripBlock, TILE_STRIPS};
use self::packed_trees::{PackedNode, PackedTrees};
use self::queue::{SLOT_COUNT, TraversalQueue};
use self::top::{SAMPLE_STRIPS, TreeTop};
use super::prefetch::prefetch_slice;
use crate::data::{FeatureMatrix, KeyEncoding};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::Tree;
use crate::simd::{LANES, SimdLevel, vectorized};

/// A group's nodes take as much memory as this many rows, within [`GROUP_BYTES`].
const ROWS_PER_GROUP: usize = 256;
const GROUP_BYTES: RangeInclusive<usize> = (32 << 10)..=(256 << 10);
/// A step costs less in a tile than in the queue, but is wasted on finished rows. So the number of
/// steps in a tile adapts until this many rows are left for the queue.
const UNFINISHED_ROWS: RangeInclusive<usize> = 12..=28;

#[derive(Default)]
pub struct TiledTraversal {
    block: StripBlock,
    categories: CategoryColumns,
    trees: PackedTrees,
    /// For each tree of the group, its top and the number of steps that whole tiles take below it.
    tops: Vec<(TreeTop, usize)>,
    queue: Box<TraversalQueue>,
}

impl TiledTraversal {
    /// Replaces the block with at most [`limit_tiled_rows`] `rows`.
    pub fn load_rows(
        &mut self,
        matrix: &FeatureMatrix,
        key_encodings: &[KeyEncoding],
        rows: Range<usize>,
        executor: &Executor,
    ) -> Result<()> {
        self.block.fill_rows(matrix, key_encodings, rows, executor)?;
        self.categories.copy_keys(&self.block, key_encodings);
        Ok(())
    }

    /// Replaces the group with the first of `trees`, and returns those.
    pub fn load_group<'a>(
        &mut self,
        trees: &'a [Arc<Tree>],
        output_bytes: usize,
    ) -> &'a [Arc<Tree>] {
        let row_bytes = self.block.n_features * size_of::<u32>() + output_bytes;
        let max_bytes =
            (ROWS_PER_GROUP * row_bytes).clamp(*GROUP_BYTES.start(), *GROUP_BYTES.end());
        // A tile holds the category ranks of only one tree.
        let fits = |byte_count: &mut usize, tree: &Arc<Tree>| {
            *byte_count += tree.nodes().len() * size_of::<PackedNode>();
            (*byte_count <= max_bytes && tree.parts().category_orders.is_empty()).then_some(())
        };
        let group =
            &trees[..trees.iter().take(SLOT_COUNT / CHUNK_ROWS).scan(0, fits).count().max(1)];
        let orders = &group[0].parts().category_orders;
        let has_missing = self.categories.load_orders(orders) || self.block.has_missing;
        self.trees.pack_trees(group, &self.block, has_missing);
        // Packing has loaded the nodes into the cache, but not the entries of the leaves.
        let entries = group.iter().map(|tree| &tree.parts().entries[..]);
        entries
            .filter(|entries| size_of_val(*entries) <= *GROUP_BYTES.end())
            .for_each(prefetch_slice);

        let strips: [_; SAMPLE_STRIPS] =
            std::array::from_fn(|index| index * self.block.strip_count / SAMPLE_STRIPS);
        let step_count = self.tops.last().map_or(0, |&(_, step_count)| step_count);
        self.tops.clear();
        vectorized!(SimdLevel::selected(), simd => {
            for strip in strips {
                self.categories.write_ranks(simd, orders, &mut self.block, strip..strip + 1);
            }
            let sample = strips.map(|strip| self.block.get_strips(strip, 1));
            for &root in self.trees.roots() {
                self.tops.push((TreeTop::new(simd, self.trees.nodes(), root, sample), step_count));
            }
        });
        group
    }

    /// Finds the leaves of the chunk that starts at `first_row` in each tree of the loaded `group`.
    /// Returns them by tree, with [`CHUNK_ROWS`] for each.
    pub fn find_leaves(&mut self, group: &[Arc<Tree>], first_row: usize) -> &[u32] {
        let strips =
            first_row / LANES..self.block.strip_count.min((first_row + CHUNK_ROWS) / LANES);
        vectorized!(SimdLevel::selected(), simd => self.traverse_chunk(simd, &group[0], strips));
        &self.queue.leaves[..]
    }

    #[inline(always)]
    fn traverse_chunk<S: Simd>(&mut self, simd: S, first_tree: &Tree, strips: Range<usize>) {
        let Self { block, categories, trees, tops, queue } = self;
        let (orders, tree_count) = (&first_tree.parts().category_orders, tops.len());
        for first in strips.clone().step_by(TILE_STRIPS) {
            categories.write_ranks(simd, orders, block, first..first + TILE_STRIPS);
            let chunk = block.get_strips(strips.start, strips.len());
            let tile = block.get_strips(first, TILE_STRIPS);
            let next_tile =
                block.get_strips((first + TILE_STRIPS) % block.strip_count, TILE_STRIPS);
            let mut prefetched = next_tile.chunks(next_tile.len().div_ceil(tree_count));
            for (index, (top, step_count)) in tops.iter_mut().enumerate() {
                let first_slot = index * CHUNK_ROWS + (first - strips.start) * LANES;
                let prefetched = prefetched.next().unwrap_or_default();
                let unfinished_count =
                    queue.add_tile(simd, (trees, top, *step_count), tile, first_slot, prefetched);
                *step_count += usize::from(unfinished_count > *UNFINISHED_ROWS.end());
                *step_count =
                    step_count.saturating_sub((unfinished_count < *UNFINISHED_ROWS.start()).into());
                let is_last = first + TILE_STRIPS == strips.end && index + 1 == tree_count;
                queue.advance_traversals(simd, trees, chunk, is_last);
            }
        }
        for (leaves, &root) in queue.leaves.chunks_mut(CHUNK_ROWS).zip(trees.roots()).skip(1) {
            leaves[..strips.len() * LANES].iter_mut().for_each(|leaf| *leaf -= root);
        }
    }
}
