//! A block of rows as 32-bit keys, stored by feature within each strip of 16 rows.
//!
//! A key is a value's float32 bits if all of its feature's values in the block are exact in float32,
//! and otherwise its rank in the block. Either way, a rounded-down threshold gives the same child.

use std::ops::Range;

use super::rank_tables::{RankTables, convert_rank_to_key};
use crate::data::{
    FeatureMatrix, FeatureRanker, KeyEncoding, MISSING_KEY, OrderedKey, decode_float,
};
use crate::error::Result;
use crate::executor::Executor;
use crate::memory::reserve_memory;
use crate::simd::{AlignedBuffer, LANES, SimdLevel, vectorized};

/// One feature's keys for the rows of a strip. A missing value is 0.
pub type StripColumn = [u32; LANES];

/// The strips that are evaluated at once. Their states fit in the vector registers.
pub const TILE_STRIPS: usize = 4;
pub const TILE_ROWS: usize = TILE_STRIPS * LANES;
/// The rows that are converted at once, so that row-major input is transposed within the cache.
const CONVERTED_ROWS: usize = 256;
/// The features that are ranked at once, which share the cache lines of row-major input.
const RANKED_FEATURES: usize = 8;
/// An upper bound: a unique key, and its share of tables that are padded to a power of two.
const BYTES_PER_RANKED_VALUE: usize = 5 * size_of::<OrderedKey>();

/// Returns the largest 32-bit key that is not above `key`, and whether the two are equal.
#[inline(always)]
pub fn narrow_key(key: OrderedKey) -> (u32, bool) {
    let value = decode_float(key);
    let nearest = value as f32;
    let (magnitude, sign) = (nearest.abs().to_bits() as i32, nearest.to_bits() as i32 >> 31);
    let signed = (magnitude ^ sign).wrapping_sub(sign) - i32::from(f64::from(nearest) > value);
    // The key of a missing value, of a category, and the maximum threshold decode to NaN.
    let is_number = !value.is_nan();
    let narrowed = if is_number { (signed ^ i32::MIN) as u32 } else { key as u32 };
    (narrowed, !is_number | (f64::from(nearest) == value))
}

/// Returns whether a feature that has this `key` needs ranks.
#[inline(always)]
pub fn needs_ranks(encoding: KeyEncoding, key: OrderedKey) -> bool {
    matches!(encoding, KeyEncoding::Integer { .. }) | !narrow_key(key).1
}

#[derive(Default)]
pub struct StripBlock {
    pub n_features: usize,
    pub strip_count: usize,
    pub has_missing: bool,
    /// `strips × features`, padded to whole tiles.
    keys: AlignedBuffer<u32>,
    pub rank_tables: RankTables,
}

impl StripBlock {
    /// Replaces the contents with `rows` of `matrix`.
    pub fn fill_rows(
        &mut self,
        matrix: &FeatureMatrix,
        key_encodings: &[KeyEncoding],
        rows: Range<usize>,
        executor: &Executor,
    ) -> Result<()> {
        self.n_features = key_encodings.len();
        self.strip_count = rows.len().next_multiple_of(TILE_ROWS) / LANES;
        self.keys.ensure_len(self.strip_count * self.n_features * LANES);
        let is_ranked = self.write_narrowed_keys(matrix, key_encodings, rows.clone());
        self.write_ranks(matrix, key_encodings, &is_ranked, rows, executor)
    }

    /// Returns whether each feature needs ranks instead.
    fn write_narrowed_keys(
        &mut self,
        matrix: &FeatureMatrix,
        key_encodings: &[KeyEncoding],
        rows: Range<usize>,
    ) -> Vec<bool> {
        let features: Vec<_> =
            (0..self.n_features).map(|index| matrix.get_feature(index)).collect();
        let mut is_ranked: Vec<_> =
            key_encodings.iter().map(|&encoding| needs_ranks(encoding, MISSING_KEY)).collect();
        let (mut keys, mut narrowed) = ([MISSING_KEY; CONVERTED_ROWS], [0; CONVERTED_ROWS]);
        self.has_missing = false;
        for start in (0..rows.len()).step_by(CONVERTED_ROWS) {
            let rows = rows.start + start..rows.end.min(rows.start + start + CONVERTED_ROWS);
            for (index, is_ranked) in is_ranked.iter_mut().enumerate().filter(|entry| !*entry.1) {
                features[index].write_key_range(key_encodings[index], rows.clone(), &mut keys);
                vectorized!(SimdLevel::selected(), _simd => {
                    let (mut inexact_count, mut missing_count) = (0u64, 0u64);
                    for (&key, narrowed) in keys[..rows.len()].iter().zip(&mut narrowed) {
                        *narrowed = narrow_key(key).0;
                        inexact_count += u64::from(!narrow_key(key).1);
                        missing_count += u64::from(key == MISSING_KEY);
                    }
                    *is_ranked = inexact_count > 0;
                    self.has_missing |= missing_count > 0;
                    let columns = &narrowed.as_chunks().0[..rows.len().div_ceil(LANES)];
                    for (strip, column) in (start / LANES..).zip(columns) {
                        *self.get_column_mut(strip, index) = *column;
                    }
                });
            }
        }
        is_ranked
    }

    fn write_ranks(
        &mut self,
        matrix: &FeatureMatrix,
        key_encodings: &[KeyEncoding],
        is_ranked: &[bool],
        rows: Range<usize>,
        executor: &Executor,
    ) -> Result<()> {
        let features: Vec<_> = (0..self.n_features).filter(|&index| is_ranked[index]).collect();
        let byte_count = rows.len() * features.len() * BYTES_PER_RANKED_VALUE;
        let _reservation =
            reserve_memory(byte_count, "ranking the rows to predict", "Lower n_jobs.")?;
        let consecutive_features = features.chunk_by(|first, second| first + 1 == *second);
        let (mut ranker, mut ranked_features) = (FeatureRanker::default(), Vec::new());
        for group in consecutive_features.flat_map(|features| features.chunks(RANKED_FEATURES)) {
            let encodings = &key_encodings[group[0]..][..group.len()];
            let ranked =
                ranker.rank_features(matrix, rows.clone(), group[0], encodings, executor)?;
            for (&feature, (ranks, unique_values)) in group.iter().zip(ranked) {
                ranks.for_each_rank(|row, rank| {
                    self.has_missing |= rank == 0;
                    self.get_column_mut(row / LANES, feature)[row % LANES] =
                        convert_rank_to_key(rank);
                });
                ranked_features.push((feature, unique_values));
            }
        }
        self.rank_tables.rebuild(key_encodings, &ranked_features);
        Ok(())
    }

    #[inline(always)]
    pub fn get_column_mut(&mut self, strip: usize, feature: usize) -> &mut StripColumn {
        &mut self.keys.as_chunks_mut().0[strip * self.n_features + feature]
    }

    /// Returns `count` strips from `first`: `count × features`.
    #[inline(always)]
    pub fn get_strips(&self, first: usize, count: usize) -> &[StripColumn] {
        &self.keys.as_chunks().0[first * self.n_features..][..count * self.n_features]
    }
}
