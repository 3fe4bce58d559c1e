//! Zero-copy access to Arrow's three string layouts, with validation and cache tags.

use arrow_array::{Array, GenericStringArray, LargeStringArray, OffsetSizeTrait};
use arrow_array::{StringArray, StringViewArray};
use arrow_buffer::NullBuffer;

use super::code_cache::CodeCache;
use crate::error::{Result, ensure};

/// A string of up to 15 bytes fits in a [`CodeCache`] tag, with its length in the 16th byte.
const MAX_TAGGED_LEN: usize = 15;
/// A string view stores up to 12 bytes inline, after a 4-byte length.
const MAX_INLINE_LEN: usize = 12;

/// Indexed by string length: the mask of the tag's string bytes, and the tag's length bits.
const TAG_BITS: [(u128, u128); MAX_TAGGED_LEN + 2] = {
    let mut bits = [(0, CodeCache::UNTAGGED); MAX_TAGGED_LEN + 2];
    let mut length = 0;
    while length <= MAX_TAGGED_LEN {
        bits[length] = ((1 << (8 * length)) - 1, (length as u128 | 0x40) << 120);
        length += 1;
    }
    bits
};

#[derive(Clone, Debug)]
pub enum ArrowStrings {
    Utf8(StringArray),
    LargeUtf8(LargeStringArray),
    Utf8View(StringViewArray),
}

impl ArrowStrings {
    /// Checks that each non-null string is in bounds and is UTF-8, as [`Self::get`] assumes.
    ///
    /// Arrow's `validate_full` would read the whole buffer for each slice of it, and reject
    /// arbitrary bytes under nulls, which the format allows.
    pub(super) fn validate(self) -> Result<Self> {
        let is_valid = match &self {
            Self::Utf8(array) => has_valid_strings(array),
            Self::LargeUtf8(array) => has_valid_strings(array),
            Self::Utf8View(array) => has_valid_views(array),
        };
        ensure!(is_valid, "holds a string that is not valid UTF-8, or lies outside its buffer");
        Ok(self)
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Utf8(array) => array.len(),
            Self::LargeUtf8(array) => array.len(),
            Self::Utf8View(array) => array.len(),
        }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> &str {
        match self {
            Self::Utf8(array) => array.value(index),
            Self::LargeUtf8(array) => array.value(index),
            Self::Utf8View(array) => array.value(index),
        }
    }

    pub(super) fn write_codes(
        &self,
        nulls: Option<&NullBuffer>,
        cache: &mut CodeCache,
        compute_code: &mut dyn FnMut(usize) -> Result<i32>,
        out: &mut [i32],
    ) -> Result<()> {
        match self {
            Self::Utf8(array) => cache.write_codes(iter_tags(array), nulls, compute_code, out),
            Self::LargeUtf8(array) => cache.write_codes(iter_tags(array), nulls, compute_code, out),
            Self::Utf8View(array) => {
                let tags = array.views().iter().map(|&view| match view as u32 as usize {
                    length @ ..=MAX_INLINE_LEN => build_tag(view >> 32, length),
                    _ => CodeCache::UNTAGGED,
                });
                cache.write_codes(tags, nulls, compute_code, out)
            }
        }
    }
}

fn is_utf8(bytes: Option<&[u8]>) -> bool {
    bytes.is_some_and(|bytes| bytes.is_ascii() || str::from_utf8(bytes).is_ok())
}

fn has_valid_strings<O: OffsetSizeTrait>(array: &GenericStringArray<O>) -> bool {
    let (offsets, buffer) = (array.value_offsets(), array.value_data());
    let get_bytes =
        |start: usize, end: usize| buffer.get(offsets[start].as_usize()..offsets[end].as_usize());
    let Some(bytes) = get_bytes(0, array.len()).filter(|_| offsets.is_sorted()) else {
        return false;
    };
    let first_offset = offsets[0].as_usize();
    let has_valid_boundaries = |joined: &str| {
        offsets.iter().all(|offset| joined.is_char_boundary(offset.as_usize() - first_offset))
    };
    bytes.is_ascii()
        || str::from_utf8(bytes).is_ok_and(has_valid_boundaries)
        || (0..array.len()).all(|row| array.is_null(row) || is_utf8(get_bytes(row, row + 1)))
}

fn has_valid_views(array: &StringViewArray) -> bool {
    const NON_ASCII_BITS: u128 = u128::from_le_bytes([0x80; 16]) << 32;
    /// Above this buffer size per row (a slice of a larger array), validate each string separately.
    const MAX_SCANNED_BYTES_PER_ROW: usize = 256;
    let buffers = array.data_buffers();
    let buffer_bytes: usize = buffers.iter().map(|buffer| buffer.len()).sum();
    let has_ascii_buffers = buffer_bytes <= MAX_SCANNED_BYTES_PER_ROW * array.len()
        && buffers.iter().all(|buffer| buffer.is_ascii());
    for (row, &view) in array.views().iter().enumerate() {
        let length = view as u32 as usize;
        let is_valid = if length <= MAX_INLINE_LEN {
            view & NON_ASCII_BITS == 0 || is_utf8(Some(&view.to_le_bytes()[4..4 + length]))
        } else {
            let (buffer_index, start) = ((view >> 64) as u32 as usize, (view >> 96) as usize);
            let bytes =
                buffers.get(buffer_index).and_then(|buffer| buffer.get(start..)?.get(..length));
            (has_ascii_buffers && bytes.is_some()) || is_utf8(bytes)
        };
        if !(is_valid || array.is_null(row)) {
            return false;
        }
    }
    true
}

#[inline(always)]
fn build_tag(prefix: u128, length: usize) -> u128 {
    let (string_mask, length_bits) = TAG_BITS[length.min(MAX_TAGGED_LEN + 1)];
    prefix & string_mask | length_bits
}

#[inline(always)]
fn iter_tags<O: OffsetSizeTrait>(array: &GenericStringArray<O>) -> impl Iterator<Item = u128> {
    let bytes = array.value_data();
    array.value_offsets().windows(2).map(move |bounds| {
        let (start, end) = (bounds[0].as_usize(), bounds[1].as_usize());
        match bytes.get(start..).and_then(<[u8]>::first_chunk) {
            Some(&prefix) => build_tag(u128::from_le_bytes(prefix), end - start),
            None => CodeCache::UNTAGGED,
        }
    })
}
