//! Growable scratch buffers for kernels.

/// A scratch buffer aligned to a cache line, so that vector loads never span two lines.
#[derive(Debug, Default)]
pub struct AlignedBuffer<T> {
    values: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> AlignedBuffer<T> {
    /// Returns the first `len` values, growing the buffer if needed. Existing contents are kept.
    #[inline(always)]
    pub fn ensure_len(&mut self, len: usize) -> &mut [T] {
        if self.values.len() < self.start + len {
            self.reallocate(len);
        }
        &mut self.values[self.start..][..len]
    }

    #[cold]
    fn reallocate(&mut self, len: usize) {
        const CACHE_LINE: usize = 64;
        let padding = CACHE_LINE / size_of::<T>();
        let mut values = vec![T::default(); len + len / 4 + padding];
        let start = values.as_ptr().align_offset(CACHE_LINE).min(padding);
        values[start..][..self.len()].copy_from_slice(self);
        *self = Self { values, start };
    }
}

impl<T> std::ops::Deref for AlignedBuffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.values[self.start..]
    }
}

impl<T> std::ops::DerefMut for AlignedBuffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[self.start..]
    }
}

/// As [`AlignedBuffer::ensure_len`], for values that need no particular alignment.
#[inline(always)]
pub fn ensure_len<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        buffer.resize(len, T::default());
    }
    &mut buffer[..len]
}
