//! Bindings for SHAP values and path contributions.

use numpy::{IntoPyArray, PyArray3, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::inspection::{
    Contributions, FeatureGroups, RowSelection, ShapCache, TreeCache, compute_interaction_values,
    compute_interventional_values, compute_path_contributions, compute_shap_values,
};
use crate::python::ensemble::PyTreeEnsemble;
use crate::python::execution::{ExecutionContext, run_without_gil};
use crate::python::input::MatrixHandle;
use crate::python::output::{NumpyFloatArray, NumpyVector, to_numpy_array};
use crate::simd::SimdLevel;

type ContributionArrays<'py> =
    (NumpyVector<'py, f64>, Bound<'py, PyArray3<f64>>, NumpyFloatArray<'py>);

/// An ensemble, the group of each of its features, and per-tree caches.
#[pyclass(frozen, name = "Explainer", module = "hornbeam._core")]
pub struct PyExplainer {
    ensemble: Py<PyTreeEnsemble>,
    feature_groups: Vec<usize>,
    shap_cache: ShapCache,
    node_values: TreeCache<Vec<f64>>,
}

#[pymethods]
impl PyExplainer {
    #[new]
    fn new(ensemble: Py<PyTreeEnsemble>, feature_groups: Vec<usize>) -> Self {
        Self {
            ensemble,
            feature_groups,
            shap_cache: ShapCache::default(),
            node_values: TreeCache::default(),
        }
    }

    /// Returns the base values, the `rows × groups × outputs` contributions, and the scores that
    /// they sum to.
    fn compute_contributions<'py>(
        &self,
        matrix: &Bound<PyAny>,
        rows: Option<PyReadonlyArray1<u32>>,
        shap: bool,
        context: &ExecutionContext<'py>,
    ) -> PyResult<ContributionArrays<'py>> {
        let (ensemble, handle) = (&self.ensemble.get().0, MatrixHandle::new(matrix)?);
        let (matrix, rows) =
            (handle.to_matrix()?, rows.as_ref().map(|r| r.as_slice()).transpose()?);
        let selection = RowSelection::new(ensemble, &matrix, rows)?;
        let groups = FeatureGroups::new(ensemble, &self.feature_groups)?;
        let contributions = run_without_gil(context, |executor| match shap {
            true => compute_shap_values(
                &selection,
                groups,
                &self.shap_cache,
                SimdLevel::selected(),
                executor,
            ),
            false => compute_path_contributions(&selection, groups, &self.node_values, executor),
        })?;
        Ok(self.convert_to_arrays(context.py(), contributions, selection.len(), groups.n_groups))
    }

    /// As `compute_contributions`, with `rows × groups² × outputs` SHAP interaction values.
    fn compute_interactions<'py>(
        &self,
        matrix: &Bound<PyAny>,
        context: &ExecutionContext<'py>,
    ) -> PyResult<ContributionArrays<'py>> {
        let (ensemble, handle) = (&self.ensemble.get().0, MatrixHandle::new(matrix)?);
        let matrix = handle.to_matrix()?;
        let selection = RowSelection::new(ensemble, &matrix, None)?;
        let groups = FeatureGroups::new(ensemble, &self.feature_groups)?;
        let (cache, simd_level) = (&self.shap_cache, SimdLevel::selected());
        let contributions = run_without_gil(context, |executor| {
            compute_interaction_values(&selection, groups, cache, simd_level, executor)
        })?;
        let pair_count = groups.n_groups * groups.n_groups;
        Ok(self.convert_to_arrays(context.py(), contributions, selection.len(), pair_count))
    }

    /// As `compute_contributions`, with interventional SHAP values against `background`.
    fn compute_interventional<'py>(
        &self,
        matrix: &Bound<PyAny>,
        background: &Bound<PyAny>,
        context: &ExecutionContext<'py>,
    ) -> PyResult<ContributionArrays<'py>> {
        let ensemble = &self.ensemble.get().0;
        let handles = (MatrixHandle::new(matrix)?, MatrixHandle::new(background)?);
        let (matrix, background) = (handles.0.to_matrix()?, handles.1.to_matrix()?);
        let selection = RowSelection::new(ensemble, &matrix, None)?;
        let background = RowSelection::new(ensemble, &background, None)?;
        let groups = FeatureGroups::new(ensemble, &self.feature_groups)?;
        let (cache, simd_level) = (&self.shap_cache, SimdLevel::selected());
        let contributions = run_without_gil(context, |executor| {
            compute_interventional_values(
                &selection,
                &background,
                groups,
                cache,
                simd_level,
                executor,
            )
        })?;
        Ok(self.convert_to_arrays(context.py(), contributions, selection.len(), groups.n_groups))
    }
}

impl PyExplainer {
    fn convert_to_arrays<'py>(
        &self,
        py: Python<'py>,
        contributions: Contributions,
        n_rows: usize,
        n_terms: usize,
    ) -> ContributionArrays<'py> {
        let shape = [n_rows, n_terms, contributions.base_values.len()];
        let ensemble = self.ensemble.get();
        let scores = ensemble.to_output_array(py, contributions.scores, &shape[..1]);
        (
            contributions.base_values.into_pyarray(py),
            to_numpy_array(py, contributions.values, shape),
            scores,
        )
    }
}
