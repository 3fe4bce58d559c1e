//! The nonzero values of sparse features within one node, collected for `NodeRanks` in time
//! proportional to the number of nonzeros.

use super::candidate::{MissingDirection, SplitCandidate};
use super::rank_range::RankRange;
use crate::data::{MISSING_RANK, NodeRows, RowSet, SparseRanks, sort_by_high_half};
use crate::simd::{ensure_len, prefetch};

/// A nonzero value: its rank and its row's position in the node.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct Nonzero {
    pub position: u32,
    pub rank: i32,
}

/// The values of one sparse feature in one node.
#[derive(Clone, Copy)]
pub struct FeatureNonzeros<'a> {
    /// In ascending order of rank.
    pub nonzeros: &'a [Nonzero],
    pub zero_rank: i32,
    pub zero_count: usize,
}

impl FeatureNonzeros<'_> {
    /// Yields the row positions of the child of `candidate` that does not contain the zeros.
    pub(super) fn iter_nonzero_child(
        &self,
        candidate: SplitCandidate,
    ) -> impl Iterator<Item = u32> {
        let zeros_go_left = self.zero_rank <= candidate.rank;
        let goes_left = move |rank| {
            if rank == MISSING_RANK {
                candidate.missing_direction == MissingDirection::Left
            } else {
                rank <= candidate.rank
            }
        };
        self.nonzeros
            .iter()
            .filter(move |nonzero| goes_left(nonzero.rank) != zeros_go_left)
            .map(|nonzero| nonzero.position)
    }

    #[inline]
    pub(super) fn rank_range(&self) -> RankRange {
        let (min_rank, max_rank) = if self.zero_count > 0 {
            (self.zero_rank, self.zero_rank)
        } else {
            (i32::MAX, MISSING_RANK)
        };
        let (Some(first), Some(last)) = (self.nonzeros.first(), self.nonzeros.last()) else {
            return RankRange { min_rank, max_rank, has_missing: false };
        };
        let first_non_missing = self.nonzeros.iter().find(|nonzero| nonzero.rank != MISSING_RANK);
        RankRange {
            min_rank: first_non_missing.map_or(min_rank, |nonzero| nonzero.rank.min(min_rank)),
            max_rank: last.rank.max(max_rank),
            has_missing: first.rank == MISSING_RANK,
        }
    }
}

/// The nonzeros of each sampled feature in one node.
#[derive(Default)]
pub struct NonzeroCollector {
    nonzeros: Vec<Nonzero>,
    /// The nonzeros of candidate `i` are `nonzeros[offsets[i]..offsets[i + 1]]`.
    offsets: Vec<usize>,
    /// By row: `first_stamp` plus its position in the node. Rows of earlier nodes have smaller
    /// stamps, so the array needs no clearing.
    row_stamps: Vec<u32>,
    first_stamp: u32,
    /// By feature: its candidate index plus 1 during `collect_by_row`, otherwise 0.
    candidate_by_feature: Vec<u32>,
    /// Nonzeros as `((candidate_index + 1) << rank_bits | rank) << 32 | position`.
    packed_nonzeros: Vec<u64>,
    scratch: Vec<u64>,
}

impl NonzeroCollector {
    #[inline(always)]
    pub fn get(&self, candidate_index: usize) -> &[Nonzero] {
        &self.nonzeros[self.offsets[candidate_index]..self.offsets[candidate_index + 1]]
    }

    /// Collects by feature (CSC) or by row (CSR), whichever reads fewer nonzeros.
    pub fn collect_nonzeros(
        &mut self,
        sparse_ranks: &SparseRanks,
        n_rows: usize,
        rows: &NodeRows,
        sampled_features: &[u32],
    ) {
        let mut column_nonzero_count = 0;
        for &feature in sampled_features {
            let nonzeros = sparse_ranks.by_feature.get(feature as usize);
            nonzeros.iter().step_by(8).take(8).for_each(|nonzero| prefetch(nonzero));
            column_nonzero_count += nonzeros.len();
        }
        self.offsets.clear();
        self.offsets.resize(sampled_features.len() + 1, 0);
        let key_bits = sampled_features.len().ilog2() + 1 + sparse_ranks.rank_bits;
        if key_bits <= u32::BITS
            && rows.len() * (2 + sparse_ranks.by_row.n_items() / n_rows) < column_nonzero_count / 2
        {
            self.collect_by_row(sparse_ranks, rows.rows(), sampled_features, key_bits);
        } else if column_nonzero_count > 0 {
            ensure_len(&mut self.nonzeros, column_nonzero_count);
            self.collect_by_feature(sparse_ranks, n_rows, rows.rows(), sampled_features);
        }
    }

    fn collect_by_row(
        &mut self,
        sparse_ranks: &SparseRanks,
        rows: &[i32],
        sampled_features: &[u32],
        key_bits: u32,
    ) {
        let candidate_by_feature =
            ensure_len(&mut self.candidate_by_feature, sparse_ranks.zero_ranks.len());
        sampled_features.iter().zip(1..).for_each(|(&feature, candidate_number)| {
            candidate_by_feature[feature as usize] = candidate_number
        });
        let mut n_found = 0;
        for (&row, position) in rows.iter().zip(0..) {
            let nonzeros = sparse_ranks.by_row.get(row as usize);
            let packed = ensure_len(&mut self.packed_nonzeros, n_found + nonzeros.len());
            for &(rank, feature) in nonzeros {
                let candidate_number = candidate_by_feature[feature as usize];
                packed[n_found] =
                    u64::from(candidate_number << sparse_ranks.rank_bits | rank as u32) << 32
                        | position;
                n_found += usize::from(candidate_number != 0);
            }
        }
        sampled_features.iter().for_each(|&feature| candidate_by_feature[feature as usize] = 0);
        self.packed_nonzeros.truncate(n_found);
        sort_by_high_half(&mut self.packed_nonzeros, key_bits, &mut self.scratch);
        let nonzeros = ensure_len(&mut self.nonzeros, n_found).iter_mut();
        for ((nonzero, &packed), end) in nonzeros.zip(&self.packed_nonzeros).zip(1..) {
            let (key, rank_mask) = ((packed >> 32) as u32, (1 << sparse_ranks.rank_bits) - 1);
            *nonzero = Nonzero { position: packed as u32, rank: (key & rank_mask) as i32 };
            self.offsets[(key >> sparse_ranks.rank_bits) as usize] = end;
        }
        // A feature without nonzeros ends where the previous one does.
        let mut last_end = 0;
        for end in &mut self.offsets {
            last_end = last_end.max(*end);
            *end = last_end;
        }
    }

    fn collect_by_feature(
        &mut self,
        sparse_ranks: &SparseRanks,
        n_rows: usize,
        rows: &[i32],
        sampled_features: &[u32],
    ) {
        let len = rows.len() as u32;
        if self.first_stamp == 0 || self.first_stamp > u32::MAX - len {
            self.first_stamp = 1;
            self.row_stamps.fill(0);
        }
        let stamps = ensure_len(&mut self.row_stamps, n_rows);
        let first_stamp = self.first_stamp;
        self.first_stamp += len;
        rows.iter().zip(first_stamp..).for_each(|(&row, stamp)| stamps[row as usize] = stamp);
        let (nonzeros, mut kept_count) = (&mut self.nonzeros[..], 0);
        for (end, &feature) in self.offsets[1..].iter_mut().zip(sampled_features) {
            for &(rank, row) in sparse_ranks.by_feature.get(feature as usize) {
                let position = stamps[row as usize].wrapping_sub(first_stamp);
                nonzeros[kept_count] = Nonzero { rank, position };
                kept_count += usize::from(position < len);
            }
            *end = kept_count;
        }
    }
}

/// The sparse features that have a nonzero in a small node. All other sparse features are constant.
pub struct NonzeroFeatureFilter<'a> {
    sparse_ranks: &'a SparseRanks,
    /// A one-hash Bloom filter: feature indices modulo `BIT_COUNT`.
    feature_bits: RowSet,
}

impl<'a> NonzeroFeatureFilter<'a> {
    const BIT_COUNT: usize = 1 << 15;

    pub fn new(sparse_ranks: &'a SparseRanks, rows: &NodeRows) -> Self {
        let nonzeros = rows.rows().iter().flat_map(|&row| sparse_ranks.by_row.get(row as usize));
        let feature_bits = RowSet::from_rows(
            Self::BIT_COUNT,
            nonzeros.map(|&(_, feature)| feature % Self::BIT_COUNT as u32),
        );
        Self { sparse_ranks, feature_bits }
    }

    #[inline]
    pub fn is_known_constant(&self, feature: u32) -> bool {
        !self.feature_bits.contains(feature as usize % Self::BIT_COUNT)
            && self.sparse_ranks.zero_ranks[feature as usize] != MISSING_RANK
    }
}
