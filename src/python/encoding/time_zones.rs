//! Detection of a column's time zone from `tzinfo` objects, and location of the IANA database.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::encoding::{ColumnTimeZone, TZDB_DIRECTORY};

/// Sets [`TZDB_DIRECTORY`] to the `tzdata` package, which users can upgrade without a new build.
pub fn locate_tzdb(py: Python) -> PyResult<()> {
    let package_directory: PathBuf =
        py.import("tzdata")?.getattr("__path__")?.get_item(0)?.extract()?;
    TZDB_DIRECTORY.get_or_init(|| package_directory.join("zoneinfo"));
    Ok(())
}

/// The `tzinfo` objects of a column.
#[derive(Default)]
pub enum ObservedTimeZones<'py> {
    #[default]
    None,
    One(Bound<'py, PyAny>),
    Multiple,
}

impl<'py> ObservedTimeZones<'py> {
    pub fn add_zone(&mut self, zone: Bound<'py, PyAny>) -> PyResult<()> {
        match self {
            Self::None => *self = Self::One(zone),
            // pytz has one object per UTC offset of a zone; they compare unequal but have the same
            // `str`.
            Self::One(first)
                if !(first.is(&zone)
                    || first.eq(&zone)?
                    || first.str()?.as_any().eq(zone.str()?)?) =>
            {
                *self = Self::Multiple;
            }
            _ => {}
        }
        Ok(())
    }

    /// The column's time zone, if it has exactly one.
    pub fn describe_common_zone(&self) -> PyResult<Option<ColumnTimeZone>> {
        let Self::One(zone) = self else { return Ok(None) };
        let module = zone.py().import("hornbeam._data._time_zones")?;
        module.call_method1("describe_time_zone", (zone,))?.extract().map(Some)
    }
}
