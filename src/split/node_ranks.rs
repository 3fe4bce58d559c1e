//! The ranks of the sampled features for one node's rows, unpacked on demand into contiguous
//! arrays. Every split search kernel reads its feature values through [`NodeRanks`].

use fearless_simd::{Simd, prelude::*};

use super::categorical::CategorySorter;
use super::node_nonzeros::{FeatureNonzeros, NonzeroCollector};
use super::rank_range::{RankRange, RankRangeAccumulator};
use crate::data::{KeyEncoding, MISSING_RANK, NodeRows, RankedMatrix};
use crate::model::CategoryOrders;
use crate::simd::{AlignedBuffer, LANES, ensure_len, load_vector, pad_to_lanes};

/// The number of gathered ranks that are retained for reuse, limited to fit the CPU cache.
const MAX_GATHERED_RANKS: usize = 1 << 19;
/// The same limit when a node has cached ranks: unpacking them again is faster than an L1 miss.
const MAX_UNPACKED_RANKS: usize = 1 << 12;

/// The ranked matrix as one tree reads it, with categories mapped to their ranks in the tree's
/// order.
pub struct TreeRanks<'a> {
    pub ranked_matrix: &'a RankedMatrix<'a>,
    /// Present if categories are ordered per node.
    category_sorter: Option<CategorySorter<'a>>,
    /// By feature, the rank of each category if the tree reorders them. Empty if it reorders none.
    category_ranks: Vec<Option<&'a [u32]>>,
}

impl<'a> TreeRanks<'a> {
    pub fn new(
        ranked_matrix: &'a RankedMatrix,
        orders: &'a CategoryOrders,
        category_sorter: Option<CategorySorter<'a>>,
    ) -> Self {
        let mut category_ranks = Vec::new();
        for (feature, table) in orders.iter_tables() {
            if table.iter().zip(0..).any(|(&rank, key)| rank != 0 && rank != key) {
                category_ranks.resize(ranked_matrix.key_encodings.len(), None);
                category_ranks[feature] = Some(table);
            }
        }
        Self { ranked_matrix, category_sorter, category_ranks }
    }

    #[inline(always)]
    pub fn sorts_categories_per_node(&self, feature: usize) -> bool {
        self.category_sorter.is_some()
            && matches!(self.ranked_matrix.key_encodings[feature], KeyEncoding::Categorical { .. })
    }

    /// Returns the rank of each category of `feature`, if the tree reorders them.
    #[inline(always)]
    pub fn get_category_ranks(&self, feature: usize) -> Option<&'a [u32]> {
        *self.category_ranks.get(feature)?
    }

    /// Copies the packed ranks of all features into `rows`, so that they are partitioned with them.
    pub fn cache_ranks(&self, rows: &mut NodeRows) {
        rows.cache_ranks(&self.ranked_matrix.packed_ranks);
        for (field, category_ranks) in
            self.ranked_matrix.packed_ranks.fields.iter().zip(&self.category_ranks)
        {
            let Some(category_ranks) = category_ranks else { continue };
            for word in rows.cached_words_mut(field.word_index) {
                let category = field.extract_rank(*word);
                *word ^= (category ^ category_ranks[category as usize] as i32) << field.shift;
            }
        }
    }

    /// Converts, in place, the gathered packed words that contain `feature` to its ranks.
    #[inline(always)]
    pub(crate) fn unpack_ranks<S: Simd>(
        &self,
        simd: S,
        feature: usize,
        words: &mut [i32],
        len: usize,
    ) {
        let field = self.ranked_matrix.packed_ranks.fields[feature];
        if let Some(category_ranks) = self.get_category_ranks(feature) {
            return words[..len].iter_mut().for_each(|word| {
                *word = category_ranks[field.extract_rank(*word) as usize] as i32
            });
        }
        for words in words.as_chunks_mut::<LANES>().0 {
            field.extract_ranks(load_vector(simd, words, 0)).store_slice(words);
        }
    }
}

/// The scratch buffers of [`NodeRanks`].
#[derive(Default)]
pub struct RankBuffers {
    ranks: AlignedBuffer<i32>,
    /// The candidate index held in each slot of `ranks`, a direct-mapped cache whose number of
    /// slots is a power of two.
    candidate_by_slot: Vec<usize>,
    /// All zeros; scratch space for [`CategorySorter::rank_categories`].
    category_slots: Vec<u32>,
    nonzeros: NonzeroCollector,
}

/// The sampled features of one node. A *candidate index* is an index into `sampled_features`.
pub struct NodeRanks<'a> {
    pub rows: &'a NodeRows,
    sampled_features: &'a [u32],
    pub tree_ranks: &'a TreeRanks<'a>,
    buffers: &'a mut RankBuffers,
    /// Whether every feature's ranks can be extracted directly from the node's cached words.
    reads_cached_ranks: bool,
}

impl<'a> NodeRanks<'a> {
    #[inline]
    pub fn new(
        rows: &'a NodeRows,
        sampled_features: &'a [u32],
        tree_ranks: &'a TreeRanks,
        buffers: &'a mut RankBuffers,
    ) -> Self {
        let sparse_ranks = tree_ranks.ranked_matrix.sparse_ranks.as_ref().filter(|ranks| {
            sampled_features.iter().any(|&index| ranks.zero_ranks[index as usize] != MISSING_RANK)
        });
        let (stride, reads_cached_ranks) = (
            pad_to_lanes(rows.len()),
            rows.has_cached_ranks()
                && tree_ranks.category_sorter.is_none()
                && sparse_ranks.is_none(),
        );
        let capacity = if reads_cached_ranks { MAX_UNPACKED_RANKS } else { MAX_GATHERED_RANKS };
        let mut slot_count =
            sampled_features.len().next_power_of_two().min((capacity >> stride.ilog2()).max(1));
        if let Some(sparse_ranks) = sparse_ranks {
            buffers.nonzeros.collect_nonzeros(
                sparse_ranks,
                tree_ranks.ranked_matrix.matrix.n_rows(),
                rows,
                sampled_features,
            );
            slot_count = 1;
        }
        buffers.ranks.ensure_len(slot_count * stride);
        buffers.candidate_by_slot.clear();
        buffers.candidate_by_slot.resize(slot_count, usize::MAX);
        Self { rows, sampled_features, tree_ranks, buffers, reads_cached_ranks }
    }

    #[inline(always)]
    pub fn n_sampled_features(&self) -> usize {
        self.sampled_features.len()
    }

    #[inline(always)]
    pub fn get_feature(&self, candidate_index: usize) -> usize {
        self.sampled_features[candidate_index] as usize
    }

    /// Returns the feature's nonzeros, or `None` if it is stored densely.
    #[inline(always)]
    pub(super) fn get_nonzeros(&self, candidate_index: usize) -> Option<FeatureNonzeros<'_>> {
        let zero_rank = self.tree_ranks.ranked_matrix.sparse_ranks.as_ref()?.zero_ranks
            [self.get_feature(candidate_index)];
        if zero_rank == MISSING_RANK {
            return None;
        }
        let nonzeros = self.buffers.nonzeros.get(candidate_index);
        Some(FeatureNonzeros { nonzeros, zero_rank, zero_count: self.rows.len() - nonzeros.len() })
    }

    /// Returns the number of features whose ranks can be held at once.
    #[inline(always)]
    fn n_slots(&self) -> usize {
        self.buffers.candidate_by_slot.len()
    }

    #[inline(always)]
    pub(super) fn compute_rank_range<S: Simd>(
        &mut self,
        simd: S,
        candidate_index: usize,
    ) -> RankRange {
        let len = self.rows.len();
        if self.reads_cached_ranks {
            return self.unpack_cached_ranks(simd, candidate_index).into_range();
        }
        match self.get_nonzeros(candidate_index) {
            Some(nonzeros) => nonzeros.rank_range(),
            None => RankRange::from_ranks(simd, self.get_ranks(simd, candidate_index), len),
        }
    }

    /// Unpacks a feature from the node's cached words into its slot.
    #[inline(always)]
    fn unpack_cached_ranks<S: Simd>(
        &mut self,
        simd: S,
        candidate_index: usize,
    ) -> RankRangeAccumulator<S> {
        let (field, slot) = (
            self.tree_ranks.ranked_matrix.packed_ranks.fields[self.get_feature(candidate_index)],
            candidate_index & (self.n_slots() - 1),
        );
        self.buffers.candidate_by_slot[slot] = candidate_index;
        let words = self.rows.cached_words(field.word_index);
        let out = &mut self.buffers.ranks[slot * words.len()..][..words.len()];
        let mut vectors =
            out.as_chunks_mut::<LANES>().0.iter_mut().zip(words.as_chunks::<LANES>().0);
        let (out, words) = vectors.next_back().expect("a node has rows");
        let ranks = field.extract_ranks(load_vector(simd, words, 0));
        ranks.store_slice(out);
        let mut accumulator = RankRangeAccumulator::from_last_vector(ranks, self.rows.len());
        for (out, words) in vectors {
            let ranks = field.extract_ranks(load_vector(simd, words, 0));
            ranks.store_slice(out);
            accumulator.add_ranks(ranks);
        }
        accumulator
    }

    /// Returns the feature's ranks by row position, padded with arbitrary values.
    #[inline(always)]
    pub fn get_ranks<S: Simd>(&mut self, simd: S, candidate_index: usize) -> &[i32] {
        let (stride, slot) =
            (pad_to_lanes(self.rows.len()), candidate_index & (self.n_slots() - 1));
        if self.buffers.candidate_by_slot[slot] != candidate_index {
            if self.rows.has_cached_ranks() {
                self.unpack_cached_ranks(simd, candidate_index);
            }
            if !self.reads_cached_ranks {
                simd.vectorize(
                    #[inline(always)]
                    || self.gather_ranks(simd, candidate_index, slot),
                );
            }
        }
        &self.buffers.ranks[slot * stride..][..stride]
    }

    /// Fills `slot` with a feature whose ranks are not cached, or whose categories the node
    /// reorders.
    #[inline(always)]
    fn gather_ranks<S: Simd>(&mut self, simd: S, candidate_index: usize, slot: usize) {
        let (stride, feature) = (pad_to_lanes(self.rows.len()), self.get_feature(candidate_index));
        let (field, out) = (
            self.tree_ranks.ranked_matrix.packed_ranks.fields[feature],
            &mut self.buffers.ranks[slot * stride..][..stride],
        );
        self.buffers.candidate_by_slot[slot] = candidate_index;
        if let Some(sparse_ranks) = self
            .tree_ranks
            .ranked_matrix
            .sparse_ranks
            .as_ref()
            .filter(|sparse_ranks| sparse_ranks.zero_ranks[feature] != MISSING_RANK)
        {
            out.fill(sparse_ranks.zero_ranks[feature]);
            self.buffers
                .nonzeros
                .get(candidate_index)
                .iter()
                .for_each(|nonzero| out[nonzero.position as usize] = nonzero.rank);
        } else if !self.rows.has_cached_ranks() {
            self.tree_ranks.ranked_matrix.packed_ranks.gather_words(
                field.word_index,
                self.rows.rows(),
                out,
            );
            self.tree_ranks.unpack_ranks(simd, feature, out, self.rows.len());
        }
        if let Some(category_sorter) = &self.tree_ranks.category_sorter
            && let KeyEncoding::Categorical { n_categories } =
                self.tree_ranks.ranked_matrix.key_encodings[feature]
        {
            let slots = ensure_len(&mut self.buffers.category_slots, n_categories as usize + 1);
            category_sorter.rank_categories(self.rows, &mut out[..self.rows.len()], slots);
        }
    }
}
