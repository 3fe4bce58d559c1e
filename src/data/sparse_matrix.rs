//! A borrowed matrix in compressed sparse row (CSR) format. Entries that are not stored are zero.
//!
//! A table with text also has dense features. Its stored entries are then token indicators.

use std::ops::Range;

use super::jagged_array::JaggedArray;
use super::matrix::DenseFeature;
use super::ordered_key::{KeyEncoding, OrderedKey};
use crate::error::{Result, ensure};

#[derive(Clone, Debug)]
pub struct CsrMatrix<'a> {
    indptr: &'a [i64],
    indices: &'a [i32],
    values: DenseFeature<'a>,
    /// `(feature index, values)`, in ascending order. These features have no stored entries.
    dense_features: Vec<(usize, DenseFeature<'a>)>,
}

impl<'a> CsrMatrix<'a> {
    /// Validates the structure: row `i` has the entries `indptr[i]..indptr[i + 1]`, whose `indices`
    /// are strictly ascending and less than `n_features`.
    pub(super) fn new(
        indptr: &'a [i64],
        indices: &'a [i32],
        values: DenseFeature<'a>,
        n_features: usize,
    ) -> Result<Self> {
        let is_indptr_valid = indptr.first() == Some(&0)
            && indptr.is_sorted()
            && indptr[indptr.len() - 1] as usize <= indices.len().min(values.len());
        ensure!(is_indptr_valid, "X is a sparse matrix whose row pointers (indptr) are invalid");
        let sparse = Self { indptr, indices, values, dense_features: Vec::new() };
        let is_row_valid = |row: usize| {
            let features = &indices[sparse.nonzero_range(row)];
            features.is_sorted_by(|a, b| a < b)
                && [features.first(), features.last()]
                    .iter()
                    .flatten()
                    .all(|&&feature| (feature as u32 as usize) < n_features)
        };
        ensure!(
            (0..indptr.len() - 1).all(is_row_valid),
            "X is a sparse matrix whose column indices are unsorted, duplicated or out of range"
        );
        Ok(sparse)
    }

    pub(super) fn with_dense_features(
        self,
        dense_features: Vec<(usize, DenseFeature<'a>)>,
        n_features: usize,
    ) -> Result<Self> {
        let mut is_dense = vec![false; n_features];
        for (index, feature) in &dense_features {
            let is_valid = *index < n_features
                && feature.len() == self.indptr.len() - 1
                && feature.missing_mask.is_none_or(|mask| mask.len() == feature.len());
            ensure!(is_valid, "dense feature {index} is out of range or has the wrong length");
            is_dense[*index] = true;
        }
        let is_disjoint = dense_features.is_sorted_by(|a, b| a.0 < b.0)
            && !self.indices.iter().any(|&index| is_dense.get(index as usize) == Some(&true));
        ensure!(is_disjoint, "the dense features are unsorted, or have sparse entries");
        Ok(Self { dense_features, ..self })
    }

    /// Whether the stored entries are token indicators, which always accompany dense features.
    pub fn has_tokens(&self) -> bool {
        !self.dense_features.is_empty()
    }

    pub fn get_dense_feature(&self, index: usize) -> Option<&DenseFeature<'a>> {
        let position = self.dense_features.binary_search_by_key(&index, |entry| entry.0).ok()?;
        Some(&self.dense_features[position].1)
    }

    pub fn iter_dense_indices(&self) -> impl Iterator<Item = usize> {
        self.dense_features.iter().map(|entry| entry.0)
    }

    #[inline(always)]
    fn nonzero_range(&self, row: usize) -> Range<usize> {
        self.indptr[row] as usize..self.indptr[row + 1] as usize
    }

    pub fn nonzero_count(&self) -> usize {
        self.indices.len()
    }

    /// The feature indices of the stored entries of `row`.
    pub fn row_features(&self, row: usize) -> &[i32] {
        &self.indices[self.nonzero_range(row)]
    }

    /// Iterates over the stored entries and dense features of `row` as `(feature, key)`.
    #[inline(always)]
    pub fn iter_row(
        &self,
        key_encodings: &[KeyEncoding],
        row: usize,
    ) -> impl Iterator<Item = (usize, OrderedKey)> + Clone {
        let stored = self.nonzero_range(row).map(move |entry_index| {
            let feature = self.indices[entry_index] as usize;
            (feature, self.values.get_key(key_encodings[feature], entry_index))
        });
        let dense = self.dense_features.iter();
        stored.chain(
            dense.map(move |(index, dense)| (*index, dense.get_key(key_encodings[*index], row))),
        )
    }

    pub(super) fn get_key(&self, encoding: KeyEncoding, row: usize, feature: usize) -> OrderedKey {
        match self.row_features(row).binary_search(&(feature as i32)) {
            Ok(offset) => self.values.get_key(encoding, self.nonzero_range(row).start + offset),
            Err(_) => match self.get_dense_feature(feature) {
                Some(dense) => dense.get_key(encoding, row),
                None => encoding.encode_value(0u8),
            },
        }
    }

    /// Transposes `rows` to one list per feature of `(key, position of the row in rows)`.
    pub fn to_csc(
        &self,
        key_encodings: &[KeyEncoding],
        rows: impl Iterator<Item = usize> + Clone,
    ) -> JaggedArray<(OrderedKey, u32)> {
        let entries = rows.zip(0..).flat_map(|(row, position)| {
            self.iter_row(key_encodings, row).map(move |(feature, key)| (feature, (key, position)))
        });
        JaggedArray::new(key_encodings.len(), entries)
    }

    /// Selects one key encoding that keeps all values distinct, including the implicit zeros.
    pub(super) fn infer_key_encoding(&self) -> KeyEncoding {
        match self.values.infer_key_encoding() {
            KeyEncoding::Integer { origin } => KeyEncoding::Integer { origin: origin.min(-1) },
            encoding => encoding,
        }
    }
}
