//! Exact path-dependent TreeSHAP, by Gauss-Legendre quadrature.
//!
//! On the path to a leaf, let `z` be the fraction of the training weight that satisfies all splits
//! on one feature group. Let the *row factor* `u` be `1 / z` if the row satisfies them, and 0
//! otherwise. With `D = 1 - t + t·u`, the leaf's contribution to that group is
//! `value · Π z · ∫ (u - 1) / D · Π D dt` over `0..1`, where the products are over all groups. The
//! integrand is a polynomial, so the quadrature is exact.
//!
//! Let an edge change its group's `u` by `δ`, and let `a = t / D` above the edge. The edge
//! multiplies `Π D` by `1 + δ·a`, and the changes in `(u - 1) / D` telescope along a path. So with
//!
//! - `P`: `Π D` down to a split, times the quadrature weight over `t²`, and
//! - `S`: the sum over a subtree's leaves of `value · Π z`, times the factors of its own edges,
//!
//! a split has `N = a · (δ_left · S_left + δ_right · S_right)`, its `S` is `S_left + S_right + N`,
//! and its group gains `Σ a · P · N` over the points. Since `δ` is 0 for a row that already violates
//! a split on the group, `a` is the same for all rows.

mod interactions;
mod pairs;
mod quadrature;
mod single_row;
mod traversal;

pub use self::interactions::compute_interaction_values;

use self::quadrature::QuadratureRules;
use self::single_row::SingleRowTraversal;
use self::traversal::BlockTraversal;
use super::Lanes;
use super::schedule::{ShapCache, ShapSchedule, ShapTask};
use crate::error::Result;
use crate::executor::Executor;
use crate::inspection::{Contributions, FeatureGroups, RowSelection};
use crate::simd::{SimdLevel, vectorized};

const BLOCK_ROWS: usize = 64;
/// Up to this many rows are faster one at a time than in a partly filled vector.
const MAX_SINGLE_ROWS: usize = 2;
const COST_PER_SPLIT: usize = 3;

pub fn compute_shap_values(
    selection: &RowSelection,
    feature_groups: FeatureGroups,
    cache: &ShapCache,
    simd_level: SimdLevel,
    executor: &Executor,
) -> Result<Contributions> {
    let mut out = Contributions::zeros(selection, feature_groups)?;
    let schedule = ShapSchedule {
        selection,
        feature_groups,
        cache,
        term_count: feature_groups.n_groups,
        max_block_rows: BLOCK_ROWS,
        cost_per_split: COST_PER_SPLIT,
    };
    let rules = QuadratureRules::new(selection.ensemble);
    type Scratch = (SingleRowTraversal, BlockTraversal);
    let kernel = |(single, block): &mut Scratch, task: &ShapTask, sums: &mut [Lanes]| {
        for plan in task.plans {
            let rule = rules.get_rule(plan);
            if task.keys.row_count > MAX_SINGLE_ROWS {
                vectorized!(simd_level, simd => {
                    block.traverse_plan::<_, false>(simd, task, plan, rule, sums, executor)
                })?;
                continue;
            }
            for row in 0..task.keys.row_count {
                executor.check_cancelled()?;
                vectorized!(simd_level, simd => single.traverse_plan(simd, task, plan, rule, row, sums));
            }
        }
        Ok(())
    };
    out.base_values = schedule.accumulate_terms(&mut out.values, executor, kernel)?;
    out.scores = selection.compute_leaf_sums(executor)?;
    Ok(out.rescale_sums(selection.ensemble))
}
