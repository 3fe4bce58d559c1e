//! Python bindings that fit column encoders and encode raw columns as features.
//!
//! A raw column is a 1-D NumPy array, a list, an Arrow stream, or a
//! `hornbeam._data._frames.RawColumn`.

mod arrays;
mod arrow_stream;
mod column_encoder;
mod objects;
mod text;
mod time_zones;

use arrow_buffer::NullBuffer;
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

pub use self::arrow_stream::{ArrowColumn, read_arrow_table};
pub use self::column_encoder::PyColumnEncoder;
pub use self::objects::get_values_by_key;
pub use self::text::{count_tokens, encode_tokens};
pub use self::time_zones::locate_tzdb;

use self::arrays::EncodedArrays;
use self::time_zones::ObservedTimeZones;
use super::execution::{ExecutionContext, run_inline_or_without_gil};
use crate::encoding::{ColumnChunk, ColumnEncoder, EncodedFeature, RawColumn, TypeHint};
use crate::error::Result;
use crate::executor::Executor;

pyo3::import_exception!(hornbeam._utils._exceptions, ColumnError);

/// The approximate time to encode one value, in nanoseconds.
const COST_PER_VALUE: usize = 4;
const MAX_INLINE_COST: usize = 50_000;

/// A column's name, used in error messages, and its raw values.
type NamedColumn<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

/// Fits an encoder to each column and encodes it. `force_categorical` marks the columns to treat
/// as categorical regardless of their dtype. `is_text` says whether each is text, with `None` to
/// infer it; by default none is.
#[pyfunction]
#[pyo3(signature = (columns, force_categorical, context, is_text=Vec::new()))]
pub fn fit_encode_columns<'py>(
    columns: Vec<NamedColumn<'py>>,
    force_categorical: Vec<bool>,
    context: &ExecutionContext<'py>,
    is_text: Vec<Option<bool>>,
) -> PyResult<Vec<(PyColumnEncoder, Vec<EncodedArrays<'py>>)>> {
    let select_hint = |(index, is_categorical)| match (is_categorical, is_text.get(index)) {
        (true, _) => TypeHint::Categorical,
        (_, Some(None)) => TypeHint::Any,
        (_, Some(Some(true))) => TypeHint::Text,
        _ => TypeHint::NotText,
    };
    let hints = force_categorical.into_iter().enumerate().map(select_hint).collect();
    // Only a fit needs the time zone, which can be slow to describe.
    let read_with_zone = |source: &Bound<'py, PyAny>| {
        let mut zones = ObservedTimeZones::default();
        let column = read_raw_column(source, &mut zones)?;
        Ok(RawColumn { time_zone: zones.describe_common_zone()?.or(column.time_zone), ..column })
    };
    let fitted = map_columns(
        &columns,
        hints,
        COST_PER_VALUE,
        context,
        read_with_zone,
        ColumnEncoder::fit_encode,
    )?;
    fitted
        .into_iter()
        .map(|(encoder, features)| {
            Ok((PyColumnEncoder(encoder), features_to_numpy(context.py(), features)?))
        })
        .collect()
}

/// Encodes each raw column as features with its fitted encoder. `None` stands for a numeric
/// encoder.
#[pyfunction]
pub fn encode_columns<'py>(
    columns: Vec<NamedColumn<'py>>,
    encoders: Vec<Option<Bound<'py, PyColumnEncoder>>>,
    context: &ExecutionContext<'py>,
) -> PyResult<Vec<Vec<EncodedArrays<'py>>>> {
    let encoders = encoders.iter().map(get_encoder_or_numeric).collect();
    let read =
        |source: &Bound<'py, PyAny>| read_raw_column(source, &mut ObservedTimeZones::default());
    let encoded = map_columns(
        &columns,
        encoders,
        COST_PER_VALUE,
        context,
        read,
        |column, encoder, executor| encoder.encode_column(column, executor),
    )?;
    encoded.into_iter().map(|features| features_to_numpy(context.py(), features)).collect()
}

/// Encodes one row as a float64 matrix; `None` if float64 would round one of its values.
#[pyfunction]
pub fn encode_row<'py>(
    names: &Bound<'py, PyTuple>,
    row: Vec<Bound<'py, PyAny>>,
    encoders: Vec<Option<Bound<'py, PyColumnEncoder>>>,
) -> PyResult<Option<Bound<'py, PyArray2<f64>>>> {
    let executor = Executor::new(1);
    let mut floats = Vec::with_capacity(row.len());
    for ((name, value), encoder) in names.iter().zip(row).zip(&encoders) {
        let encoder = get_encoder_or_numeric(encoder);
        let encode = |column| {
            let tokens = encoder.text_encoder().map(|text| text.encode_tokens(&column, &executor));
            Ok((encoder.encode_column(&column, &executor)?, tokens.transpose()?))
        };
        let encoded =
            objects::read_mixed_objects([value].into_iter(), &mut ObservedTimeZones::default())
                .and_then(encode);
        let (features, tokens) = encoded.map_err(|error| prefix_column_name(&name, error))?;
        for feature in features {
            let Some(float) = feature.get_exact_f64(0) else { return Ok(None) };
            floats.push(float);
        }
        if let Some((text, tokens)) = encoder.text_encoder().zip(tokens) {
            let offset = floats.len();
            floats.resize(offset + text.tokens().len(), 0.0);
            tokens.indices.iter().for_each(|&index| floats[offset + index as usize] = 1.0);
        }
    }
    PyArray1::from_slice(names.py(), &floats).reshape([1, floats.len()]).map(Some)
}

fn get_encoder_or_numeric<'a>(encoder: &'a Option<Bound<PyColumnEncoder>>) -> &'a ColumnEncoder {
    encoder.as_ref().map_or(&ColumnEncoder::Numeric, |encoder| &encoder.get().0)
}

/// Reads `columns`, then applies `encode` to each with its entry of `arguments`. Large inputs are
/// processed in parallel, without the GIL.
fn map_columns<'py, S: Send, T: Send>(
    columns: &[NamedColumn<'py>],
    arguments: Vec<S>,
    cost_per_value: usize,
    context: &ExecutionContext,
    read_column: impl Fn(&Bound<'py, PyAny>) -> PyResult<RawColumn>,
    encode: impl Fn(&RawColumn, S, &Executor) -> Result<T> + Send + Sync,
) -> PyResult<Vec<T>> {
    let read = |(name, source): &NamedColumn<'py>| {
        source.py().check_signals()?;
        read_column(source).map_err(|error| prefix_column_name(name, error))
    };
    let raw_columns: Vec<RawColumn> = columns.iter().map(read).collect::<PyResult<_>>()?;
    let cost = cost_per_value * raw_columns.iter().map(RawColumn::n_rows).sum::<usize>();
    // Errors are kept in column order, so that the one reported does not depend on the threads.
    let results = run_inline_or_without_gil(context, cost < MAX_INLINE_COST, |executor| {
        let items = raw_columns.iter().zip(arguments);
        executor.map_parallel(
            items,
            cost,
            || (),
            |(), (column, argument)| Ok(encode(column, argument, executor)),
        )
    })?;
    let named_results = results.into_iter().zip(columns);
    named_results
        .map(|(result, (name, _))| result.map_err(|error| prefix_column_name(name, error.into())))
        .collect()
}

fn read_raw_column<'py>(
    source: &Bound<'py, PyAny>,
    zones: &mut ObservedTimeZones<'py>,
) -> PyResult<RawColumn> {
    if let Ok(array) = source.cast::<PyUntypedArray>() {
        arrays::read_numpy_column(array, zones)
    } else if let Ok(list) = source.cast::<PyList>() {
        objects::read_object_column(|| list.iter(), zones)
    } else if let Ok(column) = source.cast::<ArrowColumn>() {
        column.get().to_raw_column()
    } else if source.is_instance_of::<PyTuple>() {
        source.extract::<PyRawColumn>()?.into_raw_column(zones)
    } else {
        ArrowColumn::read_stream(source)?.to_raw_column()
    }
}

/// The fields of Python's `RawColumn`: values, with metadata that a NumPy array cannot represent.
#[derive(FromPyObject)]
struct PyRawColumn<'py> {
    values: Bound<'py, PyAny>,
    missing: Option<Bound<'py, PyAny>>,
    codes: Option<Bound<'py, PyAny>>,
    ordered: bool,
    zone: Option<Bound<'py, PyAny>>,
}

impl<'py> PyRawColumn<'py> {
    fn into_raw_column(self, zones: &mut ObservedTimeZones<'py>) -> PyResult<RawColumn> {
        let mut column = match (self.missing, self.zone) {
            (None, None) => read_raw_column(&self.values, zones)?,
            (missing, zone) => {
                let missing = missing.map(|mask| arrays::copy_to_vec::<u8>(&mask)).transpose()?;
                let nulls =
                    missing.map(|mask| NullBuffer::from_iter(mask.iter().map(|&byte| byte == 0)));
                let values = arrays::read_numpy_values(self.values.cast()?, zone.is_some())?;
                zone.map(|zone| zones.add_zone(zone)).transpose()?;
                ColumnChunk::new(values, nulls)?.into()
            }
        };
        if let Some(codes) = self.codes {
            column = column.into_categorical(arrays::copy_to_vec(&codes)?, self.ordered)?;
        }
        Ok(column)
    }
}

fn features_to_numpy(
    py: Python<'_>,
    features: Vec<EncodedFeature>,
) -> PyResult<Vec<EncodedArrays<'_>>> {
    features.into_iter().map(|feature| arrays::to_numpy(py, feature)).collect()
}

/// Converts a `ValueError` to a `ColumnError` whose message starts with the column name.
fn prefix_column_name(name: &Bound<PyAny>, error: PyErr) -> PyErr {
    if !error.is_instance_of::<PyValueError>(name.py()) {
        return error;
    }
    ColumnError::new_err(format!("column {name:?} {}", error.value(name.py())))
}
