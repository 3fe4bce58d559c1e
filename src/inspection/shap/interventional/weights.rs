//! The Shapley weights of a row that fails `a` groups against a background row that fails `b`.

use crate::error::Result;
use crate::inspection::shap::{LANES, Lanes};
use crate::memory::try_allocate;

/// The least common multiple of 1 to [`LANES`]. It makes the weights integers if `a + b ≤ LANES`.
pub const WEIGHT_SCALE: f64 = 840.0;

/// For each bit mask of [`LANES`] slots, 1 in the lanes of its set bits and otherwise 0.
pub static INDICATORS_BY_PATTERN: [Lanes; 1 << LANES] = {
    let (mut table, mut index) = ([Lanes([0.0; LANES]); 1 << LANES], 0);
    while index < LANES << LANES {
        table[index / LANES].0[index % LANES] = ((index / LANES) >> (index % LANES) & 1) as f64;
        index += 1;
    }
    table
};

/// The scaled weights of the gain and of the loss.
pub struct ShapleyWeights {
    weights: Vec<[f64; 2]>,
    stride: usize,
}

impl ShapleyWeights {
    pub fn new(max_slot_count: usize) -> Result<Self> {
        let stride = max_slot_count + 1;
        let mut weights = try_allocate::<[f64; 2]>(stride, stride)?;
        for (a, row) in weights.chunks_mut(stride).enumerate() {
            let mut inverse_binomial = WEIGHT_SCALE;
            for (b, pair) in row.iter_mut().enumerate() {
                if b > 0 {
                    inverse_binomial *= b as f64 / (a + b) as f64;
                }
                *pair = [b, a].map(|count| match count {
                    0 => 0.0,
                    _ if a + b <= LANES => (inverse_binomial / count as f64).round(),
                    _ => inverse_binomial / count as f64,
                });
            }
        }
        Ok(Self { weights, stride })
    }

    /// Returns the weights for each `b`.
    #[inline(always)]
    pub fn get_row(&self, a: usize) -> &[[f64; 2]] {
        &self.weights[a * self.stride..][..self.stride]
    }
}
