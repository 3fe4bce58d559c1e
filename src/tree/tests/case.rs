//! Seeded test cases (features, targets and parameters), and each criterion computed from its
//! definition.

use ndarray::Array2;

use crate::data::Target;
use crate::model::CriterionKind;
use crate::rng::{Rng, RngStream};
use crate::tree::params::{SplitStrategy, TreeParams};

/// Row counts on both sides of each crossover between kernels. Deeper nodes cover other sizes.
const ROW_COUNTS: [usize; 14] = [2, 3, 15, 16, 17, 33, 48, 49, 64, 65, 97, 150, 400, 1300];

/// A row index, its weight and its count in the bag.
pub type WeightedRow = (usize, f64, u32);

pub struct TestCase {
    pub features: Array2<f64>,
    pub category_counts: Vec<Option<u32>>,
    /// `width` values per row: targets or one-hot class indicators.
    pub values: Vec<f64>,
    pub width: usize,
    labels: Vec<u32>,
    has_vector_leaves: bool,
    pub weights: Option<Vec<f64>>,
    pub params: TreeParams,
}

fn choose_random<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.next_below(options.len())]
}

fn is_classification(criterion: CriterionKind) -> bool {
    match criterion {
        CriterionKind::Gini | CriterionKind::Entropy | CriterionKind::GainRatio => true,
        CriterionKind::SquaredError
        | CriterionKind::AbsoluteError
        | CriterionKind::Poisson
        | CriterionKind::Std => false,
    }
}

impl TestCase {
    pub fn new(seed: u64, criterion: CriterionKind) -> Self {
        let rng = &mut Rng::new(seed, RngStream::Bag, 0);
        let (n_rows, n_features) =
            (ROW_COUNTS[seed as usize % ROW_COUNTS.len()], choose_random(rng, &[1, 2, 4, 7, 12]));
        let (features, category_counts) = generate_features(
            rng,
            n_rows,
            if n_rows > 400 { n_features.min(4) } else { n_features },
        );
        let max_value = features.column(0).fold(1.0, |a: f64, &b| a.max(b));
        let noise = choose_random(rng, &[0.0, 0.2, 30.0]);
        let signal = |rng: &mut Rng, row: usize| {
            ((features[[row, 0]] / max_value).max(0.0) + noise * rng.next_f64()) / (1.0 + noise)
        };
        let has_vector_leaves = criterion != CriterionKind::GainRatio && rng.next_below(6) == 0;
        let (width, labels, values);
        if is_classification(criterion) {
            width = choose_random(rng, &[2, 2, 3, 7, 60]);
            let skew = choose_random(rng, &[1, 1, 9]);
            let label =
                |row| ((signal(rng, row).powi(skew) * width as f64) as u32).min(width as u32 - 1);
            labels = (0..n_rows).map(label).collect::<Vec<_>>();
            values = (0..n_rows * width)
                .map(|index| f64::from(labels[index / width] as usize == index % width))
                .collect();
        } else {
            let shapes: [fn(f64) -> f64; 6] = [
                |y| y,
                |y| (y * 3.0).floor(),
                |y| y * 1e-10,
                |y| (y * 60.0).exp(),
                |y| f64::from(y > 0.9),
                |y| 1e9 + y,
            ];
            // The naive deviance formula is too inaccurate for the last, nearly constant, shape.
            let shape = choose_random(
                rng,
                &shapes[..if criterion == CriterionKind::Poisson { 5 } else { 6 }],
            );
            (width, labels) =
                (if has_vector_leaves { [3, 11][seed as usize / 14 % 2] } else { 1 }, Vec::new());
            let value =
                |index| if index < width { shape(1.0) } else { shape(signal(rng, index / width)) };
            values = (0..n_rows * width).map(value).collect();
        }
        let transform_weight: fn(f64) -> f64 = choose_random(
            rng,
            &[
                |u| (u * 4.0).floor(),
                |u| u,
                |u| if u < 0.03 { 1e6 } else { 1.0 },
                |u| (u * 12.0).exp(),
            ],
        );
        let weights = (rng.next_below(2) == 0).then(|| {
            (0..n_rows)
                .map(|row| if row == 0 { 1.0 } else { transform_weight(rng.next_f64()) })
                .collect()
        });
        let mut params = generate_params(rng, criterion, n_rows, category_counts.len());
        if !has_vector_leaves
            && width <= 2
            && params.l2_regularization == 0.0
            && rng.next_below(6) == 0
        {
            params.monotonic_constraints = category_counts
                .iter()
                .map(
                    |category_count| {
                        if category_count.is_some() { 0 } else { choose_random(rng, &[-1, 0, 1]) }
                    },
                )
                .collect();
        }
        Self {
            features,
            category_counts,
            values,
            width,
            labels,
            has_vector_leaves,
            weights,
            params,
        }
    }

    pub fn target(&self) -> Target<'_> {
        let is_classifier = is_classification(self.params.criterion);
        match (self.has_vector_leaves, is_classifier) {
            (true, _) => Target::Vectors {
                values: &self.values,
                width: self.width,
                n_outputs: if is_classifier { 1 } else { self.width },
            },
            (false, true) => Target::Classes { labels: &self.labels, n_classes: self.width },
            (false, false) => Target::Values(&self.values),
        }
    }

    /// Returns the prediction of `rows` for one output, and its offset from the first row's target.
    pub fn compute_center(&self, rows: &[WeightedRow], output: usize) -> (f64, f64) {
        let origin = self.values[rows[0].0 * self.width + output];
        let offset = |row: usize| self.values[row * self.width + output] - origin;
        let total = sum_weights(rows);
        if self.params.criterion != CriterionKind::AbsoluteError {
            let mean =
                rows.iter().map(|&(row, weight, _)| weight * offset(row)).sum::<f64>() / total;
            return (origin + mean, mean);
        }
        let mut sorted = rows.to_vec();
        sorted.sort_by(|a, b| offset(a.0).total_cmp(&offset(b.0)));
        let find_quantile = |quantile: f64| {
            let mut below = 0.0;
            offset(
                sorted
                    .iter()
                    .find(|row| {
                        below += row.1;
                        below >= total * quantile
                    })
                    .unwrap()
                    .0,
            )
        };
        let median = (find_quantile(0.5 - 5e-14) + find_quantile(0.5 + 5e-14)) / 2.0;
        (origin + median, median)
    }

    /// Returns the total weight times the impurity.
    pub fn compute_weighted_impurity(&self, rows: &[WeightedRow]) -> f64 {
        let total = sum_weights(rows);
        if is_classification(self.params.criterion) {
            let mut classes = vec![0.0; self.width];
            rows.iter().for_each(|&(row, weight, _)| classes[self.labels[row] as usize] += weight);
            if self.params.criterion == CriterionKind::Gini {
                return classes.iter().map(|weight| weight * (total - weight) / total).sum();
            }
            return compute_weighted_entropy(&classes, total);
        }
        let compute_output_impurity = |output: usize| {
            let (center, shift) = self.compute_center(rows, output);
            let target = |row: usize| self.values[row * self.width + output];
            let loss = |row: usize| match self.params.criterion {
                CriterionKind::Poisson if target(row) == 0.0 => center,
                CriterionKind::Poisson => {
                    target(row) * (target(row) / center).ln() - (target(row) - center)
                }
                CriterionKind::AbsoluteError => (target(row) - target(rows[0].0) - shift).abs(),
                CriterionKind::SquaredError | CriterionKind::Std => {
                    (target(row) - target(rows[0].0) - shift).powi(2)
                }
                CriterionKind::Gini | CriterionKind::Entropy | CriterionKind::GainRatio => {
                    unreachable!("classification returned above")
                }
            };
            let sum: f64 = rows.iter().map(|&(row, weight, _)| weight * loss(row)).sum();
            let count = f64::from(rows.iter().map(|row| row.2).sum::<u32>());
            if self.params.criterion == CriterionKind::Std {
                total * (sum / total * count / (count - 1.0).max(1.0)).sqrt()
            } else {
                sum
            }
        };
        (0..self.width).map(compute_output_impurity).sum::<f64>() / self.width as f64
    }

    /// Returns the cost of a leaf with `rows`, or infinity if it is not a valid leaf.
    pub fn compute_leaf_cost(&self, rows: &[WeightedRow]) -> f64 {
        let is_zero =
            |output: usize| rows.iter().all(|row| self.values[row.0 * self.width + output] == 0.0);
        if self.params.criterion == CriterionKind::Poisson && (0..self.width).any(is_zero) {
            return f64::INFINITY;
        }
        let (total, l2_regularization) = (sum_weights(rows), self.params.l2_regularization);
        let squares = (0..self.width).map(|output| self.compute_center(rows, output).0.powi(2));
        let penalty = if l2_regularization > 0.0 {
            total * l2_regularization / (total + l2_regularization) * squares.sum::<f64>()
        } else {
            0.0
        };
        self.compute_weighted_impurity(rows) + penalty / self.width as f64
    }

    /// Returns the value that the best split minimizes.
    pub fn compute_split_cost(
        &self,
        parent_cost: f64,
        left: &[WeightedRow],
        right: &[WeightedRow],
    ) -> f64 {
        let (children_cost, weights) = (
            self.compute_leaf_cost(left) + self.compute_leaf_cost(right),
            [sum_weights(left), sum_weights(right)],
        );
        let total = weights[0] + weights[1];
        if self.params.criterion == CriterionKind::GainRatio {
            (children_cost - parent_cost) * total / compute_weighted_entropy(&weights, total)
        } else {
            children_cost
        }
    }
}

pub fn sum_weights(rows: &[WeightedRow]) -> f64 {
    rows.iter().map(|row| row.1).sum()
}

fn compute_weighted_entropy(weights: &[f64], total: f64) -> f64 {
    weights
        .iter()
        .filter(|weight| **weight > 0.0)
        .map(|weight| weight * ((total - weight) / weight).ln_1p() / 2f64.ln())
        .sum()
}

fn generate_features(
    rng: &mut Rng,
    n_rows: usize,
    n_features: usize,
) -> (Array2<f64>, Vec<Option<u32>>) {
    let mut features = Array2::<f64>::zeros((n_rows, n_features));
    let mut category_counts = vec![None; n_features];
    for feature in 0..n_features {
        let n_unique = choose_random(rng, &[1, 2, 3, 6, 16, 17, 40, 300, 1 << 30, 1 << 30]);
        let (missing_fraction, tie_fraction) =
            (choose_random(rng, &[0.0, 0.0, 0.05, 0.6]), choose_random(rng, &[0.0, 0.0, 0.8]));
        let (mirrors_previous, tied_value) =
            (feature > 0 && rng.next_below(6) == 0, choose_random(rng, &[0, n_unique / 2]));
        category_counts[feature] = (n_unique <= 300 && !mirrors_previous && rng.next_below(4) == 0)
            .then_some(n_unique as u32);
        for row in 0..n_rows {
            features[[row, feature]] = match rng.next_f64() {
                _ if mirrors_previous => -features[[row, feature - 1]],
                uniform if uniform < missing_fraction => f64::NAN,
                _ if rng.next_f64() < tie_fraction => tied_value as f64,
                _ => rng.next_below(n_unique) as f64,
            };
        }
    }
    (features, category_counts)
}

fn generate_params(
    rng: &mut Rng,
    criterion: CriterionKind,
    n_rows: usize,
    n_features: usize,
) -> TreeParams {
    let l2_regularization = if criterion == CriterionKind::SquaredError {
        choose_random(rng, &[0.0, 0.0, 0.0, 1.0, 40.0])
    } else {
        0.0
    };
    TreeParams {
        splitter: choose_random(
            rng,
            &[
                SplitStrategy::Best,
                SplitStrategy::Best,
                SplitStrategy::Best,
                SplitStrategy::Best,
                SplitStrategy::BestWithCategorySets,
                SplitStrategy::Random,
            ],
        ),
        features_in_order: rng.next_below(4) == 0,
        min_samples_leaf: choose_random(rng, &[1, 1, 1, 1, 3, 20]),
        min_samples_split: choose_random(rng, &[2, 2, 7]),
        min_weight_fraction_leaf: choose_random(rng, &[0.0, 0.0, 0.0, 0.0, 0.0, 0.031_415_9]),
        max_depth: (n_rows > 400).then_some(6).or(choose_random(rng, &[None, Some(12)])),
        max_leaf_nodes: choose_random(rng, &[None, None, None, None, None, Some(9)]),
        l2_regularization,
        ..TreeParams::unlimited(criterion, choose_random(rng, &[1, 2, n_features, n_features]))
    }
}
