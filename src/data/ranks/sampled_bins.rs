//! Bins the continuous features of a large matrix at quantiles of a sample of its rows.
//!
//! This takes one pass and no memory per row, whereas ranking the values sorts all of them.

use super::bins::divide_ranks;
use super::bytes::BYTE_VALUE_COUNT;
use super::packed::FeatureRanks;
use super::{MEMORY_ADVICE, RankedFeature, UniqueValues};
use crate::data::byte_thresholds::ByteThresholds;
use crate::data::matrix::FeatureMatrix;
use crate::data::ordered_key::{KeyEncoding, MISSING_KEY, OrderedKey};
use crate::error::Result;
use crate::executor::Executor;
use crate::memory::reserve_memory;
use crate::rng::splitmix64;

const SAMPLE_ROWS: usize = 1 << 15;
pub(super) const MIN_ROWS: usize = 2 * SAMPLE_ROWS;
/// A feature with fewer sampled values is ranked exactly, so that a rare value can get its own bin.
const MIN_SAMPLED_VALUES: usize = 1 << 12;
/// A task reads several features, so that a row-major matrix is not scanned once per feature.
const MAX_FEATURES_PER_TASK: usize = 16;
const TILE_ROWS: usize = 256;

struct SampledFeature {
    index: usize,
    encoding: KeyEncoding,
    thresholds: ByteThresholds,
    bins: Vec<u8>,
    key_ranges: Box<[[OrderedKey; 2]; BYTE_VALUE_COUNT]>,
}

/// Returns each feature that has enough values in at most `max_bins` bins, which must fit in a byte.
pub(super) fn bin_by_sampling(
    matrix: &FeatureMatrix,
    category_counts: &[Option<u32>],
    max_bins: usize,
    executor: &Executor,
) -> Result<Vec<Option<(KeyEncoding, RankedFeature)>>> {
    let (n_rows, n_features) = (matrix.n_rows(), matrix.n_features());
    let bin_group = |(): &mut (), indices: &[usize]| {
        let _reservation =
            reserve_memory(n_rows * indices.len(), "binning the values of X", MEMORY_ADVICE)?;
        let sample_feature = |&index: &usize| SampledFeature::new(matrix, index, max_bins);
        let mut features: Vec<_> = indices.iter().filter_map(sample_feature).collect();
        for start in (0..n_rows).step_by(TILE_ROWS) {
            executor.check_cancelled()?;
            features.iter_mut().for_each(|feature| feature.bin_tile(matrix, start));
        }
        Ok(features)
    };
    let indices: Vec<usize> =
        (0..n_features).filter(|&index| category_counts[index].is_none()).collect();
    let group_size =
        indices.len().div_ceil(2 * executor.thread_count()).clamp(1, MAX_FEATURES_PER_TASK);
    let groups = executor.map_parallel(
        indices.chunks(group_size),
        n_rows * indices.len() * 4,
        || (),
        bin_group,
    )?;
    let mut results: Vec<_> = (0..n_features).map(|_| None).collect();
    for SampledFeature { index, encoding, thresholds, bins, mut key_ranges } in
        groups.into_iter().flatten()
    {
        key_ranges[0] = [MISSING_KEY; 2];
        let values = UniqueValues::Bins(key_ranges[..=thresholds.count()].to_vec());
        results[index] = Some((encoding, (FeatureRanks::from_bytes(bins), values)));
    }
    Ok(results)
}

impl SampledFeature {
    fn new(matrix: &FeatureMatrix, index: usize, max_bins: usize) -> Option<Self> {
        let (feature, n_rows) = (matrix.get_feature(index), matrix.n_rows());
        // One row of each stratum, at a varying offset so that periodic data does not alias.
        let select_row = |stratum: usize| {
            (stratum * n_rows + splitmix64(stratum as u64) as usize % n_rows) / SAMPLE_ROWS
        };
        let (encoding, mut keys) = (feature.infer_key_encoding(), vec![MISSING_KEY; SAMPLE_ROWS]);
        feature.write_keys(encoding, (0..SAMPLE_ROWS).map(select_row), &mut keys, 1);
        keys.retain(|&key| key != MISSING_KEY);
        keys.sort_unstable();
        let mut cumulative_counts = vec![0];
        for run in keys.chunk_by(|a, b| a == b) {
            cumulative_counts
                .push(cumulative_counts[cumulative_counts.len() - 1] + run.len() as u32);
        }
        if cumulative_counts.len() < MIN_SAMPLED_VALUES {
            return None;
        }
        let mut rank_ranges = divide_ranks(&cumulative_counts, max_bins);
        rank_ranges.pop();
        let edges: Vec<_> = rank_ranges
            .iter()
            .map(|&[_, last]| keys[cumulative_counts[last] as usize - 1])
            .collect();
        Some(Self {
            index,
            encoding,
            thresholds: ByteThresholds::new(&edges),
            bins: Vec::with_capacity(n_rows + TILE_ROWS),
            key_ranges: Box::new([[OrderedKey::MAX, MISSING_KEY]; BYTE_VALUE_COUNT]),
        })
    }

    fn bin_tile(&mut self, matrix: &FeatureMatrix, start: usize) {
        let (rows, mut keys) =
            (start..matrix.n_rows().min(start + TILE_ROWS), [MISSING_KEY; TILE_ROWS]);
        matrix.get_feature(self.index).write_key_range(self.encoding, rows.clone(), &mut keys);
        let bins = &self.thresholds.encode_keys(&keys)[..rows.len()];
        for (&bin, &key) in bins.iter().zip(&keys) {
            let [min_key, max_key] = &mut self.key_ranges[usize::from(bin)];
            (*min_key, *max_key) = (key.min(*min_key), key.max(*max_key));
        }
        self.bins.extend(bins);
    }
}
