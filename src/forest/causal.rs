//! Causal forests: honest trees whose leaves hold the two moments of a treatment effect.

use std::sync::Arc;

use super::relabeled::{
    ForestConfig, compute_root_labels, fit_relabeled_trees, group_rows_by_node,
};
use crate::criterion::TreatmentEffectRelabeler;
use crate::data::{OutputKind, RankedMatrix, Target};
use crate::dataset::Dataset;
use crate::error::{Error, Result, ensure};
use crate::executor::Executor;
use crate::model::{Node, Tree, TreeEnsemble};
use crate::rng::{Rng, RngStream};
use crate::sampling::Bag;

/// Fits trees on `dataset.target`, which has each row's centered outcome and centered treatment.
///
/// A tree samples `bag_fraction` of the groups in its bag. Half of them choose its splits. The
/// other half gives each leaf the means of `treatment × outcome` and of `treatment²`.
pub fn fit_causal_forest(
    dataset: Dataset,
    groups: Option<&[u32]>,
    bag_fraction: f64,
    config: ForestConfig,
    executor: &Executor,
) -> Result<TreeEnsemble> {
    let Dataset { ranked_matrix, target, weights, sampler } = dataset;
    let n_rows = ranked_matrix.matrix.n_rows();
    let Target::Vectors { values, width: 2, .. } = target else {
        return Err(Error::Invalid("a causal forest needs an outcome and a treatment".into()));
    };
    target.validate(n_rows)?;
    ensure!(groups.is_none_or(|groups| groups.len() == n_rows), "each row needs one group");
    let (pairs, row_weights) = (values.as_chunks().0, weights.scaled.as_deref());
    let relabeler = TreatmentEffectRelabeler(pairs);
    let rows: Vec<i32> = match &weights.positive_rows {
        Some(rows) => rows.iter().map(|&row| row as i32).collect(),
        None => (0..n_rows as i32).collect(),
    };
    let labels = compute_root_labels(&relabeler, &rows, row_weights, n_rows)?;
    let dataset = Dataset { target: Target::Values(&labels), ..dataset };
    let compute_moments = |rows: &[u32]| {
        let add_row = |[product_sum, square_sum]: [f64; 2], &row: &u32| {
            let [outcome, treatment] = pairs[row as usize];
            let weighted = treatment * row_weights.map_or(1.0, |weights| weights[row as usize]);
            [product_sum + weighted * outcome, square_sum + weighted * treatment]
        };
        rows.iter().fold([0.0; 2], add_row).map(|sum| sum / rows.len().max(1) as f64)
    };

    let trees = fit_relabeled_trees(dataset, &relabeler, config, executor, |index, grow_tree| {
        let mut rng = Rng::new(config.seed, RngStream::Honesty, index);
        let [split_rows, mut leaf_rows] =
            split_bag(&sampler.sample_bag(index).rows, groups, bag_fraction, &mut rng);
        let tree = grow_tree(&Bag { counts: vec![1; split_rows.len()], rows: split_rows })?;
        fill_leaves(&tree, ranked_matrix, &mut leaf_rows, compute_moments, executor).map(Arc::new)
    })?;
    TreeEnsemble::new(trees, ranked_matrix.key_encodings.as_slice().into(), config.params.criterion)
}

/// Samples `fraction` of the groups of `rows`, and divides them into two halves. The first half is
/// not empty. The rows of a group must be contiguous.
fn split_bag(rows: &[u32], groups: Option<&[u32]>, fraction: f64, rng: &mut Rng) -> [Vec<u32>; 2] {
    let iter_groups =
        || rows.chunk_by(|&a, &b| groups.is_some_and(|ids| ids[a as usize] == ids[b as usize]));
    let group_count = iter_groups().count();
    let sampled_count = ((fraction * group_count as f64) as usize).max(2).min(group_count);
    // The groups that each half still needs, followed by those to discard.
    let mut quotas = [sampled_count.div_ceil(2), sampled_count / 2, group_count - sampled_count];
    let mut halves: [Vec<u32>; 3] = quotas.map(Vec::with_capacity);
    for (group_rows, remaining_count) in iter_groups().zip((1..=group_count).rev()) {
        let draw = rng.next_below(remaining_count);
        let half = usize::from(draw >= quotas[0]) + usize::from(draw >= quotas[0] + quotas[1]);
        quotas[half] -= 1;
        group_rows.iter().for_each(|&row| halves[half].push(row));
    }
    let [first, second, _] = halves;
    [first, second]
}

/// Returns `tree` with the moments of the `rows` that reach each leaf. A leaf that no row reaches
/// gets those of its nearest ancestor that has rows.
fn fill_leaves(
    tree: &Tree,
    ranked_matrix: &RankedMatrix,
    rows: &mut [u32],
    compute_moments: impl Fn(&[u32]) -> [f64; 2],
    executor: &Executor,
) -> Result<Tree> {
    let mut ranges = group_rows_by_node(tree, ranked_matrix, rows, executor)?;
    let mut parts = tree.parts().clone();
    parts.entries.reserve_exact(parts.nodes.len() + 1);
    for (index, node) in parts.nodes.iter_mut().enumerate() {
        let range = ranges[index].clone();
        if node.is_leaf() {
            let moments = compute_moments(&rows[range.start as usize..range.end as usize]);
            *node = Node::new_vector_leaf(index as u32, moments.into_iter(), &mut parts.entries);
            continue;
        }
        for child_range in &mut ranges[node.left_child()..][..2] {
            if child_range.start == child_range.end {
                *child_range = range.clone();
            }
        }
    }
    Tree::new(parts, &ranked_matrix.key_encodings, OutputKind::Vector(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_are_disjoint_and_keep_groups_whole() {
        let (rows, groups): (Vec<u32>, Vec<u32>) = (0..90).map(|row| (row, row / 3)).unzip();
        for (fraction, half_size) in [(1.0, 45), (0.4, 18), (0.0, 3)] {
            let mut rng = Rng::new(0, RngStream::Honesty, half_size);
            let halves = split_bag(&rows, Some(&groups), fraction, &mut rng);
            assert_eq!(halves.each_ref().map(Vec::len), [half_size; 2]);
            let shares_group = |&row: &u32| halves[1].iter().any(|other| other / 3 == row / 3);
            assert!(!halves[0].iter().any(shares_group));
        }
    }
}
