//! Python bindings for inspecting, serializing and merging fitted column encoders.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::encoding::{
    CategoryEncoder, ColumnEncoder, ColumnTimeZone, DatetimeEncoder, RawValue, TextEncoder,
    TimeResolution, TokenCounts,
};
use crate::executor::Executor;

#[pyclass(frozen, name = "Field", module = "hornbeam._core")]
pub struct PyColumnEncoder(pub ColumnEncoder);

#[pymethods]
impl PyColumnEncoder {
    #[new]
    fn from_json(json: &str) -> PyResult<Self> {
        let to_value_error =
            |error| PyValueError::new_err(format!("a column encoder's JSON is damaged: {error}"));
        serde_json::from_str(json).map(Self).map_err(to_value_error)
    }

    fn to_json(&self) -> String {
        serde_json::to_string(&self.0).expect("an encoder contains only strings and integers")
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyType>, (String,)) {
        (this.get_type(), (this.get().to_json(),))
    }

    /// Merges encoders fitted on partitions of one column. `None` stands for a numeric encoder.
    #[staticmethod]
    fn merge_encoders(encoders: Vec<Option<Bound<Self>>>) -> PyResult<Self> {
        let encoders: Vec<_> = encoders.iter().map(super::get_encoder_or_numeric).collect();
        Ok(Self(ColumnEncoder::merge_encoders(&encoders, &Executor::new(1))?))
    }

    /// Builds a text encoder from the number of rows that contain each token.
    #[staticmethod]
    fn from_token_counts(counts: TokenCounts) -> Self {
        Self(ColumnEncoder::Text(TextEncoder::from_counts(counts)))
    }

    fn get_tokens(&self) -> Vec<&str> {
        self.0.text_encoder().into_iter().flat_map(TextEncoder::tokens).map(|t| &**t).collect()
    }

    #[getter]
    fn n_tokens(&self) -> usize {
        self.0.text_encoder().map_or(0, |encoder| encoder.tokens().len())
    }

    /// Maps each category code to its code in `superset`; `None` unless both encoders have
    /// categories and `superset` has all of this encoder's.
    fn map_codes_to(&self, superset: &Self) -> Option<Vec<u32>> {
        self.0.category_encoder()?.map_codes_to(superset.0.category_encoder()?)
    }

    #[getter]
    fn kind(&self) -> &'static str {
        self.0.kind()
    }

    /// Whether numeric arrays need no encoding, so that a schema can omit this encoder.
    #[getter]
    fn is_passthrough(&self) -> bool {
        matches!(self.0, ColumnEncoder::Numeric)
    }

    #[getter]
    fn n_categories(&self) -> usize {
        self.0.category_encoder().map_or(0, CategoryEncoder::n_categories)
    }

    fn get_categories<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let to_python = |category: RawValue<&str>| match category {
            RawValue::Integer(number) => number.into_bound_py_any(py),
            RawValue::Float(number) => number.into_bound_py_any(py),
            other => other.to_label().into_bound_py_any(py),
        };
        self.0
            .category_encoder()
            .into_iter()
            .flat_map(CategoryEncoder::iter)
            .map(to_python)
            .collect()
    }

    /// The names of the calendar features that follow the elapsed-time feature.
    #[getter]
    fn date_parts(&self) -> Vec<String> {
        let parts = self.as_datetime().into_iter().flat_map(|encoder| &encoder.parts);
        parts.filter_map(|part| Some(serde_json::to_value(part).ok()?.as_str()?.into())).collect()
    }

    #[getter]
    fn time_zone(&self) -> Option<&str> {
        self.as_datetime()?.time_zone.as_ref().map(ColumnTimeZone::name)
    }

    /// The first and last training dates, in seconds since 1970.
    #[getter]
    fn date_range(&self) -> Option<(f64, f64)> {
        self.as_datetime()
            .map(|encoder| (encoder.date_range.0.as_seconds(), encoder.date_range.1.as_seconds()))
    }

    /// The number of units of the elapsed-time feature in one second.
    #[getter]
    fn units_per_second(&self) -> u32 {
        match self.0 {
            ColumnEncoder::Datetime(DatetimeEncoder {
                resolution: TimeResolution::Nanoseconds,
                ..
            })
            | ColumnEncoder::Duration { resolution: TimeResolution::Nanoseconds } => 1_000_000_000,
            _ => 1,
        }
    }

    /// Returns the UTC offset, in seconds, of the column's time zone at the Unix time `seconds`.
    fn get_utc_offset(&self, seconds: i64) -> PyResult<i64> {
        Ok(self.as_datetime().map_or(Ok(0), |encoder| encoder.get_utc_offset(seconds))?)
    }
}

impl PyColumnEncoder {
    fn as_datetime(&self) -> Option<&DatetimeEncoder> {
        if let ColumnEncoder::Datetime(encoder) = &self.0 { Some(encoder) } else { None }
    }
}
