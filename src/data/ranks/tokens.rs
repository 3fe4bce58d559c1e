//! The rank transform of a table with text: dense features, and sparse indicators of tokens.

use super::packed::FeatureRanks;
use super::{
    FeatureRanker, MEMORY_ADVICE, MISSING_RANK, RankedFeature, SparseRanks, UniqueValues,
    select_key_encoding,
};
use crate::data::jagged_array::JaggedArray;
use crate::data::matrix::FeatureMatrix;
use crate::data::ordered_key::{KeyEncoding, MISSING_KEY};
use crate::data::sparse_matrix::CsrMatrix;
use crate::error::Result;
use crate::executor::Executor;
use crate::memory::reserve_memory;

const ABSENT_RANK: i32 = 1;
const PRESENT_RANK: i32 = 2;
/// A nonzero is stored once by feature and once by row.
const BYTES_PER_TOKEN: usize = 2 * size_of::<(i32, u32)>();

pub(super) fn rank_mixed_matrix(
    matrix: &FeatureMatrix,
    csr: &CsrMatrix,
    category_counts: &[Option<u32>],
    executor: &Executor,
) -> Result<(Vec<(KeyEncoding, RankedFeature)>, SparseRanks)> {
    let (n_rows, n_features) = (matrix.n_rows(), matrix.n_features());
    let dense_indices: Vec<usize> = csr.iter_dense_indices().collect();
    let dense_features = executor.map_parallel(
        &dense_indices,
        n_rows.saturating_mul(dense_indices.len() * 8),
        FeatureRanker::default,
        |ranker, &index| {
            let encoding = select_key_encoding(matrix, index, category_counts[index]);
            let ranked =
                ranker.rank_features(matrix, 0..matrix.n_rows(), index, &[encoding], executor)?;
            Ok(ranked.into_iter().map(move |feature| (encoding, feature)))
        },
    )?;
    let mut features: Vec<_> = (0..n_features).map(|_| build_token_feature()).collect();
    for (&index, feature) in dense_indices.iter().zip(dense_features.into_iter().flatten()) {
        features[index] = feature;
    }
    let byte_count = csr.nonzero_count() * BYTES_PER_TOKEN + n_rows * size_of::<usize>();
    let _reservation = reserve_memory(byte_count, "indexing the tokens of X", MEMORY_ADVICE)?;
    Ok((features, rank_tokens(csr, n_rows, n_features)))
}

/// Returns the entry of a token feature, whose ranks are all in [`SparseRanks`].
fn build_token_feature() -> (KeyEncoding, RankedFeature) {
    let encoding = KeyEncoding::Float;
    let keys = vec![MISSING_KEY, encoding.encode_value(0u8), encoding.encode_value(1u8)];
    (encoding, (FeatureRanks::empty(), UniqueValues::Keys(keys)))
}

fn rank_tokens(csr: &CsrMatrix, n_rows: usize, n_features: usize) -> SparseRanks {
    let entries = (0..n_rows).flat_map(|row| {
        csr.row_features(row).iter().map(move |&feature| (row as u32, feature as u32))
    });
    let get_zero_rank =
        |feature| csr.get_dense_feature(feature).map_or(ABSENT_RANK, |_| MISSING_RANK);
    SparseRanks {
        zero_ranks: (0..n_features).map(get_zero_rank).collect(),
        by_feature: JaggedArray::new(
            n_features,
            entries.clone().map(|(row, feature)| (feature as usize, (PRESENT_RANK, row))),
        ),
        by_row: JaggedArray::new(
            n_rows,
            entries.map(|(row, feature)| (row as usize, (PRESENT_RANK, feature))),
        ),
        rank_bits: PRESENT_RANK.ilog2() + 1,
        has_tokens: true,
    }
}
