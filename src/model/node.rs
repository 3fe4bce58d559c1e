//! The 16-byte tree node.
//!
//! Siblings are adjacent, so a traversal step is the branchless `left_child + goes_right`. A leaf
//! is its own child, so a traversal may take extra steps: a leaf reads offset 0 of the row, which
//! is always [`MISSING_KEY`].

use crate::data::{MISSING_KEY, OrderedKey};

const FEATURE_OFFSET_MASK: u32 = u32::MAX >> 1;

/// One component of a leaf's prediction: a class or output index, and its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LeafEntry {
    pub output: u32,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(16))]
pub struct Node {
    /// A split's threshold, or a leaf's value.
    payload: u64,
    /// `missing_goes_right << 31 | feature + 1`; 0 in a leaf.
    packed_feature: u32,
    left_child: u32,
}

impl Node {
    pub const U16_OFFSET_LIMIT: usize = 1 << u16::BITS;

    /// Keys up to `threshold` go to `left_child`, and larger keys to `left_child + 1`.
    pub fn new_split(
        feature: u32,
        threshold: OrderedKey,
        missing_goes_right: bool,
        left_child: u32,
    ) -> Self {
        Self {
            payload: threshold,
            packed_feature: u32::from(missing_goes_right) << 31
                | feature.wrapping_add(1) & FEATURE_OFFSET_MASK,
            left_child,
        }
    }

    /// The leaf at `index`, with a raw [`Node::payload`].
    pub fn new_leaf(index: u32, payload: u64) -> Self {
        Self { payload, packed_feature: 0, left_child: index }
    }

    /// A leaf that predicts one number.
    pub fn new_value_leaf(index: u32, value: f64) -> Self {
        Self::new_leaf(index, value.to_bits())
    }

    /// A leaf that predicts the tree's entries `start..start + len`. With `len` 0 it predicts 1
    /// for output `start`, which is what a pure leaf of a classifier does.
    pub fn new_entries_leaf(index: u32, start: u32, len: u32) -> Self {
        Self::new_leaf(index, u64::from(len) << 32 | u64::from(start))
    }

    /// A leaf that predicts `outputs`. The nonzero ones are appended to `entries`.
    pub fn new_vector_leaf(
        index: u32,
        outputs: impl Iterator<Item = f64>,
        entries: &mut Vec<LeafEntry>,
    ) -> Self {
        let start = entries.len();
        // Always keep the first output, since a leaf without entries denotes a pure class.
        let (mut output, mut end) = (0, start);
        outputs.for_each(|value| {
            entries.truncate(end);
            entries.push(LeafEntry { output, value });
            end += usize::from((output == 0) | (value != 0.0));
            output += 1;
        });
        entries.truncate(end);
        Self::new_entries_leaf(index, start as u32, (entries.len() - start) as u32)
    }

    /// A leaf that predicts class probabilities. Unless it is pure, they are appended to `entries`.
    pub fn new_probability_leaf(
        index: u32,
        mut probabilities: impl ExactSizeIterator<Item = (usize, f64)>,
        entries: &mut Vec<LeafEntry>,
    ) -> Self {
        let (start, len) = (entries.len(), probabilities.len());
        if len == 1
            && let Some((class, _)) = probabilities.next()
        {
            return Self::new_entries_leaf(index, class as u32, 0);
        }
        entries
            .extend(probabilities.map(|(class, value)| LeafEntry { output: class as u32, value }));
        Self::new_entries_leaf(index, start as u32, len as u32)
    }

    pub fn with_left_child(self, left_child: u32) -> Self {
        Self { left_child, ..self }
    }

    #[inline(always)]
    pub fn is_leaf(self) -> bool {
        self.packed_feature == 0
    }

    /// A split's threshold, or a leaf's raw bits.
    #[inline(always)]
    pub fn payload(self) -> u64 {
        self.payload
    }

    /// A split's feature index.
    #[inline(always)]
    pub fn feature(self) -> usize {
        self.feature_offset() - 1
    }

    /// The offset that this node reads in a row of keys, which starts with a sentinel
    /// [`MISSING_KEY`].
    #[inline(always)]
    pub fn feature_offset(self) -> usize {
        (self.packed_feature & FEATURE_OFFSET_MASK) as usize
    }

    /// [`Node::feature_offset`] if it is under [`Node::U16_OFFSET_LIMIT`], in one instruction less.
    #[inline(always)]
    pub fn feature_offset_u16(self) -> usize {
        self.packed_feature as u16 as usize
    }

    #[inline(always)]
    pub fn missing_goes_right(self) -> bool {
        self.packed_feature >> 31 == 1
    }

    #[inline(always)]
    pub fn left_child(self) -> usize {
        self.left_child as usize
    }

    #[inline(always)]
    pub fn value(self) -> f64 {
        f64::from_bits(self.payload)
    }

    /// The `start` and `len` of [`Node::new_entries_leaf`].
    #[inline(always)]
    pub fn entry_range(self) -> (usize, usize) {
        (self.payload as u32 as usize, (self.payload >> 32) as usize)
    }

    /// The next node for a key that is not missing.
    #[inline(always)]
    pub fn select_child_non_missing(self, key: OrderedKey) -> usize {
        self.left_child() + usize::from(key > self.payload)
    }

    /// The next node for any key.
    #[inline(always)]
    pub fn select_child(self, key: OrderedKey) -> usize {
        const { assert!(MISSING_KEY == 0) };
        // If missing values go right, subtracting 1 wraps their key to the maximum.
        let shift = u64::from(self.packed_feature >> 31);
        self.left_child() + usize::from(key.wrapping_sub(shift) > self.payload.wrapping_sub(shift))
    }
}
