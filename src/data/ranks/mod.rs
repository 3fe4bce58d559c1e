//! The rank transform of the feature matrix, computed once and shared by all trees.
//!
//! A value's dense rank is its 1-based index among the feature's sorted unique values; a missing
//! value has rank 0. Values are compared exactly.
//!
//! `ranker.rs` ranks dense features and `sparse.rs` CSR input, `packed.rs` bit-packs the ranks, and `unique_values.rs` maps ranks
//! back to values. For boosting, `bins.rs` merges ranks and `bytes.rs` stores the result.

mod bins;
mod bytes;
mod node_values;
mod packed;
mod ranker;
mod reordered;
mod sampled_bins;
mod sparse;
mod tokens;
mod unique_values;

use std::sync::Arc;

pub use self::bins::Binning;
pub use self::bytes::{BYTE_COLUMN_ALIGNMENT, BYTE_VALUE_COUNT, ByteFeature, ByteRanks};
use self::packed::FeatureRanks;
pub use self::packed::{PackedRanks, RankField};
pub use self::ranker::FeatureRanker;
pub use self::sparse::SparseRanks;
use self::sparse::rank_sparse_matrix;
pub use self::unique_values::UniqueValues;
use super::matrix::FeatureMatrix;
use super::ordered_key::KeyEncoding;
use super::{MAX_CATEGORIES, MAX_FEATURES, MAX_ROWS};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::reserve_memory;

pub const MISSING_RANK: i32 = 0;

/// An upper bound on the memory of all indexes of a sparse nonzero.
const BYTES_PER_NONZERO: usize = 56;
const MEMORY_ADVICE: &str = "Fit on fewer rows or columns, or lower n_jobs.";

/// Features are read in groups, so that a row-major matrix is not scanned once per feature.
const FEATURES_PER_TASK: usize = 8;
const MIN_FEATURES_PER_TASK: usize = 3;
const KEYS_PER_TASK: usize = 1 << 19;

/// The result of the rank transform.
pub struct MatrixRanks {
    pub key_encodings: Vec<KeyEncoding>,
    pub packed_ranks: PackedRanks,
    /// The ranks of the sparse features that `packed_ranks` omits.
    pub sparse_ranks: Option<SparseRanks>,
    /// Present if the matrix is binned. `packed_ranks` omits its features too.
    pub byte_ranks: Option<ByteRanks>,
    unique_values: Vec<UniqueValues>,
}

/// A feature matrix with its ranks. `ranking` can outlive the borrow and be reused by several fits.
pub struct RankedMatrix<'a> {
    pub matrix: &'a FeatureMatrix<'a>,
    pub ranking: Arc<MatrixRanks>,
}

impl std::ops::Deref for RankedMatrix<'_> {
    type Target = MatrixRanks;

    fn deref(&self) -> &MatrixRanks {
        &self.ranking
    }
}

impl<'a> RankedMatrix<'a> {
    /// Ranks `matrix`. `category_counts` has each feature's number of unordered categories, or
    /// `None` for a numeric feature.
    pub fn new(
        matrix: &'a FeatureMatrix<'a>,
        category_counts: &[Option<u32>],
        executor: &Executor,
    ) -> Result<Self> {
        Self::with_binning(matrix, category_counts, None, executor)
    }

    /// As [`RankedMatrix::new`], but `binning` may merge the ranks of numeric features.
    pub fn with_binning(
        matrix: &'a FeatureMatrix<'a>,
        category_counts: &[Option<u32>],
        binning: Option<&Binning>,
        executor: &Executor,
    ) -> Result<Self> {
        let (n_rows, n_features) = (matrix.n_rows(), matrix.n_features());
        ensure!(
            (1..=MAX_ROWS).contains(&n_rows),
            "X has {n_rows} rows; fitting requires 1 to {MAX_ROWS}"
        );
        ensure!(
            (1..=MAX_FEATURES).contains(&n_features),
            "X has {n_features} columns; fitting requires 1 to {MAX_FEATURES}"
        );
        ensure!(
            category_counts.len() == n_features,
            "X has {n_features} columns, but category_counts has {} entries",
            category_counts.len()
        );
        ensure!(
            category_counts.iter().flatten().all(|&count| count as usize <= MAX_CATEGORIES),
            "a column may have at most {MAX_CATEGORIES} categories"
        );

        let (key_encodings, mut features, mut sparse_ranks): (Vec<_>, Vec<RankedFeature>, _) =
            if let Some(csr) = matrix.as_csr().filter(|csr| csr.has_tokens()) {
                let (features, sparse_ranks) =
                    tokens::rank_mixed_matrix(matrix, csr, category_counts, executor)?;
                let (key_encodings, features) = features.into_iter().unzip();
                (key_encodings, features, Some(sparse_ranks))
            } else if let Some(sparse) = matrix.as_csr() {
                ensure!(
                    category_counts.iter().all(Option::is_none),
                    "a sparse matrix cannot have categorical columns"
                );
                let key_encodings = vec![sparse.infer_key_encoding(); n_features];
                let byte_count =
                    sparse.nonzero_count() * BYTES_PER_NONZERO + (n_rows + 16 * n_features) * 16;
                let _reservation =
                    reserve_memory(byte_count, "ranking the values of X", MEMORY_ADVICE)?;
                let (features, sparse_ranks) =
                    rank_sparse_matrix(sparse, &key_encodings, n_rows, executor)?;
                (
                    key_encodings,
                    features
                        .into_iter()
                        .map(|(ranks, keys)| (ranks, UniqueValues::Keys(keys)))
                        .collect(),
                    sparse_ranks,
                )
            } else {
                let (key_encodings, features) =
                    rank_dense_matrix(matrix, category_counts, binning, executor)?
                        .into_iter()
                        .unzip();
                (key_encodings, features, None)
            };
        let byte_ranks = binning
            .map(|binning| {
                binning.bin_matrix(
                    &key_encodings,
                    &mut features,
                    sparse_ranks.as_mut(),
                    n_rows,
                    executor,
                )
            })
            .transpose()?;
        let (ranks, unique_values) = features.into_iter().unzip();
        let packed_ranks = PackedRanks::new(ranks, n_rows, executor)?;
        Ok(Self {
            matrix,
            ranking: Arc::new(MatrixRanks {
                key_encodings,
                packed_ranks,
                sparse_ranks,
                byte_ranks,
                unique_values,
            }),
        })
    }

    #[inline(always)]
    pub fn unique_values(&self, feature: usize) -> &UniqueValues {
        &self.unique_values[feature]
    }

    /// Returns the number of ranks of `feature`, including that of missing values.
    pub fn count_ranks(&self, feature: usize) -> usize {
        self.unique_values[feature].count_ranks(self.key_encodings[feature])
    }

    /// Returns the rank of each row, if `feature` is stored in bytes.
    #[inline(always)]
    pub fn get_byte_column(&self, feature: usize) -> Option<&[u8]> {
        Some(&self.byte_ranks.as_ref()?.features[feature].as_ref()?.ranks)
    }
}

type RankedFeature = (FeatureRanks, UniqueValues);

fn select_key_encoding(
    matrix: &FeatureMatrix,
    feature: usize,
    category_count: Option<u32>,
) -> KeyEncoding {
    category_count.map_or_else(
        || matrix.get_feature(feature).infer_key_encoding(),
        |n_categories| KeyEncoding::Categorical { n_categories },
    )
}

fn rank_dense_matrix(
    matrix: &FeatureMatrix,
    category_counts: &[Option<u32>],
    binning: Option<&Binning>,
    executor: &Executor,
) -> Result<Vec<(KeyEncoding, RankedFeature)>> {
    let (n_rows, n_features) = (matrix.n_rows(), matrix.n_features());
    let mut features = match binning {
        Some(binning) => binning.bin_large_features(matrix, category_counts, executor)?,
        None => Vec::new(),
    };
    features.resize_with(n_features, || None);
    let max_group_size = if features.iter().any(Option::is_some) { 1 } else { FEATURES_PER_TASK };
    let group_size = (KEYS_PER_TASK / n_rows)
        .max(MIN_FEATURES_PER_TASK)
        .min(n_features / (2 * executor.thread_count()))
        .clamp(1, max_group_size);
    let groups = features
        .chunks_mut(group_size)
        .zip((0..).step_by(group_size))
        .filter(|(group, _)| group[0].is_none());
    let cost = n_rows.saturating_mul(n_features * 8);
    executor.map_parallel(groups, cost, FeatureRanker::default, |ranker, (group, first)| {
        let encodings: Vec<_> = (first..first + group.len())
            .map(|feature| select_key_encoding(matrix, feature, category_counts[feature]))
            .collect();
        let ranked = ranker.rank_features(matrix, 0..n_rows, first, &encodings, executor)?;
        for ((out, encoding), mut feature) in group.iter_mut().zip(encodings).zip(ranked) {
            // Binning each group at once frees its exact ranks.
            if let Some(binning) = binning {
                binning.bin_feature(encoding, &mut feature);
            }
            *out = Some((encoding, feature));
        }
        Ok(())
    })?;
    Ok(features.into_iter().flatten().collect())
}
