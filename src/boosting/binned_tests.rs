//! Seeded property tests of the binned fast paths, against the exact search and plain traversal.

use ndarray::{Array2, s};

use super::*;
use crate::data::{Binning, FeatureMatrix, RankedMatrix, Target};
use crate::model::CriterionKind;
use crate::predict::predict;
use crate::rng::{Rng, RngStream};
use crate::sampling::{BagSampler, BagSize};

const ROW_COUNTS: [usize; 3] = [30, 700, 2500];

struct Case {
    features: Array2<f64>,
    category_counts: Vec<Option<u32>>,
    is_sparse: bool,
    targets: Vec<f64>,
    weights: Option<Vec<f64>>,
    subsample: f64,
    groups: Option<Vec<u32>>,
    tree_params: TreeParams,
}

fn choose<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.next_below(options.len())]
}

impl Case {
    /// No numeric feature has more than `max_value_count` values.
    fn generate(seed: u64, row_counts: &[usize], max_value_count: usize) -> Self {
        let rng = &mut Rng::new(seed, RngStream::Bag, 0);
        let (n_rows, n_features) = (choose(rng, row_counts), choose(rng, &[1, 3, 9, 20]));
        let is_sparse = rng.next_below(5) == 0;
        let mut features = Array2::zeros((n_rows, n_features));
        let (mut targets, mut category_counts) = (vec![0.0; n_rows], Vec::new());
        for mut column in features.columns_mut() {
            let is_categorical = !is_sparse && rng.next_below(3) == 0;
            let value_count =
                choose(rng, &[1, 2, 3, 12, if is_categorical { 900 } else { max_value_count }]);
            let (missing_fraction, effect) = (choose(rng, &[0.0, 0.0, 0.2]), rng.next_f64());
            for (value, target) in column.iter_mut().zip(&mut targets) {
                if is_sparse && rng.next_below(30) > 0 {
                    continue;
                }
                *value = rng.next_below(value_count) as f64
                    - f64::from(is_sparse) * (value_count / 2) as f64;
                *target += effect * (*value * 5.0 / value_count as f64).sin();
                *value = if rng.next_f64() < missing_fraction { f64::NAN } else { *value };
            }
            category_counts.push(is_categorical.then_some(value_count as u32));
        }
        targets.iter_mut().for_each(|target| *target += rng.next_f64());
        let mut weights = (rng.next_below(2) == 0)
            .then(|| (0..n_rows).map(|_| 0.1 + rng.next_f64()).collect::<Vec<_>>());
        if let Some(weights) = &mut weights {
            weights[0] *= choose(rng, &[1.0, 1.0, 1e3]);
        }
        let is_monotonic = rng.next_below(4) == 0;
        let choose_direction = |count: &Option<u32>| {
            if count.is_none() && is_monotonic { choose(rng, &[-1, 0, 1]) } else { 0 }
        };
        let monotonic_constraints = category_counts.iter().map(choose_direction).collect();
        let tree_params = TreeParams {
            monotonic_constraints,
            features_in_order: true,
            max_depth: choose(rng, &[Some(2), Some(6), None]),
            max_leaf_nodes: choose(rng, &[None, None, Some(12)]),
            min_samples_leaf: choose(rng, &[1, 4, 20]),
            min_leaf_weight: choose(rng, &[0.0, 0.0, 5.5]),
            min_gain: 1e-6,
            l2_regularization: choose(rng, &[0.0, 2.0]),
            learning_rate: 0.5,
            parallel_subtrees: true,
            ..TreeParams::unlimited(
                CriterionKind::SquaredError,
                choose(rng, &[n_features, n_features.div_ceil(2), 1]),
            )
        };
        let subsample = choose(rng, &[1.0, 0.7]);
        let groups =
            (rng.next_below(4) == 0).then(|| (0..n_rows as u32).map(|row| row % 20).collect());
        Self {
            features,
            category_counts,
            is_sparse,
            targets,
            weights,
            subsample,
            groups,
            tree_params,
        }
    }

    fn fit_ensemble(
        &self,
        binning: Option<Binning>,
        thread_count: usize,
    ) -> Result<BoostingResult> {
        let ((n_rows, n_features), executor) = (self.features.dim(), Executor::new(thread_count));
        let (mut indptr, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in self.features.rows() {
            for (index, &value) in (0..).zip(row).filter(|(_, value)| **value != 0.0) {
                indices.push(index);
                values.push(value);
            }
            indptr.push(indices.len() as i64);
        }
        let matrix = match self.is_sparse {
            true => FeatureMatrix::from_csr(
                &indptr,
                &indices,
                ndarray::aview1(&values).into(),
                n_features,
            )?,
            false => FeatureMatrix::from_dense(self.features.view()),
        };
        let dataset = Dataset {
            ranked_matrix: &RankedMatrix::with_binning(
                &matrix,
                &self.category_counts,
                binning.as_ref(),
                &executor,
            )?,
            target: Target::Values(&self.targets),
            weights: &SampleWeights::new(self.weights.as_deref(), n_rows)?,
            sampler: &BagSampler::new(
                0,
                n_rows,
                None,
                self.groups.as_deref(),
                BagSize::Fraction(self.subsample),
                false,
            )?,
        };
        let params = BoostingParams {
            loss: LossKind::SquaredError,
            max_rounds: 3,
            base_score: None,
            offsets: None,
            max_step: f64::INFINITY,
            early_stopping: None,
            seed: 0,
        };
        run_boosting(dataset, &self.tree_params, params, &executor)
    }

    fn predict_rows(&self, ensemble: &TreeEnsemble, batch_rows: usize) -> Result<Vec<f64>> {
        let predict_batch = |start: usize| {
            let rows =
                self.features.slice(s![start..self.features.nrows().min(start + batch_rows), ..]);
            predict(ensemble, &FeatureMatrix::from_dense(rows), &Executor::new(1))
        };
        let batches: Result<Vec<_>> =
            (0..self.features.nrows()).step_by(batch_rows).map(predict_batch).collect();
        Ok(batches?.concat())
    }
}

#[test]
fn a_bin_for_each_value_gives_the_exact_splits() -> Result<()> {
    for seed in 0..150 {
        let max_bins = if seed % 4 == 0 { 1000 } else { 255 };
        let case = Case::generate(seed, &ROW_COUNTS, max_bins);
        let binning = Binning::new((seed % 8 > 0).then_some(max_bins), None, 0)?;
        let expected = case.predict_rows(&case.fit_ensemble(None, 1)?.ensemble, 100)?;
        let actual = case.predict_rows(&case.fit_ensemble(Some(binning), 2)?.ensemble, 100)?;
        let is_close = |(actual, expected): (&f64, &f64)| (actual - expected).abs() < 1e-9;
        assert!(actual.iter().zip(&expected).all(is_close), "seed {seed}");
    }
    Ok(())
}

#[test]
fn bins_limit_thresholds_and_training_scores_match_predictions() -> Result<()> {
    for seed in 0..60 {
        // A large matrix is binned from a sample.
        let row_counts = if seed < 4 { &[70_000][..] } else { &ROW_COUNTS };
        let (mut case, max_bins) =
            (Case::generate(seed, row_counts, 50_000), [2, 7, 255][seed as usize % 3]);
        (case.subsample, case.weights) = (1.0, None);
        case.tree_params.max_depth.get_or_insert(9);
        let BoostingResult { ensemble, in_bag_losses, .. } =
            case.fit_ensemble(Some(Binning::new(Some(max_bins), None, 0)?), 1)?;
        assert_eq!(
            ensemble,
            case.fit_ensemble(Some(Binning::new(Some(max_bins), None, 0)?), 3)?.ensemble,
            "seed {seed}"
        );
        let predictions = case.predict_rows(&ensemble, 100)?;
        let errors = predictions
            .iter()
            .zip(&case.targets)
            .map(|(prediction, target)| (prediction - target).powi(2));
        let loss = errors.sum::<f64>() / predictions.len() as f64;
        assert!((loss - in_bag_losses[2]).abs() < 1e-12, "seed {seed}");
        for (feature, _) in
            case.category_counts.iter().enumerate().filter(|(_, count)| count.is_none())
        {
            let nodes = ensemble.trees().iter().flat_map(|tree| tree.nodes());
            let splits = nodes.filter(|node| !node.is_leaf() && node.feature() == feature);
            let mut thresholds: std::collections::HashSet<_> =
                splits.map(|node| node.payload()).collect();
            thresholds.remove(&u64::MAX);
            assert!(thresholds.len() < max_bins, "seed {seed}");
        }
    }
    Ok(())
}

#[test]
fn large_batches_predict_the_same_bits_as_small_ones() -> Result<()> {
    for seed in 0..40 {
        let mut case = Case::generate(seed, &ROW_COUNTS, 5000);
        case.tree_params.max_leaf_nodes = Some(150);
        let ensemble = case.fit_ensemble(None, 1)?.ensemble;
        assert_eq!(
            case.predict_rows(&ensemble, 2500)?,
            case.predict_rows(&ensemble, 100)?,
            "seed {seed}"
        );
    }
    Ok(())
}
