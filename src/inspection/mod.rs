//! Explanations and other read-only queries on a fitted ensemble.
//!
//! Results are bit-identical for any thread count and SIMD level.

mod association;
mod concordance;
mod contributions;
mod decision_path;
mod effect_variance;
mod fingerprint;
mod impurity_importance;
mod leaf_rows;
mod neighbors;
mod partial_dependence;
mod path_contributions;
mod permutation;
mod quantiles;
mod row_selection;
mod scores;
mod shap;
mod survival_curves;
#[cfg(test)]
mod tests;
mod tree_cache;

pub use self::association::compute_associations;
pub use self::concordance::count_concordant_pairs;
pub use self::contributions::{Contributions, FeatureGroups};
pub use self::decision_path::{DecisionPaths, compute_decision_paths};
pub use self::effect_variance::predict_effect_moments;
pub use self::fingerprint::{
    FeatureRange, HashCounts, OutOfRangeCounts, TrainingFingerprint, UNMATCHED_ROW,
    compute_fingerprint, compute_log_probabilities, compute_matrix_fingerprint, count_hashes,
    count_out_of_range, hash_target, match_training_rows, select_key_encodings,
};
pub use self::impurity_importance::compute_impurity_importances;
pub use self::leaf_rows::LeafRows;
pub use self::neighbors::{Neighbors, find_neighbors};
pub use self::partial_dependence::{
    DependenceGrid, compute_ice_curves, compute_partial_dependence,
};
pub use self::path_contributions::compute_path_contributions;
pub use self::permutation::{LossIncrease, compute_permutation_importance};
pub use self::quantiles::predict_quantiles;
pub use self::row_selection::RowSelection;
pub use self::scores::{compute_loss_curve, predict_selection, predict_with_std};
pub use self::shap::{
    ShapCache, compute_interaction_values, compute_interventional_values, compute_shap_values,
};
pub use self::survival_curves::{CurveKind, TimeGrid, predict_survival_curves};
pub use self::tree_cache::TreeCache;
