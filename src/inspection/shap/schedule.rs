//! Builds the plans of an ensemble, and runs a kernel on each block of rows and group of plans.
//!
//! The groups depend only on the model, and a kernel's result for a row does not depend on the
//! other rows. So the block size may depend on the thread count.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use super::block_keys::BlockKeys;
use super::plan::{PlanBuilder, PlanSplit, SplitLinks, TreePlan};
use super::{LANES, Lanes};
use crate::data::OutputKind;
use crate::error::Result;
use crate::executor::Executor;
use crate::inspection::{FeatureGroups, RowSelection};
use crate::memory::{check_memory, try_allocate};
use crate::model::{Tree, TreeEnsemble};

/// The plans of an ensemble with more splits are built in batches in each call.
const MAX_CACHED_SPLITS: usize = 1 << 21;
/// A batch has this many splits, unless it would have too few trees to run in parallel.
const BATCH_SPLITS: usize = 1 << 18;
const MIN_BATCH_TREES: usize = 16;
/// The number of groups that a batch is divided into, unless they would be too small.
const PLAN_GROUP_COUNT: usize = 32;
const MIN_GROUP_SPLITS: usize = 256;
/// Blocks have fewer rows if a group of plans would otherwise need more sums than this.
const MAX_BLOCK_SUMS: usize = 1 << 21;
const PLANNING_COST_PER_SPLIT: usize = 50;

/// The plans of an ensemble, between calls.
#[derive(Default)]
pub struct ShapCache(OnceLock<PlanBatch>);

/// The plans of consecutive trees.
#[derive(Default)]
struct PlanBatch {
    plans_by_output: Vec<Vec<TreePlan>>,
    /// Each output's sum over the trees of their mean prediction in training.
    expected_sums: Vec<f64>,
}

/// The input of one call of a kernel.
pub struct ShapTask<'a> {
    pub ensemble: &'a TreeEnsemble,
    /// Plans of the same output.
    pub plans: &'a [TreePlan],
    pub keys: &'a BlockKeys,
}

/// A query, and the properties of its kernel.
pub struct ShapSchedule<'a> {
    pub selection: &'a RowSelection<'a>,
    pub feature_groups: FeatureGroups<'a>,
    pub cache: &'a ShapCache,
    /// The number of sums that the kernel computes for each row.
    pub term_count: usize,
    pub max_block_rows: usize,
    /// The estimated cost of one split for one row.
    pub cost_per_split: usize,
}

impl ShapSchedule<'_> {
    /// Adds the sums of `kernel`, which are `terms × vectors of rows`, to `values`. Each row of
    /// `values` starts with `terms × outputs`. Returns each output's expected sum over the trees.
    pub fn accumulate_terms<S: Default + Send>(
        &self,
        values: &mut [f64],
        executor: &Executor,
        kernel: impl Fn(&mut S, &ShapTask, &mut [Lanes]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        let ensemble = self.selection.ensemble;
        let trees = ensemble.trees();
        let split_count: usize = trees.iter().map(|tree| estimate_split_count(tree)).sum();
        let is_cached = split_count <= MAX_CACHED_SPLITS;
        let batch_len = match is_cached {
            true => trees.len(),
            false => trees.len().div_ceil(split_count / BATCH_SPLITS).max(MIN_BATCH_TREES),
        };
        let batch_count = trees.len().div_ceil(batch_len);
        executor.add_total_work(self.selection.len() * batch_count * PLAN_GROUP_COUNT);
        let mut expected_sums = vec![0.0; ensemble.output_width()];
        let mut uncached = PlanBatch::default();
        for start in (0..trees.len()).step_by(batch_len) {
            let indices = start..trees.len().min(start + batch_len);
            let batch = if let Some(batch) = self.cache.0.get() {
                batch
            } else {
                uncached = self.build_batch(indices, uncached, executor)?;
                match is_cached {
                    true => self.cache.0.get_or_init(|| std::mem::take(&mut uncached)),
                    false => &uncached,
                }
            };
            expected_sums.iter_mut().zip(&batch.expected_sums).for_each(|(sum, x)| *sum += x);
            self.run_batch(batch, values, executor, &kernel)?;
        }
        if omits_first_output(&ensemble.trees()[0]) {
            for outputs in values.chunks_mut(ensemble.output_width()) {
                outputs[0] = outputs[1..].iter().fold(0.0, |total, value| total - value);
            }
        }
        Ok(expected_sums)
    }

    /// Reuses the memory of `previous`, which avoids most page faults.
    fn build_batch(
        &self,
        indices: Range<usize>,
        previous: PlanBatch,
        executor: &Executor,
    ) -> Result<PlanBatch> {
        let (ensemble, width) = (self.selection.ensemble, self.selection.ensemble.output_width());
        let split_count: usize =
            ensemble.trees()[indices.clone()].iter().map(|tree| estimate_split_count(tree)).sum();
        let byte_count = split_count * (size_of::<PlanSplit>() + size_of::<SplitLinks>());
        check_memory(byte_count, "preparing the trees for SHAP values", "")?;
        let spare_plans = Mutex::new(previous.plans_by_output.into_iter().flatten());
        let build_plans = |(): &mut (), index: usize| {
            let tree = &ensemble.trees()[index];
            let (builder, mut plans) = (PlanBuilder::new(tree), Vec::new());
            for output in usize::from(omits_first_output(tree))..builder.expected_values.len() {
                executor.check_cancelled()?;
                if builder.is_split(0, output) {
                    let spare = spare_plans.lock().expect("the iterator does not panic").next();
                    let mut plan = spare.unwrap_or_default();
                    (plan.tree_index, plan.tree_output) = (index, output);
                    builder.fill_plan(&mut plan, self.feature_groups);
                    plans.push(plan);
                }
            }
            Ok((ensemble.tree_weight(index), plans, builder.expected_values))
        };
        let mut batch = PlanBatch {
            plans_by_output: (0..width).map(|_| Vec::new()).collect(),
            expected_sums: vec![0.0; width],
        };
        let cost = split_count * PLANNING_COST_PER_SPLIT;
        for (tree_weight, plans, means) in
            executor.map_parallel(indices, cost, || (), build_plans)?
        {
            let sums = batch.expected_sums[tree_weight.output_offset..].iter_mut();
            sums.zip(means).for_each(|(sum, mean)| *sum += tree_weight.weight * mean);
            for plan in plans {
                batch.plans_by_output[tree_weight.output_offset + plan.tree_output].push(plan);
            }
        }
        Ok(batch)
    }

    fn run_batch<S: Default + Send>(
        &self,
        batch: &PlanBatch,
        values: &mut [f64],
        executor: &Executor,
        kernel: impl Fn(&mut S, &ShapTask, &mut [Lanes]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (ensemble, row_count) = (self.selection.ensemble, self.selection.len());
        let count_splits = |plan: &TreePlan| plan.splits.len();
        let split_count: usize = batch.plans_by_output.iter().flatten().map(count_splits).sum();
        // A group's work must outweigh the allocation of its sums and the conversion of keys.
        let group_size = (split_count / PLAN_GROUP_COUNT)
            .max(MIN_GROUP_SPLITS + self.term_count + 4 * ensemble.key_encodings().len());
        let mut groups = Vec::new();
        for (output, plans) in batch.plans_by_output.iter().enumerate() {
            groups.extend(
                partition_plans(plans, group_size).into_iter().map(|group| (output, group)),
            );
        }
        if groups.is_empty() || row_count == 0 {
            executor.add_completed_work(row_count * PLAN_GROUP_COUNT);
            return Ok(());
        }

        let max_rows = (MAX_BLOCK_SUMS / self.term_count).clamp(1, self.max_block_rows);
        let block_count =
            row_count.div_ceil(max_rows).max(executor.thread_count().div_ceil(groups.len()));
        let block_rows = row_count.div_ceil(block_count).next_multiple_of(LANES);
        let (row_width, width) = (values.len() / row_count, ensemble.output_width());
        let blocks =
            self.selection.iter_blocks(block_rows).zip(values.chunks_mut(block_rows * row_width));
        let cost = split_count.saturating_mul(self.cost_per_split).saturating_mul(row_count + 2);
        executor.map_parallel(blocks, cost, BlockKeys::default, |keys, (positions, out)| {
            keys.fill_rows(self.selection, positions);
            let run_group = |scratch: &mut S, (index, &(_, plans)): (usize, _)| {
                let mut sums = try_allocate(keys.vector_count, self.term_count)?;
                kernel(scratch, &ShapTask { ensemble, plans, keys }, &mut sums)?;
                let [start, end] = [index, index + 1].map(|i| i * PLAN_GROUP_COUNT / groups.len());
                executor.add_completed_work(keys.row_count * (end - start));
                Ok(sums)
            };
            let mut results = executor
                .map_parallel(groups.iter().enumerate(), cost, S::default, run_group)?
                .into_iter();
            for output_groups in groups.chunk_by(|a, b| a.0 == b.0) {
                let sums = results.by_ref().take(output_groups.len()).reduce(add_sums);
                let sums = sums.expect("chunks are not empty");
                for (row, out) in out.chunks_mut(row_width).enumerate() {
                    let sums = sums[row / LANES..].iter().step_by(keys.vector_count);
                    let out = out[output_groups[0].0..].iter_mut().step_by(width);
                    out.zip(sums).for_each(|(value, sum)| *value += sum.0[row % LANES]);
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}

fn add_sums(mut totals: Vec<Lanes>, sums: Vec<Lanes>) -> Vec<Lanes> {
    for (total, sum) in totals.iter_mut().zip(&sums) {
        total.0 = std::array::from_fn(|lane| total.0[lane] + sum.0[lane]);
    }
    totals
}

/// The contributions to all class probabilities sum to 0, so the first is derived from the others.
fn omits_first_output(tree: &Tree) -> bool {
    matches!(tree.output_kind(), OutputKind::Classes(_))
}

/// Estimates the total size of the plans of `tree`. A nonzero leaf value needs about three splits
/// if most are zero.
fn estimate_split_count(tree: &Tree) -> usize {
    let output_count = tree.output_kind().width() - usize::from(omits_first_output(tree));
    let split_count = tree.nodes().len() / 2;
    (split_count * output_count).min(3 * (split_count + tree.parts().entries.len()))
}

/// Partitions `plans` into consecutive groups. All but the last have at least `min_size` splits.
fn partition_plans(plans: &[TreePlan], min_size: usize) -> Vec<&[TreePlan]> {
    let (mut groups, mut start, mut size) = (Vec::new(), 0, 0);
    for (end, plan) in (1..).zip(plans) {
        size += plan.splits.len();
        if size >= min_size || end == plans.len() {
            groups.push(&plans[start..end]);
            (start, size) = (end, 0);
        }
    }
    groups
}
