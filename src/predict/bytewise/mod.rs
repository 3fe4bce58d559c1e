//! Batch prediction for ensembles of small trees, as boosting grows them.
//!
//! Each value is converted once to a byte, its index among the ensemble's thresholds for its
//! feature. Every [`ByteTree`] then evaluates whole blocks of rows.

mod byte_tree;

pub use self::byte_tree::{BLOCK_ROWS, ByteBlock, ByteThreshold, ByteTree, FloatBlock, LeafValues};
use super::batch::PredictionBatch;
use crate::data::{
    ByteThresholds, FeatureMatrix, KeyEncoding, MISSING_KEY, OrderedKey, OutputKind,
};
use crate::error::Result;
use crate::executor::Executor;
use crate::memory::try_allocate;
use crate::model::{AdditiveModel, Node, TreeEnsemble};

/// Converting a split costs as much as traversing a tree for this many rows.
const MIN_ROWS_PER_SPLIT: usize = 16;
const BLOCKS_PER_TASK: usize = 8;

/// The thresholds that one byte encodes. A feature with more thresholds has several of these.
struct ByteEncoding {
    feature: usize,
    first_threshold: OrderedKey,
    thresholds: ByteThresholds,
}

/// Returns whether [`predict_bytewise`] supports `batch`, and is faster.
pub fn is_bytewise_faster(batch: PredictionBatch) -> bool {
    let PredictionBatch { ensemble, matrix, rows: None, in_bag_masks: None } = batch else {
        return false;
    };
    let (trees, split_count) = (ensemble.trees(), ensemble.n_nodes() / 2);
    matrix.as_csr().is_none()
        && matrix.n_rows() >= BLOCK_ROWS.max(MIN_ROWS_PER_SPLIT * split_count / trees.len())
        && trees[0].output_kind() == OutputKind::Value
        && trees.iter().all(|tree| ByteTree::supports_tree(tree))
}

/// Returns each row's weighted sums under `model`. `finish` transforms those of some rows.
pub fn predict_bytewise(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    model: &AdditiveModel,
    finish: &(dyn Fn(&mut [f64]) + Sync),
    executor: &Executor,
) -> Result<Vec<f64>> {
    let (key_encodings, n_rows, width) = (ensemble.key_encodings(), matrix.n_rows(), model.width());
    matrix.check_feature_count(key_encodings.len())?;
    let (encodings, first_encodings) = build_encodings(ensemble);
    let locate_split = |node: Node| {
        let own = &encodings[first_encodings[node.feature()]..first_encodings[node.feature() + 1]];
        let offset = own[1..].partition_point(|next| next.first_threshold <= node.payload());
        let threshold = own[offset].thresholds.encode_key(node.payload());
        Some(ByteThreshold { index: first_encodings[node.feature()] + offset, threshold })
    };
    let convert_tree = |(): &mut (), index: usize| {
        let (tree, tree_weight) = (&ensemble.trees()[index], model.tree_weight(index));
        let byte_tree = ByteTree::new(tree, locate_split).expect("`is_bytewise_faster` checked it");
        let values = LeafValues::new(tree, &byte_tree, tree_weight.weight);
        Ok((byte_tree, values, tree_weight.output_offset))
    };
    let trees = executor.map_parallel(
        0..ensemble.trees().len(),
        20 * ensemble.n_nodes(),
        || (),
        convert_tree,
    )?;
    let is_categorical =
        |feature: &usize| matches!(key_encodings[*feature], KeyEncoding::Categorical { .. });
    let categorical_features: Vec<usize> =
        (0..key_encodings.len()).filter(is_categorical).collect();

    let predict_block = |scratch: &mut BlockScratch, first_row: usize, out: &mut [f64]| {
        let BlockScratch { blocks, categories, sums } = scratch;
        let rows = first_row..first_row + out.len() / width;
        let read_keys = |feature: usize| {
            let mut keys = [MISSING_KEY; BLOCK_ROWS];
            matrix.get_feature(feature).write_key_range(
                key_encodings[feature],
                rows.clone(),
                &mut keys,
            );
            keys
        };
        blocks.clear();
        for own in encodings.chunk_by(|a, b| a.feature == b.feature) {
            let keys = read_keys(own[0].feature);
            blocks.extend(own.iter().map(|encoding| encoding.thresholds.encode_keys(&keys)));
        }
        categories.clear();
        categories.extend(
            categorical_features.iter().map(|&feature| read_keys(feature).map(|key| key as u32)),
        );
        let read_categories = |feature: usize| {
            categories[categorical_features.partition_point(|&other| other < feature)]
        };
        sums.clear();
        sums.resize(width, [0.0; BLOCK_ROWS]);
        for (tree, values, output) in &trees {
            let leaves = tree.find_leaves(|index| &blocks[index], read_categories);
            values.add_to_sums(&leaves, &mut sums[*output]);
        }
        for (offset, row) in out.chunks_mut(width).enumerate() {
            row.iter_mut().zip(&*sums).for_each(|(out, sums)| *out = sums[offset]);
        }
        finish(out);
    };
    let mut out = try_allocate(n_rows, width)?;
    executor.add_total_work(n_rows);
    let tasks = out.chunks_mut(BLOCKS_PER_TASK * BLOCK_ROWS * width).enumerate();
    let cost = n_rows.saturating_mul(trees.len() + 4 * encodings.len());
    executor.map_parallel(tasks, cost, BlockScratch::default, |scratch, (task, out)| {
        for (block, out) in out.chunks_mut(BLOCK_ROWS * width).enumerate() {
            executor.check_cancelled()?;
            predict_block(scratch, (task * BLOCKS_PER_TASK + block) * BLOCK_ROWS, out);
            executor.add_completed_work(out.len() / width);
        }
        Ok(())
    })?;
    Ok(out)
}

#[derive(Default)]
struct BlockScratch {
    /// One for each [`ByteEncoding`].
    blocks: Vec<ByteBlock>,
    /// The keys of each categorical feature.
    categories: Vec<[u32; BLOCK_ROWS]>,
    /// One for each output.
    sums: Vec<FloatBlock>,
}

/// Returns the encodings of the numeric features that have splits, and the index of each feature's
/// first encoding, followed by their number.
fn build_encodings(ensemble: &TreeEnsemble) -> (Vec<ByteEncoding>, Vec<usize>) {
    let mut thresholds = vec![Vec::new(); ensemble.key_encodings().len()];
    let nodes = ensemble.trees().iter().flat_map(|tree| tree.nodes());
    nodes
        .filter(|node| !node.is_leaf())
        .for_each(|node| thresholds[node.feature()].push(node.payload()));
    let (mut encodings, mut first_encodings) = (Vec::new(), vec![0]);
    for (feature, mut keys) in thresholds.into_iter().enumerate() {
        if !matches!(ensemble.key_encodings()[feature], KeyEncoding::Categorical { .. }) {
            keys.sort_unstable();
            keys.dedup();
            encodings.extend(keys.chunks(ByteThresholds::MAX_COUNT).map(|keys| ByteEncoding {
                feature,
                first_threshold: keys[0],
                thresholds: ByteThresholds::new(keys),
            }));
        }
        first_encodings.push(encodings.len());
    }
    (encodings, first_encodings)
}
