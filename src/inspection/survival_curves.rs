//! The survival function and the cumulative hazard, from the training rows in each leaf.

use std::ops::Range;

use super::leaf_rows::LeafRows;
use super::row_selection::RowSelection;
use crate::data::{HazardIncrement, SurvivalData};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::try_allocate;
use crate::predict::{KeyBlock, find_leaves};

/// The rows of a block share the curve of each leaf, so larger blocks compute fewer curves.
const MAX_BLOCK_ROWS: usize = 4096;

/// The times at which curves are evaluated.
#[derive(Clone, Copy)]
pub struct TimeGrid<'a> {
    pub n_points: usize,
    /// By time index, the first grid point that is not earlier, or `n_points` if there is none.
    pub first_points: &'a [u32],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CurveKind {
    /// The Kaplan-Meier estimate.
    Survival,
    /// The Nelson-Aalen estimate.
    CumulativeHazard,
}

/// Returns `rows × grid points`: the mean of the trees' curves, or NaN if every tree masks the row.
pub fn predict_survival_curves(
    selection: &RowSelection,
    (leaf_rows, data): (&LeafRows, SurvivalData),
    grid: TimeGrid,
    kind: CurveKind,
    executor: &Executor,
) -> Result<Vec<f64>> {
    data.validate(data.outcomes.len(), grid.first_points.len())?;
    let (trees, parts) = (selection.ensemble.trees(), leaf_rows.split_by_tree(selection.ensemble)?);
    let (width, block_rows) = (grid.n_points, selection.choose_block_rows(MAX_BLOCK_ROWS));
    let mut out = try_allocate(selection.len(), width)?;
    executor.add_total_work(selection.len());
    let predict_block = |keys: &mut KeyBlock, (positions, out): (Range<usize>, &mut [f64])| {
        selection.fill_key_block(keys, positions.len(), |offset| positions.start + offset);
        let (mut offsets, mut leaves, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut increments, mut steps) = (Vec::new(), Vec::new());
        let mut tree_counts = vec![0.0; positions.len()];
        for (index, (tree, tree_rows)) in trees.iter().zip(&parts).enumerate() {
            selection.collect_scored_rows(index, positions.clone(), &mut offsets);
            leaves.resize(offsets.len(), 0);
            find_leaves(tree, keys, &offsets, &mut leaves);
            pairs.clear();
            pairs.extend(leaves.iter().copied().zip(offsets.iter().copied()));
            pairs.sort_unstable_by_key(|&(leaf, _)| leaf);
            for leaf_pairs in pairs.chunk_by(|a, b| a.0 == b.0) {
                let rows = tree_rows.get_rows(leaf_pairs[0].0 as usize);
                let is_valid = rows.iter().all(|&row| (row as usize) < data.outcomes.len());
                ensure!(is_valid, "a stored leaf row is out of range");
                increments.clear();
                increments.extend(data.iter_hazard_increments(rows));
                compute_steps(&increments, grid, kind, &mut steps);
                for &(_, offset) in leaf_pairs {
                    executor.check_cancelled()?;
                    let curve = &mut out[offset as usize * width..][..width];
                    steps.iter().for_each(|&(point, step)| curve[point] += step);
                    tree_counts[offset as usize] += 1.0;
                }
            }
        }
        for (curve, tree_count) in out.chunks_mut(width).zip(tree_counts) {
            let mut total = 0.0;
            for value in curve {
                total += *value;
                *value = match kind {
                    CurveKind::Survival => (1.0 - total / tree_count).clamp(0.0, 1.0),
                    CurveKind::CumulativeHazard => total / tree_count,
                };
            }
        }
        executor.add_completed_work(positions.len());
        Ok(())
    };
    let blocks = selection.iter_blocks(block_rows).zip(out.chunks_mut(block_rows * width.max(1)));
    let leaf_size = (leaf_rows.rows.len() / leaf_rows.end_offsets.len()).max(1);
    let cost = selection.estimate_cost().saturating_mul(leaf_size);
    executor.map_parallel(blocks, cost, KeyBlock::default, predict_block)?;
    Ok(out)
}

/// Replaces `steps` with the grid points at which a leaf's curve changes, and the size of each
/// change. `increments` are in descending order of time.
fn compute_steps(
    increments: &[HazardIncrement],
    grid: TimeGrid,
    kind: CurveKind,
    steps: &mut Vec<(usize, f64)>,
) {
    steps.clear();
    let mut survival = 1.0;
    for &HazardIncrement { time_index, hazard } in increments.iter().rev() {
        let point = grid.first_points[time_index] as usize;
        if point >= grid.n_points {
            return;
        }
        let step = if kind == CurveKind::Survival { survival * hazard } else { hazard };
        survival *= 1.0 - hazard;
        match steps.last_mut() {
            Some((last_point, last_step)) if *last_point == point => *last_step += step,
            _ => steps.push((point, step)),
        }
    }
}
