//! Column type inference, and dispatch to the encoder for each type.

use serde::{Deserialize, Serialize};

use super::categorical::CategoryEncoder;
use super::datetime::DatetimeEncoder;
use super::numeric;
use super::numeric::{EncodedFeature, NumericBuffer};
use super::raw_column::{ChunkValues, RawColumn};
use super::string_parsing::{infer_dates, infer_decimals};
use super::text::{TextEncoder, count_tokens, encode_lengths, is_free_text};
use super::time::{TimeResolution, TimeValue};
use super::value::RawValue;
use crate::error::Result;
use crate::executor::Executor;

/// The caller's constraint on type inference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeHint {
    Any,
    NotText,
    Text,
    /// Numbers and dates are treated as categories too.
    Categorical,
}

/// The fitted encoder of one input column.
///
/// Error messages omit their subject: the caller prefixes the column name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum ColumnEncoder {
    /// Every training value was missing, so every value is encoded as missing.
    #[serde(rename = "empty")]
    Empty,
    #[serde(rename = "numeric")]
    Numeric,
    /// Numeric, but given as strings at fit, so strings are parsed at predict too.
    #[serde(rename = "decimal_strings")]
    DecimalStrings,
    #[serde(rename = "categorical")]
    Categorical(CategoryEncoder),
    /// An ordered categorical, whose codes are split as a numeric feature.
    #[serde(rename = "ordered")]
    Ordered(CategoryEncoder),
    #[serde(rename = "datetime")]
    Datetime(DatetimeEncoder),
    #[serde(rename = "duration")]
    Duration {
        #[serde(rename = "clock")]
        resolution: TimeResolution,
    },
    #[serde(rename = "text")]
    Text(TextEncoder),
}

impl ColumnEncoder {
    /// Infers the type of `column`, fits an encoder and encodes the column.
    pub fn fit_encode(
        column: &RawColumn,
        hint: TypeHint,
        executor: &Executor,
    ) -> Result<(Self, Vec<EncodedFeature>)> {
        if hint == TypeHint::Text {
            return Self::fit_encode_text(column, executor);
        }
        let force_categorical = hint == TypeHint::Categorical;
        let has_mixed_chunks =
            column.chunks.iter().any(|chunk| matches!(chunk.values, ChunkValues::Mixed(_)));
        let has_strings =
            has_mixed_chunks && column.iter().any(|value| matches!(value, RawValue::String(_)));
        let has_dates =
            has_mixed_chunks && column.iter().any(|value| matches!(value, RawValue::Date { .. }));
        let encoder = match column.iter().find(|value| *value != RawValue::Missing) {
            None => Self::Empty,
            Some(_) if column.is_ordered => {
                Self::Ordered(CategoryEncoder::from_declared_order(column)?)
            }
            Some(first)
                if !force_categorical && (has_dates || matches!(first, RawValue::Date { .. })) =>
            {
                return DatetimeEncoder::fit_encode(column, executor)
                    .map(|(encoder, features)| (Self::Datetime(encoder), features));
            }
            Some(RawValue::Duration(_)) if !(force_categorical || has_strings) => {
                Self::Duration { resolution: TimeResolution::from_times(&read_durations(column)?) }
            }
            Some(first)
                if first.is_number()
                    && !(force_categorical || column.is_categorical || has_strings) =>
            {
                Self::Numeric
            }
            Some(_) => {
                let hint = if column.is_categorical { TypeHint::Categorical } else { hint };
                return Self::fit_encode_strings(column, hint, executor);
            }
        };
        let features = encoder.encode_column(column, executor)?;
        Ok((encoder, features))
    }

    fn fit_encode_text(
        column: &RawColumn,
        executor: &Executor,
    ) -> Result<(Self, Vec<EncodedFeature>)> {
        if !column.iter().any(|value| matches!(value, RawValue::String(_)))
            && let Some(value) = column.iter().find(|value| *value != RawValue::Missing)
        {
            return Err(value.build_type_error("the strings of a text column"));
        }
        let encoder = TextEncoder::from_counts(count_tokens(column, executor)?);
        Ok((Self::Text(encoder), vec![encode_lengths(column)?]))
    }

    /// Fits a categorical encoder or, as `hint` allows, a datetime, decimal or text encoder.
    fn fit_encode_strings(
        column: &RawColumn,
        hint: TypeHint,
        executor: &Executor,
    ) -> Result<(Self, Vec<EncodedFeature>)> {
        let (mut categories, mut codes) = CategoryEncoder::collect_categories(column, executor)?;
        if hint != TypeHint::Categorical {
            if let Some(dates) = infer_dates(categories.as_strings(), &codes)? {
                let (encoder, features) = DatetimeEncoder::fit_encode(&dates, executor)?;
                return Ok((Self::Datetime(encoder), features));
            }
            if let Some(decimals) = infer_decimals(categories.as_strings(), &codes)? {
                return Ok((
                    Self::DecimalStrings,
                    vec![numeric::encode_numeric_column(&decimals)?],
                ));
            }
        }
        if hint == TypeHint::Any && is_free_text(categories.as_strings(), &codes) {
            drop((categories, codes));
            return Self::fit_encode_text(column, executor);
        }
        categories.sort_categories(&mut codes);
        Ok((Self::Categorical(categories), vec![NumericBuffer::I32(codes.into()).into()]))
    }

    /// Encodes `column` as dense features: several for a datetime column, otherwise one. The sparse
    /// features of a text column come from [`TextEncoder::encode_tokens`].
    pub fn encode_column(
        &self,
        column: &RawColumn,
        executor: &Executor,
    ) -> Result<Vec<EncodedFeature>> {
        Ok(vec![match self {
            Self::Empty => NumericBuffer::F32(vec![f32::NAN; column.n_rows()].into()).into(),
            Self::Numeric => numeric::encode_numeric_column(column)?,
            Self::DecimalStrings => numeric::encode_strings(column)?,
            Self::Categorical(categories) => {
                NumericBuffer::I32(categories.encode_column(column, executor)?.into()).into()
            }
            Self::Ordered(categories) => {
                let codes = categories.encode_column(column, executor)?;
                let missing_mask = Some(codes.iter().map(|&code| code < 0).collect());
                EncodedFeature { values: NumericBuffer::I32(codes.into()), missing_mask }
            }
            Self::Datetime(encoder) => return encoder.encode_column(column, executor),
            Self::Duration { resolution } => resolution.encode_times(&read_durations(column)?),
            Self::Text(_) => encode_lengths(column)?,
        }])
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Numeric | Self::DecimalStrings => "numeric",
            Self::Categorical(_) => "categorical",
            Self::Ordered(_) => "ordered",
            Self::Datetime(_) => "datetime",
            Self::Duration { .. } => "duration",
            Self::Text(_) => "text",
        }
    }

    pub fn text_encoder(&self) -> Option<&TextEncoder> {
        if let Self::Text(encoder) = self { Some(encoder) } else { None }
    }

    pub fn category_encoder(&self) -> Option<&CategoryEncoder> {
        match self {
            Self::Categorical(categories) | Self::Ordered(categories) => Some(categories),
            _ => None,
        }
    }
}

fn read_durations(column: &RawColumn) -> Result<Vec<Option<TimeValue>>> {
    column.map_values(|value| match value {
        RawValue::Missing => Ok(None),
        RawValue::Duration(time) => Ok(Some(time)),
        other => Err(other.build_type_error("durations")),
    })
}
