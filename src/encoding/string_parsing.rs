//! Type inference for string columns: ISO 8601 dates and decimal numbers.
//!
//! Inference runs on a column's unique strings, and succeeds only if all of them parse.

use hashbrown::HashSet;
use jiff::civil::{DateTime, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::raw_column::{ChunkValues, ColumnChunk, RawColumn};
use super::time::{TemporalUnit, TimeValue};
use super::time_zone::ColumnTimeZone;
use super::value::RawValue;
use crate::error::Result;

const UNIX_EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// Parses a number. A blank string and `nan` are missing.
pub fn parse_decimal(string: &str) -> Option<RawValue<&'static str>> {
    match string.trim() {
        "" => Some(RawValue::Missing),
        digits => {
            let parse_float = |_| digits.parse().map(RawValue::from_f64);
            digits.parse().map(RawValue::Integer).or_else(parse_float).ok()
        }
    }
}

/// Parses ISO 8601, in which day and month are unambiguous. A blank string is missing.
pub fn parse_date(string: &str) -> Option<(RawValue<&'static str>, Option<Offset>)> {
    let string = string.trim();
    if string.is_empty() {
        return Some((RawValue::Missing, None));
    }
    // The basic format, 20240131, is indistinguishable from an identifier.
    string.get(4..).filter(|rest| rest.starts_with('-'))?;
    let pieces = Pieces::parse(string).ok()?;
    let elapsed =
        pieces.date().to_datetime(pieces.time().unwrap_or_default()).duration_since(UNIX_EPOCH);
    let offset = pieces.to_numeric_offset();
    let seconds = elapsed.as_secs() - offset.map_or(0, |offset| offset.seconds().into());
    let time = TimeValue::new(elapsed.subsec_nanos().into(), TemporalUnit::Nanosecond)
        .add_seconds(seconds);
    Some((RawValue::Date { time, has_time_zone: offset.is_some() }, offset))
}

/// The column with row `i` equal to `strings[codes[i]]` as a date, if all strings are dates.
pub fn infer_dates(strings: &[Box<str>], codes: &[i32]) -> Result<Option<RawColumn>> {
    let mut offsets = HashSet::new();
    let parse = |string: &str| {
        let (value, offset) = parse_date(string)?;
        offsets.extend(offset);
        Some(value)
    };
    let Some(column) = parse_column(strings, codes, parse)? else { return Ok(None) };
    let shared_offset =
        offsets.iter().next().filter(|offset| offsets.len() == 1 && !offset.is_zero());
    let time_zone = shared_offset.map(|offset| ColumnTimeZone::Named(format_offset(*offset)));
    Ok(Some(RawColumn { time_zone, ..column }))
}

/// As [`infer_dates`], if all strings are numbers and none looks like an identifier.
pub fn infer_decimals(strings: &[Box<str>], codes: &[i32]) -> Result<Option<RawColumn>> {
    if strings.first().and_then(|first| parse_unpadded_decimal(first)).is_none()
        || !strings.iter().any(|string| string.contains('.'))
    {
        return Ok(None);
    }
    Ok(parse_column(strings, codes, parse_unpadded_decimal)?
        .filter(|_| !has_version_numbers(strings)))
}

/// Parses each unique string; `None` if any fails to parse, or if all are missing.
fn parse_column(
    strings: &[Box<str>],
    codes: &[i32],
    mut parse: impl FnMut(&str) -> Option<RawValue<&'static str>>,
) -> Result<Option<RawColumn>> {
    let values: Option<Vec<_>> =
        strings.iter().map(|string| parse(string).map(RawValue::into_owned)).collect();
    let values = values.filter(|values| values.iter().any(|value| *value != RawValue::Missing));
    let Some(values) = values else { return Ok(None) };
    Ok(Some(ColumnChunk::new(ChunkValues::Mixed(values), None)?.take_rows(codes.to_vec())?.into()))
}

/// As [`parse_decimal`], but a leading zero marks an identifier, such as the diagnosis code `038.9`.
pub fn parse_unpadded_decimal(string: &str) -> Option<RawValue<&'static str>> {
    parse_decimal(string).filter(|_| !matches!(string.trim().as_bytes(), [b'0', b'0'..=b'9', ..]))
}

/// Whether two strings differ only by trailing zeros, as `3.1` and `3.10` do.
fn has_version_numbers(strings: &[Box<str>]) -> bool {
    let iter_decimals =
        || strings.iter().map(|string| &**string).filter(|string| string.contains('.'));
    let unpadded: HashSet<_> = iter_decimals()
        .filter(|string| string.ends_with('0'))
        .map(|string| string.trim_end_matches('0'))
        .collect();
    !unpadded.is_empty()
        && iter_decimals().any(|string| !string.ends_with('.') && unpadded.contains(string))
}

fn format_offset(offset: Offset) -> String {
    // `Offset` prints whole hours without minutes.
    let minutes = if offset.seconds() % 3600 == 0 { ":00" } else { "" };
    format!("{offset}{minutes}")
}
