//! A summary of the training data that a model stores instead of the data: a hash of each row and
//! the range of each feature. Saved models hold these hashes, so the hash function is part of the
//! file format.

mod out_of_range;
mod repeats;
mod row_matching;

use std::ops::Range;

pub use self::out_of_range::{OutOfRangeCounts, count_out_of_range};
pub use self::repeats::{HashCounts, compute_log_probabilities, count_hashes};
pub use self::row_matching::{UNMATCHED_ROW, match_training_rows};

use super::row_selection::RowSelection;
use crate::data::{CsrMatrix, FeatureMatrix, KeyEncoding, MISSING_KEY, OrderedKey, Target};
use crate::error::Result;
use crate::executor::Executor;
use crate::rng::splitmix64;
use crate::simd::{SimdLevel, vectorized};

const BLOCK_KEYS: usize = 1 << 15;

/// One feature's minimum key, maximum key and missing count. If all values are missing, `min >
/// max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FeatureRange {
    pub min: OrderedKey,
    pub max: OrderedKey,
    pub missing_count: u64,
}

impl FeatureRange {
    const EMPTY: Self = Self { min: OrderedKey::MAX, max: MISSING_KEY, missing_count: 0 };
}

#[derive(Clone, Debug, PartialEq)]
pub struct TrainingFingerprint {
    /// The hash of each row's features and target.
    pub row_hashes: Vec<u64>,
    pub feature_ranges: Vec<FeatureRange>,
}

fn choose_block_rows(n_features: usize) -> usize {
    (BLOCK_KEYS / n_features.max(1)).max(128)
}

/// Returns the term that the target at `position` adds to its row's hash.
#[inline(always)]
pub fn hash_target(target: Target, position: usize) -> u64 {
    splitmix64(match target {
        Target::Values(values) => KeyEncoding::Float.encode_value(values[position]),
        Target::Vectors { values, width, .. } => values[position * width..][..width]
            .iter()
            .fold(0, |hash, &value| splitmix64(hash) ^ KeyEncoding::Float.encode_value(value)),
        Target::Classes { labels, .. } => labels[position].into(),
    })
}

/// Returns the key encodings of an ensemble that is fitted on `matrix`. Without `is_inferred`, each
/// numeric feature is read as float64, so that the encodings do not depend on the rows.
pub fn select_key_encodings(
    matrix: &FeatureMatrix,
    category_counts: &[Option<u32>],
    is_inferred: bool,
    executor: &Executor,
) -> Result<Vec<KeyEncoding>> {
    matrix.check_feature_count(category_counts.len())?;
    if is_inferred && matrix.as_csr().is_some_and(|csr| !csr.has_tokens()) {
        return Ok(vec![matrix.get_feature(0).infer_key_encoding(); category_counts.len()]);
    }
    let select = |(): &mut (), (index, category_count): (usize, &Option<u32>)| {
        Ok(match *category_count {
            Some(n_categories) => KeyEncoding::Categorical { n_categories },
            None if is_inferred => matrix.get_feature(index).infer_key_encoding(),
            None => KeyEncoding::Float,
        })
    };
    let cost = matrix.n_rows() * category_counts.len() / 4;
    executor.map_parallel(category_counts.iter().enumerate(), cost, || (), select)
}

/// `target` is indexed by position in `selection`.
pub fn compute_fingerprint(
    selection: &RowSelection,
    target: Target,
    executor: &Executor,
) -> Result<TrainingFingerprint> {
    target.validate(selection.len())?;
    hash_positions(
        selection.matrix,
        selection.ensemble.key_encodings(),
        target,
        &|position| selection.get_row_index(position),
        &|keys, positions| selection.fill_keys_by_feature(keys, positions),
        executor,
    )
}

/// As [`compute_fingerprint`] for all rows of `matrix`, before an ensemble exists.
pub fn compute_matrix_fingerprint(
    matrix: &FeatureMatrix,
    key_encodings: &[KeyEncoding],
    target: Target,
    executor: &Executor,
) -> Result<TrainingFingerprint> {
    matrix.check_feature_count(key_encodings.len())?;
    target.validate(matrix.n_rows())?;
    let fill_keys = |keys: &mut Vec<OrderedKey>, rows: Range<usize>| {
        keys.resize(rows.len() * key_encodings.len(), 0);
        for (index, keys) in keys.chunks_mut(rows.len()).enumerate() {
            matrix.get_feature(index).write_key_range(key_encodings[index], rows.clone(), keys);
        }
    };
    hash_positions(matrix, key_encodings, target, &|row| row, &fill_keys, executor)
}

/// Hashes one row for each position of `target`. `fill_keys` writes keys in feature-major order.
fn hash_positions(
    matrix: &FeatureMatrix,
    key_encodings: &[KeyEncoding],
    target: Target,
    get_row_index: &(dyn Fn(usize) -> usize + Sync),
    fill_keys: &(dyn Fn(&mut Vec<OrderedKey>, Range<usize>) + Sync),
    executor: &Executor,
) -> Result<TrainingFingerprint> {
    let (n_rows, n_features) = (target.n_rows(), key_encodings.len());
    let seeds: Vec<u64> = (1..=n_features as u64).map(splitmix64).collect();
    let mut row_hashes = vec![0; n_rows];
    let csr = matrix.as_csr();
    let block_rows = if csr.is_some() {
        n_rows.div_ceil(executor.thread_count()).clamp(1, 1 << 18)
    } else {
        choose_block_rows(n_features)
    };
    let blocks = (0..).step_by(block_rows).zip(row_hashes.chunks_mut(block_rows));
    let cost = n_rows * n_features;
    let blocks = executor.map_parallel(blocks, cost, Vec::new, |keys, (start, row_hashes)| {
        let positions = start..start + row_hashes.len();
        for (hash, position) in row_hashes.iter_mut().zip(positions.clone()) {
            *hash = hash_target(target, position);
        }
        if let Some(csr) = csr {
            let rows = positions.map(get_row_index);
            return Ok(compute_sparse_fingerprint(csr, key_encodings, &seeds, rows, row_hashes));
        }
        fill_keys(keys, positions.clone());
        let mut ranges = Vec::with_capacity(n_features);
        vectorized!(SimdLevel::selected(), _simd => {
            for (keys, seed) in keys.chunks(positions.len()).zip(&seeds) {
                // Subtracting 1 wraps the missing key to the maximum, which excludes it from the
                // minimum.
                let (mut min_minus_one, mut max, mut missing_count) = (OrderedKey::MAX, MISSING_KEY, 0);
                for (hash, &key) in row_hashes.iter_mut().zip(keys) {
                    *hash = hash.wrapping_add(splitmix64(key ^ seed));
                    min_minus_one = min_minus_one.min(key.wrapping_sub(1));
                    max = max.max(key);
                    missing_count += u64::from(key == MISSING_KEY);
                }
                ranges.push(FeatureRange { min: min_minus_one.saturating_add(1), max, missing_count });
            }
        });
        Ok(ranges)
    })?;
    let mut ranges = vec![FeatureRange::EMPTY; n_features];
    for block in blocks {
        for (total, block_range) in ranges.iter_mut().zip(block) {
            (total.min, total.max) =
                (total.min.min(block_range.min), total.max.max(block_range.max));
            total.missing_count += block_range.missing_count;
        }
    }
    Ok(TrainingFingerprint { row_hashes, feature_ranges: ranges })
}

/// A row's hash is a sum over features, so start from the hash of an all-zero row and correct it
/// for each nonzero.
fn compute_sparse_fingerprint(
    csr: &CsrMatrix,
    key_encodings: &[KeyEncoding],
    seeds: &[u64],
    rows: impl Iterator<Item = usize>,
    row_hashes: &mut [u64],
) -> Vec<FeatureRange> {
    let zero_term =
        |feature: usize| splitmix64(key_encodings[feature].encode_value(0u8) ^ seeds[feature]);
    let zero_row_hash = (0..key_encodings.len()).map(zero_term).fold(0, u64::wrapping_add);
    let mut ranges = vec![(FeatureRange::EMPTY, 0); key_encodings.len()];
    let include = |range: &mut FeatureRange, key: OrderedKey| match key {
        MISSING_KEY => range.missing_count += 1,
        _ => (range.min, range.max) = (range.min.min(key), range.max.max(key)),
    };
    for (hash, row) in row_hashes.iter_mut().zip(rows) {
        *hash = hash.wrapping_add(zero_row_hash);
        for (feature, key) in csr.iter_row(key_encodings, row) {
            *hash = hash
                .wrapping_add(splitmix64(key ^ seeds[feature]))
                .wrapping_sub(zero_term(feature));
            include(&mut ranges[feature].0, key);
            ranges[feature].1 += 1;
        }
    }
    let with_zeros = ranges
        .iter_mut()
        .zip(key_encodings)
        .filter(|((_, nonzero_count), _)| *nonzero_count < row_hashes.len());
    with_zeros
        .for_each(|((range, _), key_encoding)| include(range, key_encoding.encode_value(0u8)));
    ranges.into_iter().map(|(range, _)| range).collect()
}
