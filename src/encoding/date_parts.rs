//! Calendar features extracted from a date.

use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

/// A feature that a datetime column expands to, in addition to elapsed time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DatePart {
    #[serde(rename = "year")]
    Year,
    #[serde(rename = "month")]
    Month,
    /// The ISO 8601 week number.
    #[serde(rename = "week")]
    Week,
    #[serde(rename = "day")]
    Day,
    /// Monday is 0.
    #[serde(rename = "weekday")]
    Weekday,
    #[serde(rename = "day_of_year")]
    DayOfYear,
    #[serde(rename = "is_month_start")]
    IsMonthStart,
    #[serde(rename = "is_month_end")]
    IsMonthEnd,
    #[serde(rename = "is_quarter_start")]
    IsQuarterStart,
    #[serde(rename = "is_quarter_end")]
    IsQuarterEnd,
    #[serde(rename = "is_year_start")]
    IsYearStart,
    #[serde(rename = "is_year_end")]
    IsYearEnd,
    /// Seconds since midnight.
    #[serde(rename = "time_of_day")]
    TimeOfDay,
}

impl DatePart {
    pub const ALL: [Self; 13] = [
        Self::Year,
        Self::Month,
        Self::Week,
        Self::Day,
        Self::Weekday,
        Self::DayOfYear,
        Self::IsMonthStart,
        Self::IsMonthEnd,
        Self::IsQuarterStart,
        Self::IsQuarterEnd,
        Self::IsYearStart,
        Self::IsYearEnd,
        Self::TimeOfDay,
    ];

    /// Returns the value of this part at 00:00 on `date`.
    pub(super) fn extract_from(self, date: NaiveDate) -> f32 {
        let is_period_start =
            |period_months: u32| date.day() == 1 && date.month0().is_multiple_of(period_months);
        let is_period_end = |period_months: u32| {
            date.day() == u32::from(date.num_days_in_month())
                && date.month().is_multiple_of(period_months)
        };
        match self {
            Self::Year => date.year() as f32,
            Self::Month => date.month() as f32,
            Self::Week => date.iso_week().week() as f32,
            Self::Day => date.day() as f32,
            Self::Weekday => date.weekday().num_days_from_monday() as f32,
            Self::DayOfYear => date.ordinal() as f32,
            Self::IsMonthStart => is_period_start(1).into(),
            Self::IsMonthEnd => is_period_end(1).into(),
            Self::IsQuarterStart => is_period_start(3).into(),
            Self::IsQuarterEnd => is_period_end(3).into(),
            Self::IsYearStart => is_period_start(12).into(),
            Self::IsYearEnd => is_period_end(12).into(),
            Self::TimeOfDay => 0.0,
        }
    }
}
