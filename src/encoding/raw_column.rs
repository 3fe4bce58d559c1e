//! A container-independent input column: chunks of values, optionally dictionary-encoded.

use arrow_buffer::{NullBuffer, ScalarBuffer};

use super::arrow_strings::ArrowStrings;
use super::categorical::MISSING_CODE;
use super::code_cache::CodeCache;
use super::numeric::NumericBuffer;
use super::time::{TemporalUnit, TimeValue};
use super::time_zone::ColumnTimeZone;
use super::value::RawValue;
use crate::error::{Result, ensure};
use crate::memory::{Reservation, reserve_memory};

/// Maps a value to its category code. Results are cached, so equal values must get equal codes.
pub type CodeLookup<'a> = dyn FnMut(RawValue<&str>) -> Result<i32> + 'a;

/// The values of a chunk, in their source representation.
#[derive(Clone, Debug)]
pub enum ChunkValues {
    Numeric(NumericBuffer),
    Strings(ArrowStrings),
    Dates { counts: ScalarBuffer<i64>, unit: TemporalUnit, has_time_zone: bool },
    Durations { counts: ScalarBuffer<i64>, unit: TemporalUnit },
    Mixed(Vec<RawValue<Box<str>>>),
}

/// NumPy's `NaT`.
const NOT_A_TIME: i64 = i64::MIN;

impl ChunkValues {
    fn len(&self) -> usize {
        match self {
            Self::Numeric(buffer) => buffer.len(),
            Self::Strings(strings) => strings.len(),
            Self::Dates { counts, .. } | Self::Durations { counts, .. } => counts.len(),
            Self::Mixed(values) => values.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> RawValue<&str> {
        match *self {
            Self::Numeric(ref buffer) => buffer.get(index),
            Self::Strings(ref strings) => RawValue::String(strings.get(index)),
            Self::Dates { ref counts, .. } | Self::Durations { ref counts, .. }
                if counts[index] == NOT_A_TIME =>
            {
                RawValue::Missing
            }
            Self::Dates { ref counts, unit, has_time_zone } => {
                RawValue::Date { time: TimeValue::new(counts[index], unit), has_time_zone }
            }
            Self::Durations { ref counts, unit } => {
                RawValue::Duration(TimeValue::new(counts[index], unit))
            }
            Self::Mixed(ref values) => values[index].as_borrowed(),
        }
    }
}

/// A contiguous range of a column's rows.
#[derive(Clone, Debug)]
pub struct ColumnChunk {
    pub(super) values: ChunkValues,
    /// The null mask of `values`.
    pub(super) nulls: Option<NullBuffer>,
    /// Each row's index into `values`; negative for a missing value.
    pub(super) dictionary_keys: Option<Vec<i32>>,
}

impl ColumnChunk {
    pub fn new(values: ChunkValues, nulls: Option<NullBuffer>) -> Result<Self> {
        let is_same_length = nulls.as_ref().is_none_or(|nulls| nulls.len() == values.len());
        ensure!(
            is_same_length,
            "has a missing-value mask whose length differs from that of its values"
        );
        Ok(Self {
            values,
            nulls: nulls.filter(|nulls| nulls.null_count() > 0),
            dictionary_keys: None,
        })
    }

    /// Selects the rows at the indices `keys`, without copying values. A negative key is missing.
    pub fn take_rows(self, mut keys: Vec<i32>) -> Result<Self> {
        let max_key = keys.iter().copied().max().unwrap_or(-1);
        ensure!(
            i64::from(max_key) < self.len() as i64,
            "has the category code {max_key}, which is out of range"
        );
        if let Some(existing_keys) = &self.dictionary_keys {
            keys.iter_mut()
                .filter(|key| **key >= 0)
                .for_each(|key| *key = existing_keys[*key as usize]);
        }
        Ok(Self { dictionary_keys: Some(keys), ..self })
    }

    /// Also marks as missing the rows that are null in `row_nulls`.
    pub(super) fn mask_rows(mut self, row_nulls: Option<&NullBuffer>) -> Self {
        match (&mut self.dictionary_keys, row_nulls) {
            (_, None) => {}
            (Some(keys), Some(nulls)) => {
                (!nulls.inner()).set_indices().for_each(|row| keys[row] = -1)
            }
            (None, _) => self.nulls = NullBuffer::union(self.nulls.as_ref(), row_nulls),
        }
        self
    }

    /// Iterates over the dictionary, including values that no row refers to.
    pub(super) fn iter_dictionary(&self) -> impl Iterator<Item = RawValue<&str>> {
        (0..self.values.len()).map(|index| self.get_dictionary_value(index))
    }

    fn len(&self) -> usize {
        self.dictionary_keys.as_ref().map_or(self.values.len(), Vec::len)
    }

    #[inline(always)]
    fn get_dictionary_value(&self, index: usize) -> RawValue<&str> {
        match &self.nulls {
            Some(nulls) if nulls.is_null(index) => RawValue::Missing,
            _ => self.values.get(index),
        }
    }

    #[inline(always)]
    fn get(&self, row: usize) -> RawValue<&str> {
        let index =
            self.dictionary_keys.as_ref().map_or(Ok(row), |keys| usize::try_from(keys[row]));
        index.map_or(RawValue::Missing, |index| self.get_dictionary_value(index))
    }

    fn write_codes(
        &self,
        lookup: &mut CodeLookup,
        cache: &mut CodeCache,
        out: &mut [i32],
    ) -> Result<()> {
        let mut compute_code = |index| lookup(self.get_dictionary_value(index));
        match (&self.dictionary_keys, &self.values) {
            (Some(keys), values) => {
                const NOT_COMPUTED: i32 = i32::MIN;
                let mut code_by_key = vec![NOT_COMPUTED; values.len() + 1];
                code_by_key[0] = MISSING_CODE;
                for (code, &key) in out.iter_mut().zip(keys) {
                    let cached_code = &mut code_by_key[(key.max(-1) + 1) as usize];
                    if *cached_code == NOT_COMPUTED {
                        *cached_code = compute_code(key as usize)?;
                    }
                    *code = *cached_code;
                }
                Ok(())
            }
            (None, ChunkValues::Strings(strings)) => {
                strings.write_codes(self.nulls.as_ref(), cache, &mut compute_code, out)
            }
            (None, values) => {
                let tags = (0..out.len()).map(|row| match values.get(row) {
                    RawValue::Integer(number) if number >> 64 == number >> 127 => {
                        (number as u128) << 8 | 0x10
                    }
                    RawValue::Float(number) => u128::from(number.to_bits()) << 8 | 0x20,
                    _ => CodeCache::UNTAGGED,
                });
                cache.write_codes(tags, self.nulls.as_ref(), &mut compute_code, out)
            }
        }
    }
}

/// One input column, before encoding.
#[derive(Clone, Debug, Default)]
pub struct RawColumn {
    pub chunks: Vec<ColumnChunk>,
    /// Whether the source dtype is categorical, even if the categories are numbers.
    pub is_categorical: bool,
    /// Whether the chunks' values are categories in their declared order.
    pub is_ordered: bool,
    /// The time zone of a datetime column.
    pub time_zone: Option<ColumnTimeZone>,
}

impl From<ColumnChunk> for RawColumn {
    fn from(chunk: ColumnChunk) -> Self {
        Self { chunks: vec![chunk], ..Self::default() }
    }
}

impl RawColumn {
    /// Builds the categorical column whose categories are this column's values, indexed by `codes`.
    pub fn into_categorical(mut self, codes: Vec<i32>, is_ordered: bool) -> Result<Self> {
        let categories = match self.chunks.len() {
            1 => self.chunks.remove(0),
            _ => ColumnChunk::new(
                ChunkValues::Mixed(self.iter().map(RawValue::into_owned).collect()),
                None,
            )?,
        };
        Ok(Self {
            chunks: vec![categories.take_rows(codes)?],
            is_categorical: true,
            is_ordered,
            ..self
        })
    }

    pub fn n_rows(&self) -> usize {
        self.chunks.iter().map(ColumnChunk::len).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = RawValue<&str>> {
        self.chunks.iter().flat_map(|chunk| (0..chunk.len()).map(|row| chunk.get(row)))
    }

    /// Reserves `bytes_per_row` for each row. The caller prefixes an error with the column name.
    pub(super) fn reserve_per_row(&self, bytes_per_row: usize) -> Result<Reservation> {
        reserve_memory(self.n_rows() * bytes_per_row, "", "Pass fewer rows.")
    }

    #[inline]
    pub(super) fn map_values<T>(
        &self,
        mut convert: impl FnMut(RawValue<&str>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let _reservation = self.reserve_per_row(size_of::<T>())?;
        let mut out = Vec::with_capacity(self.n_rows());
        for chunk in &self.chunks {
            for row in 0..chunk.len() {
                out.push(convert(chunk.get(row))?);
            }
        }
        Ok(out)
    }

    /// Maps each row to a category code, caching the results of `lookup` for repeated values.
    pub(super) fn compute_codes(&self, lookup: &mut CodeLookup) -> Result<Vec<i32>> {
        let _reservation = self.reserve_per_row(size_of::<i32>() + size_of::<bool>())?;
        let mut codes = vec![0; self.n_rows()];
        let mut cache = CodeCache::new(codes.len());
        let mut remaining = &mut codes[..];
        for chunk in &self.chunks {
            let out = remaining
                .split_off_mut(..chunk.len())
                .expect("n_rows is the sum of the chunk lengths");
            chunk.write_codes(lookup, &mut cache, out)?;
        }
        Ok(codes)
    }
}
