//! Random survival forests: log-rank splits, and leaves that predict a risk score.

use std::sync::Arc;

use super::relabeled::{
    ForestConfig, compute_root_labels, fit_relabeled_trees, group_rows_by_node,
};
use crate::criterion::LogRankRelabeler;
use crate::data::{
    OutputKind, RankedMatrix, SampleWeights, SurvivalData, SurvivalOutcome, Target,
    sort_by_high_half,
};
use crate::dataset::Dataset;
use crate::error::Result;
use crate::executor::Executor;
use crate::inspection::LeafRows;
use crate::model::{Node, Tree, TreeEnsemble};
use crate::sampling::{Bag, BagSampler};

/// Returns the trees, and the in-bag rows of each leaf in ascending order of outcome.
///
/// A leaf's risk score is the sum of its hazard increments, each multiplied by the entry of
/// `time_weights` for its time.
pub fn fit_survival_forest(
    ranked_matrix: &RankedMatrix,
    (outcomes, weights): (&[SurvivalOutcome], &SampleWeights),
    time_weights: &[f64],
    sampler: &BagSampler,
    config: ForestConfig,
    executor: &Executor,
) -> Result<(TreeEnsemble, LeafRows<'static>)> {
    let n_rows = ranked_matrix.matrix.n_rows();
    SurvivalData { outcomes, weights: weights.scaled.as_deref() }
        .validate(n_rows, time_weights.len())?;
    sampler.check_row_count(n_rows)?;
    let residual_weights = sampler.compute_residual_weights(weights);
    let tree_weights = residual_weights.as_ref().unwrap_or(weights);
    let data = SurvivalData { outcomes, weights: tree_weights.scaled.as_deref() };
    let relabeler = LogRankRelabeler(outcomes);

    let sort_positions = |rows: &[u32]| {
        let to_pair = |(&row, position)| u64::from(outcomes[row as usize].0) << 32 | position;
        let mut pairs = rows.iter().zip(0..).map(to_pair).collect();
        sort_by_high_half(&mut pairs, (2 * time_weights.len()).ilog2() + 1, &mut Vec::new());
        pairs.into_iter().map(|pair| pair as u32 as usize)
    };
    let rows = weights.positive_rows.clone().unwrap_or_else(|| (0..n_rows as u32).collect());
    let rows: Vec<i32> = sort_positions(&rows).map(|position| rows[position] as i32).collect();
    // These are the martingale residuals.
    let labels = compute_root_labels(&relabeler, &rows, weights.scaled.as_deref(), n_rows)?;
    let target = Target::Values(&labels);
    let dataset = Dataset { ranked_matrix, target, weights: tree_weights, sampler };

    let results =
        fit_relabeled_trees(dataset, &relabeler, config, executor, |index, grow_tree| {
            let bag = sampler.sample_bag(index);
            let (rows, counts) =
                sort_positions(&bag.rows).map(|index| (bag.rows[index], bag.counts[index])).unzip();
            let bag = Bag { rows, counts };
            let tree = grow_tree(&bag)?;
            let repeat = |(&row, &count)| std::iter::repeat_n(row, count as usize);
            let mut rows: Vec<u32> = bag.rows.iter().zip(&bag.counts).flat_map(repeat).collect();
            let ranges = group_rows_by_node(&tree, ranked_matrix, &mut rows, executor)?;
            let mut parts = tree.parts().clone();
            for (node, range) in
                parts.nodes.iter_mut().zip(&ranges).filter(|(node, _)| node.is_leaf())
            {
                let risk = data
                    .iter_hazard_increments(&rows[range.start as usize..range.end as usize])
                    .fold(0.0, |sum, each| sum + each.hazard * time_weights[each.time_index]);
                *node = Node::new_value_leaf(node.left_child() as u32, risk);
            }
            let tree = Tree::new(parts, &ranked_matrix.key_encodings, OutputKind::Value)?;
            Ok((Arc::new(tree), (ranges, rows)))
        })?;

    let (trees, (ranges, rows)): (Vec<_>, (Vec<_>, Vec<_>)) = results.into_iter().unzip();
    let (starts, ends): (Vec<_>, Vec<_>) =
        ranges.into_iter().flatten().map(|range| (range.start, range.end)).unzip();
    let leaf_rows = LeafRows {
        start_offsets: Some(starts.into()),
        end_offsets: ends.into(),
        rows: rows.concat().into(),
    };
    let key_encodings = ranked_matrix.key_encodings.as_slice().into();
    Ok((TreeEnsemble::new(trees, key_encodings, config.params.criterion)?, leaf_rows))
}
