//! Bindings of causal forests.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use super::fit::extract_tree_params;
use super::output::{NumpyMatrix, to_numpy_array};
use super::ranked_matrix::PyRankedMatrix;
use super::sampling::PyBagSampler;
use super::targets::PyTargets;
use crate::dataset::Dataset;
use crate::forest::{self, ForestConfig};
use crate::inspection;
use crate::tree::TreeParams;

/// `targets` has two columns: the centered outcome and the centered treatment.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "the signature is the Python API")]
pub fn fit_causal_forest(
    ranked_matrix: &PyRankedMatrix,
    targets: &PyTargets,
    sampler: &PyBagSampler,
    groups: Option<PyReadonlyArray1<u32>>,
    bag_fraction: f64,
    #[pyo3(from_py_with = extract_tree_params)] params: TreeParams,
    n_trees: usize,
    seed: u64,
    context: &ExecutionContext,
) -> PyResult<PyTreeEnsemble> {
    let (target, weights) = (targets.target(), &targets.weights);
    let groups = groups.as_ref().map(|groups| groups.as_slice()).transpose()?;
    let config = ForestConfig { params: &params, n_trees, seed };
    ranked_matrix.with_ranked_matrix(context.py(), |ranks| {
        let dataset = Dataset { ranked_matrix: ranks, target, weights, sampler: &sampler.0 };
        run_without_gil(context, |executor| {
            forest::fit_causal_forest(dataset, groups, bag_fraction, config, executor)
        })
        .map(PyTreeEnsemble)
    })
}

/// Returns `rows × 3`; see [`inspection::predict_effect_moments`].
#[pyfunction]
pub fn predict_effect_moments<'py>(
    ensemble: &PyTreeEnsemble,
    matrix: &Bound<'py, PyAny>,
    context: &ExecutionContext,
) -> PyResult<NumpyMatrix<'py, f64>> {
    let (n_rows, moments) =
        ensemble.run_prediction(matrix, context, inspection::predict_effect_moments)?;
    Ok(to_numpy_array(matrix.py(), moments.into_flattened(), [n_rows, 3]))
}
