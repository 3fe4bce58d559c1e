//! Fitted models. Data for traversal is stored separately from node statistics.
//!
//! Constructors validate every invariant that traversal relies on, including for loaded files.

mod aggregation;
mod category_order;
mod category_set;
mod criterion_kind;
mod divergence;
mod ensemble;
mod link;
mod node;
mod node_statistics;
mod top_levels;
mod tree;

pub use self::aggregation::{AdditiveModel, Aggregation, TreeWeight};
pub use self::category_order::CategoryOrders;
pub use self::category_set::CategorySets;
pub use self::criterion_kind::CriterionKind;
pub use self::divergence::compute_divergence;
pub use self::ensemble::{MAX_TREES, TreeEnsemble};
pub use self::link::Link;
pub use self::node::{LeafEntry, Node};
pub(crate) use self::node_statistics::compute_error_rates;
pub use self::node_statistics::{NodeStatistics, compute_node_predictions, compute_node_values};
pub use self::top_levels::{TOP_LEVEL_COUNT, TopLevels};
pub use self::tree::{LeafStatistics, MAX_NODES, ScaleFactors, Tree, TreeParts};
