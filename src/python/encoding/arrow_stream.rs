//! Import of columns and tables through the Arrow C stream interface.

use std::panic::catch_unwind;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{Array, ArrayReader};
use arrow_schema::{ArrowError, DataType, FieldRef};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::encoding::{ArrowChunk, RawColumn};

/// An Arrow column that is converted lazily, so that an unused column may have any type.
#[pyclass(frozen, module = "hornbeam._core")]
pub struct ArrowColumn {
    field: FieldRef,
    arrays: Vec<ArrowChunk>,
}

impl ArrowColumn {
    pub fn read_stream(column: &Bound<PyAny>) -> PyResult<Self> {
        Self::from_reader(open_stream(column)?).map_err(to_value_error)
    }

    fn from_reader(reader: ArrayStreamReader) -> Result<Self, ArrowError> {
        let field = reader.field().clone();
        Ok(Self {
            field,
            arrays: reader.map(|array| Ok((array?, None))).collect::<Result<_, ArrowError>>()?,
        })
    }

    pub fn to_raw_column(&self) -> PyResult<RawColumn> {
        Ok(RawColumn::from_arrow(&self.field, &self.arrays)?)
    }
}

fn open_stream(source: &Bound<PyAny>) -> PyResult<ArrayStreamReader> {
    let capsule = source.call_method0(intern!(source.py(), "__arrow_c_stream__"))?;
    let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: by the Arrow PyCapsule interface, a capsule of this name holds a valid
    // `ArrowArrayStream` that the consumer may move out of it.
    let import = || unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) };
    // arrow-rs panics on a schema string that is not UTF-8, and has no accessor for its bytes.
    let invalid_schema = |_| PyValueError::new_err("an Arrow column name or type is not UTF-8");
    catch_unwind(import).map_err(invalid_schema)?.map_err(to_value_error)
}

fn to_value_error(error: ArrowError) -> PyErr {
    PyValueError::new_err(format!("cannot be read through Arrow: {error}"))
}

/// The names, the columns and the number of rows.
type ArrowTable = (Vec<String>, Vec<ArrowColumn>, usize);

/// Reads a table's stream; `None` if the stream is a single column.
#[pyfunction]
pub fn read_arrow_table(table: &Bound<PyAny>) -> PyResult<Option<ArrowTable>> {
    let reader = open_stream(table)?;
    let DataType::Struct(fields) = reader.field().data_type().clone() else { return Ok(None) };
    // Release the GIL: a query's stream may be slow, or produced by threads that need it.
    let batches =
        table.py().detach(|| ArrowColumn::from_reader(reader)).map_err(to_value_error)?.arrays;
    let columns = fields.iter().enumerate().map(|(index, field)| ArrowColumn {
        field: field.clone(),
        arrays: batches
            .iter()
            .map(|(batch, _)| (batch.as_struct().column(index).clone(), batch.nulls().cloned()))
            .collect(),
    });
    let names = fields.iter().map(|field| field.name().clone()).collect();
    Ok(Some((names, columns.collect(), batches.iter().map(|(batch, _)| batch.len()).sum())))
}
