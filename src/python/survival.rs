//! Bindings of survival forests. An outcome is passed as the `u32` of a [`SurvivalOutcome`].

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use super::fit::extract_tree_params;
use super::inspection::PyRowSelection;
use super::output::{NumpyMatrix, NumpyVector, to_numpy_array};
use super::ranked_matrix::PyRankedMatrix;
use super::sampling::PyBagSampler;
use super::targets::PyTargets;
use crate::data::{SurvivalData, SurvivalOutcome};
use crate::forest::{self, ForestConfig};
use crate::inspection::{self, CurveKind, LeafRows, TimeGrid};
use crate::tree::TreeParams;

/// The start offsets, end offsets and rows of [`LeafRows`].
type LeafRowArrays<T> = (T, T, T);

fn extract_outcomes(codes: &Bound<PyAny>) -> PyResult<Vec<SurvivalOutcome>> {
    let codes: PyReadonlyArray1<u32> = codes.extract()?;
    Ok(codes.as_array().iter().copied().map(SurvivalOutcome).collect())
}

/// Only the weights of `targets` are read.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "the signature is the Python API")]
pub fn fit_survival_forest<'py>(
    ranked_matrix: &PyRankedMatrix,
    targets: &PyTargets,
    #[pyo3(from_py_with = extract_outcomes)] outcomes: Vec<SurvivalOutcome>,
    time_weights: PyReadonlyArray1<f64>,
    sampler: &PyBagSampler,
    #[pyo3(from_py_with = extract_tree_params)] params: TreeParams,
    n_trees: usize,
    seed: u64,
    context: &ExecutionContext<'py>,
) -> PyResult<(PyTreeEnsemble, LeafRowArrays<NumpyVector<'py, u32>>)> {
    targets.target().validate(ranked_matrix.n_rows)?;
    let (data, time_weights) = ((&outcomes[..], &targets.weights), time_weights.as_slice()?);
    let config = ForestConfig { params: &params, n_trees, seed };
    let (ensemble, leaf_rows) = ranked_matrix.with_ranked_matrix(context.py(), |ranks| {
        run_without_gil(context, |executor| {
            forest::fit_survival_forest(ranks, data, time_weights, &sampler.0, config, executor)
        })
    })?;
    let lists =
        [leaf_rows.start_offsets.unwrap_or_default(), leaf_rows.end_offsets, leaf_rows.rows];
    let arrays = lists.map(|list| list.into_owned().into_pyarray(context.py()));
    Ok((PyTreeEnsemble(ensemble), arrays.into()))
}

/// Returns `rows × n_points` values of the survival function or of the cumulative hazard.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "the signature is the Python API")]
pub fn predict_survival_curves<'py>(
    selection: &PyRowSelection,
    leaf_rows: LeafRowArrays<PyReadonlyArray1<u32>>,
    #[pyo3(from_py_with = extract_outcomes)] outcomes: Vec<SurvivalOutcome>,
    weights: Option<PyReadonlyArray1<f64>>,
    first_points: PyReadonlyArray1<u32>,
    n_points: usize,
    is_hazard: bool,
    context: &ExecutionContext<'py>,
) -> PyResult<NumpyMatrix<'py, f64>> {
    let leaf_rows = LeafRows {
        start_offsets: Some(leaf_rows.0.as_slice()?.into()),
        end_offsets: leaf_rows.1.as_slice()?.into(),
        rows: leaf_rows.2.as_slice()?.into(),
    };
    let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
    let data = SurvivalData { outcomes: &outcomes, weights };
    let grid = TimeGrid { n_points, first_points: first_points.as_slice()? };
    let kind = if is_hazard { CurveKind::CumulativeHazard } else { CurveKind::Survival };
    let (n_rows, values) = selection.run_query(context, |rows, executor| {
        let values =
            inspection::predict_survival_curves(rows, (&leaf_rows, data), grid, kind, executor)?;
        Ok((rows.len(), values))
    })?;
    Ok(to_numpy_array(context.py(), values, [n_rows, n_points]))
}

/// Returns `rows × 2`: the weight of each row's concordant pairs and of its comparable pairs.
#[pyfunction]
pub fn count_concordant_pairs<'py>(
    #[pyo3(from_py_with = extract_outcomes)] outcomes: Vec<SurvivalOutcome>,
    weights: PyReadonlyArray1<f64>,
    risk_ranks: PyReadonlyArray1<u32>,
    context: &ExecutionContext<'py>,
) -> PyResult<NumpyMatrix<'py, f64>> {
    let data = SurvivalData { outcomes: &outcomes, weights: Some(weights.as_slice()?) };
    let risk_ranks = risk_ranks.as_slice()?;
    let counts = run_without_gil(context, |executor| {
        inspection::count_concordant_pairs(data, risk_ranks, executor)
    })?;
    Ok(to_numpy_array(context.py(), counts.into_flattened(), [risk_ranks.len(), 2]))
}
