//! Merges encoders fitted on partitions of a column into the encoder of the whole column.

use super::categorical::CategoryEncoder;
use super::column_encoder::ColumnEncoder;
use super::datetime::DatetimeEncoder;
use super::string_parsing::parse_unpadded_decimal;
use super::text::TextEncoder;
use super::time::TimeResolution;
use crate::error::{Error, Result};
use crate::executor::Executor;

impl ColumnEncoder {
    pub fn merge_encoders(encoders: &[&Self], executor: &Executor) -> Result<Self> {
        // A partition of a decimal or datetime string column is inferred as categorical if it has
        // only integers or blanks. Ignore such encoders.
        let has_decimals = encoders.iter().any(|encoder| matches!(encoder, Self::DecimalStrings));
        let has_dates = encoders.iter().any(|encoder| matches!(encoder, Self::Datetime(_)));
        let is_parsable = |string: &str| {
            (has_decimals && parse_unpadded_decimal(string).is_some())
                || (has_dates && string.trim().is_empty())
        };
        let iter_informative = || {
            encoders.iter().copied().filter(|encoder| match encoder {
                Self::Empty => false,
                Self::Categorical(categories) => {
                    !categories.as_strings().iter().all(|label| is_parsable(label))
                }
                _ => true,
            })
        };
        let Some(first) = iter_informative().next() else { return Ok(Self::Empty) };
        if let Some(other) = iter_informative().find(|encoder| encoder.kind() != first.kind()) {
            let (first_kind, other_kind) = (first.kind(), other.kind());
            return Err(Error::Invalid(format!(
                "is {first_kind} in one table and {other_kind} in another"
            )));
        }
        let category_encoders: Vec<_> =
            iter_informative().filter_map(Self::category_encoder).collect();
        Ok(match first {
            Self::Empty => Self::Empty,
            Self::Numeric | Self::DecimalStrings => iter_informative()
                .find(|encoder| matches!(encoder, Self::DecimalStrings))
                .unwrap_or(first)
                .clone(),
            Self::Categorical(_) => {
                Self::Categorical(CategoryEncoder::merge_encoders(&category_encoders)?)
            }
            Self::Ordered(_) => Self::Ordered(CategoryEncoder::merge_ordered(
                category_encoders.iter().map(|categories| categories.iter()),
            )?),
            Self::Datetime(_) => {
                let datetime_encoders = iter_informative().filter_map(|encoder| match encoder {
                    Self::Datetime(datetime) => Some(datetime),
                    _ => None,
                });
                Self::Datetime(DatetimeEncoder::merge_encoders(
                    &datetime_encoders.collect::<Vec<_>>(),
                    executor,
                )?)
            }
            // A token feature does not depend on the rest of its vocabulary, so the union is exact.
            Self::Text(_) => {
                let encoders = iter_informative().filter_map(Self::text_encoder);
                let tokens = encoders.flat_map(TextEncoder::tokens).map(|token| &**token);
                Self::Text(TextEncoder::from_tokens(tokens))
            }
            Self::Duration { .. } => {
                let resolutions = iter_informative().filter_map(|encoder| match *encoder {
                    Self::Duration { resolution } => Some(resolution),
                    _ => None,
                });
                Self::Duration { resolution: TimeResolution::select_finest(resolutions) }
            }
        })
    }
}
