//! Explains one row, with one quadrature point per SIMD lane, in two branchless passes over a plan.
//!
//! The operations and their order are those of `traversal.rs`, so the sums are bit-identical.

use std::hint::select_unpredictable;

use fearless_simd::{Simd, f64x2, f64x4, prelude::*};

use super::quadrature::{POINTS_PER_CHUNK, PointChunk, QuadratureRule, compute_slopes};
use crate::inspection::shap::Lanes;
use crate::inspection::shap::plan::{ROOT_EDGE, TreePlan, count_edges};
use crate::inspection::shap::schedule::ShapTask;
use crate::simd::{AlignedBuffer, ensure_len};

static INDICATORS_BY_SIDE: [[f64; 2]; 2] = [[1.0, 0.0], [0.0, 1.0]];

/// Scratch buffers. The parent module defines the symbols.
#[derive(Default)]
pub struct SingleRowTraversal {
    /// For each edge, `1 / z`.
    inverse_fractions: Vec<f64>,
    /// For each edge, `u`.
    row_factors: Vec<f64>,
    /// `edges × chunks`: `P` in the first pass, and `S` in the second.
    edge_values: AlignedBuffer<f64>,
    /// For each split, `δ` of both edges and `1 / z` above them.
    split_factors: Vec<[f64; 3]>,
    /// `splits × chunks`: `a · P`.
    scaled_products: AlignedBuffer<f64>,
}

impl SingleRowTraversal {
    /// Adds to lane `row` of `sums`, which has one vector per feature group.
    #[inline(always)]
    pub fn traverse_plan<S: Simd>(
        &mut self,
        simd: S,
        task: &ShapTask,
        plan: &TreePlan,
        rule: &QuadratureRule,
        row: usize,
        sums: &mut [Lanes],
    ) {
        // Constant counts unroll the loops over chunks.
        match rule.odds.len() {
            1 => self.traverse_chunks(simd, task, plan, rule, 1, row, sums),
            2 => self.traverse_chunks(simd, task, plan, rule, 2, row, sums),
            count => self.traverse_chunks(simd, task, plan, rule, count, row, sums),
        }
    }

    #[inline(always)]
    #[expect(clippy::too_many_arguments)]
    fn traverse_chunks<S: Simd>(
        &mut self,
        simd: S,
        task: &ShapTask,
        plan: &TreePlan,
        rule: &QuadratureRule,
        chunk_count: usize,
        row: usize,
        sums: &mut [Lanes],
    ) {
        let (tree, odds) = (&*task.ensemble.trees()[plan.tree_index], &rule.odds[..chunk_count]);
        let load = |chunk: &PointChunk| f64x4::from_slice(simd, chunk);
        // The last edge has the `S` of no split, which is 0.
        let (zero_edge, point_count) = (count_edges(tree), chunk_count * POINTS_PER_CHUNK);
        let inverse_fractions = ensure_len(&mut self.inverse_fractions, zero_edge);
        let row_factors = ensure_len(&mut self.row_factors, zero_edge);
        let split_factors = ensure_len(&mut self.split_factors, plan.splits.len());
        let (edge_values, _) =
            self.edge_values.ensure_len((zero_edge + 1) * point_count).as_chunks_mut();
        let (scaled_products, _) =
            self.scaled_products.ensure_len(plan.splits.len() * point_count).as_chunks_mut();
        (inverse_fractions[ROOT_EDGE], row_factors[ROOT_EDGE]) = (1.0, 1.0);
        edge_values[zero_edge * chunk_count..].fill([0.0; _]);
        let tree_weight = task.ensemble.tree_weight(plan.tree_index).weight;
        for (product, weights) in edge_values.iter_mut().zip(&rule.scaled_weights) {
            (load(weights) * tree_weight).store_slice(product);
        }

        let records = split_factors.iter_mut().zip(scaled_products.chunks_exact_mut(chunk_count));
        for (split, (factors, scaled_products)) in plan.splits.iter().zip(records) {
            let (node, left_edge) = (split.node, split.get_left_edge());
            let inverse_fraction = inverse_fractions[split.previous_edge as usize];
            let row_factor = f64x2::splat(simd, row_factors[split.previous_edge as usize]);
            let key = task.keys.get_key(row, node.feature());
            let side = (tree.select_child(node, key) - node.left_child()) % 2;
            // Multiplying by indicators avoids branches. `u` is either 0 or at least 1.
            let child_factors = f64x2::from_slice(simd, &split.inverse_fractions)
                * f64x2::from_slice(simd, &INDICATORS_BY_SIDE[side])
                * row_factor.min(1.0);
            inverse_fractions[left_edge..][..2].copy_from_slice(&split.inverse_fractions);
            child_factors.store_slice(&mut row_factors[left_edge..][..2]);
            let deltas = child_factors - row_factor;
            *factors = [deltas[0], deltas[1], inverse_fraction];
            for (chunk, odds) in odds.iter().enumerate() {
                let product = load(&edge_values[split.edge as usize * chunk_count + chunk]);
                let scaled = product * compute_slopes(simd, odds, inverse_fraction);
                scaled.store_slice(&mut scaled_products[chunk]);
                let children = &mut edge_values[left_edge * chunk_count..][..2 * chunk_count];
                (product + scaled * deltas[0]).store_slice(&mut children[chunk]);
                (product + scaled * deltas[1]).store_slice(&mut children[chunk_count + chunk]);
            }
        }

        for index in plan.postorder.iter().map(|&index| index as usize) {
            let (split, factors) = (&plan.splits[index], &split_factors[index]);
            let scaled_products = &scaled_products[index * chunk_count..][..chunk_count];
            let [left_edge, right_edge] = [0, 1].map(|side| {
                let edge = split.get_left_edge() + side;
                select_unpredictable(split.has_child_split[side], edge, zero_edge) * chunk_count
            });
            let mut total = 0.0;
            for (chunk, odds) in odds.iter().enumerate() {
                let left = load(&edge_values[left_edge + chunk]) + split.weighted_values[0];
                let right = load(&edge_values[right_edge + chunk]) + split.weighted_values[1];
                let change = (left * factors[0] + right * factors[1])
                    * compute_slopes(simd, odds, factors[2]);
                (left + right + change)
                    .store_slice(&mut edge_values[split.edge as usize * chunk_count + chunk]);
                let terms = load(&scaled_products[chunk]) * change;
                total = terms.as_slice().iter().fold(total, |total, term| total + term);
            }
            sums[split.group as usize].0[row] += total;
        }
    }
}
