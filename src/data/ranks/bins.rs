//! Binning for gradient boosting: consecutive ranks of a numeric feature are merged into one.
//!
//! The result is an ordinary rank transform with fewer ranks, so the tree grower reads it as such.

use super::{
    BYTE_VALUE_COUNT, ByteRanks, MISSING_RANK, RankedFeature, SparseRanks, UniqueValues,
    sampled_bins,
};
use crate::data::jagged_array::JaggedArray;
use crate::data::matrix::FeatureMatrix;
use crate::data::ordered_key::{KeyEncoding, MISSING_KEY};
use crate::data::row_set::RowSet;
use crate::error::{Result, ensure};
use crate::executor::Executor;

/// The bisection steps that find the smallest bin width that `max_bins` allows.
const WIDTH_SEARCH_STEPS: usize = 8;
/// Bins narrow towards each end of the distribution, within this fraction of the rows.
const TAIL_FRACTION: f64 = 0.125;

pub struct Binning {
    /// The maximum number of bins of a feature, not counting that of missing values. With `None`,
    /// ranks stay exact, and only their storage changes.
    max_bins: Option<usize>,
    /// The rows that determine the bins; `None` for all.
    training_rows: Option<RowSet>,
}

impl Binning {
    pub fn new(
        max_bins: Option<usize>,
        training_rows: Option<&[u32]>,
        n_rows: usize,
    ) -> Result<Self> {
        ensure!(max_bins.is_none_or(|max_bins| max_bins >= 2), "max_bins must be at least 2");
        ensure!(
            training_rows.unwrap_or_default().iter().all(|&row| (row as usize) < n_rows),
            "a training row is out of range for {n_rows} rows"
        );
        let training_rows =
            training_rows.map(|rows| RowSet::from_rows(n_rows, rows.iter().copied()));
        Ok(Self { max_bins, training_rows })
    }

    /// Returns the binned features of a dense `matrix` that need no exact ranks. May be empty.
    pub(super) fn bin_large_features(
        &self,
        matrix: &FeatureMatrix,
        category_counts: &[Option<u32>],
        executor: &Executor,
    ) -> Result<Vec<Option<(KeyEncoding, RankedFeature)>>> {
        match (self.max_bins, &self.training_rows) {
            (Some(max_bins @ ..BYTE_VALUE_COUNT), None)
                if matrix.n_rows() >= sampled_bins::MIN_ROWS =>
            {
                sampled_bins::bin_by_sampling(matrix, category_counts, max_bins, executor)
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Bins the `features` that are not binned yet, and moves out the ranks that fit in bytes.
    pub(super) fn bin_matrix(
        &self,
        key_encodings: &[KeyEncoding],
        features: &mut [RankedFeature],
        sparse_ranks: Option<&mut SparseRanks>,
        n_rows: usize,
        executor: &Executor,
    ) -> Result<ByteRanks> {
        if let Some(sparse_ranks) = sparse_ranks {
            self.bin_sparse_features(key_encodings, features, sparse_ranks, n_rows);
        }
        let take_column = |(feature, &encoding): (&mut RankedFeature, &KeyEncoding)| {
            executor.check_cancelled()?;
            self.bin_feature(encoding, feature);
            Ok(feature.0.take_bytes().map(|ranks| (ranks, feature.1.count_ranks(encoding))))
        };
        let columns = executor
            .run_on_pool(|| features.iter_mut().zip(key_encodings).map(take_column).collect())?;
        ByteRanks::new(columns, n_rows, executor)
    }

    /// Bins a dense numeric feature. Any other feature, or one that is binned, is unchanged.
    pub(super) fn bin_feature(&self, encoding: KeyEncoding, (ranks, values): &mut RankedFeature) {
        let is_final =
            ranks.is_empty() || matches!(values, UniqueValues::Categories | UniqueValues::Bins(_));
        let Some(max_bins) = self.max_bins.filter(|_| !is_final) else { return };
        let mut row_counts = vec![0; values.count_ranks(encoding)];
        ranks.for_each_rank(|row, rank| row_counts[rank] += u32::from(self.is_training_row(row)));
        let (bin_by_rank, bins) = build_bins(encoding, values, row_counts, max_bins);
        (*ranks, *values) = (ranks.map_ranks(&bin_by_rank), bins);
    }

    /// Bins the features of `sparse_ranks` that have more than `max_bins` values.
    fn bin_sparse_features(
        &self,
        key_encodings: &[KeyEncoding],
        features: &mut [RankedFeature],
        sparse_ranks: &mut SparseRanks,
        n_rows: usize,
    ) {
        let Some(max_bins) = self.max_bins else { return };
        let training_row_count = (0..n_rows).filter(|&row| self.is_training_row(row)).count();
        let mut tables = vec![Vec::new(); key_encodings.len()];
        for (feature, ((_, values), &encoding)) in
            features.iter_mut().zip(key_encodings).enumerate()
        {
            let zero_rank = &mut sparse_ranks.zero_ranks[feature];
            if *zero_rank == MISSING_RANK || values.count_ranks(encoding) <= max_bins + 1 {
                continue;
            }
            let mut row_counts = vec![0; values.count_ranks(encoding)];
            for &(rank, row) in sparse_ranks.by_feature.get(feature) {
                row_counts[rank as usize] += u32::from(self.is_training_row(row as usize));
            }
            row_counts[*zero_rank as usize] =
                training_row_count as u32 - row_counts.iter().sum::<u32>();
            (tables[feature], *values) = build_bins(encoding, values, row_counts, max_bins);
            *zero_rank = tables[feature][*zero_rank as usize] as i32;
        }
        if tables.iter().all(Vec::is_empty) {
            return;
        }
        // A value in the bin of zero is no longer stored.
        let iter_nonzeros = |feature: usize| {
            let (table, zero_rank) = (&tables[feature], sparse_ranks.zero_ranks[feature]);
            sparse_ranks.by_feature.get(feature).iter().filter_map(move |&(rank, row)| {
                let bin = table.get(rank as usize).map_or(rank, |&bin| bin as i32);
                (bin != zero_rank).then_some((feature, (bin, row)))
            })
        };
        let nonzeros = (0..tables.len()).flat_map(iter_nonzeros);
        let transpose =
            |(feature, (bin, row)): (usize, (i32, u32))| (row as usize, (bin, feature as u32));
        (sparse_ranks.by_row, sparse_ranks.by_feature) = (
            JaggedArray::new(n_rows, nonzeros.clone().map(transpose)),
            JaggedArray::new(tables.len(), nonzeros),
        );
    }

    #[inline]
    fn is_training_row(&self, row: usize) -> bool {
        self.training_rows.as_ref().is_none_or(|rows| rows.contains(row))
    }
}

/// Returns the bin of each rank, and the bins. `row_counts` is indexed by rank.
fn build_bins(
    encoding: KeyEncoding,
    values: &UniqueValues,
    mut row_counts: Vec<u32>,
    max_bins: usize,
) -> (Vec<u32>, UniqueValues) {
    row_counts[MISSING_RANK as usize] = 0;
    let mut cumulative_counts = row_counts;
    cumulative_counts.iter_mut().fold(0, |sum, count| {
        *count += sum;
        *count
    });
    let mut bins = vec![[MISSING_KEY; 2]];
    let rank_ranges = divide_ranks(&cumulative_counts, max_bins);
    bins.extend(rank_ranges.iter().map(|range| range.map(|rank| values.get_key(rank as i32))));
    // Without training values, one bin holds the values of the other rows.
    bins.resize(bins.len().max(2), [MISSING_KEY; 2]);
    let mut bin_by_rank = cumulative_counts;
    let mut first_rank = 1;
    for (bin, pair) in (1..).zip(rank_ranges.array_windows()) {
        // Values outside the training rows go to the side that the threshold sends them to.
        let &[[_, last], [next, _]] = pair;
        let threshold = encoding.compute_midpoint(bins[bin][1], bins[bin + 1][0]);
        let is_above = |&rank: &usize| values.get_key(rank as i32) > threshold;
        let end = (last + 1..next).find(is_above).unwrap_or(next);
        bin_by_rank[first_rank..end].fill(bin as u32);
        first_rank = end;
    }
    bin_by_rank[first_rank..].fill(bins.len() as u32 - 1);
    (bin_by_rank, UniqueValues::Bins(bins))
}

/// Returns the first and last occupied rank of each of at most `max_bins` bins.
///
/// A frequent value gets its own bin. Bins are narrower in the tails, where a few rows often span
/// most of the feature's range and of the target's variance.
pub(super) fn divide_ranks(cumulative_counts: &[u32], max_bins: usize) -> Vec<[usize; 2]> {
    let total = cumulative_counts[cumulative_counts.len() - 1];
    let find_rank = |count: u32| cumulative_counts.partition_point(|&other| other < count);
    let divide_by_width = |width: f64| {
        let (mut ranges, mut covered_count) = (Vec::new(), 0);
        while covered_count < total && ranges.len() <= max_bins {
            let tail_fraction =
                f64::from(covered_count.min(total - covered_count) + 1) / f64::from(total);
            let max_count =
                f64::from(covered_count) + width * (tail_fraction / TAIL_FRACTION).sqrt().min(1.0);
            let first = find_rank(covered_count + 1);
            let end = cumulative_counts.partition_point(|&count| count <= max_count as u32);
            covered_count = cumulative_counts[end.max(first + 1) - 1];
            ranges.push([first, find_rank(covered_count)]);
        }
        (ranges.len() <= max_bins).then_some(ranges)
    };
    divide_by_width(0.0).unwrap_or_else(|| {
        let (mut low, mut high) = (0.0, f64::from(total) / max_bins as f64);
        while divide_by_width(high).is_none() {
            (low, high) = (high, 2.0 * high);
        }
        for _ in 0..WIDTH_SEARCH_STEPS {
            let width = f64::midpoint(low, high);
            *(if divide_by_width(width).is_some() { &mut high } else { &mut low }) = width;
        }
        divide_by_width(high).expect("the bisection keeps a valid width")
    })
}
