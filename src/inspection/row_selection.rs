//! The rows of a query, and the trees that may score each of them.

use std::ops::Range;

use crate::data::{FeatureMatrix, OrderedKey, RowSet};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::model::{Tree, TreeEnsemble};
use crate::predict::{COST_PER_TRAVERSAL, KeyBlock, PredictionBatch, accumulate_weighted_leaf};

/// Selected rows of a matrix that matches an ensemble. A *position* is an index into the selection.
#[derive(Clone, Copy)]
pub struct RowSelection<'a> {
    pub(super) ensemble: &'a TreeEnsemble,
    pub(super) matrix: &'a FeatureMatrix<'a>,
    rows: Option<&'a [u32]>,
    in_bag_masks: Option<&'a [RowSet]>,
    score_offsets: Option<&'a [f64]>,
}

impl<'a> RowSelection<'a> {
    /// Selects `rows` of `matrix`, or all rows for `None`.
    pub fn new(
        ensemble: &'a TreeEnsemble,
        matrix: &'a FeatureMatrix<'a>,
        rows: Option<&'a [u32]>,
    ) -> Result<Self> {
        matrix.check_feature_count(ensemble.key_encodings().len())?;
        let is_in_range = |&row: &u32| (row as usize) < matrix.n_rows();
        ensure!(
            rows.is_none_or(|rows| rows.iter().all(is_in_range)),
            "a selected row is out of range for X"
        );
        Ok(Self { ensemble, matrix, rows, in_bag_masks: None, score_offsets: None })
    }

    /// For each round of trees, the positions that it must not score.
    pub fn with_in_bag_masks(self, in_bag_masks: Option<&'a [RowSet]>) -> Self {
        Self { in_bag_masks, ..self }
    }

    /// `positions × outputs`: added to a boosted ensemble's sums in predictions and losses.
    pub fn with_score_offsets(self, score_offsets: Option<&'a [f64]>) -> Result<Self> {
        let expected = self.len() * self.ensemble.output_width();
        ensure!(
            score_offsets.is_none_or(|offsets| offsets.len() == expected),
            "offsets must have one value per selected row and output"
        );
        Ok(Self { score_offsets, ..self })
    }

    /// Converts the sums over `n_trees` trees of the row at `position` to its prediction.
    #[inline(always)]
    pub(super) fn finalize_prediction(&self, position: usize, sums: &mut [f64], n_trees: usize) {
        if let Some(offsets) = self.score_offsets {
            let offsets = &offsets[position * sums.len()..];
            sums.iter_mut().zip(offsets).for_each(|(sum, offset)| *sum += offset);
        }
        self.ensemble.finalize_prediction(sums, n_trees);
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.map_or(self.matrix.n_rows(), <[u32]>::len)
    }

    #[inline(always)]
    pub(super) fn get_row_index(&self, position: usize) -> usize {
        self.rows.map_or(position, |rows| rows[position] as usize)
    }

    /// The estimated cost of traversing every tree with every row.
    pub(super) fn estimate_cost(&self) -> usize {
        self.len().saturating_mul(self.ensemble.trees().len() * COST_PER_TRAVERSAL)
    }

    /// Returns a size for equal blocks of at most `max_rows`. It does not depend on the thread
    /// count, so neither do sums over blocks.
    pub(super) fn choose_block_rows(&self, max_rows: usize) -> usize {
        let blocks = self.len().div_ceil(max_rows).next_multiple_of(4).max(1);
        self.len().div_ceil(blocks).max(max_rows.min(16))
    }

    pub(super) fn iter_blocks(
        &self,
        block_rows: usize,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.len();
        (0..len).step_by(block_rows).map(move |start| start..len.min(start + block_rows))
    }

    /// Fills `block` with `n_rows` rows. The `i`-th is at `get_position(i)`.
    pub(super) fn fill_key_block(
        &self,
        block: &mut KeyBlock,
        n_rows: usize,
        get_position: impl Fn(usize) -> usize,
    ) {
        block.fill_rows(self.matrix, self.ensemble.key_encodings(), n_rows, &|offset| {
            self.get_row_index(get_position(offset))
        });
    }

    /// `rows × outputs`: each row's sums over all trees.
    pub(super) fn compute_leaf_sums(&self, executor: &Executor) -> Result<Vec<f64>> {
        let Self { ensemble, matrix, rows, .. } = *self;
        let batch = PredictionBatch { ensemble, matrix, rows, in_bag_masks: None };
        let add = |index, tree: &Tree, leaf, sums: &mut [f64]| {
            accumulate_weighted_leaf(ensemble.tree_weight(index), tree, leaf, sums)
        };
        batch.fold_leaves(ensemble.output_width(), executor, add, |_| ())
    }

    /// Replaces `keys` with those of `positions`, in feature-major order.
    pub(super) fn fill_keys_by_feature(&self, keys: &mut Vec<OrderedKey>, positions: Range<usize>) {
        keys.resize(positions.len() * self.ensemble.key_encodings().len(), 0);
        for (feature, keys) in keys.chunks_mut(positions.len()).enumerate() {
            self.write_feature_keys(feature, positions.clone(), keys);
        }
    }

    /// Writes one feature's keys at `positions`.
    pub(super) fn write_feature_keys(
        &self,
        feature: usize,
        positions: Range<usize>,
        keys: &mut [OrderedKey],
    ) {
        let key_encoding = self.ensemble.key_encodings()[feature];
        match (self.matrix.get_feature(feature), self.rows) {
            (feature, None) => feature.write_key_range(key_encoding, positions, keys),
            (feature, Some(rows)) => {
                let rows = rows[positions].iter().map(|&row| row as usize);
                feature.write_keys(key_encoding, rows, keys, 1);
            }
        }
    }

    /// Replaces `offsets` with the rows that `tree` may score, relative to `positions.start`.
    pub(super) fn collect_scored_rows(
        &self,
        tree: usize,
        positions: Range<usize>,
        offsets: &mut Vec<u32>,
    ) {
        if let Some(in_bag_masks) = self.in_bag_masks {
            return in_bag_masks[tree / self.ensemble.trees_per_round()]
                .collect_complement(positions, offsets);
        }
        offsets.clear();
        offsets.extend(0..positions.len() as u32);
    }
}
