//! Converts Python arguments: NumPy arrays to a [`FeatureMatrix`] without a copy, and strings to
//! enums.
//!
//! A matrix is a 2-D array, a list with a `(values, missing_mask or None)` pair per feature, or the
//! CSR tuple `(indptr, indices, values, n_features)`, or a `hornbeam._data._matrix.MixedFeatures`.

use std::collections::HashMap;

use ndarray::{ArrayView, Dimension, Ix1, Ix2};
use numpy::prelude::*;
use numpy::{Element, PyArray, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use serde::de::DeserializeOwned;
use serde::de::value::{
    Error as NameError, MapAccessDeserializer, MapDeserializer, StrDeserializer,
};

use crate::data::{DenseFeature, FeatureMatrix, NumericView};
use crate::simd::SimdLevel;

/// Parses an enum variant: its serde name, or `{name: parameter}` if it holds a number.
pub fn extract_enum<T: DeserializeOwned>(variant: &Bound<PyAny>) -> PyResult<T> {
    let result = if variant.is_instance_of::<PyDict>() {
        let entries = variant.extract::<HashMap<String, f64>>()?.into_iter();
        T::deserialize(MapAccessDeserializer::new(MapDeserializer::new(entries)))
    } else {
        T::deserialize(StrDeserializer::<NameError>::new(&variant.extract::<String>()?))
    };
    result.map_err(|error| PyValueError::new_err(error.to_string()))
}

/// A reference to an array, which keeps it alive for its views.
///
/// rust-numpy's checked borrows compare each view of an array with every other, which takes
/// quadratic time on the columns of a wide matrix.
pub struct ArrayHandle<'py, T, D>(Bound<'py, PyArray<T, D>>);

impl<'py, T: Element, D: Dimension> ArrayHandle<'py, T, D> {
    fn new(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(Self(object.cast()?.clone()))
    }

    fn view(&self) -> ArrayView<'_, T, D> {
        // SAFETY: this crate never writes to an input array, so it holds no exclusive reference to
        // the data. As with a checked borrow, callers must not modify the array while the view is
        // alive.
        unsafe { self.0.as_array() }
    }

    fn as_slice(&self) -> PyResult<&[T]> {
        self.view().to_slice().ok_or_else(|| PyValueError::new_err("an array is not contiguous"))
    }
}

/// An array of any strides.
pub enum NumericArrayHandle<'py, D: Dimension> {
    F32(ArrayHandle<'py, f32, D>),
    F64(ArrayHandle<'py, f64, D>),
    U8(ArrayHandle<'py, u8, D>),
    I32(ArrayHandle<'py, i32, D>),
    I64(ArrayHandle<'py, i64, D>),
    U64(ArrayHandle<'py, u64, D>),
}

impl<'py, D: Dimension> NumericArrayHandle<'py, D> {
    pub fn new(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        let array = object.cast::<PyUntypedArray>()?;
        let dtype = array.dtype();
        let item_size = dtype.itemsize();
        let mut axes = array.shape().iter().zip(array.strides());
        let has_aligned_strides =
            axes.all(|(&len, stride)| len < 2 || stride.unsigned_abs().is_multiple_of(item_size));
        if !(has_aligned_strides && array.is_aligned()) {
            return Err(PyValueError::new_err(
                "an array's data or strides are not aligned to its item size",
            ));
        }
        Ok(match (dtype.kind(), item_size) {
            (b'f', 4) => Self::F32(ArrayHandle::new(object)?),
            (b'f', 8) => Self::F64(ArrayHandle::new(object)?),
            (b'u', 1) => Self::U8(ArrayHandle::new(object)?),
            (b'i', 4) => Self::I32(ArrayHandle::new(object)?),
            (b'i', 8) => Self::I64(ArrayHandle::new(object)?),
            (b'u', 8) => Self::U64(ArrayHandle::new(object)?),
            _ => return Err(PyTypeError::new_err(format!("unsupported dtype {dtype}"))),
        })
    }

    pub fn view(&self) -> NumericView<'_, D> {
        match self {
            Self::F32(array) => array.view().into(),
            Self::F64(array) => array.view().into(),
            Self::U8(array) => array.view().into(),
            Self::I32(array) => array.view().into(),
            Self::I64(array) => array.view().into(),
            Self::U64(array) => array.view().into(),
        }
    }
}

type MaskHandle<'py> = ArrayHandle<'py, bool, Ix1>;

pub struct FeatureHandle<'py>(NumericArrayHandle<'py, Ix1>, Option<MaskHandle<'py>>);

impl<'py> FeatureHandle<'py> {
    fn new(pair: &Bound<'py, PyAny>) -> PyResult<Self> {
        let (values, missing_mask): (Bound<PyAny>, Option<Bound<PyAny>>) = pair.extract()?;
        let missing_mask = missing_mask.as_ref().map(ArrayHandle::new).transpose()?;
        Ok(Self(NumericArrayHandle::new(&values)?, missing_mask))
    }

    fn to_feature(&self) -> PyResult<DenseFeature<'_>> {
        let missing_mask = self.1.as_ref().map(ArrayHandle::as_slice).transpose()?;
        Ok(DenseFeature { values: self.0.view(), missing_mask })
    }
}

/// The NumPy arrays that back a [`FeatureMatrix`].
pub enum MatrixHandle<'py> {
    Dense(NumericArrayHandle<'py, Ix2>),
    Sparse {
        indptr: ArrayHandle<'py, i64, Ix1>,
        columns: ArrayHandle<'py, i32, Ix1>,
        values: NumericArrayHandle<'py, Ix1>,
        n_features: usize,
    },
    Columns {
        columns: Vec<FeatureHandle<'py>>,
        n_rows: usize,
    },
    Mixed {
        indptr: ArrayHandle<'py, i64, Ix1>,
        indices: ArrayHandle<'py, i32, Ix1>,
        dense: Vec<(usize, FeatureHandle<'py>)>,
        n_features: usize,
    },
}

impl<'py> MatrixHandle<'py> {
    pub fn new(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        // Every fit and prediction converts a matrix, so an invalid level is reported here.
        SimdLevel::check_environment()?;
        if object.is_instance_of::<PyTuple>() {
            let (indptr, columns, values, n_features): (
                Bound<PyAny>,
                Bound<PyAny>,
                Bound<PyAny>,
                _,
            ) = object.extract()?;
            let (indptr, columns) = (ArrayHandle::new(&indptr)?, ArrayHandle::new(&columns)?);
            return Ok(Self::Sparse {
                indptr,
                columns,
                values: NumericArrayHandle::new(&values)?,
                n_features,
            });
        }
        let Ok(list) = object.cast::<PyList>() else {
            if object.cast::<PyUntypedArray>().is_err() && object.hasattr("dense")? {
                return Self::read_mixed_features(object);
            }
            return NumericArrayHandle::new(object).map(Self::Dense);
        };
        let columns = list.iter().map(|pair| FeatureHandle::new(&pair)).collect::<PyResult<_>>()?;
        let n_rows = list.iter().next_back().map_or(Ok(0), |pair| pair.get_item(0)?.len())?;
        Ok(Self::Columns { columns, n_rows })
    }

    fn read_mixed_features(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        let dense = object.getattr("dense")?.cast_into::<PyDict>()?;
        let dense =
            dense.iter().map(|(index, pair)| Ok((index.extract()?, FeatureHandle::new(&pair)?)));
        Ok(Self::Mixed {
            indptr: ArrayHandle::new(&object.getattr("indptr")?)?,
            indices: ArrayHandle::new(&object.getattr("indices")?)?,
            dense: dense.collect::<PyResult<_>>()?,
            n_features: object.getattr("n_features")?.extract()?,
        })
    }

    pub fn to_matrix(&self) -> PyResult<FeatureMatrix<'_>> {
        match self {
            Self::Dense(matrix) => Ok(FeatureMatrix::from_dense(matrix.view())),
            Self::Sparse { indptr, columns, values, n_features } => Ok(FeatureMatrix::from_csr(
                indptr.as_slice()?,
                columns.as_slice()?,
                values.view(),
                *n_features,
            )?),
            Self::Columns { columns, n_rows } => {
                let views =
                    columns.iter().map(FeatureHandle::to_feature).collect::<PyResult<_>>()?;
                Ok(FeatureMatrix::from_columns(views, *n_rows)?)
            }
            Self::Mixed { indptr, indices, dense, n_features } => {
                let dense = dense.iter().map(|(index, handle)| Ok((*index, handle.to_feature()?)));
                let (indptr, indices) = (indptr.as_slice()?, indices.as_slice()?);
                let dense = dense.collect::<PyResult<_>>()?;
                Ok(FeatureMatrix::from_tokens(indptr, indices, dense, *n_features)?)
            }
        }
    }
}
