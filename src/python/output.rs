//! Converts results to NumPy arrays without a copy.

use ndarray::{Array, Dimension, IntoDimension};
use numpy::{Element, IntoPyArray, PyArray, PyArray1, PyArray2, PyArrayDyn};
use pyo3::prelude::*;

pub type NumpyVector<'py, T> = Bound<'py, PyArray1<T>>;
pub type NumpyMatrix<'py, T> = Bound<'py, PyArray2<T>>;
/// A float64 array with any number of axes.
pub type NumpyFloatArray<'py> = Bound<'py, PyArrayDyn<f64>>;

/// Row-major `values` as an array of this shape.
pub fn to_numpy_array<T: Element, D: Dimension>(
    py: Python<'_>,
    values: Vec<T>,
    shape: impl IntoDimension<Dim = D>,
) -> Bound<'_, PyArray<T, D>> {
    Array::from_shape_vec(shape.into_dimension(), values)
        .expect("the length of values matches the shape")
        .into_pyarray(py)
}
