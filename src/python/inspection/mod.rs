//! Bindings for model inspection.

mod explainer;
mod nodes;
mod row_hashes;
mod rows;

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

pub use self::explainer::PyExplainer;
pub use self::nodes::PyTreeNodes;
pub use self::row_hashes::{PyRowHashes, compute_log_probabilities, count_hashes, hash_targets};
pub use self::rows::PyRowSelection;

use super::execution::{ExecutionContext, run_without_gil};
use super::output::{NumpyMatrix, NumpyVector, to_numpy_array};
use super::ranked_matrix::PyRankedMatrix;
use super::sampling::PyBagSampler;
use crate::forest::select_default_oob_rows;
use crate::inspection;

#[pyfunction]
pub fn compute_associations<'py>(
    ranked_matrix: &PyRankedMatrix,
    context: &ExecutionContext<'py>,
) -> PyResult<NumpyMatrix<'py, f64>> {
    ranked_matrix.with_ranked_matrix(context.py(), |ranks| {
        let matrix =
            run_without_gil(context, |executor| inspection::compute_associations(ranks, executor))?;
        Ok(to_numpy_array(context.py(), matrix, [ranks.key_encodings.len(); 2]))
    })
}

#[pyfunction]
pub fn match_training_rows<'py>(
    training_hashes: PyReadonlyArray1<'py, u64>,
    hashes: PyReadonlyArray1<'py, u64>,
) -> PyResult<NumpyVector<'py, u32>> {
    let (py, training_hashes, hashes) =
        (training_hashes.py(), training_hashes.as_slice()?, hashes.as_slice()?);
    Ok(py.detach(|| inspection::match_training_rows(training_hashes, hashes)).into_pyarray(py))
}

/// The training rows that are scored out of bag by default; `None` for all.
#[pyfunction]
pub fn select_oob_rows<'py>(
    py: Python<'py>,
    sampler: &PyBagSampler,
) -> Option<NumpyVector<'py, u32>> {
    select_default_oob_rows(&sampler.0).map(|rows| rows.into_pyarray(py))
}
