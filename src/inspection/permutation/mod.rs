//! Permutation importance: the increase in loss when a group of features is permuted.

mod block;
mod groups;

use self::block::{PermutationBlock, SLOTS_PER_ROW, count_row_values};
use self::groups::{UsedFeatures, partition_disjoint_groups};
use super::row_selection::RowSelection;
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::metrics::LossEvaluator;
use crate::rng::{Rng, RngStream};

const BLOCK_VALUES: usize = 1 << 22;
const MAX_BLOCK_ROWS: usize = 256;
const MAX_REPEATS: usize = 1000;
/// The maximum number of per-row loss increases held at once.
const MAX_BUFFERED_VALUES: usize = 1 << 23;

/// The mean increase in loss over rows and repeats, and its standard error over rows or clusters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LossIncrease {
    pub mean: f64,
    pub stderr: f64,
}

/// Returns the source position of each position in one repeat.
pub(super) fn generate_permutation(len: usize, seed: u64, repeat: usize) -> Vec<u32> {
    let mut rng = Rng::new(seed, RngStream::Permutation, repeat);
    let mut permutation: Vec<u32> = (0..len as u32).collect();
    (1..len).rev().for_each(|last| permutation.swap(last, rng.next_below(last + 1)));
    permutation
}

/// Returns one [`LossIncrease`] per feature group. Rows that no tree may score are skipped.
///
/// `clusters` has an index for each row. Standard errors then allow for correlation within a
/// cluster.
pub fn compute_permutation_importance(
    selection: &RowSelection,
    evaluator: &LossEvaluator,
    groups: &[Vec<usize>],
    clusters: Option<&[u8]>,
    n_repeats: usize,
    seed: u64,
    executor: &Executor,
) -> Result<Vec<LossIncrease>> {
    evaluator.validate(selection.len())?;
    let (ensemble, n_features) = (selection.ensemble, selection.ensemble.key_encodings().len());
    ensure!(
        (1..=MAX_REPEATS).contains(&n_repeats),
        "n_repeats must be 1 to {MAX_REPEATS}, not {n_repeats}"
    );
    ensure!(
        groups.iter().flatten().all(|&feature| feature < n_features),
        "a feature index is out of range"
    );
    ensure!(clusters.is_none_or(|c| c.len() == selection.len()), "each row needs one cluster");
    let used_features = UsedFeatures::new(ensemble);
    let (groups, result_indices) = used_features.restrict_groups(groups);
    let cost = selection.estimate_cost().saturating_mul(n_repeats * groups.len());
    let permutations = executor.map_parallel(
        0..n_repeats,
        cost,
        || (),
        |(), repeat| Ok(generate_permutation(selection.len(), seed, repeat)),
    )?;
    let row_values = count_row_values(ensemble, &used_features, groups.len(), n_repeats);
    let block_rows =
        selection.choose_block_rows((BLOCK_VALUES / row_values).clamp(1, MAX_BLOCK_ROWS));
    let passes = partition_disjoint_groups(&groups, n_features);
    executor.add_total_work(selection.len() * passes.len());
    let loss_scale = evaluator.compute_loss_scale();
    let mut results = Vec::with_capacity(groups.len());
    for disjoint_groups in &passes {
        let n_groups = disjoint_groups.groups.len();
        let compute_increases = |(): &mut (), positions: std::ops::Range<usize>| {
            let mut increases = vec![0.0; positions.len() * n_groups];
            for permutations in permutations.chunks(SLOTS_PER_ROW - 1) {
                let mut block = PermutationBlock::new(
                    selection,
                    positions.clone(),
                    &used_features,
                    disjoint_groups,
                    permutations,
                )?;
                (0..ensemble.trees().len())
                    .try_for_each(|index| block.add_tree(index, executor))?;
                block.add_loss_increases(evaluator, &mut increases);
            }
            executor.add_completed_work(positions.len());
            Ok(increases)
        };
        let mut totals = vec![WeightedMoments::default(); n_groups];
        // The sums of `w` and `w·x`, by cluster and group.
        let cluster_count = clusters.into_iter().flatten().max().map_or(0, |&c| usize::from(c) + 1);
        let mut cluster_sums = vec![(0.0, 0.0); cluster_count * n_groups];
        let blocks: Vec<_> = selection.iter_blocks(block_rows).collect();
        let batch_len =
            (MAX_BUFFERED_VALUES / (block_rows * n_groups)).max(executor.thread_count());
        for batch in blocks.chunks(batch_len) {
            let increases =
                executor.map_parallel(batch.iter().cloned(), cost, || (), compute_increases)?;
            let row_increases = increases.iter().flat_map(|block| block.chunks(n_groups));
            for (position, increases) in (batch[0].start..).zip(row_increases) {
                let weight = evaluator.weights[position];
                for (group, increase) in
                    increases.iter().enumerate().filter(|(_, increase)| !increase.is_nan())
                {
                    let value = increase / n_repeats as f64 / loss_scale;
                    if let Some(clusters) = clusters {
                        let sums =
                            &mut cluster_sums[usize::from(clusters[position]) * n_groups + group];
                        *sums = (sums.0 + weight, sums.1 + weight * value);
                    } else {
                        totals[group].add_sample(weight, value);
                    }
                }
            }
        }
        for (index, &(weight, sum)) in cluster_sums.iter().enumerate() {
            if weight > 0.0 {
                totals[index % n_groups].add_sample(weight, sum / weight);
            }
        }
        results.extend(totals.iter().map(|total| total.compute_loss_increase(loss_scale)));
    }
    Ok(result_indices.into_iter().map(|index| results[index]).collect())
}

/// Sums over rows of `w`, `w·x`, `w²`, `w²·x` and `w²·x²`.
#[derive(Clone, Copy, Default)]
struct WeightedMoments([f64; 5]);

impl WeightedMoments {
    fn add_sample(&mut self, w: f64, x: f64) {
        let terms = [w, w * x, w * w, w * w * x, w * w * x * x];
        self.0.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }

    fn compute_loss_increase(&self, loss_scale: f64) -> LossIncrease {
        let [w, wx, ww, wwx, wwxx] = self.0;
        let mean = wx / w;
        let stderr = (wwxx - 2.0 * mean * wwx + mean * mean * ww).max(0.0).sqrt() / w;
        LossIncrease { mean: mean * loss_scale, stderr: stderr * loss_scale }
    }
}
