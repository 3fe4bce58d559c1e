//! Time zones, and conversion between UTC and local time.

use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

use super::time::{SECONDS_PER_DAY, TimeValue};
use crate::error::{Error, Result};

/// The directory of IANA rules in TZif format. It must be set before the first lookup.
pub static TZDB_DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(|| {
    let database = TZDB_DIRECTORY.get().and_then(|path| TimeZoneDatabase::from_dir(path).ok());
    database.unwrap_or_else(TimeZoneDatabase::none)
});

/// The serializable time zone of a column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "python", derive(pyo3::FromPyObject))]
#[serde(untagged)]
pub enum ColumnTimeZone {
    /// An IANA name, or a fixed offset such as `+05:30`.
    Named(String),
    /// A label, and ascending pairs of a Unix time and the UTC offset in seconds from then on.
    /// The first offset also applies to earlier times.
    Custom(String, Vec<(i64, i32)>),
}

impl ColumnTimeZone {
    pub fn name(&self) -> &str {
        let (Self::Named(name) | Self::Custom(name, _)) = self;
        name
    }

    pub fn is_fixed_offset(&self) -> bool {
        matches!(self, Self::Named(name) if name.starts_with(['+', '-']))
    }

    pub(super) fn load_rules(&self) -> Result<TimeZoneRules<'_>> {
        match self {
            Self::Named(name) => DateTimeParser::new()
                .parse_time_zone_with(&DATABASE, name)
                .map(TimeZoneRules::Standard)
                .map_err(|_| Error::Invalid(format!("has the unknown time zone {name:?}"))),
            Self::Custom(_, transitions) => Ok(TimeZoneRules::Custom(transitions)),
        }
    }
}

pub(super) enum TimeZoneRules<'a> {
    Standard(TimeZone),
    Custom(&'a [(i64, i32)]),
}

impl TimeZoneRules<'_> {
    /// Returns the UTC offset, in seconds, at `unix_seconds`.
    pub fn get_offset(&self, unix_seconds: i64) -> i64 {
        i64::from(match self {
            Self::Standard(zone) => {
                let nearest = if unix_seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
                zone.to_offset(Timestamp::from_second(unix_seconds).unwrap_or(nearest)).seconds()
            }
            Self::Custom(transitions) => {
                let past_count = transitions.partition_point(|&(start, _)| start <= unix_seconds);
                transitions.get(past_count.saturating_sub(1)).map_or(0, |&(_, offset)| offset)
            }
        })
    }

    pub fn to_local(&self, utc: TimeValue) -> TimeValue {
        utc.add_seconds(self.get_offset(utc.seconds))
    }

    /// A local time that a transition skips or repeats takes the offset before the transition.
    pub fn to_utc(&self, local: TimeValue) -> TimeValue {
        let [before, after] =
            [-SECONDS_PER_DAY, SECONDS_PER_DAY].map(|shift| self.get_offset(local.seconds + shift));
        let is_valid = |offset: i64| self.get_offset(local.seconds - offset) == offset;
        let is_after = before != after && !is_valid(before) && is_valid(after);
        local.add_seconds(-if is_after { after } else { before })
    }
}
