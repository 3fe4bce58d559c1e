//! Compares each query with its definition, on small forests with categorical features and missing
//! values.

use ndarray::{Array2, Axis};

use super::permutation;
use super::*;
use crate::data::{FeatureMatrix, RankedMatrix, SampleWeights, Target};
use crate::dataset::Dataset;
use crate::executor::Executor;
use crate::forest::{compute_in_bag_masks, fit_forest, predict_oob};
use crate::metrics::{LossEvaluator, RowLoss};
use crate::model::{CriterionKind, Tree, TreeEnsemble, compute_node_values};
use crate::predict;
use crate::predict::{KeyBlock, find_leaf};
use crate::rng::{Rng, RngStream};
use crate::sampling::{BagSampler, BagSize};
use crate::simd::SimdLevel;
use crate::tree::TreeParams;

const N_TREES: usize = 5;

struct TestCase {
    features: Array2<f64>,
    values: Vec<f64>,
    labels: Vec<u32>,
    n_classes: usize,
    weights: Vec<f64>,
    sampler: BagSampler,
    ensemble: TreeEnsemble,
}

fn build_target<'a>(values: &'a [f64], labels: &'a [u32], n_classes: usize) -> Target<'a> {
    if n_classes == 0 { Target::Values(values) } else { Target::Classes { labels, n_classes } }
}

fn generate_cases() -> impl Iterator<Item = TestCase> {
    (0..16).map(|seed: usize| {
        let rng = &mut Rng::new(seed as u64, RngStream::Bag, 0);
        let (n_rows, n_features) = ([1, 9, 70, 150][seed / 4], [3, 4, 10][seed % 3]);
        let n_classes = [0, 2, 3, 70][seed % 4];
        let features =
            Array2::from_shape_fn((n_rows, n_features), |(_, feature)| match rng.next_below(8) {
                0 => f64::NAN,
                _ => rng.next_below([1000, 5, 3][feature % 3]) as f64,
            });
        let category_counts: Vec<_> =
            (0..n_features).map(|feature| (feature == 1).then_some(5)).collect();
        let values: Vec<f64> = (0..n_rows).map(|_| rng.next_f64()).collect();
        let labels: Vec<u32> = values.iter().map(|y| (y * n_classes as f64) as u32).collect();
        let weights: Vec<f64> = (0..n_rows).map(|_| 1.0 + rng.next_below(3) as f64).collect();
        let sampler = BagSampler::new(seed as u64, n_rows, None, None, BagSize::All, true).unwrap();
        let criterion =
            if n_classes == 0 { CriterionKind::SquaredError } else { CriterionKind::Gini };
        let params =
            TreeParams { min_samples_leaf: 1 + seed % 3, ..TreeParams::unlimited(criterion, 2) };
        let (matrix, executor) = (FeatureMatrix::from_dense(features.view()), Executor::new(1));
        let dataset = Dataset {
            ranked_matrix: &RankedMatrix::new(&matrix, &category_counts, &executor).unwrap(),
            target: build_target(&values, &labels, n_classes),
            weights: &SampleWeights::new(Some(&weights), n_rows).unwrap(),
            sampler: &sampler,
        };
        let ensemble = fit_forest(dataset, &params, N_TREES, seed as u64, &executor).unwrap();
        TestCase { features, values, labels, n_classes, weights, sampler, ensemble }
    })
}

impl TestCase {
    fn run_query<T>(
        &self,
        query: impl FnOnce(RowSelection, &Executor) -> crate::error::Result<T>,
    ) -> T {
        let matrix = FeatureMatrix::from_dense(self.features.view());
        query(RowSelection::new(&self.ensemble, &matrix, None).unwrap(), &Executor::new(2)).unwrap()
    }

    fn run_oob_query<T>(
        &self,
        query: impl FnOnce(RowSelection, &Executor) -> crate::error::Result<T>,
    ) -> T {
        let training_rows: Vec<u32> = (0..self.values.len() as u32).collect();
        self.run_query(|rows, executor| {
            let in_bag_masks =
                compute_in_bag_masks(&self.sampler, N_TREES, Some(&training_rows), executor)?;
            query(rows.with_in_bag_masks(Some(&in_bag_masks)), executor)
        })
    }

    fn build_loss_evaluator(&self) -> LossEvaluator<'_> {
        let target = build_target(&self.values, &self.labels, self.n_classes);
        LossEvaluator { target, weights: &self.weights, loss: RowLoss::Squared }
    }

    fn output_width(&self) -> usize {
        self.ensemble.output_kind().width()
    }

    fn predict(&self, features: &Array2<f64>) -> Vec<f64> {
        predict::predict(
            &self.ensemble,
            &FeatureMatrix::from_dense(features.view()),
            &Executor::new(1),
        )
        .unwrap()
    }

    fn build_key_block(&self) -> KeyBlock {
        let (mut keys, matrix) =
            (KeyBlock::default(), FeatureMatrix::from_dense(self.features.view()));
        keys.fill_rows(&matrix, self.ensemble.key_encodings(), matrix.n_rows(), &|row| row);
        keys
    }

    /// The weighted squared error of the first `n_trees` trees, out of bag.
    fn compute_oob_loss(&self, features: &Array2<f64>, n_trees: usize) -> f64 {
        let trees = self.ensemble.trees()[..n_trees].to_vec();
        let ensemble = TreeEnsemble::new(
            trees,
            self.ensemble.key_encodings().into(),
            self.ensemble.criterion(),
        );
        let matrix = FeatureMatrix::from_dense(features.view());
        let oob =
            predict_oob(&ensemble.unwrap(), &matrix, &self.sampler, &Executor::new(1)).unwrap();
        let (mut loss, mut weight) = (0.0, 0.0);
        for (row, predicted) in oob.predictions.chunks(self.output_width()).enumerate() {
            let get_target = |output: usize| match self.n_classes {
                0 => self.values[row],
                _ => f64::from(self.labels[row] as usize == output),
            };
            if oob.round_counts[row] > 0 {
                let squared_errors =
                    predicted.iter().enumerate().map(|(o, p)| (p - get_target(o)).powi(2));
                loss += self.weights[row] * squared_errors.sum::<f64>();
                weight += self.weights[row];
            }
        }
        loss / weight
    }

    /// Features 0 and 2 form one group, as the parts of a date do.
    fn build_group_by_feature(&self) -> Vec<usize> {
        (0..self.features.ncols())
            .map(|c| [0, 1, 0].get(c).copied().unwrap_or_else(|| c - 1))
            .collect()
    }
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    for (a, b) in actual.iter().zip(expected) {
        assert!((a - b).abs() < 1e-11 || (a.is_nan() && b.is_nan()), "{a} is not {b}");
    }
}

/// Adds `scale` times the tree's expected prediction, conditional on the features that satisfy
/// `is_known`.
fn add_conditional_expectation(
    tree: &Tree,
    keys: &[u64],
    is_known: impl Fn(usize) -> bool,
    scale: f64,
    out: &mut [f64],
) {
    let weights = tree.compute_node_weights();
    let mut stack = vec![(0, scale)];
    while let Some((index, fraction)) = stack.pop() {
        let node = tree.nodes()[index];
        if node.is_leaf() {
            tree.for_each_leaf_value(node, |output, value| out[output] += fraction * value);
        } else if is_known(node.feature()) {
            stack.push((tree.select_child(node, keys[node.feature_offset()]), fraction));
        } else {
            stack.extend(
                [node.left_child(), node.left_child() + 1]
                    .map(|c| (c, fraction * weights[c] / weights[index])),
            );
        }
    }
}

#[test]
fn shap_values_match_shapley_formula_at_every_simd_level() {
    let factorial = |n: usize| (1..=n).product::<usize>() as f64;
    for case in generate_cases() {
        let (group_by_feature, keys, width) =
            (case.build_group_by_feature(), case.build_key_block(), case.output_width());
        let feature_groups = FeatureGroups::new(&case.ensemble, &group_by_feature).unwrap();
        let n = feature_groups.n_groups;
        let cache = ShapCache::default();
        let compute_at_level = |simd_level| {
            case.run_query(|rows, executor| {
                compute_shap_values(&rows, feature_groups, &cache, simd_level, executor)
            })
        };
        let actual = compute_at_level(SimdLevel::selected());
        assert!(
            SimdLevel::detect_available()
                .into_iter()
                .all(|simd_level| compute_at_level(simd_level) == actual)
        );
        for row in (0..case.values.len()).step_by(23) {
            let mut expected = vec![0.0; n * width];
            for coalition in 0..1usize << n {
                let (size, mut coalition_value) =
                    (coalition.count_ones() as usize, vec![0.0; width]);
                for tree in case.ensemble.trees() {
                    let is_known = |feature: usize| coalition >> group_by_feature[feature] & 1 == 1;
                    add_conditional_expectation(
                        tree,
                        keys.row(row),
                        is_known,
                        1.0 / N_TREES as f64,
                        &mut coalition_value,
                    );
                }
                if coalition == 0 {
                    assert_close(&actual.base_values, &coalition_value);
                }
                for (group, contributions) in expected.chunks_mut(width).enumerate() {
                    let coefficient = match coalition >> group & 1 {
                        1 => factorial(size - 1) * factorial(n - size),
                        _ => -factorial(size) * factorial(n - size - 1),
                    };
                    contributions
                        .iter_mut()
                        .zip(&coalition_value)
                        .for_each(|(p, w)| *p += coefficient / factorial(n) * w);
                }
            }
            assert_close(&actual.values[row * n * width..][..n * width], &expected);
        }
    }
}

#[test]
fn shap_variants_are_identical_at_every_simd_level_and_batch_size() {
    for case in generate_cases() {
        let group_by_feature = case.build_group_by_feature();
        let groups = FeatureGroups::new(&case.ensemble, &group_by_feature).unwrap();
        let cache = ShapCache::default();
        let compute_variants = |simd_level, row_indices: Option<&[u32]>| {
            case.run_query(|background, executor| {
                let rows = &RowSelection::new(&case.ensemble, background.matrix, row_indices)?;
                Ok([
                    compute_shap_values(rows, groups, &cache, simd_level, executor)?,
                    compute_interaction_values(rows, groups, &cache, simd_level, executor)?,
                    compute_interventional_values(
                        rows,
                        &background,
                        groups,
                        &cache,
                        simd_level,
                        executor,
                    )?,
                ])
            })
        };
        let expected = compute_variants(SimdLevel::selected(), None);
        for simd_level in SimdLevel::detect_available() {
            assert_eq!(compute_variants(simd_level, None), expected);
            for (single, all) in compute_variants(simd_level, Some(&[0])).iter().zip(&expected) {
                assert_eq!(single.values, all.values[..single.values.len()]);
            }
        }
    }
}

#[test]
fn path_contributions_match_node_value_differences() {
    for case in generate_cases() {
        let (group_by_feature, keys, width) =
            (case.build_group_by_feature(), case.build_key_block(), case.output_width());
        let feature_groups = FeatureGroups::new(&case.ensemble, &group_by_feature).unwrap();
        let actual = case.run_query(|rows, executor| {
            compute_path_contributions(&rows, feature_groups, &TreeCache::default(), executor)
        });
        let mut expected = vec![0.0; actual.values.len()];
        for tree in case.ensemble.trees() {
            let values = compute_node_values(tree, &tree.compute_node_weights());
            for (row, contributions) in
                expected.chunks_mut(feature_groups.n_groups * width).enumerate()
            {
                let mut index = 0;
                while !tree.nodes()[index].is_leaf() {
                    let node = tree.nodes()[index];
                    let child = tree.select_child(node, keys.row(row)[node.feature_offset()]);
                    for output in 0..width {
                        let step = values[child * width + output] - values[index * width + output];
                        contributions[group_by_feature[node.feature()] * width + output] +=
                            step / N_TREES as f64;
                    }
                    index = child;
                }
            }
        }
        assert_close(&actual.values, &expected);
        let shap = case.run_query(|rows, executor| {
            compute_shap_values(
                &rows,
                feature_groups,
                &ShapCache::default(),
                SimdLevel::selected(),
                executor,
            )
        });
        assert_close(&actual.base_values, &shap.base_values);
        assert_eq!([&actual.scores, &shap.scores], [&case.predict(&case.features); 2]);
    }
}

#[test]
fn partial_dependence_matches_brute_force() {
    let points = ndarray::array![[500.0, 0.0], [f64::NAN, 4.0], [-1.0, 9.0], [250.0, 2.0]];
    for case in generate_cases() {
        let grid =
            DependenceGrid::new(&case.ensemble, &[0, 1], &FeatureMatrix::from_dense(points.view()));
        let (grid, n_rows) = (grid.unwrap(), case.values.len());
        let mut expected = ndarray::Array3::zeros((n_rows, points.nrows(), case.output_width()));
        for (point, mut expected) in points.rows().into_iter().zip(expected.axis_iter_mut(Axis(1)))
        {
            let mut features = case.features.clone();
            (0..2).for_each(|feature| features.column_mut(feature).fill(point[feature]));
            expected.iter_mut().zip(case.predict(&features)).for_each(|(out, value)| *out = value);
        }
        let curves = case.run_query(|rows, executor| compute_ice_curves(&rows, &grid, executor));
        assert_eq!(curves, expected.as_slice().unwrap());
        let average =
            case.run_query(|rows, executor| compute_partial_dependence(&rows, &grid, executor));
        assert_close(&average, expected.mean_axis(Axis(0)).unwrap().as_slice().unwrap());
    }
}

#[test]
fn permutation_importance_matches_brute_force() {
    let groups = [vec![0], vec![1], vec![2, 0]];
    for case in generate_cases() {
        let actual = case.run_oob_query(|rows, executor| {
            compute_permutation_importance(
                &rows,
                &case.build_loss_evaluator(),
                &groups,
                None,
                9,
                7,
                executor,
            )
        });
        for (group, increase) in groups.iter().zip(actual) {
            let shuffled_loss = |repeat| {
                let (mut features, sources) = (
                    case.features.clone(),
                    permutation::generate_permutation(case.values.len(), 7, repeat),
                );
                for (row, &source) in sources.iter().enumerate() {
                    group
                        .iter()
                        .for_each(|&c| features[[row, c]] = case.features[[source as usize, c]]);
                }
                case.compute_oob_loss(&features, N_TREES)
            };
            let after = (0..9).map(shuffled_loss).sum::<f64>() / 9.0;
            assert_close(
                &[increase.mean],
                &[after - case.compute_oob_loss(&case.features, N_TREES)],
            );
        }
    }
}

#[test]
fn loss_curve_matches_oob_loss_of_each_prefix() {
    for case in generate_cases() {
        let curve = case.run_oob_query(|rows, executor| {
            compute_loss_curve(&rows, &case.build_loss_evaluator(), executor)
        });
        let expected: Vec<f64> =
            (1..=N_TREES).map(|n| case.compute_oob_loss(&case.features, n)).collect();
        assert_close(&curve, &expected);
        assert_eq!(
            case.run_query(|rows, executor| predict_selection(&rows, executor)),
            case.predict(&case.features)
        );
    }
}

#[test]
fn conformal_scale_is_the_sample_standard_deviation_of_the_trees() {
    for case in generate_cases().filter(|case| case.n_classes == 0) {
        let (pairs, population_stds) = case.run_query(|rows, executor| {
            let population_stds = predict::predict_std(&case.ensemble, rows.matrix, executor)?;
            Ok((predict_with_std(&rows, executor)?, population_stds))
        });
        let correction = (N_TREES as f64 / (N_TREES - 1) as f64).sqrt();
        let actual: Vec<_> = pairs.chunks(2).map(|pair| pair[1] / correction).collect();
        assert_close(&actual, &population_stds);
    }
}

#[test]
fn neighbors_share_the_most_leaves() {
    for case in generate_cases() {
        let (keys, n_rows) = (case.build_key_block(), case.values.len());
        let k = n_rows.min(30);
        let actual = case.run_query(|rows, executor| find_neighbors(&rows, &rows, k, executor));
        for row in (0..n_rows).step_by(7) {
            let shared = |other: u32| {
                let leaf = |tree: &Tree, row| find_leaf(tree, 0, keys.row(row));
                let trees = case.ensemble.trees().iter();
                trees.filter(|tree| leaf(tree, row) == leaf(tree, other as usize)).count() as u32
            };
            let mut expected: Vec<u32> = (0..n_rows as u32).collect();
            expected.sort_by_key(|&other| std::cmp::Reverse(shared(other)));
            assert_eq!(actual.positions[row * k..][..k], expected[..k]);
            assert_eq!(actual.shared_leaf_counts[row * k + k - 1], shared(expected[k - 1]));
        }
    }
}

#[test]
fn quantiles_invert_the_weighted_cdf() {
    let quantiles = [0.0, 0.13, 0.5, 0.87, 1.0];
    for case in generate_cases().filter(|case| case.n_classes == 0) {
        let keys = case.build_key_block();
        let actual = case.run_query(|rows, executor| {
            let leaf_rows = LeafRows::new(&rows, |tree| case.sampler.sample_bag(tree), executor)?;
            predict_quantiles(&rows, &leaf_rows, &case.values, &case.weights, &quantiles, executor)
        });
        for (row, actual) in actual.chunks(quantiles.len()).enumerate().step_by(5) {
            let mut masses = Vec::new();
            for (index, tree) in case.ensemble.trees().iter().enumerate() {
                let (bag, leaf) =
                    (case.sampler.sample_bag(index), find_leaf(tree, 0, keys.row(row)));
                let total =
                    tree.compute_node_weights()[leaf] * tree.parts().scales.weight * N_TREES as f64;
                for (other, count) in bag.rows.iter().map(|&r| r as usize).zip(bag.counts) {
                    if find_leaf(tree, 0, keys.row(other)) == leaf {
                        masses
                            .push((case.values[other], case.weights[other] * count as f64 / total));
                    }
                }
            }
            let compute_cdf = |y: f64| masses.iter().filter(|m| m.0 <= y).map(|m| m.1).sum::<f64>();
            for (quantile, actual) in quantiles.iter().zip(actual) {
                let candidates =
                    masses.iter().map(|m| m.0).filter(|&y| compute_cdf(y) >= quantile - 1e-9);
                assert_eq!(*actual, candidates.fold(f64::INFINITY, f64::min));
            }
        }
    }
}

#[test]
fn fingerprint_distinguishes_rows_and_bounds_each_feature() {
    for case in generate_cases() {
        let TrainingFingerprint { row_hashes, feature_ranges: ranges } =
            case.run_query(|rows, executor| {
                compute_fingerprint(&rows, case.build_loss_evaluator().target, executor)
            });
        let (keys, n_rows) = (case.build_key_block(), case.values.len());
        for (a, b) in (0..n_rows).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let same_target = case.n_classes > 0 && case.labels[a] == case.labels[b];
            assert_eq!(row_hashes[a] == row_hashes[b], same_target && keys.row(a) == keys.row(b));
        }
        let narrowed: Vec<FeatureRange> =
            ranges.iter().map(|s| FeatureRange { max: s.min, ..*s }).collect();
        let counts =
            case.run_query(|rows, executor| count_out_of_range(&rows, &narrowed, executor));
        for (feature, (range, count)) in ranges.iter().zip(counts).enumerate() {
            let present =
                || (0..n_rows).map(|row| keys.row(row)[feature + 1]).filter(|&key| key > 0);
            assert_eq!(range.min, present().min().unwrap_or(u64::MAX));
            assert_eq!(range.max, present().max().unwrap_or(0));
            let above = present().filter(|&key| key > range.min).count() as u64;
            let missing = (n_rows - present().count()) as u64;
            assert_eq!(
                (count, range.missing_count),
                (OutOfRangeCounts { below: 0, above, missing }, missing)
            );
        }
    }
}

#[test]
fn duplicate_rows_cycle_through_their_matches() {
    assert_eq!(
        match_training_rows(&[7, 8, 7, 7], &[7, 9, 7, 8, 7, 7]),
        [0, UNMATCHED_ROW, 2, 1, 3, 0]
    );
}
