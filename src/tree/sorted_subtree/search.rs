//! The split search in one node of a sorted subtree: sorts its rows by each sampled feature, scores
//! every threshold, and selects the best.
//!
//! Each *lane* is one ordering of the rows. The first lanes are the sampled features, with missing
//! values first. A feature with missing values gets a second lane, with those last.

use std::hint::select_unpredictable;

use fearless_simd::{Simd, f64x4, prelude::*, u32x4, u32x8};

use super::row_sums::RowSums;
use super::scan::{INVALID_SCORE, SCAN_LANES, ThresholdScorer};
use super::sort::{BLOCK_LEN, FeatureColumn, GROUP_LANES, KeyRow, extract_rank, sort_rows};
use super::{MAX_SUBTREE_ROWS, RowId};
use crate::data::{MISSING_RANK, RankField};
use crate::simd::{AlignedBuffer, iter_set_bits, mask_first_bits};
use crate::split::MissingDirection;
use crate::tree::partial_tree::{PendingThreshold, SplitRecord};

/// The cached rank words of the subtree's root.
#[derive(Clone, Copy)]
pub struct SubtreeRanks<'a> {
    pub words: &'a [i32],
    pub stride: usize,
    pub fields: &'a [RankField],
}

impl<'a> SubtreeRanks<'a> {
    #[inline(always)]
    fn get_column(self, feature: u32) -> FeatureColumn<'a> {
        let field = self.fields[feature as usize];
        let words = &self.words[field.word_index as usize * self.stride..];
        (words.first_chunk::<MAX_SUBTREE_ROWS>().expect("cached words are padded"), field)
    }

    #[inline(always)]
    fn is_constant(self, feature: u32, rows: &[RowId]) -> bool {
        let (words, field) = self.get_column(feature);
        let first = words[usize::from(rows[0])];
        rows.iter().all(|&row| field.extract_rank(words[usize::from(row)] ^ first) == 0)
    }

    /// Returns the columns of the first `N` of `features`. The last is repeated if there are fewer.
    #[inline(always)]
    fn get_columns<const N: usize>(self, features: &[u32]) -> [FeatureColumn<'a>; N] {
        let mut columns = [self.get_column(features[0]); N];
        for (lane, column) in columns.iter_mut().enumerate().skip(1) {
            *column = self.get_column(features[lane.min(features.len() - 1)]);
        }
        columns
    }
}

/// A node with at least two rows, which a successful search reorders so that left rows come first.
pub struct SortedNode<'a> {
    pub rows: &'a mut [RowId],
    /// The index of `rows` in the subtree's row order.
    pub start: usize,
    pub sums: RowSums,
    pub min_samples_leaf: usize,
}

#[derive(Default)]
pub struct SortedSplitFinder {
    /// For each group of lanes, the sorted keys, padded to whole blocks.
    keys: AlignedBuffer<KeyRow>,
    /// For each four lanes, the scores by position, and their maxima.
    scores: AlignedBuffer<[f64; SCAN_LANES]>,
    max_scores: AlignedBuffer<[f64; SCAN_LANES]>,
    /// The ascending candidate indices of the features that the last search found constant.
    pub constant_features: Vec<usize>,
    /// The other features with missing values, and their candidate indices.
    missing_features: Vec<u32>,
    missing_candidates: Vec<usize>,
}

impl SortedSplitFinder {
    /// Returns the best split among `features` and the number of rows that it sends left.
    #[inline(always)]
    pub fn find_split<S: Simd>(
        &mut self,
        simd: S,
        scorer: &mut ThresholdScorer,
        ranks: SubtreeRanks,
        node: &mut SortedNode,
        features: &[u32],
    ) -> Option<(SplitRecord, usize)> {
        self.constant_features.clear();
        if let Ok(pair) = <&mut [RowId; 2]>::try_from(&mut *node.rows) {
            return self.split_pair(ranks, pair, features).map(|record| (record, 1));
        }
        // Where many features are constant, most rounds sample a single one.
        if let &[feature] = features
            && ranks.is_constant(feature, node.rows)
        {
            self.constant_features.push(0);
            return None;
        }
        self.missing_features.clear();
        self.missing_candidates.clear();
        let stride = node.rows.len().next_multiple_of(BLOCK_LEN);
        let first_missing_lane = features.len().next_multiple_of(GROUP_LANES);
        self.keys.ensure_len(2 * first_missing_lane / GROUP_LANES * stride);
        self.scores.ensure_len(2 * first_missing_lane / SCAN_LANES * stride);
        self.max_scores.ensure_len(2 * first_missing_lane / SCAN_LANES);

        let tolerance = scorer.load_node(node);
        let (mut lane, mut best) = (0, f64x4::splat(simd, INVALID_SCORE));
        loop {
            let missing_last = lane >= features.len();
            let pending = if missing_last {
                lane = lane.max(first_missing_lane);
                self.missing_features.get(lane - first_missing_lane..).unwrap_or_default()
            } else {
                &features[lane..]
            };
            if pending.is_empty() {
                break;
            }
            let out = (&mut self.keys[lane / GROUP_LANES * stride..][..stride], lane % GROUP_LANES);
            let end = if S::u32s::LEN >= GROUP_LANES && pending.len() > SCAN_LANES {
                let columns = ranks.get_columns::<GROUP_LANES>(pending);
                sort_rows::<S, u32x8<S>, _>(simd, columns, missing_last, node.rows, out);
                lane + GROUP_LANES
            } else {
                let columns = ranks.get_columns::<SCAN_LANES>(pending);
                sort_rows::<S, u32x4<S>, _>(simd, columns, missing_last, node.rows, out);
                lane + SCAN_LANES
            };
            while lane < end {
                if !missing_last {
                    self.classify_features(simd, features, lane, node.rows.len());
                }
                let max_scores = scorer.score_thresholds(
                    simd,
                    (&self.keys[lane / GROUP_LANES * stride..][..node.rows.len()], lane),
                    node.min_samples_leaf,
                    &mut self.scores[lane / SCAN_LANES * stride..][..stride],
                );
                max_scores.store_slice(&mut self.max_scores[lane / SCAN_LANES]);
                best = best.max(max_scores);
                lane += SCAN_LANES;
            }
        }
        let best = best.reduce_max();
        (best > INVALID_SCORE).then_some(())?;
        Some(self.select_split(simd, ranks, node, features, best - tolerance))
    }

    /// Records which of the four sorted features from `first_lane` are constant or have missing
    /// values. Missing keys get the next rank, so that no threshold sends only them left.
    #[inline(always)]
    fn classify_features<S: Simd>(
        &mut self,
        simd: S,
        features: &[u32],
        first_lane: usize,
        len: usize,
    ) {
        let keys =
            &mut self.keys[first_lane / GROUP_LANES * len.next_multiple_of(BLOCK_LEN)..][..len];
        let half = first_lane / SCAN_LANES % 2;
        let first =
            u32x4::from_slice(simd, &keys[0].as_chunks::<SCAN_LANES>().0[half]) >> RowId::BITS;
        let last = u32x4::from_slice(simd, &keys[len - 1].as_chunks::<SCAN_LANES>().0[half])
            >> RowId::BITS;
        let used_lanes = u64::from(mask_first_bits(features.len() - first_lane));
        let constant_lanes = first.simd_eq(last).to_bitmask();
        for offset in iter_set_bits(constant_lanes & used_lanes) {
            self.constant_features.push(first_lane + offset);
        }
        for offset in
            iter_set_bits(first.simd_eq(MISSING_RANK as u32).to_bitmask() & !constant_lanes)
        {
            let lane = (first_lane + offset) % GROUP_LANES;
            let missing_count = keys.partition_point(|keys| keys[lane] >> RowId::BITS == 0);
            let rank_bits = keys[missing_count][lane] >> RowId::BITS << RowId::BITS;
            keys[..missing_count].iter_mut().for_each(|keys| keys[lane] |= rank_bits);
            if let Some(&feature) = features.get(first_lane + offset) {
                self.missing_features.push(feature);
                self.missing_candidates.push(first_lane + offset);
            }
        }
    }

    /// Returns the first split, in tie-breaking order, that reaches `min_score`.
    #[inline(always)]
    fn select_split<S: Simd>(
        &self,
        simd: S,
        ranks: SubtreeRanks,
        node: &mut SortedNode,
        features: &[u32],
        min_score: f64,
    ) -> (SplitRecord, usize) {
        let stride = node.rows.len().next_multiple_of(BLOCK_LEN);
        let get_keys = |lane: usize| &self.keys[lane / GROUP_LANES * stride..][..stride];
        let locate_split = |lane: usize, candidate_index: usize, direction: MissingDirection| {
            let scores = &self.scores[lane / SCAN_LANES * stride..][..stride];
            let position = scores.iter().position(|scores| scores[lane % SCAN_LANES] >= min_score);
            let position = position.expect("the lane's maximum reaches min_score");
            let field = ranks.fields[features[candidate_index] as usize];
            let get_rank = |keys: &KeyRow| {
                extract_rank(keys[lane % GROUP_LANES], field, direction == MissingDirection::Right)
            };
            let (rank, next_rank) =
                (get_rank(&get_keys(lane)[position]), get_rank(&get_keys(lane)[position + 1]));
            (candidate_index, rank, direction, next_rank, lane, position + 1)
        };
        let mut first_lane = usize::MAX;
        let max_scores = &self.max_scores[..features.len().div_ceil(SCAN_LANES)];
        for (index, max_scores) in max_scores.iter().enumerate().rev() {
            let lanes = f64x4::from_slice(simd, max_scores).simd_ge(min_score).to_bitmask();
            let lane = index * SCAN_LANES + lanes.trailing_zeros() as usize;
            first_lane = select_unpredictable(lanes != 0, lane, first_lane);
        }
        let mut best = (usize::MAX, 0, MissingDirection::Absent, 0, 0, 0);
        if first_lane != usize::MAX {
            best = locate_split(first_lane, first_lane, MissingDirection::Absent);
        }
        let missing_lanes = features.len().next_multiple_of(GROUP_LANES)..;
        for (&candidate_index, lane) in self.missing_candidates.iter().zip(missing_lanes) {
            if candidate_index == best.0 {
                best.2 = MissingDirection::Left;
            }
            if self.max_scores.as_flattened()[lane] >= min_score {
                best = best.min(locate_split(lane, candidate_index, MissingDirection::Right));
            }
        }
        let (candidate_index, rank, missing_direction, next_rank, lane, left_count) = best;
        for (row, keys) in node.rows.iter_mut().zip(get_keys(lane)) {
            *row = keys[lane % GROUP_LANES] as RowId;
        }
        (build_record(features[candidate_index], [rank, next_rank], missing_direction), left_count)
    }

    /// Every split of two rows is the same partition, so the first non-constant feature wins.
    #[inline(always)]
    fn split_pair(
        &mut self,
        ranks: SubtreeRanks,
        rows: &mut [RowId; 2],
        features: &[u32],
    ) -> Option<SplitRecord> {
        let mut best = None;
        for (candidate_index, &feature) in features.iter().enumerate() {
            let (words, field) = ranks.get_column(feature);
            let get_rank = |row: RowId| field.extract_rank(words[usize::from(row)]) as u32;
            // Missing values go right, so subtracting 1 orders them last.
            let (first, second) =
                (get_rank(rows[0]).wrapping_sub(1), get_rank(rows[1]).wrapping_sub(1));
            if first == second {
                self.constant_features.push(candidate_index);
            } else if best.is_none() {
                let is_swapped = usize::from(second < first);
                *rows = [rows[is_swapped], rows[1 - is_swapped]];
                let rank = first.min(second) as i32 + 1;
                best = Some(match first.max(second) {
                    u32::MAX => build_record(feature, [rank, i32::MAX], MissingDirection::Right),
                    upper => {
                        build_record(feature, [rank, upper as i32 + 1], MissingDirection::Absent)
                    }
                });
            }
        }
        best
    }
}

#[inline(always)]
fn build_record(
    feature: u32,
    [lower, upper]: [i32; 2],
    missing_direction: MissingDirection,
) -> SplitRecord {
    let threshold = PendingThreshold::BetweenRanks(lower, upper);
    SplitRecord { feature, threshold, missing_direction, statistics_offset: 0 }
}
