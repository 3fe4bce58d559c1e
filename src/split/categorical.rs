//! Per-node ordering of a categorical feature, which reduces the search for the best category
//! subset to a threshold search. `NodeRanks` calls it under `SplitStrategy::BestWithCategorySets`.
//!
//! For one numeric target or two classes, ordering by the mean target is optimal (Fisher, 1958).
//! With more classes and few categories, all subsets are enumerated and the best is ordered first.
//! Otherwise categories are ordered along the first principal component of their mean targets.

use crate::criterion::{ClassImpurity, ClassWeights, Entropy, GainRatio, Gini, RowWeights};
use crate::data::{MISSING_RANK, NodeRows, Target};
use crate::model::CriterionKind;

/// With more than two classes, all subsets are enumerated for up to this many categories.
const MAX_ENUMERATED_CATEGORIES: usize = 10;
const POWER_ITERATIONS: usize = 24;

#[derive(Clone, Copy)]
pub struct CategorySorter<'a> {
    pub target: Target<'a>,
    pub weights: RowWeights<'a>,
    pub criterion: CriterionKind,
    pub min_samples_leaf: usize,
    pub min_leaf_weight: f64,
}

/// The statistics of one category in a node.
struct NodeCategoryStats {
    key: i32,
    row_count: usize,
    weight: f64,
    /// Sparse `(statistic, weighted sum)` pairs, where a statistic is a class run or an output.
    sums: Vec<(usize, f64)>,
}

impl CategorySorter<'_> {
    /// Replaces each category key in `keys` with its rank in the node's order. `slots` is scratch
    /// space indexed by key, and must be all zeros on entry and on return.
    pub fn rank_categories(&self, rows: &NodeRows, keys: &mut [i32], slots: &mut [u32]) {
        let (categories, n_statistics) = self.compute_category_stats(rows, keys, slots);
        let scores = match self.target {
            Target::Classes { .. }
                if n_statistics > 2
                    && categories
                        .iter()
                        .filter(|category| category.key != MISSING_RANK)
                        .count()
                        <= MAX_ENUMERATED_CATEGORIES =>
            {
                match self.criterion {
                    CriterionKind::Gini => self.find_best_subset::<Gini>(&categories, n_statistics),
                    CriterionKind::Entropy => {
                        self.find_best_subset::<Entropy>(&categories, n_statistics)
                    }
                    CriterionKind::GainRatio => {
                        self.find_best_subset::<GainRatio>(&categories, n_statistics)
                    }
                    CriterionKind::SquaredError
                    | CriterionKind::AbsoluteError
                    | CriterionKind::Poisson
                    | CriterionKind::Std => {
                        unreachable!("validation rejects class targets for regression")
                    }
                }
            }
            Target::Classes { .. } if n_statistics == 2 => project_means(&categories, &[0.0, 1.0]),
            _ => project_means(&categories, &compute_principal_axis(&categories, n_statistics)),
        };
        let mut order: Vec<usize> =
            (0..categories.len()).filter(|&slot| categories[slot].key != MISSING_RANK).collect();
        order.sort_unstable_by(|&a, &b| {
            scores[a].total_cmp(&scores[b]).then(categories[a].key.cmp(&categories[b].key))
        });
        slots[MISSING_RANK as usize] = 0;
        order.iter().zip(1..).for_each(|(&slot, rank)| slots[categories[slot].key as usize] = rank);
        keys.iter_mut().for_each(|key| *key = slots[*key as usize] as i32);
        categories.iter().for_each(|category| slots[category.key as usize] = 0);
    }

    /// Returns the node's categories, with missing values as one more, and the number of
    /// statistics.
    fn compute_category_stats(
        &self,
        rows: &NodeRows,
        keys: &[i32],
        slots: &mut [u32],
    ) -> (Vec<NodeCategoryStats>, usize) {
        let mut categories: Vec<NodeCategoryStats> = Vec::new();
        let numeric_values = self.target.numeric_values();
        let mut class_index = 0;
        for (position, ((&key, &row), &count)) in
            keys.iter().zip(rows.rows()).zip(rows.counts()).enumerate()
        {
            let slot = &mut slots[key as usize];
            if *slot == 0 {
                let sums = (0..numeric_values.map_or(0, |(_, width)| width))
                    .map(|output| (output, 0.0))
                    .collect();
                categories.push(NodeCategoryStats { key, row_count: 0, weight: 0.0, sums });
                *slot = categories.len() as u32;
            }
            let (category, weight) = (
                &mut categories[*slot as usize - 1],
                self.weights.get_weight(row as usize, count as u32),
            );
            category.row_count += 1;
            category.weight += weight;
            if let Some((targets, width)) = numeric_values {
                let (row_targets, origin) =
                    (&targets[row as usize * width..], &targets[rows.rows()[0] as usize * width..]);
                category.sums.iter_mut().for_each(|(output, sum)| {
                    *sum += weight * (row_targets[*output] - origin[*output])
                });
                continue;
            }
            class_index += usize::from(position == rows.class_runs[class_index].end as usize);
            match category.sums.last_mut() {
                Some((last, sum)) if *last == class_index => *sum += weight,
                _ => category.sums.push((class_index, weight)),
            }
        }
        (categories, numeric_values.map_or(rows.class_runs.len(), |(_, width)| width))
    }

    /// Returns a sort key per category: 0 in the best subset and 1 outside it.
    fn find_best_subset<I: ClassImpurity>(
        &self,
        categories: &[NodeCategoryStats],
        n_classes: usize,
    ) -> Vec<f64> {
        let (mut class_weights, mut child) = (vec![0.0; n_classes], ClassWeights::default());
        let mut compute_cost_and_weight = |subset: usize| {
            let iter_members = || {
                categories
                    .iter()
                    .enumerate()
                    .filter(move |(slot, _)| subset >> slot & 1 == 1)
                    .map(|(_, category)| category)
            };
            class_weights.fill(0.0);
            iter_members()
                .flat_map(|category| &category.sums)
                .for_each(|&(class, weight)| class_weights[class] += weight);
            child.set_weights(&class_weights);
            let row_count: usize = iter_members().map(|category| category.row_count).sum();
            let is_valid =
                row_count >= self.min_samples_leaf && child.total_weight() >= self.min_leaf_weight;
            (
                if is_valid { I::compute_weighted_impurity(&child) } else { f64::INFINITY },
                child.total_weight(),
            )
        };
        let full_set = (1usize << categories.len()) - 1;
        let (parent_cost, _) = compute_cost_and_weight(full_set);
        let mut best = (f64::INFINITY, 0);
        // The last category always goes right, so each partition is visited once.
        for subset in 1..full_set.div_ceil(2) {
            let (left, right) =
                (compute_cost_and_weight(subset), compute_cost_and_weight(full_set ^ subset));
            let split_cost =
                I::compute_split_cost(parent_cost, left.0 + right.0, [left.1, right.1]);
            if split_cost < best.0 {
                best = (split_cost, subset);
            }
        }
        (0..categories.len()).map(|slot| f64::from(best.1 >> slot & 1 == 0)).collect()
    }
}

/// Returns the projection of each category's mean target onto `axis`.
fn project_means(categories: &[NodeCategoryStats], axis: &[f64]) -> Vec<f64> {
    let dot = |category: &NodeCategoryStats| {
        category.sums.iter().map(|&(statistic, sum)| axis[statistic] * sum).sum::<f64>()
    };
    categories.iter().map(|category| dot(category) / category.weight).collect()
}

/// Returns the first principal component of the categories' mean targets, by power iteration.
fn compute_principal_axis(categories: &[NodeCategoryStats], n_statistics: usize) -> Vec<f64> {
    // Any initial vector that is not orthogonal to the component converges.
    let mut axis: Vec<f64> =
        (1..=n_statistics).map(|statistic| (statistic as f64).sqrt()).collect();
    let total: f64 = categories.iter().map(|category| category.weight).sum();
    for _ in 0..if n_statistics > 1 { POWER_ITERATIONS } else { 0 } {
        let scores = project_means(categories, &axis);
        let mean = categories
            .iter()
            .zip(&scores)
            .map(|(category, score)| category.weight * score)
            .sum::<f64>()
            / total;
        let mut next_axis = vec![0.0; n_statistics];
        for (category, score) in categories.iter().zip(&scores) {
            category
                .sums
                .iter()
                .for_each(|&(statistic, sum)| next_axis[statistic] += sum * (score - mean));
        }
        let max_norm =
            next_axis.iter().fold(0.0, |maximum: f64, component| maximum.max(component.abs()));
        if !max_norm.is_normal() {
            break;
        }
        axis = next_axis.iter().map(|component| component / max_norm).collect();
    }
    axis
}
