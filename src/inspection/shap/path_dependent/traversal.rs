//! A depth-first traversal that explains a block of rows, with one row per SIMD lane.

use fearless_simd::{Simd, f64x8, prelude::*};

use super::pairs::{PairTerms, get_pair_index};
use super::quadrature::{PointChunk, QuadratureRule, compute_slopes};
use crate::error::Result;
use crate::executor::Executor;
use crate::inspection::shap::Lanes;
use crate::inspection::shap::block_keys::BlockKeys;
use crate::inspection::shap::plan::{PlanSplit, ROOT_EDGE, TreePlan, count_edges};
use crate::inspection::shap::schedule::ShapTask;
use crate::model::Tree;
use crate::simd::ensure_len;

/// Scratch buffers.
#[derive(Default)]
pub struct BlockTraversal {
    inverse_fractions: Vec<f64>,
    row_factors: Vec<Lanes>,
    edge_values: Vec<Lanes>,
    slopes: Vec<PointChunk>,
    /// The plan index of each split on the path.
    path: Vec<usize>,
    pair_terms: PairTerms,
}

/// The state of the current path. The parent module defines the symbols.
struct PathState<'a> {
    vector_count: usize,
    rule: &'a QuadratureRule,
    /// For each edge, `1 / z`.
    inverse_fractions: &'a mut [f64],
    /// `edges × vectors`: `u`.
    row_factors: &'a mut [Lanes],
    /// `edges × vectors × points`: `P` until the traversal leaves the edge, and then `S`.
    edge_values: &'a mut [Lanes],
    /// `depths × chunks`: `a`.
    slopes: &'a mut [PointChunk],
}

impl BlockTraversal {
    /// Adds to `sums`, which is `groups × vectors`. With `PAIRS` it is `pairs × vectors`, and has
    /// the interaction indices, and the SHAP value in the pair of a group with itself.
    #[inline(always)]
    pub fn traverse_plan<S: Simd, const PAIRS: bool>(
        &mut self,
        simd: S,
        task: &ShapTask,
        plan: &TreePlan,
        rule: &QuadratureRule,
        sums: &mut [Lanes],
        executor: &Executor,
    ) -> Result<()> {
        let tree = &*task.ensemble.trees()[plan.tree_index];
        let (edge_count, vector_count) = (count_edges(tree), task.keys.vector_count);
        let tile_len = vector_count * rule.point_count;
        let mut state = PathState {
            vector_count,
            rule,
            inverse_fractions: ensure_len(&mut self.inverse_fractions, edge_count),
            row_factors: ensure_len(&mut self.row_factors, edge_count * vector_count),
            edge_values: ensure_len(&mut self.edge_values, edge_count * tile_len),
            slopes: ensure_len(&mut self.slopes, tree.depth() * rule.odds.len()),
        };
        state.initialize_root(task.ensemble.tree_weight(plan.tree_index).weight);
        let (path, pair_terms) = (ensure_len(&mut self.path, tree.depth()), &mut self.pair_terms);
        if PAIRS {
            pair_terms.resize_buffers(plan, rule, edge_count, vector_count);
        }

        for (mut index, mut split) in plan.splits.iter().enumerate() {
            executor.check_cancelled()?;
            path[split.edge as usize / 2] = index;
            state.enter_split(simd, tree, split, task.keys);
            let mut side = usize::from(!split.has_child_split[0]);
            let mut is_complete = !split.has_child_split[side];
            while is_complete {
                let group = split.group as usize;
                let term = if PAIRS { get_pair_index(group, group) } else { group };
                let group_sums = &mut sums[term * vector_count..][..vector_count];
                let terms = &mut pair_terms.terms;
                match split.has_child_split {
                    [false, false] => {
                        state.leave_split::<S, PAIRS, false, false>(simd, split, group_sums, terms)
                    }
                    [false, true] => {
                        state.leave_split::<S, PAIRS, false, true>(simd, split, group_sums, terms)
                    }
                    [true, false] => {
                        state.leave_split::<S, PAIRS, true, false>(simd, split, group_sums, terms)
                    }
                    [true, true] => {
                        state.leave_split::<S, PAIRS, true, true>(simd, split, group_sums, terms)
                    }
                }
                if PAIRS {
                    let links = &plan.links[index];
                    pair_terms.leave_split(simd, rule, split, links, state.row_factors, sums);
                }
                let Some(depth) = (split.edge as usize / 2).checked_sub(1) else { return Ok(()) };
                let was_left = split.edge.is_multiple_of(2);
                index = path[depth];
                split = &plan.splits[index];
                (side, is_complete) = (1, !(was_left & split.has_child_split[1]));
            }
            state.compute_child_products(simd, split, side);
            if PAIRS {
                pair_terms.enter_edge(simd, rule, split, &plan.links[index], side);
            }
        }
        Ok(())
    }
}

impl PathState<'_> {
    #[inline(always)]
    fn initialize_root(&mut self, tree_weight: f64) {
        self.inverse_fractions[ROOT_EDGE] = 1.0;
        self.row_factors[..self.vector_count].fill(Lanes([1.0; _]));
        let weights = &self.rule.scaled_weights.as_flattened()[..self.rule.point_count];
        for products in self.edge_values.chunks_mut(weights.len()).take(self.vector_count) {
            for (product, weight) in products.iter_mut().zip(weights) {
                *product = Lanes([weight * tree_weight; _]);
            }
        }
    }

    /// Computes `a`, and `u` below both edges.
    #[inline(always)]
    fn enter_split<S: Simd>(&mut self, simd: S, tree: &Tree, split: &PlanSplit, keys: &BlockKeys) {
        let (previous_edge, left_edge) = (split.previous_edge as usize, split.get_left_edge());
        let inverse_fraction = self.inverse_fractions[previous_edge];
        self.inverse_fractions[left_edge..][..2].copy_from_slice(&split.inverse_fractions);
        let slopes = &mut self.slopes[split.edge as usize / 2 * self.rule.odds.len()..];
        for (slopes, odds) in slopes.iter_mut().zip(&self.rule.odds) {
            compute_slopes(simd, odds, inverse_fraction).store_slice(slopes);
        }
        let count = keys.vector_count;
        let (above, below) = self.row_factors.split_at_mut(left_edge * count);
        let previous = &above[previous_edge * count..][..count];
        let (left, right) = below[..2 * count].split_at_mut(count);
        let zero = f64x8::splat(simd, 0.0);
        let left_factor = f64x8::splat(simd, split.inverse_fractions[0]);
        let right_factor = f64x8::splat(simd, split.inverse_fractions[1]);
        keys.for_each_right_mask(
            simd,
            tree,
            split.node,
            #[inline(always)]
            |vector, goes_right| {
                let on_path = previous[vector].load(simd).simd_gt(zero);
                left[vector].store((on_path & !goes_right).select(left_factor, zero));
                right[vector].store((on_path & goes_right).select(right_factor, zero));
            },
        );
    }

    /// Computes `P` of the child on `side`.
    #[inline(always)]
    fn compute_child_products<S: Simd>(&mut self, simd: S, split: &PlanSplit, side: usize) {
        let (count, point_count) = (self.vector_count, self.rule.point_count);
        let (child_edge, tile_len) = (split.get_left_edge() + side, count * point_count);
        let slopes = get_slopes(self.slopes, self.rule, split);
        let previous = &self.row_factors[split.previous_edge as usize * count..][..count];
        let factors = &self.row_factors[child_edge * count..][..count];
        let (above, below) = self.edge_values.split_at_mut(child_edge * tile_len);
        let products = &above[split.edge as usize * tile_len..];
        for (vector, (factor, previous)) in factors.iter().zip(previous).enumerate() {
            let delta = factor.load(simd) - previous.load(simd);
            let products = &products[vector * point_count..][..point_count];
            let children = &mut below[vector * point_count..][..point_count];
            for ((child, product), &slope) in children.iter_mut().zip(products).zip(slopes) {
                let product = product.load(simd);
                child.store(product + product * slope * delta);
            }
        }
    }

    /// Adds the contributions of `split` to `sums`, and replaces its `P` with its `S`. `LEFT` and
    /// `RIGHT` are [`PlanSplit::has_child_split`]. With `PAIRS`, `terms` gets each point's term.
    #[inline(always)]
    fn leave_split<S: Simd, const PAIRS: bool, const LEFT: bool, const RIGHT: bool>(
        &mut self,
        simd: S,
        split: &PlanSplit,
        sums: &mut [Lanes],
        terms: &mut [Lanes],
    ) {
        let (count, point_count) = (self.vector_count, self.rule.point_count);
        let (left_edge, tile_len) = (split.get_left_edge(), count * point_count);
        let slopes = get_slopes(self.slopes, self.rule, split);
        let previous = &self.row_factors[split.previous_edge as usize * count..][..count];
        let (left_factors, right_factors) =
            self.row_factors[left_edge * count..][..2 * count].split_at(count);
        let (above, below) = self.edge_values.split_at_mut(left_edge * tile_len);
        let values = &mut above[split.edge as usize * tile_len..][..tile_len];
        let (left_sums, right_sums) = below[..2 * tile_len].split_at(tile_len);
        let left_value = f64x8::splat(simd, split.weighted_values[0]);
        let right_value = f64x8::splat(simd, split.weighted_values[1]);
        for (vector, sum) in sums[..count].iter_mut().enumerate() {
            let previous = previous[vector].load(simd);
            let left_delta = left_factors[vector].load(simd) - previous;
            let right_delta = right_factors[vector].load(simd) - previous;
            let start = vector * point_count;
            let values = &mut values[start..][..point_count];
            let left_sums = &left_sums[start..][..point_count];
            let right_sums = &right_sums[start..][..point_count];
            let terms = if PAIRS { &mut terms[start..][..point_count] } else { &mut [] };
            let mut total = f64x8::splat(simd, 0.0);
            for point in 0..point_count {
                let left = if LEFT { left_sums[point].load(simd) } else { left_value };
                let right = if RIGHT { right_sums[point].load(simd) } else { right_value };
                let change = (left * left_delta + right * right_delta) * slopes[point];
                let term = values[point].load(simd) * slopes[point] * change;
                values[point].store(left + right + change);
                total += term;
                if PAIRS {
                    terms[point].store(term);
                }
            }
            sum.add_vector(total);
        }
    }
}

#[inline(always)]
fn get_slopes<'a>(slopes: &'a [PointChunk], rule: &QuadratureRule, split: &PlanSplit) -> &'a [f64] {
    &slopes[split.edge as usize / 2 * rule.odds.len()..].as_flattened()[..rule.point_count]
}
