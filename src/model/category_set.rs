//! Categorical splits that store a direction for each category, as in single decision trees.

use super::node::Node;
use crate::data::{KeyEncoding, OrderedKey};
use crate::error::{Result, ensure};

/// A split on a categorical feature without a category order stores a 1-based index into these
/// sets. A category outside its set was absent from the node and is treated as missing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CategorySets {
    /// Each set is sorted, and holds `key << 1 | goes_right` for each category.
    sets: Vec<Vec<u32>>,
    /// Whether each feature is categorical, indexed by [`Node::feature_offset`].
    is_categorical: Vec<bool>,
}

impl CategorySets {
    pub fn new(key_encodings: &[KeyEncoding], sets: Vec<Vec<u32>>) -> Result<Self> {
        if sets.is_empty() {
            return Ok(Self::default());
        }
        let is_valid = |set: &Vec<u32>| {
            set.is_sorted_by(|a, b| a >> 1 < b >> 1) && set.first().is_some_and(|&first| first > 1)
        };
        ensure!(sets.iter().all(is_valid), "a split's category set is empty or unsorted");
        let categorical_flags = key_encodings
            .iter()
            .map(|key_encoding| matches!(key_encoding, KeyEncoding::Categorical { .. }));
        Ok(Self { sets, is_categorical: [false].into_iter().chain(categorical_flags).collect() })
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    pub fn sets(&self) -> &[Vec<u32>] {
        &self.sets
    }

    /// Returns the category set of `node`, if it has one.
    #[inline]
    pub fn get_set(&self, node: Node) -> Option<&[u32]> {
        let is_categorical = *self.is_categorical.get(node.feature_offset())?;
        is_categorical
            .then(|| self.sets.get((node.payload() as usize).wrapping_sub(1)))?
            .map(Vec::as_slice)
    }

    /// Returns the child for `key`. `node` may be any node of a tree without category orders.
    #[inline]
    pub fn select_child(&self, node: Node, key: OrderedKey) -> usize {
        let Some(set) = self.get_set(node) else { return node.select_child(key) };
        let goes_right = match set.binary_search_by_key(&key, |&category| (category >> 1).into()) {
            Ok(index) => set[index] & 1 == 1,
            Err(_) => node.missing_goes_right(),
        };
        node.left_child() + usize::from(goes_right)
    }
}
