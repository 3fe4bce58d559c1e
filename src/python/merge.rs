//! Bindings for merging forests.

use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::execution::{ExecutionContext, run_without_gil};
use crate::forest::{MergeInput, merge_ensembles};

/// The fields of a [`MergeInput`].
type MergeInputTuple = (Py<PyTreeEnsemble>, Vec<usize>, Vec<Option<Vec<u32>>>, Vec<u32>);

#[pyfunction]
pub fn merge_forests(
    mut inputs: Vec<MergeInputTuple>,
    category_counts: Vec<Option<u32>>,
    width: usize,
    context: &ExecutionContext,
) -> PyResult<PyTreeEnsemble> {
    let inputs: Vec<_> = inputs.iter_mut().map(take_merge_input).collect();
    run_without_gil(context, |executor| merge_ensembles(&inputs, &category_counts, width, executor))
        .map(PyTreeEnsemble)
}

fn take_merge_input(
    (ensemble, feature_map, category_maps, output_map): &mut MergeInputTuple,
) -> MergeInput<'_> {
    use std::mem::take;
    let ensemble = &ensemble.get().0;
    MergeInput {
        ensemble,
        feature_map: take(feature_map),
        category_maps: take(category_maps),
        output_map: take(output_map),
    }
}

/// Whether two ensembles encode feature values as the same keys.
#[pyfunction]
pub fn have_same_key_encodings(ensemble: &PyTreeEnsemble, other: &PyTreeEnsemble) -> bool {
    ensemble.0.key_encodings() == other.0.key_encodings()
}
