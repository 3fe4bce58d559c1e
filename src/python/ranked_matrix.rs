//! Bindings of the ranked feature matrix, which several fits can share.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::execution::{ExecutionContext, run_without_gil};
use super::input::MatrixHandle;
use crate::data::{Binning, FeatureMatrix, MatrixRanks, RankedMatrix};
use crate::error::Result;

/// A feature matrix and its ranks. The matrix must not be modified while this object is in use.
#[pyclass(frozen, name = "RankedMatrix", module = "hornbeam._core")]
pub struct PyRankedMatrix {
    matrix: Py<PyAny>,
    pub n_rows: usize,
    ranking: Arc<MatrixRanks>,
}

#[pymethods]
impl PyRankedMatrix {
    #[new]
    fn new(
        matrix: Bound<PyAny>,
        category_counts: Vec<Option<u32>>,
        context: &ExecutionContext,
    ) -> PyResult<Self> {
        Self::rank_matrix(matrix, &category_counts, |_| Ok(None), context)
    }

    /// Returns a matrix that only `fit_boosting` reads. `training_rows` determine its bins.
    #[staticmethod]
    fn for_boosting(
        matrix: Bound<PyAny>,
        category_counts: Vec<Option<u32>>,
        max_bins: Option<usize>,
        training_rows: Option<PyReadonlyArray1<u32>>,
        context: &ExecutionContext,
    ) -> PyResult<Self> {
        let rows = training_rows.as_ref().map(|rows| rows.as_slice()).transpose()?;
        let create_binning = |n_rows| Binning::new(max_bins, rows, n_rows).map(Some);
        Self::rank_matrix(matrix, &category_counts, create_binning, context)
    }

    /// Returns the ranks of `matrix`, which must be this matrix with row `source_rows[i]` in row `i`
    /// of each feature from `first_feature` on. Returns `None` for sparse or binned ranks.
    fn reorder_features(
        &self,
        matrix: Py<PyAny>,
        first_feature: usize,
        source_rows: PyReadonlyArray1<u32>,
    ) -> PyResult<Option<Self>> {
        let ranking = self.ranking.reorder_features(first_feature, source_rows.as_slice()?)?;
        Ok(ranking.map(|ranking| Self { matrix, n_rows: self.n_rows, ranking: Arc::new(ranking) }))
    }
}

impl PyRankedMatrix {
    fn rank_matrix(
        matrix: Bound<PyAny>,
        category_counts: &[Option<u32>],
        create_binning: impl FnOnce(usize) -> Result<Option<Binning>>,
        context: &ExecutionContext,
    ) -> PyResult<Self> {
        let handle = MatrixHandle::new(&matrix)?;
        let features = handle.to_matrix()?;
        let binning = create_binning(features.n_rows())?;
        let RankedMatrix { ranking, .. } = run_without_gil(context, |executor| {
            RankedMatrix::with_binning(&features, category_counts, binning.as_ref(), executor)
        })?;
        Ok(Self { matrix: matrix.unbind(), n_rows: features.n_rows(), ranking })
    }

    /// Calls `work` with a borrowed [`RankedMatrix`].
    pub fn with_ranked_matrix<T>(
        &self,
        py: Python,
        work: impl FnOnce(&RankedMatrix) -> PyResult<T>,
    ) -> PyResult<T> {
        let handle = MatrixHandle::new(self.matrix.bind(py))?;
        let matrix: FeatureMatrix = handle.to_matrix()?;
        if (matrix.n_rows(), matrix.n_features()) != (self.n_rows, self.ranking.key_encodings.len())
        {
            return Err(PyValueError::new_err("X changed its shape during the fit"));
        }
        work(&RankedMatrix { matrix: &matrix, ranking: Arc::clone(&self.ranking) })
    }
}
