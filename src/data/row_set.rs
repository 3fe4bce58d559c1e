//! A bit set of row indices.

use std::ops::Range;

use crate::simd::iter_set_bits;

#[derive(Clone, Debug)]
pub struct RowSet(Vec<u64>);

impl RowSet {
    pub fn new(n_rows: usize) -> Self {
        Self(vec![0; n_rows.div_ceil(64)])
    }

    pub fn from_rows(n_rows: usize, rows: impl IntoIterator<Item = u32>) -> Self {
        let mut set = Self::new(n_rows);
        rows.into_iter().for_each(|row| set.insert(row as usize));
        set
    }

    /// The indices of the `items` that satisfy `predicate`.
    pub fn from_predicate<T>(items: &[T], predicate: impl Fn(&T) -> bool) -> Self {
        let pack_word = |items: &[T]| {
            items.iter().rfold(0, |bits, item| bits << 1 | u64::from(predicate(item)))
        };
        Self(items.chunks(64).map(pack_word).collect())
    }

    #[inline]
    pub fn insert(&mut self, row: usize) {
        self.0[row / 64] |= 1 << (row % 64);
    }

    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        self.0[row / 64] >> (row % 64) & 1 == 1
    }

    /// Returns the membership of `first_row` and of the later rows in its 64-row word, lowest first.
    #[inline]
    pub fn get_bits(&self, first_row: usize) -> u64 {
        self.0[first_row / 64] >> (first_row % 64)
    }

    /// Overwrites `offsets` with the members of `rows` that are not in the set, relative to
    /// `rows.start`.
    pub fn collect_complement(&self, rows: Range<usize>, offsets: &mut Vec<u32>) {
        offsets.clear();
        let words = self.0[..rows.end.div_ceil(64)].iter().enumerate().skip(rows.start / 64);
        for (word, &bits) in words {
            let absent_rows = iter_set_bits(!bits).map(|bit| word * 64 + bit);
            offsets.extend(
                absent_rows.filter(|row| rows.contains(row)).map(|row| (row - rows.start) as u32),
            );
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0
            .iter()
            .enumerate()
            .flat_map(|(word, &bits)| iter_set_bits(bits).map(move |bit| word * 64 + bit))
    }
}
