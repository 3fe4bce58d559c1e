//! The inverse of the rank transform: a feature's sorted unique values.

use super::MISSING_RANK;
use crate::data::ordered_key::{KeyEncoding, OrderedKey, decode_float};
use crate::simd::prefetch;

/// A feature's unique values, indexed by rank. Index 0 is the missing value.
#[derive(Clone)]
pub enum UniqueValues {
    /// A categorical feature, whose ranks equal its keys.
    Categories,
    Keys(Vec<OrderedKey>),
    /// Values that are exact in float32, which halves the memory.
    Floats(Vec<f32>),
    /// The smallest and the largest training value of each bin.
    Bins(Vec<[OrderedKey; 2]>),
}

impl UniqueValues {
    /// Stores `keys`, which are indexed by rank, as float32 if that is lossless.
    pub(super) fn from_keys(encoding: KeyEncoding, keys: Vec<OrderedKey>) -> Self {
        let to_f32 = |key: OrderedKey| decode_float(key) as f32;
        match encoding == KeyEncoding::Float
            && keys.iter().all(|&key| encoding.encode_value(to_f32(key)) == key)
        {
            true => Self::Floats(keys.into_iter().map(to_f32).collect()),
            false => Self::Keys(keys),
        }
    }

    /// Returns the number of ranks, including that of missing values.
    pub fn count_ranks(&self, encoding: KeyEncoding) -> usize {
        match (self, encoding) {
            (Self::Keys(keys), _) => keys.len(),
            (Self::Floats(values), _) => values.len(),
            (Self::Bins(bins), _) => bins.len(),
            (Self::Categories, KeyEncoding::Categorical { n_categories }) => {
                n_categories as usize + 1
            }
            (Self::Categories, _) => unreachable!("only a categorical feature has categories"),
        }
    }

    /// Returns the two values whose midpoint separates rank `lower` from rank `upper`. For bins,
    /// they are on both sides of the bin edge that is nearest to the midpoint of the two bins.
    #[inline]
    pub fn find_keys_around_split(
        &self,
        encoding: KeyEncoding,
        lower: i32,
        upper: i32,
    ) -> (OrderedKey, OrderedKey) {
        let Self::Bins(bins) = self else { return (self.get_key(lower), self.get_key(upper)) };
        let bins = &bins[lower as usize..=upper as usize];
        let midpoint = encoding.compute_midpoint(bins[0][1], bins[bins.len() - 1][0]);
        let first_right = bins.partition_point(|&[_, max_key]| max_key <= midpoint);
        (bins[first_right - 1][1], bins[first_right][0])
    }

    /// Returns the last bin whose values are at most `threshold`; `None` if the feature has no bins.
    pub fn find_bin(&self, threshold: OrderedKey) -> Option<usize> {
        let Self::Bins(bins) = self else { return None };
        Some(bins[1..].partition_point(|&[_, max_key]| max_key <= threshold))
    }

    /// Keeps every `step`-th value; `None` unless there are more than `min_len` values.
    pub fn downsample(&self, step: usize, min_len: usize) -> Option<Self> {
        match self {
            Self::Keys(keys) if keys.len() > min_len => {
                Some(Self::Keys(keys.iter().copied().step_by(step).collect()))
            }
            Self::Floats(values) if values.len() > min_len => {
                Some(Self::Floats(values.iter().copied().step_by(step).collect()))
            }
            _ => None,
        }
    }

    /// Prefetches the value of `rank`, which may be out of range.
    #[inline(always)]
    pub fn prefetch_value(&self, rank: i32) {
        match self {
            Self::Keys(keys) => prefetch(keys.as_ptr().wrapping_add(rank as usize)),
            Self::Floats(values) => prefetch(values.as_ptr().wrapping_add(rank as usize)),
            Self::Categories | Self::Bins(_) => (),
        }
    }

    #[inline(always)]
    pub fn get_key(&self, rank: i32) -> OrderedKey {
        match self {
            Self::Categories => rank as OrderedKey,
            Self::Keys(keys) => keys[rank as usize],
            Self::Floats(values) => KeyEncoding::Float.encode_value(values[rank as usize]),
            Self::Bins(bins) => bins[rank as usize][1],
        }
    }

    /// Returns the float value or category key of `rank`; NaN if missing. Not valid for
    /// [`KeyEncoding::Integer`].
    #[inline(always)]
    pub fn get_value(&self, rank: i32) -> f64 {
        match self {
            Self::Categories if rank == MISSING_RANK => f64::NAN,
            Self::Categories => rank.into(),
            Self::Keys(keys) => decode_float(keys[rank as usize]),
            Self::Floats(values) => values[rank as usize].into(),
            Self::Bins(bins) => decode_float(bins[rank as usize][1]),
        }
    }

    /// The ascending non-missing keys if two of them may round to the same float32; otherwise
    /// empty.
    pub fn high_precision_keys(&self) -> &[OrderedKey] {
        if let Self::Keys(keys) = self { &keys[1..] } else { &[] }
    }
}
