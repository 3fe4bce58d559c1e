//! The interaction terms of a split: its contribution at each quadrature point, times
//! `g = (u - 1) / D` of each other group on the path. The parent module defines the symbols.

use fearless_simd::{Simd, f64x4, f64x8, prelude::*};

use super::quadrature::{PointChunk, QuadratureRule, compute_slopes};
use crate::inspection::shap::Lanes;
use crate::inspection::shap::plan::{PlanSplit, ROOT_EDGE, SplitLinks, TreePlan};

/// Returns the index of an unordered pair of groups in a packed lower triangle.
#[inline(always)]
pub fn get_pair_index(first: usize, second: usize) -> usize {
    let larger = first.max(second);
    larger * (larger + 1) / 2 + first.min(second)
}

/// Scratch buffers.
#[derive(Default)]
pub struct PairTerms {
    /// `vectors × points`: the contributions of the current split.
    pub terms: Vec<Lanes>,
    /// For each vector, `Σ term · g` for a group with `u = 0`.
    off_path_sums: Vec<Lanes>,
    /// `edges × chunks`: `g` for `u = 1 / z`. [`ROOT_EDGE`] has it for `u = 0`.
    ratios: Vec<PointChunk>,
    /// For each slot, its group and that group's last edge.
    slots: Vec<(usize, usize)>,
}

impl PairTerms {
    #[inline(always)]
    pub fn resize_buffers(
        &mut self,
        plan: &TreePlan,
        rule: &QuadratureRule,
        edge_count: usize,
        vector_count: usize,
    ) {
        self.terms.resize(vector_count * rule.point_count, Lanes::default());
        self.off_path_sums.resize(vector_count, Lanes::default());
        self.ratios.resize(edge_count * rule.odds.len(), [0.0; _]);
        self.slots.resize(plan.get_max_slot_count(), (0, ROOT_EDGE));
        let points = rule.inverse_points.as_flattened().iter().zip(rule.odds.as_flattened());
        for (ratio, (inverse_point, odds)) in self.ratios.as_flattened_mut().iter_mut().zip(points)
        {
            *ratio = -inverse_point / odds;
        }
    }

    #[inline(always)]
    pub fn enter_edge<S: Simd>(
        &mut self,
        simd: S,
        rule: &QuadratureRule,
        split: &PlanSplit,
        links: &SplitLinks,
        side: usize,
    ) {
        let (edge, inverse_fraction) =
            (split.get_left_edge() + side, split.inverse_fractions[side]);
        self.slots[links.slot as usize] = (split.group as usize, edge);
        let ratios = self.ratios[edge * rule.odds.len()..].iter_mut();
        for ((ratios, odds), inverse_points) in ratios.zip(&rule.odds).zip(&rule.inverse_points) {
            let scaled = compute_slopes(simd, odds, inverse_fraction) * (inverse_fraction - 1.0);
            (scaled * f64x4::from_slice(simd, inverse_points)).store_slice(ratios);
        }
    }

    /// Adds the interactions of `split` with each other group on its path to `sums`.
    #[inline(always)]
    pub fn leave_split<S: Simd>(
        &mut self,
        simd: S,
        rule: &QuadratureRule,
        split: &PlanSplit,
        links: &SplitLinks,
        row_factors: &[Lanes],
        sums: &mut [Lanes],
    ) {
        let (count, point_count) = (self.off_path_sums.len(), rule.point_count);
        let get_ratios =
            |edge: usize| &self.ratios[edge * rule.odds.len()..].as_flattened()[..point_count];
        let ratios = get_ratios(ROOT_EDGE);
        for (vector, sum) in self.off_path_sums.iter_mut().enumerate() {
            sum.store(sum_products(simd, &self.terms[vector * point_count..], ratios));
        }
        // The last slot takes the position of the split's own, so that the loop needs no test.
        let (own_slot, last_slot) = (links.slot as usize, links.slot_count as usize - 1);
        self.slots[own_slot] = self.slots[last_slot];
        for &(group, edge) in &self.slots[..last_slot] {
            let sums = &mut sums[get_pair_index(group, split.group as usize) * count..][..count];
            let (ratios, factors) = (get_ratios(edge), &row_factors[edge * count..][..count]);
            for (vector, (sum, off_path_sum)) in
                sums.iter_mut().zip(&self.off_path_sums).enumerate()
            {
                let on_path_sum = sum_products(simd, &self.terms[vector * point_count..], ratios);
                let on_path = factors[vector].load(simd).simd_gt(f64x8::splat(simd, 0.0));
                sum.add_vector(on_path.select(on_path_sum, off_path_sum.load(simd)));
            }
        }
        self.slots[own_slot] = (split.group as usize, split.previous_edge as usize);
    }
}

#[inline(always)]
fn sum_products<S: Simd>(simd: S, terms: &[Lanes], ratios: &[f64]) -> f64x8<S> {
    let mut sum = f64x8::splat(simd, 0.0);
    for (term, &ratio) in terms[..ratios.len()].iter().zip(ratios) {
        sum += term.load(simd) * ratio;
    }
    sum
}
