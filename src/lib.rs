//! Random forests and gradient-boosted trees: the core of the `hornbeam` Python package.
//!
//! Each module imports only from lower layers. `tests/test_layers.py` enforces the order.

pub mod boosting;
mod criterion;
pub mod data;
pub mod dataset;
pub mod encoding;
pub mod error;
pub mod executor;
pub mod export;
pub mod forest;
pub mod inspection;
pub mod memory;
pub mod metrics;
pub mod model;
pub mod predict;
pub mod pruning;
#[cfg(feature = "python")]
mod python;
pub mod rng;
pub mod sampling;
pub mod serialization;
mod short_tasks;
pub mod simd;
mod split;
pub mod surrogates;
pub mod tree;
pub mod tuning;
