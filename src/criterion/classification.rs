//! The classification criteria: Gini impurity, entropy and gain ratio.
//!
//! A node's rows are grouped by class (`NodeRows::class_runs`), so all per-class arrays are indexed
//! by class run and cover only the classes present in the node.

use std::marker::PhantomData;

use super::row_weights::{RowWeights, sum_masked};
use super::{ChildStats, Criterion, CriterionBuffers, FittedLeaf, ParentStats};
use crate::data::NodeRows;
use crate::model::{LeafEntry, Node};
use crate::simd::{SimdLevel, vectorized};

/// Entropy is updated row by row in a node with at least this many classes, unless one class has
/// nearly all the weight: the update's error is a few ulps of the weight, not of the impurity.
const MIN_CLASSES_FOR_RUNNING_ENTROPY: usize = 5;
const MIN_BITS_FOR_RUNNING_ENTROPY: f64 = 0.05;

/// The sufficient statistics of Gini impurity, in a form that needs no subtraction.
#[derive(Clone, Copy, Default)]
pub struct GiniSums {
    pub total_weight: f64,
    /// The sum of `w_i · w_j` over pairs of rows of different classes.
    cross_class_weight: f64,
}

impl GiniSums {
    /// Adds `weight` to a class that so far weighs `class_weight`.
    #[inline(always)]
    pub fn add_weight(&mut self, weight: f64, class_weight: f64) {
        self.cross_class_weight += weight * (self.total_weight - class_weight);
        self.total_weight += weight;
    }

    /// Returns the total weight times the Gini impurity.
    #[inline(always)]
    pub fn compute_weighted_impurity(self) -> f64 {
        2.0 * self.cross_class_weight / self.total_weight
    }
}

/// The class weights of a set of rows.
#[derive(Default)]
pub struct ClassWeights {
    weight_by_class: Vec<f64>,
    sums: GiniSums,
}

/// One child of a candidate split.
#[derive(Default)]
pub struct ClassAccumulator {
    classes: ClassWeights,
    /// Maintained only if the criterion `uses_running_entropy`.
    entropy: RunningEntropy,
}

/// The weighted entropy of a growing set of rows, at a cost per row that is independent of the
/// number of classes. Each term is `w · log2(w)` of a weight `w`.
#[derive(Default)]
struct RunningEntropy {
    class_terms: Vec<f64>,
    total_term: f64,
    weighted_entropy: f64,
}

impl RunningEntropy {
    fn reset(&mut self, classes: &ClassWeights) {
        self.class_terms.clear();
        self.class_terms.extend(classes.weight_by_class.iter().copied().map(compute_entropy_term));
        self.total_term = compute_entropy_term(classes.total_weight());
        self.weighted_entropy = self.total_term - self.class_terms.iter().sum::<f64>();
    }

    /// Accounts for the weight that was just added to `class`.
    #[inline]
    fn update_class(&mut self, classes: &ClassWeights, class: usize) {
        let update_term = |term: &mut f64, weight| {
            let previous = std::mem::replace(term, compute_entropy_term(weight));
            *term - previous
        };
        self.weighted_entropy += update_term(&mut self.total_term, classes.total_weight())
            - update_term(&mut self.class_terms[class], classes.weight_by_class[class]);
    }
}

#[inline]
fn compute_entropy_term(weight: f64) -> f64 {
    if weight > 0.0 { weight * weight.log2() } else { 0.0 }
}

impl ClassWeights {
    pub fn set_weights(&mut self, by_class: &[f64]) {
        self.clear();
        by_class.iter().for_each(|&weight| self.push_class(weight));
    }

    #[inline(always)]
    pub fn total_weight(&self) -> f64 {
        self.sums.total_weight
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.weight_by_class.clear();
        self.sums = GiniSums::default();
    }

    #[inline(always)]
    fn push_class(&mut self, weight: f64) {
        self.weight_by_class.push(weight);
        self.sums.add_weight(weight, 0.0);
    }
}

/// An impurity measure that is a function of class weights.
pub trait ClassImpurity {
    /// Whether the split cost is the children's weighted entropy, which can be updated row by row.
    const IS_ENTROPY: bool = false;

    /// Returns the total weight times the impurity.
    fn compute_weighted_impurity(classes: &ClassWeights) -> f64;

    /// Returns the value that the split search minimizes. `children_cost` is the sum of the two
    /// children's weighted impurities.
    #[inline]
    fn compute_split_cost(_parent_cost: f64, children_cost: f64, _child_weights: [f64; 2]) -> f64 {
        children_cost
    }
}

pub struct Gini;

impl ClassImpurity for Gini {
    #[inline]
    fn compute_weighted_impurity(classes: &ClassWeights) -> f64 {
        classes.sums.compute_weighted_impurity()
    }
}

pub struct Entropy;

impl ClassImpurity for Entropy {
    const IS_ENTROPY: bool = true;

    fn compute_weighted_impurity(classes: &ClassWeights) -> f64 {
        compute_weighted_entropy(&classes.weight_by_class, classes.total_weight())
    }
}

/// C4.5's gain ratio: the information gain divided by the split information.
pub struct GainRatio;

impl ClassImpurity for GainRatio {
    fn compute_weighted_impurity(classes: &ClassWeights) -> f64 {
        Entropy::compute_weighted_impurity(classes)
    }

    /// The negated gain ratio, multiplied by the node weight to match the scale of other costs.
    fn compute_split_cost(parent_cost: f64, children_cost: f64, child_weights: [f64; 2]) -> f64 {
        let total = child_weights[0] + child_weights[1];
        (children_cost - parent_cost) * total / compute_weighted_entropy(&child_weights, total)
    }
}

/// Returns `total` times the entropy, in bits, of the distribution `class_weights / total`.
pub fn compute_weighted_entropy(class_weights: &[f64], total: f64) -> f64 {
    // `ln_1p` stays accurate for a class that has nearly all the weight.
    let nats = class_weights
        .iter()
        .filter(|weight| **weight > 0.0)
        .map(|weight| weight * ((total - weight) / weight).ln_1p());
    nats.sum::<f64>() * std::f64::consts::LOG2_E
}

/// The [`Criterion`] for single-output classification with impurity measure `I`.
pub struct ClassificationCriterion<'a, I> {
    pub weights: RowWeights<'a>,
    pub simd_level: SimdLevel,
    pub buffers: &'a mut CriterionBuffers,
    parent_weights: ClassWeights,
    parent_cost: f64,
    uses_running_entropy: bool,
    impurity: PhantomData<I>,
}

impl<'a, I> ClassificationCriterion<'a, I> {
    pub fn new(
        weights: RowWeights<'a>,
        simd_level: SimdLevel,
        buffers: &'a mut CriterionBuffers,
    ) -> Self {
        Self {
            weights,
            simd_level,
            buffers,
            parent_weights: ClassWeights::default(),
            parent_cost: 0.0,
            uses_running_entropy: false,
            impurity: PhantomData,
        }
    }

    #[inline(always)]
    fn sum_class_weights(&mut self, rows: &NodeRows) {
        self.parent_weights.clear();
        for run in rows.iter_class_ranges() {
            self.parent_weights.push_class(self.weights.sum_weights(rows, run));
        }
    }
}

impl<I: ClassImpurity> Criterion for ClassificationCriterion<'_, I> {
    type ChildAccumulator = ClassAccumulator;

    #[inline]
    fn is_pure(&self, rows: &NodeRows) -> bool {
        rows.class_runs.len() == 1
    }

    fn load_node(&mut self, rows: &NodeRows) {
        if !self.weights.are_counts {
            vectorized!(self.simd_level, simd => {
                self.weights.write_weights(simd, rows, &mut self.buffers.weights);
            });
        }
    }

    fn release_buffers(&mut self) {
        *self.buffers = CriterionBuffers::default();
    }

    fn prepare_exact_scan(&mut self, rows: &NodeRows) -> ParentStats {
        vectorized!(self.simd_level, simd => {
            if self.weights.are_counts {
                self.weights.write_weights(simd, rows, &mut self.buffers.weights);
            }
            let class_indices = self.buffers.class_indices.ensure_len(rows.len());
            for (class_index, positions) in rows.iter_class_ranges().enumerate() {
                class_indices[positions].fill(class_index as u32);
            }
            self.sum_class_weights(rows);
        });
        self.parent_cost = I::compute_weighted_impurity(&self.parent_weights);
        self.uses_running_entropy = I::IS_ENTROPY
            && rows.class_runs.len() >= MIN_CLASSES_FOR_RUNNING_ENTROPY
            && self.parent_cost
                >= MIN_BITS_FOR_RUNNING_ENTROPY * self.parent_weights.total_weight();
        ParentStats { cost: self.parent_cost, weighted_impurity: self.parent_cost }
    }

    fn init_child(&self, child: &mut ClassAccumulator, rows: &NodeRows, masks: &[u16]) {
        child.classes.clear();
        vectorized!(self.simd_level, simd => for run in rows.iter_class_ranges() {
            child.classes.push_class(sum_masked(simd, &self.buffers.weights, masks, run));
        });
        if self.uses_running_entropy {
            child.entropy.reset(&child.classes);
        }
    }

    #[inline]
    fn add_row(
        &self,
        ClassAccumulator { classes, entropy }: &mut ClassAccumulator,
        position: usize,
    ) {
        let (weight, class) =
            (self.buffers.weights[position], self.buffers.class_indices[position] as usize);
        classes.sums.add_weight(weight, classes.weight_by_class[class]);
        classes.weight_by_class[class] += weight;
        if I::IS_ENTROPY && self.uses_running_entropy {
            entropy.update_class(classes, class);
        }
    }

    #[inline]
    fn compute_child_stats(
        &self,
        ClassAccumulator { classes, entropy }: &ClassAccumulator,
    ) -> ChildStats {
        let cost = if I::IS_ENTROPY && self.uses_running_entropy {
            entropy.weighted_entropy
        } else {
            I::compute_weighted_impurity(classes)
        };
        let weight = classes.total_weight();
        ChildStats { cost, weight, value: classes.weight_by_class[1] / weight }
    }

    #[inline]
    fn compute_split_cost(&self, left: &ChildStats, right: &ChildStats) -> f64 {
        I::compute_split_cost(self.parent_cost, left.cost + right.cost, [left.weight, right.weight])
    }

    #[inline]
    fn build_leaf(
        &mut self,
        rows: &NodeRows,
        index: u32,
        entries: &mut Vec<LeafEntry>,
    ) -> FittedLeaf {
        if let [only] = rows.class_runs[..] {
            let weight = self.weights.sum_weights(rows, 0..rows.len());
            return FittedLeaf {
                node: Node::new_entries_leaf(index, only.class, 0),
                weight,
                impurity: 0.0,
            };
        }
        self.sum_class_weights(rows);
        let node =
            Node::new_entries_leaf(index, entries.len() as u32, rows.class_runs.len() as u32);
        let probabilities = self
            .parent_weights
            .weight_by_class
            .iter()
            .map(|weight| weight / self.parent_weights.total_weight());
        entries.extend(
            rows.class_runs
                .iter()
                .zip(probabilities)
                .map(|(run, value)| LeafEntry { output: run.class, value }),
        );
        FittedLeaf { node, weight: self.parent_weights.total_weight(), impurity: 0.0 }
    }
}
