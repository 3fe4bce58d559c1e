//! The contributions of a leaf with at most [`LANES`] slots, for every *pattern*: a bit mask of the
//! slots that a row fails.
//!
//! Let `K(A)` be the sum of the gain weights over the background rows that are compatible with the
//! pattern `A`, and `L(A)` that of the loss weights. The gain weight at `(a - 1, b)` is the sum of
//! both weights at `(a, b)`. So every slot `g`, failed or not, gets `K(A) - (K + L)(A ∪ {g})`.

use std::sync::LazyLock;

use fearless_simd::{Simd, f32x8, f64x8, i32x8, prelude::*};

use super::weights::{INDICATORS_BY_PATTERN, ShapleyWeights};
use crate::inspection::shap::{LANES, Lanes};

const PATTERN_COUNT: usize = 1 << LANES;
const COUNTS_PER_WORD: usize = 4;

/// For each `b`, the weights of `K` and of `K + L` by pattern.
static PATTERN_WEIGHTS: LazyLock<[[[f32; PATTERN_COUNT]; 2]; LANES + 1]> = LazyLock::new(|| {
    let weights = ShapleyWeights::new(LANES).expect("the table is small");
    // For `b = 0`, the gain weight is defined by its recurrence.
    let get_gain = |a: usize, b: usize| match b {
        0 => -(1..=a).map(|count| weights.get_row(count)[0][1]).sum::<f64>(),
        _ => weights.get_row(a)[b][0],
    };
    std::array::from_fn(|b| {
        [0, 1].map(|shift| {
            std::array::from_fn(|pattern| {
                get_gain((pattern.count_ones() as usize).saturating_sub(shift), b) as f32
            })
        })
    })
});

/// Scratch buffers. All sums are integers that are exact in `f32`.
#[repr(C, align(64))]
pub struct LeafTable {
    /// For each pattern, one byte per `b` from 1 to [`LANES`]: the number of compatible rows.
    packed_counts: [u64; PATTERN_COUNT],
    /// `K` and `K + L`.
    weight_sums: [[f32; PATTERN_COUNT]; 2],
    contributions: [Lanes; PATTERN_COUNT],
}

impl Default for LeafTable {
    fn default() -> Self {
        Self {
            packed_counts: [0; _],
            weight_sums: [[0.0; _]; _],
            contributions: [Lanes::default(); _],
        }
    }
}

/// For each pattern, the value that counts one background row in `LeafTable::packed_counts`.
static COUNT_INCREMENTS: [u64; PATTERN_COUNT] = {
    let (mut table, mut pattern) = ([0; PATTERN_COUNT], 1usize);
    while pattern < PATTERN_COUNT {
        table[pattern] = 1 << (u8::BITS * (pattern.count_ones() - 1));
        pattern += 1;
    }
    table
};

impl LeafTable {
    /// Returns the contributions by pattern. There must be fewer than 256 `background_patterns`.
    #[inline(always)]
    pub fn compute_contributions<S: Simd>(
        &mut self,
        simd: S,
        background_patterns: &[u8],
        slot_count: usize,
        value: f64,
    ) -> &[Lanes; PATTERN_COUNT] {
        let full_pattern = u8::MAX >> (LANES - slot_count);
        let len = (usize::from(full_pattern) + 1).max(LANES);
        self.packed_counts[..len].fill(0);
        // Loading several patterns at once lets the stores' addresses be computed in parallel.
        let mut count_pattern = |pattern: u8| {
            self.packed_counts[usize::from(pattern ^ full_pattern)] +=
                COUNT_INCREMENTS[usize::from(pattern)];
        };
        let (chunks, remainder) = background_patterns.as_chunks::<8>();
        chunks.iter().for_each(|&chunk| chunk.into_iter().for_each(&mut count_pattern));
        remainder.iter().copied().for_each(count_pattern);
        let counts = self.packed_counts[..len].as_chunks_mut().0;
        sum_over_supersets(counts);

        // A background row that fails no slot is compatible with every pattern.
        let passing_count = background_patterns.iter().map(|&p| u8::from(p == 0)).sum::<u8>();
        let weights = &*PATTERN_WEIGHTS;
        for (counts, start) in counts.iter().zip((0..PATTERN_COUNT).step_by(LANES)) {
            let load = |weights: &[f32]| f32x8::from_slice(simd, &weights[start..][..LANES]);
            let passing_count = f32::from(passing_count);
            let mut sums =
                [load(&weights[0][0]) * passing_count, load(&weights[0][1]) * passing_count];
            let mut words = i32x8::from_slice(simd, &counts.map(|word| word as i32));
            for (index, weights) in weights[1..=slot_count].iter().enumerate() {
                if index == COUNTS_PER_WORD {
                    words = i32x8::from_slice(simd, &counts.map(|word| (word >> 32) as i32));
                }
                let count: f32x8<S> = (words & 0xFF).to_float();
                sums = [sums[0] + count * load(&weights[0]), sums[1] + count * load(&weights[1])];
                words >>= u8::BITS;
            }
            sums[0].store_slice(&mut self.weight_sums[0][start..][..LANES]);
            sums[1].store_slice(&mut self.weight_sums[1][start..][..LANES]);
        }

        let scales = INDICATORS_BY_PATTERN[usize::from(full_pattern)].load(simd) * value;
        let [gains, totals] = &self.weight_sums;
        for pattern in 0..usize::from(full_pattern) + 1 {
            let differences: [f64; LANES] =
                std::array::from_fn(|slot| f64::from(gains[pattern] - totals[pattern | 1 << slot]));
            self.contributions[pattern].store(f64x8::from_slice(simd, &differences) * scales);
        }
        &self.contributions
    }
}

/// Replaces the count of each pattern with the sum over the patterns that contain it.
#[inline(always)]
fn sum_over_supersets(chunks: &mut [[u64; LANES]]) {
    for chunk in chunks.iter_mut() {
        for bit in [1, 2, 4] {
            *chunk =
                std::array::from_fn(|i| chunk[i] + if i & bit == 0 { chunk[i | bit] } else { 0 });
        }
    }
    for bit in (0..chunks.len().ilog2()).map(|shift| 1 << shift) {
        for index in 0..chunks.len() / 2 {
            let low = index + (index & !(bit - 1));
            chunks[low] = std::array::from_fn(|i| chunks[low][i] + chunks[low + bit][i]);
        }
    }
}
