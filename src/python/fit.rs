//! Bindings for fitting forests and single trees.

use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use super::input::extract_enum;
use super::ranked_matrix::PyRankedMatrix;
use super::sampling::PyBagSampler;
use super::targets::PyTargets;
use crate::dataset::Dataset;
use crate::forest;
use crate::tree::TreeParams;

/// Reads a `hornbeam._utils._validation.TreeParams` by attribute name.
pub fn extract_tree_params(params: &Bound<PyAny>) -> PyResult<TreeParams> {
    let get_field = |name| params.getattr(name);
    Ok(TreeParams {
        splitter: extract_enum(&get_field("splitter")?)?,
        features_in_order: get_field("features_in_order")?.extract()?,
        max_depth: get_field("max_depth")?.extract()?,
        max_leaf_nodes: get_field("max_leaf_nodes")?.extract()?,
        min_samples_split: get_field("min_samples_split")?.extract()?,
        min_samples_leaf: get_field("min_samples_leaf")?.extract()?,
        min_weight_fraction_leaf: get_field("min_weight_fraction_leaf")?.extract()?,
        min_impurity_decrease: get_field("min_impurity_decrease")?.extract()?,
        monotonic_constraints: get_field("monotonic_constraints")?.extract()?,
        parallel_subtrees: get_field("parallel_subtrees")?.extract()?,
        ..TreeParams::unlimited(
            extract_enum(&get_field("criterion")?)?,
            get_field("max_features")?.extract()?,
        )
    })
}

/// Grows `n_trees` trees, starting at tree index `first`.
#[pyfunction]
#[pyo3(signature = (ranked_matrix, targets, sampler, params, n_trees, seed, context, first=0))]
#[expect(clippy::too_many_arguments, reason = "the signature is the Python API")]
pub fn fit_forest(
    ranked_matrix: &PyRankedMatrix,
    targets: &PyTargets,
    sampler: &PyBagSampler,
    #[pyo3(from_py_with = extract_tree_params)] params: TreeParams,
    n_trees: usize,
    seed: u64,
    context: &ExecutionContext,
    first: usize,
) -> PyResult<PyTreeEnsemble> {
    let (target, weights) = (targets.target(), &targets.weights);
    target.validate(ranked_matrix.n_rows)?;
    ranked_matrix.with_ranked_matrix(context.py(), |ranks| {
        let dataset = Dataset { ranked_matrix: ranks, target, weights, sampler: &sampler.0 };
        let indices = first..first.saturating_add(n_trees);
        run_without_gil(context, |executor| {
            forest::fit_tree_range(dataset, &params, indices, seed, executor)
        })
        .map(PyTreeEnsemble)
    })
}
