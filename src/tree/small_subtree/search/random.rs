//! Random thresholds within a small subtree. Each lane holds one feature, so no horizontal sum is
//! needed.

use std::ops::Range;

use fearless_simd::{Simd, f64x8, prelude::*, u64x8};

use super::score::score_candidates;
use super::{SubtreeNode, SubtreeSplitFinder};
use crate::data::{OrderedKey, interpolate_threshold};
use crate::simd::{AlignedBuffer, LANES, iter_set_bits, lane_indices, load_vector};
use crate::split::{MissingDirection, NodeSeed};
use crate::tree::small_subtree::statistics::RowMask;

/// The number of features in one `f64` vector.
const FEATURES_PER_VECTOR: usize = 8;

/// The random split of one feature.
#[derive(Clone, Copy)]
pub struct RandomSplit {
    pub candidate_index: usize,
    pub threshold: OrderedKey,
    pub missing_direction: MissingDirection,
    pub left_mask: RowMask,
}

/// The feature values of a small subtree's rows, and their random thresholds. A *slot* is a feature
/// index if `has_all_features`, and otherwise a candidate index.
#[derive(Default)]
pub(super) struct RandomThresholdSampler {
    /// Indexed by `row * stride + slot`.
    values: AlignedBuffer<f64>,
    stride: usize,
    has_all_features: bool,
    thresholds: AlignedBuffer<ThresholdVector>,
}

/// The thresholds of consecutive slots.
#[derive(Clone, Copy, Default)]
struct ThresholdVector {
    /// Infinite where only missing values go right.
    thresholds: [f64; FEATURES_PER_VECTOR],
    left_masks: [u64; FEATURES_PER_VECTOR],
    missing_masks: [u64; FEATURES_PER_VECTOR],
}

impl RandomThresholdSampler {
    /// Loads the node's values of `features`, one slot per feature.
    #[inline(always)]
    fn load_values<S: Simd>(
        &mut self,
        simd: S,
        SubtreeNode { rows, ranks, row_mask, .. }: SubtreeNode,
        features: impl ExactSizeIterator<Item = u32>,
    ) {
        self.stride = features.len().next_multiple_of(FEATURES_PER_VECTOR);
        self.thresholds.ensure_len(self.stride / FEATURES_PER_VECTOR);
        let values = self.values.ensure_len(self.stride * LANES);
        for (slot, feature) in features.map(|feature| feature as usize).enumerate() {
            let (field, mut row_ranks) =
                (ranks.ranked_matrix.packed_ranks.fields[feature], [0; LANES]);
            if rows.has_cached_ranks() {
                field
                    .extract_ranks(load_vector(simd, rows.cached_words(field.word_index), 0))
                    .store_slice(&mut row_ranks);
            } else {
                ranks.ranked_matrix.packed_ranks.gather_words(
                    field.word_index,
                    rows.rows(),
                    &mut row_ranks,
                );
                ranks.unpack_ranks(simd, feature, &mut row_ranks, rows.len());
            }
            let unique_values = ranks.ranked_matrix.unique_values(feature);
            for row in iter_set_bits(row_mask.into()).map(|row| row % LANES) {
                values[row * self.stride + slot] = unique_values.get_value(row_ranks[row]);
            }
        }
    }

    /// Samples the thresholds of the slots in `vectors`.
    #[inline(always)]
    fn sample_thresholds<S: Simd>(
        &mut self,
        simd: S,
        row_mask: RowMask,
        vectors: Range<usize>,
        sampled_features: &[u32],
        node_seed: NodeSeed,
    ) {
        for vector in vectors {
            let first = vector * FEATURES_PER_VECTOR;
            let mut features: [u32; FEATURES_PER_VECTOR] =
                std::array::from_fn(|lane| (first + lane) as u32);
            if !self.has_all_features {
                features = features.map(|candidate_index| {
                    sampled_features[(candidate_index as usize).min(sampled_features.len() - 1)]
                });
            }
            let (values, stride) = (&self.values[first..], self.stride);
            let (mut min_values, mut max_values) =
                (f64x8::splat(simd, f64::INFINITY), f64x8::splat(simd, f64::NEG_INFINITY));
            let (mut left_masks, mut missing_rows) = (u64x8::splat(simd, 0), u64x8::splat(simd, 0));
            for row in iter_set_bits(row_mask.into()) {
                let row_values =
                    f64x8::from_slice(simd, &values[row * stride..][..FEATURES_PER_VECTOR]);
                min_values = row_values.simd_lt(min_values).select(row_values, min_values);
                max_values = row_values.simd_gt(max_values).select(row_values, max_values);
                missing_rows = row_values.is_nan().select(missing_rows | 1 << row, missing_rows);
            }
            let (mut thresholds, mut missing_left) =
                ([0.0; FEATURES_PER_VECTOR], [0; FEATURES_PER_VECTOR]);
            for lane in 0..FEATURES_PER_VECTOR {
                let (fraction, missing_goes_left) = node_seed.sample_threshold(features[lane]);
                thresholds[lane] =
                    interpolate_threshold(min_values[lane], max_values[lane], fraction);
                missing_left[lane] = u64::from(missing_goes_left).wrapping_neg();
            }
            let varies = min_values.simd_lt(max_values);
            let thresholds = varies
                .select(f64x8::from_slice(simd, &thresholds), f64x8::splat(simd, f64::INFINITY));
            left_masks =
                varies.select(missing_rows & u64x8::from_slice(simd, &missing_left), left_masks);
            for row in iter_set_bits(row_mask.into()) {
                let row_values =
                    f64x8::from_slice(simd, &values[row * stride..][..FEATURES_PER_VECTOR]);
                left_masks =
                    row_values.simd_le(thresholds).select(left_masks | 1 << row, left_masks);
            }
            self.thresholds[vector] = ThresholdVector {
                thresholds: thresholds.to_array(),
                left_masks: left_masks.to_array(),
                missing_masks: missing_rows.to_array(),
            };
        }
    }

    /// Returns the vector and the lane that hold a sampled feature's threshold.
    #[inline(always)]
    fn get_threshold(&self, candidate_index: usize, feature: u32) -> (&ThresholdVector, usize) {
        let slot = if self.has_all_features { feature as usize } else { candidate_index };
        (&self.thresholds[slot / FEATURES_PER_VECTOR], slot % FEATURES_PER_VECTOR)
    }
}

impl SubtreeSplitFinder {
    /// Must be called once per subtree, before `find_best_random_split`. Loads all features at once
    /// if each node samples at least half of them.
    #[inline(always)]
    pub fn prepare_random_splits<S: Simd>(
        &mut self,
        simd: S,
        root: SubtreeNode,
        max_features: usize,
    ) {
        let n_features = root.ranks.ranked_matrix.key_encodings.len();
        self.random_thresholds.has_all_features = n_features / 2 <= max_features;
        if self.random_thresholds.has_all_features {
            self.random_thresholds.load_values(simd, root, 0..n_features as u32);
        }
    }

    /// Returns the best of one random split per sampled feature.
    #[inline(always)]
    pub fn find_best_random_split<S: Simd>(
        &mut self,
        simd: S,
        node: SubtreeNode,
        sampled_features: &[u32],
        node_seed: NodeSeed,
    ) -> Option<RandomSplit> {
        let vectors = match (self.random_thresholds.has_all_features, sampled_features) {
            (true, &[feature]) => {
                feature as usize / FEATURES_PER_VECTOR..feature as usize / FEATURES_PER_VECTOR + 1
            }
            (true, _) => 0..self.random_thresholds.stride / FEATURES_PER_VECTOR,
            (false, _) => {
                self.random_thresholds.load_values(simd, node, sampled_features.iter().copied());
                0..self.random_thresholds.stride / FEATURES_PER_VECTOR
            }
        };
        self.random_thresholds.sample_thresholds(
            simd,
            node.row_mask,
            vectors,
            sampled_features,
            node_seed,
        );
        let n_vectors = sampled_features.len().div_ceil(LANES);
        let (candidates, constant_features) = (
            self.candidates.ensure_len(n_vectors),
            self.constant_features.ensure_len(sampled_features.len()),
        );
        let mut n_constant = 0;
        for (index, (feature_candidates, features)) in
            candidates.iter_mut().zip(sampled_features.chunks(LANES)).enumerate()
        {
            // Here the ranks only order the lanes, to break ties.
            feature_candidates.set_feature(lane_indices(simd), index, MissingDirection::Absent);
            feature_candidates.left_masks = [0; LANES];
            for ((left, &feature), candidate_index) in
                feature_candidates.left_masks.iter_mut().zip(features).zip(index * LANES..)
            {
                let (threshold_vector, lane) =
                    self.random_thresholds.get_threshold(candidate_index, feature);
                *left = threshold_vector.left_masks[lane] as i32;
                constant_features[n_constant] = candidate_index;
                n_constant += usize::from((*left == 0) | (*left == i32::from(node.row_mask)));
            }
        }
        self.n_constant = n_constant;
        if n_constant == sampled_features.len() {
            return None;
        }
        let candidate_index = if node.has_one_partition() {
            self.constant_features()
                .iter()
                .zip(0..)
                .take_while(|&(&candidate_index, index)| candidate_index == index)
                .count()
        } else {
            let min_score = score_candidates::<S, true>(simd, node, candidates, n_vectors)?;
            let (vector_index, lane) = self.select_best_candidate(simd, node, n_vectors, min_score);
            vector_index * LANES + lane
        };
        let (threshold_vector, lane) = self
            .random_thresholds
            .get_threshold(candidate_index, sampled_features[candidate_index]);
        let missing_direction = match threshold_vector.missing_masks[lane] {
            0 => MissingDirection::Absent,
            rows if threshold_vector.left_masks[lane] & rows == 0 => MissingDirection::Right,
            _ => MissingDirection::Left,
        };
        let threshold = match threshold_vector.thresholds[lane] {
            f64::INFINITY => OrderedKey::MAX,
            value => node.ranks.ranked_matrix.key_encodings
                [sampled_features[candidate_index] as usize]
                .encode_threshold(value),
        };
        Some(RandomSplit {
            candidate_index,
            threshold,
            missing_direction,
            left_mask: threshold_vector.left_masks[lane] as RowMask,
        })
    }
}
