//! The cumulative histogram of one feature that is not stored in bytes: a sparse feature, or one
//! with over 255 categories, bins or, under `max_bins=None`, values.

use super::gradients::{BLOCK_ROWS, GatherBuffers};
use super::histogram::{HistogramInput, accumulate_bins, ensure_bins};
use super::quantizer::{Bin, add_bins, subtract_bins};
use crate::data::{MISSING_RANK, sort_by_high_half};
use crate::simd::{SimdLevel, vectorized};
use crate::split::NodeRanks;

/// With more ranks than this for each row of the node, sorting the rows is faster than a bin for
/// every rank.
const MAX_RANKS_PER_ROW: usize = 6;
/// A larger node quantizes its rows again for each feature, instead of storing them.
const MAX_CACHED_ROWS: usize = 1 << 16;

#[derive(Default)]
pub struct WideHistogram {
    /// The bin of each of the node's rows, and then their sum. Empty until a feature needs them.
    row_words: Vec<i64>,
    buffers: GatherBuffers,
    words: Vec<i64>,
    /// The rank of each bin; empty if every rank has a bin.
    ranks: Vec<i32>,
    /// `rank << 32 | position`.
    pairs: Vec<u64>,
    scratch: Vec<u64>,
}

impl WideHistogram {
    pub fn reset_for_node(&mut self) {
        self.row_words.clear();
    }

    /// Returns the rank of bin `index` of the last histogram.
    pub fn get_rank(&self, index: usize) -> i32 {
        self.ranks.get(index).map_or(index as i32, |&rank| rank)
    }

    /// Returns the cumulative bins of a sampled feature. The first is that of missing values.
    pub fn build_histogram<const WORDS: usize>(
        &mut self,
        input: HistogramInput,
        node_ranks: &mut NodeRanks,
        candidate_index: usize,
        simd_level: SimdLevel,
    ) -> &[Bin<WORDS>] {
        let (len, feature) = (input.rows.len(), node_ranks.get_feature(candidate_index));
        let rank_count = input.tree_ranks.ranked_matrix.count_ranks(feature);
        self.ranks.clear();
        if len > MAX_CACHED_ROWS
            && rank_count <= len
            && node_ranks.get_nonzeros(candidate_index).is_none()
        {
            return self.build_by_blocks(input, feature, simd_level);
        }
        if self.row_words.is_empty() {
            let bins = ensure_bins(&mut self.row_words, len + 1);
            for (bins, rows) in
                bins.chunks_mut(BLOCK_ROWS).zip(input.rows.rows().chunks(BLOCK_ROWS))
            {
                input.quantizer.quantize_rows(&input.gradients, rows, &mut self.buffers, bins);
            }
            bins[len] = bins[..len].iter().copied().fold([0; WORDS], add_bins);
        }
        let row_bins = self.row_words.as_chunks::<WORDS>().0;
        if let Some(feature) = node_ranks.get_nonzeros(candidate_index) {
            let below_count =
                feature.nonzeros.partition_point(|nonzero| nonzero.rank < feature.zero_rank);
            let nonzeros = feature
                .nonzeros
                .iter()
                .map(|nonzero| (nonzero.rank, row_bins[nonzero.position as usize]));
            let zero_bin =
                nonzeros.clone().fold(row_bins[len], |rest, (_, bin)| subtract_bins(rest, bin));
            let entries = (nonzeros.clone().take(below_count))
                .chain([(feature.zero_rank, zero_bin)])
                .chain(nonzeros.skip(below_count));
            return accumulate_sorted(
                entries,
                feature.nonzeros.len() + 1,
                &mut self.words,
                &mut self.ranks,
            );
        }
        let ranks =
            &vectorized!(simd_level, simd => node_ranks.get_ranks(simd, candidate_index))[..len];
        if rank_count <= MAX_RANKS_PER_ROW * len {
            let bins = ensure_bins(&mut self.words, rank_count);
            bins.fill([0; WORDS]);
            add_rows(ranks, row_bins, bins);
            accumulate_bins(bins);
            return bins;
        }
        self.pairs.clear();
        self.pairs
            .extend(ranks.iter().zip(0..).map(|(&rank, position)| (rank as u64) << 32 | position));
        sort_by_high_half(&mut self.pairs, rank_count.ilog2() + 1, &mut self.scratch);
        let entries =
            self.pairs.iter().map(|&pair| ((pair >> 32) as i32, row_bins[pair as u32 as usize]));
        accumulate_sorted(entries, len, &mut self.words, &mut self.ranks)
    }

    /// Returns a bin for every rank of a bit-packed `feature`, using no memory per row.
    fn build_by_blocks<const WORDS: usize>(
        &mut self,
        input: HistogramInput,
        feature: usize,
        simd_level: SimdLevel,
    ) -> &[Bin<WORDS>] {
        let ranked_matrix = input.tree_ranks.ranked_matrix;
        let bins = ensure_bins(&mut self.words, ranked_matrix.count_ranks(feature));
        bins.fill([0; WORDS]);
        let (mut ranks, mut row_bins) = ([0; BLOCK_ROWS], [[0; WORDS]; BLOCK_ROWS]);
        let packed_ranks = &ranked_matrix.packed_ranks;
        for rows in input.rows.rows().chunks(BLOCK_ROWS) {
            packed_ranks.gather_words(packed_ranks.fields[feature].word_index, rows, &mut ranks);
            vectorized!(simd_level, simd => input.tree_ranks.unpack_ranks(simd, feature, &mut ranks, rows.len()));
            input.quantizer.quantize_rows(&input.gradients, rows, &mut self.buffers, &mut row_bins);
            add_rows(&ranks[..rows.len()], &row_bins, bins);
        }
        accumulate_bins(bins);
        bins
    }
}

fn add_rows<const WORDS: usize>(ranks: &[i32], row_bins: &[Bin<WORDS>], bins: &mut [Bin<WORDS>]) {
    for (&rank, &row_bin) in ranks.iter().zip(row_bins) {
        bins[rank as usize] = add_bins(bins[rank as usize], row_bin);
    }
}

/// Returns a cumulative bin for missing values and for each other rank in the sorted `entries`, and
/// writes the rank of each to `ranks`.
fn accumulate_sorted<'a, const WORDS: usize>(
    entries: impl Iterator<Item = (i32, Bin<WORDS>)>,
    entry_count: usize,
    words: &'a mut Vec<i64>,
    ranks: &mut Vec<i32>,
) -> &'a [Bin<WORDS>] {
    let bins = ensure_bins(words, entry_count + 1);
    ranks.resize(entry_count + 1, MISSING_RANK);
    let (mut last, mut last_rank, mut sum) = (0, MISSING_RANK, [0; WORDS]);
    bins[0] = sum;
    entries.for_each(|(rank, bin)| {
        last += usize::from(std::mem::replace(&mut last_rank, rank) != rank);
        sum = add_bins(sum, bin);
        (bins[last], ranks[last]) = (sum, rank);
    });
    &bins[..=last]
}
