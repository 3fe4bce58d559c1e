//! Bindings for per-feature, competing and surrogate splits.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use super::fit::extract_tree_params;
use super::output::{NumpyMatrix, NumpyVector, to_numpy_array};
use super::ranked_matrix::PyRankedMatrix;
use super::targets::PyTargets;
use crate::surrogates::{AlternativeSplit, PerFeatureSearch};
use crate::tree::TreeParams;

/// A matrix with one row per split, and the concatenated categories of all splits.
type SplitArrays<'py> = (NumpyMatrix<'py, f64>, NumpyVector<'py, u32>);

fn pack_splits<'py>(py: Python<'py>, splits: &[AlternativeSplit]) -> SplitArrays<'py> {
    let values = splits.iter().flat_map(|split| {
        let [node, feature, n_categories] =
            [split.node, split.feature, split.categories.len()].map(|n| n as f64);
        let [is_reversed, missing_goes_right] =
            [split.is_reversed, split.missing_goes_right].map(f64::from);
        [
            node,
            feature,
            split.score,
            split.gain,
            split.threshold,
            is_reversed,
            missing_goes_right,
            n_categories,
        ]
    });
    let categories = splits.iter().flat_map(|split| &split.categories).copied();
    (to_numpy_array(py, values.collect(), [splits.len(), 8]), PyArray1::from_iter(py, categories))
}

#[pyfunction]
pub fn find_best_splits<'py>(
    ranked_matrix: &PyRankedMatrix,
    targets: &PyTargets,
    #[pyo3(from_py_with = extract_tree_params)] params: TreeParams,
    context: &ExecutionContext<'py>,
) -> PyResult<SplitArrays<'py>> {
    ranked_matrix.with_ranked_matrix(context.py(), |ranks| {
        let create_search =
            || PerFeatureSearch::new(ranks, targets.target(), &targets.weights, &params);
        Ok(pack_splits(
            context.py(),
            &run_without_gil(context, |executor| create_search().find_best_splits(executor))?,
        ))
    })
}

/// Returns the competing splits and the surrogate splits of the first tree.
#[pyfunction]
pub fn find_alternative_splits<'py>(
    ensemble: &PyTreeEnsemble,
    ranked_matrix: &PyRankedMatrix,
    targets: &PyTargets,
    #[pyo3(from_py_with = extract_tree_params)] params: TreeParams,
    context: &ExecutionContext<'py>,
) -> PyResult<[SplitArrays<'py>; 2]> {
    ranked_matrix.with_ranked_matrix(context.py(), |ranks| {
        let create_search =
            || PerFeatureSearch::new(ranks, targets.target(), &targets.weights, &params);
        let alternatives = run_without_gil(context, |executor| {
            create_search().find_alternative_splits(&ensemble.0.trees()[0], executor)
        })?;
        Ok(alternatives.map(|splits| pack_splits(context.py(), &splits)))
    })
}
