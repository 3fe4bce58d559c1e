//! The sums over pairs of trees from which a causal forest estimates the variance of an effect.

use crate::data::{FeatureMatrix, OutputKind};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::model::{Tree, TreeEnsemble};
use crate::predict::{PredictionBatch, accumulate_leaf};

/// One row's sums. A leaf holds a numerator `n` and a denominator `d`.
#[derive(Clone, Copy, Default)]
struct PairSums {
    moments: [f64; 2],
    previous_leaf: [f64; 2],
    /// The coefficients of `ψ²` as a polynomial in `τ`, where `ψ = n − τ d`.
    squares: [f64; 3],
    /// Likewise for the product of the two `ψ` of a pair.
    products: [f64; 3],
}

/// Returns for each row the effect `τ = Σ n / Σ d`, the mean product of the two `ψ` of a pair of
/// consecutive trees, and the mean `ψ²`. The last two are divided by the squared mean of `d`.
pub fn predict_effect_moments(
    ensemble: &TreeEnsemble,
    matrix: &FeatureMatrix,
    executor: &Executor,
) -> Result<Vec<[f64; 3]>> {
    let n_trees = ensemble.trees().len();
    ensure!(
        ensemble.output_kind() == OutputKind::Vector(2) && n_trees.is_multiple_of(2),
        "a causal forest has pairs of trees with two outputs"
    );
    let add_product = |sums: &mut [f64; 3], [n1, d1]: [f64; 2], [n2, d2]: [f64; 2]| {
        *sums = [sums[0] + n1 * n2, sums[1] - (n1 * d2 + d1 * n2), sums[2] + d1 * d2];
    };
    let visit = |index: usize, tree: &Tree, leaf, row: &mut [PairSums]| {
        let (sums, mut moments) = (&mut row[0], [0.0; 2]);
        accumulate_leaf(tree, leaf, &mut moments);
        sums.moments = [sums.moments[0] + moments[0], sums.moments[1] + moments[1]];
        add_product(&mut sums.squares, moments, moments);
        if index % 2 == 1 {
            add_product(&mut sums.products, sums.previous_leaf, moments);
        }
        sums.previous_leaf = moments;
    };
    let reduce = |row: &mut [PairSums]| {
        let PairSums { moments: [numerator, denominator], squares, products, .. } = row[0];
        let (effect, scale) = (numerator / denominator, n_trees as f64 / denominator / denominator);
        let evaluate = |[a, b, c]: [f64; 3]| (a + effect * (b + effect * c)) * scale;
        [effect, 2.0 * evaluate(products), evaluate(squares)]
    };
    PredictionBatch::from_matrix(ensemble, matrix).fold_and_reduce(1, executor, visit, reduce)
}
