//! Compares every traversal kernel with a scalar reference traversal.

use ndarray::{Array2, s};

use super::*;
use crate::data::{RankedMatrix, SampleWeights, Target};
use crate::dataset::Dataset;
use crate::forest::{fit_forest, predict_oob};
use crate::model::CriterionKind;
use crate::rng::{Rng, RngStream};
use crate::sampling::{BagSampler, BagSize};
use crate::tree::{SplitStrategy, TreeParams};

const ROW_COUNT: usize = 700;

fn find_reference_leaf(
    ensemble: &TreeEnsemble,
    tree: &Tree,
    row: ndarray::ArrayView1<f64>,
) -> usize {
    let mut index = 0;
    while let Some(node) = Some(tree.nodes()[index]).filter(|node| !node.is_leaf()) {
        index = tree.select_child(
            node,
            ensemble.key_encodings()[node.feature()].encode_value(row[node.feature()]),
        );
    }
    index
}

#[test]
fn tiled_predictions_match_reference_traversal() {
    const TRAINING_ROWS: usize = 1200;
    for seed in 0..18 {
        let (rng, executor) =
            (&mut Rng::new(seed, RngStream::Bag, 0), Executor::new(1 + seed as usize % 2));
        let (n_features, n_classes) = ([3, 9][seed as usize % 2], 2 + seed as usize / 3 % 2 * 3);
        let missing_fraction = [0.0, 0.0, 0.2][seed as usize % 3];
        // Features after the first need ranks, or have thresholds beyond the range of float32.
        let scales = [[1.0, 1.0], [-0.1, 1e300], [2f64.powi(-149), -1.0]][seed as usize / 6];
        // The new rows lie between, below and above the training values, and have unseen categories.
        let mut generate_rows = |row_count, (low, step): (f64, f64)| {
            Array2::from_shape_fn((row_count, n_features), |(_, feature)| {
                let value = low + step * rng.next_below([900, 12, 100_000][feature % 3]) as f64;
                let scale = [1.0, scales[0], scales[1]][feature % 3];
                if rng.next_f64() < missing_fraction { f64::NAN } else { value * scale }
            })
        };
        let training = generate_rows(TRAINING_ROWS, (0.0, 1.0));
        let mut features = generate_rows(2801, [(-3.0, 1.5), (5.0, 0.5)][seed as usize / 2 % 2]);
        if seed % 4 == 0 {
            features.mapv_inplace(|value| f64::from(value as f32));
        }
        let labels: Vec<u32> =
            (0..TRAINING_ROWS).map(|_| rng.next_below(n_classes as _) as u32).collect();
        let mut category_counts = vec![None; n_features];
        category_counts[0] = (seed % 3 == 1).then_some(800);
        category_counts[1] = (seed < 6 && seed % 3 < 2).then_some(12);
        let matrix = FeatureMatrix::from_dense(training.view());
        let dataset = Dataset {
            ranked_matrix: &RankedMatrix::new(&matrix, &category_counts, &executor).unwrap(),
            target: Target::Classes { labels: &labels, n_classes },
            weights: &SampleWeights::new(None, TRAINING_ROWS).unwrap(),
            sampler: &BagSampler::new(seed, TRAINING_ROWS, None, None, BagSize::All, true).unwrap(),
        };
        let params = TreeParams {
            min_samples_split: 2 + seed as usize / 2 % 2,
            max_leaf_nodes: [None, Some(300), None, Some(20), None][seed as usize % 5],
            ..TreeParams::unlimited(CriterionKind::Gini, 1)
        };
        let ensemble = fit_forest(dataset, &params, 19, seed, &executor).unwrap();
        let mut expected = vec![0.0; features.nrows() * n_classes];
        for (row, sums) in features.rows().into_iter().zip(expected.chunks_mut(n_classes)) {
            for tree in ensemble.trees() {
                let leaf = tree.nodes()[find_reference_leaf(&ensemble, tree, row)];
                tree.for_each_leaf_value(leaf, |class, value| sums[class] += value);
            }
            sums.iter_mut().for_each(|sum| *sum /= 19.0);
        }
        let batch = FeatureMatrix::from_dense(features.view());
        assert!(tiled::is_tiled_faster(&ensemble, &batch, 1401), "seed {seed}");
        assert!(predict(&ensemble, &batch, &executor).unwrap() == expected, "seed {seed}");

        let (trees, encodings) = (ensemble.trees()[..1].to_vec(), ensemble.key_encodings().into());
        let single_tree = TreeEnsemble::new(trees, encodings, CriterionKind::Gini).unwrap();
        for row_count in [30, features.nrows()] {
            let batch = FeatureMatrix::from_dense(features.slice(s![..row_count, ..]));
            let probabilities = predict(&single_tree, &batch, &executor).unwrap();
            let expected = probabilities.chunks(n_classes).map(|row| argmax(row.iter().copied()));
            let classes = predict_classes(&single_tree, &batch, &executor).unwrap();
            assert!(expected.eq(classes), "seed {seed}");
        }
    }
}

#[test]
fn batch_and_oob_predictions_match_reference_traversal() {
    for seed in 0..12 {
        let (rng, executor) =
            (&mut Rng::new(seed, RngStream::Bag, 0), Executor::new(1 + seed as usize % 3));
        let missing_fraction = [0.0, 0.2][seed as usize % 2];
        let features = Array2::from_shape_fn((ROW_COUNT, 4), |_| {
            if rng.next_f64() < missing_fraction { f64::NAN } else { rng.next_below(300) as f64 }
        });
        let values: Vec<f64> = (0..ROW_COUNT).map(|_| rng.next_f64()).collect();
        let (matrix, category_counts) = (
            FeatureMatrix::from_dense(features.view()),
            [None, None, None, (seed % 4 > 1).then_some(280)],
        );
        let ranked_matrix = RankedMatrix::new(&matrix, &category_counts, &executor).unwrap();
        let (weights, sampler) = (
            SampleWeights::new(None, ROW_COUNT).unwrap(),
            BagSampler::new(seed, ROW_COUNT, None, None, BagSize::All, true).unwrap(),
        );
        let splitter =
            [SplitStrategy::Best, SplitStrategy::BestWithCategorySets, SplitStrategy::Random]
                [seed as usize / 4];
        let max_depth = [None, Some(3), Some(9)][seed as usize % 3];
        let params = TreeParams {
            splitter,
            max_depth,
            ..TreeParams::unlimited(CriterionKind::SquaredError, 2)
        };
        let dataset = Dataset {
            ranked_matrix: &ranked_matrix,
            target: Target::Values(&values),
            weights: &weights,
            sampler: &sampler,
        };
        let ensemble =
            fit_forest(dataset, &params, if seed == 0 { 300 } else { 9 }, seed, &executor).unwrap();
        let trees = ensemble.trees();
        let expected_leaves: Vec<i64> = features
            .rows()
            .into_iter()
            .flat_map(|row| trees.iter().map(move |tree| (tree, row)))
            .map(|(tree, row)| find_reference_leaf(&ensemble, tree, row) as i64)
            .collect();
        for rows in [0, 1, 15, 16, 257, ROW_COUNT] {
            let batch = FeatureMatrix::from_dense(features.slice(s![..rows, ..]));
            assert_eq!(
                predict_leaf_indices(&ensemble, &batch, &executor).unwrap(),
                expected_leaves[..rows * trees.len()],
                "seed {seed}"
            );
        }

        let bags: Vec<_> = (0..trees.len()).map(|tree| sampler.sample_bag(tree).rows).collect();
        let oob = predict_oob(&ensemble, &matrix, &sampler, &executor).unwrap();
        for (row, leaves) in expected_leaves.chunks(trees.len()).enumerate() {
            let oob_trees =
                (0..trees.len()).filter(|&tree| bags[tree].binary_search(&(row as u32)).is_err());
            let tree_predictions: Vec<f64> =
                oob_trees.map(|tree| trees[tree].nodes()[leaves[tree] as usize].value()).collect();
            let mean = tree_predictions.iter().sum::<f64>() / tree_predictions.len() as f64;
            assert_eq!(oob.round_counts[row] as usize, tree_predictions.len());
            assert!(
                oob.predictions[row] == mean
                    || (tree_predictions.is_empty() && oob.predictions[row].is_nan())
            );
        }
    }
}
