//! A block of rows, converted to ordered keys once and read by all trees.

use crate::data::{FeatureMatrix, KeyEncoding, MISSING_KEY, OrderedKey};
use crate::simd::{SimdLevel, vectorized};

/// Rows converted at a time, so that column-major input is transposed within the cache.
const ROWS_PER_TILE: usize = 128;

/// Row-major keys. Each row starts with a sentinel [`MISSING_KEY`], which leaves read.
#[derive(Default)]
pub struct KeyBlock {
    keys: Vec<OrderedKey>,
    stride: usize,
    has_missing: bool,
}

impl KeyBlock {
    /// Replaces the contents with `n_rows` rows of `matrix`. The `i`-th is `get_row_index(i)`.
    pub fn fill_rows(
        &mut self,
        matrix: &FeatureMatrix,
        key_encodings: &[KeyEncoding],
        n_rows: usize,
        get_row_index: &dyn Fn(usize) -> usize,
    ) {
        let stride = self.resize(key_encodings.len(), n_rows);
        let (mut missing_count, mut tile_rows) = (0, [0; ROWS_PER_TILE]);
        for (tile, keys) in self.keys.chunks_mut(ROWS_PER_TILE * stride).enumerate() {
            let rows = &mut tile_rows[..keys.len() / stride];
            (tile * ROWS_PER_TILE..)
                .zip(&mut *rows)
                .for_each(|(index, row)| *row = get_row_index(index));
            missing_count += vectorized!(SimdLevel::selected(), _simd => {
                matrix.write_row_keys(key_encodings, rows.iter().copied(), &mut keys[1..], stride);
                keys.iter().filter(|&&key| key == MISSING_KEY).count()
            });
        }
        self.has_missing = missing_count > n_rows;
    }

    /// As [`KeyBlock::fill_rows`], but the keys of all other features are unspecified.
    pub(super) fn fill_features(
        &mut self,
        matrix: &FeatureMatrix,
        key_encodings: &[KeyEncoding],
        features: &[usize],
        rows: impl ExactSizeIterator<Item = usize> + Clone,
    ) {
        let stride = self.resize(key_encodings.len(), rows.len());
        self.has_missing = true;
        for &feature in features {
            let keys = &mut self.keys[feature + 1..];
            matrix.get_feature(feature).write_keys(
                key_encodings[feature],
                rows.clone(),
                keys,
                stride,
            );
        }
    }

    /// Resizes the buffer and returns the stride.
    fn resize(&mut self, n_features: usize, n_rows: usize) -> usize {
        if n_features + 1 != self.stride {
            self.keys.clear();
        }
        self.stride = n_features + 1;
        self.keys.resize(n_rows * self.stride, MISSING_KEY);
        self.stride
    }

    /// One row, indexed by [`Node::feature_offset`](crate::model::Node::feature_offset).
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[OrderedKey] {
        &self.keys[row * self.stride..][..self.stride]
    }

    /// Overwrites one key.
    #[inline(always)]
    pub fn set_key(&mut self, row: usize, feature: usize, key: OrderedKey) {
        self.keys[row * self.stride + 1..][..self.stride - 1][feature] = key;
        self.has_missing |= key == MISSING_KEY;
    }

    /// Overwrites one feature of `rows` with keys that may be missing.
    #[inline(always)]
    pub(super) fn set_feature_keys(
        &mut self,
        feature: usize,
        rows: &[u32],
        get_key: impl Fn(usize) -> OrderedKey,
    ) {
        let (keys, stride) = (&mut self.keys[feature + 1..], self.stride);
        rows.iter().for_each(|&row| keys[row as usize * stride] = get_key(row as usize));
        self.has_missing = true;
    }

    pub(super) fn keys(&self) -> &[OrderedKey] {
        &self.keys
    }

    pub(super) fn stride(&self) -> usize {
        self.stride
    }

    pub(super) fn has_missing(&self) -> bool {
        self.has_missing
    }
}
