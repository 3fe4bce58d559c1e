//! Prefetches the next tree and the next rows, a few cache lines at a time during the current
//! traversals.
//!
//! Sequential prefetching is much faster than a cache miss per line.

use super::key_block::KeyBlock;
use crate::model::Node;
use crate::simd::prefetch;

const CACHE_LINE_BYTES: usize = 64;
/// A tree with at most this many nodes per row is prefetched entirely.
const MAX_PREFETCHED_NODES_PER_ROW: usize = 24;
/// Rows are not prefetched if the block fits in the cache, or if they are so long that a traversal
/// reads only a small part.
const MAX_CACHE_RESIDENT_KEYS: usize = 1 << 19;
const MAX_PREFETCHED_ROW_LEN: usize = 64;

#[derive(Default)]
pub(super) struct Prefetcher<'a> {
    nodes: &'a [Node],
    nodes_per_row: usize,
    rows: &'a [u32],
}

impl<'a> Prefetcher<'a> {
    /// Spreads the prefetch of `nodes` over `n_rows` traversals of the preceding tree.
    pub fn for_tree(nodes: &'a [Node], n_rows: usize) -> Self {
        let nodes = if nodes.len() <= MAX_PREFETCHED_NODES_PER_ROW * n_rows { nodes } else { &[] };
        Self { nodes, nodes_per_row: nodes.len().div_ceil(n_rows.max(1)), rows: &[] }
    }

    /// Sets the rows of `block` that the next traversal batch reads.
    pub fn set_next_rows(&mut self, block: &KeyBlock, rows: &'a [u32]) {
        let is_faster = block.keys().len() > MAX_CACHE_RESIDENT_KEYS
            && block.stride() <= MAX_PREFETCHED_ROW_LEN;
        self.rows = if is_faster { rows } else { &[] };
    }

    /// Prefetches the portion that corresponds to `n_rows` traversals.
    #[inline(always)]
    pub fn prefetch_next(&mut self, block: &KeyBlock, n_rows: usize) {
        let nodes = self.nodes.split_off(..self.nodes.len().min(n_rows * self.nodes_per_row));
        prefetch_slice(nodes.unwrap_or_default());
        let rows = self.rows.split_off(..self.rows.len().min(n_rows));
        rows.unwrap_or_default().iter().for_each(|&row| prefetch_slice(block.row(row as usize)));
    }
}

#[inline(always)]
pub(super) fn prefetch_slice<T>(items: &[T]) {
    items.iter().step_by(CACHE_LINE_BYTES / size_of::<T>()).for_each(|item| prefetch(item));
}
