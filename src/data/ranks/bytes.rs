//! The storage of a binned matrix: one byte for each rank, by column and by row.
//!
//! Columns serve partitions and score updates, and rows serve histograms. In a row, features with
//! few combinations of ranks, such as one-hot columns, share a byte: a *bundle*. Its *code* numbers
//! those combinations, so one histogram update serves all of its features.

use std::ops::Range;

use crate::error::Result;
use crate::executor::Executor;
use crate::memory::try_allocate;

pub const BYTE_VALUE_COUNT: usize = 1 << u8::BITS;
/// Columns are padded to a multiple of this many rows.
pub const BYTE_COLUMN_ALIGNMENT: usize = 256;
/// A bundle has at most one code for this many rows, since each node unbundles every code.
const MIN_ROWS_PER_CODE: usize = 128;
const TRANSPOSE_BLOCK_ROWS: usize = 4096;

/// A feature whose ranks fit in a byte.
pub struct ByteFeature {
    /// Indexed by row.
    pub ranks: Vec<u8>,
    pub is_constant: bool,
    pub bundle: usize,
    /// Each rank with each code that contains it, in ascending order. A rank that no row has is
    /// paired with the unused code [`BYTE_VALUE_COUNT`]. Empty if codes are ranks.
    pub codes_by_rank: Vec<(u8, u16)>,
    /// The feature's bins, one for each rank, in a histogram of all byte features.
    pub bin_range: Range<usize>,
}

pub struct ByteRanks {
    /// `None` for a feature that is stored in `PackedRanks` or `SparseRanks`.
    pub features: Vec<Option<ByteFeature>>,
    /// The number of codes of each bundle.
    pub code_counts: Vec<usize>,
    /// `rows × bundles`.
    pub codes: Vec<u8>,
    /// The number of bins of all byte features.
    pub bin_count: usize,
}

#[derive(Default)]
struct Bundle {
    features: Vec<usize>,
    /// Indexed by row; empty if there is one feature, whose ranks are the codes.
    codes: Vec<u8>,
    /// One row for each code; empty if there is one feature.
    example_rows: Vec<usize>,
}

impl ByteRanks {
    /// `columns` has each byte feature's ranks, and its number of ranks including that of missing.
    pub(super) fn new(
        columns: Vec<Option<(Vec<u8>, usize)>>,
        n_rows: usize,
        executor: &Executor,
    ) -> Result<Self> {
        let bundles = build_bundles(&columns, n_rows, executor)?;
        let get_column = |feature: usize| columns[feature].as_ref().expect("it is a byte feature");
        let (code_columns, code_counts): (Vec<&[u8]>, Vec<usize>) = bundles
            .iter()
            .map(|bundle| match bundle.features[..] {
                [feature] => (&get_column(feature).0[..], get_column(feature).1),
                _ => (&bundle.codes[..], bundle.example_rows.len()),
            })
            .unzip();
        let codes = transpose_columns(&code_columns, n_rows, executor)?;
        let mut bundle_by_feature = vec![0; columns.len()];
        for (index, bundle) in bundles.iter().enumerate() {
            bundle.features.iter().for_each(|&feature| bundle_by_feature[feature] = index);
        }
        let mut bin_count = 0;
        let build_feature = |(column, bundle): (Option<(Vec<u8>, usize)>, usize)| {
            let ((mut ranks, rank_count), example_rows) = (column?, &bundles[bundle].example_rows);
            let is_constant = ranks.iter().all(|&rank| rank == ranks[0]);
            ranks.reserve_exact(BYTE_COLUMN_ALIGNMENT);
            ranks.resize(n_rows.next_multiple_of(BYTE_COLUMN_ALIGNMENT), 0);
            let codes_by_rank = list_codes_by_rank(&ranks, rank_count, example_rows);
            bin_count += rank_count;
            let bin_range = bin_count - rank_count..bin_count;
            Some(ByteFeature { ranks, is_constant, bundle, codes_by_rank, bin_range })
        };
        let features = columns.into_iter().zip(bundle_by_feature).map(build_feature).collect();
        Ok(Self { features, code_counts, codes, bin_count })
    }
}

fn list_codes_by_rank(ranks: &[u8], rank_count: usize, example_rows: &[usize]) -> Vec<(u8, u16)> {
    let mut pairs: Vec<_> =
        example_rows.iter().zip(0..).map(|(&row, code)| (ranks[row], code)).collect();
    if !pairs.is_empty() {
        pairs.extend((0..rank_count).map(|rank| (rank as u8, BYTE_VALUE_COUNT as u16)));
        pairs.sort_unstable();
        pairs.dedup_by(|next, previous| {
            next.0 == previous.0 && usize::from(next.1) == BYTE_VALUE_COUNT
        });
    }
    pairs
}

/// Adds features to a bundle, in ascending order of rank count, until it has too many codes.
fn build_bundles(
    columns: &[Option<(Vec<u8>, usize)>],
    n_rows: usize,
    executor: &Executor,
) -> Result<Vec<Bundle>> {
    let max_codes = BYTE_VALUE_COUNT.min(n_rows / MIN_ROWS_PER_CODE);
    let mut features: Vec<_> = (columns.iter().enumerate())
        .filter_map(|(feature, column)| Some((feature, column.as_ref()?)))
        .collect();
    features.sort_by_key(|(_, (_, rank_count))| *rank_count);
    let mut bundles: Vec<Bundle> = Vec::new();
    let mut previous_ranks: &[u8] = &[];
    for (feature, (ranks, rank_count)) in features {
        executor.check_cancelled()?;
        if let Some(bundle) = bundles.last_mut().filter(|_| *rank_count <= max_codes)
            && let codes = if bundle.codes.is_empty() { previous_ranks } else { &bundle.codes }
            && let Some(combined) = combine_codes(codes, ranks, *rank_count, max_codes)
        {
            (bundle.codes, bundle.example_rows) = combined;
            bundle.features.push(feature);
        } else {
            bundles.push(Bundle { features: vec![feature], ..Bundle::default() });
        }
        previous_ranks = ranks;
    }
    Ok(bundles)
}

/// Numbers the distinct pairs of a code and a rank. Returns each row's number and one row for each
/// number, or `None` as soon as there are more than `max_codes`.
fn combine_codes(
    codes: &[u8],
    ranks: &[u8],
    rank_count: usize,
    max_codes: usize,
) -> Option<(Vec<u8>, Vec<usize>)> {
    let mut code_by_pair = vec![None; BYTE_VALUE_COUNT * rank_count];
    let (mut combined, mut example_rows) = (Vec::with_capacity(codes.len()), Vec::new());
    for (row, (&code, &rank)) in codes.iter().zip(ranks).enumerate() {
        let entry = &mut code_by_pair[usize::from(code) * rank_count + usize::from(rank)];
        combined.push(*entry.get_or_insert_with(|| {
            example_rows.push(row);
            (example_rows.len() - 1) as u8
        }));
        if example_rows.len() > max_codes {
            return None;
        }
    }
    Some((combined, example_rows))
}

fn transpose_columns(columns: &[&[u8]], n_rows: usize, executor: &Executor) -> Result<Vec<u8>> {
    let mut rows: Vec<u8> = try_allocate(n_rows, columns.len())?;
    let cost = rows.len();
    let blocks = rows.chunks_mut(TRANSPOSE_BLOCK_ROWS * columns.len().max(1)).enumerate();
    executor.map_parallel(
        blocks,
        cost,
        || (),
        |(), (index, block)| {
            for (offset, column) in columns.iter().enumerate() {
                let outputs = block[offset..].iter_mut().step_by(columns.len());
                outputs
                    .zip(&column[index * TRANSPOSE_BLOCK_ROWS..])
                    .for_each(|(out, &code)| *out = code);
            }
            Ok(())
        },
    )?;
    Ok(rows)
}
