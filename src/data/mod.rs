//! Input data for fitting and prediction: the feature matrix, targets and sample weights.
//!
//! A borrowed [`FeatureMatrix`] is read as order-preserving integer keys ([`OrderedKey`]). For
//! fitting, the keys are rank-transformed once ([`RankedMatrix`]), and [`NodeRows`] holds the rows
//! of each tree node.

mod byte_thresholds;
mod jagged_array;
mod matrix;
mod node_rows;
mod ordered_key;
mod precision;
mod ranks;
mod row_set;
mod sort;
mod sparse_matrix;
mod survival;
mod target;
#[cfg(test)]
mod tests;
mod weights;

pub use self::byte_thresholds::ByteThresholds;
pub use self::jagged_array::JaggedArray;
pub use self::matrix::{DenseFeature, FeatureMatrix, FeatureView, NumericView};
pub use self::node_rows::{ClassRun, NodeRows};
pub use self::ordered_key::{
    FeatureValue, KeyEncoding, MISSING_KEY, OrderedKey, decode_float, interpolate_threshold,
};
pub use self::precision::{Float32Collisions, PrecisionLoss};
pub use self::ranks::{
    BYTE_COLUMN_ALIGNMENT, BYTE_VALUE_COUNT, Binning, ByteFeature, ByteRanks, FeatureRanker,
    MISSING_RANK, MatrixRanks, PackedRanks, RankField, RankedMatrix, SparseRanks, UniqueValues,
};
pub use self::row_set::RowSet;
pub use self::sort::{partition_stable, sort_by_high_half};
pub use self::sparse_matrix::CsrMatrix;
pub use self::survival::{HazardIncrement, SurvivalData, SurvivalOutcome};
pub use self::target::{OutputKind, Target};
pub use self::weights::{SampleWeights, floor_to_power_of_two};

/// Row indices and bag counts are stored in signed 32-bit SIMD lanes.
pub const MAX_ROWS: usize = 1 << 30;
pub const MAX_FEATURES: usize = 1 << 24;
pub const MAX_CATEGORIES: usize = 1 << 30;
pub const MAX_CLASSES: usize = 1 << 20;
