//! Replaces the keys of a block's categorical features with their ranks in one tree's orders.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*, u8x16, u8x64, u32x16};

use super::keys::{StripBlock, StripColumn};
use crate::data::KeyEncoding;
use crate::model::CategoryOrders;

/// A table with at most this many ranks fits in a vector of bytes.
const BYTE_TABLE_LEN: usize = 16;

#[derive(Default)]
pub struct CategoryColumns {
    /// By feature and strip, the keys of a categorical feature.
    keys: Vec<Vec<StripColumn>>,
    /// Each feature that the current tree orders, and its table if that fits in bytes.
    features: Vec<(usize, Option<[u8; BYTE_TABLE_LEN]>)>,
}

impl CategoryColumns {
    /// Copies the keys of the categorical features of `block`.
    pub fn copy_keys(&mut self, block: &StripBlock, key_encodings: &[KeyEncoding]) {
        let copy_feature = |(feature, encoding): (usize, &KeyEncoding)| match encoding {
            KeyEncoding::Categorical { .. } => {
                (0..block.strip_count).map(|strip| block.get_strips(strip, 1)[feature]).collect()
            }
            _ => Vec::new(),
        };
        self.keys = key_encodings.iter().enumerate().map(copy_feature).collect();
    }

    /// Prepares for a tree's `orders`. Returns whether they treat some category as missing.
    pub fn load_orders(&mut self, orders: &CategoryOrders) -> bool {
        let convert_to_bytes = |ranks: &[u32]| {
            (ranks.len() <= BYTE_TABLE_LEN && ranks.iter().all(|&rank| rank <= u8::MAX.into()))
                .then(|| std::array::from_fn(|key| ranks.get(key).map_or(0, |&rank| rank as u8)))
        };
        self.features.clear();
        self.features.extend(
            orders.iter_tables().map(|(feature, ranks)| (feature, convert_to_bytes(ranks))),
        );
        orders.iter_tables().any(|(_, ranks)| ranks[1..].contains(&0))
    }

    /// Writes the ranks in the loaded `orders` to `strips` of `block`.
    #[inline(always)]
    pub fn write_ranks<S: Simd>(
        &self,
        simd: S,
        orders: &CategoryOrders,
        block: &mut StripBlock,
        strips: Range<usize>,
    ) {
        for (feature, byte_table) in &self.features {
            let columns = strips.clone().zip(&self.keys[*feature][strips.clone()]);
            if let Some(byte_table) = byte_table {
                // A key's three high bytes are 0, which selects the rank 0 of missing values.
                let table = u8x64::block_splat(u8x16::from_slice(simd, byte_table));
                for (strip, keys) in columns {
                    let ranks = table.swizzle_dyn_within_blocks(
                        u32x16::from_slice(simd, keys).bitcast::<u8x64<S>>(),
                    );
                    ranks.bitcast::<u32x16<S>>().store_slice(block.get_column_mut(strip, *feature));
                }
            } else if let Some(ranks @ [_, ..]) = orders.get_table(*feature) {
                // Padding rows have arbitrary keys.
                let get_rank = |key: u32| ranks[(key as usize).min(ranks.len() - 1)];
                for (strip, keys) in columns {
                    let out = block.get_column_mut(strip, *feature);
                    out.iter_mut().zip(keys).for_each(|(out, &key)| *out = get_rank(key));
                }
            }
        }
    }
}
