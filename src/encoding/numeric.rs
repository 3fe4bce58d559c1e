//! Numeric encoding. A single chunk of a dtype that the core supports is not copied.

use arrow_buffer::ScalarBuffer;

use super::raw_column::{ChunkValues, ColumnChunk, RawColumn};
use super::string_parsing::parse_decimal;
use super::value::RawValue;
use crate::error::Result;

/// A reference-counted buffer of one of the dtypes that the core supports.
#[derive(Clone, Debug, PartialEq)]
pub enum NumericBuffer {
    F32(ScalarBuffer<f32>),
    F64(ScalarBuffer<f64>),
    U8(ScalarBuffer<u8>),
    I32(ScalarBuffer<i32>),
    I64(ScalarBuffer<i64>),
    U64(ScalarBuffer<u64>),
}

impl NumericBuffer {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
            Self::U8(values) => values.len(),
            Self::I32(values) => values.len(),
            Self::I64(values) => values.len(),
            Self::U64(values) => values.len(),
        }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> RawValue<&str> {
        match self {
            Self::F32(values) => RawValue::from_f64(values[index].into()),
            Self::F64(values) => RawValue::from_f64(values[index]),
            Self::U8(values) => RawValue::Integer(values[index].into()),
            Self::I32(values) => RawValue::Integer(values[index].into()),
            Self::I64(values) => RawValue::Integer(values[index].into()),
            Self::U64(values) => RawValue::Integer(values[index].into()),
        }
    }
}

/// One encoded feature. A value is missing where it is NaN or `missing_mask` is set.
#[derive(Clone, Debug, PartialEq)]
pub struct EncodedFeature {
    pub values: NumericBuffer,
    pub missing_mask: Option<Vec<bool>>,
}

impl From<NumericBuffer> for EncodedFeature {
    fn from(values: NumericBuffer) -> Self {
        Self { values, missing_mask: None }
    }
}

impl EncodedFeature {
    /// Returns the value in `row` as float64, or `None` if the conversion would round it.
    pub fn get_exact_f64(&self, row: usize) -> Option<f64> {
        match self.values.get(row) {
            _ if self.missing_mask.as_ref().is_some_and(|missing_mask| missing_mask[row]) => {
                Some(f64::NAN)
            }
            RawValue::Float(number) => Some(number),
            RawValue::Integer(number) => is_exact_in_f64(number).then_some(number as f64),
            _ => Some(f64::NAN),
        }
    }
}

fn is_exact_in_f64(number: i128) -> bool {
    number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
}

/// As [`encode_numeric_column`], but strings are parsed.
pub fn encode_strings(column: &RawColumn) -> Result<EncodedFeature> {
    let values = column.map_values(|value| match value {
        RawValue::String(string) => parse_decimal(string)
            .map(RawValue::into_owned)
            .ok_or_else(|| value.build_type_error("numbers")),
        _ => Ok(value.into_owned()),
    })?;
    encode_numeric_column(&ColumnChunk::new(ChunkValues::Mixed(values), None)?.into())
}

/// Encodes a numeric column. Mixed values become float64, or 64-bit integers if float64 would round
/// them and all are integers.
pub fn encode_numeric_column(column: &RawColumn) -> Result<EncodedFeature> {
    // Chunks are concatenated, and nulls become a mask.
    let _reservation = column.reserve_per_row(if column.chunks.len() > 1 { 9 } else { 1 })?;
    if let Some(encoded) = concatenate_chunks(&column.chunks) {
        return Ok(encoded);
    }
    let mut is_rounded = false;
    let floats = column.map_values(|value| match value {
        RawValue::Missing => Ok(f64::NAN),
        RawValue::Float(number) => Ok(number),
        RawValue::Integer(number) if is_exact_in_f64(number) => Ok(number as i64 as f64),
        RawValue::Integer(number) => {
            is_rounded = true;
            Ok(number as f64)
        }
        other => Err(other.build_type_error("numbers")),
    })?;
    let collect_exact_integers = || {
        collect_integers(column)
            .map(NumericBuffer::I64)
            .or_else(|| collect_integers(column).map(NumericBuffer::U64))
    };
    Ok(match is_rounded.then(collect_exact_integers).flatten() {
        Some(values) => EncodedFeature {
            values,
            missing_mask: Some(floats.iter().map(|float| float.is_nan()).collect()),
        },
        None => NumericBuffer::F64(floats.into()).into(),
    })
}

/// Collects the values as integers, with 0 for missing; `None` if any does not fit in `T`.
fn collect_integers<T: TryFrom<i128>, C: FromIterator<T>>(column: &RawColumn) -> Option<C> {
    let to_integer = |value| match value {
        RawValue::Missing => Some(0),
        RawValue::Integer(number) => Some(number),
        RawValue::Float(number) => (number.fract() == 0.0).then_some(number as i128),
        _ => None,
    };
    column.iter().map(|value| to_integer(value)?.try_into().ok()).collect()
}

/// Concatenates `chunks` if all are numeric, of one dtype and not dictionary-encoded.
fn concatenate_chunks(chunks: &[ColumnChunk]) -> Option<EncodedFeature> {
    fn as_numeric_buffer(chunk: &ColumnChunk) -> Option<&NumericBuffer> {
        match chunk {
            ColumnChunk { values: ChunkValues::Numeric(values), dictionary_keys: None, .. } => {
                Some(values)
            }
            _ => None,
        }
    }
    let buffers: Vec<&NumericBuffer> =
        chunks.iter().map(as_numeric_buffer).collect::<Option<_>>()?;
    macro_rules! concatenate_buffers {
        ($($variant:ident),*) => {
            match buffers[..] {
                [] => return None,
                [only] => only.clone(),
                $([NumericBuffer::$variant(_), ..] => {
                    let slices = buffers.iter().map(|buffer| match buffer {
                        NumericBuffer::$variant(values) => Some(&values[..]),
                        _ => None,
                    });
                    NumericBuffer::$variant(slices.collect::<Option<Vec<_>>>()?.concat().into())
                })*
            }
        };
    }
    let values = concatenate_buffers!(F32, F64, U8, I32, I64, U64);
    let missing_mask = chunks.iter().any(|chunk| chunk.nulls.is_some()).then(|| {
        let mut missing_mask = vec![false; values.len()];
        let mut start = 0;
        for (chunk, buffer) in chunks.iter().zip(&buffers) {
            if let Some(nulls) = &chunk.nulls {
                (!nulls.inner()).set_indices().for_each(|row| missing_mask[start + row] = true);
            }
            start += buffer.len();
        }
        missing_mask
    });
    Some(EncodedFeature { values, missing_mask })
}
