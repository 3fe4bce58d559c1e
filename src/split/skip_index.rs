//! Converts the random finder's thresholds to ranks, by interleaved binary searches through a
//! multilevel index over each feature's unique values.

use std::hint::select_unpredictable;

use super::candidate::ThresholdRange;
use super::node_ranks::NodeRanks;
use crate::data::{OrderedKey, RankedMatrix, UniqueValues};

/// The number of binary searches that are interleaved, so that their cache misses overlap.
const INTERLEAVED_SEARCHES: usize = 8;

/// Each level of a [`SkipIndex`] keeps every `2^SKIP_STRIDE_BITS`-th value of the level below.
const SKIP_STRIDE_BITS: usize = 4;
/// Shorter arrays span few cache lines and are not indexed. Tests lower it to cover the index.
const MIN_INDEXED_VALUES: usize = if cfg!(test) { 32 } else { 4096 };

/// By feature, successively downsampled copies of its unique values, which reduce the cache misses
/// of a binary search.
#[derive(Default)]
pub struct SkipIndex(Vec<Vec<UniqueValues>>);

impl SkipIndex {
    pub fn new(ranked_matrix: &RankedMatrix) -> Self {
        let downsample = |index_level: &UniqueValues| {
            index_level.downsample(1 << SKIP_STRIDE_BITS, MIN_INDEXED_VALUES)
        };
        let build_levels = |feature| {
            std::iter::successors(downsample(ranked_matrix.unique_values(feature)), downsample)
                .collect()
        };
        Self((0..ranked_matrix.key_encodings.len()).map(build_levels).collect())
    }

    /// Narrows each of `ranges` to the last rank whose value is at most the feature's threshold.
    /// `thresholds` is indexed by candidate index.
    pub(super) fn narrow_to_thresholds(
        &self,
        ranks: &NodeRanks,
        ranges: &mut [ThresholdRange],
        thresholds: &[OrderedKey],
    ) {
        let ranked_matrix = ranks.tree_ranks.ranked_matrix;
        let empty_search = BinarySearch {
            unique_values: &UniqueValues::Categories,
            threshold: 0,
            first: 0,
            last: 0,
        };
        for ranges in ranges.chunks_mut(INTERLEAVED_SEARCHES) {
            let mut searches = [empty_search; INTERLEAVED_SEARCHES];
            let searches = &mut searches[..ranges.len()];
            let mut top_level = 0;
            for (search, range) in searches.iter_mut().zip(&*ranges) {
                search.threshold = thresholds[range.candidate_index];
                top_level = top_level.max(self.0[ranks.get_feature(range.candidate_index)].len());
            }
            for level in (0..=top_level).rev() {
                let shift = level * SKIP_STRIDE_BITS;
                for (search, range) in searches.iter_mut().zip(&*ranges) {
                    let feature = ranks.get_feature(range.candidate_index);
                    let values = match level {
                        0 => Some(ranked_matrix.unique_values(feature)),
                        _ => self.0[feature].get(level - 1),
                    };
                    // A feature whose index lacks this level gets an empty search.
                    search.unique_values = values.unwrap_or(empty_search.unique_values);
                    let last = if values.is_some() { range.last_rank } else { range.first_rank };
                    (search.first, search.last) = (range.first_rank >> shift, last >> shift);
                }
                run_binary_searches(searches);
                for (search, range) in searches.iter().zip(ranges.iter_mut()) {
                    if level <= self.0[ranks.get_feature(range.candidate_index)].len() {
                        range.first_rank = range.first_rank.max(search.first << shift);
                        range.last_rank = range.last_rank.min(((search.first + 1) << shift) - 1);
                    }
                }
            }
        }
    }
}

/// A search for the last index in `first..=last` whose value is at most `threshold`. The value at
/// `first` must be at most `threshold`.
#[derive(Clone, Copy)]
struct BinarySearch<'a> {
    unique_values: &'a UniqueValues,
    threshold: OrderedKey,
    first: i32,
    last: i32,
}

#[inline(always)]
fn run_binary_searches(searches: &mut [BinarySearch]) {
    let width_bits = searches.iter().fold(0, |bits, search| bits | (search.last - search.first));
    for _ in 0..i32::BITS - width_bits.leading_zeros() {
        for BinarySearch { unique_values, threshold, first, last } in searches.iter_mut() {
            let middle = *last - (*last - *first) / 2;
            let goes_left = (unique_values.get_key(middle) <= *threshold) | (middle == *first);
            (*first, *last) =
                select_unpredictable(goes_left, (middle, *last), (*first, middle - 1));
        }
    }
}
