//! Consecutive trees as one array of 8-byte nodes, with thresholds on the keys of a [`StripBlock`].

use std::sync::Arc;

use fearless_simd::{Simd, i32x16, prelude::*, u32x16};

use super::keys::{StripBlock, StripColumn, narrow_key};
use super::rank_tables::SEARCH_LANES;
use crate::model::{Node, Tree};
use crate::simd::{LANES, SimdLevel, ensure_len, iter_set_bits, vectorized};

pub const NODE_INDEX_BITS: u32 = 18;
pub const MAX_PACKED_NODES: usize = 1 << NODE_INDEX_BITS;
const CHILD_SHIFT: u32 = u32::BITS - NODE_INDEX_BITS;
pub const MAX_PACKED_FEATURES: usize = (1 << CHILD_SHIFT) / LANES;
const KEY_OFFSET_MASK: u32 = (1 << CHILD_SHIFT) - LANES as u32;
const MISSING_GOES_RIGHT: u32 = 1;
pub const IS_SPLIT: u32 = 2;

/// A leaf is its own left child, on feature 0, with a threshold that no key exceeds.
#[derive(Clone, Copy, Default)]
pub struct PackedNode {
    /// Decremented if missing values go right, as keys are, which wraps theirs to the maximum.
    threshold: u32,
    /// The left child, the feature times [`LANES`], and the flags, from the high bits to the low.
    pub link: u32,
}

impl PackedNode {
    #[inline(always)]
    fn new(node: Node, root: u32, threshold: u32, has_missing: bool) -> Self {
        let missing_flag = u32::from(node.missing_goes_right() & has_missing);
        let feature = (node.feature_offset() as u32).saturating_sub(1);
        // A branch would prevent vectorization.
        let leaf_mask = u32::from(node.is_leaf()).wrapping_neg();
        let fields = (feature * LANES as u32) | (IS_SPLIT & !leaf_mask) | missing_flag;
        Self {
            threshold: threshold.wrapping_sub(missing_flag) | leaf_mask,
            link: (root + node.left_child() as u32) << CHILD_SHIFT | fields,
        }
    }

    #[inline(always)]
    pub fn left_child(self) -> u32 {
        self.link >> CHILD_SHIFT
    }

    /// The offset of the feature's column in a strip, in keys.
    #[inline(always)]
    pub fn key_offset(self) -> u32 {
        self.link & KEY_OFFSET_MASK
    }

    /// Returns the next node. `HAS_MISSING` must equal [`PackedTrees::has_missing`].
    #[inline(always)]
    pub fn select_child<const HAS_MISSING: bool>(self, key: u32) -> usize {
        let key = key.wrapping_sub(if HAS_MISSING { self.link & MISSING_GOES_RIGHT } else { 0 });
        self.left_child() as usize + usize::from(key > self.threshold)
    }

    #[inline(always)]
    pub fn to_vector_split(self) -> VectorSplit {
        VectorSplit {
            feature: self.key_offset() / LANES as u32,
            bias: i32::MIN.wrapping_sub((self.link & MISSING_GOES_RIGHT) as i32),
            threshold: self.threshold as i32 ^ i32::MIN,
        }
    }
}

/// A split with fields that vectors can load directly.
#[derive(Clone, Copy)]
pub struct VectorSplit {
    feature: u32,
    /// Adding it also converts keys to signed ones, since AVX2 has no unsigned comparison.
    bias: i32,
    threshold: i32,
}

impl VectorSplit {
    /// Returns all ones in the lanes whose rows of `strip` go right.
    #[inline(always)]
    pub fn compare_strip<S: Simd>(&self, simd: S, strip: &[StripColumn]) -> i32x16<S> {
        let keys = u32x16::from_slice(simd, &strip[self.feature as usize]);
        (keys.bitcast::<i32x16<S>>() + self.bias).simd_gt(self.threshold).to_vector()
    }
}

#[derive(Default)]
pub struct PackedTrees {
    nodes: Vec<PackedNode>,
    roots: Vec<u32>,
    /// The number of features that the nodes may read.
    n_features: usize,
    /// Whether the keys may be missing. If not, no split has [`MISSING_GOES_RIGHT`].
    has_missing: bool,
    ranked_splits: Vec<u32>,
}

impl PackedTrees {
    /// Replaces the contents with `trees`, which may have at most [`MAX_PACKED_NODES`] together.
    pub fn pack_trees(&mut self, trees: &[Arc<Tree>], block: &StripBlock, has_missing: bool) {
        self.roots.clear();
        (self.n_features, self.has_missing) = (block.n_features, has_missing);
        let mut end = 0;
        for tree in trees {
            let (root, nodes) = (end, tree.nodes());
            end += nodes.len();
            assert!(end <= MAX_PACKED_NODES && tree.n_features() <= MAX_PACKED_FEATURES);
            assert!(tree.n_features() == block.n_features);
            let packed = &mut ensure_len(&mut self.nodes, end)[root..];
            vectorized!(SimdLevel::selected(), _simd => for (packed, &node) in packed.iter_mut().zip(nodes) {
                *packed = PackedNode::new(node, root as u32, narrow_key(node.payload()).0, has_missing);
            });
            if !block.rank_tables.is_empty() {
                self.rank_thresholds(nodes, root, block);
            }
            self.roots.push(root as u32);
        }
    }

    /// Replaces the thresholds on ranked features in the tree that starts at `root`.
    fn rank_thresholds(&mut self, nodes: &[Node], root: usize, block: &StripBlock) {
        let indices = &mut self.ranked_splits;
        indices.clear();
        for (first, nodes) in (0..).step_by(64).zip(nodes.chunks(64)) {
            let add_bit =
                |bits, &node| 2 * bits + u64::from(block.rank_tables.is_ranked_split(node));
            let bits = nodes.iter().rfold(0, add_bit);
            indices.extend(iter_set_bits(bits).map(|offset| first + offset as u32));
        }
        let Some(&last) = indices.last() else { return };
        indices.resize(indices.len().next_multiple_of(SEARCH_LANES), last);
        for indices in indices.as_chunks::<SEARCH_LANES>().0 {
            let splits = indices.map(|index| nodes[index as usize]);
            for ((&index, split), threshold) in
                indices.iter().zip(splits).zip(block.rank_tables.rank_thresholds(splits))
            {
                self.nodes[root + index as usize] =
                    PackedNode::new(split, root as u32, threshold, self.has_missing);
            }
        }
    }

    /// In the packed trees, children are in range and features are below [`Self::n_features`].
    #[inline(always)]
    pub fn nodes(&self) -> &[PackedNode] {
        &self.nodes
    }

    pub fn has_missing(&self) -> bool {
        self.has_missing
    }

    pub fn roots(&self) -> &[u32] {
        &self.roots
    }

    pub fn n_features(&self) -> usize {
        self.n_features
    }
}
