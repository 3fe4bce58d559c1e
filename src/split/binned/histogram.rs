//! Builds the cumulative histograms of byte features for one node's rows.

use super::gradients::{BLOCK_ROWS, GatherBuffers, RowGradients};
use super::quantizer::{Bin, Quantizer, add_bins};
use crate::data::{BYTE_VALUE_COUNT, ByteRanks, NodeRows};
use crate::error::Result;
use crate::executor::Executor;
use crate::short_tasks::for_each_part;
use crate::simd::{AlignedBuffer, ensure_len, prefetch};
use crate::split::TreeRanks;

/// The padding keeps equal codes of different bundles in different cache sets, and stays zero.
const BINS_PER_BUNDLE: usize = BYTE_VALUE_COUNT + 8;
/// Rows are prefetched if they are this many apart on average, in a table of this many bytes.
const MIN_PREFETCH_ROW_GAP: usize = 3;
const MIN_PREFETCH_BYTES: usize = 1 << 19;
/// A pass over a block updates this many bundles, whose bins fit in the L1 cache. A pass over
/// scattered bundles needs a register for each offset.
const MAX_ADJACENT_BUNDLES: usize = 8;
const MAX_SCATTERED_BUNDLES: usize = 4;
/// A task of fewer updates does not repay the merging of its bins.
const MIN_UPDATES_PER_TASK: usize = 1 << 16;

type BundleBins<const WORDS: usize> = [Bin<WORDS>; BINS_PER_BUNDLE];

/// The inputs that all histograms of a node share.
#[derive(Clone, Copy)]
pub struct HistogramInput<'a> {
    pub byte_ranks: &'a ByteRanks,
    pub tree_ranks: &'a TreeRanks<'a>,
    pub gradients: RowGradients<'a>,
    pub quantizer: Quantizer,
    pub rows: &'a NodeRows,
    pub executor: &'a Executor<'a>,
}

#[derive(Default)]
struct TaskWorkspace {
    /// The bins of each requested bundle. They are zero between calls.
    bundle_words: AlignedBuffer<i64>,
    /// The bin of each row of a block.
    row_words: AlignedBuffer<i64>,
    buffers: GatherBuffers,
    /// The start of the task's rows in the node.
    first_position: usize,
}

impl TaskWorkspace {
    fn get_bundle_bins<const WORDS: usize>(
        &mut self,
        bundle_count: usize,
    ) -> &mut [BundleBins<WORDS>] {
        self.bundle_words
            .ensure_len(bundle_count * BINS_PER_BUNDLE * WORDS)
            .as_chunks_mut()
            .0
            .as_chunks_mut()
            .0
    }
}

#[derive(Default)]
pub struct HistogramBuilder {
    tasks: Vec<TaskWorkspace>,
    /// The ascending bundles that hold the requested features.
    bundles: Vec<usize>,
}

impl HistogramBuilder {
    /// Writes the bins of each byte feature in `features` to its range of `histogram`. Bin `r` sums
    /// the rows whose rank is at most `r`.
    pub fn build_histogram<const WORDS: usize>(
        &mut self,
        input: HistogramInput,
        features: impl Iterator<Item = usize> + Clone,
        histogram: &mut [Bin<WORDS>],
    ) -> Result<()> {
        let ByteRanks { features: byte_features, code_counts, .. } = input.byte_ranks;
        let features = features.filter_map(|index| Some((index, byte_features[index].as_ref()?)));
        self.bundles.clear();
        self.bundles.extend(features.clone().map(|(_, feature)| feature.bundle));
        self.bundles.sort_unstable();
        self.bundles.dedup();
        if self.bundles.is_empty() {
            return Ok(());
        }
        // After an interruption the bins are not zero, so they must not be reused.
        let mut tasks = std::mem::take(&mut self.tasks);
        let bundle_bins = accumulate_in_parallel::<WORDS>(input, &self.bundles, &mut tasks)?;
        for (index, feature) in features {
            let slot = self.bundles.partition_point(|&bundle| bundle < feature.bundle);
            write_cumulative_bins(
                &bundle_bins[slot],
                &feature.codes_by_rank,
                input.tree_ranks.get_category_ranks(index),
                &mut histogram[feature.bin_range.clone()],
            );
        }
        for (bins, &bundle) in bundle_bins.iter_mut().zip(&self.bundles) {
            bins[..code_counts[bundle]].fill([0; WORDS]);
        }
        self.tasks = tasks;
        Ok(())
    }
}

/// Sums the node's rows by code. Returns the first task's bins, and leaves the others' zero.
fn accumulate_in_parallel<'a, const WORDS: usize>(
    input: HistogramInput,
    bundles: &[usize],
    tasks: &'a mut Vec<TaskWorkspace>,
) -> Result<&'a mut [BundleBins<WORDS>]> {
    let rows = input.rows.rows();
    let update_count = rows.len() * bundles.len();
    let task_count = (update_count / MIN_UPDATES_PER_TASK).clamp(1, input.executor.thread_count());
    tasks.resize_with(tasks.len().max(task_count), TaskWorkspace::default);
    let task_rows = rows.len().div_ceil(task_count);
    (0..)
        .zip(&mut tasks[..task_count])
        .for_each(|(index, task)| task.first_position = index * task_rows);
    for_each_part(&mut tasks[..task_count], task_count, &|tasks| {
        for task in tasks {
            let rows = &rows[task.first_position.min(rows.len())..];
            accumulate_rows::<WORDS>(input, bundles, &rows[..task_rows.min(rows.len())], task);
        }
    });
    input.executor.check_cancelled()?;
    let (first, others) = tasks[..task_count].split_at_mut(1);
    let first = first[0].get_bundle_bins(bundles.len());
    for other in others {
        let other = other.get_bundle_bins(bundles.len());
        for ((first, other), &bundle) in first.iter_mut().zip(other).zip(bundles) {
            for (sum, bin) in
                first.iter_mut().zip(&mut other[..input.byte_ranks.code_counts[bundle]])
            {
                *sum = add_bins(*sum, std::mem::replace(bin, [0; WORDS]));
            }
        }
    }
    Ok(first)
}

fn accumulate_rows<const WORDS: usize>(
    input: HistogramInput,
    bundles: &[usize],
    rows: &[i32],
    task: &mut TaskWorkspace,
) {
    let HistogramInput { byte_ranks, gradients, quantizer, .. } = input;
    let (codes, stride) = (&byte_ranks.codes[..], byte_ranks.code_counts.len());
    let are_adjacent = bundles.len() == stride;
    let max_pass_size = if are_adjacent { MAX_ADJACENT_BUNDLES } else { MAX_SCATTERED_BUNDLES };
    let pass_size = bundles.len().div_ceil(bundles.len().div_ceil(max_pass_size));
    let mut row_words = std::mem::take(&mut task.row_words);
    let row_bins = row_words.ensure_len(BLOCK_ROWS * WORDS).as_chunks_mut::<WORDS>().0;
    let weights = gradients.weights.unwrap_or(gradients.targets);
    let row_arrays = [
        [RowArray::new(codes, stride), RowArray::new(gradients.targets, 1)],
        [RowArray::new(&codes[stride - 1..], stride), RowArray::new(weights, 1)],
    ];
    let is_scattered = rows
        .last()
        .is_some_and(|&last| (last - rows[0]) as usize > MIN_PREFETCH_ROW_GAP * rows.len())
        && gradients.targets.len() * (stride + WORDS * size_of::<f64>()) >= MIN_PREFETCH_BYTES;
    for start in
        (0..rows.len()).step_by(BLOCK_ROWS).take_while(|_| input.executor.check_cancelled().is_ok())
    {
        let (rows, next_rows) = rows[start..].split_at(BLOCK_ROWS.min(rows.len() - start));
        quantizer.quantize_rows(&gradients, rows, &mut task.buffers, row_bins);
        let bins = task.get_bundle_bins(bundles.len());
        let passes = bins.chunks_mut(pass_size).zip(bundles.chunks(pass_size));
        for (pass, (bins, bundles)) in passes.enumerate() {
            let next_rows = if is_scattered && pass < row_arrays.len() { next_rows } else { &[] };
            let block = RowBlock {
                codes,
                stride,
                rows,
                bins: row_bins,
                next_rows,
                row_arrays: row_arrays[pass % 2],
            };
            match (are_adjacent, bundles.len()) {
                (_, 1) => block.add_to_bundles::<1, true>(bundles, bins),
                (true, 2) => block.add_to_bundles::<2, true>(bundles, bins),
                (true, 3) => block.add_to_bundles::<3, true>(bundles, bins),
                (true, 4) => block.add_to_bundles::<4, true>(bundles, bins),
                (true, 5) => block.add_to_bundles::<5, true>(bundles, bins),
                (true, 6) => block.add_to_bundles::<6, true>(bundles, bins),
                (true, 7) => block.add_to_bundles::<7, true>(bundles, bins),
                (true, _) => block.add_to_bundles::<MAX_ADJACENT_BUNDLES, true>(bundles, bins),
                (false, 2) => block.add_to_bundles::<2, false>(bundles, bins),
                (false, 3) => block.add_to_bundles::<3, false>(bundles, bins),
                (false, _) => block.add_to_bundles::<MAX_SCATTERED_BUNDLES, false>(bundles, bins),
            }
        }
    }
    task.row_words = row_words;
}

#[derive(Clone, Copy)]
struct RowBlock<'a, const WORDS: usize> {
    codes: &'a [u8],
    stride: usize,
    rows: &'a [i32],
    bins: &'a [Bin<WORDS>],
    /// The rows whose entries in `row_arrays` are prefetched, while the bins keep the core busy.
    next_rows: &'a [i32],
    row_arrays: [RowArray; 2],
}

/// The address and the bytes per row of an array, for prefetching.
#[derive(Clone, Copy)]
struct RowArray(*const u8, usize);

impl RowArray {
    fn new<T>(values: &[T], stride: usize) -> Self {
        Self(values.as_ptr().cast(), stride * size_of::<T>())
    }
}

impl<const WORDS: usize> RowBlock<'_, WORDS> {
    /// The innermost loop of boosting: adds each row to one bin of each of `COUNT` bundles.
    #[inline(never)]
    fn add_to_bundles<const COUNT: usize, const ARE_ADJACENT: bool>(
        self,
        bundles: &[usize],
        bins: &mut [BundleBins<WORDS>],
    ) {
        let bins: &mut [_; COUNT] = bins.first_chunk_mut().expect("there are `COUNT` bundles");
        let offsets: [usize; COUNT] =
            std::array::from_fn(
                |index| if ARE_ADJACENT { index } else { bundles[index] - bundles[0] },
            );
        let (codes, span) = (&self.codes[bundles[0]..], offsets[COUNT - 1] + 1);
        // This assertion lets the compiler remove the bounds checks in the inner loop.
        assert!(offsets.iter().all(|&offset| offset < span));
        let stride = self.stride;
        let get_codes = |row: i32| &codes[row as u32 as usize * stride..][..span];
        for (&next_row, (&row, &row_bin)) in
            self.next_rows.iter().zip(self.rows.iter().zip(self.bins))
        {
            for RowArray(address, stride) in self.row_arrays {
                prefetch(address.wrapping_add(next_row as u32 as usize * stride));
            }
            add_row(bins, get_codes(row), offsets, row_bin);
        }
        let start = self.next_rows.len().min(self.rows.len());
        for (&row, &row_bin) in self.rows[start..].iter().zip(&self.bins[start..]) {
            add_row(bins, get_codes(row), offsets, row_bin);
        }
    }
}

#[inline(always)]
fn add_row<const WORDS: usize, const COUNT: usize>(
    bins: &mut [BundleBins<WORDS>; COUNT],
    codes: &[u8],
    offsets: [usize; COUNT],
    row_bin: Bin<WORDS>,
) {
    for index in 0..COUNT {
        let bin = &mut bins[index][usize::from(codes[offsets[index]])];
        *bin = add_bins(*bin, row_bin);
    }
}

/// Converts a bundle's bins, indexed by code, to the cumulative bins of one of its features.
fn write_cumulative_bins<const WORDS: usize>(
    code_bins: &BundleBins<WORDS>,
    codes_by_rank: &[(u8, u16)],
    category_ranks: Option<&[u32]>,
    out: &mut [Bin<WORDS>],
) {
    let bundled_bins =
        codes_by_rank.iter().map(|&(rank, code)| (usize::from(rank), code_bins[usize::from(code)]));
    let own_bins = code_bins.iter().copied().enumerate().take(if codes_by_rank.is_empty() {
        out.len()
    } else {
        0
    });
    if let Some(category_ranks) = category_ranks {
        out.fill([0; WORDS]);
        bundled_bins.chain(own_bins).for_each(|(key, bin)| {
            let out = &mut out[category_ranks[key] as usize];
            *out = add_bins(*out, bin);
        });
        return accumulate_bins(out);
    }
    bundled_bins.chain(own_bins).fold([0; WORDS], |sum, (rank, bin)| {
        out[rank] = add_bins(sum, bin);
        out[rank]
    });
}

/// Replaces each bin with the sum of the bins up to it.
pub fn accumulate_bins<const WORDS: usize>(bins: &mut [Bin<WORDS>]) {
    bins.iter_mut().fold([0; WORDS], |sum, bin| {
        *bin = add_bins(sum, *bin);
        *bin
    });
}

/// Returns the first `len` bins of `words`, which grows if needed.
pub fn ensure_bins<const WORDS: usize>(words: &mut Vec<i64>, len: usize) -> &mut [Bin<WORDS>] {
    ensure_len(words, len * WORDS).as_chunks_mut().0
}
