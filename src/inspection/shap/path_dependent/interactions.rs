//! Exact SHAP interaction values. The parent module defines the symbols.
//!
//! With `g = (u - 1) / D`, a leaf adds `value · Π z · ∫ g_i · g_j · Π D dt` to the interaction index
//! of groups `i` and `j`. The traversal attributes each term to the deeper of the two splits.

use super::BLOCK_ROWS;
use super::pairs::get_pair_index;
use super::quadrature::QuadratureRules;
use super::traversal::BlockTraversal;
use crate::error::Result;
use crate::executor::Executor;
use crate::inspection::shap::Lanes;
use crate::inspection::shap::schedule::{ShapCache, ShapSchedule, ShapTask};
use crate::inspection::{Contributions, FeatureGroups, RowSelection};
use crate::memory::try_allocate;
use crate::simd::{SimdLevel, vectorized};

const COST_PER_SPLIT: usize = 15;

/// Returns values of shape `rows × groups × groups × outputs`. Each of the two entries of a pair is
/// half of its interaction index, and the diagonal is the remainder of the SHAP value.
pub fn compute_interaction_values(
    selection: &RowSelection,
    feature_groups: FeatureGroups,
    cache: &ShapCache,
    simd_level: SimdLevel,
    executor: &Executor,
) -> Result<Contributions> {
    let (ensemble, group_count) = (selection.ensemble, feature_groups.n_groups);
    let row_width = group_count * group_count * ensemble.output_width();
    let mut values = try_allocate(selection.len(), row_width)?;
    let schedule = ShapSchedule {
        selection,
        feature_groups,
        cache,
        term_count: get_pair_index(group_count, 0),
        max_block_rows: BLOCK_ROWS,
        cost_per_split: COST_PER_SPLIT,
    };
    let rules = QuadratureRules::new(ensemble);
    let kernel = |traversal: &mut BlockTraversal, task: &ShapTask, sums: &mut [Lanes]| {
        task.plans.iter().try_for_each(|plan| {
            let rule = rules.get_rule(plan);
            vectorized!(simd_level, simd => {
                traversal.traverse_plan::<_, true>(simd, task, plan, rule, sums, executor)
            })
        })
    };
    let base_values = schedule.accumulate_terms(&mut values, executor, kernel)?;
    let cost = values.len();
    executor.map_parallel(
        values.chunks_mut(BLOCK_ROWS * row_width),
        cost,
        Vec::new,
        |triangle, block| {
            for matrix in block.chunks_mut(row_width) {
                executor.check_cancelled()?;
                unpack_matrix(matrix, triangle, group_count, ensemble.output_width());
            }
            Ok(())
        },
    )?;
    let scores = selection.compute_leaf_sums(executor)?;
    Ok(Contributions { base_values, values, scores }.rescale_sums(ensemble))
}

/// Expands the packed triangle at the start of `matrix`. `triangle` is a scratch buffer.
fn unpack_matrix(matrix: &mut [f64], triangle: &mut Vec<f64>, group_count: usize, width: usize) {
    triangle.clear();
    triangle.extend_from_slice(&matrix[..get_pair_index(group_count, 0) * width]);
    for (i, entries) in matrix.chunks_mut(group_count * width).enumerate() {
        for output in 0..width {
            let get_sum = |j| triangle[get_pair_index(i, j) * width + output];
            let mut main_effect = get_sum(i);
            for j in (0..group_count).filter(|&j| j != i) {
                entries[j * width + output] = 0.5 * get_sum(j);
                main_effect -= 0.5 * get_sum(j);
            }
            entries[i * width + output] = main_effect;
        }
    }
}
