//! The score and loss of each training row, and the Newton steps that the next trees fit.

use fearless_simd::{Simd, f64x8, mask64x8, prelude::*};

use super::loss::{BlockLoss, BlockOutput};
use super::training_leaves::TrainingLeaves;
use crate::criterion::sum_lanes;
use crate::data::{RowSet, SampleWeights};
use crate::error::Result;
use crate::executor::Executor;
use crate::memory::{check_memory, try_allocate};
use crate::model::Link;
use crate::predict::{BLOCK_ROWS, FloatBlock};
use crate::short_tasks::for_each_part;
use crate::simd::{SimdLevel, vectorized};
use crate::split::TargetMagnitudes;

/// Fixed, so that losses do not depend on the thread count.
const BLOCKS_PER_TASK: usize = 8;
const ROWS_PER_TASK: usize = BLOCKS_PER_TASK * BLOCK_ROWS;
/// Reading these instead of each row's weight saves memory bandwidth.
static UNIT_WEIGHTS: FloatBlock = [1.0; BLOCK_ROWS];
/// With fewer scores, a round is too short to repay another thread.
const MIN_SCORES_PER_THREAD: usize = 2048;

pub fn count_useful_threads(score_count: usize, executor: &Executor) -> usize {
    (score_count / MIN_SCORES_PER_THREAD).clamp(1, executor.thread_count())
}

/// Weighted mean losses after a round; NaN for an empty set of rows.
#[derive(Clone, Copy)]
pub struct RoundLosses {
    pub in_bag: f64,
    pub oob_improvement: f64,
    pub validation: f64,
    pub all_rows: f64,
}

/// Pairs of a weighted sum and its weight, in the order of the fields of [`RoundLosses`].
type LossSums = [[f64; 2]; 4];
const IN_BAG: usize = 0;
const OUT_OF_BAG: usize = 1;
const ALL_ROWS: usize = 3;

/// The regression problem of one tree: `-gradient / Hessian`, weighted by the Hessian.
pub struct NewtonTargets {
    pub steps: Vec<f64>,
    pub weights: SampleWeights,
    pub magnitudes: TargetMagnitudes,
}

impl NewtonTargets {
    pub fn new(loss: &dyn BlockLoss, weights: &SampleWeights, n_rows: usize) -> Result<Self> {
        let scaled = match loss.has_constant_hessian() {
            true => weights.scaled.clone(),
            false => Some(try_allocate(n_rows, 1)?),
        };
        // The bag omits rows of zero weight, and their steps are 0.
        let weights = SampleWeights { scaled, scale: weights.scale, positive_rows: None };
        Ok(Self {
            steps: try_allocate(n_rows, 1)?,
            weights,
            magnitudes: TargetMagnitudes::default(),
        })
    }

    /// Divides the steps and, unless the Hessian is constant, the weights into `chunk_rows` each.
    fn split_rows(
        &mut self,
        loss: &dyn BlockLoss,
        chunk_rows: usize,
    ) -> impl Iterator<Item = TargetRows<'_>> {
        let weights = self.weights.scaled.as_deref_mut().filter(|_| !loss.has_constant_hessian());
        TargetRows { steps: &mut self.steps, weights: weights.unwrap_or_default() }
            .split_rows(chunk_rows)
    }
}

/// Consecutive rows of [`NewtonTargets`]. `weights` is empty if they never change.
#[derive(Default)]
struct TargetRows<'a> {
    steps: &'a mut [f64],
    weights: &'a mut [f64],
}

impl<'a> TargetRows<'a> {
    fn split_rows(self, chunk_rows: usize) -> impl Iterator<Item = Self> {
        let mut weights = self.weights.chunks_mut(chunk_rows);
        (self.steps.chunks_mut(chunk_rows))
            .map(move |steps| Self { steps, weights: weights.next().unwrap_or_default() })
    }

    fn store_block(self, output: &BlockOutput, row_weights: &[f64]) -> TargetMagnitudes {
        vectorized!(SimdLevel::selected(), _simd => {
            // A row of zero weight may have any target, and so any step.
            for ((out, &step), &weight) in self.steps.iter_mut().zip(&output.steps).zip(row_weights) {
                *out = if weight > 0.0 { step } else { 0.0 };
            }
            for ((out, &hessian), &weight) in self.weights.iter_mut().zip(&output.hessians).zip(row_weights) {
                *out = if weight > 0.0 { weight * hessian } else { 0.0 };
            }
        });
        TargetMagnitudes::measure_block(
            self.steps,
            if self.weights.is_empty() { row_weights } else { self.weights },
        )
    }
}

/// The state of [`BLOCKS_PER_TASK`] blocks, and the sum of their losses.
struct ScoreTask<'a> {
    first_block: usize,
    sums: &'a mut [FloatBlock],
    row_losses: &'a mut [FloatBlock],
    log_normalizers: &'a mut [FloatBlock],
    targets: TargetRows<'a>,
    loss_sums: LossSums,
    magnitudes: TargetMagnitudes,
}

pub struct TrainingScores<'a> {
    loss: &'a dyn BlockLoss,
    row_weights: &'a [f64],
    has_unit_weights: bool,
    /// The base score of each tree of a round.
    base_scores: Vec<f64>,
    /// The offsets plus the trees' values: `blocks × trees per round`.
    sums: Vec<FloatBlock>,
    /// Empty unless a round has out-of-bag rows, whose improvement needs them.
    row_losses: Vec<FloatBlock>,
    /// Empty with one tree per round.
    log_normalizers: Vec<FloatBlock>,
}

impl<'a> TrainingScores<'a> {
    /// Creates the scores before the first round. `offsets` is `rows × trees per round`.
    pub fn new(
        loss: &'a dyn BlockLoss,
        row_weights: &'a [f64],
        offsets: Option<&[f64]>,
        has_oob_rows: bool,
    ) -> Result<Self> {
        let model = loss.additive_model();
        let (block_count, tree_count) =
            (row_weights.len().div_ceil(BLOCK_ROWS), model.tree_weights.len());
        let byte_count = block_count.saturating_mul((tree_count + 2) * size_of::<FloatBlock>());
        check_memory(
            byte_count,
            "the score of each row and class",
            "Fit on fewer rows or classes.",
        )?;
        let allocate = |count| vec![[0.0; BLOCK_ROWS]; count];
        let mut scores = Self {
            loss,
            row_weights,
            base_scores: model
                .tree_weights
                .iter()
                .map(|tree| model.base_scores[tree.output_offset])
                .collect(),
            sums: allocate(block_count * tree_count),
            has_unit_weights: row_weights.iter().all(|&weight| weight == 1.0),
            row_losses: allocate(if has_oob_rows { block_count } else { 0 }),
            log_normalizers: allocate(if tree_count > 1 { block_count } else { 0 }),
        };
        scores.reset_to_offsets(offsets);
        Ok(scores)
    }

    /// Removes all trees from the scores. `add_trees` must follow.
    pub fn reset_to_offsets(&mut self, offsets: Option<&[f64]>) {
        let tree_count = self.base_scores.len();
        self.sums.fill([0.0; BLOCK_ROWS]);
        for (row, offsets) in offsets.unwrap_or_default().chunks(tree_count).enumerate() {
            for (block, &offset) in
                self.sums[row / BLOCK_ROWS * tree_count..].iter_mut().zip(offsets)
            {
                block[row % BLOCK_ROWS] = offset;
            }
        }
    }

    /// Returns the score of `row` for tree `tree_offset` of a round.
    #[inline]
    pub fn get_score(&self, row: usize, tree_offset: usize) -> f64 {
        let block = &self.sums[row / BLOCK_ROWS * self.base_scores.len() + tree_offset];
        block[row % BLOCK_ROWS] + self.base_scores[tree_offset]
    }

    /// Whether the link clips the score of any row that has a positive entry in `weights`.
    pub fn has_clipped_rows(&self, weights: &[f64]) -> bool {
        self.loss.additive_model().link == Link::NonNegative
            && (0..weights.len()).any(|row| weights[row] > 0.0 && self.get_score(row, 0) < 0.0)
    }

    /// Adds `trees`, which form whole rounds, and recomputes the losses. With one tree per round,
    /// it also writes the next tree's `targets`. `row_sets` has the in-bag and the validation rows,
    /// unless all rows are in the bag.
    pub fn add_trees(
        &mut self,
        trees: &[TrainingLeaves],
        row_sets: Option<[&RowSet; 2]>,
        targets: &mut NewtonTargets,
        executor: &Executor,
    ) -> Result<RoundLosses> {
        let Self { loss, row_weights, has_unit_weights, ref base_scores, .. } = *self;
        let tree_count = base_scores.len();
        let mut log_normalizers = self.log_normalizers.chunks_mut(BLOCKS_PER_TASK);
        let mut row_losses = self.row_losses.chunks_mut(BLOCKS_PER_TASK);
        let mut tasks: Vec<_> = (self.sums.chunks_mut(BLOCKS_PER_TASK * tree_count))
            .zip(targets.split_rows(loss, ROWS_PER_TASK))
            .zip((0..).step_by(BLOCKS_PER_TASK))
            .map(|((sums, targets), first_block)| ScoreTask {
                first_block,
                sums,
                row_losses: row_losses.next().unwrap_or_default(),
                log_normalizers: log_normalizers.next().unwrap_or_default(),
                targets,
                loss_sums: LossSums::default(),
                magnitudes: TargetMagnitudes::default(),
            })
            .collect();
        let update_task = |task: &mut ScoreTask,
                           scores: &mut [FloatBlock],
                           output: &mut BlockOutput| {
            let targets = std::mem::take(&mut task.targets).split_rows(BLOCK_ROWS);
            for (offset, (sums, targets)) in
                task.sums.chunks_mut(tree_count).zip(targets).enumerate()
            {
                let block_index = task.first_block + offset;
                let rows = block_index * BLOCK_ROWS..block_index * BLOCK_ROWS + targets.steps.len();
                let weights = if has_unit_weights {
                    &UNIT_WEIGHTS[..rows.len()]
                } else {
                    &row_weights[rows.clone()]
                };
                for round in trees.chunks(tree_count) {
                    round
                        .iter()
                        .zip(&mut *sums)
                        .for_each(|(tree, sums)| tree.add_values(block_index, sums));
                }
                for ((scores, sums), base_score) in scores.iter_mut().zip(&*sums).zip(base_scores) {
                    scores.iter_mut().zip(sums).for_each(|(score, sum)| *score = sum + base_score);
                }
                if let [scores] = &scores[..] {
                    loss.evaluate_block(rows.clone(), 0, scores, output);
                    task.magnitudes = task.magnitudes.merge(targets.store_block(output, weights));
                } else {
                    loss.normalize_block(
                        rows.clone(),
                        scores,
                        &mut task.log_normalizers[offset],
                        &mut output.losses,
                    );
                }
                let losses =
                    [task.row_losses.get(offset).unwrap_or(&output.losses), &output.losses];
                let block_sums = vectorized!(SimdLevel::selected(), simd => {
                    sum_losses(simd, losses, weights, rows.start, row_sets)
                });
                task.loss_sums = add_loss_sums(task.loss_sums, block_sums);
                if let Some(losses) = task.row_losses.get_mut(offset) {
                    *losses = output.losses;
                }
            }
        };
        let thread_count = count_useful_threads(row_weights.len() * tree_count, executor);
        for_each_part(&mut tasks, thread_count, &|tasks| {
            let (mut scores, mut output) =
                (vec![[0.0; BLOCK_ROWS]; tree_count], BlockOutput::default());
            for task in tasks.iter_mut().take_while(|_| executor.check_cancelled().is_ok()) {
                update_task(task, &mut scores, &mut output);
            }
        });
        executor.check_cancelled()?;
        let loss_sums =
            tasks.iter().map(|task| task.loss_sums).fold(LossSums::default(), add_loss_sums);
        targets.magnitudes = tasks
            .iter()
            .map(|task| task.magnitudes)
            .fold(TargetMagnitudes::default(), TargetMagnitudes::merge);
        let [in_bag, oob_improvement, validation, all_rows] =
            loss_sums.map(|[sum, weight]| sum / weight);
        Ok(RoundLosses { in_bag, oob_improvement, validation, all_rows })
    }

    /// Writes the `targets` of tree `tree_offset` of the next round, unless `add_trees` did. With
    /// many classes, storing those of all trees would triple the memory.
    pub fn write_targets(&self, tree_offset: usize, targets: &mut NewtonTargets) {
        let tree_count = self.base_scores.len();
        if tree_count == 1 {
            return;
        }
        let (mut output, mut magnitudes) = (BlockOutput::default(), TargetMagnitudes::default());
        let blocks = self.log_normalizers.iter().zip(targets.split_rows(self.loss, BLOCK_ROWS));
        for (block_index, (log_normalizers, targets)) in blocks.enumerate() {
            let rows = block_index * BLOCK_ROWS..block_index * BLOCK_ROWS + targets.steps.len();
            let mut scores = self.sums[block_index * tree_count + tree_offset];
            for (score, log_normalizer) in scores.iter_mut().zip(log_normalizers) {
                *score = *score + self.base_scores[tree_offset] - log_normalizer;
            }
            self.loss.evaluate_block(rows.clone(), tree_offset, &scores, &mut output);
            magnitudes = magnitudes.merge(targets.store_block(&output, &self.row_weights[rows]));
        }
        targets.magnitudes = magnitudes;
    }
}

fn add_loss_sums(a: LossSums, b: LossSums) -> LossSums {
    std::array::from_fn(|index| [a[index][0] + b[index][0], a[index][1] + b[index][1]])
}

/// Sums the losses of the block that starts at `first_row`, and has the rows of `row_weights`.
#[inline(always)]
fn sum_losses<S: Simd>(
    simd: S,
    [previous_losses, losses]: [&FloatBlock; 2],
    row_weights: &[f64],
    first_row: usize,
    row_sets: Option<[&RowSet; 2]>,
) -> LossSums {
    let (whole_vectors, rest) = row_weights.as_chunks::<8>();
    let padded_rest: [f64; 8] = std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0));
    let zero = f64x8::splat(simd, 0.0);
    // Each set has its own pass, so that its sums stay in registers.
    let mut totals = LossSums::default();
    for set in (0..totals.len()).filter(|&set| row_sets.is_some() || set == ALL_ROWS) {
        let (mut sum, mut total_weight) = (zero, zero);
        for start in (0..row_weights.len()).step_by(8) {
            let weight =
                f64x8::from_slice(simd, whole_vectors.get(start / 8).unwrap_or(&padded_rest));
            let (mut value, mut is_included) =
                (f64x8::from_slice(simd, &losses[start..][..8]), weight.simd_gt(0.0));
            if let Some([in_bag_rows, validation_rows]) = row_sets.filter(|_| set != ALL_ROWS) {
                let (in_bag, validation) = (
                    in_bag_rows.get_bits(first_row + start),
                    validation_rows.get_bits(first_row + start),
                );
                is_included &=
                    mask64x8::from_bitmask(simd, [in_bag, !(in_bag | validation), validation][set]);
            }
            if set == OUT_OF_BAG {
                value = f64x8::from_slice(simd, &previous_losses[start..][..8]) - value;
            }
            sum += is_included.select(weight * value, zero);
            total_weight += is_included.select(weight, zero);
        }
        totals[set] = [sum_lanes(sum), sum_lanes(total_weight)];
    }
    if row_sets.is_none() {
        totals[IN_BAG] = totals[ALL_ROWS];
    }
    totals
}
