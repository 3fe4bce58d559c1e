//! Divides a [`PredictionBatch`] into blocks for threads and caches, and converts each block to the
//! format of the fastest traversal.

use std::ops::Range;

use super::batch::PredictionBatch;
use super::block_traversal::{MIN_BATCHED_ROWS, RowBlock};
use super::key_block::KeyBlock;
use super::sparse_traversal::is_sparse_traversal_faster;
use super::tiled::{TiledTraversal, is_tiled_faster, limit_tiled_rows};
use crate::data::{CsrMatrix, OrderedKey};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::Node;

const BLOCK_BYTES: std::ops::RangeInclusive<usize> = (1 << 18)..=(1 << 23);
const MAX_SPARSE_BLOCK_ROWS: usize = 1 << 18;
const MAX_SPARSE_BLOCK_BYTES: usize = 1 << 27;

pub(super) enum BlockFormat<'a> {
    Sparse(&'a CsrMatrix<'a>),
    Tiled,
    /// Rows of keys, in which only these features are set.
    UsedFeatures(Vec<usize>),
    Dense,
}

/// One thread's storage for its current block.
#[derive(Default)]
pub(super) struct BlockBuffers {
    keys: KeyBlock,
    tiled: Option<TiledTraversal>,
}

impl<'a> PredictionBatch<'a> {
    /// Returns the format and the number of rows of each block, given the bytes of a row's outputs.
    pub(super) fn choose_blocks(
        &self,
        output_bytes: usize,
        thread_count: usize,
    ) -> (BlockFormat<'a>, usize) {
        let n_rows = self.row_count();
        if let Some(csr) = self.matrix.as_csr()
            && is_sparse_traversal_faster(self.ensemble, csr, n_rows, |position| {
                self.get_row_index(position)
            })
        {
            let block_rows =
                n_rows.div_ceil(thread_count).min(MAX_SPARSE_BLOCK_BYTES / output_bytes);
            return (BlockFormat::Sparse(csr), block_rows.clamp(1, MAX_SPARSE_BLOCK_ROWS));
        }
        let used_features = self.find_used_features(n_rows);
        let max_tiled_rows = limit_tiled_rows(self.matrix.n_features(), output_bytes);
        let tiled_rows = divide_rows(n_rows, max_tiled_rows, thread_count);
        if matches!(self, Self { rows: None, in_bag_masks: None, .. })
            && self.matrix.as_csr().is_none()
            && used_features.is_none()
            && is_tiled_faster(self.ensemble, self.matrix, tiled_rows)
        {
            return (BlockFormat::Tiled, tiled_rows);
        }
        let format = used_features.map_or(BlockFormat::Dense, BlockFormat::UsedFeatures);
        (format, self.choose_block_rows(n_rows, output_bytes, thread_count))
    }

    /// Calls `work` with the rows at `positions`, converted to `format`.
    pub(super) fn load_block(
        &self,
        (format, positions): (&BlockFormat, Range<usize>),
        BlockBuffers { keys, tiled }: &mut BlockBuffers,
        executor: &Executor,
        work: &mut dyn FnMut(RowBlock) -> Result<()>,
    ) -> Result<()> {
        let (key_encodings, first_position) = (self.ensemble.key_encodings(), positions.start);
        let rows = positions.clone().map(|position| self.get_row_index(position));
        match format {
            BlockFormat::Sparse(csr) => work(RowBlock::Sparse {
                first_position,
                by_feature: &csr.to_csc(key_encodings, rows),
            }),
            BlockFormat::Tiled => {
                let traversal = tiled.get_or_insert_default();
                traversal.load_rows(self.matrix, key_encodings, positions, executor)?;
                work(RowBlock::Tiled(traversal))
            }
            BlockFormat::UsedFeatures(features) => {
                keys.fill_features(self.matrix, key_encodings, features, rows);
                work(RowBlock::Dense { first_position, keys })
            }
            BlockFormat::Dense => {
                keys.fill_rows(self.matrix, key_encodings, positions.len(), &|offset| {
                    self.get_row_index(first_position + offset)
                });
                work(RowBlock::Dense { first_position, keys })
            }
        }
    }

    /// Returns the features that a small ensemble uses, if converting only those is faster than
    /// converting whole rows.
    fn find_used_features(&self, n_rows: usize) -> Option<Vec<usize>> {
        if n_rows < MIN_BATCHED_ROWS * self.ensemble.n_nodes() || self.matrix.as_csr().is_some() {
            return None;
        }
        let mut is_used = vec![false; self.matrix.n_features()];
        let nodes = self.ensemble.trees().iter().flat_map(|tree| tree.nodes());
        nodes.filter(|node| !node.is_leaf()).for_each(|node| is_used[node.feature()] = true);
        let features: Vec<_> = (0..is_used.len()).filter(|&feature| is_used[feature]).collect();
        (features.len() * 4 <= is_used.len()).then_some(features)
    }

    /// Each block loads every tree into the cache, so larger trees need larger blocks to amortize
    /// the load.
    fn choose_block_rows(&self, n_rows: usize, result_bytes: usize, thread_count: usize) -> usize {
        let tree_bytes = self.ensemble.n_nodes() / self.ensemble.trees().len() * size_of::<Node>();
        let row_bytes = (self.matrix.n_features() + 1) * size_of::<OrderedKey>() + result_bytes;
        let max_rows = (6 * tree_bytes).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end()) / row_bytes;
        let min_rows =
            (BLOCK_BYTES.end() / row_bytes).clamp(MIN_BATCHED_ROWS, 4 * MIN_BATCHED_ROWS);
        divide_rows(n_rows, max_rows.max(min_rows), thread_count)
    }
}

/// Returns the size of equal blocks of at most `max_rows`, whose number is a multiple of `thread_count`.
fn divide_rows(n_rows: usize, max_rows: usize, thread_count: usize) -> usize {
    let block_count = n_rows.div_ceil(max_rows).next_multiple_of(thread_count);
    n_rows.div_ceil(block_count.max(1)).max(MIN_BATCHED_ROWS)
}
