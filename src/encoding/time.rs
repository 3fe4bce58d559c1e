//! A unit-independent representation of timestamps and durations, and its numeric encoding.

use chrono::{DateTime, NaiveDateTime, NaiveTime};
use serde::{Deserialize, Serialize};

use super::numeric::{EncodedFeature, NumericBuffer};

pub const SECONDS_PER_DAY: i64 = 86_400;
const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The unit of an integer timestamp or duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemporalUnit {
    Day,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

/// A duration, or a time since the Unix epoch: seconds (rounded down) plus nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TimeValue {
    #[serde(rename = "seconds")]
    pub seconds: i64,
    #[serde(rename = "nanos")]
    pub nanos: u32,
}

impl TimeValue {
    #[inline(always)]
    pub fn new(count: i64, unit: TemporalUnit) -> Self {
        let split_count = |units_per_second: i64| Self {
            seconds: count.div_euclid(units_per_second),
            nanos: (count.rem_euclid(units_per_second) * (NANOS_PER_SECOND / units_per_second))
                as u32,
        };
        match unit {
            TemporalUnit::Day => Self { seconds: count.saturating_mul(SECONDS_PER_DAY), nanos: 0 },
            TemporalUnit::Second => split_count(1),
            TemporalUnit::Millisecond => split_count(1_000),
            TemporalUnit::Microsecond => split_count(1_000_000),
            TemporalUnit::Nanosecond => split_count(NANOS_PER_SECOND),
        }
    }

    #[inline]
    pub fn add_seconds(self, seconds: i64) -> Self {
        Self { seconds: self.seconds.saturating_add(seconds), ..self }
    }

    #[inline]
    pub fn as_seconds(self) -> f64 {
        self.seconds as f64 + f64::from(self.nanos) / NANOS_PER_SECOND as f64
    }

    fn as_nanos(self) -> i64 {
        let nanos =
            i128::from(self.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(self.nanos);
        nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    pub fn to_datetime(self) -> Option<NaiveDateTime> {
        DateTime::from_timestamp(self.seconds, self.nanos).map(|utc| utc.naive_utc())
    }

    /// ISO 8601, with no time of day at midnight.
    pub fn to_iso(self) -> String {
        match self.to_datetime() {
            Some(datetime) if datetime.time() == NaiveTime::MIN => datetime.date().to_string(),
            Some(datetime) => datetime.to_string(),
            None => format!("{}s after 1970", self.seconds),
        }
    }
}

/// The unit and dtype of the elapsed-time feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeResolution {
    /// As float64, which has microsecond precision until the year 2242.
    #[serde(rename = "seconds")]
    Seconds,
    /// As int64, for columns with times finer than a microsecond.
    #[serde(rename = "nanoseconds")]
    Nanoseconds,
}

impl TimeResolution {
    pub fn from_times(times: &[Option<TimeValue>]) -> Self {
        let needs_nanoseconds = times.iter().flatten().any(|time| time.nanos % 1_000 != 0);
        if needs_nanoseconds { Self::Nanoseconds } else { Self::Seconds }
    }

    pub fn select_finest(mut resolutions: impl Iterator<Item = Self>) -> Self {
        resolutions.find(|&resolution| resolution == Self::Nanoseconds).unwrap_or(Self::Seconds)
    }

    pub fn encode_times(self, times: &[Option<TimeValue>]) -> EncodedFeature {
        let times = times.iter();
        match self {
            Self::Seconds => NumericBuffer::F64(
                times.map(|time| time.map_or(f64::NAN, TimeValue::as_seconds)).collect(),
            )
            .into(),
            Self::Nanoseconds => EncodedFeature {
                missing_mask: Some(times.clone().map(Option::is_none).collect()),
                values: NumericBuffer::I64(
                    times.map(|time| time.map_or(0, TimeValue::as_nanos)).collect(),
                ),
            },
        }
    }
}
