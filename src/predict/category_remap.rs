//! Replaces category keys with their ranks in a tree's order, so that traversal needs no lookups.

use super::key_block::KeyBlock;
use crate::data::KeyEncoding;
use crate::model::{Tree, TreeEnsemble};

/// With more categorical features, it is faster to look up only those on a row's path.
pub(super) const MAX_REMAPPED_FEATURES: usize = 48;

pub(super) fn count_categorical_features(ensemble: &TreeEnsemble) -> usize {
    let encodings = ensemble.key_encodings().iter();
    encodings.filter(|encoding| matches!(encoding, KeyEncoding::Categorical { .. })).count()
}

/// The block's original keys for each feature that has been overwritten.
pub(super) struct CategoryRemapper(Vec<Vec<u32>>);

impl CategoryRemapper {
    /// Returns `None` if remapping would not speed up `ensemble`.
    pub fn new(ensemble: &TreeEnsemble) -> Option<Self> {
        let is_faster = (1..=MAX_REMAPPED_FEATURES).contains(&count_categorical_features(ensemble))
            && ensemble.trees().iter().all(|tree| tree.parts().category_sets.is_empty());
        is_faster.then(|| Self(vec![Vec::new(); ensemble.key_encodings().len()]))
    }

    /// Returns the category orders of `tree` that the first `n_rows` of `block` may need to be
    /// remapped to.
    pub fn collect_changed_orders<'a>(
        &mut self,
        tree: &'a Tree,
        block: &KeyBlock,
        n_rows: usize,
    ) -> Vec<(usize, &'a [u32])> {
        let needs_remap = |&(feature, ranks): &(usize, &[u32])| {
            let original_keys = &mut self.0[feature];
            if original_keys.is_empty() && ranks.iter().zip(0..).any(|(&rank, key)| rank != key) {
                original_keys.extend((0..n_rows).map(|row| block.row(row)[feature + 1] as u32));
            }
            !original_keys.is_empty()
        };
        tree.parts().category_orders.iter_tables().filter(needs_remap).collect()
    }

    pub fn remap_rows(&self, orders: &[(usize, &[u32])], block: &mut KeyBlock, rows: &[u32]) {
        for &(feature, ranks) in orders {
            let original_keys = &self.0[feature][..];
            block.set_feature_keys(feature, rows, |row| ranks[original_keys[row] as usize].into());
        }
    }
}
