//! Bindings for isolation forests.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use super::input::MatrixHandle;
use super::output::NumpyVector;
use super::sampling::PyBagSampler;
use super::targets::PyTargets;
use crate::forest::isolation::{self, IsolationDataset};

/// Grows the trees whose indices are in the half-open `tree_range`. Only the weights of `targets` are used.
#[pyfunction]
pub fn fit_isolation_forest(
    matrix: &Bound<PyAny>,
    targets: &PyTargets,
    sampler: &PyBagSampler,
    feature_sets: Vec<PyReadonlyArray1<u32>>,
    tree_range: (usize, usize),
    seed: u64,
    context: &ExecutionContext,
) -> PyResult<PyTreeEnsemble> {
    let handle = MatrixHandle::new(matrix)?;
    let feature_sets: Vec<_> =
        feature_sets.iter().map(|features| features.as_slice()).collect::<Result<_, _>>()?;
    let dataset = IsolationDataset {
        matrix: &handle.to_matrix()?,
        weights: &targets.weights,
        sampler: &sampler.0,
        feature_sets: &feature_sets,
    };
    run_without_gil(context, |executor| {
        isolation::fit_isolation_forest(dataset, tree_range.0..tree_range.1, seed, executor)
    })
    .map(PyTreeEnsemble)
}

/// Returns the expected path length in an isolation tree of `row_count` rows.
#[pyfunction]
pub fn compute_expected_path_length(row_count: f64) -> f64 {
    isolation::compute_expected_path_length(row_count)
}

/// Returns `-2 ** -length` for each of the normalized `path_lengths`. The result of NumPy's `exp2`
/// can depend on the vector width.
#[pyfunction]
pub fn compute_isolation_scores<'py>(
    path_lengths: PyReadonlyArray1<'py, f64>,
) -> NumpyVector<'py, f64> {
    path_lengths.as_array().mapv(|length| -(-length).exp2()).into_pyarray(path_lengths.py())
}
