//! Removal of candidate splits that induce the same partition of a node's rows. Such candidates
//! tie, so only the first can win. Removing the others often makes the exact scan unnecessary.
//!
//! A dense feature's partition is compared as a bit set of rows, and a sparse feature's by its
//! nonzeros, so that the cost does not grow with the number of zeros.

use fearless_simd::{Simd, prelude::*};

use super::candidate::ThresholdRange;
use super::node_ranks::NodeRanks;
use crate::simd::{LANES, ensure_len, load_vector};

/// Beyond these numbers of partitions, the search for a duplicate costs more than a redundant scan.
const MAX_CACHED_PARTITIONS: usize = 32;
const MAX_CACHED_SIGNATURES: usize = 64;

#[derive(Default)]
pub(super) struct PartitionDeduplicator {
    /// One bit set per cached partition: the rows that are not in the same child as the first row.
    partitions: Vec<u64>,
    /// For each cached partition, the index of the range that represents it.
    range_indices: Vec<usize>,
}

impl PartitionDeduplicator {
    #[inline(always)]
    pub fn deduplicate_partitions<S: Simd>(
        &mut self,
        simd: S,
        ranks: &mut NodeRanks,
        ranges: &mut Vec<ThresholdRange>,
    ) {
        let len = ranks.rows.len();
        let (word_count, mut kept_count) = (len.div_ceil(64), 0);
        self.range_indices.clear();
        for index in 0..ranges.len() {
            let range = ranges[index];
            ranges[kept_count] = range;
            kept_count += 1;
            if range.first_rank != range.last_rank {
                continue;
            }
            let cached = self.range_indices.len() * word_count;
            let (cached, partition) =
                ensure_len(&mut self.partitions, cached + word_count).split_at_mut(cached);
            write_partition(
                simd,
                ranks.get_ranks(simd, range.candidate_index),
                len,
                &range,
                partition,
            );
            if let Some(duplicate_index) = cached
                .chunks(word_count)
                .position(|other| other[0] == partition[0] && other[1..] == partition[1..])
            {
                let kept_range = &mut ranges[self.range_indices[duplicate_index]];
                if (range.candidate_index, range.first_candidate())
                    < (kept_range.candidate_index, kept_range.first_candidate())
                {
                    *kept_range = range;
                }
                kept_count -= 1;
            } else if self.range_indices.len() < MAX_CACHED_PARTITIONS {
                self.range_indices.push(kept_count - 1);
            }
        }
        ranges.truncate(kept_count);
    }
}

#[inline(always)]
fn write_partition<S: Simd>(
    simd: S,
    ranks: &[i32],
    len: usize,
    range: &ThresholdRange,
    out: &mut [u64],
) {
    for (word, ranks) in out.iter_mut().zip(ranks.chunks(64)) {
        *word = 0;
        for start in (0..ranks.len()).step_by(LANES) {
            *word |=
                range.first_candidate().goes_left(load_vector(simd, ranks, start)).to_bitmask()
                    << start;
        }
    }
    let flip = (out[0] & 1).wrapping_neg();
    out.iter_mut().for_each(|word| *word ^= flip);
    out[out.len() - 1] &= u64::MAX >> (64 * out.len() - len);
}

#[derive(Default)]
pub(super) struct SparseDeduplicator {
    signatures: Vec<Vec<(u32, i32)>>,
}

impl SparseDeduplicator {
    /// Appends to `ranges` those `candidates` whose signature differs from all that precede them in
    /// tie-breaking order. `row_counts` has each row's count, for classification without weights.
    pub fn append_distinct(
        &mut self,
        candidates: &mut [ThresholdRange],
        ranks: &NodeRanks,
        row_counts: Option<&[i32]>,
        ranges: &mut Vec<ThresholdRange>,
    ) {
        candidates.sort_unstable_by_key(|range| (range.candidate_index, range.first_candidate()));
        let mut n_signatures = 0;
        for &range in &*candidates {
            if range.first_rank < range.last_rank {
                ranges.push(range);
                continue;
            }
            let (cached, signature) =
                ensure_len(&mut self.signatures, n_signatures + 1).split_at_mut(n_signatures);
            write_signature(range, ranks, row_counts, &mut signature[0]);
            if !cached.contains(&signature[0]) {
                ranges.push(range);
                n_signatures = MAX_CACHED_SIGNATURES.min(n_signatures + 1);
            }
        }
    }
}

/// Writes everything that a split's gain depends on: the row positions of the child without the
/// zeros or, given `row_counts`, that child's count of each class.
fn write_signature(
    range: ThresholdRange,
    ranks: &NodeRanks,
    row_counts: Option<&[i32]>,
    signature: &mut Vec<(u32, i32)>,
) {
    let find_class =
        |position| ranks.rows.class_runs.partition_point(|run| run.end <= position) as u32;
    let nonzeros = ranks.get_nonzeros(range.candidate_index).expect("the feature is sparse");
    signature.clear();
    signature.extend(nonzeros.iter_nonzero_child(range.first_candidate()).map(|position| {
        row_counts.map_or((position, 0), |counts| (find_class(position), counts[position as usize]))
    }));
    signature.sort_unstable();
    signature.dedup_by(|next, previous| {
        previous.1 += if next.0 == previous.0 { next.1 } else { 0 };
        next.0 == previous.0
    });
}
