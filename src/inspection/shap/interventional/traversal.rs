//! A depth-first traversal for a block of rows and a block of background rows.
//!
//! Each row keeps a bit mask of its compatible background rows, and is dropped from a subtree once
//! that is empty. A subtree whose leaves use tables needs no such masks.

use fearless_simd::{Simd, f64x8, mask8x64, prelude::*, u8x64, u64x2};

use super::leaf_table::LeafTable;
use super::weights::{INDICATORS_BY_PATTERN, ShapleyWeights};
use crate::error::Result;
use crate::executor::Executor;
use crate::inspection::shap::block_keys::BlockKeys;
use crate::inspection::shap::plan::{PlanSplit, ROOT_EDGE, SplitLinks, TreePlan, count_edges};
use crate::inspection::shap::{LANES, Lanes};
use crate::model::Tree;
use crate::simd::{ensure_len, iter_set_bits, prefetch};

pub const BLOCK_ROWS: usize = 512;
pub const BACKGROUND_ROWS: usize = 128;
/// A table's fixed cost, in rows whose pairs take as long to enumerate.
const MIN_TABLE_ROWS: usize = 8;
/// The number of table entries that cost as much as the pairs of one row.
const PATTERNS_PER_ROW: usize = 5;
const WORD_ROWS: usize = u64::BITS as usize;
const BACKGROUND_WORDS: usize = BACKGROUND_ROWS / WORD_ROWS;
const WORD_COUNT: usize = BACKGROUND_WORDS + BLOCK_ROWS / WORD_ROWS;

/// One bit for each background row, followed by one for each row.
type RowMask = [u64; WORD_COUNT];
type BlockMask = [u64; BLOCK_ROWS / WORD_ROWS];
type BackgroundMask = [u64; BACKGROUND_WORDS];

/// For each background row and then each row, a bit mask of the failed slots among [`LANES`].
#[derive(Clone)]
#[repr(align(64))]
struct Patterns([u8; WORD_COUNT * WORD_ROWS]);

pub struct PlanTask<'a> {
    pub tree: &'a Tree,
    pub plan: &'a TreePlan,
    pub weights: &'a ShapleyWeights,
    pub keys: &'a BlockKeys,
    pub background_keys: &'a BlockKeys,
    /// The multiplier of the leaf values.
    pub value_scale: f64,
}

/// A split on the current path.
#[derive(Clone, Copy, Default)]
struct Frame {
    index: usize,
    /// Whether the leaves below use tables.
    uses_tables: bool,
}

/// Scratch buffers. Values per slot are stored in chunks of [`LANES`] slots.
#[derive(Default)]
pub struct Traversal {
    /// For each edge, the rows that fail its group.
    failed_rows: Vec<RowMask>,
    /// By chunk. They are all 0 between traversals.
    patterns: Vec<Patterns>,
    /// `chunks × rows`: the contributions to each slot, until its group leaves the path.
    slot_sums: Vec<Lanes>,
    /// For each edge, the rows that have a compatible background row below it.
    active_rows: Vec<BlockMask>,
    /// `edges × rows`: the compatible background rows of each active row.
    compatible_rows: Vec<BackgroundMask>,
    leaf_table: Box<LeafTable>,
}

impl Traversal {
    /// Adds to `sums`, which is `groups × vectors`.
    #[inline(always)]
    pub fn traverse_plan<S: Simd>(
        &mut self,
        simd: S,
        task: &PlanTask,
        sums: &mut [Lanes],
        executor: &Executor,
    ) -> Result<()> {
        let plan = task.plan;
        self.initialize_root(task);
        let mut frames = vec![Frame::default(); task.tree.depth()];
        let (mut index, mut uses_tables) = (0, false);
        loop {
            executor.check_cancelled()?;
            let mut split = &plan.splits[index];
            let mut frame = self.enter_split(simd, task, index, uses_tables);
            frames[split.edge as usize / 2] = frame;
            let mut side = 0;
            // Visits leaves and leaves splits, until a child is a split with active rows.
            loop {
                let links = &plan.links[frame.index];
                if side == 2 {
                    self.update_patterns(simd, task, links, split.previous_edge as usize);
                    if split.previous_edge as usize == ROOT_EDGE {
                        self.flush_slot(task, frame, sums);
                    }
                    let Some(depth) = (split.edge as usize / 2).checked_sub(1) else {
                        return Ok(());
                    };
                    (frame, side) = (frames[depth], split.edge as usize % 2 + 1);
                    split = &plan.splits[frame.index];
                    continue;
                }
                let edge = split.get_left_edge() + side;
                let has_output = split.has_child_split[side] | (split.weighted_values[side] != 0.0);
                uses_tables = frame.uses_tables;
                if has_output & (uses_tables | (self.active_rows[edge] != [0; _])) {
                    self.update_patterns(simd, task, links, edge);
                    if split.has_child_split[side] {
                        index = links.children[side] as usize;
                        break;
                    }
                    self.add_leaf(simd, task, frame, side);
                }
                side += 1;
            }
        }
    }

    #[inline(always)]
    fn initialize_root(&mut self, task: &PlanTask) {
        let (edge_count, row_count) = (count_edges(task.tree), task.keys.row_count);
        let chunk_count = task.plan.get_max_slot_count().div_ceil(LANES).next_multiple_of(2);
        self.patterns.resize(chunk_count, Patterns([0; _]));
        ensure_len(&mut self.slot_sums, chunk_count * row_count);
        ensure_len(&mut self.failed_rows, edge_count);
        let all_rows = u128::MAX >> (BACKGROUND_ROWS - task.background_keys.row_count);
        ensure_len(&mut self.compatible_rows, edge_count * row_count)[..row_count]
            .fill([all_rows as u64, (all_rows >> WORD_ROWS) as u64]);
        ensure_len(&mut self.active_rows, edge_count).fill([0; _]);
        (0..row_count)
            .for_each(|row| self.active_rows[ROOT_EDGE][row / WORD_ROWS] |= 1 << (row % WORD_ROWS));
    }

    #[inline(always)]
    fn enter_split<S: Simd>(
        &mut self,
        simd: S,
        task: &PlanTask,
        index: usize,
        uses_tables: bool,
    ) -> Frame {
        let (split, links) = (&task.plan.splits[index], &task.plan.links[index]);
        prefetch(&task.tree.nodes()[split.node.left_child()]);
        prefetch(&task.plan.splits[links.children[1] as usize]);
        prefetch(&task.plan.links[links.children[1] as usize]);
        self.find_failed_rows(simd, task, split);
        let uses_tables =
            uses_tables || is_table_faster(task, links, &self.active_rows[split.edge as usize]);
        if !uses_tables {
            self.filter_active_rows(simd, task, split);
        }
        Frame { index, uses_tables }
    }

    /// Computes `failed_rows` of both edges of `split`.
    #[inline(always)]
    fn find_failed_rows<S: Simd>(&mut self, simd: S, task: &PlanTask, split: &PlanSplit) {
        let mut right_bytes = [[0; WORD_ROWS / LANES]; WORD_COUNT];
        for (first_word, keys) in [(0, task.background_keys), (BACKGROUND_WORDS, task.keys)] {
            let bytes = &mut right_bytes[first_word..].as_flattened_mut()[..keys.vector_count];
            keys.for_each_right_mask(
                simd,
                task.tree,
                split.node,
                #[inline(always)]
                |vector, mask| {
                    bytes[vector] = mask.to_bitmask() as u8;
                },
            );
        }
        let goes_right = right_bytes.map(u64::from_le_bytes);
        let previous = self.failed_rows[split.previous_edge as usize];
        let edges = &mut self.failed_rows[split.get_left_edge()..][..2];
        edges[0] = std::array::from_fn(|word| previous[word] | goes_right[word]);
        edges[1] = std::array::from_fn(|word| previous[word] | !goes_right[word]);
    }

    /// Sets the bit of the slot of `links` in each pattern to its state at `edge`.
    #[inline(always)]
    fn update_patterns<S: Simd>(
        &mut self,
        simd: S,
        task: &PlanTask,
        links: &SplitLinks,
        edge: usize,
    ) {
        let slot = links.slot as usize;
        let (bit, zero) = (u8x64::splat(simd, 1 << (slot % LANES)), u8x64::splat(simd, 0));
        let (words, _) = self.patterns[slot / LANES].0.as_chunks_mut::<WORD_ROWS>();
        let word_count = BACKGROUND_WORDS + task.keys.row_count.div_ceil(WORD_ROWS);
        for (patterns, &failed) in words[..word_count].iter_mut().zip(&self.failed_rows[edge]) {
            let bits = mask8x64::from_bitmask(simd, failed).select(bit, zero);
            (u8x64::from_slice(simd, patterns) & !bit | bits).store_slice(patterns);
        }
    }

    /// Computes `active_rows` and `compatible_rows` of both edges of `split`.
    #[inline(always)]
    fn filter_active_rows<S: Simd>(&mut self, simd: S, task: &PlanTask, split: &PlanSplit) {
        let (left_edge, stride) = (split.get_left_edge(), task.keys.row_count);
        let failed = &self.failed_rows[left_edge..][..2];
        // By side, the background rows that stay compatible if the row passes and if it fails.
        let kept_masks = [0, 1].map(|side| [[u64::MAX; 2], [!failed[side][0], !failed[side][1]]]);
        let (masks, child_masks) = self.compatible_rows.split_at_mut(left_edge * stride);
        let masks = &masks[split.edge as usize * stride..][..stride];
        let (left_masks, right_masks) = child_masks[..2 * stride].split_at_mut(stride);
        let child_masks = [left_masks, right_masks];
        for word in 0..stride.div_ceil(WORD_ROWS) {
            let failed = [0, 1].map(|side| failed[side][BACKGROUND_WORDS + word]);
            let mut active = [0; 2];
            for bit in iter_set_bits(self.active_rows[split.edge as usize][word]) {
                let row = word * WORD_ROWS + bit;
                let mask = u64x2::from_slice(simd, &masks[row]);
                for side in 0..2 {
                    let kept = &kept_masks[side][(failed[side] >> bit) as usize & 1];
                    let mask = mask & u64x2::from_slice(simd, kept);
                    mask.store_slice(&mut child_masks[side][row]);
                    active[side] |= u64::from(mask[0] | mask[1] != 0) << bit;
                }
            }
            self.active_rows[left_edge][word] = active[0];
            self.active_rows[left_edge + 1][word] = active[1];
        }
    }

    /// Adds the contributions of the leaf on `side` of a split.
    #[inline(always)]
    fn add_leaf<S: Simd>(&mut self, simd: S, task: &PlanTask, frame: Frame, side: usize) {
        let split = &task.plan.splits[frame.index];
        let slot_count = task.plan.links[frame.index].slot_count as usize;
        let (leaf, edge) = (split.node.left_child() + side, split.get_left_edge() + side);
        let value = task.value_scale * task.tree.get_leaf_value(leaf, task.plan.tree_output);
        if frame.uses_tables {
            return self.add_table_rows(simd, task, slot_count, value);
        }
        // Constant counts unroll the loops over chunks.
        match slot_count.div_ceil(LANES) {
            1 => self.add_pairs::<S, 1>(simd, task, 0, 1, edge, value),
            2 => self.add_pairs::<S, 2>(simd, task, 0, 2, edge, value),
            chunk_count => {
                for chunk in (0..chunk_count).step_by(2) {
                    self.add_pairs::<S, 2>(simd, task, chunk, chunk_count, edge, value);
                }
            }
        }
    }

    /// Adds a leaf's contributions to `CHUNKS` of its `chunk_count` chunks, from each compatible
    /// pair.
    #[inline(always)]
    fn add_pairs<S: Simd, const CHUNKS: usize>(
        &mut self,
        simd: S,
        task: &PlanTask,
        first_chunk: usize,
        chunk_count: usize,
        edge: usize,
        value: f64,
    ) {
        let (all_patterns, patterns) =
            (&self.patterns[..chunk_count], &self.patterns[first_chunk..][..CHUNKS]);
        let count_failures = |index: usize| {
            all_patterns.iter().map(|chunk| chunk.0[index].count_ones() as usize).sum::<usize>()
        };
        let get_indicators = |chunk: usize, index: usize| {
            &INDICATORS_BY_PATTERN[usize::from(patterns[chunk].0[index])]
        };
        let stride = task.keys.row_count;
        let slot_sums = &mut self.slot_sums[first_chunk * stride..];
        let masks = &self.compatible_rows[edge * stride..][..stride];
        for_each_row(
            &self.active_rows[edge],
            stride,
            #[inline(always)]
            |row| {
                let mask = masks[row];
                let weights = task.weights.get_row(count_failures(BACKGROUND_ROWS + row));
                let (mut gains, mut loss) = ([f64x8::splat(simd, 0.0); CHUNKS], 0.0);
                let mut bits = u128::from(mask[1]) << WORD_ROWS | u128::from(mask[0]);
                while bits != 0 {
                    let index = bits.trailing_zeros() as usize % BACKGROUND_ROWS;
                    bits &= bits - 1;
                    let [gain_weight, loss_weight] = weights[count_failures(index)];
                    for (chunk, gain) in gains.iter_mut().enumerate() {
                        *gain += get_indicators(chunk, index).load(simd) * gain_weight;
                    }
                    loss += loss_weight;
                }
                for (chunk, &gain) in gains.iter().enumerate() {
                    let losses = get_indicators(chunk, BACKGROUND_ROWS + row).load(simd) * loss;
                    slot_sums[chunk * stride + row].add_vector((gain - losses) * value);
                }
            },
        );
    }

    /// Adds a leaf's contributions to every row, from a table.
    #[inline(always)]
    fn add_table_rows<S: Simd>(&mut self, simd: S, task: &PlanTask, slot_count: usize, value: f64) {
        let (background, rows) = self.patterns[0].0.split_at(BACKGROUND_ROWS);
        let background = &background[..task.background_keys.row_count];
        let table = self.leaf_table.compute_contributions(simd, background, slot_count, value);
        for (sums, &pattern) in self.slot_sums[..task.keys.row_count].iter_mut().zip(rows) {
            sums.add_vector(table[usize::from(pattern)].load(simd));
        }
    }

    /// Moves the sums of a slot that leaves the path to its group.
    #[inline(always)]
    fn flush_slot(&mut self, task: &PlanTask, frame: Frame, sums: &mut [Lanes]) {
        let (split, links) = (&task.plan.splits[frame.index], &task.plan.links[frame.index]);
        let (slot, row_count) = (links.slot as usize, task.keys.row_count);
        let sums = &mut sums[split.group as usize * task.keys.vector_count..];
        let slot_sums = &mut self.slot_sums[slot / LANES * row_count..][..row_count];
        if !frame.uses_tables {
            for_each_row(&self.active_rows[split.edge as usize], row_count, |row| {
                sums[row / LANES].0[row % LANES] +=
                    std::mem::take(&mut slot_sums[row].0[slot % LANES]);
            });
            return;
        }
        for (sums, slot_sums) in sums.iter_mut().zip(slot_sums.chunks_mut(LANES)) {
            for (sum, slot_sums) in sums.0.iter_mut().zip(slot_sums) {
                *sum += std::mem::take(&mut slot_sums.0[slot % LANES]);
            }
        }
    }
}

/// Whether tables are estimated to be faster for the subtree of `links`. If many rows are already
/// inactive, its leaves have few compatible pairs.
#[inline(always)]
fn is_table_faster(task: &PlanTask, links: &SplitLinks, active_rows: &BlockMask) -> bool {
    if links.max_slot_count as usize > LANES {
        return false;
    }
    let active_count: usize = active_rows.iter().map(|word| word.count_ones() as usize).sum();
    4 * active_count >= 3 * task.keys.row_count
        && active_count >= MIN_TABLE_ROWS + (1 << links.max_slot_count) / PATTERNS_PER_ROW
}

#[inline(always)]
fn for_each_row(rows: &BlockMask, row_count: usize, mut visit: impl FnMut(usize)) {
    for (word, &bits) in rows.iter().enumerate().take(row_count.div_ceil(WORD_ROWS)) {
        for bit in iter_set_bits(bits) {
            visit(word * WORD_ROWS + bit);
        }
    }
}
