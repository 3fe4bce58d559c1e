//! The split search within a [`SmallSubtree`]. Each row's rank is scored as a threshold against all
//! rows in `f32`, several features at a time. If more than one partition is within the rounding
//! margin of the best score, their exact costs decide.

mod random;
mod score;

use fearless_simd::{Simd, f32x16, i32x16, mask32x16, prelude::*};

use self::random::RandomThresholdSampler;
use self::score::score_candidates;
use super::statistics::{RowMask, SmallSubtree};
use crate::data::{MISSING_RANK, NodeRows};
use crate::simd::{AlignedBuffer, LANES, load_vector};
use crate::split::{
    BestSplit, FeatureSplit, MissingDirection, SplitCandidate, TIE_TOLERANCE, TreeRanks,
};

/// The maximum number of [`FeatureCandidates`] scored in one pass over the rows.
const FEATURES_PER_PASS: usize = 4;

/// The candidate splits of one sampled feature and one missing-value direction. Lane `i` is the
/// threshold at the rank of row `i`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct FeatureCandidates {
    ranks: [i32; LANES],
    scores: [f32; LANES],
    /// For each threshold, the rows that go left.
    left_masks: [i32; LANES],
    candidate_index: u32,
    missing_direction: MissingDirection,
}

/// The best split of a node of a small subtree.
pub struct SubtreeSplit {
    pub split: FeatureSplit,
    pub left_mask: RowMask,
    /// The lowest rank that goes right; `i32::MAX` if only missing values do.
    pub next_rank: i32,
}

/// A node of a small subtree, with the source of its feature ranks.
#[derive(Clone, Copy)]
pub struct SubtreeNode<'first_row> {
    pub subtree: &'first_row SmallSubtree,
    pub rows: &'first_row NodeRows,
    pub ranks: &'first_row TreeRanks<'first_row>,
    pub row_mask: RowMask,
    pub min_samples_leaf: usize,
}

impl SubtreeNode<'_> {
    /// Returns whether all candidate splits are valid and induce the same partition.
    #[inline(always)]
    fn has_one_partition(&self) -> bool {
        self.row_mask.count_ones() == 2 && self.subtree.required_row_masks.is_empty()
    }
}

#[derive(Default)]
pub struct SubtreeSplitFinder {
    gathered_ranks: AlignedBuffer<[i32; LANES]>,
    candidates: AlignedBuffer<FeatureCandidates>,
    constant_features: AlignedBuffer<usize>,
    n_constant: usize,
    random_thresholds: RandomThresholdSampler,
}

impl SubtreeSplitFinder {
    /// Returns the ascending candidate indices of the features that the last search found constant.
    #[inline(always)]
    pub fn constant_features(&self) -> &[usize] {
        &self.constant_features[..self.n_constant]
    }

    #[inline(always)]
    pub fn find_best_split<S: Simd>(
        &mut self,
        simd: S,
        node: SubtreeNode,
        sampled_features: &[u32],
    ) -> Option<SubtreeSplit> {
        let n_vectors = self.collect_candidates(simd, node, sampled_features);
        if n_vectors == 0 {
            return None;
        }
        let (vector_index, lane) = if node.has_one_partition() {
            let ranks = &self.candidates[0].ranks;
            let (first_row, second_row) =
                (node.row_mask.trailing_zeros() as usize % LANES, node.row_mask.ilog2() as usize);
            (0, if ranks[first_row] < ranks[second_row] { first_row } else { second_row })
        } else {
            let min_score =
                score_candidates::<S, false>(simd, node, &mut self.candidates, n_vectors)?;
            self.select_best_candidate(simd, node, n_vectors, min_score)
        };
        let feature_candidates = &self.candidates[vector_index];
        let (ranks, rank) =
            (i32x16::from_slice(simd, &feature_candidates.ranks), feature_candidates.ranks[lane]);
        let left = ranks.simd_le(rank).to_bitmask() as RowMask & node.row_mask;
        let right = mask32x16::from_bitmask(simd, (node.row_mask & !left).into());
        let next_rank = right.select(ranks, i32x16::splat(simd, i32::MAX)).reduce_min();
        Some(SubtreeSplit { split: feature_candidates.get_split(lane), left_mask: left, next_rank })
    }

    /// Fills one [`FeatureCandidates`] per non-constant feature and missing-value direction, and
    /// returns their number.
    #[inline(always)]
    fn collect_candidates<S: Simd>(
        &mut self,
        simd: S,
        node: SubtreeNode,
        sampled_features: &[u32],
    ) -> usize {
        let SubtreeNode { rows, ranks, row_mask, .. } = node;
        let (fields, sample_row) =
            (&ranks.ranked_matrix.packed_ranks.fields[..], row_mask.ilog2() as usize);
        let mut collector = CandidateCollector {
            candidates: self.candidates.ensure_len(2 * sampled_features.len() + FEATURES_PER_PASS),
            constant_features: self.constant_features.ensure_len(sampled_features.len()),
            n_candidates: 0,
            n_constant: 0,
            row_mask: mask32x16::from_bitmask(simd, row_mask.into()),
        };
        if rows.has_cached_ranks() {
            let (words, stride) = rows.all_cached_words();
            for (candidate_index, &feature) in sampled_features.iter().enumerate() {
                let field = fields[feature as usize];
                let words = &words[field.word_index as usize * stride..][..LANES];
                collector.add_feature(
                    candidate_index,
                    field.extract_ranks(load_vector(simd, words, 0)),
                    field.extract_rank(words[sample_row]),
                );
            }
        } else {
            // Unused lanes repeat a row of the node, so that each gather has a fixed length.
            let (rows, gathered) =
                (rows.padded_rows(), self.gathered_ranks.ensure_len(sampled_features.len()));
            let rows = collector
                .row_mask
                .select(load_vector(simd, rows, 0), i32x16::splat(simd, rows[sample_row]));
            for (&feature, out) in sampled_features.iter().zip(gathered.iter_mut()) {
                ranks.ranked_matrix.packed_ranks.gather_words(
                    fields[feature as usize].word_index,
                    rows.as_array(),
                    out,
                );
            }
            for (candidate_index, (&feature, words)) in
                sampled_features.iter().zip(gathered).enumerate()
            {
                ranks.unpack_ranks(simd, feature as usize, words, LANES);
                collector.add_feature(
                    candidate_index,
                    load_vector(simd, words, 0),
                    words[sample_row],
                );
            }
        }
        self.n_constant = collector.n_constant;
        collector.n_candidates
    }

    /// Returns the vector index and lane of the best split among those that reach `min_score`.
    #[inline(always)]
    fn select_best_candidate<S: Simd>(
        &self,
        simd: S,
        node: SubtreeNode,
        n_vectors: usize,
        min_score: f32,
    ) -> (usize, usize) {
        let candidates = &self.candidates[..n_vectors];
        let mut first = 0;
        for (index, feature_candidates) in candidates.iter().enumerate().rev() {
            first = std::hint::select_unpredictable(
                feature_candidates.mask_above_bound(simd, min_score).any_true(),
                index,
                first,
            );
        }
        let lane = candidates[first].mask_above_bound(simd, min_score).to_bitmask().trailing_zeros()
            as usize
            % LANES;
        let left = candidates[first].left_masks[lane];
        let right = left ^ i32::from(node.row_mask);
        let mut competitors = mask32x16::splat(simd, false);
        for feature_candidates in candidates {
            let left_masks = feature_candidates.load_left_masks(simd);
            competitors |= feature_candidates.mask_above_bound(simd, min_score)
                & left_masks.simd_ne(left)
                & left_masks.simd_ne(right);
        }
        if !competitors.any_true() {
            return (first, lane);
        }
        let SubtreeNode { subtree, row_mask, .. } = node;
        let weighted_impurity = subtree.compute_weighted_impurity(simd, row_mask);
        let mut best = BestSplit::new(TIE_TOLERANCE * weighted_impurity);
        let mut best_location = (first, lane);
        for (index, feature_candidates) in candidates.iter().enumerate().skip(first) {
            let mut lanes = feature_candidates.mask_above_bound(simd, min_score).to_bitmask();
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize % LANES;
                let left = feature_candidates.left_masks[lane];
                lanes &= feature_candidates.load_left_masks(simd).simd_ne(left).to_bitmask();
                let cost =
                    subtree.compute_split_cost(simd, row_mask, weighted_impurity, left as RowMask);
                if best.update_if_better(cost, feature_candidates.get_split(lane)) {
                    best_location = (index, lane);
                }
            }
        }
        best_location
    }
}

/// Appends each sampled feature to `candidates` or `constant_features`, without branching on which.
struct CandidateCollector<'first_row, S: Simd> {
    candidates: &'first_row mut [FeatureCandidates],
    constant_features: &'first_row mut [usize],
    n_candidates: usize,
    n_constant: usize,
    row_mask: mask32x16<S>,
}

impl<S: Simd> CandidateCollector<'_, S> {
    /// `sample_rank` is the rank of any row of the node.
    #[inline(always)]
    fn add_feature(&mut self, candidate_index: usize, ranks: i32x16<S>, sample_rank: i32) {
        let varies = (ranks.simd_ne(sample_rank) & self.row_mask).any_true();
        self.constant_features[self.n_constant] = candidate_index;
        self.n_constant += usize::from(!varies);
        let mut missing_direction = MissingDirection::Absent;
        if (ranks.simd_eq(MISSING_RANK) & self.row_mask).any_true() {
            self.candidates[self.n_candidates].set_feature(
                MissingDirection::Right.remap_missing_ranks(ranks),
                candidate_index,
                MissingDirection::Right,
            );
            self.n_candidates += usize::from(varies);
            missing_direction = MissingDirection::Left;
        }
        self.candidates[self.n_candidates].set_feature(ranks, candidate_index, missing_direction);
        self.n_candidates += usize::from(varies);
    }
}

impl FeatureCandidates {
    #[inline(always)]
    fn set_feature<S: Simd>(
        &mut self,
        ranks: i32x16<S>,
        candidate_index: usize,
        missing_direction: MissingDirection,
    ) {
        (self.ranks, self.candidate_index, self.missing_direction) =
            (ranks.to_array(), candidate_index as u32, missing_direction);
    }

    #[inline(always)]
    fn load_left_masks<S: Simd>(&self, simd: S) -> i32x16<S> {
        load_vector(simd, &self.left_masks, 0)
    }

    /// Returns the lanes whose split sends `row` right.
    #[inline(always)]
    fn goes_right<S: Simd, const HAS_LEFT_MASKS: bool>(&self, simd: S, row: usize) -> mask32x16<S> {
        match HAS_LEFT_MASKS {
            true => (self.load_left_masks(simd) & 1 << row).simd_eq(0),
            false => load_vector(simd, &self.ranks, 0).simd_lt(self.ranks[row]),
        }
    }

    #[inline(always)]
    fn mask_above_bound<S: Simd>(&self, simd: S, min_score: f32) -> mask32x16<S> {
        f32x16::from_slice(simd, &self.scores).simd_ge(min_score)
    }

    #[inline(always)]
    fn get_split(&self, lane: usize) -> FeatureSplit {
        FeatureSplit {
            candidate_index: self.candidate_index as usize,
            candidate: SplitCandidate {
                rank: self.ranks[lane],
                missing_direction: self.missing_direction,
            },
        }
    }
}
