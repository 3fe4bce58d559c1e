//! The weights, targets and exact costs of a subtree with at most 16 rows.
//!
//! Each row is one SIMD lane and each node is a [`RowMask`], so rows never move. A score is a sum
//! over statistics (outputs or class indicators), so one formula covers squared error and Gini
//! impurity, and another covers Poisson deviance and entropy.

use fearless_simd::{Simd, f32x16, f64x8, mask64x8, prelude::*};

use crate::criterion::{
    ClassImpurity, FittedLeaf, GainRatio, GiniSums, NumericTargets, RowWeights, build_vector_leaf,
    compute_weighted_entropy, sum_lanes,
};
use crate::data::NodeRows;
use crate::model::{LeafEntry, Node, compute_divergence};
use crate::simd::{LANES, iter_set_bits, mask_first_bits};
use crate::split::GainFunction;

/// Above this ratio of total weight to smallest weight, `f32` scores prune too few candidates.
const MAX_WEIGHT_RATIO: f64 = 2048.0;

/// A set of rows of a small subtree, one bit per row position.
pub type RowMask = u16;

/// One value per row.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct RowValues([f64; LANES]);

#[derive(Default)]
#[repr(align(64))]
pub struct SmallSubtree {
    weights: RowValues,
    /// The targets of the first output, stored inline because most models have no other.
    targets: RowValues,
    /// The weights divided by the smallest weight.
    pub weights_f32: [f32; LANES],
    /// For classification, each row's class and the mask of all rows of that class.
    classes: [(u32, RowMask); LANES],
    extra_targets: Vec<RowValues>,
    /// Each child of a valid split must contain a row from each of these masks.
    pub required_row_masks: Vec<RowMask>,
    pub gain_function: GainFunction,
    /// The factor that normalizes targets; `None` for classification.
    target_scale: Option<f64>,
    has_vector_leaves: bool,
    omits_complements: bool,
}

impl SmallSubtree {
    /// Loads up to 16 rows. Returns whether their weights are within [`MAX_WEIGHT_RATIO`].
    #[inline(always)]
    pub(super) fn load_rows<S: Simd>(
        &mut self,
        simd: S,
        rows: &NodeRows,
        weights: RowWeights,
        numeric_targets: Option<NumericTargets>,
        gain_function: GainFunction,
    ) -> bool {
        let (mut min_weight, mut total) = (f64::INFINITY, 0.0);
        (self.weights, self.targets) = Default::default();
        for (position, (&row, &count)) in
            rows.rows().iter().zip(rows.counts()).enumerate().take(LANES)
        {
            let weight = weights.get_weight(row as usize, count as u32);
            (min_weight, total) =
                (if weight < min_weight { weight } else { min_weight }, total + weight);
            self.weights.0[position] = weight;
            if let Some(numeric_targets) = numeric_targets {
                self.targets.0[position] =
                    numeric_targets.values[row as usize * numeric_targets.width];
            }
        }
        for (run, positions) in rows.class_runs.iter().zip(rows.iter_class_ranges()) {
            let row_mask = mask_first_bits(positions.end) & !mask_first_bits(positions.start);
            for (position, class) in self.classes.iter_mut().enumerate() {
                *class = if position >= positions.start { (run.class, row_mask) } else { *class };
            }
        }
        let weight_scale = min_weight.recip();
        self.weights_f32 = self.weights.0.map(|weight| (weight * weight_scale) as f32);
        self.target_scale = numeric_targets.map(|numeric_targets| numeric_targets.scale.recip());
        (self.gain_function, self.has_vector_leaves) = (
            gain_function,
            numeric_targets.is_some_and(|numeric_targets| numeric_targets.has_vector_leaves),
        );
        self.extra_targets.clear();
        self.required_row_masks.clear();
        if let Some(numeric_targets) =
            numeric_targets.filter(|_| !self.is_single_output_quadratic())
        {
            self.load_outputs(simd, rows, numeric_targets);
        }
        total <= MAX_WEIGHT_RATIO * min_weight
    }

    #[inline(always)]
    fn load_outputs<S: Simd>(&mut self, simd: S, rows: &NodeRows, numeric_targets: NumericTargets) {
        self.omits_complements = numeric_targets.omits_complements;
        self.extra_targets.resize(numeric_targets.width - 1, RowValues::default());
        for (position, &row) in rows.rows().iter().enumerate().take(LANES) {
            for (targets, &target) in
                self.extra_targets.iter_mut().zip(&numeric_targets.get_row(row)[1..])
            {
                targets.0[position] = target;
            }
        }
        if self.gain_function == (GainFunction::Divergence { allows_zero: false }) {
            for targets in [&self.targets].into_iter().chain(&self.extra_targets) {
                let zero_rows = targets.mask_equal_rows(simd, 0.0) & mask_first_bits(rows.len());
                self.required_row_masks.extend((zero_rows != 0).then_some(!zero_rows));
            }
        }
    }

    /// Returns whether the criterion is single-output squared error or Gini impurity.
    #[inline(always)]
    pub fn is_single_output_quadratic(&self) -> bool {
        self.gain_function == GainFunction::Quadratic && !self.has_vector_leaves
    }

    /// Returns whether building a pure leaf appends leaf entries.
    #[inline(always)]
    pub fn has_vector_leaves(&self) -> bool {
        self.has_vector_leaves
    }

    #[inline(always)]
    fn iter_outputs(&self) -> impl Iterator<Item = &RowValues> {
        let get_extra_targets = |output: usize| self.extra_targets.get(output.wrapping_sub(1));
        (0..=self.extra_targets.len())
            .map(move |output| get_extra_targets(output).unwrap_or(&self.targets))
    }

    #[inline(always)]
    pub fn is_pure<S: Simd>(&self, simd: S, row_mask: RowMask) -> bool {
        if self.target_scale.is_none() {
            return row_mask & !self.classes[find_first_row(row_mask)].1 == 0;
        }
        let mut differing_rows = self.targets.mask_differing_rows(simd, row_mask);
        for targets in &self.extra_targets {
            differing_rows |= targets.mask_differing_rows(simd, row_mask);
        }
        differing_rows == 0
    }

    #[inline(always)]
    pub fn build_pure_leaf<S: Simd>(
        &self,
        simd: S,
        row_mask: RowMask,
        index: u32,
        entries: &mut Vec<LeafEntry>,
    ) -> FittedLeaf {
        let leaf = match self.target_scale {
            None => Node::new_entries_leaf(index, self.classes[find_first_row(row_mask)].0, 0),
            Some(_) if !self.has_vector_leaves => {
                Node::new_value_leaf(index, self.targets.0[find_first_row(row_mask)])
            }
            Some(_) => build_vector_leaf(
                index,
                self.iter_outputs().map(|targets| targets.0[find_first_row(row_mask)]),
                self.omits_complements,
                entries,
            ),
        };
        FittedLeaf {
            node: leaf,
            weight: sum_rows(self.weights.load_halves(simd), row_mask),
            impurity: 0.0,
        }
    }

    #[inline(always)]
    fn iter_class_masks(&self, row_mask: RowMask) -> impl Iterator<Item = RowMask> {
        let mut remaining_rows = row_mask;
        std::iter::from_fn(move || {
            let class = remaining_rows & self.classes[find_first_row(remaining_rows)].1;
            remaining_rows &= !class;
            (class != 0).then_some(class)
        })
    }

    /// Returns whether the node has more than two classes, so that
    /// [`SmallSubtree::compute_statistic_f32`] is not sufficient.
    #[inline(always)]
    pub fn is_multiclass(&self, row_mask: RowMask) -> bool {
        let without_first = |remaining_rows: RowMask| {
            remaining_rows & !self.classes[find_first_row(remaining_rows)].1
        };
        self.target_scale.is_none() && without_first(without_first(row_mask)) != 0
    }

    /// Returns each target minus that of the node's first row; zero outside the node.
    #[inline(always)]
    fn compute_target_offsets<S: Simd>(
        &self,
        simd: S,
        targets: &RowValues,
        row_mask: RowMask,
    ) -> [f64x8<S>; 2] {
        let Some(scale) = self.target_scale else {
            return select_rows(
                [f64x8::splat(simd, 1.0); 2],
                row_mask & !self.classes[find_first_row(row_mask)].1,
            );
        };
        let ([low, high], origin) =
            (targets.load_halves(simd), targets.0[find_first_row(row_mask)] * scale);
        select_rows([low * scale - origin, high * scale - origin], row_mask)
    }

    /// Returns the only statistic of one output or of two classes, times `weights_f32`.
    #[inline(always)]
    pub fn compute_statistic_f32<S: Simd>(&self, simd: S, row_mask: RowMask) -> f32x16<S> {
        let [low, high] = self.compute_target_offsets(simd, &self.targets, row_mask);
        low.narrow(high) * f32x16::from_slice(simd, &self.weights_f32)
    }

    /// Calls `visit` for each statistic that varies in the node, with the rows where it may be
    /// nonzero and its values times `weights_f32`.
    #[inline(always)]
    pub fn for_each_statistic_f32<S: Simd>(
        &self,
        simd: S,
        row_mask: RowMask,
        mut visit: impl FnMut(RowMask, &[f32; LANES]),
    ) {
        let Some(scale) = self.target_scale else {
            for class in self.iter_class_masks(row_mask) {
                visit(class, &self.weights_f32);
            }
            return;
        };
        for targets in self.iter_outputs() {
            if targets.mask_differing_rows(simd, row_mask) != 0 {
                let [low, high] = match (self.gain_function, targets.load_halves(simd)) {
                    (GainFunction::Quadratic, _) => {
                        self.compute_target_offsets(simd, targets, row_mask)
                    }
                    (_, [low, high]) => [low * scale, high * scale],
                };
                let values = low.narrow(high) * f32x16::from_slice(simd, &self.weights_f32);
                visit(row_mask, values.as_array());
            }
        }
    }

    /// Returns the node's weight times its impurity, on the scale of
    /// [`SmallSubtree::compute_split_cost`].
    #[inline(always)]
    pub fn compute_weighted_impurity<S: Simd>(&self, simd: S, row_mask: RowMask) -> f64 {
        let Some(scale) =
            self.target_scale.filter(|_| self.gain_function != GainFunction::Quadratic)
        else {
            return self.compute_child_cost(simd, row_mask, row_mask);
        };
        let mut weighted_impurity = 0.0;
        for targets in self.iter_outputs() {
            let center = self.compute_mean(simd, targets, row_mask) * scale;
            for row in iter_set_bits(row_mask.into()) {
                let target = targets.0[row] * scale;
                weighted_impurity +=
                    self.weights.0[row] * compute_divergence(center, target, target - center);
            }
        }
        weighted_impurity
    }

    /// Returns the exact cost of the split that sends the rows in `left` left.
    #[inline(always)]
    pub fn compute_split_cost<S: Simd>(
        &self,
        simd: S,
        row_mask: RowMask,
        weighted_impurity: f64,
        left: RowMask,
    ) -> f64 {
        let children_cost = self.compute_child_cost(simd, row_mask, left)
            + self.compute_child_cost(simd, row_mask, row_mask ^ left);
        if self.gain_function != GainFunction::GainRatio {
            return children_cost;
        }
        let weights = self.weights.load_halves(simd);
        GainRatio::compute_split_cost(
            weighted_impurity,
            children_cost,
            [sum_rows(weights, left), sum_rows(weights, row_mask ^ left)],
        )
    }

    /// Returns the child's weight times its impurity, up to terms that no split of the node
    /// changes.
    #[inline(always)]
    fn compute_child_cost<S: Simd>(&self, simd: S, row_mask: RowMask, child_mask: RowMask) -> f64 {
        let (weights, is_quadratic) =
            (self.weights.load_halves(simd), self.gain_function == GainFunction::Quadratic);
        if self.is_multiclass(row_mask) || (self.target_scale.is_none() && !is_quadratic) {
            let (mut class_weights, mut count) = ([0.0; LANES], 0);
            let mut sums = GiniSums::default();
            for class in self.iter_class_masks(child_mask) {
                let weight = sum_rows(weights, class);
                sums.add_weight(weight, 0.0);
                class_weights[count % LANES] = weight;
                count += 1;
            }
            return if is_quadratic {
                // Halved to match the two-class case below, the squared error of one indicator.
                0.5 * sums.compute_weighted_impurity()
            } else {
                compute_weighted_entropy(&class_weights[..count], sums.total_weight)
            };
        }
        let (weight, mut cost) = (sum_rows(weights, child_mask), 0.0);
        for targets in self.iter_outputs() {
            if let Some(scale) = self.target_scale.filter(|_| !is_quadratic) {
                let ([low, high], center) =
                    (targets.load_halves(simd), self.compute_mean(simd, targets, row_mask));
                let target_sum =
                    sum_rows([low * scale * weights[0], high * scale * weights[1]], child_mask);
                let [low, high] = [(low - center) * scale, (high - center) * scale];
                let residual_sum = sum_rows([low * weights[0], high * weights[1]], child_mask);
                cost -= compute_divergence(center * scale * weight, target_sum, residual_sum);
            } else {
                let [low, high] = self.compute_target_offsets(simd, targets, row_mask);
                let weighted = [low * weights[0], high * weights[1]];
                let total = sum_rows(weighted, child_mask);
                cost += sum_rows([weighted[0] * low, weighted[1] * high], child_mask)
                    - total / weight * total;
            }
        }
        cost
    }

    #[inline(always)]
    fn compute_mean<S: Simd>(&self, simd: S, targets: &RowValues, row_mask: RowMask) -> f64 {
        let ([low, high], weights) = (targets.load_halves(simd), self.weights.load_halves(simd));
        let inverse_weight = sum_rows(weights, row_mask).recip();
        sum_rows([weights[0] * inverse_weight * low, weights[1] * inverse_weight * high], row_mask)
    }
}

impl RowValues {
    #[inline(always)]
    fn load_halves<S: Simd>(&self, simd: S) -> [f64x8<S>; 2] {
        [f64x8::from_slice(simd, &self.0[..8]), f64x8::from_slice(simd, &self.0[8..])]
    }

    #[inline(always)]
    fn mask_equal_rows<S: Simd>(&self, simd: S, value: f64) -> RowMask {
        let [low, high] = self.load_halves(simd);
        (low.simd_eq(value).to_bitmask() | high.simd_eq(value).to_bitmask() << 8) as RowMask
    }

    /// Returns the rows in `row_mask` whose value differs from that of its first row.
    #[inline(always)]
    fn mask_differing_rows<S: Simd>(&self, simd: S, row_mask: RowMask) -> RowMask {
        row_mask & !self.mask_equal_rows(simd, self.0[find_first_row(row_mask)])
    }
}

/// Returns the lowest set bit, or 0 for an empty mask.
#[inline(always)]
fn find_first_row(row_mask: RowMask) -> usize {
    row_mask.trailing_zeros() as usize % LANES
}

#[inline(always)]
fn select_rows<S: Simd>([low, high]: [f64x8<S>; 2], row_mask: RowMask) -> [f64x8<S>; 2] {
    let (simd, bits) = (low.simd, u64::from(row_mask));
    let zero = f64x8::splat(simd, 0.0);
    [
        mask64x8::from_bitmask(simd, bits).select(low, zero),
        mask64x8::from_bitmask(simd, bits >> 8).select(high, zero),
    ]
}

#[inline(always)]
fn sum_rows<S: Simd>(values: [f64x8<S>; 2], row_mask: RowMask) -> f64 {
    let [low, high] = select_rows(values, row_mask);
    sum_lanes(low + high)
}
