//! Finds the leaf of each training row in a new tree.

use std::sync::Arc;

use crate::data::{ByteRanks, RankedMatrix};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{CriterionKind, Node, Tree, TreeEnsemble};
use crate::predict::{
    BLOCK_ROWS, ByteBlock, ByteThreshold, ByteTree, FloatBlock, LeafValues, PredictionBatch,
};
use crate::simd::prefetch;

const CACHE_LINE_BYTES: usize = 64;

pub struct TrainingLeaves<'a> {
    tree: &'a Tree,
    ranked_matrix: &'a RankedMatrix<'a>,
    /// The byte features that the tree splits on.
    features: Vec<usize>,
    method: LeafMethod<'a>,
}

enum LeafMethod<'a> {
    /// A small tree on binned features is evaluated on demand, one block at a time.
    Bytewise(&'a ByteRanks, ByteTree<'a>, LeafValues),
    /// The node index of each row's leaf.
    Traversed(Vec<u32>),
}

impl<'a> TrainingLeaves<'a> {
    pub fn new(
        tree: &'a Arc<Tree>,
        ranked_matrix: &'a RankedMatrix<'a>,
        executor: &Executor,
    ) -> Result<Self> {
        let convert_tree = |byte_ranks: &'a ByteRanks| {
            let locate_split = |node: Node| {
                byte_ranks.features[node.feature()].as_ref()?;
                let last_left_bin =
                    ranked_matrix.unique_values(node.feature()).find_bin(node.payload())?;
                Some(ByteThreshold { index: node.feature(), threshold: last_left_bin as u8 })
            };
            let byte_tree = ByteTree::new(tree, locate_split)?;
            let values = LeafValues::new(tree, &byte_tree, 1.0);
            Some(LeafMethod::Bytewise(byte_ranks, byte_tree, values))
        };
        let method = match ranked_matrix.byte_ranks.as_ref().and_then(convert_tree) {
            Some(method) => method,
            None => LeafMethod::Traversed(traverse_tree(tree, ranked_matrix, executor)?),
        };
        let splits = tree.nodes().iter().filter(|node| !node.is_leaf());
        let mut features: Vec<_> = splits.map(|node| node.feature()).collect();
        features.sort_unstable();
        features.dedup();
        features.retain(|&feature| ranked_matrix.get_byte_column(feature).is_some());
        Ok(Self { tree, ranked_matrix, features, method })
    }

    /// Adds the leaf value of each row of block `block_index` to `scores`.
    pub fn add_values(&self, block_index: usize, scores: &mut FloatBlock) {
        match &self.method {
            LeafMethod::Bytewise(byte_ranks, byte_tree, values) => {
                values
                    .add_to_sums(&self.evaluate_block(byte_ranks, byte_tree, block_index), scores);
            }
            LeafMethod::Traversed(leaves) => {
                for (score, &leaf) in scores.iter_mut().zip(&leaves[block_index * BLOCK_ROWS..]) {
                    *score += self.tree.nodes()[leaf as usize].value();
                }
            }
        }
    }

    /// Calls `visit` with each row, in order, and the node index of its leaf.
    pub fn for_each_leaf(&self, mut visit: impl FnMut(usize, u32)) {
        let n_rows = self.ranked_matrix.matrix.n_rows();
        match &self.method {
            LeafMethod::Bytewise(byte_ranks, byte_tree, _) => {
                for block_index in 0..n_rows.div_ceil(BLOCK_ROWS) {
                    let leaves = self.evaluate_block(byte_ranks, byte_tree, block_index);
                    for (row, &leaf) in (block_index * BLOCK_ROWS..n_rows).zip(&leaves) {
                        visit(row, byte_tree.leaf_nodes[usize::from(leaf)]);
                    }
                }
            }
            LeafMethod::Traversed(leaves) => {
                (0..).zip(leaves).for_each(|(row, &leaf)| visit(row, leaf))
            }
        }
    }

    fn evaluate_block(
        &self,
        byte_ranks: &ByteRanks,
        byte_tree: &ByteTree,
        block_index: usize,
    ) -> ByteBlock {
        let get_block = |feature: usize| {
            let ranks = &byte_ranks.features[feature].as_ref().expect("`new` checked it").ranks;
            &ranks.as_chunks().0[block_index]
        };
        let read_categories = |feature: usize| match byte_ranks.features[feature] {
            Some(_) => get_block(feature).map(u32::from),
            None => {
                let (packed_ranks, mut keys) = (&self.ranked_matrix.packed_ranks, [0; BLOCK_ROWS]);
                let field = packed_ranks.fields[feature];
                let words =
                    &packed_ranks.words[field.word_index as usize][block_index * BLOCK_ROWS..];
                keys.iter_mut()
                    .zip(words)
                    .for_each(|(key, &word)| *key = field.extract_rank(word) as u32);
                keys
            }
        };
        // The processor does not prefetch so many interleaved columns by itself.
        for &feature in &self.features {
            let next_block = get_block(feature).as_ptr().wrapping_add(BLOCK_ROWS);
            (0..BLOCK_ROWS)
                .step_by(CACHE_LINE_BYTES)
                .for_each(|offset| prefetch(next_block.wrapping_add(offset)));
        }
        byte_tree.find_leaves(get_block, read_categories)
    }
}

fn traverse_tree(
    tree: &Arc<Tree>,
    ranked_matrix: &RankedMatrix,
    executor: &Executor,
) -> Result<Vec<u32>> {
    let key_encodings = ranked_matrix.key_encodings.as_slice().into();
    let ensemble =
        TreeEnsemble::new(vec![Arc::clone(tree)], key_encodings, CriterionKind::SquaredError)?;
    let batch = PredictionBatch::from_matrix(&ensemble, ranked_matrix.matrix);
    batch.fold_leaves(1, executor, |_, _, leaf, out| out[0] = leaf.left_child() as u32, |_| ())
}
