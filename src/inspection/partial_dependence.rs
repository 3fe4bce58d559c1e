//! Partial dependence and individual conditional expectation (ICE) curves.
//!
//! All rows and grid points traverse a tree together. A split on a grid feature partitions the
//! points, and any other split partitions the rows, so each leaf receives exactly the pairs that
//! reach it.

use std::ops::Range;

use super::row_selection::RowSelection;
use crate::data::{FeatureMatrix, OrderedKey, partition_stable};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::try_allocate;
use crate::model::{Node, Tree, TreeEnsemble, TreeWeight};
use crate::predict::accumulate_weighted_leaf;
use crate::simd::{SimdLevel, vectorized};

const BLOCK_KEYS: usize = 1 << 22;
const BLOCK_ROWS: usize = 1 << 15;
const MAX_ICE_BLOCK_ROWS: usize = 2048;
/// Fixed, so that sums do not depend on the thread count.
const TREE_GROUPS: usize = 16;

/// Grid points, each of which assigns values to the same features.
pub struct DependenceGrid {
    /// For each feature of the ensemble, the key of each point; empty if it is not a grid feature.
    keys: Vec<Vec<OrderedKey>>,
    n_points: usize,
}

impl DependenceGrid {
    /// `points` has one row per point, and one column per entry of `features`.
    pub fn new(
        ensemble: &TreeEnsemble,
        features: &[usize],
        points: &FeatureMatrix,
    ) -> Result<Self> {
        let (key_encodings, n_points) = (ensemble.key_encodings(), points.n_rows());
        ensure!(n_points > 0, "the grid has no points");
        let is_valid = features.len() == points.n_features()
            && features.iter().all(|&c| c < key_encodings.len());
        ensure!(is_valid, "the grid's features do not match its points or are out of range");
        let mut keys = vec![Vec::new(); key_encodings.len()];
        for (index, &feature) in features.iter().enumerate() {
            keys[feature] = vec![0; n_points];
            points.get_feature(index).write_keys(
                key_encodings[feature],
                0..n_points,
                &mut keys[feature],
                1,
            );
        }
        Ok(Self { keys, n_points })
    }
}

/// The mean prediction at each point: `points × outputs`.
pub fn compute_partial_dependence(
    selection: &RowSelection,
    grid: &DependenceGrid,
    executor: &Executor,
) -> Result<Vec<f64>> {
    ensure!(selection.len() > 0, "X has no rows");
    let ensemble = selection.ensemble;
    if !ensemble.aggregation().link().is_linear() {
        return average_ice_curves(selection, grid, executor);
    }
    let (width, n_trees) = (ensemble.output_width(), ensemble.trees().len());
    let (group_size, row_weight) = (n_trees.div_ceil(TREE_GROUPS), 1.0 / selection.len() as f64);
    let mut average: Vec<f64> = try_allocate(grid.n_points, width)?;
    let mut keys = Vec::new();
    executor.add_total_work(selection.len() * n_trees);
    for positions in selection.iter_blocks(max_block_rows(ensemble)) {
        selection.fill_keys_by_feature(&mut keys, positions.clone());
        let groups = (0..n_trees).step_by(group_size);
        let cost = selection.estimate_cost().saturating_mul(grid.n_points);
        let groups = executor.map_parallel(
            groups,
            cost,
            GridTraversal::default,
            |traversal, first_tree| {
                let mut sums = vec![0.0; grid.n_points * width];
                for index in first_tree..n_trees.min(first_tree + group_size) {
                    let tree = &*ensemble.trees()[index];
                    traversal.traverse_tree(
                        tree,
                        &keys,
                        grid,
                        executor,
                        |leaf, rows, points| {
                            let fraction = rows.len() as f64 * row_weight;
                            for &point in points {
                                accumulate_weighted_leaf(
                                    ensemble.tree_weight(index).scale_by(fraction),
                                    tree,
                                    tree.nodes()[leaf],
                                    &mut sums[point as usize * width..],
                                );
                            }
                        },
                    )?;
                    executor.add_completed_work(positions.len());
                }
                Ok(sums)
            },
        )?;
        groups.iter().for_each(|sums| add_elementwise(&mut average, sums));
    }
    average.chunks_mut(width).for_each(|sums| ensemble.finalize_prediction(sums, n_trees));
    Ok(average)
}

/// Each row's prediction at each point: `rows × points × outputs`.
pub fn compute_ice_curves(
    selection: &RowSelection,
    grid: &DependenceGrid,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let width = selection.ensemble.output_width();
    let block_rows =
        selection.choose_block_rows(max_block_rows(selection.ensemble).min(MAX_ICE_BLOCK_ROWS));
    let mut curves = try_allocate(selection.len(), grid.n_points * width)?;
    executor.add_total_work(selection.len());
    let blocks = selection
        .iter_blocks(block_rows)
        .zip(curves.chunks_mut(block_rows * grid.n_points * width));
    let cost = selection.estimate_cost().saturating_mul(grid.n_points);
    executor.map_parallel(blocks, cost, IceWorkspace::default, |workspace, (positions, out)| {
        workspace.compute_curves(selection, positions, grid, out, executor)
    })?;
    Ok(curves)
}

/// Computes the partial dependence for a nonlinear link.
fn average_ice_curves(
    selection: &RowSelection,
    grid: &DependenceGrid,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let len = grid.n_points * selection.ensemble.output_width();
    let max_rows =
        max_block_rows(selection.ensemble).min(BLOCK_KEYS / len).clamp(1, MAX_ICE_BLOCK_ROWS);
    let blocks: Vec<_> = selection.iter_blocks(selection.choose_block_rows(max_rows)).collect();
    let mut average = vec![0.0; len];
    executor.add_total_work(selection.len());
    for batch in blocks.chunks((BLOCK_KEYS / len).max(executor.thread_count())) {
        let cost = selection.estimate_cost().saturating_mul(grid.n_points);
        let totals =
            executor.map_parallel(batch, cost, IceWorkspace::default, |workspace, positions| {
                let mut rows = try_allocate(positions.len(), len)?;
                workspace.compute_curves(
                    selection,
                    positions.clone(),
                    grid,
                    &mut rows,
                    executor,
                )?;
                let mut total = vec![0.0; len];
                rows.chunks(len).for_each(|curve| add_elementwise(&mut total, curve));
                Ok(total)
            })?;
        totals.iter().for_each(|total| add_elementwise(&mut average, total));
    }
    average.iter_mut().for_each(|total| *total /= selection.len() as f64);
    Ok(average)
}

fn add_elementwise(totals: &mut [f64], parts: &[f64]) {
    totals.iter_mut().zip(parts).for_each(|(total, part)| *total += part);
}

/// Scratch buffers for the curves of a block of rows.
#[derive(Default)]
struct IceWorkspace {
    traversal: GridTraversal,
    keys: Vec<OrderedKey>,
}

impl IceWorkspace {
    /// `out` is `rows × points × outputs`, and starts as zeros.
    fn compute_curves(
        &mut self,
        selection: &RowSelection,
        positions: Range<usize>,
        grid: &DependenceGrid,
        out: &mut [f64],
        executor: &Executor,
    ) -> Result<()> {
        let (ensemble, width) = (selection.ensemble, selection.ensemble.output_width());
        selection.fill_keys_by_feature(&mut self.keys, positions.clone());
        for (index, tree) in ensemble.trees().iter().enumerate() {
            let TreeWeight { output_offset, weight } = ensemble.tree_weight(index);
            self.traversal.traverse_tree(
                tree,
                &self.keys,
                grid,
                executor,
                |leaf, rows, points| {
                    tree.for_each_leaf_value(tree.nodes()[leaf], |output, value| {
                        let value = weight * value;
                        for &row in rows {
                            let curve = &mut out
                                [row as usize * grid.n_points * width + output_offset + output..];
                            points.iter().for_each(|&point| curve[point as usize * width] += value);
                        }
                    });
                },
            )?;
        }
        out.chunks_mut(width)
            .for_each(|sums| ensemble.finalize_prediction(sums, ensemble.trees().len()));
        executor.add_completed_work(positions.len());
        Ok(())
    }
}

fn max_block_rows(ensemble: &TreeEnsemble) -> usize {
    (BLOCK_KEYS / ensemble.key_encodings().len()).clamp(16, BLOCK_ROWS)
}

/// Row and point indices, partitioned so that those of a node are contiguous.
#[derive(Default)]
struct GridTraversal {
    rows: Vec<u32>,
    points: Vec<u32>,
    scratch: Vec<u32>,
    stack: Vec<(usize, [Range<usize>; 2])>,
}

impl GridTraversal {
    /// Calls `visit_leaf` with each reached leaf, its rows and its points. `keys` is feature-major.
    fn traverse_tree(
        &mut self,
        tree: &Tree,
        keys: &[OrderedKey],
        grid: &DependenceGrid,
        executor: &Executor,
        mut visit_leaf: impl FnMut(usize, &[u32], &[u32]),
    ) -> Result<()> {
        let Self { rows, points, scratch, stack } = self;
        let n_rows = keys.len() / grid.keys.len();
        for (indices, len) in [(&mut *rows, n_rows), (&mut *points, grid.n_points)] {
            indices.clear();
            indices.extend(0..len as u32);
        }
        scratch.resize(n_rows.max(grid.n_points), 0);
        stack.clear();
        stack.push((0, [0..n_rows, 0..grid.n_points]));
        vectorized!(SimdLevel::selected(), _simd => {
            while let Some((mut node_index, mut ranges)) = stack.pop() {
                executor.check_cancelled()?;
                while !tree.nodes()[node_index].is_leaf() {
                    let node = tree.nodes()[node_index];
                    let (axis, indices, feature_keys) = match &grid.keys[node.feature()][..] {
                        [] => (0, &mut *rows, &keys[node.feature() * n_rows..][..n_rows]),
                        feature_keys => (1, &mut *points, feature_keys),
                    };
                    let Range { start, end } = ranges[axis];
                    let middle = start + partition_by_split(tree, node, feature_keys, &mut indices[start..end], scratch);
                    if start < middle && middle < end {
                        let mut right = ranges.clone();
                        (ranges[axis].end, right[axis].start) = (middle, middle);
                        stack.push((node.left_child() + 1, right));
                    }
                    node_index = node.left_child() + usize::from(middle == start);
                }
                let [row_range, point_range] = ranges;
                visit_leaf(node_index, &rows[row_range], &points[point_range]);
            }
            Ok(())
        })
    }
}

/// Moves the items that go left to the front, and returns their count.
#[inline(always)]
fn partition_by_split(
    tree: &Tree,
    node: Node,
    feature_keys: &[OrderedKey],
    items: &mut [u32],
    scratch: &mut [u32],
) -> usize {
    partition_stable(items, scratch, |item| {
        tree.select_child(node, feature_keys[item as usize]) == node.left_child()
    })
}
