//! A tree under construction, and its conversion to the model's `TreeParts`.
//!
//! Ranks are converted to thresholds only at the end, in one pass whose cache misses overlap.

use crate::criterion::FittedLeaf;
use crate::data::{Float32Collisions, OrderedKey, RankedMatrix};
use crate::error::Result;
use crate::memory::{Reservation, reserve_memory};
use crate::model::{
    CategoryOrders, CategorySets, LeafEntry, LeafStatistics, Node, ScaleFactors, TreeParts,
};
use crate::simd::ensure_len;
use crate::split::MissingDirection;

/// The values around a threshold are prefetched this many splits ahead.
const PREFETCH_DISTANCE: usize = 12;

pub fn reserve_tree_memory(byte_count: usize) -> Result<Reservation> {
    let advice = "Lower n_estimators, max_samples, max_depth or n_jobs.";
    reserve_memory(byte_count, "growing the next tree", advice)
}

/// A threshold before its conversion to an `OrderedKey`.
#[derive(Clone, Copy, Debug)]
pub enum PendingThreshold {
    /// Between two ranks. The upper one is `i32::MAX` if only missing values go right.
    BetweenRanks(i32, i32),
    Key(OrderedKey),
    /// An index into `PartialTree::category_sets`.
    CategorySet(usize),
}

/// A chosen split, independent of its node index.
#[derive(Clone, Copy)]
pub struct SplitRecord {
    pub feature: u32,
    pub threshold: PendingThreshold,
    pub missing_direction: MissingDirection,
    /// The start of the node's statistics in `PartialTree::node_statistics`.
    pub statistics_offset: u32,
}

/// What the payload of a split's node holds until the tree is complete.
#[derive(Clone, Copy)]
enum PayloadKind {
    /// `upper << 32 | lower`
    Ranks,
    Key,
    CategorySet,
}

/// The part of a [`SplitRecord`] that does not fit in its node.
#[derive(Clone, Copy)]
struct SplitEntry {
    index: u32,
    statistics_offset: u32,
    payload_kind: PayloadKind,
    missing_direction: MissingDirection,
}

impl SplitEntry {
    #[inline(always)]
    fn decode_threshold(&self, node: Node) -> PendingThreshold {
        let payload = node.payload();
        match self.payload_kind {
            PayloadKind::Ranks => {
                PendingThreshold::BetweenRanks(payload as i32, (payload >> 32) as i32)
            }
            PayloadKind::Key => PendingThreshold::Key(payload),
            PayloadKind::CategorySet => PendingThreshold::CategorySet(payload as usize),
        }
    }
}

/// The `k`-th split's children are nodes `2k + 1` and `2k + 2`.
#[derive(Default)]
pub struct PartialTree {
    /// Completed in place and moved to the fitted tree, so that a large tree is never copied.
    nodes: Vec<Node>,
    splits: Vec<SplitEntry>,
    /// By node, the statistics of the leaves. `impurities` omits trailing zeros.
    weights: Vec<f64>,
    row_counts: Vec<u32>,
    impurities: Vec<f64>,
    pub entries: Vec<LeafEntry>,
    category_sets: Vec<Vec<u32>>,
    /// The values that `Criterion::append_node_statistics` appended for the split nodes.
    pub node_statistics: Vec<f64>,
    pub statistics_per_split: usize,
}

impl PartialTree {
    /// Resets to a tree of only the root.
    pub fn reset(&mut self) {
        self.nodes.clear();
        // The previous tree predicts the size of this one.
        self.nodes.reserve(2 * self.splits.len() + self.splits.len() / 8);
        self.splits.clear();
        self.weights.clear();
        self.row_counts.clear();
        self.impurities.clear();
        self.entries.clear();
        self.category_sets.clear();
        self.node_statistics.clear();
        self.statistics_per_split = 0;
        self.append_nodes::<1>();
    }

    #[inline(always)]
    fn append_nodes<const N: usize>(&mut self) {
        self.nodes.extend_from_slice(&[Node::new_leaf(0, 0); N]);
        self.weights.extend_from_slice(&[0.0; N]);
        self.row_counts.extend_from_slice(&[0; N]);
    }

    #[inline]
    pub fn byte_count(&self) -> usize {
        self.nodes.len() * (size_of::<Node>() + size_of::<f64>() + size_of::<u32>())
            + size_of_val(&self.splits[..])
            + size_of_val(&self.impurities[..])
            + size_of_val(&self.entries[..])
            + size_of_val(&self.node_statistics[..])
    }

    /// Returns the index of the left child.
    #[inline(always)]
    pub fn add_split(&mut self, index: u32, record: SplitRecord) -> u32 {
        let SplitRecord { feature, threshold, missing_direction, statistics_offset } = record;
        let (payload_kind, payload) = match threshold {
            PendingThreshold::BetweenRanks(lower, upper) => {
                (PayloadKind::Ranks, (upper as u64) << 32 | lower as u64)
            }
            PendingThreshold::Key(key) => (PayloadKind::Key, key),
            PendingThreshold::CategorySet(set_index) => {
                (PayloadKind::CategorySet, set_index as u64)
            }
        };
        let left = self.nodes.len() as u32;
        self.nodes[index as usize] = Node::new_split(feature, payload, false, left);
        self.splits.push(SplitEntry { index, statistics_offset, payload_kind, missing_direction });
        self.append_nodes::<2>();
        left
    }

    /// A leaf without impurity or entries may later be replaced by a split or another leaf.
    #[inline(always)]
    pub fn add_leaf(
        &mut self,
        FittedLeaf { node, weight, impurity }: FittedLeaf,
        row_count: usize,
    ) {
        let index = node.left_child();
        (self.nodes[index], self.weights[index], self.row_counts[index]) =
            (node, weight, row_count as u32);
        if impurity != 0.0 {
            ensure_len(&mut self.impurities, index + 1)[index] = impurity;
        }
    }

    pub fn add_category_set(&mut self, categories: Vec<u32>) -> PendingThreshold {
        self.category_sets.push(categories);
        PendingThreshold::CategorySet(self.category_sets.len() - 1)
    }

    /// Attaches the tree in `other` as the subtree of node `root`.
    pub fn attach_subtree(&mut self, root: u32, other: &Self) {
        let index_offset = self.nodes.len() as u32 - 1;
        let renumber = |index: u32| if index == 0 { root } else { index_offset + index };
        for entry in &other.splits {
            let node = other.nodes[entry.index as usize];
            let threshold = match entry.decode_threshold(node) {
                PendingThreshold::CategorySet(set_index) => {
                    PendingThreshold::CategorySet(set_index + self.category_sets.len())
                }
                threshold => threshold,
            };
            let record = SplitRecord {
                feature: node.feature() as u32,
                threshold,
                missing_direction: entry.missing_direction,
                statistics_offset: entry.statistics_offset + self.node_statistics.len() as u32,
            };
            self.add_split(renumber(entry.index), record);
        }
        for (index, node) in other.nodes.iter().enumerate().filter(|(_, node)| node.is_leaf()) {
            let node = match node.entry_range() {
                (start, len @ 1..) if !other.entries.is_empty() => Node::new_entries_leaf(
                    renumber(index as u32),
                    (start + self.entries.len()) as u32,
                    len as u32,
                ),
                _ => Node::new_leaf(renumber(index as u32), node.payload()),
            };
            let impurity = other.impurities.get(index).copied().unwrap_or(0.0);
            let leaf = FittedLeaf { node, weight: other.weights[index], impurity };
            self.add_leaf(leaf, other.row_counts[index] as usize);
        }
        self.entries.extend(&other.entries);
        self.category_sets.extend_from_slice(&other.category_sets);
        self.node_statistics.extend(&other.node_statistics);
    }

    pub fn build_tree_parts(
        &mut self,
        ranked_matrix: &RankedMatrix,
        category_orders: &CategoryOrders,
        scales: ScaleFactors,
        f32_collisions: &Float32Collisions,
    ) -> Result<TreeParts> {
        let _reservation = reserve_tree_memory(self.byte_count() / 2)?;
        let mut nodes = std::mem::take(&mut self.nodes);
        nodes.shrink_to_fit();
        let mut is_feature_used = vec![false; ranked_matrix.key_encodings.len()];
        let (mut category_sets, mut precision_losses) = (Vec::new(), Vec::new());
        for (split_index, split) in self.splits.iter().enumerate().rev() {
            let upcoming = &self.splits[split_index.saturating_sub(PREFETCH_DISTANCE)];
            let node = nodes[upcoming.index as usize];
            if let PendingThreshold::BetweenRanks(lower, upper) = upcoming.decode_threshold(node) {
                let unique_values = ranked_matrix.unique_values(node.feature());
                unique_values.prefetch_value(lower);
                unique_values.prefetch_value(upper);
            }
            let (index, node) = (split.index, nodes[split.index as usize]);
            let (left, feature) = (2 * split_index + 1, node.feature());
            let (left_weight, right_weight) = (self.weights[left], self.weights[left + 1]);
            self.weights[index as usize] = left_weight + right_weight;
            // If the node had no missing values, they go to the heavier child.
            let missing_goes_right = (split.missing_direction == MissingDirection::Right)
                | ((split.missing_direction == MissingDirection::Absent)
                    & (right_weight >= left_weight));
            let encoding = ranked_matrix.key_encodings[feature];
            let (threshold, adjacent_keys) = match split.decode_threshold(node) {
                PendingThreshold::BetweenRanks(_, i32::MAX) => (OrderedKey::MAX, None),
                PendingThreshold::BetweenRanks(lower, upper) => {
                    let (lower, upper) = ranked_matrix
                        .unique_values(feature)
                        .find_keys_around_split(encoding, lower, upper);
                    (encoding.compute_midpoint(lower, upper), Some((lower, upper)))
                }
                PendingThreshold::Key(key) => (key, f32_collisions.find_pair_around(feature, key)),
                PendingThreshold::CategorySet(set_index) => {
                    category_sets.push(std::mem::take(&mut self.category_sets[set_index]));
                    (category_sets.len() as OrderedKey, None)
                }
            };
            if let Some(precision_loss) = adjacent_keys
                .and_then(|(lower, upper)| encoding.detect_precision_loss(lower, threshold, upper))
            {
                precision_losses.push((index, precision_loss));
            }
            nodes[index as usize] =
                Node::new_split(feature as u32, threshold, missing_goes_right, left as u32);
            is_feature_used[feature] = true;
        }
        let (leaves, entries) = self.collect_leaves_in_node_order(&mut nodes);
        let get_statistics = |node: &Node| {
            &self.node_statistics[self.splits[node.left_child() / 2].statistics_offset as usize..]
                [..self.statistics_per_split]
        };
        let nodes_with_statistics = if self.statistics_per_split == 0 { &[] } else { &nodes[..] };
        let split_statistics = nodes_with_statistics
            .iter()
            .filter(|node| !node.is_leaf())
            .flat_map(get_statistics)
            .copied()
            .collect();
        let validated_sets = CategorySets::new(&ranked_matrix.key_encodings, category_sets)?;
        Ok(TreeParts {
            nodes,
            entries,
            leaves,
            split_statistics,
            category_orders: category_orders.select_features(&is_feature_used),
            category_sets: validated_sets,
            scales,
            precision_losses,
        })
    }

    /// Returns the leaf statistics and entries in node order, and updates the entry ranges in
    /// `nodes`.
    fn collect_leaves_in_node_order(
        &mut self,
        nodes: &mut [Node],
    ) -> (LeafStatistics, Vec<LeafEntry>) {
        let mut entries = Vec::with_capacity(self.entries.len());
        if !self.entries.is_empty() {
            for node in nodes.iter_mut().filter(|node| node.is_leaf() & (node.entry_range().1 > 0))
            {
                let (start, len) = node.entry_range();
                *node = Node::new_entries_leaf(
                    node.left_child() as u32,
                    entries.len() as u32,
                    len as u32,
                );
                entries.extend(&self.entries[start..start + len]);
            }
        }
        if !self.impurities.is_empty() {
            self.impurities.resize(nodes.len(), 0.0);
        }
        let leaves = LeafStatistics {
            row_counts: select_leaf_values(nodes, &mut self.row_counts),
            weights: select_leaf_values(nodes, &mut self.weights),
            impurities: select_leaf_values(nodes, &mut self.impurities),
        };
        (leaves, entries)
    }
}

/// Returns those of the `values` by node that belong to leaves. Overwrites `values`.
fn select_leaf_values<T: Copy>(nodes: &[Node], values: &mut [T]) -> Vec<T> {
    let mut leaf_count = 0;
    for (index, node) in nodes[..values.len()].iter().enumerate() {
        values[leaf_count] = values[index];
        leaf_count += usize::from(node.is_leaf());
    }
    values[..leaf_count].to_vec()
}
