//! Converts keys to bytes that compare with a set of thresholds as the keys do.

use std::hint::select_unpredictable;

use super::ordered_key::{MISSING_KEY, OrderedKey};
use super::ranks::BYTE_VALUE_COUNT;

/// The binary searches of this many keys are interleaved.
const SEARCH_LANES: usize = 8;

/// A key's byte is the number of thresholds below it. [`MISSING_KEY`] is always the first threshold,
/// so only a missing value has the byte 0.
pub struct ByteThresholds {
    /// Ascending, and padded with the largest key.
    keys: Box<[OrderedKey; BYTE_VALUE_COUNT]>,
    count: usize,
}

impl ByteThresholds {
    pub const MAX_COUNT: usize = BYTE_VALUE_COUNT - 2;

    /// Takes at most [`Self::MAX_COUNT`] ascending `thresholds`.
    pub fn new(thresholds: &[OrderedKey]) -> Self {
        let mut keys = Box::new([OrderedKey::MAX; BYTE_VALUE_COUNT]);
        keys[0] = MISSING_KEY;
        keys[1..=thresholds.len()].copy_from_slice(thresholds);
        Self { keys, count: thresholds.len() + 1 }
    }

    /// The number of thresholds, including [`MISSING_KEY`].
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn encode_key(&self, key: OrderedKey) -> u8 {
        self.keys.partition_point(|&threshold| threshold < key) as u8
    }

    /// Applies [`Self::encode_key`] without branches. `LEN` is a multiple of 8.
    pub fn encode_keys<const LEN: usize>(&self, keys: &[OrderedKey; LEN]) -> [u8; LEN] {
        let (mut bytes, thresholds) = ([0; LEN], &*self.keys);
        for (bytes, keys) in
            bytes.as_chunks_mut().0.iter_mut().zip(keys.as_chunks::<SEARCH_LANES>().0)
        {
            let (mut counts, mut step) = ([0usize; SEARCH_LANES], 1 << self.count.ilog2());
            while step > 0 {
                for (count, &key) in counts.iter_mut().zip(keys) {
                    let is_below = thresholds[(*count + step - 1) % BYTE_VALUE_COUNT] < key;
                    *count = select_unpredictable(is_below, *count + step, *count);
                }
                step /= 2;
            }
            *bytes = counts.map(|count| count as u8);
        }
        bytes
    }
}
