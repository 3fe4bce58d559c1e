//! Traverses a block of rows together with several permuted copies of each.
//!
//! A copy follows its row's path until a split on the permuted group sends it to the other child.
//! So each row is traversed once, recording these divergences, and only the diverged copies
//! continue from there.

use std::ops::Range;

use super::groups::{DisjointGroups, UsedFeatures};
use crate::data::OrderedKey;
use crate::error::Result;
use crate::executor::Executor;
use crate::inspection::row_selection::RowSelection;
use crate::memory::try_allocate;
use crate::metrics::LossEvaluator;
use crate::model::{Tree, TreeEnsemble};
use crate::predict::{KeyBlock, accumulate_weighted_leaf, resume_traversals};
use crate::simd::{SimdLevel, ensure_len, vectorized};

/// A row and its copies. The *slot* of copy `c` of a row is `row * SLOTS_PER_ROW + c`.
pub const SLOTS_PER_ROW: usize = 8;
/// Fewer traversals than this are faster without batching.
const MIN_BATCHED_TRAVERSALS: usize = 8;
/// A larger group, such as a text column's tokens, costs more to overwrite than to look up per split.
const MAX_OVERWRITTEN_FEATURES: usize = 64;

/// The copies of a row, one bit each, that diverge from its path to `node` when `group` is
/// permuted.
#[derive(Clone, Copy, Default)]
struct PathDivergence {
    row: u32,
    node: u32,
    group: u32,
    copy_mask: u8,
}

/// Whether batched traversals save more than it costs to give each slot the keys of all features.
fn should_batch_traversals(ensemble: &TreeEnsemble, copy_count: usize) -> bool {
    let step_count: usize = ensemble.trees().iter().map(|tree| tree.depth().pow(2) / 4).sum();
    SLOTS_PER_ROW * ensemble.key_encodings().len() <= step_count * copy_count
}

/// Returns the number of keys and sums that a block holds for each row.
pub fn count_row_values(
    ensemble: &TreeEnsemble,
    used_features: &UsedFeatures,
    group_count: usize,
    repeat_count: usize,
) -> usize {
    let is_batched = should_batch_traversals(ensemble, repeat_count.min(SLOTS_PER_ROW - 1));
    SLOTS_PER_ROW * (group_count * ensemble.output_width() + used_features.features.len())
        + ensemble.key_encodings().len() * if is_batched { SLOTS_PER_ROW } else { 1 }
}

pub struct PermutationBlock<'a> {
    row_selection: &'a RowSelection<'a>,
    positions: Range<usize>,
    disjoint_groups: &'a DisjointGroups<'a>,
    used_features: &'a UsedFeatures,
    n_copies: usize,
    /// `rows × used features`: the original key, followed by the key under each permutation.
    permuted_keys: Vec<[OrderedKey; SLOTS_PER_ROW]>,
    /// For batched traversals, the original keys of each slot. One group's keys are overwritten
    /// while its copies are traversed.
    keys: Option<KeyBlock>,
    /// `rows × (groups + 1)`: the copies that have diverged in the current tree.
    diverged_masks: Vec<u8>,
    divergences: Vec<PathDivergence>,
    divergences_by_group: Vec<Vec<PathDivergence>>,
    /// The groups that have a divergence in the current tree.
    diverged_groups: Vec<usize>,
    scored_rows: Vec<u32>,
    traversal_buffers: [Vec<u32>; 2],
    leaves: Vec<u32>,
    tree_counts: Vec<usize>,
    sums: Vec<f64>,
    /// `groups × slots × outputs`: the change that the permutation makes to the row's `sums`.
    sum_deltas: Vec<f64>,
}

impl<'a> PermutationBlock<'a> {
    /// There must be fewer `permutations` than [`SLOTS_PER_ROW`].
    pub fn new(
        selection: &'a RowSelection<'a>,
        positions: Range<usize>,
        used_features: &'a UsedFeatures,
        disjoint_groups: &'a DisjointGroups<'a>,
        permutations: &[Vec<u32>],
    ) -> Result<Self> {
        let (len, width) = (positions.len(), selection.ensemble.output_width());
        let (mut keys, features) = (KeyBlock::default(), &used_features.features);
        let mut permuted_keys = Vec::with_capacity(len * features.len());
        selection.fill_key_block(&mut keys, len, |row| positions.start + row);
        for row in (0..len).map(|row| keys.row(row)) {
            permuted_keys.extend(features.iter().map(|feature| [row[feature + 1]; SLOTS_PER_ROW]));
        }
        for (copy, permutation) in (1..).zip(permutations) {
            selection
                .fill_key_block(&mut keys, len, |row| permutation[positions.start + row] as usize);
            for row in 0..len {
                let pairs = permuted_keys[row * features.len()..].iter_mut().zip(features);
                pairs.for_each(|(slots, feature)| slots[copy] = keys.row(row)[feature + 1]);
            }
        }
        let keys = should_batch_traversals(selection.ensemble, permutations.len()).then(|| {
            let get_position = |slot| positions.start + slot / SLOTS_PER_ROW;
            selection.fill_key_block(&mut keys, len * SLOTS_PER_ROW, get_position);
            keys
        });
        Ok(Self {
            n_copies: permutations.len(),
            permuted_keys,
            keys,
            diverged_masks: vec![0; len * (disjoint_groups.groups.len() + 1)],
            divergences: Vec::new(),
            divergences_by_group: vec![Vec::new(); disjoint_groups.groups.len() + 1],
            diverged_groups: Vec::new(),
            scored_rows: Vec::new(),
            traversal_buffers: Default::default(),
            leaves: vec![0; len],
            tree_counts: vec![0; len],
            sums: vec![0.0; len * width],
            sum_deltas: try_allocate(len * SLOTS_PER_ROW, disjoint_groups.groups.len() * width)?,
            row_selection: selection,
            positions,
            used_features,
            disjoint_groups,
        })
    }

    pub fn add_tree(&mut self, index: usize, executor: &Executor) -> Result<()> {
        let ensemble = self.row_selection.ensemble;
        let (tree, width) = (&*ensemble.trees()[index], ensemble.output_width());
        self.row_selection.collect_scored_rows(
            index,
            self.positions.clone(),
            &mut self.scored_rows,
        );
        let divergence_count =
            vectorized!(SimdLevel::selected(), _simd => self.traverse_original_rows(tree));
        for row in self.scored_rows.iter().map(|&row| row as usize) {
            let leaf = self.leaves[row] as usize;
            accumulate_weighted_leaf(
                ensemble.tree_weight(index),
                tree,
                tree.nodes()[leaf],
                &mut self.sums[row * width..],
            );
            self.tree_counts[row] += 1;
        }
        let group_count = self.disjoint_groups.groups.len();
        for &divergence in &self.divergences[..divergence_count] {
            let group = divergence.group as usize;
            self.diverged_masks[divergence.row as usize * (group_count + 1) + group] = 0;
            if self.divergences_by_group[group].is_empty() {
                self.diverged_groups.push(group);
            }
            self.divergences_by_group[group].push(divergence);
        }
        executor.check_cancelled()?;
        while let Some(group) = self.diverged_groups.pop() {
            if group < group_count {
                self.traverse_permuted_rows(index, group);
            }
            self.divergences_by_group[group].clear();
            executor.check_cancelled()?;
        }
        Ok(())
    }

    /// Traverses `tree` with the scored rows interleaved, and returns the number of divergences
    /// recorded.
    #[inline(always)]
    fn traverse_original_rows(&mut self, tree: &Tree) -> usize {
        let (nodes, group_by_feature, n_groups) = (
            tree.nodes(),
            &self.disjoint_groups.group_by_feature[..],
            self.divergences_by_group.len(),
        );
        let UsedFeatures { features, column_by_feature } = self.used_features;
        self.leaves.fill(0);
        self.traversal_buffers[0].clone_from(&self.scored_rows);
        let (rows, leaves) = (&mut self.traversal_buffers[0][..], &mut self.leaves[..]);
        let (permuted_keys, diverged) = (&self.permuted_keys[..], &mut self.diverged_masks[..]);
        let (mut active_count, mut divergence_count) =
            (if nodes[0].is_leaf() { 0 } else { rows.len() }, 0);
        while active_count > 0 {
            let divergences = ensure_len(&mut self.divergences, divergence_count + active_count);
            for row in rows[..active_count].iter().map(|&row| row as usize) {
                let node = nodes[leaves[row] as usize];
                let group = group_by_feature[node.feature()];
                let right_mask = tree.compute_right_mask(
                    node,
                    &permuted_keys
                        [row * features.len() + column_by_feature[node.feature()] as usize],
                );
                let side = right_mask as u8 & 1;
                let diverged = &mut diverged[row * n_groups + group as usize];
                let copy_mask = (right_mask as u8 ^ side.wrapping_neg()) & !*diverged;
                *diverged |= copy_mask;
                let other_child = (node.left_child() + usize::from(side ^ 1)) as u32;
                divergences[divergence_count] =
                    PathDivergence { row: row as u32, node: other_child, group, copy_mask };
                divergence_count += usize::from(copy_mask != 0);
                leaves[row] = node.left_child() as u32 + u32::from(side);
            }
            // A separate loop, so that the loads of the next nodes overlap.
            let mut unfinished_count = 0;
            for offset in 0..active_count {
                rows[unfinished_count] = rows[offset];
                unfinished_count +=
                    usize::from(!nodes[leaves[rows[offset] as usize] as usize].is_leaf());
            }
            active_count = unfinished_count;
        }
        divergence_count
    }

    /// Traverses one group's copies from their divergences to their leaves.
    fn traverse_permuted_rows(&mut self, index: usize, group: usize) {
        let (ensemble, divergences) =
            (self.row_selection.ensemble, &self.divergences_by_group[group]);
        let (tree, width) = (&*ensemble.trees()[index], ensemble.output_width());
        let UsedFeatures { features, column_by_feature } = self.used_features;
        let [slots, nodes] = self
            .traversal_buffers
            .each_mut()
            .map(|buffer| ensure_len(buffer, (divergences.len() + 1) * SLOTS_PER_ROW));
        let mut len = 0;
        for divergence in divergences {
            let copy_indices = &COPY_INDICES_BY_MASK[usize::from(divergence.copy_mask)];
            let first_slot = divergence.row * SLOTS_PER_ROW as u32;
            for (offset, slot) in slots[len..][..SLOTS_PER_ROW].iter_mut().enumerate() {
                *slot = first_slot + u32::from(copy_indices[offset]);
            }
            nodes[len..][..SLOTS_PER_ROW].fill(divergence.node);
            len += usize::from(copy_indices[SLOTS_PER_ROW - 1]);
        }
        let (slots, nodes, permuted_keys) =
            (&slots[..len], &mut nodes[..len], &self.permuted_keys[..]);
        let get_slot_keys = |slot: usize, feature: usize| {
            &permuted_keys
                [slot / SLOTS_PER_ROW * features.len() + column_by_feature[feature] as usize]
        };
        let group_features = self.disjoint_groups.groups[group];
        let overwrite = |keys: &mut KeyBlock, copy_mask: usize| {
            for &feature in group_features {
                for slot in slots.iter().map(|&slot| slot as usize) {
                    let key = get_slot_keys(slot, feature)[(slot & copy_mask) % SLOTS_PER_ROW];
                    keys.set_key(slot, feature, key);
                }
            }
        };
        if let Some(keys) = &mut self.keys
            && group_features.len() <= MAX_OVERWRITTEN_FEATURES
            && len >= MIN_BATCHED_TRAVERSALS
        {
            overwrite(keys, usize::MAX);
            resume_traversals(tree, keys, slots, nodes);
            overwrite(keys, 0);
        } else {
            for (index, slot) in nodes.iter_mut().zip(slots.iter().map(|&slot| slot as usize)) {
                while let node = tree.nodes()[*index as usize]
                    && !node.is_leaf()
                {
                    let is_permuted =
                        self.disjoint_groups.group_by_feature[node.feature()] as usize == group;
                    let copy = if is_permuted { slot % SLOTS_PER_ROW } else { 0 };
                    let key = get_slot_keys(slot, node.feature())[copy];
                    *index = tree.select_child(node, key) as u32;
                }
            }
        }
        let deltas = &mut self.sum_deltas[group * SLOTS_PER_ROW * self.sums.len()..];
        for (&slot, &leaf) in slots.iter().zip(&*nodes) {
            let deltas = &mut deltas[slot as usize * width..];
            accumulate_weighted_leaf(
                ensemble.tree_weight(index),
                tree,
                tree.nodes()[leaf as usize],
                deltas,
            );
            accumulate_weighted_leaf(
                ensemble.tree_weight(index).scale_by(-1.0),
                tree,
                tree.nodes()[self.leaves[slot as usize / SLOTS_PER_ROW] as usize],
                deltas,
            );
        }
    }

    /// Adds each copy's increase in loss to `increases`, which is `rows × groups`. A row that no
    /// tree scored gets NaN.
    pub fn add_loss_increases(&self, evaluator: &LossEvaluator, increases: &mut [f64]) {
        let (ensemble, n_groups) = (self.row_selection.ensemble, self.disjoint_groups.groups.len());
        let (width, len) = (ensemble.output_width(), self.positions.len());
        let mut prediction = vec![0.0; width];
        for (row, increases) in increases.chunks_mut(n_groups).enumerate() {
            if self.tree_counts[row] == 0 {
                increases.fill(f64::NAN);
                continue;
            }
            let mut compute_loss = |deltas: &[f64]| {
                let terms = self.sums[row * width..].iter().zip(deltas);
                prediction.iter_mut().zip(terms).for_each(|(p, (sum, delta))| *p = sum + delta);
                let (position, count) = (self.positions.start + row, self.tree_counts[row]);
                self.row_selection.finalize_prediction(position, &mut prediction, count);
                evaluator.compute_row_loss(position, &prediction)
            };
            let get_deltas = |group, copy| {
                &self.sum_deltas[((group * len + row) * SLOTS_PER_ROW + copy) * width..]
            };
            let baseline_loss = compute_loss(get_deltas(0, 0));
            for (group, increase) in increases.iter_mut().enumerate() {
                *increase += (1..=self.n_copies)
                    .map(|c| compute_loss(get_deltas(group, c)) - baseline_loss)
                    .sum::<f64>();
            }
        }
    }
}

/// For each bit mask, the indices of its copies. The last entry is their count.
static COPY_INDICES_BY_MASK: [[u8; SLOTS_PER_ROW]; 1 << SLOTS_PER_ROW] = {
    let (mut table, mut index) = ([[0; SLOTS_PER_ROW]; 1 << SLOTS_PER_ROW], 0);
    while index < SLOTS_PER_ROW << SLOTS_PER_ROW {
        let (mask, copy) = (index / SLOTS_PER_ROW, index % SLOTS_PER_ROW);
        if copy > 0 && mask >> copy & 1 == 1 {
            table[mask][table[mask][SLOTS_PER_ROW - 1] as usize] = copy as u8;
            table[mask][SLOTS_PER_ROW - 1] += 1;
        }
        index += 1;
    }
    table
};
