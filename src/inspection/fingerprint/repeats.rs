//! Counts of repeated rows, and the probability that a row repeats by chance.

use hashbrown::HashMap;

use crate::data::{FeatureMatrix, JaggedArray, KeyEncoding, MAX_ROWS, OrderedKey, RowSet};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::check_memory;

/// An upper bound on the memory of [`count_hashes`] for each hash.
const BYTES_PER_HASH: usize = 48;
/// The bitmap of [`find_repeat_candidates`] has at least this many bits for each hash.
const BITS_PER_HASH: usize = 16;
/// With fewer hashes, the hash table fits in the CPU cache.
const MIN_FILTERED_HASHES: usize = 1 << 12;

/// The distinct values of a list of hashes, in order of first occurrence.
#[derive(Debug, Default, PartialEq)]
pub struct HashCounts {
    /// For each hash, the index of its distinct value.
    pub indices: Vec<u32>,
    /// For each distinct value, the position of its first occurrence.
    pub first_positions: Vec<u32>,
    pub counts: Vec<u32>,
}

/// Factorizes `hashes`, whose bits must be uniformly distributed.
pub fn count_hashes(hashes: &[u64]) -> Result<HashCounts> {
    ensure!(hashes.len() <= MAX_ROWS, "X has {} rows; the limit is {MAX_ROWS}", hashes.len());
    let advice = "Fit on fewer rows, or pass groups.";
    check_memory(hashes.len() * BYTES_PER_HASH, "finding duplicate rows", advice)?;
    let candidates = find_repeat_candidates(hashes);
    let mut result = HashCounts { indices: Vec::with_capacity(hashes.len()), ..Default::default() };
    let mut indices_by_hash: HashMap<u64, u32> = HashMap::new();
    for (&hash, position) in hashes.iter().zip(0..) {
        let next_index = result.counts.len() as u32;
        let index = match &candidates {
            Some((slots, mask)) if !slots.contains(hash as usize & mask) => next_index,
            _ => *indices_by_hash.entry(hash).or_insert(next_index),
        };
        if index == next_index {
            result.first_positions.push(position);
            result.counts.push(0);
        }
        result.counts[index as usize] += 1;
        result.indices.push(index);
    }
    Ok(result)
}

/// Returns the slots with several `hashes`, and the mask that maps a hash to its slot. Where
/// most hashes are unique, this keeps them out of a hash table that would exceed the CPU cache.
fn find_repeat_candidates(hashes: &[u64]) -> Option<(RowSet, usize)> {
    let slot_count = (BITS_PER_HASH * hashes.len()).next_power_of_two();
    if hashes.len() < MIN_FILTERED_HASHES || slot_count > u32::MAX as usize {
        return None;
    }
    let (mask, mut occupied) = (slot_count - 1, vec![0u64; slot_count / 64]);
    let mut collisions = Vec::new();
    for (position, &hash) in hashes.iter().enumerate() {
        let slot = hash as usize & mask;
        let (word, bit) = (&mut occupied[slot / 64], 1 << (slot % 64));
        if *word & bit != 0 {
            collisions.push(slot as u32);
            // With frequent repeats, the table is needed for most hashes anyway.
            if position > MIN_FILTERED_HASHES && 4 * collisions.len() > position {
                return None;
            }
        }
        *word |= bit;
    }
    Some((RowSet::from_rows(slot_count, collisions), mask))
}

/// Returns the log probability of each row of `matrix`, if features are independent and have the
/// value frequencies of `reference`.
///
/// Adjacent features that are never nonzero together, as in a one-hot encoding, count as one
/// feature. A feature with mostly distinct values is continuous, so its rare values are improbable.
pub fn compute_log_probabilities(
    reference: &FeatureMatrix,
    matrix: &FeatureMatrix,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let (n_rows, n_features) = (reference.n_rows(), reference.n_features());
    matrix.check_feature_count(n_features)?;
    ensure!(n_rows > 0, "the reference has no rows");
    let (reference, columns) = (NonzeroColumns::new(reference), NonzeroColumns::new(matrix));
    let (mut entries, mut counts) = (Vec::new(), HashMap::<OrderedKey, u32>::new());
    // A bundle is a run of mutually exclusive features. It is nonzero in `bundle_rows` of `matrix`
    // and in `bundle_size` reference rows. Each row starts with the terms of an all-zero row.
    let mut bundle_rows: Vec<u32> = Vec::new();
    let (mut bundle_size, mut bundle_index) = (0, 0);
    let mut last_bundles = vec![u32::MAX; n_rows];
    let (mut log_probabilities, mut zero_row_term) = (vec![0.0; matrix.n_rows()], 0.0);
    let log_frequencies: Vec<f64> =
        (0..=n_rows).map(|count| (count.max(1) as f64 / n_rows as f64).ln()).collect();
    let mut finish_bundle = |rows: &mut Vec<u32>, size: usize, log_probabilities: &mut [f64]| {
        let zero_term = log_frequencies[n_rows.saturating_sub(size)];
        zero_row_term += zero_term;
        rows.drain(..).for_each(|row| log_probabilities[row as usize] -= zero_term);
    };
    for feature in 0..n_features {
        executor.check_cancelled()?;
        reference.read_nonzeros(feature, &mut entries);
        if entries.iter().any(|&(_, row)| last_bundles[row as usize] == bundle_index) {
            finish_bundle(&mut bundle_rows, bundle_size, &mut log_probabilities);
            (bundle_size, bundle_index) = (0, bundle_index + 1);
        }
        bundle_size += entries.len();
        counts.clear();
        for &(key, row) in &entries {
            last_bundles[row as usize] = bundle_index;
            *counts.entry(key).or_default() += 1;
        }
        let is_continuous = 2 * counts.len() > n_rows;
        columns.read_nonzeros(feature, &mut entries);
        for &(key, row) in &entries {
            let count = counts.get(&key).map_or(0, |&count| count as usize);
            let is_rare = is_continuous && count <= 4 + n_rows / 100;
            log_probabilities[row as usize] +=
                if is_rare { 2.0 * log_frequencies[1] } else { log_frequencies[count] };
            bundle_rows.push(row);
        }
    }
    finish_bundle(&mut bundle_rows, bundle_size, &mut log_probabilities);
    log_probabilities.iter_mut().for_each(|value| *value += zero_row_term);
    Ok(log_probabilities)
}

/// Reads the nonzero values of a dense or sparse matrix by feature.
struct NonzeroColumns<'a> {
    matrix: &'a FeatureMatrix<'a>,
    csc: Option<JaggedArray<(OrderedKey, u32)>>,
}

impl<'a> NonzeroColumns<'a> {
    fn new(matrix: &'a FeatureMatrix<'a>) -> Self {
        let key_encodings = vec![KeyEncoding::Float; matrix.n_features()];
        let csc = matrix.as_csr().map(|csr| csr.to_csc(&key_encodings, 0..matrix.n_rows()));
        Self { matrix, csc }
    }

    /// Replaces `entries` with the key and row index of each nonzero or missing value.
    fn read_nonzeros(&self, feature: usize, entries: &mut Vec<(OrderedKey, u32)>) {
        entries.clear();
        if let Some(csc) = &self.csc {
            entries.extend(csc.get(feature));
        } else {
            let mut keys = vec![0; self.matrix.n_rows()];
            let rows = 0..keys.len();
            self.matrix.get_feature(feature).write_key_range(KeyEncoding::Float, rows, &mut keys);
            entries.extend(keys.into_iter().zip(0..));
        }
        let zero_key = KeyEncoding::Float.encode_value(0u8);
        entries.retain(|&(key, _)| key != zero_key);
    }
}
