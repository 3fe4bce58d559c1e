//! Integer encodings of the model file: varints, fixed-width `u64` and trimmed `u64`.

use crate::error::{Error, Result, ensure};

#[derive(Default)]
pub struct ByteWriter(pub Vec<u8>);

impl ByteWriter {
    /// Writes unsigned LEB128: 7 bits per byte, lowest first, with a continuation bit.
    #[inline]
    pub fn write_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    #[inline]
    pub fn write_u64(&mut self, value: u64) {
        self.0.extend(value.to_le_bytes());
    }

    /// Writes a length byte, then `value` without its low zero bytes, which shortens round floats.
    #[inline]
    pub fn write_trimmed_u64(&mut self, value: u64) {
        let zero_byte_count = value.trailing_zeros() / 8;
        self.0.push(8 - zero_byte_count as u8);
        self.write_u64(value.unbounded_shr(8 * zero_byte_count));
        self.0.truncate(self.0.len() - zero_byte_count as usize);
    }
}

/// A cursor over the unread bytes.
pub struct ByteReader<'a>(pub &'a [u8]);

#[cold]
fn build_malformed_error() -> Error {
    Error::Invalid("it has a truncated or out-of-range field".into())
}

impl<'a> ByteReader<'a> {
    #[inline]
    pub fn read_bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(build_malformed_error)
    }

    #[inline]
    pub fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(build_malformed_error)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn read_varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.read_array()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(build_malformed_error())
    }

    /// Reads an element count, which cannot exceed the number of remaining bytes.
    pub fn read_count(&mut self) -> Result<usize> {
        let count = self.read_varint()?;
        ensure!(
            count <= self.0.len() as u64,
            "it declares {count} elements, more than the remaining bytes"
        );
        Ok(count as usize)
    }

    #[inline]
    pub fn read_u64(&mut self) -> Result<u64> {
        self.read_array().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn read_trimmed_u64(&mut self) -> Result<u64> {
        let [len @ ..=8] = self.read_array()? else { return Err(build_malformed_error()) };
        let bytes = self.read_bytes(len.into())?;
        Ok(bytes.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56))
    }

    pub fn expect_end(self) -> Result<()> {
        ensure!(self.0.is_empty(), "it has {} unexpected trailing bytes", self.0.len());
        Ok(())
    }
}

/// Converts a decoded value to `u32`, or reports the file as malformed.
#[inline]
pub fn narrow_to_u32(value: u64) -> Result<u32> {
    value.try_into().map_err(|_| build_malformed_error())
}
