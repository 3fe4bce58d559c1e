//! Bindings for hashing training rows before a fit, and for finding repeated rows.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use crate::data::KeyEncoding;
use crate::inspection::{self, HashCounts};
use crate::python::ensemble::PyTreeEnsemble;
use crate::python::execution::{ExecutionContext, run_without_gil};
use crate::python::input::MatrixHandle;
use crate::python::output::{NumpyVector, to_numpy_array};
use crate::python::targets::PyTargets;

/// The result of `RowSelection.compute_fingerprint`, computed without an ensemble.
#[pyclass(frozen, name = "RowHashes", module = "hornbeam._core")]
pub struct PyRowHashes {
    #[pyo3(get)]
    hashes: Py<PyArray1<u64>>,
    #[pyo3(get)]
    feature_ranges: Py<PyArray2<u64>>,
    key_encodings: Vec<KeyEncoding>,
}

#[pymethods]
impl PyRowHashes {
    /// With `is_inferred`, the key encodings are those of a fit on `matrix`. Without it, equal rows
    /// of different matrices have equal hashes.
    #[new]
    fn new(
        matrix: &Bound<PyAny>,
        category_counts: Vec<Option<u32>>,
        targets: &PyTargets,
        is_inferred: bool,
        context: &ExecutionContext,
    ) -> PyResult<Self> {
        let (py, handle) = (context.py(), MatrixHandle::new(matrix)?);
        let (matrix, target) = (handle.to_matrix()?, targets.target());
        let (fingerprint, key_encodings) = run_without_gil(context, |executor| {
            let key_encodings =
                inspection::select_key_encodings(&matrix, &category_counts, is_inferred, executor)?;
            let fingerprint =
                inspection::compute_matrix_fingerprint(&matrix, &key_encodings, target, executor)?;
            Ok((fingerprint, key_encodings))
        })?;
        let ranges = fingerprint.feature_ranges.iter();
        let ranges = ranges.flat_map(|range| [range.min, range.max, range.missing_count]).collect();
        Ok(Self {
            hashes: fingerprint.row_hashes.into_pyarray(py).unbind(),
            feature_ranges: to_numpy_array(py, ranges, [key_encodings.len(), 3]).unbind(),
            key_encodings,
        })
    }

    /// Whether these are the hashes that `ensemble` gives to the same rows.
    fn has_key_encodings_of(&self, ensemble: &PyTreeEnsemble) -> bool {
        ensemble.0.key_encodings()[..] == self.key_encodings[..]
    }
}

/// Returns the term that the target of each of `rows` adds to its row's hash.
#[pyfunction]
pub fn hash_targets<'py>(
    targets: &PyTargets,
    rows: PyReadonlyArray1<'py, u32>,
) -> PyResult<NumpyVector<'py, u64>> {
    let (py, rows, target) = (rows.py(), rows.as_slice()?, targets.target());
    if rows.iter().max().is_some_and(|&row| row as usize >= target.n_rows()) {
        return Err(PyIndexError::new_err("a row index is out of range for the targets"));
    }
    let hashes = rows.iter().map(|&row| inspection::hash_target(target, row as usize));
    Ok(PyArray1::from_iter(py, hashes))
}

/// Returns the fields of [`HashCounts`].
#[pyfunction]
pub fn count_hashes<'py>(
    hashes: PyReadonlyArray1<'py, u64>,
) -> PyResult<(NumpyVector<'py, u32>, NumpyVector<'py, u32>, NumpyVector<'py, u32>)> {
    let (py, hashes) = (hashes.py(), hashes.as_slice()?);
    let HashCounts { indices, first_positions, counts } =
        py.detach(|| inspection::count_hashes(hashes))?;
    Ok([indices, first_positions, counts].map(|values| values.into_pyarray(py)).into())
}

#[pyfunction]
pub fn compute_log_probabilities<'py>(
    reference: &Bound<PyAny>,
    matrix: &Bound<PyAny>,
    context: &ExecutionContext<'py>,
) -> PyResult<NumpyVector<'py, f64>> {
    let handles = (MatrixHandle::new(reference)?, MatrixHandle::new(matrix)?);
    let (reference, matrix) = (handles.0.to_matrix()?, handles.1.to_matrix()?);
    let log_probabilities = run_without_gil(context, |executor| {
        inspection::compute_log_probabilities(&reference, &matrix, executor)
    })?;
    Ok(log_probabilities.into_pyarray(context.py()))
}
