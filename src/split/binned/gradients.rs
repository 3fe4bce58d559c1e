//! The targets and weights of a boosted tree, read one block of a node's rows at a time.

use crate::simd::{SimdLevel, vectorized};

/// The rows whose gradients are gathered at a time.
pub const BLOCK_ROWS: usize = 512;
/// Fixed, so that floating-point sums do not depend on the SIMD level.
const SUM_LANES: usize = 16;
static UNIT_WEIGHTS: [f64; BLOCK_ROWS] = [1.0; BLOCK_ROWS];

/// The training rows of a tree. A row's Hessian is its weight, and its gradient is its weight times
/// its target, in the tree's scaled units.
#[derive(Clone, Copy)]
pub struct RowGradients<'a> {
    pub targets: &'a [f64],
    pub target_factor: f64,
    /// `None` if every weight is 1.
    pub weights: Option<&'a [f64]>,
    pub simd_level: SimdLevel,
}

impl RowGradients<'_> {
    /// Calls `visit` with the targets and the weights, if any, of at most [`BLOCK_ROWS`] ascending
    /// `rows`.
    #[inline(always)]
    pub fn visit_block(
        &self,
        rows: &[i32],
        buffers: &mut GatherBuffers,
        visit: impl FnOnce(&[f64], &[f64]),
    ) {
        let [target_buffer, weight_buffer] = &mut *buffers.0;
        let targets = gather_values(self.targets, rows, target_buffer);
        visit(
            targets,
            self.weights.map_or(&[], |weights| gather_values(weights, rows, weight_buffer)),
        );
    }

    /// Returns the weighted moments of the scaled targets of `rows`.
    pub fn compute_moments(&self, rows: &[i32], buffers: &mut GatherBuffers) -> TargetMoments {
        // Centering on one of the targets makes the mean of a constant exact. A row of tiny weight
        // may have a huge Newton step, though, which would cancel the other targets.
        let (factor, mut sums) = (self.target_factor, [0.0; 3]);
        let center = self.targets[rows[0] as usize] * factor;
        let is_constant = || rows.iter().all(|&row| self.targets[row as usize] * factor == center);
        let center = if self.weights.is_none() || is_constant() { center } else { 0.0 };
        let get_residual = |target: f64| target * factor - center;
        for rows in rows.chunks(BLOCK_ROWS) {
            self.visit_block(rows, buffers, |targets, weights| {
                let weights = if self.weights.is_some() { weights } else { &UNIT_WEIGHTS[..rows.len()] };
                vectorized!(self.simd_level, _simd => {
                    sums[0] += sum_products(weights, weights, |weight, _| weight);
                    sums[1] += sum_products(targets, weights, |target, weight| weight * get_residual(target));
                    sums[2] += sum_products(targets, weights, |target, weight| weight * get_residual(target) * get_residual(target));
                });
            });
        }
        let [weight, residual_sum, sum_of_squares] = sums;
        let residual = residual_sum / weight;
        TargetMoments {
            weight,
            mean: center + residual,
            variance: (sum_of_squares / weight - residual * residual).max(0.0),
        }
    }
}

/// The sizes of some rows' unscaled targets and weights, from which their scales are chosen.
#[derive(Clone, Copy, Default)]
pub struct TargetMagnitudes {
    pub max_target: f64,
    /// The sum of `|weight * target|`.
    pub gradient_sum: f64,
    pub hessian_sum: f64,
}

impl TargetMagnitudes {
    /// Measures at most [`BLOCK_ROWS`] rows. Empty `weights` are all 1.
    pub fn measure_block(targets: &[f64], weights: &[f64]) -> Self {
        let weights = if weights.is_empty() { &UNIT_WEIGHTS[..targets.len()] } else { weights };
        vectorized!(SimdLevel::selected(), _simd => {
            // Non-negative floats are ordered as their bits, whose maximum can be vectorized.
            let mut max_bits = 0;
            for target in targets {
                max_bits = max_bits.max(target.abs().to_bits() as i64);
            }
            Self {
                max_target: f64::from_bits(max_bits as u64),
                gradient_sum: sum_products(targets, weights, |target, weight| (target * weight).abs()),
                hessian_sum: sum_products(weights, weights, |weight, _| weight),
            }
        })
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            max_target: self.max_target.max(other.max_target),
            gradient_sum: self.gradient_sum + other.gradient_sum,
            hessian_sum: self.hessian_sum + other.hessian_sum,
        }
    }
}

pub struct TargetMoments {
    pub weight: f64,
    pub mean: f64,
    pub variance: f64,
}

pub struct GatherBuffers(Box<[[f64; BLOCK_ROWS]; 2]>);

impl Default for GatherBuffers {
    fn default() -> Self {
        Self(Box::new([[0.0; BLOCK_ROWS]; 2]))
    }
}

/// Returns the `values` of the ascending, distinct `rows`.
#[inline(never)]
fn gather_values<'a>(
    values: &'a [f64],
    rows: &[i32],
    buffer: &'a mut [f64; BLOCK_ROWS],
) -> &'a [f64] {
    let span = &values[rows[0] as usize..=rows[rows.len() - 1] as usize];
    if span.len() == rows.len() {
        return span;
    }
    // Unlike a bounds check, the clamp lets the compiler unroll the loop.
    let last_row = values.len() - 1;
    buffer
        .iter_mut()
        .zip(rows)
        .for_each(|(out, &row)| *out = values[last_row.min(row as u32 as usize)]);
    &buffer[..rows.len()]
}

#[inline(always)]
fn sum_products(a: &[f64], b: &[f64], multiply: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) =
        (a.as_chunks::<SUM_LANES>(), b.as_chunks::<SUM_LANES>());
    let mut sums = [0.0; SUM_LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..SUM_LANES {
            sums[lane] += multiply(a[lane], b[lane]);
        }
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(&a, &b)| multiply(a, b))).sum()
}
