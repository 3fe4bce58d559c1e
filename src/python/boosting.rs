//! Bindings for gradient boosting.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use super::input::extract_enum;
use super::output::NumpyVector;
use super::ranked_matrix::PyRankedMatrix;
use super::sampling::PyBagSampler;
use super::targets::PyTargets;
use crate::boosting::{BoostingParams, EarlyStopping, Holdout, LossKind, run_boosting};
use crate::dataset::Dataset;
use crate::model::{AdditiveModel, Aggregation, CriterionKind};
use crate::tree::TreeParams;

/// A `hornbeam._estimators._boosting_params.BoostingParams`, read by attribute name.
#[derive(FromPyObject)]
pub struct PyBoostingParams<'py> {
    #[pyo3(from_py_with = extract_enum)]
    loss: LossKind,
    max_rounds: usize,
    learning_rate: f64,
    max_features: usize,
    max_depth: Option<usize>,
    max_leaf_nodes: Option<usize>,
    min_samples_leaf: usize,
    min_child_weight: f64,
    reg_lambda: f64,
    min_gain: f64,
    monotonic_constraints: Vec<i8>,
    base_score: Option<f64>,
    offsets: Option<PyReadonlyArray1<'py, f64>>,
    max_step: f64,
    seed: u64,
    /// Each holdout's rows, and a sampler of the other rows.
    holdouts: Vec<(PyReadonlyArray1<'py, u32>, Bound<'py, PyBagSampler>)>,
    trains_on_holdouts: bool,
    n_iter_no_change: Option<usize>,
}

/// Returns the ensemble; the in-bag loss, out-of-bag improvement and validation loss of each round;
/// the scores of the holdouts' rows; and whether the link clips the score of any training row.
#[pyfunction]
pub fn fit_boosting<'py>(
    ranked_matrix: &PyRankedMatrix,
    targets: &PyTargets,
    sampler: &PyBagSampler,
    params: PyBoostingParams<'py>,
    py: Python<'py>,
    context: &ExecutionContext,
) -> PyResult<(PyTreeEnsemble, [NumpyVector<'py, f64>; 4], bool)> {
    let tree_params = TreeParams {
        features_in_order: true,
        max_depth: params.max_depth,
        max_leaf_nodes: params.max_leaf_nodes,
        min_samples_leaf: params.min_samples_leaf,
        min_leaf_weight: params.min_child_weight,
        min_gain: params.min_gain,
        monotonic_constraints: params.monotonic_constraints.clone(),
        l2_regularization: params.reg_lambda,
        learning_rate: params.learning_rate,
        parallel_subtrees: targets.target().output_kind().width() <= 2,
        ..TreeParams::unlimited(CriterionKind::SquaredError, params.max_features)
    };
    let holdouts: Vec<_> = params
        .holdouts
        .iter()
        .map(|(rows, sampler)| Ok(Holdout { rows: rows.as_slice()?, sampler: &sampler.get().0 }))
        .collect::<PyResult<_>>()?;
    let PyBoostingParams {
        loss, max_rounds, base_score, max_step, seed, trains_on_holdouts, ..
    } = params;
    let early_stopping = params.n_iter_no_change.map(|n_iter_no_change| EarlyStopping {
        holdouts: &holdouts,
        n_iter_no_change,
        trains_on_holdouts,
    });
    let offsets = params.offsets.as_ref().map(|offsets| offsets.as_slice()).transpose()?;
    let boosting_params =
        BoostingParams { loss, max_rounds, base_score, offsets, max_step, early_stopping, seed };
    let (target, weights) = (targets.target(), &targets.weights);
    let result = ranked_matrix.with_ranked_matrix(context.py(), |ranks| {
        let dataset = Dataset { ranked_matrix: ranks, target, weights, sampler: &sampler.0 };
        run_without_gil(context, |executor| {
            run_boosting(dataset, &tree_params, boosting_params, executor)
        })
    })?;
    let arrays = [
        result.in_bag_losses,
        result.oob_improvement,
        result.validation_losses,
        result.holdout_scores,
    ]
    .map(|values| PyArray1::from_vec(py, values));
    Ok((PyTreeEnsemble(result.ensemble), arrays, result.has_clipped_rows))
}

/// Returns the boosted `ensemble` with `shift` added to each base score.
#[pyfunction]
pub fn shift_base_scores(ensemble: &PyTreeEnsemble, shift: f64) -> PyResult<PyTreeEnsemble> {
    let Aggregation::Sum(model) = ensemble.0.aggregation() else {
        return Err(PyValueError::new_err("only a boosted ensemble's base scores can be shifted"));
    };
    let mut model = AdditiveModel::clone(model);
    model.base_scores.iter_mut().for_each(|score| *score += shift);
    Ok(PyTreeEnsemble(ensemble.0.clone().with_aggregation(Aggregation::Sum(model.into()))?))
}
