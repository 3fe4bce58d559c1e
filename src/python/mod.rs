//! The extension module `hornbeam._core`. It converts arrays and errors, releases the GIL and
//! handles Ctrl-C, and contains no algorithms.
//!
//! `python/hornbeam/_core.pyi` is its stub. Every class is frozen, so threads may share it.

mod aggregation;
#[cfg(target_os = "linux")]
mod allocator;
mod boosting;
mod causal;
mod encoding;
mod ensemble;
mod execution;
mod export;
mod fit;
mod input;
mod inspection;
mod isolation;
mod merge;
mod output;
mod pruning;
mod ranked_matrix;
mod sampling;
mod serialization;
mod surrogates;
mod survival;
mod targets;
mod tuning;

use pyo3::prelude::*;

// Object arrays are read without a lock, so the module requires the GIL.
#[pymodule(name = "_core", gil_used = true)]
mod extension {
    #[pymodule_export]
    use super::aggregation::{
        aggregate_ensembles, get_aggregation_json, predict_next_stage, predict_scores,
    };
    #[pymodule_export]
    use super::boosting::{fit_boosting, shift_base_scores};
    #[pymodule_export]
    use super::causal::{fit_causal_forest, predict_effect_moments};
    #[pymodule_export]
    use super::encoding::{
        ArrowColumn, PyColumnEncoder, count_tokens, encode_columns, encode_row, encode_tokens,
        fit_encode_columns, get_values_by_key, read_arrow_table,
    };
    #[pymodule_export]
    use super::ensemble::PyTreeEnsemble;
    #[pymodule_export]
    use super::execution::{
        count_available_cores, get_memory_limit, get_simd_level, read_memory_limit,
    };
    #[pymodule_export]
    use super::export::{export_numeric_splits, find_precision_loss_features};
    #[pymodule_export]
    use super::fit::fit_forest;
    #[pymodule_export]
    use super::inspection::{
        PyExplainer, PyRowHashes, PyRowSelection, PyTreeNodes, compute_associations,
        compute_log_probabilities, count_hashes, hash_targets, match_training_rows,
        select_oob_rows,
    };
    #[pymodule_export]
    use super::isolation::{
        compute_expected_path_length, compute_isolation_scores, fit_isolation_forest,
    };
    #[pymodule_export]
    use super::merge::{have_same_key_encodings, merge_forests};
    #[pymodule_export]
    use super::pruning::{compute_pruned_losses, compute_pruning_path, prune_ensemble};
    #[pymodule_export]
    use super::ranked_matrix::PyRankedMatrix;
    #[pymodule_export]
    use super::sampling::PyBagSampler;
    #[pymodule_export]
    use super::serialization::{dump, dumps, load, loads};
    #[pymodule_export]
    use super::surrogates::{find_alternative_splits, find_best_splits};
    #[pymodule_export]
    use super::survival::{count_concordant_pairs, fit_survival_forest, predict_survival_curves};
    #[pymodule_export]
    use super::targets::PyTargets;
    #[pymodule_export]
    use super::tuning::{apply_calibration, extrapolate_oob_losses, fit_calibrations};

    #[pymodule_export]
    const MAX_FEATURES: usize = crate::data::MAX_FEATURES;
    #[pymodule_export]
    const MAX_ROWS: usize = crate::data::MAX_ROWS;
    #[pymodule_export]
    const MAX_TREES: usize = crate::model::MAX_TREES;
    #[pymodule_export]
    const UNSEEN_CODE: i32 = crate::encoding::UNSEEN_CODE;
    #[pymodule_export]
    const UNMATCHED_ROW: u32 = crate::inspection::UNMATCHED_ROW;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::encoding::locate_tzdb(module.py())
    }
}
