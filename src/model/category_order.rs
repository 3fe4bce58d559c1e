//! A tree's ordering of the categories of each unordered feature. Its splits are thresholds on the
//! category's rank.

use std::hint::select_unpredictable;

use crate::data::{KeyEncoding, MISSING_KEY, OrderedKey};
use crate::error::{Result, ensure};

/// For each ordered feature, a table from a category's key to its rank, starting at 1. A category
/// that is absent from the tree's bag has rank 0 and is treated as missing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CategoryOrders {
    /// The start of each feature's table in `category_ranks` and its maximum key, or `(0, 0)`.
    /// Indexed by [`Node::feature_offset`](super::Node::feature_offset).
    table_ranges: Vec<(u32, u32)>,
    /// A sentinel zero, followed by the tables.
    category_ranks: Vec<u32>,
}

impl CategoryOrders {
    /// Each table is indexed by key, so it starts with rank 0 for missing values.
    pub fn new<'a>(
        key_encodings: &[KeyEncoding],
        tables: impl IntoIterator<Item = (usize, &'a [u32])>,
    ) -> Result<Self> {
        let mut orders = Self::default();
        for (feature, table) in tables {
            let is_valid = matches!(key_encodings.get(feature), Some(&KeyEncoding::Categorical { n_categories })
                if table.len() == n_categories as usize + 1 && table[0] == 0);
            ensure!(is_valid, "a category order does not match feature {feature}");
            ensure!(
                orders.category_ranks.len() + table.len() < u32::MAX as usize,
                "a tree's category orders exceed 2**32 entries"
            );
            orders.push_table(key_encodings.len(), feature, table);
        }
        Ok(orders)
    }

    pub fn byte_count(&self) -> usize {
        size_of_val(&self.table_ranges[..]) + size_of_val(&self.category_ranks[..])
    }

    fn push_table(&mut self, n_features: usize, feature: usize, table: &[u32]) {
        if self.is_empty() {
            *self = Self { table_ranges: vec![(0, 0); n_features + 1], category_ranks: vec![0] };
        }
        self.table_ranges[feature + 1] = (self.category_ranks.len() as u32, table.len() as u32 - 1);
        self.category_ranks.extend(table);
    }

    /// Keeps only the tables of the features for which `is_used` is set.
    pub fn select_features(&self, is_used: &[bool]) -> Self {
        let mut selected = Self::default();
        for (feature, table) in self.iter_tables().filter(|&(feature, _)| is_used[feature]) {
            selected.push_table(is_used.len(), feature, table);
        }
        selected.category_ranks.shrink_to_fit();
        selected
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.table_ranges.is_empty()
    }

    /// Returns the table of `feature`, if this tree orders its categories.
    #[inline]
    pub fn get_table(&self, feature: usize) -> Option<&[u32]> {
        let &(start, max_key) = self.table_ranges.get(feature + 1).filter(|range| range.0 != 0)?;
        Some(&self.category_ranks[start as usize..][..=max_key as usize])
    }

    pub fn iter_tables(&self) -> impl Iterator<Item = (usize, &[u32])> {
        (0..self.table_ranges.len()).filter_map(|feature| Some((feature, self.get_table(feature)?)))
    }

    /// Returns the value that a split at `feature_offset` compares with its threshold: the
    /// category's rank, or `key` for a feature without a table. `self` must not be empty.
    #[inline(always)]
    pub fn get_category_rank(&self, feature_offset: usize, key: OrderedKey) -> OrderedKey {
        let (start, max_key) = self.table_ranges[feature_offset];
        let category = select_unpredictable(key <= max_key.into(), key, MISSING_KEY);
        select_unpredictable(
            start == 0,
            key,
            self.category_ranks[start as usize + category as usize].into(),
        )
    }
}
