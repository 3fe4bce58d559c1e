//! Relabeling: split rules that reduce to squared error on labels that are recomputed in each node.
//!
//! A [`Relabeler`] runs in front of [`MeanCriterion`](super::MeanCriterion). It is called once per
//! node, so it is `dyn`, and a new rule adds no instantiation of the tree builder.

mod log_rank;
mod treatment_effect;

pub use self::log_rank::LogRankRelabeler;
pub use self::treatment_effect::TreatmentEffectRelabeler;

/// Computes the regression problem of a node from its rows, which keep the order of the bag.
///
/// The leaves of a relabeled tree predict 0. The caller assigns their values after growth.
pub trait Relabeler: Sync {
    /// Returns whether no split of `rows` can have a positive gain.
    fn is_pure(&self, rows: &[i32]) -> bool;

    /// Writes the label of each of `rows`. If [`Relabeler::changes_weights`], it also replaces
    /// their `weights`, which must stay positive.
    fn relabel_rows(&self, rows: &[i32], weights: &mut [f64], labels: &mut [f64]);

    fn changes_weights(&self) -> bool;
}
