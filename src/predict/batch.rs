//! Batch prediction: threads take blocks of rows, and fold each row's leaves into its outputs.

use super::block_loader::BlockBuffers;
use super::block_traversal::RowBlock;
use crate::data::{FeatureMatrix, RowSet};
use crate::error::Result;
use crate::executor::Executor;
use crate::memory::try_allocate;
use crate::model::{Node, Tree, TreeEnsemble};

/// The estimated cost of one root-to-leaf traversal, for [`Executor::map_parallel`].
pub const COST_PER_TRAVERSAL: usize = 20;

/// An ensemble and the rows to predict.
#[derive(Clone, Copy)]
pub struct PredictionBatch<'a> {
    pub ensemble: &'a TreeEnsemble,
    pub matrix: &'a FeatureMatrix<'a>,
    /// The rows of `matrix` to predict; `None` for all.
    pub rows: Option<&'a [u32]>,
    /// For each round, the positions in the batch that its trees skip.
    pub in_bag_masks: Option<&'a [RowSet]>,
}

impl<'a> PredictionBatch<'a> {
    pub fn from_matrix(ensemble: &'a TreeEnsemble, matrix: &'a FeatureMatrix<'a>) -> Self {
        Self { ensemble, matrix, rows: None, in_bag_masks: None }
    }

    pub(super) fn row_count(&self) -> usize {
        self.rows.map_or(self.matrix.n_rows(), <[u32]>::len)
    }

    #[inline]
    pub(super) fn get_row_index(&self, position: usize) -> usize {
        self.rows.map_or(position, |rows| rows[position] as usize)
    }

    /// Accumulates `width` values per row. `visit` receives the tree's index, the tree, the row's
    /// leaf and the row's values, in tree order. `finish` then receives the values of a block of
    /// rows.
    pub fn fold_leaves<T: Clone + Default + Send>(
        &self,
        width: usize,
        executor: &Executor,
        visit: impl Fn(usize, &Tree, Node, &mut [T]) + Sync,
        finish: impl Fn(&mut [T]) + Sync,
    ) -> Result<Vec<T>> {
        self.map_blocks(width, width * size_of::<T>(), executor, |block, out, _: &mut ()| {
            self.visit_block(block, out, width, executor, &visit)?;
            finish(out);
            Ok(())
        })
    }

    /// As [`PredictionBatch::fold_leaves`], but keeps only the result of `reduce` for each row.
    pub fn fold_and_reduce<T: Clone + Default + Send, U: Clone + Default + Send>(
        &self,
        width: usize,
        executor: &Executor,
        visit: impl Fn(usize, &Tree, Node, &mut [T]) + Sync,
        reduce: impl Fn(&mut [T]) -> U + Sync,
    ) -> Result<Vec<U>> {
        self.map_blocks(1, width * size_of::<T>(), executor, |block, out, values: &mut Vec<T>| {
            values.clear();
            values.resize(out.len() * width, T::default());
            self.visit_block(block, values, width, executor, &visit)?;
            out.iter_mut().zip(values.chunks_mut(width)).for_each(|(out, row)| *out = reduce(row));
            Ok(())
        })
    }

    /// Calls `work` with each block, its `width` outputs per row, and a reusable buffer.
    fn map_blocks<T: Clone + Default + Send, S: Default + Send>(
        &self,
        width: usize,
        row_bytes: usize,
        executor: &Executor,
        work: impl Fn(RowBlock, &mut [T], &mut S) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        let (n_rows, n_features) = (self.row_count(), self.ensemble.key_encodings().len());
        self.matrix.check_feature_count(n_features)?;
        let mut out = try_allocate(n_rows, width)?;
        let (format, block_rows) = self.choose_blocks(row_bytes, executor.thread_count());
        let cost_per_row =
            self.ensemble.trees().len() * COST_PER_TRAVERSAL + n_features + row_bytes / 8;
        executor.add_total_work(n_rows);
        executor.map_parallel(
            out.chunks_mut(block_rows * width).enumerate(),
            n_rows.saturating_mul(cost_per_row),
            <(BlockBuffers, S)>::default,
            |(buffers, scratch), (index, out)| {
                let (first, row_count) = (index * block_rows, out.len() / width);
                let block = (&format, first..first + row_count);
                self.load_block(block, buffers, executor, &mut |block| work(block, out, scratch))?;
                executor.add_completed_work(row_count);
                Ok(())
            },
        )?;
        Ok(out)
    }
}
