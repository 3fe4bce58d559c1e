//! The rank transform of a CSR matrix.
//!
//! A feature that is almost all zeros stores only the ranks of its nonzeros. Any other feature is
//! bit-packed like a dense one, which costs a few bytes per nonzero.

use super::MISSING_RANK;
use super::packed::FeatureRanks;
use crate::data::jagged_array::JaggedArray;
use crate::data::ordered_key::{KeyEncoding, MISSING_KEY, OrderedKey};
use crate::data::sparse_matrix::CsrMatrix;
use crate::error::Result;
use crate::executor::Executor;

/// A feature is stored sparsely if both its density and the matrix's are below 1 / this ratio.
const MIN_SPARSITY_RATIO: usize = 24;
const FEATURES_PER_TASK: usize = 256;

pub struct SparseRanks {
    /// Each feature's rank of zero; [`MISSING_RANK`] for a bit-packed feature.
    pub zero_ranks: Vec<i32>,
    /// Each feature's nonzeros, as `(rank, row)` in ascending order.
    pub by_feature: JaggedArray<(i32, u32)>,
    /// Each row's nonzeros, as `(rank, feature)`.
    pub by_row: JaggedArray<(i32, u32)>,
    /// The bit width of the largest rank of a nonzero.
    pub rank_bits: u32,
    /// Whether the sparse features are the tokens of text columns; see `tokens.rs`.
    pub has_tokens: bool,
}

/// One feature's ranks for packing, and its unique keys indexed by rank.
pub(super) type RankedSparseFeature = (FeatureRanks, Vec<OrderedKey>);

pub(super) fn rank_sparse_matrix(
    sparse: &CsrMatrix,
    key_encodings: &[KeyEncoding],
    n_rows: usize,
    executor: &Executor,
) -> Result<(Vec<RankedSparseFeature>, Option<SparseRanks>)> {
    let csc = executor.run_on_pool(|| Ok(sparse.to_csc(key_encodings, 0..n_rows)))?;
    let is_sparse_enough = csc.n_items() * MIN_SPARSITY_RATIO < n_rows * key_encodings.len();
    let rank_feature = |feature: usize| {
        let (keys, zero_rank, nonzeros) =
            rank_sparse_feature(csc.get(feature), key_encodings[feature].encode_value(0u8));
        if is_sparse_enough && nonzeros.len() * MIN_SPARSITY_RATIO < n_rows {
            return ((FeatureRanks::empty(), keys), zero_rank, nonzeros);
        }
        let mut ranks = vec![zero_rank as u32; n_rows];
        nonzeros.iter().for_each(|&(rank, row)| ranks[row as usize] = rank as u32);
        (
            (FeatureRanks::new(ranks.into_iter(), keys.len() as u32 - 1), keys),
            MISSING_RANK,
            Vec::new(),
        )
    };
    let task_starts = (0..key_encodings.len())
        .step_by(FEATURES_PER_TASK.min(key_encodings.len().div_ceil(8)))
        .collect::<Vec<_>>();
    let ranges = task_starts
        .iter()
        .zip(task_starts[1..].iter().chain([&key_encodings.len()]))
        .map(|(&start, &end)| start..end)
        .collect::<Vec<_>>();
    let ranked = executor.map_parallel(
        ranges,
        20 * csc.n_items(),
        || (),
        |(), features| {
            features
                .map(|feature| executor.check_cancelled().map(|()| rank_feature(feature)))
                .collect::<Result<Vec<_>>>()
        },
    )?;
    drop(csc);
    let (features, zero_ranks, nonzeros): (Vec<_>, Vec<_>, Vec<_>) =
        ranked.into_iter().flatten().collect();
    let nonzeros = nonzeros
        .iter()
        .enumerate()
        .flat_map(|(feature, nonzeros)| nonzeros.iter().map(move |&nonzero| (feature, nonzero)));
    let sparse_ranks = is_sparse_enough.then(|| SparseRanks {
        rank_bits: nonzeros.clone().map(|(_, (rank, _))| rank).fold(1, i32::max).ilog2() + 1,
        zero_ranks,
        has_tokens: false,
        by_feature: JaggedArray::new(key_encodings.len(), nonzeros.clone()),
        by_row: JaggedArray::new(
            n_rows,
            nonzeros.map(|(feature, (rank, row))| (row as usize, (rank, feature as u32))),
        ),
    });
    Ok((features, sparse_ranks))
}

/// Returns the unique keys indexed by rank, the rank of zero, and the nonzeros as `(rank, row)`.
fn rank_sparse_feature(
    stored_entries: &[(OrderedKey, u32)],
    zero_key: OrderedKey,
) -> (Vec<OrderedKey>, i32, Vec<(i32, u32)>) {
    let mut entries: Vec<_> = stored_entries
        .iter()
        .copied()
        .filter(|&(key, _)| key != zero_key)
        .chain([(zero_key, 0)])
        .collect();
    entries.sort_unstable();
    let (mut keys, mut zero_rank, mut ranked) =
        (vec![MISSING_KEY], 0, Vec::with_capacity(entries.len()));
    for (key, row) in entries {
        if keys.last() != Some(&key) {
            keys.push(key);
        }
        match keys.len() as i32 - 1 {
            rank if key == zero_key => zero_rank = rank,
            rank => ranked.push((rank, row)),
        }
    }
    (keys, zero_rank, ranked)
}
