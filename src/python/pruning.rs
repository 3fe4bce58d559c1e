//! Bindings for cost-complexity pruning.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use super::input::extract_enum;
use super::output::{NumpyMatrix, to_numpy_array};
use super::targets::PyTargets;
use crate::pruning;
use crate::pruning::{CostComplexityPruner, PruningRisk};

#[pyfunction]
pub fn prune_ensemble(
    ensemble: &PyTreeEnsemble,
    alpha: f64,
    #[pyo3(from_py_with = extract_enum)] risk: PruningRisk,
    context: &ExecutionContext,
) -> PyResult<PyTreeEnsemble> {
    run_without_gil(context, |executor| pruning::prune_ensemble(&ensemble.0, alpha, risk, executor))
        .map(PyTreeEnsemble)
}

/// Returns the alpha, risk and split count of each subtree on the first tree's pruning path.
#[pyfunction]
pub fn compute_pruning_path<'py>(
    py: Python<'py>,
    ensemble: &PyTreeEnsemble,
    #[pyo3(from_py_with = extract_enum)] risk: PruningRisk,
) -> PyResult<NumpyMatrix<'py, f64>> {
    let path = py
        .detach(|| CostComplexityPruner::new(&ensemble.0.trees()[0], ensemble.0.criterion(), risk))?
        .path;
    let values = path.iter().flat_map(|step| [step.alpha, step.risk, step.n_splits as f64]);
    Ok(to_numpy_array(py, values.collect(), [path.len(), 3]))
}

/// `alphas × 2`: the weighted sums of the rows' losses and of their squares.
#[pyfunction]
pub fn compute_pruned_losses<'py>(
    ensemble: &PyTreeEnsemble,
    rows: (Bound<PyAny>, PyRef<PyTargets>, PyReadonlyArray1<f64>),
    alphas: Vec<f64>,
    #[pyo3(from_py_with = extract_enum)] risk: PruningRisk,
    target_scale: f64,
    context: &ExecutionContext<'py>,
) -> PyResult<NumpyMatrix<'py, f64>> {
    let (target, weights) = (rows.1.target(), rows.2.as_slice()?);
    let (_, sums) = ensemble.run_prediction(&rows.0, context, |ensemble, matrix, executor| {
        pruning::compute_pruned_losses(
            ensemble,
            (matrix, target, weights),
            (&alphas, risk),
            target_scale,
            executor,
        )
    })?;
    Ok(to_numpy_array(context.py(), sums.into_flattened(), [alphas.len(), 2]))
}
