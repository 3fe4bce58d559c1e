//! Gauss-Legendre rules on `[0, 1]`.

use std::f64::consts::PI;
use std::sync::OnceLock;

use fearless_simd::{Simd, f64x4, prelude::*};

use crate::inspection::shap::plan::TreePlan;
use crate::model::TreeEnsemble;

const NEWTON_ITERATIONS: usize = 8;

/// The number of points that are processed together.
pub const POINTS_PER_CHUNK: usize = 4;

pub type PointChunk = [f64; POINTS_PER_CHUNK];

/// Functions of the points `t`. The last chunk is padded with points of weight 0.
pub struct QuadratureRule {
    pub point_count: usize,
    /// `1 / t`.
    pub inverse_points: Vec<PointChunk>,
    /// `(1 - t) / t`.
    pub odds: Vec<PointChunk>,
    /// The weight over `t²`.
    pub scaled_weights: Vec<PointChunk>,
}

impl QuadratureRule {
    fn new(point_count: usize) -> Self {
        let roots: Vec<_> = (0..point_count).map(|i| find_legendre_root(point_count, i)).collect();
        let map_roots = |padding: f64, function: fn(f64, f64) -> f64| {
            let mut chunks = vec![[padding; _]; point_count.div_ceil(POINTS_PER_CHUNK)];
            let pairs = chunks.as_flattened_mut().iter_mut().zip(&roots);
            pairs.for_each(|(value, &(x, derivative))| *value = function(x, derivative));
            chunks
        };
        // The point of the root `x` is `(1 - x) / 2`.
        Self {
            point_count,
            inverse_points: map_roots(2.0, |x, _| 2.0 / (1.0 - x)),
            odds: map_roots(1.0, |x, _| (1.0 + x) / (1.0 - x)),
            scaled_weights: map_roots(0.0, |x, derivative| {
                let scaled_derivative = (1.0 - x) * derivative;
                4.0 / ((1.0 - x) * (1.0 + x) * scaled_derivative * scaled_derivative)
            }),
        }
    }
}

/// Returns `a = t / (1 - t + t·u)` for a chunk of [`QuadratureRule::odds`].
#[inline(always)]
pub fn compute_slopes<S: Simd>(simd: S, odds: &PointChunk, inverse_fraction: f64) -> f64x4<S> {
    f64x4::splat(simd, 1.0) / (f64x4::from_slice(simd, odds) + inverse_fraction)
}

/// The rules of an ensemble by point count, each computed at its first use.
pub struct QuadratureRules(Vec<OnceLock<QuadratureRule>>);

impl QuadratureRules {
    pub fn new(ensemble: &TreeEnsemble) -> Self {
        let max_depth = ensemble.trees().iter().map(|tree| tree.depth()).max().unwrap_or(0);
        Self((0..=max_depth.div_ceil(2)).map(|_| OnceLock::new()).collect())
    }

    /// Returns the smallest rule that is exact for `plan`.
    pub fn get_rule(&self, plan: &TreePlan) -> &QuadratureRule {
        let point_count = plan.get_max_slot_count().div_ceil(2);
        self.0[point_count].get_or_init(|| QuadratureRule::new(point_count))
    }
}

/// One root of the `n`-th Legendre polynomial, and the derivative there.
fn find_legendre_root(n: usize, index: usize) -> (f64, f64) {
    let mut x = (PI * (index as f64 + 0.75) / (n as f64 + 0.5)).cos();
    for _ in 0..NEWTON_ITERATIONS {
        let (value, derivative) = evaluate_legendre(n, x);
        x -= value / derivative;
    }
    (x, evaluate_legendre(n, x).1)
}

/// The `n`-th Legendre polynomial and its derivative at `x`.
fn evaluate_legendre(n: usize, x: f64) -> (f64, f64) {
    let (mut previous, mut value) = (1.0, x);
    for k in (2..=n).map(|k| k as f64) {
        (previous, value) = (value, ((2.0 * k - 1.0) * x * value - (k - 1.0) * previous) / k);
    }
    (value, n as f64 * (x * value - previous) / (x * x - 1.0))
}
