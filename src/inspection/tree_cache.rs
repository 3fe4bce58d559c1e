//! Caches the row-independent, per-tree data of explanations between calls.

use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::model::TreeEnsemble;

/// The maximum `nodes × outputs` that is cached, or computed in one batch.
pub(super) const MAX_CACHED_VALUES: usize = 1 << 21;

/// One value for each tree of an ensemble.
pub struct TreeCache<T>(OnceLock<Arc<[T]>>);

impl<T> Default for TreeCache<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> TreeCache<T> {
    /// Returns the cached values, or else computes them. They are not cached for a large ensemble.
    pub(super) fn get_or_compute(
        &self,
        ensemble: &TreeEnsemble,
        compute: impl FnOnce() -> Result<Vec<T>>,
    ) -> Result<Arc<[T]>> {
        if let Some(cached) = self.0.get() {
            return Ok(Arc::clone(cached));
        }
        let values = Arc::from(compute()?);
        Ok(if is_cacheable(ensemble) { Arc::clone(self.0.get_or_init(|| values)) } else { values })
    }
}

pub(super) fn is_cacheable(ensemble: &TreeEnsemble) -> bool {
    ensemble.n_nodes().saturating_mul(ensemble.output_width()) <= MAX_CACHED_VALUES
}
