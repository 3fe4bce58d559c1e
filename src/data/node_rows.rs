//! The in-bag rows of one tree node, in a structure-of-arrays layout for SIMD.

use fearless_simd::{Simd, prelude::*};

use super::ranks::PackedRanks;
use crate::simd::{AlignedBuffer, LANES, SimdLevel, pad_to_lanes, vectorized};

const ROW_ARRAY: usize = 0;
const COUNT_ARRAY: usize = 1;
const FIRST_RANK_ARRAY: usize = 2;

/// Up to this many classes, one SIMD compress pass per class is faster than a counting sort, whose
/// writes each depend on the previous row of the same class.
const MAX_CLASSES_FOR_COMPRESS: usize = 8;

/// A contiguous run of a node's rows with one class. It starts at the `end` of the previous run.
#[derive(Clone, Copy, Debug)]
pub struct ClassRun {
    pub class: u32,
    pub end: u32,
}

/// Parallel arrays of row indices, bag counts and, after [`Self::cache_ranks`], packed rank words.
/// Each array is padded to a multiple of the SIMD width with arbitrary values.
///
/// For a classifier the rows are grouped by class, and partitioning preserves the grouping.
#[derive(Debug, Default)]
pub struct NodeRows {
    arrays: AlignedBuffer<i32>,
    stride: usize,
    len: usize,
    n_cached_words: usize,
    /// Whether there is only the array of rows.
    omits_counts: bool,
    pub class_runs: Vec<ClassRun>,
}

impl NodeRows {
    /// This many words can be read from the start of any cached array, so a one-byte index needs no
    /// bounds check.
    pub const CACHED_WORD_PADDING: usize = 256;

    /// Resets to a root node with `rows` and their bag `counts`. For a classifier, `classes` has
    /// the labels of all training rows and the number of classes. Otherwise `counts` may be empty.
    pub fn reset_to_root(
        &mut self,
        simd_level: SimdLevel,
        rows: &[u32],
        counts: &[u32],
        classes: Option<(&[u32], usize)>,
    ) {
        self.omits_counts = counts.is_empty() && !rows.is_empty();
        // Leave capacity for one full vector store past the last row.
        self.resize_arrays(rows.len(), pad_to_lanes(rows.len()) + LANES, 0);
        self.class_runs.clear();
        let (row_array, count_array) = self.arrays.split_at_mut(self.stride);
        let Some((labels, n_classes)) = classes else {
            row_array.iter_mut().zip(rows).for_each(|(out, &row)| *out = row as i32);
            return count_array
                .iter_mut()
                .zip(counts)
                .for_each(|(out, &count)| *out = count as i32);
        };
        if n_classes <= MAX_CLASSES_FOR_COMPRESS {
            let labels: Vec<u32> = rows.iter().map(|&row| labels[row as usize]).collect();
            let mut end = 0;
            for class in 0..n_classes as u32 {
                let out = [&mut row_array[end..], &mut count_array[end..]];
                let class_size = vectorized!(simd_level, simd => copy_class_rows(simd, (&labels, class), [rows, counts], out));
                end += class_size;
                self.class_runs
                    .extend((class_size > 0).then_some(ClassRun { class, end: end as u32 }));
            }
            return;
        }
        let mut next_positions = vec![0u32; n_classes];
        rows.iter().for_each(|&row| next_positions[labels[row as usize] as usize] += 1);
        let mut end = 0;
        for (class, class_size) in
            next_positions.iter_mut().enumerate().filter(|(_, class_size)| **class_size > 0)
        {
            end += std::mem::replace(class_size, end);
            self.class_runs.push(ClassRun { class: class as u32, end });
        }
        for (source_index, &row) in rows.iter().enumerate() {
            let position = &mut next_positions[labels[row as usize] as usize];
            (row_array[*position as usize], count_array[*position as usize]) =
                (row as i32, counts[source_index] as i32);
            *position += 1;
        }
    }

    /// Resets to the rows of `source` at the ascending `positions`, without cached ranks.
    pub fn select_rows(&mut self, source: &Self, positions: impl Iterator<Item = usize> + Clone) {
        let len = positions.clone().count();
        self.resize_arrays(len, pad_to_lanes(len), 0);
        self.class_runs.clear();
        let mut source_runs = &source.class_runs[..];
        for (position, source_position) in positions.enumerate() {
            self.arrays[position] = source.arrays[source_position];
            self.arrays[self.stride + position] = source.arrays[source.stride + source_position];
            source_runs = &source_runs
                [source_runs.partition_point(|run| run.end as usize <= source_position)..];
            let Some(&ClassRun { class, .. }) = source_runs.first() else { continue };
            self.class_runs.pop_if(|run| run.class == class);
            self.class_runs.push(ClassRun { class, end: position as u32 + 1 });
        }
    }

    /// Ensures capacity for `len` rows in arrays `stride` apart. Existing contents are not moved.
    #[inline(always)]
    fn resize_arrays(&mut self, len: usize, stride: usize, n_cached_words: usize) {
        (self.len, self.stride, self.n_cached_words) = (len, stride, n_cached_words);
        self.arrays.ensure_len(self.count_arrays() * stride + Self::CACHED_WORD_PADDING);
    }

    #[inline(always)]
    fn count_arrays(&self) -> usize {
        FIRST_RANK_ARRAY + self.n_cached_words - usize::from(self.omits_counts)
    }

    /// Gathers every packed rank word of the node's rows, so that later reads are contiguous.
    pub fn cache_ranks(&mut self, ranks: &PackedRanks) {
        let (len, stride) = (self.len, pad_to_lanes(self.len));
        self.arrays.copy_within(self.stride..self.stride + len, stride);
        self.resize_arrays(len, stride, ranks.words.len());
        let (rows, words) = self.arrays.split_at_mut(FIRST_RANK_ARRAY * stride);
        for (word, out) in (0..ranks.words.len() as u32).zip(words.chunks_mut(stride)) {
            ranks.gather_words(word, &rows[..len], out);
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = len;
    }

    #[inline(always)]
    pub fn has_cached_ranks(&self) -> bool {
        self.n_cached_words > 0
    }

    /// Row indices, without padding.
    #[inline(always)]
    pub fn rows(&self) -> &[i32] {
        &self.arrays[..self.len]
    }

    #[inline(always)]
    pub fn padded_rows(&self) -> &[i32] {
        self.get_array(ROW_ARRAY)
    }

    #[inline(always)]
    pub fn counts(&self) -> &[i32] {
        self.get_array(COUNT_ARRAY)
    }

    #[inline(always)]
    pub fn cached_words(&self, word: u32) -> &[i32] {
        self.get_array(FIRST_RANK_ARRAY + word as usize)
    }

    /// The arrays of all cached rank words, and their stride.
    #[inline(always)]
    pub fn all_cached_words(&self) -> (&[i32], usize) {
        (&self.arrays[FIRST_RANK_ARRAY * self.stride..], self.stride)
    }

    /// The array of one cached rank word, without padding.
    pub fn cached_words_mut(&mut self, word: u32) -> &mut [i32] {
        &mut self.arrays[(FIRST_RANK_ARRAY + word as usize) * self.stride..][..self.len]
    }

    #[inline(always)]
    fn get_array(&self, array_index: usize) -> &[i32] {
        &self.arrays[array_index * self.stride..][..pad_to_lanes(self.len)]
    }

    /// Resizes `other` for `len` of these rows, and returns the storage and stride of both nodes. A
    /// full vector may be stored past the last row that is added.
    #[inline(always)]
    pub fn prepare_partition<'a>(
        &'a mut self,
        other: &'a mut Self,
        len: usize,
    ) -> [(&'a mut [i32], usize); 2] {
        other.omits_counts = self.omits_counts;
        other.resize_arrays(
            len,
            pad_to_lanes(self.len).min(pad_to_lanes(len) + LANES),
            self.n_cached_words,
        );
        [self, other].map(|rows| {
            let len = rows.count_arrays() * rows.stride;
            (&mut rows.arrays[..len], rows.stride)
        })
    }

    /// Iterates over the index range of each class run.
    #[inline(always)]
    pub fn iter_class_ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let mut start = 0;
        self.class_runs
            .iter()
            .map(move |run| std::mem::replace(&mut start, run.end as usize)..run.end as usize)
    }
}

/// Copies the elements of both `arrays` whose label is `class` to `out`, and returns their count.
#[inline(always)]
fn copy_class_rows<S: Simd>(
    simd: S,
    (labels, class): (&[u32], u32),
    arrays: [&[u32]; 2],
    mut out: [&mut [i32]; 2],
) -> usize {
    let (width, mut n_copied) = (S::u32s::LEN, 0);
    let vectorized_len = labels.len() / width * width;
    for start in (0..vectorized_len).step_by(width) {
        let is_in_class = S::u32s::from_slice(simd, &labels[start..][..width]).simd_eq(class);
        for (array, out) in arrays.iter().zip(&mut out) {
            let items = S::u32s::from_slice(simd, &array[start..][..width]).compress(is_in_class);
            items.bitcast::<S::i32s>().store_slice(&mut out[n_copied..][..width]);
        }
        n_copied += is_in_class.to_bitmask().count_ones() as usize;
    }
    for source_index in
        (vectorized_len..labels.len()).filter(|&source_index| labels[source_index] == class)
    {
        arrays
            .iter()
            .zip(&mut out)
            .for_each(|(array, out)| out[n_copied] = array[source_index] as i32);
        n_copied += 1;
    }
    n_copied
}
