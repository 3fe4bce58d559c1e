//! Bindings of the training targets and weights, which several fits can share.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::output::NumpyVector;
use crate::data::{SampleWeights, Target};

enum OwnedTarget {
    Values(Vec<f64>),
    Vectors { values: Vec<f64>, width: usize, n_outputs: usize },
    Classes { labels: Vec<u32>, n_classes: usize },
}

/// A validated copy of each row's target and weight.
#[pyclass(frozen, name = "Targets", module = "hornbeam._core")]
pub struct PyTargets {
    target: OwnedTarget,
    pub weights: SampleWeights,
}

#[pymethods]
impl PyTargets {
    /// `y` holds float64 values or, with `n_classes`, uint32 codes. With `n_outputs` it is a matrix:
    /// a column for each output, or for each class of each output.
    #[new]
    #[pyo3(signature = (n_rows, y, n_classes, weights, n_outputs=None))]
    fn new(
        n_rows: usize,
        y: &Bound<PyAny>,
        n_classes: Option<usize>,
        weights: Option<PyReadonlyArray1<f64>>,
        n_outputs: Option<usize>,
    ) -> PyResult<Self> {
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let target = match (n_classes, n_outputs) {
            (_, Some(n_outputs)) => {
                let matrix: PyReadonlyArray2<f64> = y.extract()?;
                let values = matrix.as_array().iter().copied().collect();
                OwnedTarget::Vectors { values, width: matrix.shape()[1], n_outputs }
            }
            (None, _) => {
                OwnedTarget::Values(y.extract::<PyReadonlyArray1<_>>()?.as_slice()?.to_vec())
            }
            (Some(n_classes), _) => {
                let labels = y.extract::<PyReadonlyArray1<_>>()?.as_slice()?.to_vec();
                OwnedTarget::Classes { labels, n_classes }
            }
        };
        let targets = Self { target, weights: SampleWeights::new(weights, n_rows)? };
        targets.target().validate(n_rows)?;
        Ok(targets)
    }

    /// The rows of positive weight; `None` when that is all of them.
    #[getter]
    fn positive_rows<'py>(&self, py: Python<'py>) -> Option<NumpyVector<'py, u32>> {
        self.weights.positive_rows.as_ref().map(|rows| PyArray1::from_slice(py, rows))
    }
}

impl PyTargets {
    pub fn target(&self) -> Target<'_> {
        match &self.target {
            OwnedTarget::Values(values) => Target::Values(values),
            &OwnedTarget::Vectors { ref values, width, n_outputs } => {
                Target::Vectors { values, width, n_outputs }
            }
            OwnedTarget::Classes { labels, n_classes } => {
                Target::Classes { labels, n_classes: *n_classes }
            }
        }
    }
}
