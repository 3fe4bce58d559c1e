//! A dynamically typed input value, and its canonical category label.

use std::borrow::Cow;

use super::time::TimeValue;
use crate::error::Error;

/// One value of a raw column. `T` is the string type, borrowed or owned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RawValue<T> {
    Missing,
    Integer(i128),
    /// Never NaN.
    Float(f64),
    String(T),
    /// Time since the Unix epoch: in UTC if `has_time_zone`, otherwise in local time.
    Date {
        time: TimeValue,
        has_time_zone: bool,
    },
    Duration(TimeValue),
}

impl<T> RawValue<T> {
    #[inline]
    pub fn from_f64(number: f64) -> Self {
        if number.is_nan() { Self::Missing } else { Self::Float(number) }
    }

    #[inline]
    fn map_string<'a, U>(&'a self, convert: impl FnOnce(&'a T) -> U) -> RawValue<U> {
        match *self {
            Self::Missing => RawValue::Missing,
            Self::Integer(number) => RawValue::Integer(number),
            Self::Float(number) => RawValue::Float(number),
            Self::String(ref string) => RawValue::String(convert(string)),
            Self::Date { time, has_time_zone } => RawValue::Date { time, has_time_zone },
            Self::Duration(time) => RawValue::Duration(time),
        }
    }
}

impl RawValue<Box<str>> {
    #[inline]
    pub fn as_borrowed(&self) -> RawValue<&str> {
        self.map_string(|string| &**string)
    }
}

impl<'a> RawValue<&'a str> {
    pub fn into_owned(self) -> RawValue<Box<str>> {
        self.map_string(|&string| string.into())
    }

    /// Parses `string` as an integer or, failing that, as a float other than NaN.
    pub fn parse_number(string: &str) -> Option<Self> {
        let parse_float =
            || string.parse().ok().filter(|number: &f64| !number.is_nan()).map(Self::Float);
        string.parse().ok().map(Self::Integer).or_else(parse_float)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer(_) | Self::Float(_))
    }

    /// Returns the category label, or `None` if missing. 1, 1.0 and "1" have the same label.
    #[inline]
    pub fn to_label(self) -> Option<Cow<'a, str>> {
        Some(match self {
            Self::Missing => return None,
            Self::String(string) => string.into(),
            Self::Integer(number) => number.to_string().into(),
            Self::Float(number) if number.fract() == 0.0 && number.abs() < i128::MAX as f64 => {
                (number as i128).to_string().into()
            }
            Self::Float(number) => format!("{number:?}").into(),
            Self::Date { time, .. } => time.to_iso().into(),
            Self::Duration(time) => format!("{}s", time.as_seconds()).into(),
        })
    }

    /// Builds the error for this value in a column whose type is `expected`, a plural noun.
    #[cold]
    pub fn build_type_error(self, expected: &str) -> Error {
        let preview: String = self.to_label().unwrap_or_default().chars().take(40).collect();
        let actual = match self {
            Self::Missing => "a missing value".to_owned(),
            Self::Integer(_) | Self::Float(_) => format!("the number {preview}"),
            Self::String(_) => format!("the string {preview:?}"),
            Self::Date { .. } => format!("the date {preview}"),
            Self::Duration(_) => format!("the duration {preview}"),
        };
        Error::Invalid(format!("holds {actual} where {expected} are expected"))
    }
}
