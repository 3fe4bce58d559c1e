//! The rows in each leaf of each tree.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::row_selection::RowSelection;
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::try_allocate;
use crate::model::{Tree, TreeEnsemble};
use crate::predict::{KeyBlock, find_leaves};
use crate::sampling::Bag;
use crate::simd::prefetch;

const BLOCK_ROWS: usize = 2048;

/// The arrays are flat, so that they can be saved without conversion.
#[derive(Clone, Debug)]
pub struct LeafRows<'a> {
    /// For each tree and node, the end of its rows, relative to the tree's first row.
    pub end_offsets: Cow<'a, [u32]>,
    /// The start of each node's rows after pooling. Otherwise it is the previous node's end.
    pub start_offsets: Option<Cow<'a, [u32]>>,
    /// Each row is repeated by its multiplicity in the bag.
    pub rows: Cow<'a, [u32]>,
}

/// One tree's part of [`LeafRows`].
pub(super) struct TreeLeafRows<'a> {
    start_offsets: Option<&'a [u32]>,
    end_offsets: &'a [u32],
    rows: &'a [u32],
}

impl<'a> TreeLeafRows<'a> {
    #[inline]
    pub(super) fn get_rows(&self, leaf: usize) -> &'a [u32] {
        let start = match self.start_offsets {
            Some(starts) => starts[leaf],
            None => leaf.checked_sub(1).map_or(0, |previous| self.end_offsets[previous]),
        };
        self.rows.get(start as usize..self.end_offsets[leaf] as usize).unwrap_or_default()
    }
}

impl LeafRows<'_> {
    /// Groups by leaf the positions that `sample_bag` returns for each tree.
    pub fn new(
        selection: &RowSelection,
        sample_bag: impl Fn(usize) -> Bag + Sync,
        executor: &Executor,
    ) -> Result<Self> {
        let trees = selection.ensemble.trees();
        executor.add_total_work(trees.len());
        let items = trees.iter().enumerate();
        let lists = executor.map_parallel(
            items,
            selection.estimate_cost(),
            KeyBlock::default,
            |keys, (index, tree)| {
                let Bag { rows, counts } = sample_bag(index);
                let is_in_range = rows.iter().all(|&row| (row as usize) < selection.len());
                ensure!(is_in_range, "a bag has a row that is out of range for X");
                let offsets: Vec<u32> = (0..BLOCK_ROWS as u32).collect();
                let mut leaves = vec![0; rows.len()];
                for (rows, leaves) in rows.chunks(BLOCK_ROWS).zip(leaves.chunks_mut(BLOCK_ROWS)) {
                    executor.check_cancelled()?;
                    selection.fill_key_block(keys, rows.len(), |offset| rows[offset] as usize);
                    find_leaves(tree, keys, &offsets[..rows.len()], leaves);
                }
                let mut ends = vec![0u32; tree.nodes().len()];
                leaves.iter().zip(&counts).for_each(|(&leaf, count)| ends[leaf as usize] += count);
                let mut total = 0;
                ends.iter_mut().for_each(|end| total += std::mem::replace(end, total));
                let mut sorted_rows = try_allocate(total as usize, 1)?;
                for ((&leaf, &row), &count) in leaves.iter().zip(&rows).zip(&counts) {
                    let end = &mut ends[leaf as usize];
                    sorted_rows[*end as usize..][..count as usize].fill(row);
                    *end += count;
                }
                executor.add_completed_work(1);
                Ok((ends, sorted_rows))
            },
        )?;
        let (ends, rows): (Vec<_>, Vec<_>) = lists.into_iter().unzip();
        Ok(Self {
            end_offsets: ends.concat().into(),
            start_offsets: None,
            rows: rows.concat().into(),
        })
    }

    /// Gives each leaf the rows of its highest ancestor that has at most `max_rows` of them.
    pub fn pool_leaves(
        &self,
        ensemble: &TreeEnsemble,
        max_rows: u32,
        executor: &Executor,
    ) -> Result<Self> {
        ensure!(self.start_offsets.is_none(), "the leaf rows are already pooled");
        let items = ensemble.trees().iter().zip(self.split_by_tree(ensemble)?);
        let pool_tree = |(): &mut (), (tree, leaf_rows): (&Arc<Tree>, TreeLeafRows)| {
            let nodes = tree.nodes();
            // A parent precedes its children.
            let mut sizes = vec![0; nodes.len()];
            for (index, node) in nodes.iter().enumerate().rev() {
                sizes[index] = if node.is_leaf() {
                    leaf_rows.get_rows(index).len()
                } else {
                    sizes[node.left_child()] + sizes[node.left_child() + 1]
                };
            }
            ensure!(
                sizes[0] == leaf_rows.rows.len(),
                "the stored leaf rows do not match the ensemble"
            );
            // In depth-first order, the rows of every subtree are contiguous.
            let mut offsets = vec![0; nodes.len()];
            let mut ranges = vec![(0, sizes[0] as u32); nodes.len()];
            let mut rows = vec![0; sizes[0]];
            for (index, node) in nodes.iter().enumerate() {
                let offset = offsets[index];
                if node.is_leaf() {
                    rows[offset..][..sizes[index]].copy_from_slice(leaf_rows.get_rows(index));
                    continue;
                }
                let left = node.left_child();
                for (child, start) in [(left, offset), (left + 1, offset + sizes[left])] {
                    offsets[child] = start;
                    let child_range = (start as u32, (start + sizes[child]) as u32);
                    let is_pooled = sizes[index] <= max_rows as usize;
                    ranges[child] = if is_pooled { ranges[index] } else { child_range };
                }
            }
            Ok((ranges, rows))
        };
        let lists = executor.map_parallel(
            items,
            self.end_offsets.len().saturating_mul(10),
            || (),
            pool_tree,
        )?;
        let (ranges, rows): (Vec<_>, Vec<_>) = lists.into_iter().unzip();
        let (starts, ends): (Vec<_>, Vec<_>) = ranges.into_iter().flatten().unzip();
        Ok(Self {
            end_offsets: ends.into(),
            start_offsets: Some(starts.into()),
            rows: rows.concat().into(),
        })
    }

    pub(super) fn split_by_tree(&self, ensemble: &TreeEnsemble) -> Result<Vec<TreeLeafRows<'_>>> {
        let (mut starts, mut ends, mut rows) =
            (self.start_offsets.as_deref(), &self.end_offsets[..], &self.rows[..]);
        ensure!(
            ends.len() == ensemble.n_nodes()
                && starts.is_none_or(|starts| starts.len() == ends.len()),
            "the stored leaf rows do not match the ensemble"
        );
        let mut parts = Vec::new();
        for tree in ensemble.trees() {
            let n_nodes = tree.nodes().len();
            let tree_starts = starts.as_mut().and_then(|starts| starts.split_off(..n_nodes));
            let tree_ends = ends.split_off(..n_nodes).unwrap_or_default();
            // In pooled lists, the root spans all of the tree's rows.
            let row_count = tree_ends[if tree_starts.is_some() { 0 } else { n_nodes - 1 }];
            let tree_rows = rows.split_off(..row_count as usize);
            ensure!(tree_rows.is_some(), "the stored leaf rows do not match the ensemble");
            let rows = tree_rows.unwrap_or_default();
            parts.push(TreeLeafRows { start_offsets: tree_starts, end_offsets: tree_ends, rows });
        }
        Ok(parts)
    }

    /// Returns `width` values per row of `selection`, which `summarize` computes from the rows in
    /// its leaf of each tree. A tree that masks the row contributes an empty slice.
    pub(super) fn map_rows<S: Default + Send, T: Clone + Default + Send>(
        &self,
        selection: &RowSelection,
        width: usize,
        executor: &Executor,
        summarize: impl Fn(&mut S, &[&[u32]], &mut [T]) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let (trees, parts) = (selection.ensemble.trees(), self.split_by_tree(selection.ensemble)?);
        let block_rows =
            selection.choose_block_rows((BLOCK_ROWS * 128 / trees.len()).clamp(1, BLOCK_ROWS));
        let mut out = try_allocate(selection.len(), width)?;
        executor.add_total_work(selection.len());
        let blocks =
            selection.iter_blocks(block_rows).zip(out.chunks_mut(block_rows * width.max(1)));
        let work = |(keys, scratch): &mut (KeyBlock, S),
                    (positions, out): (Range<usize>, &mut [T])| {
            selection.fill_key_block(keys, positions.len(), |offset| positions.start + offset);
            let (mut offsets, mut leaves) = (Vec::new(), Vec::new());
            let mut rows_by_leaf: Vec<&[u32]> = vec![&[]; positions.len() * trees.len()];
            for (index, (tree, leaf_rows)) in trees.iter().zip(&parts).enumerate() {
                selection.collect_scored_rows(index, positions.clone(), &mut offsets);
                leaves.resize(offsets.len(), 0);
                find_leaves(tree, keys, &offsets, &mut leaves);
                for (&offset, &leaf) in offsets.iter().zip(&leaves) {
                    rows_by_leaf[offset as usize * trees.len() + index] =
                        leaf_rows.get_rows(leaf as usize);
                }
            }
            let mut next_rows = rows_by_leaf.chunks(trees.len()).skip(1);
            for (rows_by_leaf, out) in rows_by_leaf.chunks(trees.len()).zip(out.chunks_mut(width)) {
                executor.check_cancelled()?;
                next_rows
                    .next()
                    .unwrap_or_default()
                    .iter()
                    .for_each(|leaf| prefetch(leaf.as_ptr()));
                summarize(scratch, rows_by_leaf, out)?;
            }
            executor.add_completed_work(positions.len());
            Ok(())
        };
        let leaf_size = (self.rows.len() / self.end_offsets.len()).max(1);
        executor.map_parallel(
            blocks,
            selection.estimate_cost().saturating_mul(leaf_size),
            Default::default,
            work,
        )?;
        Ok(out)
    }
}
