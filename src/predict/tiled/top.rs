//! The splits of a tree that the most rows reach, which vectors evaluate for all rows of a tile.
//!
//! The nodes below them are *exits*, numbered from left to right. A split that sends a row right
//! rules out the exits in its left subtree, and the row reaches the first exit that remains.

use std::ops::Range;

use fearless_simd::{Simd, i32x16, prelude::*};

use super::keys::{StripColumn, TILE_ROWS, TILE_STRIPS};
use super::packed_trees::{IS_SPLIT, PackedNode, VectorSplit};
use crate::simd::LANES;

pub const MAX_EXITS: usize = u32::BITS as usize;
/// The strips whose rows estimate how many reach each node.
pub const SAMPLE_STRIPS: usize = u128::BITS as usize / LANES;

pub struct TreeTop {
    /// Each split, and the bits of the exits in its left subtree.
    splits: Vec<(VectorSplit, u32)>,
    pub exits: [u32; MAX_EXITS],
}

#[derive(Clone, Copy)]
struct Exit {
    node: u32,
    /// A bit for each row of the sample that reaches the node, unless it is a leaf.
    rows: u128,
    row_count: u32,
}

impl TreeTop {
    /// Starting from `root`, repeatedly adds the split that the most rows of `sample` reach.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        nodes: &[PackedNode],
        root: u32,
        sample: [&[StripColumn]; SAMPLE_STRIPS],
    ) -> Self {
        let create_exit = |node: u32, rows: u128| {
            let rows = if nodes[node as usize].link & IS_SPLIT == 0 { 0 } else { rows };
            Exit { node, rows, row_count: rows.count_ones() }
        };
        let mut exits = Vec::with_capacity(MAX_EXITS);
        exits.push(create_exit(root, u128::MAX));
        let mut splits: Vec<(VectorSplit, Range<u32>)> = Vec::with_capacity(MAX_EXITS);
        while exits.len() < MAX_EXITS
            && let Some((index, &exit)) = (0..).zip(&exits).max_by_key(|(_, exit)| exit.row_count)
            && exit.row_count > 0
        {
            let (split, mut right_rows) = (nodes[exit.node as usize].to_vector_split(), 0);
            for strip in sample {
                let bits = split.compare_strip(simd, strip).simd_lt(0).to_bitmask();
                right_rows = right_rows << LANES | u128::from(bits);
            }
            let left = nodes[exit.node as usize].left_child();
            exits[index as usize] = create_exit(left, exit.rows & !right_rows);
            exits.insert(index as usize + 1, create_exit(left + 1, exit.rows & right_rows));
            for (_, Range { start, end }) in &mut splits {
                *start += u32::from(*start > index);
                *end += u32::from(*end > index);
            }
            splits.push((split, index..index + 1));
        }
        let to_bits = |(split, Range { start, end })| (split, (1u32 << end) - (1u32 << start));
        Self {
            splits: splits.into_iter().map(to_bits).collect(),
            exits: std::array::from_fn(|index| exits.get(index).map_or(root, |exit| exit.node)),
        }
    }

    /// Returns, for each row of `tile`, the bits of the exits that are ruled out.
    #[inline(always)]
    pub fn evaluate_tile<S: Simd>(&self, simd: S, tile: &[StripColumn]) -> [u32; TILE_ROWS] {
        let n_features = tile.len() / TILE_STRIPS;
        let strips: [_; TILE_STRIPS] =
            std::array::from_fn(|strip| &tile[strip * n_features..][..n_features]);
        let mut states = [i32x16::splat(simd, 0); TILE_STRIPS];
        for &(split, left_exits) in &self.splits {
            for (state, strip) in states.iter_mut().zip(strips) {
                *state |= split.compare_strip(simd, strip) & left_exits as i32;
            }
        }
        let mut bits = [0; TILE_ROWS];
        for (state, bits) in states.into_iter().zip(bits.as_chunks_mut::<LANES>().0) {
            state.cast_unsigned().store_slice(bits);
        }
        bits
    }
}
