//! Seeded random streams.
//!
//! Saved models regenerate their bags from a seed, so these sequences are part of the file format.
//! They use a fixed generator and no library distribution.

use rand_core::Rng as _;
use rand_pcg::Pcg64Mcg;

/// Identifies the use of a random stream. Different streams are independent.
#[derive(Clone, Copy)]
pub enum RngStream {
    Bag = 1,
    Features = 2,
    CategoryOrder = 3,
    OobRows = 4,
    Honesty = 16,
    Permutation = 32,
}

#[derive(Clone, Debug)]
pub struct Rng(Pcg64Mcg);

impl Rng {
    /// Creates the generator for one `stream` of one tree.
    pub fn new(seed: u64, stream: RngStream, tree_index: usize) -> Self {
        Self::from_seed(splitmix64(splitmix64(seed) ^ ((stream as u64) << 56) ^ tree_index as u64))
    }

    fn from_seed(seed: u64) -> Self {
        Self(Pcg64Mcg::new(u128::from(splitmix64(seed)) << 64 | u128::from(seed)))
    }

    /// An independent stream, for work that may move to another thread.
    pub fn spawn_child(&mut self) -> Self {
        Self::from_seed(self.0.next_u64())
    }

    /// A uniform draw from `0..bound`. The bias is under `bound / 2^64`.
    #[inline]
    pub fn next_below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// A uniform draw from `[0, 1)`.
    pub fn next_f64(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }
}

/// The SplitMix64 mixing function: similar inputs give uncorrelated outputs.
pub fn splitmix64(value: u64) -> u64 {
    let z = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}
