//! Ranks dense features, each by one of four methods:
//!
//! 1. Categorical: the rank is the key, which is the category code plus 1.
//! 2. Few unique values: collect them in a hash table, and sort only those.
//! 3. Values that are exact in float32: radix-sort the rows by their float32 bits.
//! 4. Otherwise: radix-sort by the leading 32 bits of the key range, then sort each run of ties.

use std::ops::Range;

use super::packed::FeatureRanks;
use super::{MEMORY_ADVICE, MISSING_RANK, RankedFeature, UniqueValues};
use crate::data::matrix::FeatureMatrix;
use crate::data::ordered_key::{KeyEncoding, MISSING_KEY, OrderedKey, decode_float};
use crate::data::sort::sort_by_high_half;
use crate::error::Result;
use crate::executor::Executor;
use crate::memory::reserve_memory;
use crate::simd::{SimdLevel, for_each_batched, vectorized};

/// Upper bounds on memory: per value (key, rank and unique value), and per row (sort buffers).
const BYTES_PER_VALUE: usize = 20;
const SORT_BYTES_PER_ROW: usize = 44;
const ROWS_PER_TILE: usize = 256;
/// A feature with at most this many unique values is ranked by hashing, without sorting its rows.
const MAX_HASHED_UNIQUE_VALUES: usize = 1 << 13;
const SIGN_BIT: u32 = 1 << 31;

#[derive(Default)]
pub struct FeatureRanker {
    keys: Vec<OrderedKey>,
    ranks: Vec<u32>,
    key_row_pairs: Vec<u64>,
    scratch: Vec<u64>,
}

impl FeatureRanker {
    /// Ranks `rows` of one feature per entry of `encodings`, starting at index `first_feature`.
    pub fn rank_features(
        &mut self,
        matrix: &FeatureMatrix,
        rows: Range<usize>,
        first_feature: usize,
        encodings: &[KeyEncoding],
        executor: &Executor,
    ) -> Result<Vec<RankedFeature>> {
        let n_rows = rows.len();
        let byte_count = n_rows * (encodings.len() * BYTES_PER_VALUE + SORT_BYTES_PER_ROW);
        let _reservation = reserve_memory(byte_count, "ranking the values of X", MEMORY_ADVICE)?;
        let features: Vec<_> = (encodings.iter().zip(first_feature..))
            .map(|(&encoding, index)| (encoding, matrix.get_feature(index)))
            .collect();
        let mut keys = std::mem::take(&mut self.keys);
        keys.resize(features.len() * n_rows, MISSING_KEY);
        for start in (0..n_rows).step_by(ROWS_PER_TILE) {
            executor.check_cancelled()?;
            let rows = rows.start + start..rows.start + n_rows.min(start + ROWS_PER_TILE);
            for ((encoding, feature), keys) in features.iter().zip(keys.chunks_mut(n_rows)) {
                feature.write_key_range(*encoding, rows.clone(), &mut keys[start..]);
            }
        }
        let rank_feature = |(&(encoding, _), keys): (&(KeyEncoding, _), &[OrderedKey])| {
            Ok(match encoding {
                KeyEncoding::Categorical { n_categories } => (
                    FeatureRanks::new(keys.iter().map(|&key| key as u32), n_categories),
                    UniqueValues::Categories,
                ),
                _ => match self.rank_by_hashing(encoding, keys) {
                    Some(ranked) => ranked,
                    None if encoding == KeyEncoding::Float && self.build_f32_pairs(keys) => {
                        self.rank_f32_pairs(keys.len(), executor)?
                    }
                    None => self.rank_by_sorting(keys, executor)?,
                },
            })
        };
        let ranked = features.iter().zip(keys.chunks(n_rows)).map(rank_feature).collect();
        self.keys = keys;
        ranked
    }

    /// Ranks with an open-addressing hash table; `None` as soon as there are too many unique
    /// values.
    fn rank_by_hashing(
        &mut self,
        encoding: KeyEncoding,
        keys: &[OrderedKey],
    ) -> Option<RankedFeature> {
        let max_unique_count = MAX_HASHED_UNIQUE_VALUES.min(keys.len() / 4);
        let slot_bits = (4 * max_unique_count + 2).ilog2();
        // `MISSING_KEY` marks an empty slot, so missing values use an extra index past the table.
        let missing_slot = 1 << slot_bits;
        let mut slots = vec![MISSING_KEY; missing_slot];
        let mut occupied_slots = Vec::new();
        self.ranks.resize(keys.len(), 0);
        for (&key, row_slot) in keys.iter().zip(&mut self.ranks) {
            let hash = (key ^ (key >> 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let mut slot = (hash >> (64 - slot_bits)) as usize;
            while slots[slot] != key && key != MISSING_KEY {
                if slots[slot] != MISSING_KEY {
                    slot = (slot + 1) & (missing_slot - 1);
                } else if occupied_slots.len() < max_unique_count {
                    slots[slot] = key;
                    occupied_slots.push(slot);
                } else {
                    return None;
                }
            }
            *row_slot = if key == MISSING_KEY { missing_slot } else { slot } as u32;
        }
        occupied_slots.sort_unstable_by_key(|&slot| slots[slot]);
        let mut rank_of_slot = vec![0u32; missing_slot + 1];
        occupied_slots.iter().zip(1..).for_each(|(&slot, rank)| rank_of_slot[slot] = rank);
        let ranks = self.ranks.iter().map(|&slot| rank_of_slot[slot as usize]);
        let unique_keys = [MISSING_KEY]
            .into_iter()
            .chain(occupied_slots.iter().map(|&slot| slots[slot]))
            .collect();
        Some((
            FeatureRanks::new(ranks, occupied_slots.len() as u32),
            UniqueValues::from_keys(encoding, unique_keys),
        ))
    }

    /// Fills `key_row_pairs` with `sortable float32 bits << 32 | row`, and returns whether every
    /// value is exact in float32.
    fn build_f32_pairs(&mut self, keys: &[OrderedKey]) -> bool {
        self.key_row_pairs.resize(keys.len(), 0);
        let pairs = &mut self.key_row_pairs[..];
        vectorized!(SimdLevel::selected(), _simd => {
            // A captured flag could alias `pairs`, which would prevent vectorization.
            let mut changed_bits = 0;
            for (row, (pair, &key)) in pairs.iter_mut().zip(keys).enumerate() {
                let value = decode_float(key) as f32;
                changed_bits |= KeyEncoding::Float.encode_value(value) ^ key;
                let bits = value.to_bits() ^ ((value.to_bits() as i32 >> 31) as u32 | SIGN_BIT);
                *pair = if key == MISSING_KEY { 0 } else { u64::from(bits) << 32 } | row as u64;
            }
            changed_bits == 0
        })
    }

    /// Sorts the pairs from [`Self::build_f32_pairs`], and assigns ranks in one pass.
    fn rank_f32_pairs(&mut self, n_rows: usize, executor: &Executor) -> Result<RankedFeature> {
        executor.check_cancelled()?;
        sort_by_high_half(&mut self.key_row_pairs, u32::BITS, &mut self.scratch);
        executor.check_cancelled()?;
        self.ranks.resize(n_rows, 0);
        let (ranks, mut values) = (&mut self.ranks[..], vec![f32::NAN; n_rows + 1]);
        let (mut rank, mut previous_bits) = (0, 0);
        let assign_rank = |pair: u64| {
            let bits = (pair >> 32) as u32;
            rank += u32::from(std::mem::replace(&mut previous_bits, bits) != bits);
            values[rank as usize] = f32::from_bits(bits ^ ((!bits as i32 >> 31) as u32 | SIGN_BIT));
            u64::from(rank) << 32 | pair & u64::from(u32::MAX)
        };
        for_each_batched(&self.key_row_pairs, assign_rank, |_, pair| {
            ranks[pair as u32 as usize] = (pair >> 32) as u32
        });
        values.truncate(rank as usize + 1);
        values.shrink_to_fit();
        Ok((FeatureRanks::new(ranks.iter().copied(), rank), UniqueValues::Floats(values)))
    }

    /// Ranks arbitrary 64-bit keys.
    fn rank_by_sorting(
        &mut self,
        keys: &[OrderedKey],
        executor: &Executor,
    ) -> Result<RankedFeature> {
        let non_missing = || keys.iter().zip(0u64..).filter(|(key, _)| **key != MISSING_KEY);
        let (min_key, max_key) = non_missing()
            .fold((OrderedKey::MAX, MISSING_KEY), |(low, high), (&key, _)| {
                (low.min(key), high.max(key))
            });
        // Radix-sort by the leading 32 bits of the key range, then sort the rare runs of ties by
        // full key.
        let range_bits = OrderedKey::BITS - max_key.saturating_sub(min_key).leading_zeros();
        let shift = range_bits.saturating_sub(32);
        self.key_row_pairs.clear();
        self.key_row_pairs
            .extend(non_missing().map(|(&key, row)| (key - min_key) >> shift << 32 | row));
        executor.check_cancelled()?;
        sort_by_high_half(&mut self.key_row_pairs, range_bits - shift, &mut self.scratch);
        executor.check_cancelled()?;

        self.ranks.clear();
        self.ranks.resize(keys.len(), MISSING_RANK as u32);
        let get_row = |pair: u64| pair as u32 as usize;
        let mut row_by_rank = Vec::with_capacity(self.key_row_pairs.len() + 1);
        row_by_rank.push(0);
        for run in self.key_row_pairs.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
            if let [only] = run {
                self.ranks[get_row(*only)] = row_by_rank.len() as u32;
                row_by_rank.push(*only as u32);
                continue;
            }
            run.sort_unstable_by_key(|&pair| keys[get_row(pair)]);
            for tied_pairs in run.chunk_by(|&a, &b| keys[get_row(a)] == keys[get_row(b)]) {
                tied_pairs
                    .iter()
                    .for_each(|&pair| self.ranks[get_row(pair)] = row_by_rank.len() as u32);
                row_by_rank.push(tied_pairs[0] as u32);
            }
        }
        let ranks = FeatureRanks::new(self.ranks.iter().copied(), row_by_rank.len() as u32 - 1);
        let mut unique_keys: Vec<OrderedKey> =
            row_by_rank.iter().map(|&row| keys[row as usize]).collect();
        unique_keys[MISSING_RANK as usize] = MISSING_KEY;
        Ok((ranks, UniqueValues::Keys(unique_keys)))
    }
}
