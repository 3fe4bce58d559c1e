//! Conversion of Arrow arrays to [`RawColumn`], zero-copy for strings and common numeric types.
//!
//! The C data interface imports arrays unchecked, so each is validated here before it is read.

use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowPrimitiveType, Float16Type};
use arrow_array::{Array, ArrayRef, downcast_dictionary_array};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};

use super::arrow_strings::ArrowStrings;
use super::numeric::NumericBuffer;
use super::raw_column::{ChunkValues, ColumnChunk, RawColumn};
use super::time::TemporalUnit;
use super::time_zone::ColumnTimeZone;
use super::value::RawValue;
use crate::error::{Error, Result};

/// An array and, if it is a field of a struct array, the null mask of that parent.
pub type ArrowChunk = (ArrayRef, Option<NullBuffer>);

impl RawColumn {
    pub fn from_arrow(field: &arrow_schema::Field, arrays: &[ArrowChunk]) -> Result<Self> {
        let (is_categorical, value_type) = match field.data_type() {
            DataType::Dictionary(_, value_type) => (true, &**value_type),
            value_type => (false, value_type),
        };
        let read_chunk = |(array, row_nulls): &ArrowChunk| {
            // This checks buffer sizes. `ColumnChunk::take_rows` checks keys, and `ArrowStrings::validate` strings.
            let validation = array.to_data().validate();
            validation
                .map_err(|error| Error::Invalid(format!("is not valid Arrow data: {error}")))?;
            Ok(read_arrow_chunk(array)?.mask_rows(row_nulls.as_ref()))
        };
        Ok(Self {
            chunks: arrays.iter().map(read_chunk).collect::<Result<_>>()?,
            is_categorical,
            is_ordered: field.dict_is_ordered() == Some(true),
            time_zone: match value_type {
                DataType::Timestamp(_, zone) => {
                    zone.as_deref().map(|name| ColumnTimeZone::Named(name.into()))
                }
                _ => None,
            },
        })
    }
}

fn read_arrow_chunk(array: &dyn Array) -> Result<ColumnChunk> {
    downcast_dictionary_array! {
        array => {
            let keys = array.keys().values().iter();
            let mut keys: Vec<_> = keys.map(|key| key.as_usize().min(i32::MAX as usize) as i32).collect();
            if let Some(nulls) = array.nulls() {
                (!nulls.inner()).set_indices().for_each(|row| keys[row] = -1);
            }
            read_arrow_chunk(array.values())?.take_rows(keys)
        }
        DataType::Null => ColumnChunk::new(ChunkValues::Mixed(Vec::new()), None)?.take_rows(vec![-1; array.len()]),
        _ => ColumnChunk::new(read_arrow_values(array)?, array.nulls().cloned()),
    }
}

fn read_arrow_values(array: &dyn Array) -> Result<ChunkValues> {
    let numeric = ChunkValues::Numeric;
    Ok(match *array.data_type() {
        DataType::Utf8 => {
            ChunkValues::Strings(ArrowStrings::Utf8(array.as_string().clone()).validate()?)
        }
        DataType::LargeUtf8 => {
            ChunkValues::Strings(ArrowStrings::LargeUtf8(array.as_string().clone()).validate()?)
        }
        DataType::Utf8View => {
            ChunkValues::Strings(ArrowStrings::Utf8View(array.as_string_view().clone()).validate()?)
        }
        DataType::Boolean => {
            numeric(NumericBuffer::U8(array.as_boolean().values().iter().map(u8::from).collect()))
        }
        DataType::UInt8 => numeric(NumericBuffer::U8(borrow_buffer(array))),
        DataType::Int8 => numeric(NumericBuffer::I32(widen_buffer::<i8, _>(array))),
        DataType::Int16 => numeric(NumericBuffer::I32(widen_buffer::<i16, _>(array))),
        DataType::UInt16 => numeric(NumericBuffer::I32(widen_buffer::<u16, _>(array))),
        DataType::Int32 => numeric(NumericBuffer::I32(borrow_buffer(array))),
        DataType::UInt32 => numeric(NumericBuffer::I64(widen_buffer::<u32, _>(array))),
        DataType::Int64 => numeric(NumericBuffer::I64(borrow_buffer(array))),
        DataType::UInt64 => numeric(NumericBuffer::U64(borrow_buffer(array))),
        DataType::Float16 => numeric(NumericBuffer::F32(widen_buffer::<
            <Float16Type as ArrowPrimitiveType>::Native,
            _,
        >(array))),
        DataType::Float32 => numeric(NumericBuffer::F32(borrow_buffer(array))),
        DataType::Float64 => numeric(NumericBuffer::F64(borrow_buffer(array))),
        DataType::Decimal32(_, scale) => {
            convert_decimals::<i32>(array, scale, |unscaled| Some(unscaled.into()))
        }
        DataType::Decimal64(_, scale) => {
            convert_decimals::<i64>(array, scale, |unscaled| Some(unscaled.into()))
        }
        DataType::Decimal128(_, scale) => convert_decimals::<i128>(array, scale, Some),
        DataType::Decimal256(_, scale) => {
            convert_decimals(array, scale, arrow_buffer::i256::to_i128)
        }
        DataType::Date32 => ChunkValues::Dates {
            counts: widen_buffer::<i32, _>(array),
            unit: TemporalUnit::Day,
            has_time_zone: false,
        },
        DataType::Date64 => ChunkValues::Dates {
            counts: borrow_buffer(array),
            unit: TemporalUnit::Millisecond,
            has_time_zone: false,
        },
        DataType::Timestamp(unit, ref zone) => ChunkValues::Dates {
            counts: borrow_buffer(array),
            unit: unit.into(),
            has_time_zone: zone.is_some(),
        },
        DataType::Time32(unit) => {
            ChunkValues::Durations { counts: widen_buffer::<i32, _>(array), unit: unit.into() }
        }
        DataType::Time64(unit) | DataType::Duration(unit) => {
            ChunkValues::Durations { counts: borrow_buffer(array), unit: unit.into() }
        }
        ref other => {
            return Err(Error::Invalid(format!(
                "has the type {other}, but each value must be a number, string, date or duration"
            )));
        }
    })
}

/// The value buffer of a primitive array with native type `T`, without copying.
fn borrow_buffer<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn widen_buffer<T: ArrowNativeType, U: ArrowNativeType + From<T>>(
    array: &dyn Array,
) -> ScalarBuffer<U> {
    borrow_buffer::<T>(array).iter().map(|&number| number.into()).collect()
}

/// Converts a decimal array. Integer values stay exact; others are rounded to the nearest float64,
/// as Python's `float(Decimal)` does.
fn convert_decimals<T: ArrowNativeType + std::fmt::Display>(
    array: &dyn Array,
    scale: i8,
    to_i128: fn(T) -> Option<i128>,
) -> ChunkValues {
    const MAX_EXACT_INTEGER: u128 = 1 << f64::MANTISSA_DIGITS;
    let divisor = u32::try_from(scale).ok().and_then(|scale| 10i128.checked_pow(scale));
    let convert = |&unscaled: &T| match to_i128(unscaled).zip(divisor) {
        Some((unscaled, divisor))
            if unscaled.unsigned_abs().max(divisor as u128) <= MAX_EXACT_INTEGER =>
        {
            RawValue::Float(unscaled as i64 as f64 / divisor as i64 as f64)
        }
        Some((unscaled, divisor)) if unscaled % divisor == 0 => {
            RawValue::Integer(unscaled / divisor)
        }
        _ => RawValue::Float(
            format!("{unscaled}e{}", -i32::from(scale)).parse().expect("valid scientific notation"),
        ),
    };
    ChunkValues::Mixed(borrow_buffer::<T>(array).iter().map(convert).collect())
}

impl From<TimeUnit> for TemporalUnit {
    fn from(unit: TimeUnit) -> Self {
        match unit {
            TimeUnit::Second => Self::Second,
            TimeUnit::Millisecond => Self::Millisecond,
            TimeUnit::Microsecond => Self::Microsecond,
            TimeUnit::Nanosecond => Self::Nanosecond,
        }
    }
}
