//! Integer sums over rows of a sorted subtree, packed so that one addition updates all of them.

use std::ops::{Add, Sub};

use super::MAX_SUBTREE_WEIGHT;

const _: () = assert!(MAX_SUBTREE_WEIGHT <= 1 << u16::BITS);

#[derive(Clone, Copy, Default)]
pub struct RowSums(u64);

impl RowSums {
    /// The sums of one row, given the index of its class in the subtree.
    #[inline(always)]
    pub fn from_row(count: u32, size: usize, class_index: u8) -> Self {
        let count = u64::from(count);
        Self(count | (size as u64) << 16 | (count * u64::from(class_index % 2)) << 32)
    }

    /// The sum of the bag counts.
    #[inline(always)]
    pub fn count(self) -> u32 {
        (self.0 as u16).into()
    }

    /// The number of the bag's rows, before identical rows were merged.
    #[inline(always)]
    pub fn size(self) -> usize {
        ((self.0 >> 16) as u16).into()
    }

    /// The sum of the bag counts of the rows with an odd class index.
    #[inline(always)]
    pub fn odd_class_count(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

impl Add for RowSums {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for RowSums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}
