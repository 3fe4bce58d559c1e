//! Conversion of lists and object arrays of Python values to raw columns.

use arrow_array::builder::LargeStringBuilder;
use arrow_array::{Array, LargeStringArray};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyFloat, PyInt, PyString, PyTime, PyType,
};

use super::arrays;
use super::time_zones::ObservedTimeZones;
use crate::encoding::{
    ArrowStrings, ChunkValues, ColumnChunk, RawColumn, RawValue, TemporalUnit, TimeValue,
};
use crate::memory::check_memory;

type BoundObject<'py> = Bound<'py, PyAny>;
type OwnedValue = RawValue<Box<str>>;

/// `date(1970, 1, 1).toordinal()`
const EPOCH_ORDINAL: i64 = 719_163;
/// Memory per row: a value, with spare vector capacity, and its dictionary key.
const BYTES_PER_OBJECT: usize = 2 * size_of::<OwnedValue>() + size_of::<i32>();
const MAX_CACHED_OBJECTS: usize = 1024;

/// Reads a column of objects. Each call of `iter_objects` must return a new iterator over all rows.
pub fn read_object_column<'py, I>(
    iter_objects: impl Fn() -> I,
    zones: &mut ObservedTimeZones<'py>,
) -> PyResult<RawColumn>
where
    I: ExactSizeIterator<Item = BoundObject<'py>>,
{
    check_memory(iter_objects().len() * BYTES_PER_OBJECT, "", "Pass fewer rows.")?;
    let Some(strings) = try_read_strings(iter_objects()) else {
        return read_mixed_objects(iter_objects(), zones);
    };
    let nulls = strings.nulls().cloned();
    Ok(ColumnChunk::new(ChunkValues::Strings(ArrowStrings::LargeUtf8(strings)), nulls)?.into())
}

/// Copies the objects to an Arrow string array if each is a `str`, `None` or NaN.
fn try_read_strings<'py>(
    objects: impl ExactSizeIterator<Item = BoundObject<'py>>,
) -> Option<LargeStringArray> {
    let mut builder = LargeStringBuilder::with_capacity(objects.len(), 0);
    for object in objects {
        if let Ok(string) = object.cast_exact::<PyString>() {
            builder.append_value(string.to_str().ok()?);
        } else if object.is_none() || object.cast_exact::<PyFloat>().ok()?.value().is_nan() {
            builder.append_null();
        } else {
            return None;
        }
    }
    Some(builder.finish())
}

/// Reads objects of any type. A cache keyed by object identity avoids converting repeated objects.
pub fn read_mixed_objects<'py>(
    objects: impl ExactSizeIterator<Item = BoundObject<'py>>,
    zones: &mut ObservedTimeZones<'py>,
) -> PyResult<RawColumn> {
    let n_slots = objects.len().next_power_of_two().min(MAX_CACHED_OBJECTS);
    let mut cache: Vec<Option<(BoundObject, i32)>> = vec![None; n_slots];
    let (mut values, mut keys) = (Vec::new(), Vec::with_capacity(objects.len()));
    for object in objects {
        let hash = (object.as_ptr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        let slot = &mut cache[hash as usize & (n_slots - 1)];
        match slot {
            Some((cached_object, key)) if cached_object.is(&object) => keys.push(*key),
            _ => {
                let key = i32::try_from(values.len())?;
                values.push(extract_value(&object, zones)?);
                keys.push(key);
                *slot = Some((object, key));
            }
        }
    }
    let has_repeats = values.len() < keys.len();
    let chunk = ColumnChunk::new(ChunkValues::Mixed(values), None)?;
    let chunk = if has_repeats { chunk.take_rows(keys)? } else { chunk };
    Ok(chunk.into())
}

#[inline]
fn extract_value<'py>(
    object: &BoundObject<'py>,
    zones: &mut ObservedTimeZones<'py>,
) -> PyResult<OwnedValue> {
    if let Ok(number) = object.cast_exact::<PyFloat>() {
        Ok(RawValue::from_f64(number.value()))
    } else if let Ok(string) = object.cast::<PyString>() {
        // UTF-8 cannot encode lone surrogates; escaping them keeps such categories distinct.
        Ok(RawValue::String(
            string.to_str().map_or_else(|_| format!("{string:?}").into(), Box::from),
        ))
    } else if object.is_instance_of::<PyInt>() {
        let integer = object.extract::<i64>().map(i128::from).or_else(|_| object.extract());
        let value =
            integer.map(RawValue::Integer).or_else(|_| object.extract().map(RawValue::from_f64));
        value.map_err(|_| PyValueError::new_err("holds an integer too large for float64"))
    } else if object.is_none() {
        Ok(RawValue::Missing)
    } else {
        extract_uncommon_value(object, zones)
    }
}

fn extract_uncommon_value<'py>(
    object: &BoundObject<'py>,
    zones: &mut ObservedTimeZones<'py>,
) -> PyResult<OwnedValue> {
    static NUMPY_SCALAR: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    // These take up to a microsecond each, so a long column must be interruptible.
    py.check_signals()?;
    let type_name = object.get_type().name()?;
    if type_name == "NAType" || type_name == "NaTType" {
        return Ok(RawValue::Missing);
    }
    if object.is_instance_of::<PyDate>() {
        return extract_date(object, zones);
    }
    if object.is_instance_of::<PyTime>() {
        return extract_time_of_day(object).map(RawValue::Duration);
    }
    if object.is_instance_of::<PyDelta>() {
        return extract_duration(object).map(RawValue::Duration);
    }
    if let Ok(bytes) = object.cast::<PyBytes>() {
        let string = bytes.call_method1(intern!(py, "decode"), ("utf-8", "backslashreplace"))?;
        return extract_value(&string, zones);
    }
    if object.is_instance(NUMPY_SCALAR.import(py, "numpy", "generic")?)? {
        let array = object.call_method1(intern!(py, "reshape"), (1,))?;
        return Ok(arrays::read_numpy_values(array.cast()?, false)?.get(0).into_owned());
    }
    if type_name == "complex" || object.hasattr(intern!(py, "__len__"))? {
        return Err(PyValueError::new_err(format!(
            "holds a {type_name}, but each value of the argument must be a string, a real number, \
             a date or a duration"
        )));
    }
    if object.hasattr(intern!(py, "__float__"))? {
        return extract_decimal(object);
    }
    Ok(RawValue::String(object.str()?.to_string_lossy().into()))
}

/// Converts an object that has `__float__`. Integers that float64 would round stay exact.
fn extract_decimal(object: &BoundObject) -> PyResult<OwnedValue> {
    let float: f64 = object.extract()?;
    if (2f64.powi(53)..2f64.powi(64)).contains(&float.abs()) {
        let integer = object.py().get_type::<PyInt>().call1((object,))?;
        if integer.eq(object)? {
            return integer.extract().map(RawValue::Integer);
        }
    }
    Ok(RawValue::from_f64(float))
}

fn extract_date<'py>(
    object: &BoundObject<'py>,
    zones: &mut ObservedTimeZones<'py>,
) -> PyResult<OwnedValue> {
    let py = object.py();
    let ordinal: i64 = object.call_method0(intern!(py, "toordinal"))?.extract()?;
    let midnight = TimeValue::new(ordinal - EPOCH_ORDINAL, TemporalUnit::Day);
    if !object.is_instance_of::<PyDateTime>() {
        return Ok(RawValue::Date { time: midnight, has_time_zone: false });
    }
    let local_time = extract_time_of_day(object)?.add_seconds(midnight.seconds);
    let offset = object.call_method0(intern!(py, "utcoffset"))?;
    if offset.is_none() {
        return Ok(RawValue::Date { time: local_time, has_time_zone: false });
    }
    zones.add_zone(object.getattr(intern!(py, "tzinfo"))?)?;
    Ok(RawValue::Date {
        time: local_time.add_seconds(-extract_duration(&offset)?.seconds),
        has_time_zone: true,
    })
}

fn extract_time_of_day(object: &BoundObject) -> PyResult<TimeValue> {
    let py = object.py();
    let get_attribute = |name| object.getattr(name)?.extract::<i64>();
    let minutes = get_attribute(intern!(py, "hour"))? * 60 + get_attribute(intern!(py, "minute"))?;
    let fraction =
        extract_subseconds(object, intern!(py, "microsecond"), intern!(py, "nanosecond"))?;
    Ok(fraction.add_seconds(minutes * 60 + get_attribute(intern!(py, "second"))?))
}

fn extract_duration(object: &BoundObject) -> PyResult<TimeValue> {
    let py = object.py();
    let get_attribute = |name| object.getattr(name)?.extract::<i64>();
    let days = TimeValue::new(get_attribute(intern!(py, "days"))?, TemporalUnit::Day);
    let fraction =
        extract_subseconds(object, intern!(py, "microseconds"), intern!(py, "nanoseconds"))?;
    Ok(fraction.add_seconds(days.seconds + get_attribute(intern!(py, "seconds"))?))
}

/// Extracts the fractional second. Only pandas types have a nanosecond attribute.
fn extract_subseconds(
    object: &BoundObject,
    micros: &Bound<PyString>,
    nanos: &Bound<PyString>,
) -> PyResult<TimeValue> {
    let micros: i64 = object.getattr(micros)?.extract()?;
    let nanos: i64 = object.getattr_opt(nanos)?.map_or(Ok(0), |nanos| nanos.extract())?;
    Ok(TimeValue::new(micros * 1_000 + nanos, TemporalUnit::Nanosecond))
}

/// Each mapping's value for `key`, or `None` where it has none.
#[pyfunction]
pub fn get_values_by_key<'py>(
    rows: Vec<BoundObject<'py>>,
    key: &BoundObject<'py>,
) -> PyResult<Vec<Option<BoundObject<'py>>>> {
    let get_value = |row: &BoundObject<'py>| match row.cast::<PyDict>() {
        Ok(row) => row.get_item(key),
        Err(_) => row.call_method1(intern!(key.py(), "get"), (key,)).map(Some),
    };
    rows.iter().map(get_value).collect()
}
