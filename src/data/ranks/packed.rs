//! Bit-packing of the ranks of all features into 32-bit words.
//!
//! Most features need few bits, so partitioning one word at a split moves several features at once.

use fearless_simd::{Simd, i32x16};

use crate::error::Result;
use crate::executor::Executor;

/// One feature's ranks before packing, in the narrowest integer type that fits them.
pub struct FeatureRanks {
    storage: RankStorage,
    bit_width: u32,
}

enum RankStorage {
    U8(Vec<u8>),
    U16(Vec<u16>),
    I32(Vec<i32>),
}

impl FeatureRanks {
    pub fn new(ranks: impl Iterator<Item = u32>, max_rank: u32) -> Self {
        let bit_width = max_rank.max(1).ilog2() + 1;
        let storage = match bit_width {
            ..=8 => RankStorage::U8(ranks.map(|rank| rank as u8).collect()),
            9..=16 => RankStorage::U16(ranks.map(|rank| rank as u16).collect()),
            _ => RankStorage::I32(ranks.map(|rank| rank as i32).collect()),
        };
        Self { storage, bit_width }
    }

    pub fn from_bytes(ranks: Vec<u8>) -> Self {
        Self { storage: RankStorage::U8(ranks), bit_width: u8::BITS }
    }

    /// A placeholder for a feature stored in `SparseRanks` or `ByteRanks`. Its bit field reads as zero.
    pub fn empty() -> Self {
        Self { storage: RankStorage::U8(Vec::new()), bit_width: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.bit_width == 0
    }

    /// Calls `visit` with each row and its rank.
    pub fn for_each_rank(&self, mut visit: impl FnMut(usize, usize)) {
        match &self.storage {
            RankStorage::U8(ranks) => {
                (0..).zip(ranks).for_each(|(row, &rank)| visit(row, rank.into()))
            }
            RankStorage::U16(ranks) => {
                (0..).zip(ranks).for_each(|(row, &rank)| visit(row, rank.into()))
            }
            RankStorage::I32(ranks) => {
                (0..).zip(ranks).for_each(|(row, &rank)| visit(row, rank as usize))
            }
        }
    }

    /// Replaces each rank with its entry in the ascending `table`.
    pub fn map_ranks(&self, table: &[u32]) -> Self {
        let max_rank = table[table.len() - 1];
        match &self.storage {
            RankStorage::U8(ranks) => {
                Self::new(ranks.iter().map(|&rank| table[rank as usize]), max_rank)
            }
            RankStorage::U16(ranks) => {
                Self::new(ranks.iter().map(|&rank| table[rank as usize]), max_rank)
            }
            RankStorage::I32(ranks) => {
                Self::new(ranks.iter().map(|&rank| table[rank as usize]), max_rank)
            }
        }
    }

    /// Removes and returns the ranks if they fit in bytes.
    pub fn take_bytes(&mut self) -> Option<Vec<u8>> {
        let RankStorage::U8(ranks) = &mut self.storage else { return None };
        (std::mem::take(&mut self.bit_width) > 0).then(|| std::mem::take(ranks))
    }

    /// Writes the ranks into `words` at bit `shift`, allocating `words` for its first feature.
    fn pack_into(self, words: &mut Vec<i32>, shift: u32) {
        fn pack_ranks<T: Copy + Into<i32>>(ranks: &[T], words: &mut Vec<i32>, shift: u32) {
            words.resize(ranks.len(), 0);
            words.iter_mut().zip(ranks).for_each(|(word, &rank)| *word |= rank.into() << shift);
        }
        match self.storage {
            RankStorage::I32(ranks) if shift == 0 => *words = ranks,
            RankStorage::I32(ranks) => pack_ranks(&ranks, words, shift),
            RankStorage::U16(ranks) => pack_ranks(&ranks, words, shift),
            RankStorage::U8(ranks) => pack_ranks(&ranks, words, shift),
        }
    }
}

/// The bit field that stores one feature's rank.
#[derive(Clone, Copy, Debug, Default)]
pub struct RankField {
    pub word_index: u32,
    pub shift: u32,
    pub mask: i32,
}

impl RankField {
    #[inline(always)]
    pub fn extract_rank(self, word: i32) -> i32 {
        word >> self.shift & self.mask
    }

    #[inline(always)]
    pub fn extract_ranks<S: Simd>(self, words: i32x16<S>) -> i32x16<S> {
        (words >> self.shift) & self.mask
    }
}

pub struct PackedRanks {
    /// Indexed by feature.
    pub fields: Vec<RankField>,
    /// Indexed by word, then by row.
    pub words: Vec<Vec<i32>>,
    /// The bit fields in each word.
    pub fields_by_word: Vec<Vec<RankField>>,
    /// The number of bits in the widest field.
    pub max_bit_width: u32,
}

impl PackedRanks {
    pub(super) fn new(
        features: Vec<FeatureRanks>,
        n_rows: usize,
        executor: &Executor,
    ) -> Result<Self> {
        let mut fields = vec![RankField::default(); features.len()];
        let mut unpacked: Vec<_> =
            features.into_iter().enumerate().filter(|(_, ranks)| ranks.bit_width > 0).collect();
        unpacked.sort_by_key(|(_, ranks)| ranks.bit_width);
        let mut unpacked = std::collections::VecDeque::from(unpacked);
        let mut words = Vec::new();
        while !unpacked.is_empty() {
            // Greedy bin packing: take the widest remaining feature if it fits, else the narrowest.
            let (mut word_features, mut shift) = (Vec::new(), 0);
            loop {
                let fits = |candidate: Option<&(usize, FeatureRanks)>| {
                    candidate.is_some_and(|(_, ranks)| shift + ranks.bit_width <= i32::BITS)
                };
                let next = match (fits(unpacked.back()), fits(unpacked.front())) {
                    (true, _) => unpacked.pop_back(),
                    (_, true) => unpacked.pop_front(),
                    _ => None,
                };
                let Some((feature, ranks)) = next else { break };
                let bit_width = ranks.bit_width;
                fields[feature] = RankField {
                    word_index: words.len() as u32,
                    shift,
                    mask: i32::MAX >> (31 - bit_width),
                };
                word_features.push((ranks, shift));
                shift += bit_width;
            }
            words.push(word_features);
        }
        let words = executor.map_parallel(
            words,
            n_rows * fields.len() / 4,
            || (),
            |(), word_features| {
                let mut words = Vec::new();
                word_features
                    .into_iter()
                    .for_each(|(ranks, shift)| ranks.pack_into(&mut words, shift));
                Ok(words)
            },
        )?;
        let mut fields_by_word = vec![Vec::new(); words.len()];
        fields
            .iter()
            .filter(|field| field.mask != 0)
            .for_each(|&field| fields_by_word[field.word_index as usize].push(field));
        let max_bit_width = fields.iter().map(|field| field.mask.count_ones()).max().unwrap_or(0);
        Ok(Self { fields, words, fields_by_word, max_bit_width })
    }

    /// Gathers word `word_index` of each of `rows` into `out`.
    #[inline(always)]
    pub fn gather_words(&self, word_index: u32, rows: &[i32], out: &mut [i32]) {
        let words = &self.words[word_index as usize][..];
        out.iter_mut().zip(rows).for_each(|(out, &row)| *out = words[row as u32 as usize]);
    }
}
