//! The split search of extra trees in one node of a sorted subtree. It reads values instead of
//! ranks, one feature per lane, so a random threshold needs neither a sort nor a search.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::{Simd, f64x4, mask64x4, prelude::*};

use super::scan::{INVALID_SCORE, SCAN_LANES, ThresholdScorer};
use super::search::SortedNode;
use super::{MAX_SUBTREE_ROWS, RowId};
use crate::data::{NodeRows, OrderedKey, RankedMatrix, interpolate_threshold};
use crate::simd::{AlignedBuffer, ensure_len, iter_set_bits, mask_first_bits};
use crate::split::{MissingDirection, NodeSeed};
use crate::tree::partial_tree::{PendingThreshold, SplitRecord};

/// The root's rows times the features are at most this, which bounds [`SubtreeValues`].
pub const MAX_SUBTREE_VALUES: usize = 1 << 21;

/// The feature values of a subtree's rows, each loaded when a node first needs it.
#[derive(Default)]
pub struct SubtreeValues {
    /// Indexed by `feature * stride + row`, and padded so that a [`RowId`] needs no bounds check.
    values: Vec<f64>,
    stride: usize,
    /// By feature, the last node whose rows were loaded, as a range of the subtree's row order.
    loaded_nodes: Vec<Range<u16>>,
}

impl SubtreeValues {
    pub fn reset(&mut self, n_features: usize, row_count: usize) {
        self.stride = row_count;
        ensure_len(&mut self.values, n_features * row_count + MAX_SUBTREE_ROWS);
        ensure_len(&mut self.loaded_nodes, n_features).fill(0..0);
    }

    /// Loads the values of `features` in `node`, unless they were loaded for an ancestor.
    #[inline(always)]
    pub fn load_features(
        &mut self,
        (ranked_matrix, root): (&RankedMatrix, &NodeRows),
        node: &SortedNode,
        features: &[u32],
    ) {
        let (start, end) = (node.start as u16, (node.start + node.rows.len()) as u16);
        for feature in features.iter().map(|&feature| feature as usize) {
            let loaded = &mut self.loaded_nodes[feature];
            if (loaded.start > start) | (loaded.end < end) {
                *loaded = start..end;
                let out = &mut self.values[feature * self.stride..];
                ranked_matrix.write_node_values(root, feature, node.rows, out);
            }
        }
    }

    #[inline(always)]
    fn get_column(&self, feature: u32) -> &[f64; MAX_SUBTREE_ROWS] {
        self.values[feature as usize * self.stride..].first_chunk().expect("`values` is padded")
    }
}

/// The random splits of four features.
#[derive(Clone, Copy, Default)]
struct RandomSplits {
    /// Infinite where only missing values go right.
    thresholds: [f64; SCAN_LANES],
    scores: [f64; SCAN_LANES],
    /// A bit for each lane that has missing values, and for each in which they would go left.
    missing_lanes: u8,
    missing_left_lanes: u8,
}

#[derive(Default)]
pub struct RandomSubtreeFinder {
    /// The values of four features, by position in the node.
    node_values: AlignedBuffer<[f64; SCAN_LANES]>,
    splits: Vec<RandomSplits>,
    /// The ascending candidate indices of the features that the last search found constant.
    pub constant_features: Vec<usize>,
}

impl RandomSubtreeFinder {
    /// Returns the best of one random split per feature, and the number of rows that it sends left.
    /// The rows of each child keep their order.
    #[inline(always)]
    pub fn find_split<S: Simd>(
        &mut self,
        simd: S,
        scorer: &mut ThresholdScorer,
        (ranked_matrix, values): (&RankedMatrix, &SubtreeValues),
        node: &mut SortedNode,
        (features, node_seed): (&[u32], NodeSeed),
    ) -> Option<(SplitRecord, usize)> {
        self.constant_features.clear();
        let node_values = self.node_values.ensure_len(node.rows.len());
        let all_splits = ensure_len(&mut self.splits, features.len().div_ceil(SCAN_LANES));
        // Every split of two rows is the same partition, which needs no score.
        let is_pair = node.rows.len() == 2;
        let tolerance = if is_pair { 0.0 } else { scorer.load_node(node) };
        let invalid = f64x4::splat(simd, INVALID_SCORE);
        let mut best = invalid;
        for (group, (features, splits)) in
            features.chunks(SCAN_LANES).zip(&mut *all_splits).enumerate()
        {
            let (varies, missing_goes_left) =
                sample_splits(simd, values, node.rows, (features, node_seed), node_values, splits);
            let used_lanes = u64::from(mask_first_bits(features.len()));
            for lane in iter_set_bits(!varies.to_bitmask() & used_lanes) {
                self.constant_features.push(group * SCAN_LANES + lane);
            }
            let thresholds = f64x4::from_slice(simd, &splits.thresholds);
            let scores = match is_pair {
                true => f64x4::splat(simd, 0.0),
                false => scorer.score_partitions(
                    simd,
                    node,
                    node_values,
                    #[inline(always)]
                    |values| values.simd_le(thresholds) | (values.is_nan() & missing_goes_left),
                ),
            };
            let scores = varies.select(scores, invalid);
            scores.store_slice(&mut splits.scores);
            best = best.max(scores);
        }
        let best = best.reduce_max();
        (best > INVALID_SCORE).then_some(())?;
        let (group, lane) = all_splits.iter().enumerate().find_map(
            #[inline(always)]
            |(group, splits)| {
                let lanes =
                    f64x4::from_slice(simd, &splits.scores).simd_ge(best - tolerance).to_bitmask();
                (lanes != 0).then_some((group, lanes.trailing_zeros() as usize))
            },
        )?;
        let (splits, feature) = (&all_splits[group], features[group * SCAN_LANES + lane]);
        let (threshold, missing_goes_left) =
            (splits.thresholds[lane], splits.missing_left_lanes >> lane & 1 == 1);
        let column = values.get_column(feature);
        let left_count = partition_rows(node.rows, |row| {
            let value = column[usize::from(row)];
            (value <= threshold) | (value.is_nan() & missing_goes_left)
        });
        let missing_direction = match (splits.missing_lanes >> lane & 1, missing_goes_left) {
            (0, _) => MissingDirection::Absent,
            (_, true) => MissingDirection::Left,
            (_, false) => MissingDirection::Right,
        };
        let threshold = PendingThreshold::Key(match threshold {
            f64::INFINITY => OrderedKey::MAX,
            _ => ranked_matrix.key_encodings[feature as usize].encode_threshold(threshold),
        });
        Some((
            SplitRecord { feature, threshold, missing_direction, statistics_offset: 0 },
            left_count,
        ))
    }
}

/// Gathers up to four `features` into `node_values`, and samples their `splits`. Returns the lanes
/// that are not constant, and those in which missing values go left. The last feature is repeated.
#[inline(always)]
fn sample_splits<S: Simd>(
    simd: S,
    values: &SubtreeValues,
    rows: &[RowId],
    (features, node_seed): (&[u32], NodeSeed),
    node_values: &mut [[f64; SCAN_LANES]],
    splits: &mut RandomSplits,
) -> (mask64x4<S>, mask64x4<S>) {
    let get_feature = |lane: usize| features[lane.min(features.len() - 1)];
    let features = [get_feature(0), get_feature(1), get_feature(2), get_feature(3)];
    let [a, b, c, d] = features;
    let [a, b, c, d] =
        [values.get_column(a), values.get_column(b), values.get_column(c), values.get_column(d)];
    let infinity = f64x4::splat(simd, f64::INFINITY);
    let (mut minimum, mut maximum, mut has_missing) = (infinity, -infinity, infinity.is_nan());
    for (out, row) in node_values.iter_mut().zip(rows.iter().map(|&row| usize::from(row))) {
        let values = f64x4::from_slice(simd, &[a[row], b[row], c[row], d[row]]);
        values.store_slice(out);
        minimum = values.simd_lt(minimum).select(values, minimum);
        maximum = values.simd_gt(maximum).select(values, maximum);
        has_missing |= values.is_nan();
    }
    let (mut thresholds, mut missing_left_lanes) = ([0.0; SCAN_LANES], 0);
    for lane in 0..SCAN_LANES {
        let (fraction, missing_goes_left) = node_seed.sample_threshold(features[lane]);
        thresholds[lane] = interpolate_threshold(minimum[lane], maximum[lane], fraction);
        missing_left_lanes |= u64::from(missing_goes_left) << lane;
    }
    let has_range = minimum.simd_lt(maximum);
    has_range
        .select(f64x4::from_slice(simd, &thresholds), infinity)
        .store_slice(&mut splits.thresholds);
    let missing_goes_left = has_range & mask64x4::from_bitmask(simd, missing_left_lanes);
    splits.missing_lanes = has_missing.to_bitmask() as u8;
    splits.missing_left_lanes = missing_goes_left.to_bitmask() as u8;
    (has_range | (has_missing & minimum.simd_eq(maximum)), missing_goes_left)
}

/// Stably moves the rows that satisfy `goes_left` to the front, and returns their number. The
/// predicate fills a bit mask first, so that no store address waits for a value.
#[inline(always)]
fn partition_rows(rows: &mut [RowId], goes_left: impl Fn(RowId) -> bool) -> usize {
    let (mut source, mut masks) = ([0; MAX_SUBTREE_ROWS], [0u64; MAX_SUBTREE_ROWS / 64]);
    for ((rows, source), mask) in rows.chunks(64).zip(source.chunks_mut(64)).zip(&mut masks) {
        *mask = rows.iter().zip(source).rfold(0, |bits, (&row, copy)| {
            *copy = row;
            2 * bits + u64::from(goes_left(row))
        });
    }
    let left_count = masks.iter().map(|mask| mask.count_ones() as usize).sum();
    let (mut left, mut right) = (0, left_count);
    for (source, mut mask) in source[..rows.len()].chunks(64).zip(masks) {
        for &row in source {
            let is_left = mask & 1 == 1;
            rows[select_unpredictable(is_left, left, right)] = row;
            (left, right, mask) =
                (left + usize::from(is_left), right + usize::from(!is_left), mask >> 1);
        }
    }
    left_count
}
