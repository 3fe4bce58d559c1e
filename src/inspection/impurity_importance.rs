//! Mean decrease in impurity (MDI) feature importances.

use std::sync::Arc;

use crate::data::OutputKind;
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{Aggregation, CriterionKind, NodeStatistics, Tree, TreeEnsemble};

/// Fixed, so that sums do not depend on the thread count.
const TREES_PER_TASK: usize = 4;
const COST_PER_NODE: usize = 20;

/// Returns each feature's fraction of the total impurity decrease; all zeros if there is none.
///
/// The trees of a forest count equally. In an ensemble with trees that fit residuals, each tree
/// counts in proportion to its decrease in squared error.
pub fn compute_impurity_importances(
    ensemble: &TreeEnsemble,
    executor: &Executor,
) -> Result<Vec<f64>> {
    let fits_residuals = match ensemble.aggregation() {
        Aggregation::Mean => false,
        // A corrected regression forest has residual trees. A calibrated classifier has none.
        Aggregation::WeightedMean(_) => ensemble.output_kind() == OutputKind::Value,
        Aggregation::Sum(_) => true,
    };
    let get_tree_scale = |index: usize| {
        ensemble.tree_weight(index).weight * ensemble.trees()[index].parts().scales.target
    };
    let max_scale =
        (0..ensemble.trees().len()).map(get_tree_scale).fold(f64::MIN_POSITIVE, f64::max);
    let compute_task_gains = |(): &mut (), (task, trees): (usize, &[Arc<Tree>])| {
        let mut gains = Vec::new();
        for (index, tree) in (task * TREES_PER_TASK..).zip(trees) {
            executor.check_cancelled()?;
            let factor = fits_residuals.then(|| (get_tree_scale(index) / max_scale).powi(2));
            gains.extend(compute_feature_gains(tree, ensemble.criterion(), factor));
        }
        Ok(gains)
    };
    let tasks = ensemble.trees().chunks(TREES_PER_TASK).enumerate();
    let cost = ensemble.n_nodes() * COST_PER_NODE;
    let gains = executor.map_parallel(tasks, cost, || (), compute_task_gains)?;
    let mut importances = vec![0.0; ensemble.key_encodings().len()];
    gains.into_iter().flatten().for_each(|(feature, gain)| importances[feature] += gain);
    let total: f64 = importances.iter().sum();
    if total > 0.0 {
        importances.iter_mut().for_each(|importance| *importance /= total);
    }
    Ok(importances)
}

/// Returns the features with a positive impurity decrease. Each decrease is multiplied by `factor`
/// or, for `None`, divided by the tree's total.
fn compute_feature_gains(
    tree: &Tree,
    criterion: CriterionKind,
    factor: Option<f64>,
) -> Vec<(usize, f64)> {
    let NodeStatistics { weights, impurities, .. } = NodeStatistics::new(tree, criterion);
    let cost = |node: usize| weights[node] * impurities[node];
    let mut gains = vec![0.0; tree.n_features()];
    for (index, node) in tree.nodes().iter().enumerate().filter(|(_, node)| !node.is_leaf()) {
        gains[node.feature()] +=
            (cost(index) - cost(node.left_child()) - cost(node.left_child() + 1)).max(0.0);
    }
    let total: f64 = gains.iter().sum();
    let positive_gains = gains.into_iter().enumerate().filter(|&(_, gain)| gain > 0.0);
    positive_gains
        .map(|(feature, gain)| (feature, factor.map_or(gain / total, |factor| gain * factor)))
        .collect()
}
