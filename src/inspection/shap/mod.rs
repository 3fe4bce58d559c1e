//! Exact SHAP values.
//!
//! `plan.rs` flattens each output of each tree, `schedule.rs` distributes the plans and the rows
//! over threads, and the other modules are the kernels of each kind of value.

mod block_keys;
mod interventional;
mod path_dependent;
mod plan;
mod schedule;

pub use self::interventional::compute_interventional_values;
pub use self::path_dependent::{compute_interaction_values, compute_shap_values};
pub use self::schedule::ShapCache;

use fearless_simd::{Simd, f64x8, prelude::*};

const LANES: usize = 8;

/// The storage of one vector.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([f64; LANES]);

impl Lanes {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::from_slice(simd, &self.0)
    }

    #[inline(always)]
    fn store<S: Simd>(&mut self, vector: f64x8<S>) {
        vector.store_slice(&mut self.0);
    }

    #[inline(always)]
    fn add_vector<S: Simd>(&mut self, vector: f64x8<S>) {
        self.store(self.load(vector.simd) + vector);
    }
}
