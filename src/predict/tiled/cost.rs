//! Decides between tiled and plain traversal. Costs are measured nanoseconds on one core. Tests omit
//! some of them, to cover tiling with few trees.

use std::sync::Arc;

use super::keys::needs_ranks;
use super::packed_trees::{MAX_PACKED_FEATURES, MAX_PACKED_NODES};
use crate::data::{FeatureMatrix, KeyEncoding};
use crate::model::{Tree, TreeEnsemble};
use crate::predict::category_remap::{MAX_REMAPPED_FEATURES, count_categorical_features};

/// The limit on a block's keys and outputs, which each group of trees reads from the shared cache.
const MAX_BLOCK_BYTES: usize = 4 << 20;
/// With more features, a tile exceeds the L1 cache, and a traversal reads few of its keys.
const MAX_FEATURES: usize = 256;
const _: () = assert!(MAX_FEATURES <= MAX_PACKED_FEATURES);

/// Tiling saves this in one traversal for each level of a balanced tree, and for each squared level
/// of an unbalanced one.
const SAVING_PER_LEVEL: f64 = 0.3;
const SAVING_PER_SQUARED_LEVEL: f64 = 0.06;
/// A tree is unbalanced if it is this much deeper than a complete tree of its size.
const MIN_EXCESS_DEPTH: f64 = 4.0;
const COST_PER_TOP: f64 = if cfg!(test) { 0.0 } else { 1500.0 };
const COST_PER_NODE: f64 = 1.5;
const COST_PER_VALUE: f64 = 0.8;
/// The extra costs for a feature that needs ranks.
const COST_PER_RANKED_NODE: f64 = if cfg!(test) { 0.0 } else { 10.0 };
const COST_PER_RANKED_VALUE: f64 = if cfg!(test) { 0.0 } else { 35.0 };
/// A feature's ranks cost this fraction if it has few unique values.
const REPEATED_VALUE_FACTOR: f64 = 0.35;
/// The rows from which each feature's cost is estimated. Few unique values show as repeats in them.
const PROBED_ROWS: usize = 128;
const MIN_REPEATED_VALUES: usize = 3;

/// Returns the most rows in a block, given the bytes of one row's outputs.
pub fn limit_tiled_rows(n_features: usize, output_bytes: usize) -> usize {
    (MAX_BLOCK_BYTES / (n_features * size_of::<u32>() + output_bytes)).max(1)
}

/// Returns whether tiled traversal supports `ensemble`, and is faster for blocks of `row_count` rows
/// of `matrix`.
pub fn is_tiled_faster(ensemble: &TreeEnsemble, matrix: &FeatureMatrix, row_count: usize) -> bool {
    let (trees, n_features) = (ensemble.trees(), ensemble.key_encodings().len());
    let (node_count, value_count) = (ensemble.n_nodes() as f64, (row_count * n_features) as f64);
    let level_count = (node_count / trees.len() as f64).log2();
    let saving_per_row = match trees[0].depth() as f64 >= level_count + MIN_EXCESS_DEPTH {
        true => SAVING_PER_SQUARED_LEVEL * level_count * level_count,
        false => SAVING_PER_LEVEL * level_count,
    };
    let saving_per_tree = saving_per_row * row_count as f64 - COST_PER_TOP;
    let saving = saving_per_tree * trees.len() as f64
        - COST_PER_NODE * node_count
        - COST_PER_VALUE * value_count;
    let ranking_cost = COST_PER_RANKED_NODE * node_count + COST_PER_RANKED_VALUE * value_count;
    let is_supported = |tree: &Arc<Tree>| {
        tree.nodes().len() <= MAX_PACKED_NODES && tree.parts().category_sets.is_empty()
    };
    saving > 0.0
        && n_features <= MAX_FEATURES
        && count_categorical_features(ensemble) <= MAX_REMAPPED_FEATURES
        && trees.iter().all(is_supported)
        && saving > ranking_cost * estimate_ranking_factor(matrix, ensemble.key_encodings())
}

/// Returns the fraction of the full cost of ranks that the features of `matrix` incur.
fn estimate_ranking_factor(matrix: &FeatureMatrix, key_encodings: &[KeyEncoding]) -> f64 {
    let rows = (0..matrix.n_rows()).step_by(matrix.n_rows() / PROBED_ROWS + 1);
    let estimate_factor = |(feature, &encoding): (usize, &KeyEncoding)| {
        let mut keys: Vec<_> =
            rows.clone().map(|row| matrix.get_key(encoding, row, feature)).collect();
        if !keys.iter().any(|&key| needs_ranks(encoding, key)) {
            return 0.0;
        }
        keys.sort_unstable();
        let repeated_count = keys.chunk_by(|a, b| a == b).filter(|run| run.len() > 1).count();
        if repeated_count >= MIN_REPEATED_VALUES { REPEATED_VALUE_FACTOR } else { 1.0 }
    };
    key_encodings.iter().enumerate().map(estimate_factor).sum::<f64>() / key_encodings.len() as f64
}
