//! A tree of at most 255 leaves that evaluates all of its splits on bytes, for many rows at once.
//!
//! Leaves are numbered from left to right. A row's state is the number of the first leaf under its
//! current node. Splits are visited in pre-order, and each advances the rows that are at its node
//! and go right. This takes a few vector instructions per split, and has no branch or gather.

use fearless_simd::{Simd, i8x64, prelude::*, u8x64};

use crate::data::{BYTE_COLUMN_ALIGNMENT, BYTE_VALUE_COUNT, OrderedKey};
use crate::model::{Node, Tree};
use crate::simd::{SimdLevel, vectorized};

/// The rows that are evaluated at once. Their states fit in the vector registers.
pub const BLOCK_ROWS: usize = BYTE_COLUMN_ALIGNMENT;
const VECTOR_ROWS: usize = 64;

/// One byte for each row of a block. In a feature's bytes, 0 is a missing value.
pub type ByteBlock = [u8; BLOCK_ROWS];
pub type FloatBlock = [f64; BLOCK_ROWS];

/// The location of a threshold: non-missing bytes above `threshold` in block `index` go right.
#[derive(Clone, Copy)]
pub struct ByteThreshold {
    pub index: usize,
    pub threshold: u8,
}

#[derive(Clone, Copy)]
struct ByteSplit {
    /// An index into the shared blocks or, if `is_categorical`, into the tree's own.
    block_index: u32,
    is_categorical: bool,
    /// Adding `bias` converts a byte to a signed one, in which a missing value is at its end.
    bias: i8,
    threshold: i8,
    first_leaf: i8,
    first_right_leaf: i8,
}

/// A categorical feature, whose bytes depend on the tree's order of its categories.
struct CategoricalFeature<'a> {
    feature: usize,
    category_ranks: &'a [u32],
    /// The tree's ascending thresholds if ranks exceed a byte; otherwise empty.
    thresholds: Vec<u32>,
}

pub struct ByteTree<'a> {
    splits: Vec<ByteSplit>,
    categorical_features: Vec<CategoricalFeature<'a>>,
    /// The node index of each leaf.
    pub leaf_nodes: Vec<u32>,
}

impl<'a> ByteTree<'a> {
    /// Converts `tree`, given the location of each numeric split. Returns `None` if a split has no
    /// location, or the tree has too many leaves or has category sets.
    pub fn new(
        tree: &'a Tree,
        locate_split: impl Fn(Node) -> Option<ByteThreshold>,
    ) -> Option<Self> {
        if !Self::supports_tree(tree) {
            return None;
        }
        let nodes = tree.nodes();
        let mut byte_tree = Self {
            splits: Vec::with_capacity(nodes.len() / 2),
            categorical_features: list_categorical_features(tree),
            leaf_nodes: Vec::with_capacity(nodes.len().div_ceil(2)),
        };
        // Each node to visit, with the split whose right child it is.
        let mut stack = vec![(0, None::<usize>)];
        while let Some((index, parent)) = stack.pop() {
            let (node, first_leaf) = (nodes[index], byte_tree.leaf_nodes.len() as i8);
            if let Some(parent) = parent {
                byte_tree.splits[parent].first_right_leaf = first_leaf;
            }
            if node.is_leaf() {
                byte_tree.leaf_nodes.push(index as u32);
                continue;
            }
            let categorical_location = byte_tree.locate_categorical_split(node);
            let location = categorical_location.or_else(|| locate_split(node))?;
            let bias = i8::MIN.wrapping_sub(node.missing_goes_right().into());
            stack.extend([
                (node.left_child() + 1, Some(byte_tree.splits.len())),
                (node.left_child(), None),
            ]);
            byte_tree.splits.push(ByteSplit {
                block_index: location.index as u32,
                is_categorical: categorical_location.is_some(),
                bias,
                threshold: (location.threshold as i8).wrapping_add(bias),
                first_leaf,
                first_right_leaf: 0,
            });
        }
        Some(byte_tree)
    }

    /// One leaf fewer than a byte can number, so that a feature's thresholds and the missing value
    /// fit in a byte too.
    pub fn supports_tree(tree: &Tree) -> bool {
        tree.nodes().len().div_ceil(2) < BYTE_VALUE_COUNT && tree.parts().category_sets.is_empty()
    }

    fn locate_categorical_split(&self, node: Node) -> Option<ByteThreshold> {
        let features = &self.categorical_features;
        let index = features.binary_search_by_key(&node.feature(), |other| other.feature).ok()?;
        let threshold = features[index].convert_rank(clamp_to_u32(node.payload()));
        Some(ByteThreshold { index, threshold })
    }

    /// Returns each row's leaf number. `get_block` returns the bytes of a numeric split's `index`.
    /// `read_categories` returns the key of each row for a categorical feature.
    #[inline]
    pub fn find_leaves<'b>(
        &self,
        get_block: impl Fn(usize) -> &'b ByteBlock,
        read_categories: impl Fn(usize) -> [u32; BLOCK_ROWS],
    ) -> ByteBlock {
        let category_blocks: Vec<ByteBlock> = (self.categorical_features.iter())
            .map(|categorical| categorical.convert_keys(read_categories(categorical.feature)))
            .collect();
        vectorized!(SimdLevel::selected(), simd => {
            let get_bytes = |split: &ByteSplit| match split.is_categorical {
                true => &category_blocks[split.block_index as usize],
                false => get_block(split.block_index as usize),
            };
            evaluate_splits(simd, &self.splits, get_bytes)
        })
    }
}

/// The value of each leaf of a [`ByteTree`], by its number.
pub struct LeafValues(Box<[f64; BYTE_VALUE_COUNT]>);

impl LeafValues {
    pub fn new(tree: &Tree, byte_tree: &ByteTree, weight: f64) -> Self {
        let mut values = Box::new([0.0; BYTE_VALUE_COUNT]);
        for (value, &node) in values.iter_mut().zip(&byte_tree.leaf_nodes) {
            *value = weight * tree.nodes()[node as usize].value();
        }
        Self(values)
    }

    /// Not inlined, so that the compiler knows that `sums` aliases nothing.
    #[inline(never)]
    pub fn add_to_sums(&self, leaves: &ByteBlock, sums: &mut FloatBlock) {
        let values = &*self.0;
        sums.iter_mut().zip(leaves).for_each(|(sum, &leaf)| *sum += values[usize::from(leaf)]);
    }
}

#[inline(always)]
fn evaluate_splits<'a, S: Simd>(
    simd: S,
    splits: &[ByteSplit],
    get_bytes: impl Fn(&ByteSplit) -> &'a ByteBlock,
) -> ByteBlock {
    let mut states = [i8x64::splat(simd, 0); BLOCK_ROWS / VECTOR_ROWS];
    for split in splits {
        let first_right_leaf = i8x64::splat(simd, split.first_right_leaf);
        for (state, bytes) in states.iter_mut().zip(get_bytes(split).as_chunks::<VECTOR_ROWS>().0) {
            let values = u8x64::from_slice(simd, bytes).bitcast::<i8x64<S>>() + split.bias;
            let advances = state.simd_eq(split.first_leaf) & values.simd_gt(split.threshold);
            *state = advances.select(first_right_leaf, *state);
        }
    }
    let mut leaves = [0; BLOCK_ROWS];
    for (state, out) in states.into_iter().zip(leaves.as_chunks_mut::<VECTOR_ROWS>().0) {
        state.bitcast::<u8x64<S>>().store_slice(out);
    }
    leaves
}

impl CategoricalFeature<'_> {
    /// Returns the byte of a rank, or of a threshold.
    fn convert_rank(&self, rank: u32) -> u8 {
        match self.thresholds.is_empty() {
            true => rank.min(u8::MAX.into()) as u8,
            false => self.thresholds.partition_point(|&threshold| threshold < rank) as u8,
        }
    }

    fn convert_keys(&self, keys: [u32; BLOCK_ROWS]) -> ByteBlock {
        if self.thresholds.is_empty() {
            return keys.map(|key| self.category_ranks[key as usize] as u8);
        }
        let (ranks, mut bytes) =
            (keys.map(|key| self.category_ranks[key as usize]), [0; BLOCK_ROWS]);
        for &threshold in &self.thresholds {
            bytes
                .iter_mut()
                .zip(&ranks)
                .for_each(|(byte, &rank)| *byte += u8::from(threshold < rank));
        }
        bytes
    }
}

fn clamp_to_u32(key: OrderedKey) -> u32 {
    key.min(u32::MAX.into()) as u32
}

fn list_categorical_features(tree: &Tree) -> Vec<CategoricalFeature<'_>> {
    let describe = |(feature, category_ranks)| {
        let mut categorical =
            CategoricalFeature { feature, category_ranks, thresholds: Vec::new() };
        if category_ranks.len() > BYTE_VALUE_COUNT
            || category_ranks.iter().any(|&rank| rank > u8::MAX.into())
        {
            let splits =
                tree.nodes().iter().filter(|node| !node.is_leaf() && node.feature() == feature);
            // The threshold 0 gives missing values their own byte.
            categorical.thresholds =
                splits.map(|node| clamp_to_u32(node.payload())).chain([0]).collect();
            categorical.thresholds.sort_unstable();
            categorical.thresholds.dedup();
        }
        categorical
    };
    tree.parts().category_orders.iter_tables().map(describe).collect()
}
