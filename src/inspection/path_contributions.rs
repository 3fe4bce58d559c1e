//! Path (Saabas) contributions: each split's change in node value is attributed to its feature.

use super::contributions::{Contributions, FeatureGroups};
use super::row_selection::RowSelection;
use super::tree_cache::{MAX_CACHED_VALUES, TreeCache, is_cacheable};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{Tree, TreeWeight, compute_node_values};
use crate::predict::{KeyBlock, accumulate_weighted_leaf};
use crate::simd::prefetch;

const BLOCK_ROWS: usize = 2048;
/// Fewer interleaved traversals cannot hide the memory latency.
const MIN_BLOCK_ROWS: usize = 64;

pub fn compute_path_contributions(
    selection: &RowSelection,
    feature_groups: FeatureGroups,
    cache: &TreeCache<Vec<f64>>,
    executor: &Executor,
) -> Result<Contributions> {
    let (ensemble, width) = (selection.ensemble, selection.ensemble.output_width());
    let (trees, row_width) = (ensemble.trees(), feature_groups.n_groups * width);
    let mut out = Contributions::zeros(selection, feature_groups)?;
    let max_batch_len = (MAX_CACHED_VALUES / (ensemble.n_nodes() / trees.len() * width)).max(1);
    let batch_len = if is_cacheable(ensemble) { trees.len() } else { max_batch_len };
    let block_rows = selection.choose_block_rows(BLOCK_ROWS).max(MIN_BLOCK_ROWS);
    executor.add_total_work(trees.len());
    for (batch_index, trees) in trees.chunks(batch_len).enumerate() {
        let get_tree_weight =
            |offset: usize| ensemble.tree_weight(batch_index * batch_len + offset);
        let cost = ensemble.n_nodes() * width;
        let values = cache.get_or_compute(ensemble, || {
            executor.map_parallel(
                trees,
                cost,
                || (),
                |(), tree| Ok(compute_node_values(tree, &tree.compute_node_weights())),
            )
        })?;
        for (offset, (tree, values)) in trees.iter().zip(&*values).enumerate() {
            let root = &values[..tree.output_kind().width()];
            let TreeWeight { output_offset: output, weight } = get_tree_weight(offset);
            out.base_values[output..].iter_mut().zip(root).for_each(|(sum, v)| *sum += weight * v);
        }
        let parts = out
            .values
            .chunks_mut(block_rows * row_width)
            .zip(out.scores.chunks_mut(block_rows * width));
        let blocks = selection.iter_blocks(block_rows).zip(parts);
        let scratch = <(KeyBlock, Vec<_>, Vec<_>)>::default;
        executor.map_parallel(
            blocks,
            selection.estimate_cost(),
            scratch,
            |scratch, (positions, (out, scores))| {
                let (keys, active_rows, leaves) = scratch;
                selection.fill_key_block(keys, positions.len(), |offset| positions.start + offset);
                leaves.resize(positions.len(), 0);
                for (offset, (tree, values)) in trees.iter().zip(&*values).enumerate() {
                    executor.check_cancelled()?;
                    let tree_weight @ TreeWeight { output_offset: output, weight } =
                        get_tree_weight(offset);
                    let get_index = |row: usize, feature: usize| {
                        row * row_width + feature_groups.group_by_feature[feature] * width + output
                    };
                    match tree.output_kind().width() {
                        1 => for_each_edge(
                            tree,
                            keys,
                            active_rows,
                            leaves,
                            |row, feature, parent, child| {
                                out[get_index(row, feature)] +=
                                    weight * (values[child] - values[parent]);
                            },
                        ),
                        tree_width => for_each_edge(
                            tree,
                            keys,
                            active_rows,
                            leaves,
                            |row, feature, parent, child| {
                                let pairs = values[child * tree_width..][..tree_width]
                                    .iter()
                                    .zip(&values[parent * tree_width..]);
                                for (contribution, (child, parent)) in
                                    out[get_index(row, feature)..].iter_mut().zip(pairs)
                                {
                                    *contribution += weight * (child - parent);
                                }
                            },
                        ),
                    }
                    for (row, &leaf) in leaves.iter().enumerate() {
                        accumulate_weighted_leaf(
                            tree_weight,
                            tree,
                            tree.nodes()[leaf as usize],
                            &mut scores[row * width..],
                        );
                    }
                }
                Ok(())
            },
        )?;
        executor.add_completed_work(trees.len());
    }
    Ok(out.rescale_sums(ensemble))
}

/// Traverses `tree` and writes each row's leaf to `leaves`. For each edge, `visit` receives the
/// row, the feature, the parent and the child. Rows are interleaved so that their loads overlap;
/// `active_rows` is a scratch buffer.
#[inline(always)]
fn for_each_edge(
    tree: &Tree,
    keys: &KeyBlock,
    active_rows: &mut Vec<u32>,
    leaves: &mut [u32],
    mut visit: impl FnMut(usize, usize, usize, usize),
) {
    let nodes = tree.nodes();
    leaves.fill(0);
    active_rows.clear();
    active_rows.extend(0..leaves.len() as u32);
    let mut active_count = if nodes[0].is_leaf() { 0 } else { active_rows.len() };
    while active_count > 0 {
        for &row in &active_rows[..active_count] {
            let parent = leaves[row as usize] as usize;
            let child = tree.select_child(
                nodes[parent],
                keys.row(row as usize)[nodes[parent].feature_offset()],
            );
            prefetch(&nodes[child]);
            leaves[row as usize] = child as u32;
            visit(row as usize, nodes[parent].feature(), parent, child);
        }
        let mut unfinished_count = 0;
        for slot in 0..active_count {
            let row = active_rows[slot];
            active_rows[unfinished_count] = row;
            unfinished_count += usize::from(!nodes[leaves[row as usize] as usize].is_leaf());
        }
        active_count = unfinished_count;
    }
}
