//! Tests of tree growth: against brute force, and across thread counts and matrix formats.

mod brute_force;
mod case;

use self::brute_force::check_case;
use self::case::TestCase;
use super::*;
use crate::data::FeatureMatrix;
use crate::model::{NodeStatistics, compute_node_predictions};
use crate::sampling::{BagSampler, BagSize};

/// The `HORNBEAM_SEEDS` environment variable overrides `default_count`.
fn get_seed_count(default_count: u64) -> u64 {
    std::env::var("HORNBEAM_SEEDS").map_or(default_count, |count| count.parse().unwrap())
}

fn check_seeds(criterion: CriterionKind, seed_count: u64) {
    (0..get_seed_count(seed_count)).for_each(|seed| check_case(seed, criterion));
}

#[test]
fn squared_error_splits_match_brute_force() {
    check_seeds(CriterionKind::SquaredError, 560);
}

#[test]
fn gini_splits_match_brute_force() {
    check_seeds(CriterionKind::Gini, 420);
}

#[test]
fn entropy_splits_match_brute_force() {
    check_seeds(CriterionKind::Entropy, 280);
}

#[test]
fn poisson_splits_match_brute_force() {
    check_seeds(CriterionKind::Poisson, 280);
}

#[test]
fn absolute_error_splits_match_brute_force() {
    check_seeds(CriterionKind::AbsoluteError, 200);
}

#[test]
fn standard_deviation_splits_match_brute_force() {
    check_seeds(CriterionKind::Std, 200);
}

#[test]
fn gain_ratio_splits_match_brute_force() {
    check_seeds(CriterionKind::GainRatio, 200);
}

/// With all features in index order nothing is random, so `parallel_subtrees` may change only the
/// node numbering.
#[test]
fn parallel_subtrees_match_serial_growth_for_any_thread_count() {
    let impurities =
        [CriterionKind::SquaredError, CriterionKind::Gini, CriterionKind::AbsoluteError];
    for (seed, criterion) in (0..24).map(|round| (14 * round + 13, impurities[round as usize % 3]))
    {
        let case = TestCase::new(seed, criterion);
        let matrix = FeatureMatrix::from_dense(case.features.view());
        let ranked_matrix =
            RankedMatrix::new(&matrix, &case.category_counts, &Executor::new(1)).unwrap();
        let weights = SampleWeights::new(None, matrix.n_rows()).unwrap();
        let bag = BagSampler::new(seed, matrix.n_rows(), None, None, BagSize::All, false)
            .unwrap()
            .sample_bag(0);
        let grow = |parallel_subtrees, thread_count| {
            let params = TreeParams {
                parallel_subtrees,
                splitter: SplitStrategy::BestWithCategorySets,
                features_in_order: true,
                max_features: 99,
                ..case.params.clone()
            };
            let grower = TreeGrower::new(&ranked_matrix, case.target(), &weights, &params).unwrap();
            grower
                .grow_tree(
                    &bag,
                    seed,
                    0,
                    &mut GrowerWorkspace::default(),
                    &Executor::new(thread_count),
                )
                .unwrap()
        };
        let describe_tree = |tree: &Tree| {
            let statistics = NodeStatistics::new(tree, criterion);
            let values = compute_node_predictions(tree, &statistics.weights);
            let (mut pending, mut seen) = (vec![0], Vec::new());
            while let Some(index) = pending.pop() {
                let node = tree.nodes()[index];
                let categories = tree.parts().category_sets.get_set(node).map(<[u32]>::to_vec);
                seen.push((
                    node.feature_offset(),
                    categories,
                    statistics.impurities[index],
                    values[index * case.width],
                ));
                pending.extend(
                    [node.left_child(), node.left_child() + 1].iter().filter(|_| !node.is_leaf()),
                );
            }
            seen
        };
        let parallel_tree = grow(true, 1);
        assert!(parallel_tree == grow(true, 3), "seed {seed}");
        assert!(describe_tree(&parallel_tree) == describe_tree(&grow(false, 1)), "seed {seed}");
    }
}

/// The sparse kernel, the dense kernels and the small-subtree learner must grow identical trees.
#[test]
fn sparse_and_dense_matrices_grow_identical_trees() {
    use CriterionKind::*;
    for seed in 0..get_seed_count(196) {
        let criterion = [SquaredError, Gini, Entropy, Poisson, Std, AbsoluteError, GainRatio]
            [seed as usize / 14 % 7];
        let mut case = TestCase::new(seed, criterion);
        let (rng, executor) = (&mut Rng::new(seed, RngStream::Bag, 1), Executor::new(1));
        case.features.mapv_inplace(|value| if rng.next_below(30) == 0 { value } else { 0.0 });
        let iter_nonzeros = || case.features.indexed_iter().filter(|(_, value)| **value != 0.0);
        let (n_rows, n_features) = case.features.dim();
        let row_offsets: Vec<i64> = (0..=n_rows)
            .map(|end| iter_nonzeros().filter(|((row, _), _)| *row < end).count() as i64)
            .collect();
        let (features, values): (Vec<i32>, Vec<f64>) =
            iter_nonzeros().map(|((_, feature), &value)| (feature as i32, value)).unzip();
        let sparse = FeatureMatrix::from_csr(
            &row_offsets,
            &features,
            ndarray::aview1(&values).into(),
            n_features,
        )
        .unwrap();
        let weights = SampleWeights::new(None, n_rows).unwrap();
        let bag =
            BagSampler::new(seed, n_rows, None, None, BagSize::All, false).unwrap().sample_bag(0);
        let grow = |matrix: &FeatureMatrix| {
            let ranked_matrix =
                RankedMatrix::new(matrix, &vec![None; n_features], &executor).unwrap();
            let grower =
                TreeGrower::new(&ranked_matrix, case.target(), &weights, &case.params).unwrap();
            grower.grow_tree(&bag, seed, 0, &mut GrowerWorkspace::default(), &executor).unwrap()
        };
        assert!(
            grow(&sparse) == grow(&FeatureMatrix::from_dense(case.features.view())),
            "seed {seed}"
        );
    }
}

/// The best unconstrained subset, category 0 alone, weighs less than `min_leaf_weight`.
#[test]
fn multiclass_category_subsets_respect_min_leaf_weight() {
    let class_counts = [[4, 0, 0], [0, 7, 3], [0, 4, 6], [0, 7, 3]];
    let (mut categories, mut labels) = (Vec::new(), Vec::new());
    for (category, counts) in class_counts.iter().enumerate() {
        for (&count, label) in counts.iter().zip(0..) {
            categories.extend(vec![category as f64; count]);
            labels.extend(vec![label; count]);
        }
    }
    let (n_rows, executor) = (labels.len(), Executor::new(1));
    let features = ndarray::Array2::from_shape_vec((n_rows, 1), categories).unwrap();
    let matrix = FeatureMatrix::from_dense(features.view());
    let ranked_matrix = RankedMatrix::new(&matrix, &[Some(4)], &executor).unwrap();
    let weights = SampleWeights::new(None, n_rows).unwrap();
    let params = TreeParams {
        splitter: SplitStrategy::BestWithCategorySets,
        max_depth: Some(1),
        min_leaf_weight: 8.0,
        ..TreeParams::unlimited(CriterionKind::Gini, 1)
    };
    let target = Target::Classes { labels: &labels, n_classes: 3 };
    let bag = BagSampler::new(0, n_rows, None, None, BagSize::All, false).unwrap().sample_bag(0);
    let tree = TreeGrower::new(&ranked_matrix, target, &weights, &params)
        .unwrap()
        .grow_tree(&bag, 0, 0, &mut GrowerWorkspace::default(), &executor)
        .unwrap();
    let category_set = tree.parts().category_sets.get_set(tree.nodes()[0]).unwrap();
    let goes_right: Vec<bool> = category_set.iter().map(|entry| entry & 1 == 1).collect();
    assert_eq!(goes_right, [false, true, false, true]);
}

#[test]
fn merging_identical_rows_changes_no_tree() {
    let mut merged_count = 0;
    for seed in 0..get_seed_count(60) {
        let criterion = [CriterionKind::Gini, CriterionKind::Entropy][seed as usize % 2];
        let mut case = TestCase::new(14 * seed + 13, criterion);
        let unique_count = [2.0, 3.0, 6.0][seed as usize % 3];
        case.features.mapv_inplace(|value| value % unique_count);
        let params = TreeParams {
            min_samples_leaf: 1,
            min_samples_split: 2,
            max_depth: None,
            ..case.params.clone()
        };
        let (executor, n_rows) = (Executor::new(1), case.features.nrows());
        let matrix = FeatureMatrix::from_dense(case.features.view());
        let ranked_matrix = RankedMatrix::new(&matrix, &case.category_counts, &executor).unwrap();
        let weights = SampleWeights::new(None, n_rows).unwrap();
        // Large bags exceed the weight of a sorted subtree.
        let size = BagSize::Count([n_rows, 50 * n_rows][usize::from(seed % 5 == 0)]);
        let bag = BagSampler::new(seed, n_rows, None, None, size, true).unwrap().sample_bag(0);
        let grow = |grower: &TreeGrower| {
            grower.grow_tree(&bag, seed, 0, &mut GrowerWorkspace::default(), &executor).unwrap()
        };
        let grower = TreeGrower::new(&ranked_matrix, case.target(), &weights, &params).unwrap();
        let expected = grow(&grower);
        let grower = grower.with_merged_rows();
        merged_count += usize::from(grower.identical_rows.is_some());
        assert!(grow(&grower) == expected, "seed {seed}");
    }
    assert!(merged_count >= 15, "only {merged_count} cases were merged");
}
