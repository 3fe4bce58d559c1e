//! One fitted tree.

use super::category_order::CategoryOrders;
use super::category_set::CategorySets;
use super::node::{LeafEntry, Node};
use crate::data::{KeyEncoding, MISSING_KEY, OrderedKey, OutputKind, PrecisionLoss};
use crate::error::{Result, ensure};

pub const MAX_NODES: usize = 1 << 31;

/// The training statistics of each leaf, in node order. Those of internal nodes are derived from
/// them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeafStatistics {
    /// The number of distinct rows.
    pub row_counts: Vec<u32>,
    pub weights: Vec<f64>,
    /// Empty where the leaves' predictions determine it, or it is zero in all of them.
    pub impurities: Vec<f64>,
}

/// The divisors of weights and targets, which keep their sums and squares in range. Stored weights
/// and impurities are scaled; predictions are not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScaleFactors {
    pub weight: f64,
    pub target: f64,
}

/// The unvalidated contents of a [`Tree`].
#[derive(Clone, Debug, PartialEq)]
pub struct TreeParts {
    pub nodes: Vec<Node>,
    pub entries: Vec<LeafEntry>,
    pub leaves: LeafStatistics,
    /// For each split in node order, the statistics that cannot be derived from the leaves: none,
    /// its impurity, or its impurity and outputs.
    pub split_statistics: Vec<f64>,
    pub category_orders: CategoryOrders,
    pub category_sets: CategorySets,
    pub scales: ScaleFactors,
    /// The splits that would send a training value to the other child after rounding to a float.
    pub precision_losses: Vec<(u32, PrecisionLoss)>,
}

/// A validated tree: node 0 is the root, every other node has exactly one parent with a lower
/// index, and splits use only the first [`Tree::n_features`] features.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    parts: TreeParts,
    n_features: usize,
    depth: usize,
    output_kind: OutputKind,
}

impl Tree {
    pub fn new(
        parts: TreeParts,
        key_encodings: &[KeyEncoding],
        output_kind: OutputKind,
    ) -> Result<Self> {
        let depth = check_topology(&parts.nodes, key_encodings.len())?;
        check_predictions(&parts, output_kind)?;
        check_statistics(&parts, output_kind)?;
        let is_split = |index: u32| parts.nodes.get(index as usize).is_some_and(|n| !n.is_leaf());
        ensure!(
            parts.precision_losses.iter().all(|&(index, _)| is_split(index)),
            "a precision loss refers to a node that is not a split"
        );
        ensure!(
            parts.category_orders.is_empty() || parts.category_sets.is_empty(),
            "a tree has both category orders and category sets"
        );
        if key_encodings
            .iter()
            .any(|key_encoding| matches!(key_encoding, KeyEncoding::Categorical { .. }))
        {
            let has_category_mapping = |node: &Node| {
                node.is_leaf()
                    || !matches!(key_encodings[node.feature()], KeyEncoding::Categorical { .. })
                    || parts.category_orders.get_table(node.feature()).is_some()
                    || parts.category_sets.get_set(*node).is_some()
            };
            ensure!(
                parts.nodes.iter().all(has_category_mapping),
                "a categorical split has no category order or set"
            );
        }
        Ok(Self { parts, n_features: key_encodings.len(), depth, output_kind })
    }

    pub fn parts(&self) -> &TreeParts {
        &self.parts
    }

    #[inline(always)]
    pub fn nodes(&self) -> &[Node] {
        &self.parts.nodes
    }

    /// The memory that the tree occupies, without its category subsets and spare capacity.
    pub fn byte_count(&self) -> usize {
        let TreeParts { nodes, entries, leaves, split_statistics, category_orders, .. } =
            &self.parts;
        size_of::<Self>()
            + size_of_val(&nodes[..])
            + size_of_val(&entries[..])
            + size_of_val(&leaves.row_counts[..])
            + size_of::<f64>()
                * (leaves.weights.len() + leaves.impurities.len() + split_statistics.len())
            + category_orders.byte_count()
    }

    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The maximum number of splits between the root and a leaf.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn output_kind(&self) -> OutputKind {
        self.output_kind
    }

    /// Returns the child of `node` for a feature value with this `key`.
    #[inline(always)]
    pub fn select_child(&self, node: Node, key: OrderedKey) -> usize {
        let TreeParts { category_orders, category_sets, .. } = &self.parts;
        match (category_orders.is_empty(), category_sets.is_empty()) {
            (true, true) => node.select_child(key),
            (true, false) => category_sets.select_child(node, key),
            (false, _) => {
                node.select_child(category_orders.get_category_rank(node.feature_offset(), key))
            }
        }
    }

    /// Returns a bit for each of up to 64 `keys`, set if [`Tree::select_child`] sends it right.
    #[inline(always)]
    pub fn compute_right_mask(&self, split: Node, keys: &[OrderedKey]) -> u64 {
        #[inline(always)]
        fn build_mask(keys: &[OrderedKey], goes_right: impl Fn(OrderedKey) -> bool) -> u64 {
            let mut bits = 0;
            for (lane, &key) in keys.iter().enumerate() {
                bits |= u64::from(goes_right(key)) << lane;
            }
            bits
        }
        let TreeParts { category_orders, category_sets, .. } = &self.parts;
        // Without category lookups, the loop is auto-vectorized.
        if category_orders.get_table(split.feature()).is_none()
            && category_sets.get_set(split).is_none()
        {
            build_mask(keys, |key| split.select_child(key) != split.left_child())
        } else {
            build_mask(keys, |key| self.select_child(split, key) != split.left_child())
        }
    }

    /// Returns one output of the leaf at index `leaf`.
    #[inline(always)]
    pub fn get_leaf_value(&self, leaf: usize, output: usize) -> f64 {
        let mut result = 0.0;
        self.for_each_leaf_value(self.nodes()[leaf], |index, value| {
            result += if index == output { value } else { 0.0 }
        });
        result
    }

    /// Calls `visit` with each output that a leaf predicts and its value. The others are zero.
    #[inline(always)]
    pub fn for_each_leaf_value(&self, leaf: Node, mut visit: impl FnMut(usize, f64)) {
        match (self.output_kind, leaf.entry_range()) {
            (OutputKind::Value, _) => visit(0, leaf.value()),
            (_, (class, 0)) => visit(class, 1.0),
            (_, (start, len)) => {
                for entry in &self.parts.entries[start..start + len] {
                    visit(entry.output as usize, entry.value);
                }
            }
        }
    }
}

/// Validates the tree structure and returns its depth.
fn check_topology(nodes: &[Node], n_features: usize) -> Result<usize> {
    ensure!(nodes.len() % 2 == 1 && nodes.len() <= MAX_NODES, "a tree has {} nodes", nodes.len());
    // `depths[k + 1]` is the depth of siblings 2k + 1 and 2k + 2, or 0 until their parent is seen.
    // `depths[0]` serves the root, and then absorbs the branchless writes of leaves.
    let mut depths = vec![0u32; nodes.len() / 2 + 1];
    let mut split_count = 0;
    let mut is_valid = true;
    for (index, node) in nodes.iter().enumerate() {
        let left = node.left_child();
        let is_valid_split = (index < left) & (left % 2 == 1) & (left < nodes.len());
        let is_valid_split = is_valid_split
            & (node.feature_offset().wrapping_sub(1) < n_features)
            & (node.payload() != MISSING_KEY);
        is_valid &= is_valid_split | (node.is_leaf() & (left == index));
        depths[usize::from(is_valid_split) * left.div_ceil(2)] = depths[index.div_ceil(2)] + 1;
        split_count += usize::from(is_valid_split);
    }
    ensure!(
        is_valid && split_count == nodes.len() / 2 && !depths[1..].contains(&0),
        "a tree's nodes do not form a tree"
    );
    Ok(depths[1..].iter().fold(0, |max_depth, &depth| depth.max(max_depth)) as usize)
}

fn check_predictions(parts: &TreeParts, output_kind: OutputKind) -> Result<()> {
    let width = output_kind.width();
    let mut entries_used = 0;
    let mut is_valid = true;
    for node in &parts.nodes {
        let (start, len) = node.entry_range();
        let is_valid_leaf = match output_kind {
            OutputKind::Value => node.value().is_finite(),
            OutputKind::Classes(_) | OutputKind::Vector(_) => {
                entries_used += usize::from(node.is_leaf()) * len;
                ((len == 0) & (start < width)) | ((len > 0) & (start + len <= parts.entries.len()))
            }
        };
        is_valid &= is_valid_leaf | !node.is_leaf();
    }
    let is_valid_entry =
        |entry: &LeafEntry| (entry.output as usize) < width && entry.value.is_finite();
    is_valid &= entries_used == parts.entries.len() && parts.entries.iter().all(is_valid_entry);
    ensure!(is_valid, "a leaf's prediction is out of range");
    Ok(())
}

fn check_statistics(parts: &TreeParts, output_kind: OutputKind) -> Result<()> {
    let LeafStatistics { row_counts, weights, impurities } = &parts.leaves;
    let n_leaves = parts.nodes.len().div_ceil(2);
    let is_positive = |value: &f64| value.is_finite() && *value > 0.0;
    let is_valid = row_counts.len() == n_leaves
        && weights.len() == n_leaves
        && (impurities.is_empty() || impurities.len() == n_leaves)
        && weights.iter().all(is_positive)
        && [0, 1, 1 + output_kind.width()]
            .map(|per_split| per_split.saturating_mul(n_leaves - 1))
            .contains(&parts.split_statistics.len())
        && impurities.iter().chain(&parts.split_statistics).all(|value| value.is_finite())
        && [parts.scales.weight, parts.scales.target].iter().all(is_positive);
    ensure!(is_valid, "a leaf's statistics are out of range");
    Ok(())
}
