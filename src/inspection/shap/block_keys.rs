//! The keys of a block of rows, in vectors that a split compares with its threshold.

use std::ops::Range;

use fearless_simd::{Simd, i64x8, mask64x8, prelude::*};

use super::LANES;
use crate::data::OrderedKey;
use crate::inspection::RowSelection;
use crate::model::{Node, Tree};

/// Feature-major keys. The last row is repeated to fill the last vector.
#[derive(Default)]
pub struct BlockKeys {
    keys: Vec<OrderedKey>,
    pub row_count: usize,
    pub vector_count: usize,
}

impl BlockKeys {
    pub fn fill_rows(&mut self, selection: &RowSelection, positions: Range<usize>) {
        (self.row_count, self.vector_count) = (positions.len(), positions.len().div_ceil(LANES));
        let (encodings, stride) = (selection.ensemble.key_encodings(), self.vector_count * LANES);
        self.keys.resize(encodings.len() * stride, 0);
        for (feature, keys) in self.keys.chunks_mut(stride).enumerate() {
            let (keys, padding) = keys.split_at_mut(positions.len());
            selection.write_feature_keys(feature, positions.clone(), keys);
            padding.fill(keys[keys.len() - 1]);
        }
    }

    #[inline(always)]
    pub fn get_key(&self, row: usize, feature: usize) -> OrderedKey {
        self.keys[feature * self.vector_count * LANES + row]
    }

    /// Calls `visit` with the index of each vector and the rows that `split` sends right.
    #[inline(always)]
    pub fn for_each_right_mask<S: Simd>(
        &self,
        simd: S,
        tree: &Tree,
        split: Node,
        mut visit: impl FnMut(usize, mask64x8<S>),
    ) {
        let (parts, feature) = (tree.parts(), split.feature());
        let vectors = &self.keys.as_chunks::<LANES>().0[feature * self.vector_count..];
        let vectors = vectors[..self.vector_count].iter().enumerate();
        if parts.category_orders.get_table(feature).is_some()
            || parts.category_sets.get_set(split).is_some()
        {
            for (index, keys) in vectors {
                visit(index, mask64x8::from_bitmask(simd, tree.compute_right_mask(split, keys)));
            }
            return;
        }
        // As `Node::select_child`. Flipping the sign bit allows a signed comparison.
        let offset = i64::MIN.wrapping_sub(split.missing_goes_right().into());
        let threshold = i64x8::splat(simd, split.payload().cast_signed().wrapping_add(offset));
        for (index, keys) in vectors {
            let keys = i64x8::from_slice(simd, &keys.map(u64::cast_signed));
            visit(index, (keys + offset).simd_gt(threshold));
        }
    }
}
