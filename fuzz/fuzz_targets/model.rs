//! Fuzzes the model decoder with valid checksums, then queries each model that loads.

#![no_main]

mod mutate;

use hornbeam::data::FeatureMatrix;
use hornbeam::error::Result;
use hornbeam::executor::Executor;
use hornbeam::export::NumericSplits;
use hornbeam::inspection::{DependenceGrid, FeatureGroups, RowSelection, ShapCache, TreeCache};
use hornbeam::model::{NodeStatistics, TreeEnsemble};
use hornbeam::pruning::PruningRisk;
use hornbeam::serialization::SectionContent;
use hornbeam::{inspection, model, predict, pruning, serialization, simd};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use ndarray::Array2;

const FEATURE_VALUES: [f64; 11] =
    [f64::NAN, 0.0, 1.0, 2.0, 3.0, -0.7, 0.4, 70.0, 1.2e18, f64::INFINITY, -f64::MAX];
/// A valid model may have a million classes; skip those whose outputs would be too large.
const MAX_OUTPUT_WIDTH: usize = 1_000;
const MAX_INTERACTION_FEATURES: usize = 16;

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate::mutate_file(data, size, max_size, seed)
});

fuzz_target!(|data: &[u8]| {
    let Some((body, _)) = data.split_last_chunk::<4>() else { return };
    let file = [body, &crc32fast::hash(body).to_le_bytes()].concat();
    let executor = Executor::new(1);
    let Ok(sections) = serialization::decode_file(&file, &executor) else { return };
    let reencoded = serialization::encode_file(&sections, &executor).unwrap().concat();
    assert_eq!(serialization::decode_file(&reencoded, &executor).unwrap(), sections);
    for (_, content) in &sections {
        if let SectionContent::Ensemble(ensemble) = content
            && ensemble.output_kind().width() <= MAX_OUTPUT_WIDTH
        {
            // A single row and a block of rows use different traversal kernels.
            [1, 37]
                .into_iter()
                .for_each(|n_rows| run_predictions(ensemble, n_rows, &executor).unwrap());
            run_model_queries(ensemble, &executor);
        }
    }
});

fn build_matrix(n_rows: usize, n_features: usize) -> Array2<f64> {
    let get_value =
        |(row, feature)| FEATURE_VALUES[(row * (feature + 1) + feature) % FEATURE_VALUES.len()];
    Array2::from_shape_fn((n_rows, n_features), get_value)
}

fn run_predictions(ensemble: &TreeEnsemble, n_rows: usize, executor: &Executor) -> Result<()> {
    let features = Vec::from_iter(0..ensemble.key_encodings().len());
    let (rows, points) = (build_matrix(n_rows, features.len()), build_matrix(3, 1));
    let matrix = FeatureMatrix::from_dense(rows.view());
    assert_eq!(
        predict::predict(ensemble, &matrix, executor)?.len(),
        n_rows * ensemble.output_kind().width()
    );
    predict::predict_per_tree(ensemble, &matrix, executor)?;
    predict::predict_std(ensemble, &matrix, executor)?;
    predict::predict_leaf_indices(ensemble, &matrix, executor)?;
    inspection::compute_decision_paths(ensemble, &matrix, executor)?;

    let row_selection = RowSelection::new(ensemble, &matrix, None)?;
    let feature_groups = FeatureGroups::new(ensemble, &features)?;
    let (cache, level) = (ShapCache::default(), simd::SimdLevel::selected());
    inspection::compute_shap_values(&row_selection, feature_groups, &cache, level, executor)?;
    inspection::compute_interventional_values(
        &row_selection,
        &row_selection,
        feature_groups,
        &cache,
        level,
        executor,
    )?;
    if features.len() <= MAX_INTERACTION_FEATURES {
        inspection::compute_interaction_values(
            &row_selection,
            feature_groups,
            &cache,
            level,
            executor,
        )?;
    }
    inspection::compute_path_contributions(
        &row_selection,
        feature_groups,
        &TreeCache::default(),
        executor,
    )?;
    let grid = DependenceGrid::new(ensemble, &[0], &FeatureMatrix::from_dense(points.view()))?;
    inspection::compute_partial_dependence(&row_selection, &grid, executor)?;
    inspection::compute_ice_curves(&row_selection, &grid, executor)?;
    Ok(())
}

/// Runs queries that may return an error, but must not panic.
fn run_model_queries(ensemble: &TreeEnsemble, executor: &Executor) {
    let _ = inspection::compute_impurity_importances(ensemble, executor);
    for risk in [PruningRisk::Impurity, PruningRisk::Misclassification] {
        let _ = pruning::prune_ensemble(ensemble, 0.01, risk, executor);
    }
    for tree in ensemble.trees() {
        model::compute_node_predictions(
            tree,
            &NodeStatistics::new(tree, ensemble.criterion()).weights,
        );
        let _ = NumericSplits::new(tree, ensemble.key_encodings());
    }
}
