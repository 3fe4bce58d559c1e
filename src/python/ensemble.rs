//! Bindings of a fitted ensemble. For a classifier, the last axis of a result is the class.

use ndarray::IxDyn;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::execution::{ExecutionContext, run_inline_or_without_gil, run_without_gil};
use super::input::MatrixHandle;
use super::output::{NumpyFloatArray, NumpyMatrix, NumpyVector, to_numpy_array};
use super::sampling::PyBagSampler;
use crate::data::{FeatureMatrix, OutputKind};
use crate::error::Result;
use crate::executor::Executor;
use crate::forest::predict_oob;
use crate::model::TreeEnsemble;
use crate::{inspection, predict};

/// Predictions of up to this many traversals and feature values take tens of microseconds, and keep
/// the GIL.
const MAX_INLINE_TRAVERSALS: usize = 2_000;

#[pyclass(frozen, name = "TreeEnsemble", module = "hornbeam._core")]
pub struct PyTreeEnsemble(pub TreeEnsemble);

impl PyTreeEnsemble {
    /// Returns the number of rows in `matrix` and the result of `predict` on it.
    pub fn run_prediction<T: Send>(
        &self,
        matrix: &Bound<PyAny>,
        context: &ExecutionContext,
        predict: impl FnOnce(&TreeEnsemble, &FeatureMatrix, &Executor) -> Result<T> + Send,
    ) -> PyResult<(usize, T)> {
        let handle = MatrixHandle::new(matrix)?;
        let matrix = handle.to_matrix()?;
        let cost = matrix.n_rows().saturating_mul(self.n_trees() + matrix.n_features());
        let is_inline = cost <= MAX_INLINE_TRAVERSALS;
        Ok((
            matrix.n_rows(),
            run_inline_or_without_gil(context, is_inline, |executor| {
                predict(&self.0, &matrix, executor)
            })?,
        ))
    }

    /// Shapes `values` as the `leading_axes`, followed by an output axis unless the output is
    /// scalar.
    pub fn to_output_array<'py>(
        &self,
        py: Python<'py>,
        values: Vec<f64>,
        leading_axes: &[usize],
    ) -> NumpyFloatArray<'py> {
        match self.0.output_kind() {
            OutputKind::Value => to_numpy_array(py, values, IxDyn(leading_axes)),
            output => {
                to_numpy_array(py, values, IxDyn(&[leading_axes, &[output.width()]].concat()))
            }
        }
    }
}

#[pymethods]
impl PyTreeEnsemble {
    #[getter]
    fn n_trees(&self) -> usize {
        self.0.trees().len()
    }

    /// The number of rounds. The trees of a round share a bag.
    #[getter]
    fn n_rounds(&self) -> usize {
        self.0.n_rounds()
    }

    #[getter]
    fn n_nodes(&self) -> usize {
        self.0.n_nodes()
    }

    /// The memory that the trees occupy.
    #[getter]
    fn byte_count(&self) -> usize {
        self.0.trees().iter().map(|tree| tree.byte_count()).sum()
    }

    #[getter]
    fn n_features(&self) -> usize {
        self.0.key_encodings().len()
    }

    #[getter]
    fn n_classes(&self) -> Option<usize> {
        if let OutputKind::Classes(n_classes) = self.0.output_kind() {
            Some(n_classes)
        } else {
            None
        }
    }

    /// The number of values in one row's prediction.
    #[getter]
    fn output_width(&self) -> usize {
        self.0.output_width()
    }

    /// The maximum number of splits between a root and a leaf.
    #[getter]
    fn max_depth(&self) -> usize {
        self.0.trees().iter().map(|tree| tree.depth()).max().unwrap_or(0)
    }

    fn concatenate(&self, other: &Self) -> PyResult<Self> {
        Ok(Self(self.0.concatenate(&other.0)?))
    }

    /// Returns an ensemble of one tree, which shares its memory.
    fn select_tree(&self, index: usize) -> PyResult<Self> {
        Ok(Self(self.0.select_tree(index)?))
    }

    fn predict<'py>(
        &self,
        matrix: &Bound<'py, PyAny>,
        context: &ExecutionContext,
    ) -> PyResult<NumpyFloatArray<'py>> {
        let (n_rows, values) = self.run_prediction(matrix, context, predict::predict)?;
        Ok(self.to_output_array(matrix.py(), values, &[n_rows]))
    }

    /// Returns the index of each row's most probable class.
    fn predict_classes<'py>(
        &self,
        matrix: &Bound<'py, PyAny>,
        context: &ExecutionContext,
    ) -> PyResult<NumpyVector<'py, i64>> {
        Ok(self
            .run_prediction(matrix, context, predict::predict_classes)?
            .1
            .into_pyarray(matrix.py()))
    }

    fn predict_std<'py>(
        &self,
        matrix: &Bound<'py, PyAny>,
        context: &ExecutionContext,
    ) -> PyResult<NumpyFloatArray<'py>> {
        let (n_rows, values) = self.run_prediction(matrix, context, predict::predict_std)?;
        Ok(self.to_output_array(matrix.py(), values, &[n_rows]))
    }

    fn predict_per_tree<'py>(
        &self,
        matrix: &Bound<'py, PyAny>,
        context: &ExecutionContext,
    ) -> PyResult<NumpyFloatArray<'py>> {
        let (n_rows, values) = self.run_prediction(matrix, context, predict::predict_per_tree)?;
        Ok(self.to_output_array(matrix.py(), values, &[n_rows, self.n_rounds()]))
    }

    fn predict_leaf_indices<'py>(
        &self,
        matrix: &Bound<'py, PyAny>,
        context: &ExecutionContext,
    ) -> PyResult<NumpyMatrix<'py, i64>> {
        let (n_rows, leaves) =
            self.run_prediction(matrix, context, predict::predict_leaf_indices)?;
        Ok(to_numpy_array(matrix.py(), leaves, [n_rows, self.n_trees()]))
    }

    /// Returns the CSR `indptr` and `indices` of the visited nodes, and each tree's node offset.
    fn compute_decision_paths<'py>(
        &self,
        matrix: &Bound<'py, PyAny>,
        context: &ExecutionContext,
    ) -> PyResult<(NumpyVector<'py, i64>, NumpyVector<'py, i32>, NumpyVector<'py, i64>)> {
        let (_, inspection::DecisionPaths { indptr, indices, tree_offsets }) =
            self.run_prediction(matrix, context, inspection::compute_decision_paths)?;
        let py = matrix.py();
        Ok((indptr.into_pyarray(py), indices.into_pyarray(py), tree_offsets.into_pyarray(py)))
    }

    /// Returns each training row's out-of-bag prediction and its number of out-of-bag rounds.
    fn predict_oob<'py>(
        &self,
        matrix: &Bound<'py, PyAny>,
        sampler: &PyBagSampler,
        context: &ExecutionContext,
    ) -> PyResult<(NumpyFloatArray<'py>, NumpyVector<'py, u32>)> {
        let (n_rows, oob) =
            self.run_prediction(matrix, context, |ensemble, matrix, executor| {
                predict_oob(ensemble, matrix, &sampler.0, executor)
            })?;
        let py = matrix.py();
        Ok((
            self.to_output_array(py, oob.predictions, &[n_rows]),
            oob.round_counts.into_pyarray(py),
        ))
    }

    fn compute_impurity_importances<'py>(
        &self,
        context: &ExecutionContext<'py>,
    ) -> PyResult<NumpyVector<'py, f64>> {
        Ok(run_without_gil(context, |executor| {
            inspection::compute_impurity_importances(&self.0, executor)
        })?
        .into_pyarray(context.py()))
    }
}
