//! Stable partitioning of a node's rows, and of their cached ranks, between its two children.

use fearless_simd::{Simd, i32x16, prelude::*, u8x64};

use super::partial_tree::PendingThreshold;
use crate::data::{ClassRun, MISSING_RANK, NodeRows, RankedMatrix};
use crate::simd::{
    AlignedBuffer, LANES, SimdLevel, load_vector, mask_first_bits, mask_first_lanes, vectorized,
};
use crate::split::{FeatureSplit, MissingDirection, NodeRanks, SplitCandidate};

/// Arrays partitioned in one pass share the decoding of each mask; more would thrash the cache.
const ARRAYS_PER_PASS: usize = 8;
const BYTE_BLOCK_ROWS: usize = 256;

/// The child of each row of a node.
#[derive(Default)]
pub struct RowPartition {
    left_masks: AlignedBuffer<u16>,
    left_row_count: usize,
    /// Set for a binned matrix, whose nodes use no bag counts.
    moves_only_rows: bool,
}

impl RowPartition {
    /// Marks the rows that `split` sends left. Returns the ranks on both sides of its threshold.
    pub fn mark_rows(
        &mut self,
        simd_level: SimdLevel,
        ranks: &mut NodeRanks,
        split: FeatureSplit,
    ) -> PendingThreshold {
        let (rows, feature) = (ranks.rows, ranks.get_feature(split.candidate_index));
        let ranked_matrix = ranks.tree_ranks.ranked_matrix;
        self.moves_only_rows = ranked_matrix.byte_ranks.is_some();
        if let Some(column) = ranked_matrix.get_byte_column(feature) {
            let source = (column, ranks.tree_ranks.get_category_ranks(feature));
            return vectorized!(simd_level, simd => self.mark_byte_rows(simd, rows.rows(), source, split.candidate));
        }
        vectorized!(simd_level, simd => {
            self.mark_rows_simd(
                simd,
                rows,
                ranks.get_ranks(simd, split.candidate_index),
                split.candidate,
            )
        })
    }

    #[inline(always)]
    fn mark_rows_simd<S: Simd>(
        &mut self,
        simd: S,
        rows: &NodeRows,
        ranks: &[i32],
        candidate: SplitCandidate,
    ) -> PendingThreshold {
        let len = rows.len();
        let (mut max_left_rank, mut min_right_rank) =
            (i32x16::splat(simd, MISSING_RANK), i32x16::splat(simd, i32::MAX));
        let mut left_row_count = 0;
        for (vector, mask) in self.left_masks.ensure_len(len.div_ceil(LANES)).iter_mut().enumerate()
        {
            let valid_lanes = mask_first_lanes(simd, len - vector * LANES);
            let remapped_ranks = candidate.missing_direction.remap_missing_ranks(load_vector(
                simd,
                ranks,
                vector * LANES,
            ));
            let left = remapped_ranks.simd_le(candidate.rank) & valid_lanes;
            max_left_rank = left.select(max_left_rank.max(remapped_ranks), max_left_rank);
            min_right_rank =
                (valid_lanes & !left).select(min_right_rank.min(remapped_ranks), min_right_rank);
            *mask = left.to_bitmask() as u16;
            left_row_count += mask.count_ones() as usize;
        }
        self.left_row_count = left_row_count;
        PendingThreshold::BetweenRanks(max_left_rank.reduce_max(), min_right_rank.reduce_min())
    }

    /// As `mark_rows_simd`, for a column of bytes and its category ranks.
    #[inline(always)]
    fn mark_byte_rows<S: Simd>(
        &mut self,
        simd: S,
        rows: &[i32],
        (column, category_ranks): (&[u8], Option<&[u32]>),
        candidate: SplitCandidate,
    ) -> PendingThreshold {
        // If missing values go right, subtracting 1 wraps their rank to the maximum.
        let shift = u8::from(candidate.missing_direction == MissingDirection::Right);
        let (zero, max_byte) = (u8x64::splat(simd, 0), u8x64::splat(simd, u8::MAX));
        let (mut max_left, mut min_right, mut left_row_count) = (zero, max_byte, 0);
        let masks =
            self.left_masks.ensure_len(rows.len().next_multiple_of(BYTE_BLOCK_ROWS) / LANES);
        let mut buffer = [0; BYTE_BLOCK_ROWS];
        for (rows, masks) in
            rows.chunks(BYTE_BLOCK_ROWS).zip(masks.chunks_mut(BYTE_BLOCK_ROWS / LANES))
        {
            gather_bytes(column, category_ranks, rows, &mut buffer);
            let vectors = buffer.as_chunks::<64>().0.iter().zip(masks.as_chunks_mut::<4>().0);
            for ((bytes, masks), rows) in vectors.zip(rows.chunks(64)) {
                let ranks = u8x64::from_slice(simd, bytes) - shift;
                let is_left = ranks.simd_le(candidate.rank as u8 - shift);
                max_left = max_left.max(is_left.select(ranks, zero));
                min_right = min_right.min(is_left.select(max_byte, ranks));
                let bits = is_left.to_bitmask() & (u64::MAX >> (64 - rows.len()));
                left_row_count += bits.count_ones() as usize;
                *masks = [0, 1, 2, 3].map(|part| (bits >> (part * LANES)) as u16);
            }
        }
        self.left_row_count = left_row_count;
        let [lower, upper] = [max_left.reduce_max(), min_right.reduce_min()]
            .map(|rank| rank.wrapping_add(shift).into());
        PendingThreshold::BetweenRanks(lower, if upper == MISSING_RANK { i32::MAX } else { upper })
    }

    /// Returns the categories of `feature` in the marked `rows`, in the encoding of
    /// [`CategorySets`](crate::model::CategorySets).
    pub fn collect_category_set(
        &self,
        ranked_matrix: &RankedMatrix,
        rows: &NodeRows,
        feature: usize,
    ) -> Vec<u32> {
        let field = ranked_matrix.packed_ranks.fields[feature];
        let words = &ranked_matrix.packed_ranks.words[field.word_index as usize];
        let encode_category = |(position, &row): (usize, &i32)| {
            let goes_right = self.left_masks[position / LANES] >> (position % LANES) & 1 == 0;
            (field.extract_rank(words[row as usize]) as u32) << 1 | u32::from(goes_right)
        };
        let mut categories: Vec<u32> = rows
            .rows()
            .iter()
            .enumerate()
            .map(encode_category)
            .filter(|&category| category > 1)
            .collect();
        categories.sort_unstable();
        categories.dedup();
        categories.shrink_to_fit();
        categories
    }

    /// Moves the smaller child's rows from `rows` to `moved`. Returns whether it is the left child.
    pub fn move_smaller_child(
        &mut self,
        simd_level: SimdLevel,
        rows: &mut NodeRows,
        moved: &mut NodeRows,
    ) -> bool {
        let len = rows.len();
        let moves_left = 2 * self.left_row_count < len;
        let moved_rows = self.left_row_count.min(len - self.left_row_count);
        let masks = &self.left_masks[..len.div_ceil(LANES)];
        // Flipping also moves the padding lanes, which become padding again.
        let flip = if moves_left { 0 } else { u16::MAX };
        vectorized!(simd_level, simd => {
            partition_class_runs(&mut rows.class_runs, &mut moved.class_runs, masks, flip);
            let [(kept, kept_stride), (moved, moved_stride)] =
                rows.prepare_partition(moved, moved_rows);
            if self.moves_only_rows {
                return partition_array(simd, kept, moved, masks, flip);
            }
            let kept_groups = kept.chunks_mut(ARRAYS_PER_PASS * kept_stride);
            for (kept, moved) in kept_groups.zip(moved.chunks_mut(ARRAYS_PER_PASS * moved_stride)) {
                partition_arrays(simd, (kept, kept_stride), (moved, moved_stride), masks, flip);
            }
        });
        rows.truncate(len - moved_rows);
        moves_left
    }
}

/// Writes the rank of each of `rows`, and pads the last vector with the first of them.
#[inline(never)]
fn gather_bytes(
    column: &[u8],
    category_ranks: Option<&[u32]>,
    rows: &[i32],
    out: &mut [u8; BYTE_BLOCK_ROWS],
) {
    let span = &column[rows[0] as usize..=rows[rows.len() - 1] as usize];
    if span.len() == rows.len() {
        out[..rows.len()].copy_from_slice(span);
    } else {
        // Unlike a bounds check, the clamp lets the compiler unroll the loop.
        let last_row = column.len() - 1;
        out.iter_mut()
            .zip(rows)
            .for_each(|(out, &row)| *out = column[last_row.min(row as u32 as usize)]);
    }
    if let Some(table) = category_ranks {
        out[..rows.len()].iter_mut().for_each(|key| *key = table[usize::from(*key)] as u8);
    }
    let first = out[0];
    out[rows.len()..rows.len().next_multiple_of(64)].fill(first);
}

/// Moves the values whose bits are set in `masks ^ flip` to `moved`, and compacts `kept`.
#[inline(always)]
fn partition_array<S: Simd>(
    simd: S,
    kept: &mut [i32],
    moved: &mut [i32],
    masks: &[u16],
    flip: u16,
) {
    let (width, mut n_moved) = (S::i32s::LEN, 0);
    for (vector, &mask) in masks.iter().enumerate() {
        for part in 0..LANES / width {
            let start = vector * LANES + part * width;
            let bits = u64::from((mask ^ flip) >> (part * width) & mask_first_bits(width));
            let values = S::i32s::from_slice(simd, &kept[start..start + width]);
            let moves = S::mask32s::from_bitmask(simd, bits);
            values.compress(!moves).store_slice(&mut kept[start - n_moved..][..width]);
            values.compress(moves).store_slice(&mut moved[n_moved..][..width]);
            n_moved += bits.count_ones() as usize;
        }
    }
}

/// As [`partition_array`], for several arrays with these strides.
#[inline(always)]
fn partition_arrays<S: Simd>(
    simd: S,
    (kept, kept_stride): (&mut [i32], usize),
    (moved, moved_stride): (&mut [i32], usize),
    masks: &[u16],
    flip: u16,
) {
    let width = S::i32s::LEN;
    let mut n_moved = 0;
    for (vector, &mask) in masks.iter().enumerate() {
        for part in 0..LANES / width {
            let start = vector * LANES + part * width;
            let bits = u64::from((mask ^ flip) >> (part * width) & mask_first_bits(width));
            let moves = S::mask32s::from_bitmask(simd, bits);
            let (mut kept, mut moved) = (&mut *kept, &mut *moved);
            // This assertion lets the compiler remove the bounds checks in the loop.
            assert!(
                n_moved <= start && start + width <= kept_stride && n_moved + width <= moved_stride
            );
            while let (Some((kept_array, kept_rest)), Some((moved_array, moved_rest))) =
                (kept.split_at_mut_checked(kept_stride), moved.split_at_mut_checked(moved_stride))
            {
                let values = S::i32s::from_slice(simd, &kept_array[start..start + width]);
                values.compress(!moves).store_slice(&mut kept_array[start - n_moved..][..width]);
                values.compress(moves).store_slice(&mut moved_array[n_moved..][..width]);
                (kept, moved) = (kept_rest, moved_rest);
            }
            n_moved += bits.count_ones() as usize;
        }
    }
}

#[inline(always)]
fn partition_class_runs(
    kept: &mut Vec<ClassRun>,
    moved: &mut Vec<ClassRun>,
    masks: &[u16],
    flip: u16,
) {
    moved.clear();
    moved.extend_from_slice(kept);
    let (mut counted_masks, mut moved_before) = (0, 0);
    let (mut n_kept, mut n_moved) = (0, 0);
    let (mut kept_end, mut moved_end) = (0, 0);
    for index in 0..kept.len() {
        let ClassRun { class, end } = kept[index];
        let last = (end as usize - 1) / LANES;
        moved_before +=
            masks[counted_masks..last].iter().map(|mask| (mask ^ flip).count_ones()).sum::<u32>();
        counted_masks = last;
        let moved_rows = moved_before
            + ((masks[last] ^ flip) & mask_first_bits(end as usize - last * LANES)).count_ones();
        kept[n_kept] = ClassRun { class, end: end - moved_rows };
        moved[n_moved] = ClassRun { class, end: moved_rows };
        n_kept +=
            usize::from(std::mem::replace(&mut kept_end, end - moved_rows) != end - moved_rows);
        n_moved += usize::from(std::mem::replace(&mut moved_end, moved_rows) != moved_rows);
    }
    kept.truncate(n_kept);
    moved.truncate(n_moved);
}
