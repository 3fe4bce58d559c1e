//! Bindings for exporting trees to other libraries.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::ensemble::PyTreeEnsemble;
use super::output::NumpyVector;
use crate::data::PrecisionLoss;
use crate::export::NumericSplits;

type NumericSplitArrays<'py> =
    (NumpyVector<'py, f64>, NumpyVector<'py, i64>, Vec<(usize, NumpyVector<'py, f32>)>);

/// Returns the fields of [`NumericSplits`] for the first tree.
#[pyfunction]
pub fn export_numeric_splits<'py>(
    py: Python<'py>,
    ensemble: &PyTreeEnsemble,
) -> PyResult<NumericSplitArrays<'py>> {
    let NumericSplits { thresholds, table_indices, lookup_tables } =
        py.detach(|| NumericSplits::new(&ensemble.0.trees()[0], ensemble.0.key_encodings()))?;
    let lookup_tables =
        lookup_tables.into_iter().map(|(feature, table)| (feature, table.into_pyarray(py)));
    Ok((thresholds.into_pyarray(py), table_indices.into_pyarray(py), lookup_tables.collect()))
}

/// Returns the feature of each split that misroutes a training value rounded to float32 or, if
/// `in_float64`, to float64.
#[pyfunction]
pub fn find_precision_loss_features(ensemble: &PyTreeEnsemble, in_float64: bool) -> Vec<usize> {
    let min_loss = if in_float64 { PrecisionLoss::InFloat64 } else { PrecisionLoss::InFloat32 };
    let features = ensemble.0.trees().iter().flat_map(|tree| {
        let losses =
            tree.parts().precision_losses.iter().filter(move |&&(_, loss)| loss >= min_loss);
        losses.map(|&(index, _)| tree.nodes()[index as usize].feature())
    });
    features.collect()
}
