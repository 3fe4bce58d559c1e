//! Bindings for boosted and corrected ensembles. Python sees an [`Aggregation`] as its stored JSON.

use numpy::PyReadwriteArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::ExecutionContext;
use super::output::NumpyFloatArray;
use crate::model::{Aggregation, TreeEnsemble};
use crate::predict;

/// Combines one forest per tree weight of the aggregation into one ensemble that shares their trees.
#[pyfunction]
pub fn aggregate_ensembles(
    ensembles: Vec<Bound<PyTreeEnsemble>>,
    aggregation_json: &str,
) -> PyResult<PyTreeEnsemble> {
    let aggregation: Aggregation = serde_json::from_str(aggregation_json)
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    let forests: Vec<&TreeEnsemble> = ensembles.iter().map(|ensemble| &ensemble.get().0).collect();
    Ok(PyTreeEnsemble(TreeEnsemble::interleave_forests(&forests, aggregation)?))
}

/// Returns `None` for a plain mean.
#[pyfunction]
pub fn get_aggregation_json(ensemble: &PyTreeEnsemble) -> Option<String> {
    let aggregation = ensemble.0.aggregation();
    (!aggregation.is_mean())
        .then(|| serde_json::to_string(aggregation).expect("an aggregation is always serializable"))
}

/// Returns each row's scores before the link, on which explanations are additive.
#[pyfunction]
pub fn predict_scores<'py>(
    ensemble: &PyTreeEnsemble,
    matrix: &Bound<'py, PyAny>,
    context: &ExecutionContext,
) -> PyResult<NumpyFloatArray<'py>> {
    let (n_rows, values) = ensemble.run_prediction(matrix, context, predict::predict_scores)?;
    Ok(ensemble.to_output_array(matrix.py(), values, &[n_rows]))
}

/// Adds `round` to `sums`, which hold the earlier rounds. Returns the scores after it.
#[pyfunction]
pub fn predict_next_stage<'py>(
    ensemble: &PyTreeEnsemble,
    round: usize,
    matrix: &Bound<'py, PyAny>,
    mut sums: PyReadwriteArray1<f64>,
    context: &ExecutionContext,
) -> PyResult<NumpyFloatArray<'py>> {
    let sums = sums.as_slice_mut()?;
    let (n_rows, values) =
        ensemble.run_prediction(matrix, context, |ensemble, matrix, executor| {
            predict::predict_next_stage(ensemble, round, matrix, sums, executor)
        })?;
    Ok(ensemble.to_output_array(matrix.py(), values, &[n_rows]))
}
