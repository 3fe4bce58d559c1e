//! Datetime encoding: elapsed time, then the calendar parts that vary in the training data.
//!
//! Parts are computed in the training column's time zone (UTC if it had none), so an instant has
//! the same features whatever time zone it has at predict time.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::date_parts::DatePart;
use super::numeric::{EncodedFeature, NumericBuffer};
use super::raw_column::{ChunkValues, ColumnChunk, RawColumn};
use super::string_parsing::parse_date;
use super::time::{SECONDS_PER_DAY, TimeResolution, TimeValue};
use super::time_zone::ColumnTimeZone;
use super::value::RawValue;
use crate::error::{Result, ensure};
use crate::executor::Executor;

/// About 200,000 years, which is within the range of [`NaiveDate`].
const MAX_ABSOLUTE_SECONDS: u64 = 200_000 * 365 * SECONDS_PER_DAY as u64;

/// Peak memory per row: its instant, its local day and time, and every part.
const BYTES_PER_ROW: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DatetimeEncoder {
    #[serde(rename = "parts")]
    pub parts: Vec<DatePart>,
    #[serde(rename = "zone")]
    pub time_zone: Option<ColumnTimeZone>,
    #[serde(rename = "clock")]
    pub resolution: TimeResolution,
    /// The earliest and latest training timestamps, which also record the value of each constant
    /// part.
    #[serde(rename = "span")]
    pub date_range: (TimeValue, TimeValue),
}

impl DatetimeEncoder {
    /// Fits an encoder and encodes `column`, which must contain at least one date.
    pub(super) fn fit_encode(
        column: &RawColumn,
        executor: &Executor,
    ) -> Result<(Self, Vec<EncodedFeature>)> {
        let time_zone = column.time_zone.clone().filter(|time_zone| time_zone.name() != "UTC");
        let _reservation = column.reserve_per_row(BYTES_PER_ROW)?;
        let parsed = ParsedDatetimes::from_column(column, time_zone.as_ref(), executor)?;
        let resolution = TimeResolution::from_times(&parsed.utc_times);
        let non_missing = || parsed.utc_times.iter().flatten().copied();
        let date_range =
            non_missing().min().zip(non_missing().max()).expect("the column has a date");
        let (mut parts, mut features) =
            (Vec::new(), vec![resolution.encode_times(&parsed.utc_times)]);
        for (part, values) in DatePart::ALL.into_iter().zip(parsed.extract_parts(&DatePart::ALL)) {
            executor.check_cancelled()?;
            let mut valid_values = values.iter().filter(|value| !value.is_nan());
            if valid_values.next().is_some_and(|first| valid_values.any(|value| value != first)) {
                parts.push(part);
                features.push(NumericBuffer::F32(values.into()).into());
            }
        }
        Ok((Self { parts, time_zone, resolution, date_range }, features))
    }

    /// Builds the encoder that fitting on the union of the training data of `encoders` would give.
    /// `encoders` must not be empty.
    pub(super) fn merge_encoders(encoders: &[&Self], executor: &Executor) -> Result<Self> {
        let has_one_zone =
            encoders.iter().all(|encoder| encoder.time_zone == encoders[0].time_zone);
        // ISO 8601 strings with different offsets are read in UTC, where any part may vary.
        let has_offsets = encoders
            .iter()
            .flat_map(|encoder| &encoder.time_zone)
            .all(ColumnTimeZone::is_fixed_offset);
        ensure!(has_one_zone || has_offsets, "is in different time zones");
        let time_zone = encoders[0].time_zone.clone().filter(|_| has_one_zone);
        // A part that is constant in every partition varies only if it differs between their date
        // ranges.
        let endpoints =
            encoders.iter().flat_map(|encoder| [encoder.date_range.0, encoder.date_range.1]);
        let endpoints = ChunkValues::Mixed(
            endpoints.map(|time| RawValue::Date { time, has_time_zone: true }).collect(),
        );
        let (mut merged, _) = Self::fit_encode(
            &RawColumn { time_zone, ..ColumnChunk::new(endpoints, None)?.into() },
            executor,
        )?;
        let is_varying = |part: &DatePart| {
            encoders.iter().chain([&&merged]).any(|encoder| encoder.parts.contains(part))
        };
        merged.parts =
            DatePart::ALL.into_iter().filter(|part| !has_one_zone || is_varying(part)).collect();
        merged.resolution =
            TimeResolution::select_finest(encoders.iter().map(|encoder| encoder.resolution));
        Ok(merged)
    }

    pub(super) fn encode_column(
        &self,
        column: &RawColumn,
        executor: &Executor,
    ) -> Result<Vec<EncodedFeature>> {
        let _reservation = column.reserve_per_row(BYTES_PER_ROW)?;
        let parsed = ParsedDatetimes::from_column(column, self.time_zone.as_ref(), executor)?;
        let parts = parsed
            .extract_parts(&self.parts)
            .map(|values| NumericBuffer::F32(values.into()).into());
        Ok([self.resolution.encode_times(&parsed.utc_times)].into_iter().chain(parts).collect())
    }

    /// Returns the UTC offset, in seconds, of the column's time zone at `unix_seconds`.
    pub fn get_utc_offset(&self, unix_seconds: i64) -> Result<i64> {
        self.time_zone
            .as_ref()
            .map_or(Ok(0), |zone| Ok(zone.load_rules()?.get_offset(unix_seconds)))
    }
}

struct ParsedDatetimes {
    /// In UTC.
    utc_times: Vec<Option<TimeValue>>,
    /// Days since 1970-01-01, in local time.
    local_days: Vec<i32>,
    seconds_of_day: Vec<f32>,
}

const MISSING_DAY: i32 = i32::MAX;

impl ParsedDatetimes {
    fn from_column(
        column: &RawColumn,
        zone: Option<&ColumnTimeZone>,
        executor: &Executor,
    ) -> Result<Self> {
        let rules = zone.map(ColumnTimeZone::load_rules).transpose()?;
        let mut local_days = Vec::with_capacity(column.n_rows());
        let mut seconds_of_day = Vec::with_capacity(column.n_rows());
        let utc_times = column.map_values(|value| {
            executor.check_cancelled()?;
            let value = match value {
                RawValue::String(string) => parse_date(string).map_or(value, |(date, _)| date),
                _ => value,
            };
            let (time, has_time_zone) = match value {
                RawValue::Date { time, has_time_zone } => (time, has_time_zone),
                RawValue::Missing => {
                    local_days.push(MISSING_DAY);
                    seconds_of_day.push(f32::NAN);
                    return Ok(None);
                }
                other => return Err(other.build_type_error("dates (parsed, or in ISO 8601)")),
            };
            ensure!(
                time.seconds.unsigned_abs() < MAX_ABSOLUTE_SECONDS,
                "holds a date out of range"
            );
            let (utc, local) = match &rules {
                None => (time, time),
                Some(rules) if has_time_zone => (time, rules.to_local(time)),
                Some(rules) => (rules.to_utc(time), time),
            };
            local_days.push(local.seconds.div_euclid(SECONDS_PER_DAY) as i32);
            let time_of_day =
                TimeValue { seconds: local.seconds.rem_euclid(SECONDS_PER_DAY), ..local };
            seconds_of_day.push(time_of_day.as_seconds() as f32);
            Ok(Some(utc))
        })?;
        Ok(Self { utc_times, local_days, seconds_of_day })
    }

    fn extract_parts(&self, parts: &[DatePart]) -> impl Iterator<Item = Vec<f32>> {
        let valid_days = self.local_days.iter().filter(|&&day| day != MISSING_DAY);
        let (min_day, max_day) = valid_days
            .fold((MISSING_DAY, -MISSING_DAY), |(min_day, max_day), &day| {
                (min_day.min(day), max_day.max(day))
            });
        // If there are more rows than days in the range, compute each day once and use a lookup
        // table.
        let use_lookup_table =
            i64::from(max_day) - i64::from(min_day) < self.local_days.len() as i64;
        let dates: Vec<_> = match use_lookup_table {
            true => {
                (min_day..=max_day).chain([MISSING_DAY]).map(NaiveDate::from_epoch_days).collect()
            }
            false => self.local_days.iter().map(|&day| NaiveDate::from_epoch_days(day)).collect(),
        };
        parts.iter().map(move |&part| {
            if part == DatePart::TimeOfDay {
                return self.seconds_of_day.clone();
            }
            let values: Vec<f32> = dates
                .iter()
                .map(|date| date.map_or(f32::NAN, |date| part.extract_from(date)))
                .collect();
            if !use_lookup_table {
                return values;
            }
            let get_table_index = |day: i32| (day.abs_diff(min_day) as usize).min(values.len() - 1);
            self.local_days.iter().map(|&day| values[get_table_index(day)]).collect()
        })
    }
}
