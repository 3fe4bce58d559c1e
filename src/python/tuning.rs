//! Bindings for AutoForest's loss extrapolation and calibration.

use numpy::PyUntypedArrayMethods;
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use super::output::{NumpyMatrix, NumpyVector, to_numpy_array};
use super::sampling::PyBagSampler;
use super::targets::PyTargets;
use crate::model::Link;
use crate::tuning;
use crate::tuning::CalibrationSet;

/// A `hornbeam._tuning._evaluation_set.EvaluationSet`, read by attribute name.
#[derive(FromPyObject)]
pub struct PyEvaluationSet<'py> {
    matrix: Bound<'py, PyAny>,
    targets: Bound<'py, PyTargets>,
    rows: PyReadonlyArray1<'py, u32>,
    weights: PyReadonlyArray1<'py, f64>,
    class_prior: Vec<f64>,
    target_scale: f64,
}

#[pyfunction]
pub fn extrapolate_oob_losses<'py>(
    ensemble: &PyTreeEnsemble,
    sampler: &PyBagSampler,
    evaluation_set: PyEvaluationSet<'py>,
    n_planned_trees: usize,
    context: &ExecutionContext,
) -> PyResult<NumpyVector<'py, f64>> {
    let (rows, weights) = (evaluation_set.rows.as_slice()?, evaluation_set.weights.as_slice()?);
    let (target, class_prior, target_scale) = (
        evaluation_set.targets.get().target(),
        &evaluation_set.class_prior,
        evaluation_set.target_scale,
    );
    let (_, losses) = ensemble.run_prediction(
        &evaluation_set.matrix,
        context,
        |ensemble, matrix, executor| {
            let evaluation_set =
                tuning::EvaluationSet { matrix, target, rows, weights, class_prior, target_scale };
            tuning::extrapolate_oob_losses(
                ensemble,
                &sampler.0,
                evaluation_set,
                n_planned_trees,
                executor,
            )
        },
    )?;
    Ok(losses.into_pyarray(evaluation_set.matrix.py()))
}

/// Fits one calibration link per row of `weights`, and returns each as JSON.
#[pyfunction]
pub fn fit_calibrations(
    probabilities: PyReadonlyArray2<f64>,
    labels: PyReadonlyArray1<u32>,
    weights: PyReadonlyArray2<f64>,
    class_prior: Vec<f64>,
    context: &ExecutionContext,
) -> PyResult<Vec<String>> {
    let (probabilities, labels) = (probabilities.as_slice()?, labels.as_slice()?);
    let weightings = weights.as_slice()?.chunks(labels.len().max(1));
    run_without_gil(context, |executor| {
        executor.map_parallel(
            weightings,
            probabilities.len() * 1000,
            || (),
            |(), weights| {
                let link =
                    CalibrationSet { probabilities, labels, weights, class_prior: &class_prior }
                        .fit_calibration(executor)?;
                Ok(serde_json::to_string(&link).expect("a link is always serializable"))
            },
        )
    })
}

/// Applies a link from [`fit_calibrations`] to `probabilities`.
#[pyfunction]
pub fn apply_calibration<'py>(
    probabilities: PyReadonlyArray2<'py, f64>,
    link: &str,
) -> PyResult<NumpyMatrix<'py, f64>> {
    let link: Link =
        serde_json::from_str(link).map_err(|error| PyValueError::new_err(error.to_string()))?;
    let (mut values, shape) =
        (probabilities.as_slice()?.to_vec(), [0, 1].map(|axis| probabilities.shape()[axis]));
    probabilities
        .py()
        .detach(|| values.chunks_mut(shape[1].max(1)).for_each(|row| link.apply_inverse(row)));
    Ok(to_numpy_array(probabilities.py(), values, shape))
}
