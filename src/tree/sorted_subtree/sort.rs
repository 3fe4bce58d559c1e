//! Sorts a node's rows by several features at once, one feature per SIMD lane.
//!
//! A *sort key* has a rank in its high bits and a [`RowId`] in its low byte. A sorting network
//! compares whole vectors of keys, so it needs no shuffle and no data-dependent branch.

use std::sync::LazyLock;

use fearless_simd::{Simd, prelude::*};

use super::{MAX_SUBTREE_ROWS, RowId};
use crate::data::RankField;

/// The number of features whose keys are interleaved in memory.
pub const GROUP_LANES: usize = 8;
/// The network merges sorted blocks of this many keys, which fit in registers.
pub const BLOCK_LEN: usize = 4;
pub const MAX_RANK_BITS: u32 = u32::BITS - RowId::BITS;

/// The keys at one sorted position, by lane.
pub type KeyRow = [u32; GROUP_LANES];

/// By number of blocks, the pairs of blocks to merge.
static MERGE_NETWORKS: LazyLock<Vec<Vec<[u8; 2]>>> =
    LazyLock::new(|| (0..=MAX_SUBTREE_ROWS / BLOCK_LEN).map(build_merge_network).collect());

/// Batcher's merge exchange: Algorithm 5.2.2M in Knuth's *The Art of Computer Programming*.
fn build_merge_network(block_count: usize) -> Vec<[u8; 2]> {
    let iter_powers = || (0..block_count.next_power_of_two().ilog2()).rev().map(|bit| 1 << bit);
    let mut pairs = Vec::new();
    for bit in iter_powers() {
        let later_passes =
            iter_powers().filter(|&power| power > bit).map(|power| (power - bit, bit));
        for (distance, selected) in [(bit, 0)].into_iter().chain(later_passes) {
            let firsts = (0..block_count - distance).filter(|first| first & bit == selected);
            pairs.extend(firsts.map(|first| [first as u8, (first + distance) as u8]));
        }
    }
    pairs
}

/// One feature's packed words by [`RowId`], and its bit field in them.
pub type FeatureColumn<'a> = (&'a [i32; MAX_SUBTREE_ROWS], RankField);

/// Writes the sorted keys of `rows` to `N` lanes of `keys` from `first_lane`. `keys` is padded to
/// whole blocks. With `missing_last`, ranks are decremented, which wraps missing values around.
#[inline(always)]
pub fn sort_rows<S: Simd, V: SimdInt<S, Element = u32>, const N: usize>(
    simd: S,
    columns: [FeatureColumn; N],
    missing_last: bool,
    rows: &[RowId],
    (keys, first_lane): (&mut [KeyRow], usize),
) {
    let lanes = first_lane.min(GROUP_LANES - N)..first_lane.min(GROUP_LANES - N) + N;
    let (mut multipliers, mut units) = ([0; N], [0; N]);
    for (lane, (_, field)) in columns.iter().enumerate() {
        units[lane] = 1u32.wrapping_shl(field.mask.leading_zeros());
        multipliers[lane] = units[lane] >> field.shift;
    }
    // A multiplication moves each field to the high bits, since SSE has no per-lane shift.
    let (multipliers, units) = (V::from_slice(simd, &multipliers), V::from_slice(simd, &units));
    let (masks, decrements) = (!(units - 1), if missing_last { units } else { V::splat(simd, 0) });
    let blocks = keys.as_chunks_mut::<BLOCK_LEN>().0;
    for (index, block) in blocks.iter_mut().enumerate() {
        let mut vectors = [masks; BLOCK_LEN];
        for (offset, vector) in vectors.iter_mut().enumerate() {
            let position = index * BLOCK_LEN + offset;
            let row = rows[position.min(rows.len() - 1)];
            let mut words = [0; N];
            for (word, (column, _)) in words.iter_mut().zip(&columns) {
                *word = column[usize::from(row)] as u32;
            }
            // Padding has all bits set, so it sorts last.
            let low_bits = u32::from(row) | u32::from(position >= rows.len()).wrapping_neg();
            *vector =
                (((V::from_slice(simd, &words) * multipliers) & masks) - decrements) | low_bits;
        }
        apply_network(&mut vectors, [[0, 1], [2, 3], [0, 2], [1, 3], [1, 2]]);
        for (vector, out) in vectors.iter().zip(block) {
            vector.store_slice(&mut out[lanes.clone()]);
        }
    }
    for &[first, second] in &MERGE_NETWORKS[blocks.len()] {
        let indices = [usize::from(first), usize::from(second)];
        let mut vectors = [masks; 2 * BLOCK_LEN];
        for (index, vector) in vectors.iter_mut().enumerate() {
            let row = &blocks[indices[index / BLOCK_LEN]][index % BLOCK_LEN];
            *vector = V::from_slice(simd, &row[lanes.clone()]);
        }
        apply_network(
            &mut vectors,
            [[0, 4], [1, 5], [2, 6], [3, 7], [2, 4], [3, 5], [1, 2], [3, 4], [5, 6]],
        );
        for (index, vector) in vectors.iter().enumerate() {
            let row = &mut blocks[indices[index / BLOCK_LEN]][index % BLOCK_LEN];
            vector.store_slice(&mut row[lanes.clone()]);
        }
    }
}

#[inline(always)]
fn apply_network<S: Simd, V: SimdInt<S>, const N: usize>(
    vectors: &mut [V],
    pairs: [[usize; 2]; N],
) {
    for &[low, high] in &pairs {
        (vectors[low], vectors[high]) =
            (vectors[low].min(vectors[high]), vectors[low].max(vectors[high]));
    }
}

/// Returns the rank in a `key` of `field` from [`sort_rows`]. With `missing_last`, that of a missing
/// value is `i32::MAX`.
#[inline(always)]
pub fn extract_rank(key: u32, field: RankField, missing_last: bool) -> i32 {
    let rank = (key >> field.mask.leading_zeros()) as i32 + i32::from(missing_last);
    if rank > field.mask { i32::MAX } else { rank }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::{Rng, RngStream};

    #[test]
    fn merge_networks_sort_every_block_count() {
        let mut rng = Rng::new(0, RngStream::Bag, 0);
        for (block_count, pairs) in MERGE_NETWORKS.iter().enumerate() {
            for _ in 0..20 {
                let mut values: Vec<_> = (0..block_count).map(|_| rng.next_below(99)).collect();
                for &pair in pairs {
                    let [low, high] = pair.map(usize::from);
                    if values[low] > values[high] {
                        values.swap(low, high);
                    }
                }
                assert!(values.is_sorted(), "{block_count} blocks");
            }
        }
    }
}
