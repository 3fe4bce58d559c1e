//! One boosted model during training.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::BoostingParams;
use super::leaves::{clamp_leaf_values, renew_leaf_values, replace_leaf_weights};
use super::loss::{BlockLoss, LeafSample};
use super::monotonicity::enforce_monotonicity;
use super::scores::{NewtonTargets, RoundLosses, TrainingScores, count_useful_threads};
use super::training_leaves::TrainingLeaves;
use crate::data::RowSet;
use crate::dataset::Dataset;
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{Aggregation, CriterionKind, NodeStatistics, Tree, TreeEnsemble};
use crate::sampling::{Bag, BagSampler};
use crate::short_tasks::{PollingThreads, for_each_part, join_tasks};
use crate::tree::{GrowerWorkspace, TreeGrower, TreeParams};

/// The estimated cost of finding a row's leaf, and of converting a node to do so.
const LEAF_COST_PER_ROW: usize = 2;
const LEAF_COST_PER_NODE: usize = 20;
/// Scores are recomputed from about this many trees at a time.
const TREES_PER_PASS: usize = 8;

/// The inputs that all boosters of one fit share.
pub struct BoostingContext<'a> {
    pub dataset: Dataset<'a>,
    /// The dense form of `dataset.weights`.
    pub row_weights: &'a [f64],
    /// `row_weights` with 0 for each validation row that is never trained on.
    pub training_weights: &'a [f64],
    pub loss: &'a dyn BlockLoss,
    pub tree_params: &'a TreeParams,
    pub params: BoostingParams<'a>,
    pub executor: &'a Executor<'a>,
}

/// The rows that a booster trains on, and those that it is validated on.
pub struct RowSplit<'a> {
    pub sampler: &'a BagSampler,
    pub validation_rows: RowSet,
}

/// The bag of one round, also as a set.
struct RoundBag {
    bag: Bag,
    rows: RowSet,
}

impl RoundBag {
    fn new(sampler: &BagSampler, round: usize) -> Self {
        let mut bag = sampler.sample_bag(round);
        let rows = RowSet::from_rows(sampler.n_rows(), bag.rows.iter().copied());
        // A bag of groups is in group order, and the binned split finder needs ascending rows.
        if !bag.rows.is_sorted() {
            bag.rows = rows.iter().map(|row| row as u32).collect();
        }
        Self { bag, rows }
    }
}

/// The state of one thread that grows trees.
struct Worker {
    targets: NewtonTargets,
    workspace: GrowerWorkspace,
    /// The trees that it grew in this round, with their indices.
    trees: Vec<(usize, Result<Tree>)>,
}

impl<'a> BoostingContext<'a> {
    pub fn trees_per_round(&self) -> usize {
        self.loss.additive_model().tree_weights.len()
    }

    /// Grows tree `tree_index` of the ensemble on the current Newton steps.
    fn grow_tree(
        &self,
        scores: &TrainingScores,
        bag: &Bag,
        tree_index: usize,
        worker: &mut Worker,
    ) -> Result<Tree> {
        let Self { dataset: Dataset { ranked_matrix, .. }, tree_params, params, executor, .. } =
            *self;
        let (tree_offset, key_encodings) =
            (tree_index % self.trees_per_round(), &ranked_matrix.key_encodings);
        scores.write_targets(tree_offset, &mut worker.targets);
        let NewtonTargets { steps, weights, magnitudes } = &worker.targets;
        let grower =
            TreeGrower::for_boosting(ranked_matrix, (steps, *magnitudes), weights, tree_params)?;
        let mut tree =
            grower.grow_tree(bag, params.seed, tree_index, &mut worker.workspace, executor)?;
        if let Some(compute_leaf_value) = self.loss.leaf_renewal() {
            let (grown_tree, mut leaves) = (Arc::new(tree), Vec::with_capacity(steps.len()));
            TrainingLeaves::new(&grown_tree, ranked_matrix, executor)?
                .for_each_leaf(|_, leaf| leaves.push(leaf));
            let samples = bag.rows.iter().zip(&bag.counts).map(|(&row, &count)| {
                let row = row as usize;
                let weight = self.row_weights[row] * f64::from(count);
                (leaves[row], LeafSample { row, weight, score: scores.get_score(row, tree_offset) })
            });
            let compute_value = |samples: &mut [LeafSample]| {
                tree_params.learning_rate * compute_leaf_value(samples)
            };
            tree = renew_leaf_values(&grown_tree, samples, compute_value, key_encodings, executor)?;
            tree = enforce_monotonicity(tree, &tree_params.monotonic_constraints, key_encodings)?;
        }
        clamp_leaf_values(tree, params.max_step * tree_params.learning_rate, key_encodings)
    }

    /// Grows the trees of the round that starts at `first_tree_index`.
    fn grow_round(
        &self,
        scores: &TrainingScores,
        bag: &Bag,
        first_tree_index: usize,
        workers: &mut [Worker],
    ) -> Result<Vec<Arc<Tree>>> {
        let (end, next_index) =
            (first_tree_index + self.trees_per_round(), AtomicUsize::new(first_tree_index));
        for_each_part(workers, workers.len(), &|workers| {
            let indices = std::iter::repeat_with(|| next_index.fetch_add(1, Relaxed));
            for index in indices.take_while(|&index| index < end) {
                let tree = self.grow_tree(scores, bag, index, &mut workers[0]);
                workers[0].trees.push((index, tree));
            }
        });
        let mut trees: Vec<_> =
            workers.iter_mut().flat_map(|worker| worker.trees.drain(..)).collect();
        trees.sort_unstable_by_key(|&(index, _)| index);
        trees.into_iter().map(|(_, tree)| tree.map(Arc::new)).collect()
    }

    /// Replaces the Hessian sums in the leaves of `tree` with sample weights.
    /// If every one of those is 1, `unit_row_count` is their number.
    fn reweight_leaves(&self, tree: &Arc<Tree>, unit_row_count: Option<usize>) -> Result<Tree> {
        let (ranked_matrix, row_counts) =
            (self.dataset.ranked_matrix, &tree.parts().leaves.row_counts);
        let weights =
            if unit_row_count == Some(row_counts.iter().map(|&count| count as usize).sum()) {
                NodeStatistics::new(tree, CriterionKind::SquaredError)
                    .row_counts
                    .iter()
                    .map(|&count| count as f64)
                    .collect()
            } else {
                // Consecutive rows often share a leaf, and would otherwise wait for each other.
                let mut sums = vec![[0.0; 4]; tree.nodes().len()];
                TrainingLeaves::new(tree, ranked_matrix, self.executor)?.for_each_leaf(
                    |row, leaf| sums[leaf as usize][row % 4] += self.training_weights[row],
                );
                sums.iter().map(|sums| sums.iter().sum()).collect()
            };
        replace_leaf_weights(tree, weights, &ranked_matrix.key_encodings)
    }
}

pub struct Booster<'a> {
    context: &'a BoostingContext<'a>,
    split: RowSplit<'a>,
    scores: TrainingScores<'a>,
    workers: Vec<Worker>,
    polling_threads: PollingThreads,
    next_bag: RoundBag,
    trees: Vec<Arc<Tree>>,
    round_losses: Vec<RoundLosses>,
}

impl<'a> Booster<'a> {
    pub fn new(context: &'a BoostingContext<'a>, split: RowSplit<'a>) -> Result<Self> {
        let BoostingContext { loss, dataset, row_weights, params, executor, .. } = *context;
        let create_worker = |_| {
            let targets = NewtonTargets::new(loss, dataset.weights, row_weights.len())?;
            Ok(Worker { targets, workspace: GrowerWorkspace::default(), trees: Vec::new() })
        };
        let mut booster = Self {
            context,
            scores: TrainingScores::new(
                loss,
                row_weights,
                params.offsets,
                dataset.sampler.has_oob_rows(),
            )?,
            workers: (0..executor.thread_count().min(context.trees_per_round()))
                .map(create_worker)
                .collect::<Result<_>>()?,
            next_bag: RoundBag::new(split.sampler, 0),
            polling_threads: PollingThreads::new(count_useful_threads(
                row_weights.len() * context.trees_per_round(),
                executor,
            )),
            split,
            trees: Vec::new(),
            round_losses: Vec::new(),
        };
        booster.update_scores(&[])?;
        Ok(booster)
    }

    pub fn round_losses(&self) -> &[RoundLosses] {
        &self.round_losses
    }

    /// Returns the current scores of `rows`: `rows × outputs`.
    pub fn collect_scores(&self, rows: &[u32]) -> Vec<f64> {
        let model = self.context.loss.additive_model();
        let mut scores = model.base_scores.repeat(rows.len());
        for (scores, &row) in scores.chunks_mut(model.width()).zip(rows) {
            for (tree_offset, tree_weight) in model.tree_weights.iter().enumerate() {
                scores[tree_weight.output_offset] =
                    self.scores.get_score(row as usize, tree_offset);
            }
        }
        scores
    }

    /// Whether the link clips the score of any training row.
    pub fn has_clipped_rows(&self) -> bool {
        self.scores.has_clipped_rows(self.context.training_weights)
    }

    /// Trains one round, and returns the losses after it.
    pub fn add_round(&mut self) -> Result<RoundLosses> {
        self.polling_threads.restart_polling();
        let Self { context, split, scores, workers, next_bag, trees, round_losses, .. } = self;
        // Sampling is sequential, so the next bag is drawn while other threads would be idle.
        let (new_trees, following_bag) = context.executor.run_without_progress(|| {
            let mut grow_round = || context.grow_round(scores, &next_bag.bag, trees.len(), workers);
            match split.sampler.has_oob_rows() {
                true => join_tasks(grow_round, || {
                    Some(RoundBag::new(split.sampler, round_losses.len() + 1))
                }),
                false => (grow_round(), None),
            }
        });
        let new_trees = new_trees?;
        let losses = self.update_scores(&new_trees)?;
        if let Some(bag) = following_bag {
            self.next_bag = bag;
        }
        self.trees.extend(new_trees);
        self.round_losses.push(losses);
        self.context.executor.check_cancelled()?;
        Ok(losses)
    }

    fn update_scores(&mut self, trees: &[Arc<Tree>]) -> Result<RoundLosses> {
        let BoostingContext { dataset, executor, .. } = *self.context;
        let cost = trees.iter().skip(1).map(|tree| tree.nodes().len() * LEAF_COST_PER_NODE).sum();
        let find_leaves =
            |(): &mut (), tree| TrainingLeaves::new(tree, dataset.ranked_matrix, executor);
        let leaves = executor
            .run_without_progress(|| executor.map_parallel(trees, cost, || (), find_leaves))?;
        let is_complete = self.next_bag.bag.rows.len() == self.context.row_weights.len();
        let row_sets = (!is_complete).then_some([&self.next_bag.rows, &self.split.validation_rows]);
        self.scores.add_trees(&leaves, row_sets, &mut self.workers[0].targets, executor)
    }

    /// Keeps only the first `round_count` rounds. Later rounds train on the rows of `sampler`.
    pub fn restart_from_round(
        &mut self,
        round_count: usize,
        sampler: &'a BagSampler,
    ) -> Result<()> {
        self.split = RowSplit { sampler, validation_rows: RowSet::new(sampler.n_rows()) };
        self.next_bag = RoundBag::new(sampler, round_count);
        if round_count < self.round_losses.len() {
            let (mut trees, trees_per_round) =
                (std::mem::take(&mut self.trees), self.context.trees_per_round());
            self.round_losses.truncate(round_count);
            trees.truncate(round_count * trees_per_round);
            self.scores.reset_to_offsets(self.context.params.offsets);
            for rounds in trees.chunks(TREES_PER_PASS.next_multiple_of(trees_per_round)) {
                self.update_scores(rounds)?;
            }
            self.trees = trees;
        }
        Ok(())
    }

    /// Returns the fitted model, with sample weights instead of Hessian sums in its leaves.
    pub fn into_ensemble(self) -> Result<TreeEnsemble> {
        let Self { context, mut trees, .. } = self;
        let BoostingContext { dataset, loss, row_weights, executor, .. } = *context;
        // Otherwise the leaf weights are already row counts.
        if !loss.has_constant_hessian() || dataset.weights.scaled.is_some() {
            let cost = trees.len().saturating_mul(row_weights.len() * LEAF_COST_PER_ROW);
            let count_rows =
                || context.training_weights.iter().filter(|&&weight| weight > 0.0).count();
            let unit_row_count = dataset.weights.scaled.is_none().then(count_rows);
            let reweight =
                |(): &mut (), tree| context.reweight_leaves(&tree, unit_row_count).map(Arc::new);
            trees = executor
                .run_without_progress(|| executor.map_parallel(trees, cost, || (), reweight))?;
        }
        let key_encodings = dataset.ranked_matrix.key_encodings.as_slice().into();
        TreeEnsemble::new(trees, key_encodings, CriterionKind::SquaredError)?
            .with_aggregation(Aggregation::Sum(Arc::new(loss.additive_model().clone())))
    }
}
