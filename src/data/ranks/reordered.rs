//! The ranks of a matrix in which the rows of some features are reordered, without sorting again.

use super::{MatrixRanks, PackedRanks};
use crate::error::{Result, ensure};

impl MatrixRanks {
    /// Returns the ranks in which row `i` of each feature from `first_feature` on has the value of
    /// row `source_rows[i]`. Returns `None` for sparse or binned ranks.
    pub fn reorder_features(
        &self,
        first_feature: usize,
        source_rows: &[u32],
    ) -> Result<Option<Self>> {
        if self.sparse_ranks.is_some() || self.byte_ranks.is_some() {
            return Ok(None);
        }
        let (packed, row_count) = (&self.packed_ranks, source_rows.len());
        ensure!(
            packed.words.iter().all(|words| words.len() == row_count)
                && source_rows.iter().all(|&row| (row as usize) < row_count),
            "source_rows must have one valid row index per row"
        );
        let mut masks = vec![0; packed.words.len()];
        for field in packed.fields.iter().skip(first_feature) {
            masks[field.word_index as usize] |= field.mask << field.shift;
        }
        let reorder_words = |(words, mask): (&Vec<i32>, i32)| {
            let pairs = words.iter().zip(source_rows);
            pairs.map(|(word, &row)| word & !mask | words[row as usize] & mask).collect()
        };
        Ok(Some(Self {
            key_encodings: self.key_encodings.clone(),
            packed_ranks: PackedRanks {
                fields: packed.fields.clone(),
                words: packed.words.iter().zip(masks).map(reorder_words).collect(),
                fields_by_word: packed.fields_by_word.clone(),
                max_bit_width: packed.max_bit_width,
            },
            sparse_ranks: None,
            byte_ranks: None,
            unique_values: self.unique_values.clone(),
        }))
    }
}
