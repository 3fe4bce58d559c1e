//! The validation loss of each subtree on a pruning path.

use super::{CostComplexityPruner, PruningRisk};
use crate::data::{FeatureMatrix, Target};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::metrics::RowLoss;
use crate::model::{CriterionKind, TreeEnsemble, compute_node_predictions};

/// For each of the ascending `alphas`, returns the weighted sums of the rows' losses and of their
/// squares, under the first tree.
///
/// The loss is the 0-1 loss for classes, and otherwise the squared or absolute error of the
/// residual divided by `target_scale`.
pub fn compute_pruned_losses(
    ensemble: &TreeEnsemble,
    (matrix, target, weights): (&FeatureMatrix, Target, &[f64]),
    (alphas, risk): (&[f64], PruningRisk),
    target_scale: f64,
    executor: &Executor,
) -> Result<Vec<[f64; 2]>> {
    let (tree, key_encodings) = (&*ensemble.trees()[0], ensemble.key_encodings());
    target.validate(matrix.n_rows())?;
    matrix.check_feature_count(key_encodings.len())?;
    ensure!(
        target.output_kind() == tree.output_kind() && weights.len() == matrix.n_rows(),
        "the validation targets or weights do not match the tree and X"
    );
    let pruner = CostComplexityPruner::new(tree, ensemble.criterion(), risk)?;
    // For each node, the index of the first alpha at which it is not split.
    let find_start = |node_alpha: &f64| alphas.partition_point(|alpha| alpha < node_alpha);
    let alpha_starts: Vec<_> = pruner.alphas.iter().map(find_start).collect();
    let width = tree.output_kind().width();
    let predictions = compute_node_predictions(tree, &tree.compute_node_weights());
    let residual_loss = select_residual_loss(ensemble.criterion());
    let compute_loss = |row: usize, node: usize| {
        let prediction = &predictions[node * width..][..width];
        match target {
            Target::Classes { labels, .. } => {
                RowLoss::ZeroOne.evaluate_probabilities(labels[row] as usize, prediction)
            }
            Target::Values(values) | Target::Vectors { values, .. } => {
                let residuals = prediction.iter().zip(&values[row * width..]).map(|(p, y)| p - y);
                residuals
                    .map(|residual| residual_loss.evaluate_residual(residual / target_scale))
                    .sum()
            }
        }
    };

    // Each node on a row's path is its leaf for a range of alphas, so use a difference array.
    let mut differences = vec![[0.0; 2]; alphas.len() + 1];
    for (row, &weight) in weights.iter().enumerate().filter(|&(_, &weight)| weight > 0.0) {
        executor.check_cancelled()?;
        let (mut index, mut end) = (0, alphas.len());
        while end > 0 {
            let (node, start) = (tree.nodes()[index], alpha_starts[index]);
            if start < end {
                let loss = compute_loss(row, index);
                for (moment, term) in [weight * loss, weight * loss * loss].into_iter().enumerate()
                {
                    differences[start][moment] += term;
                    differences[end][moment] -= term;
                }
            }
            if node.is_leaf() {
                break;
            }
            end = start;
            let key = matrix.get_key(key_encodings[node.feature()], row, node.feature());
            index = tree.select_child(node, key);
        }
    }
    let accumulate = |sums: &mut [f64; 2], difference: &[f64; 2]| {
        *sums = [sums[0] + difference[0], sums[1] + difference[1]];
        Some(*sums)
    };
    Ok(differences[..alphas.len()].iter().scan([0.0; 2], accumulate).collect())
}

/// Returns the loss for numeric targets, which include the class indicators of several outputs.
fn select_residual_loss(criterion: CriterionKind) -> RowLoss {
    match criterion {
        CriterionKind::AbsoluteError => RowLoss::Absolute,
        CriterionKind::SquaredError
        | CriterionKind::Poisson
        | CriterionKind::Std
        | CriterionKind::Gini
        | CriterionKind::Entropy
        | CriterionKind::GainRatio => RowLoss::Squared,
    }
}
