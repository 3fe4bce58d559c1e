//! Bindings of the bag sampler.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::execution::{ExecutionContext, run_without_gil};
use super::output::NumpyVector;
use super::targets::PyTargets;
use crate::sampling::{BagSampler, BagSize, DrawWeights};

#[derive(FromPyObject)]
enum PyBagSize {
    Count(usize),
    Fraction(f64),
}

#[pyclass(frozen, name = "BagSampler", module = "hornbeam._core")]
pub struct PyBagSampler(pub BagSampler);

#[pymethods]
impl PyBagSampler {
    #[new]
    fn new(
        seed: u64,
        n_rows: usize,
        positive_rows: Option<PyReadonlyArray1<u32>>,
        groups: Option<PyReadonlyArray1<u32>>,
        bag_size: Option<PyBagSize>,
        replace: bool,
    ) -> PyResult<Self> {
        let positive_rows = positive_rows.as_ref().map(|rows| rows.as_slice()).transpose()?;
        let groups = groups.as_ref().map(|groups| groups.as_slice()).transpose()?;
        let size = match bag_size {
            None => BagSize::All,
            Some(PyBagSize::Count(count)) => BagSize::Count(count),
            Some(PyBagSize::Fraction(fraction)) => BagSize::Fraction(fraction),
        };
        Ok(Self(BagSampler::new(seed, n_rows, positive_rows, groups, size, replace)?))
    }

    /// A sampler that draws by weight. The arguments are the fields of [`DrawWeights`].
    fn with_draw_weights(
        &self,
        strata: PyReadonlyArray1<u16>,
        stratum_weights: Vec<f64>,
        withheld_fraction: f64,
        is_exact: bool,
    ) -> PyResult<Self> {
        let strata = strata.as_slice()?.to_vec();
        let weights = DrawWeights { strata, stratum_weights, withheld_fraction, is_exact };
        Ok(Self(self.0.clone().with_draw_weights(weights)?))
    }

    /// The same bags, with a row out of bag only for the trees that drew none of its copies.
    fn with_duplicate_groups(&self, groups: PyReadonlyArray1<u32>) -> PyResult<Self> {
        Ok(Self(self.0.clone().with_duplicate_groups(groups.as_slice()?)?))
    }

    /// A sampler that gives trees `2k` and `2k + 1` the same bag.
    fn with_paired_trees(&self) -> Self {
        Self(self.0.clone().with_paired_trees())
    }

    /// The relative weight that a tree gives to one draw of each row.
    fn compute_tree_weights<'py>(
        &self,
        py: Python<'py>,
        targets: &PyTargets,
    ) -> PyResult<NumpyVector<'py, f64>> {
        let n_rows = targets.target().n_rows();
        self.0.check_row_count(n_rows)?;
        let residual_weights = self.0.compute_residual_weights(&targets.weights);
        let scaled = residual_weights.map_or_else(|| targets.weights.scaled.clone(), |w| w.scaled);
        Ok(scaled.unwrap_or_else(|| vec![1.0; n_rows]).into_pyarray(py))
    }

    #[getter]
    fn bag_size(&self) -> usize {
        self.0.bag_size()
    }

    #[getter]
    fn has_oob_rows(&self) -> bool {
        self.0.has_oob_rows()
    }

    /// Returns the sampler for a matrix of only these sorted `rows`.
    fn restrict_to_rows(&self, rows: PyReadonlyArray1<u32>) -> PyResult<Self> {
        Ok(Self(self.0.restrict_to_rows(rows.as_slice()?)?))
    }

    /// Returns the sorted union of the bags of trees `start..stop`.
    fn collect_sampled_rows<'py>(
        &self,
        start: usize,
        stop: usize,
        context: &ExecutionContext<'py>,
    ) -> PyResult<NumpyVector<'py, u32>> {
        Ok(run_without_gil(context, |executor| self.0.collect_sampled_rows(start..stop, executor))?
            .into_pyarray(context.py()))
    }

    /// Returns the rows in a tree's bag, each repeated by its multiplicity.
    fn sample_row_indices<'py>(&self, py: Python<'py>, tree: usize) -> NumpyVector<'py, i32> {
        let rows: Vec<i32> = py.detach(|| {
            let bag = self.0.sample_bag(tree);
            let repeat = |(&row, &count)| std::iter::repeat_n(row as i32, count as usize);
            bag.rows.iter().zip(&bag.counts).flat_map(repeat).collect()
        });
        rows.into_pyarray(py)
    }
}
