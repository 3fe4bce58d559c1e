//! Python bindings that count and encode the tokens of a text column.

use numpy::IntoPyArray;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::time_zones::ObservedTimeZones;
use super::{NamedColumn, PyColumnEncoder, map_columns, read_raw_column};
use crate::encoding::{self, RawColumn, TokenCounts};
use crate::python::execution::ExecutionContext;
use crate::python::output::NumpyVector;

/// The approximate time to tokenize one value, in nanoseconds.
const COST_PER_TEXT: usize = 1000;

fn read_text_column(source: &Bound<PyAny>) -> PyResult<RawColumn> {
    read_raw_column(source, &mut ObservedTimeZones::default())
}

/// Returns each column's most frequent tokens, with the number of rows that contain them.
#[pyfunction]
pub fn count_tokens<'py>(
    columns: Vec<NamedColumn<'py>>,
    context: &ExecutionContext<'py>,
) -> PyResult<Vec<TokenCounts>> {
    let arguments = vec![(); columns.len()];
    map_columns(
        &columns,
        arguments,
        COST_PER_TEXT,
        context,
        read_text_column,
        |column, (), executor| encoding::count_tokens(column, executor),
    )
}

/// Returns the CSR `(indptr, indices)` of each column's tokens, as indices into its vocabulary.
#[pyfunction]
pub fn encode_tokens<'py>(
    columns: Vec<NamedColumn<'py>>,
    encoders: Vec<Bound<'py, PyColumnEncoder>>,
    context: &ExecutionContext<'py>,
) -> PyResult<Vec<(NumpyVector<'py, i64>, NumpyVector<'py, i32>)>> {
    let encoders = encoders.iter().map(|encoder| encoder.get().0.text_encoder());
    let encoders = encoders
        .collect::<Option<_>>()
        .ok_or_else(|| PyValueError::new_err("encode_tokens requires text encoders"))?;
    let encoded = map_columns(
        &columns,
        encoders,
        COST_PER_TEXT,
        context,
        read_text_column,
        |column, encoder: &encoding::TextEncoder, executor| encoder.encode_tokens(column, executor),
    )?;
    let py = context.py();
    Ok(encoded
        .into_iter()
        .map(|rows| (rows.indptr.into_pyarray(py), rows.indices.into_pyarray(py)))
        .collect())
}
