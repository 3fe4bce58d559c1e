//! Conversion of NumPy arrays to raw columns, and of encoded features to NumPy arrays.

use std::any::Any;

use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use ndarray::ArrayView1;
use numpy::{Element, PyArray1, PyArrayDescrMethods, PyArrayMethods};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::objects;
use super::time_zones::ObservedTimeZones;
use crate::encoding::{
    ChunkValues, ColumnChunk, EncodedFeature, NumericBuffer, RawColumn, TemporalUnit,
};
use crate::memory::check_memory;

pub fn read_numpy_column<'py>(
    array: &Bound<'py, PyUntypedArray>,
    zones: &mut ObservedTimeZones<'py>,
) -> PyResult<RawColumn> {
    let py = array.py();
    match array.dtype().kind() {
        // A field of a packed structured array has strides that `ndarray` cannot represent.
        b'O' if !array.is_aligned() => {
            read_numpy_column(array.call_method0("copy")?.cast()?, zones)
        }
        b'O' => {
            let array = array.cast::<PyArray1<Py<PyAny>>>()?.try_readonly()?;
            let array = array.as_array();
            objects::read_object_column(
                || array.iter().map(|object| object.bind(py).clone()),
                zones,
            )
        }
        b'U' | b'S' | b'T' => {
            read_numpy_column(array.call_method1("astype", ("O",))?.cast()?, zones)
        }
        _ => Ok(ColumnChunk::new(read_numpy_values(array, false)?, None)?.into()),
    }
}

/// Copies a numeric, timedelta or datetime array. Datetimes are in UTC if `has_time_zone`.
pub fn read_numpy_values(
    array: &Bound<PyUntypedArray>,
    has_time_zone: bool,
) -> PyResult<ChunkValues> {
    let dtype = array.dtype();
    Ok(match dtype.kind() {
        b'b' | b'i' => ChunkValues::Numeric(NumericBuffer::I64(copy_to_vec(array)?.into())),
        b'u' => ChunkValues::Numeric(NumericBuffer::U64(copy_to_vec(array)?.into())),
        b'f' => ChunkValues::Numeric(NumericBuffer::F64(copy_to_vec(array)?.into())),
        b'M' => {
            let (counts, unit) = read_time_counts(array, "M8")?;
            ChunkValues::Dates { counts, unit, has_time_zone }
        }
        b'm' => {
            let (counts, unit) = read_time_counts(array, "m8")?;
            ChunkValues::Durations { counts, unit }
        }
        b'c' => return Err(PyValueError::new_err("is complex. Complex data not supported")),
        _ => return Err(PyValueError::new_err(format!("has the unsupported dtype {dtype}"))),
    })
}

/// The elements of a 1-D array, cast to `T`.
pub fn copy_to_vec<T: Element + Copy>(array: &Bound<PyAny>) -> PyResult<Vec<T>> {
    let py = array.py();
    let array =
        py.import("numpy")?.call_method1("require", (array, numpy::dtype::<T>(py), ["C", "A"]))?;
    check_memory(array.len()? * size_of::<T>(), "", "Pass fewer rows.")?;
    Ok(array.cast::<PyArray1<T>>()?.to_vec()?)
}

fn read_time_counts(
    array: &Bound<PyUntypedArray>,
    kind: &str,
) -> PyResult<(ScalarBuffer<i64>, TemporalUnit)> {
    let numpy = array.py().import("numpy")?;
    let (source_unit, _): (String, i64) =
        numpy.call_method1("datetime_data", (array.dtype(),))?.extract()?;
    let (name, unit) = match source_unit.as_str() {
        "ms" => ("ms", TemporalUnit::Millisecond),
        "us" => ("us", TemporalUnit::Microsecond),
        "ns" | "ps" | "fs" | "as" => ("ns", TemporalUnit::Nanosecond),
        _ => ("s", TemporalUnit::Second),
    };
    let array = numpy.call_method1("asarray", (array, format!("{kind}[{name}]")))?;
    Ok((copy_to_vec(&array.call_method1("view", ("i8",))?)?.into(), unit))
}

/// A feature's values, and its optional missing-value mask. NaN is missing regardless of the mask.
pub type EncodedArrays<'py> = (Bound<'py, PyAny>, Option<Bound<'py, PyArray1<bool>>>);

pub fn to_numpy(
    py: Python<'_>,
    EncodedFeature { values, missing_mask }: EncodedFeature,
) -> PyResult<EncodedArrays<'_>> {
    let values = match values {
        NumericBuffer::F32(values) => wrap_buffer(py, values),
        NumericBuffer::F64(values) => wrap_buffer(py, values),
        NumericBuffer::U8(values) => wrap_buffer(py, values),
        NumericBuffer::I32(values) => wrap_buffer(py, values),
        NumericBuffer::I64(values) => wrap_buffer(py, values),
        NumericBuffer::U64(values) => wrap_buffer(py, values),
    };
    Ok((values?, missing_mask.map(|missing_mask| PyArray1::from_vec(py, missing_mask))))
}

/// Keeps an array's memory alive.
#[pyclass(frozen, module = "hornbeam._core")]
struct BufferOwner {
    _buffer: Box<dyn Any + Send + Sync>,
}

/// Wraps `values`, which may be the caller's input buffer, in a read-only array without copying.
fn wrap_buffer<T: ArrowNativeType + Element>(
    py: Python<'_>,
    values: ScalarBuffer<T>,
) -> PyResult<Bound<'_, PyAny>> {
    let owner = Bound::new(py, BufferOwner { _buffer: Box::new(values.clone()) })?.into_any();
    // SAFETY: `owner` holds a reference to the buffer, which is never moved or mutated while
    // shared.
    let array = unsafe { PyArray1::borrow_from_array(&ArrayView1::from(&values[..]), owner) };
    array.try_readwrite()?.make_nonwriteable();
    Ok(array.into_any())
}
