//! Exact interventional SHAP values: the mean of the Shapley values against each background row.
//!
//! A row *fails* a feature group if it violates one of the group's splits on the path to a node. A
//! row and a background row are *compatible* if they fail no common group: only then does some
//! coalition reach the node. If at a leaf the row fails `a` groups and the background row `b`, each
//! of the `b` gains `value · a! (b - 1)! / (a + b)!`, and each of the `a` loses
//! `value · (a - 1)! b! / (a + b)!`.
//!
//! A leaf either enumerates the compatible pairs, or tabulates the result for every set of failed
//! groups. Where both are possible, the weights are scaled to integers. So both give the same bits,
//! and the choice may depend on the rows.

mod leaf_table;
mod traversal;
mod weights;

use self::traversal::{BACKGROUND_ROWS, BLOCK_ROWS, PlanTask, Traversal};
use self::weights::{ShapleyWeights, WEIGHT_SCALE};
use super::Lanes;
use super::block_keys::BlockKeys;
use super::schedule::{ShapCache, ShapSchedule, ShapTask};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::inspection::{Contributions, FeatureGroups, RowSelection};
use crate::simd::{SimdLevel, vectorized};

/// The estimated cost of one split for one row and one block of background rows.
const COST_PER_SPLIT: usize = 10;

pub fn compute_interventional_values(
    selection: &RowSelection,
    background: &RowSelection,
    feature_groups: FeatureGroups,
    cache: &ShapCache,
    simd_level: SimdLevel,
    executor: &Executor,
) -> Result<Contributions> {
    ensure!(background.len() > 0, "background has no rows");
    let (ensemble, width) = (selection.ensemble, selection.ensemble.output_width());
    let mut out = Contributions::zeros(selection, feature_groups)?;
    let max_depth = ensemble.trees().iter().map(|tree| tree.depth()).max().unwrap_or(0);
    let weights = ShapleyWeights::new(max_depth.min(feature_groups.n_groups))?;
    let schedule = ShapSchedule {
        selection,
        feature_groups,
        cache,
        term_count: feature_groups.n_groups,
        max_block_rows: BLOCK_ROWS,
        cost_per_split: COST_PER_SPLIT * background.len().div_ceil(BACKGROUND_ROWS),
    };
    type Scratch = (Traversal, BlockKeys);
    let kernel = |(traversal, background_keys): &mut Scratch,
                  task: &ShapTask,
                  sums: &mut [Lanes]| {
        for positions in background.iter_blocks(BACKGROUND_ROWS) {
            background_keys.fill_rows(background, positions);
            for plan in task.plans {
                let task = PlanTask {
                    tree: &ensemble.trees()[plan.tree_index],
                    plan,
                    weights: &weights,
                    keys: task.keys,
                    background_keys,
                    value_scale: ensemble.tree_weight(plan.tree_index).weight
                        / (WEIGHT_SCALE * background.len() as f64),
                };
                vectorized!(simd_level, simd => traversal.traverse_plan(simd, &task, sums, executor))?;
            }
        }
        Ok(())
    };
    schedule.accumulate_terms(&mut out.values, executor, kernel)?;
    for sums in background.compute_leaf_sums(executor)?.chunks(width) {
        out.base_values.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
    }
    out.base_values.iter_mut().for_each(|total| *total /= background.len() as f64);
    out.scores = selection.compute_leaf_sums(executor)?;
    Ok(out.rescale_sums(ensemble))
}
