//! Bindings for queries on an ensemble and a selection of rows.
//!
//! If a result has a value per output, the output is its last axis.

use std::sync::Arc;

use ndarray::IxDyn;
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::data::RowSet;
use crate::error::Result;
use crate::executor::Executor;
use crate::forest::compute_in_bag_masks;
use crate::inspection;
use crate::inspection::{DependenceGrid, FeatureRange, LeafRows, RowSelection};
use crate::metrics::{LossEvaluator, RowLoss};
use crate::model::TreeEnsemble;
use crate::python::ensemble::PyTreeEnsemble;
use crate::python::execution::{ExecutionContext, run_without_gil};
use crate::python::input::{MatrixHandle, extract_enum};
use crate::python::output::{NumpyFloatArray, NumpyMatrix, NumpyVector, to_numpy_array};
use crate::python::sampling::PyBagSampler;
use crate::python::targets::PyTargets;

#[pyclass(frozen, name = "RowSelection", module = "hornbeam._core")]
pub struct PyRowSelection {
    ensemble: Py<PyTreeEnsemble>,
    matrix: Py<PyAny>,
    rows: Option<Arc<[u32]>>,
    len: usize,
    in_bag_masks: Option<Vec<RowSet>>,
    offsets: Option<Arc<[f64]>>,
}

impl PyRowSelection {
    fn get_ensemble(&self) -> &TreeEnsemble {
        &self.ensemble.get().0
    }

    fn with_selection<T>(
        &self,
        py: Python,
        work: impl FnOnce(&RowSelection) -> PyResult<T>,
    ) -> PyResult<T> {
        let handle = MatrixHandle::new(self.matrix.bind(py))?;
        let matrix = handle.to_matrix()?;
        let selection = RowSelection::new(self.get_ensemble(), &matrix, self.rows.as_deref())?;
        if selection.len() != self.len {
            return Err(PyValueError::new_err("X changed its shape while it was in use"));
        }
        let selection = selection.with_score_offsets(self.offsets.as_deref())?;
        work(&selection.with_in_bag_masks(self.in_bag_masks.as_deref()))
    }

    pub fn run_query<T: Send>(
        &self,
        context: &ExecutionContext,
        query: impl FnOnce(&RowSelection, &Executor) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.with_selection(context.py(), |selection| {
            run_without_gil(context, |executor| query(selection, executor))
        })
    }
}

#[pymethods]
impl PyRowSelection {
    #[new]
    #[pyo3(signature = (ensemble, matrix, rows=None, offsets=None))]
    fn new(
        ensemble: Py<PyTreeEnsemble>,
        matrix: Bound<PyAny>,
        rows: Option<PyReadonlyArray1<u32>>,
        offsets: Option<PyReadonlyArray2<f64>>,
    ) -> PyResult<Self> {
        let offsets = offsets.map(|offsets| offsets.as_array().iter().copied().collect());
        let rows: Option<Arc<[u32]>> = rows.map(|rows| rows.as_array().iter().copied().collect());
        let len = match &rows {
            Some(rows) => rows.len(),
            None => MatrixHandle::new(&matrix)?.to_matrix()?.n_rows(),
        };
        Ok(Self { ensemble, matrix: matrix.unbind(), rows, len, in_bag_masks: None, offsets })
    }

    /// Returns this selection with each row masked from the trees whose bags contain its entry of
    /// `training_rows`.
    fn with_in_bag_masks(
        &self,
        sampler: &PyBagSampler,
        training_rows: PyReadonlyArray1<u32>,
        context: &ExecutionContext,
    ) -> PyResult<Self> {
        let (training_rows, n_rounds) =
            (training_rows.as_slice()?, self.ensemble.get().0.n_rounds());
        if training_rows.len() != self.len {
            return Err(PyValueError::new_err(
                "training_rows must have one entry per selected row",
            ));
        }
        let in_bag_masks = run_without_gil(context, |executor| {
            compute_in_bag_masks(&sampler.0, n_rounds, Some(training_rows), executor)
        })?;
        let (ensemble, matrix) =
            (self.ensemble.clone_ref(context.py()), self.matrix.clone_ref(context.py()));
        Ok(Self {
            ensemble,
            matrix,
            rows: self.rows.clone(),
            len: self.len,
            in_bag_masks: Some(in_bag_masks),
            offsets: self.offsets.clone(),
        })
    }

    /// Returns a selection of all rows of `matrix`, with the masks and offsets of this one.
    fn with_matrix(&self, matrix: Bound<PyAny>) -> Self {
        Self {
            ensemble: self.ensemble.clone_ref(matrix.py()),
            matrix: matrix.unbind(),
            rows: None,
            len: self.len,
            in_bag_masks: self.in_bag_masks.clone(),
            offsets: self.offsets.clone(),
        }
    }

    fn predict<'py>(&self, context: &ExecutionContext<'py>) -> PyResult<NumpyMatrix<'py, f64>> {
        let values = self.run_query(context, inspection::predict_selection)?;
        Ok(to_numpy_array(context.py(), values, [self.len, self.get_ensemble().output_width()]))
    }

    fn predict_with_std<'py>(
        &self,
        context: &ExecutionContext<'py>,
    ) -> PyResult<NumpyMatrix<'py, f64>> {
        Ok(to_numpy_array(
            context.py(),
            self.run_query(context, inspection::predict_with_std)?,
            [self.len, 2],
        ))
    }

    fn compute_loss_curve<'py>(
        &self,
        targets: &PyTargets,
        weights: PyReadonlyArray1<f64>,
        #[pyo3(from_py_with = extract_enum)] loss: RowLoss,
        context: &ExecutionContext<'py>,
    ) -> PyResult<NumpyVector<'py, f64>> {
        let evaluator =
            LossEvaluator { target: targets.target(), weights: weights.as_slice()?, loss };
        let curve = self.run_query(context, |rows, executor| {
            inspection::compute_loss_curve(rows, &evaluator, executor)
        })?;
        Ok(curve.into_pyarray(context.py()))
    }

    /// Returns `groups × 2`: the increase in loss and its standard error. `shuffles` is the repeat
    /// count and the seed.
    #[pyo3(signature = (targets, weights, loss, groups, shuffles, context, clusters=None))]
    #[expect(clippy::too_many_arguments)]
    fn compute_permutation_importance<'py>(
        &self,
        targets: &PyTargets,
        weights: PyReadonlyArray1<f64>,
        #[pyo3(from_py_with = extract_enum)] loss: RowLoss,
        groups: Vec<Vec<usize>>,
        shuffles: (usize, u64),
        context: &ExecutionContext<'py>,
        clusters: Option<PyReadonlyArray1<u8>>,
    ) -> PyResult<NumpyMatrix<'py, f64>> {
        let evaluator =
            LossEvaluator { target: targets.target(), weights: weights.as_slice()?, loss };
        let (repeats, seed) = shuffles;
        let clusters = clusters.as_ref().map(|clusters| clusters.as_slice()).transpose()?;
        let increases = self.run_query(context, |rows, executor| {
            inspection::compute_permutation_importance(
                rows, &evaluator, &groups, clusters, repeats, seed, executor,
            )
        })?;
        let values =
            increases.iter().flat_map(|increase| [increase.mean, increase.stderr]).collect();
        Ok(to_numpy_array(context.py(), values, [groups.len(), 2]))
    }

    /// `points × outputs`, for each row if `individual`.
    fn compute_partial_dependence<'py>(
        &self,
        features: Vec<usize>,
        points: &Bound<PyAny>,
        individual: bool,
        context: &ExecutionContext<'py>,
    ) -> PyResult<NumpyFloatArray<'py>> {
        let handle = MatrixHandle::new(points)?;
        let points = handle.to_matrix()?;
        let grid = DependenceGrid::new(self.get_ensemble(), &features, &points)?;
        let compute = if individual {
            inspection::compute_ice_curves
        } else {
            inspection::compute_partial_dependence
        };
        let values = self.run_query(context, |rows, executor| compute(rows, &grid, executor))?;
        let shape = [self.len, points.n_rows(), self.get_ensemble().output_width()];
        Ok(to_numpy_array(context.py(), values, IxDyn(&shape[usize::from(!individual)..])))
    }

    /// Returns each row's hash, and each feature's minimum key, maximum key and missing count.
    fn compute_fingerprint<'py>(
        &self,
        targets: &PyTargets,
        context: &ExecutionContext<'py>,
    ) -> PyResult<(NumpyVector<'py, u64>, NumpyMatrix<'py, u64>)> {
        let fingerprint = self.run_query(context, |rows, executor| {
            inspection::compute_fingerprint(rows, targets.target(), executor)
        })?;
        let ranges = fingerprint
            .feature_ranges
            .iter()
            .flat_map(|range| [range.min, range.max, range.missing_count])
            .collect();
        Ok((
            fingerprint.row_hashes.into_pyarray(context.py()),
            to_numpy_array(context.py(), ranges, [fingerprint.feature_ranges.len(), 3]),
        ))
    }

    /// Returns each feature's counts of values that are below its range, above it, and missing.
    fn count_out_of_range<'py>(
        &self,
        ranges: PyReadonlyArray2<u64>,
        context: &ExecutionContext<'py>,
    ) -> PyResult<NumpyMatrix<'py, u64>> {
        let ranges = ranges.as_slice()?.as_chunks().0.iter();
        let ranges: Vec<_> = ranges
            .map(|&[min, max, missing_count]| FeatureRange { min, max, missing_count })
            .collect();
        let results = self.run_query(context, |rows, executor| {
            inspection::count_out_of_range(rows, &ranges, executor)
        })?;
        let counts = results.iter().flat_map(|count| [count.below, count.above, count.missing]);
        Ok(to_numpy_array(context.py(), counts.collect(), [results.len(), 3]))
    }

    /// Returns each tree's in-bag rows grouped by leaf, for `predict_quantiles`.
    fn collect_leaf_rows<'py>(
        &self,
        sampler: &PyBagSampler,
        context: &ExecutionContext<'py>,
    ) -> PyResult<(NumpyVector<'py, u32>, NumpyVector<'py, u32>)> {
        let LeafRows { end_offsets, rows, .. } = self.run_query(context, |rows, executor| {
            LeafRows::new(rows, |tree| sampler.0.sample_bag(tree), executor)
        })?;
        Ok((
            end_offsets.into_owned().into_pyarray(context.py()),
            rows.into_owned().into_pyarray(context.py()),
        ))
    }

    /// Returns the start offsets, end offsets and rows of `leaf_rows` after pooling subtrees of up
    /// to `max_rows`.
    fn pool_leaf_rows<'py>(
        &self,
        leaf_rows: (PyReadonlyArray1<u32>, PyReadonlyArray1<u32>),
        max_rows: u32,
        context: &ExecutionContext<'py>,
    ) -> PyResult<(NumpyVector<'py, u32>, NumpyVector<'py, u32>, NumpyVector<'py, u32>)> {
        let (end_offsets, rows) = (leaf_rows.0.as_slice()?.into(), leaf_rows.1.as_slice()?.into());
        let (leaf_rows, ensemble) =
            (LeafRows { end_offsets, start_offsets: None, rows }, self.get_ensemble());
        let pooled = run_without_gil(context, |executor| {
            leaf_rows.pool_leaves(ensemble, max_rows, executor)
        })?;
        let lists = [pooled.start_offsets.unwrap_or_default(), pooled.end_offsets, pooled.rows];
        Ok(lists.map(|list| list.into_owned().into_pyarray(context.py())).into())
    }

    fn predict_quantiles<'py>(
        &self,
        leaf_rows: (PyReadonlyArray1<u32>, PyReadonlyArray1<u32>),
        start_offsets: Option<PyReadonlyArray1<u32>>,
        targets: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<f64>,
        quantiles: Vec<f64>,
        context: &ExecutionContext<'py>,
    ) -> PyResult<NumpyMatrix<'py, f64>> {
        let (end_offsets, rows) = (leaf_rows.0.as_slice()?.into(), leaf_rows.1.as_slice()?.into());
        let start_offsets = start_offsets
            .as_ref()
            .map(|start_offsets| start_offsets.as_slice())
            .transpose()?
            .map(Into::into);
        let leaf_rows = LeafRows { end_offsets, start_offsets, rows };
        let (targets, weights) = (targets.as_slice()?, weights.as_slice()?);
        let values = self.run_query(context, |rows, executor| {
            inspection::predict_quantiles(rows, &leaf_rows, targets, weights, &quantiles, executor)
        })?;
        Ok(to_numpy_array(context.py(), values, [self.len, quantiles.len()]))
    }

    /// Returns the positions in `candidates` of each row's `k` nearest neighbors, and their shared
    /// leaf counts.
    fn find_neighbors<'py>(
        &self,
        candidates: &Self,
        k: usize,
        context: &ExecutionContext<'py>,
    ) -> PyResult<(NumpyMatrix<'py, u32>, NumpyMatrix<'py, u32>)> {
        let neighbors = candidates.with_selection(context.py(), |candidates| {
            self.run_query(context, |rows, executor| {
                inspection::find_neighbors(candidates, rows, k, executor)
            })
        })?;
        let to_matrix = |values| to_numpy_array(context.py(), values, [self.len, k]);
        Ok((to_matrix(neighbors.positions), to_matrix(neighbors.shared_leaf_counts)))
    }
}
