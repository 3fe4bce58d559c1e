//! Growth of one tree from one bag. `forest`, `boosting` and `surrogates` call [`TreeGrower`].
//!
//! `dispatch` selects the criterion and the split finder, and runs the `builder`, which searches
//! each node through `split` and records the result in a `PartialTree`.

mod best_first;
mod builder;
mod category_order;
mod context;
mod depth_first;
mod dispatch;
mod feature_sampler;
mod identical_rows;
mod params;
mod partial_tree;
mod partition;
mod small_subtree;
mod sorted_subtree;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Mutex;

pub use self::params::{SplitStrategy, TreeParams};

use self::builder::{BuilderWorkspace, SubtreeTask};
use self::context::TreeContext;
use self::identical_rows::IdenticalRows;
use self::partial_tree::{PartialTree, reserve_tree_memory};
use crate::criterion::{CriterionBuffers, Relabeler, RowWeights};
use crate::data::{Float32Collisions, RankedMatrix, SampleWeights, Target, floor_to_power_of_two};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::model::{CategoryOrders, CriterionKind, ScaleFactors, Tree};
use crate::rng::{Rng, RngStream};
use crate::sampling::Bag;
use crate::short_tasks::join_tasks;
use crate::simd::SimdLevel;
use crate::split::{BinnedWorkspace, RowGradients, SearchWorkspace, SkipIndex, TargetMagnitudes};

/// Up to this `min_parallel_rows`, the row buffers of all parallel subtrees serve the next tree too.
const MAX_KEPT_PARALLEL_ROWS: usize = 1 << 15;

/// Scratch buffers for growing one tree at a time. Their contents never affect the next tree.
#[derive(Default)]
pub struct GrowerWorkspace {
    primary: ThreadWorkspace,
    /// For each thread, the workspaces that it last used for subtrees, and so has in its cache.
    pool: Vec<WorkspacePool>,
    /// See [`IdenticalRows::merge_bag`].
    multiplicities: Vec<u32>,
}

type WorkspacePool = Mutex<Vec<Box<ThreadWorkspace>>>;

/// The scratch buffers and the output of one subtree task.
#[derive(Default)]
struct ThreadWorkspace {
    criterion_buffers: CriterionBuffers,
    search_workspace: SearchWorkspace,
    binned_workspace: BinnedWorkspace,
    workspace: BuilderWorkspace,
    partial_tree: PartialTree,
}

/// The data and parameters shared by all trees of a model.
pub struct TreeGrower<'a> {
    ranked_matrix: &'a RankedMatrix<'a>,
    target: Target<'a>,
    weights: &'a SampleWeights,
    params: &'a TreeParams,
    scales: ScaleFactors,
    simd_level: SimdLevel,
    /// Built only for random thresholds, whose neighboring feature values are not known.
    f32_collisions: Float32Collisions,
    skip_index: SkipIndex,
    /// See `NumericTargets::omits_complements`.
    binary_indicators: Option<Vec<f64>>,
    relabeler: Option<&'a dyn Relabeler>,
    /// Present for boosting.
    magnitudes: Option<TargetMagnitudes>,
    identical_rows: Option<IdenticalRows>,
}

impl<'a> TreeGrower<'a> {
    pub fn new(
        ranked_matrix: &'a RankedMatrix,
        target: Target<'a>,
        weights: &'a SampleWeights,
        params: &'a TreeParams,
    ) -> Result<Self> {
        target.validate(ranked_matrix.matrix.n_rows())?;
        params.validate(&ranked_matrix.key_encodings, target)?;
        ensure!(
            ranked_matrix.byte_ranks.is_none(),
            "only gradient boosting supports a binned matrix"
        );
        let mut target_scale = 1.0;
        if let Some((values, width)) = target.numeric_values() {
            let extend_range =
                |(low, high): (f64, f64), &value: &f64| (low.min(value), high.max(value));
            let (low, high) = match &weights.positive_rows {
                Some(rows) => rows
                    .iter()
                    .flat_map(|&row| &values[row as usize * width..][..width])
                    .fold((0.0, 0.0), extend_range),
                None => values.iter().fold((0.0, 0.0), extend_range),
            };
            if params.criterion == CriterionKind::Poisson {
                ensure!(
                    low >= 0.0,
                    "Some value(s) of y are negative, which is not allowed for Poisson regression"
                );
                ensure!(
                    high > 0.0,
                    "Sum of y is not strictly positive, which is necessary for Poisson regression"
                );
            }
            target_scale = if high > low { floor_to_power_of_two(high.max(-low)) } else { 1.0 };
        }
        Ok(Self::with_target_scale(ranked_matrix, target, weights, params, target_scale))
    }

    /// As [`TreeGrower::new`], without a pass over the rows. `ranked_matrix` may be binned.
    pub fn for_boosting(
        ranked_matrix: &'a RankedMatrix,
        (steps, magnitudes): (&'a [f64], TargetMagnitudes),
        weights: &'a SampleWeights,
        params: &'a TreeParams,
    ) -> Result<Self> {
        let target = Target::Values(steps);
        params.validate(&ranked_matrix.key_encodings, target)?;
        ensure!(
            (params.criterion, params.splitter)
                == (CriterionKind::SquaredError, SplitStrategy::Best),
            "boosting requires the best squared-error splits"
        );
        ensure!(
            magnitudes.gradient_sum.is_finite(),
            "the gradients overflowed; lower learning_rate"
        );
        let scale = if magnitudes.max_target > 0.0 {
            floor_to_power_of_two(magnitudes.max_target)
        } else {
            1.0
        };
        let grower = Self::with_target_scale(ranked_matrix, target, weights, params, scale);
        Ok(Self { magnitudes: Some(magnitudes), ..grower })
    }

    fn with_target_scale(
        ranked_matrix: &'a RankedMatrix,
        target: Target<'a>,
        weights: &'a SampleWeights,
        params: &'a TreeParams,
        target_scale: f64,
    ) -> Self {
        let scales = ScaleFactors { weight: weights.scale, target: target_scale };
        let is_random = params.splitter == SplitStrategy::Random;
        let (f32_collisions, skip_index) = if is_random {
            (Float32Collisions::new(ranked_matrix), SkipIndex::new(ranked_matrix))
        } else {
            Default::default()
        };
        let binary_indicators = if params.criterion == CriterionKind::Gini {
            target.extract_binary_indicators()
        } else {
            None
        };
        Self {
            ranked_matrix,
            target,
            weights,
            params,
            scales,
            simd_level: SimdLevel::selected(),
            f32_collisions,
            skip_index,
            binary_indicators,
            relabeler: None,
            magnitudes: None,
            identical_rows: None,
        }
    }

    /// Merges identical rows before growing each tree, where that is faster and changes no tree: for
    /// unweighted classification, when no parameter depends on a node's number of rows.
    pub fn with_merged_rows(self) -> Self {
        let (params, ranked_matrix) = (self.params, self.ranked_matrix);
        let is_supported = self.weights.scaled.is_none()
            && ranked_matrix.sparse_ranks.is_none()
            && ranked_matrix.byte_ranks.is_none()
            && params.splitter != SplitStrategy::BestWithCategorySets
            && (params.min_samples_leaf, params.min_samples_split) == (1, 2)
            && params.max_leaf_nodes.is_none()
            && !params.parallel_subtrees;
        let identical_rows = match self.target {
            Target::Classes { labels, .. } if is_supported => {
                IdenticalRows::find_groups(&ranked_matrix.packed_ranks, labels)
            }
            _ => None,
        };
        Self { identical_rows, ..self }
    }

    /// Uses `simd_level` instead of [`SimdLevel::selected`].
    pub fn with_simd_level(self, simd_level: SimdLevel) -> Self {
        Self { simd_level, ..self }
    }

    /// Splits each node on the labels of `relabeler`. It requires squared error and one output.
    pub(crate) fn with_relabeler(self, relabeler: &'a dyn Relabeler) -> Self {
        Self { relabeler: Some(relabeler), ..self }
    }

    /// Grows tree number `index` of the model with this `seed`.
    pub fn grow_tree(
        &self,
        bag: &Bag,
        seed: u64,
        index: usize,
        scratch: &mut GrowerWorkspace,
        executor: &Executor,
    ) -> Result<Tree> {
        self.grow_on_features(
            0..self.ranked_matrix.key_encodings.len(),
            bag,
            (seed, index),
            scratch,
            executor,
        )
    }

    /// Grows a tree that splits only on `feature`.
    pub fn grow_on_feature(
        &self,
        bag: &Bag,
        feature: usize,
        scratch: &mut GrowerWorkspace,
        executor: &Executor,
    ) -> Result<Tree> {
        self.grow_on_features(feature..feature + 1, bag, (0, 0), scratch, executor)
    }

    fn grow_on_features(
        &self,
        features: Range<usize>,
        bag: &Bag,
        (seed, index): (u64, usize),
        scratch: &mut GrowerWorkspace,
        executor: &Executor,
    ) -> Result<Tree> {
        let weights = RowWeights::new(self.weights.scaled.as_deref(), &bag.counts);
        ensure!(
            self.ranked_matrix.byte_ranks.is_none() || weights.has_unit_counts,
            "a binned matrix requires sampling without replacement"
        );
        let orders = match self.params.splitter {
            SplitStrategy::BestWithCategorySets => CategoryOrders::default(),
            SplitStrategy::Best | SplitStrategy::Random => {
                let mut rng = Rng::new(seed, RngStream::CategoryOrder, index);
                let known_stats = match (self.target, self.magnitudes) {
                    (Target::Values(targets), Some(magnitudes)) => {
                        let gradients = RowGradients {
                            targets,
                            target_factor: self.scales.target.recip(),
                            weights: weights.sample_weights,
                            simd_level: self.simd_level,
                        };
                        let workspace = &mut scratch.primary.binned_workspace;
                        workspace.sum_categories(
                            self.ranked_matrix,
                            (gradients, magnitudes),
                            &bag.rows,
                            executor,
                        )?
                    }
                    _ => Vec::new(),
                };
                category_order::sample_category_orders(
                    self.ranked_matrix,
                    self.target,
                    bag,
                    weights,
                    &known_stats,
                    &mut rng,
                    executor,
                )?
            }
        };
        let GrowerWorkspace { primary, pool: workspace_pool, multiplicities } = scratch;
        let identical_rows = self.identical_rows.as_ref().filter(|_| weights.are_counts);
        let merged_bag = identical_rows.map(|groups| groups.merge_bag(bag, multiplicities));
        let multiplicities = merged_bag.is_some().then_some(&multiplicities[..]);
        let bag = merged_bag.as_ref().unwrap_or(bag);
        let context = TreeContext::new(self, bag, multiplicities, weights, &orders, executor);
        if self.params.parallel_subtrees {
            workspace_pool.resize_with(executor.thread_count(), Mutex::default);
        }
        let rng = Rng::new(seed, RngStream::Features, index);
        let root = primary.workspace.create_root_task(&context, bag, self.target, features, rng);
        self.grow_subtree(&context, root, primary, workspace_pool)?;
        let parts = primary.partial_tree.build_tree_parts(
            self.ranked_matrix,
            &orders,
            self.scales,
            &self.f32_collisions,
        )?;
        Tree::new(parts, &self.ranked_matrix.key_encodings, self.target.output_kind())
    }

    /// Grows the subtree of `root` into the partial tree of `thread_workspace`.
    fn grow_subtree(
        &self,
        context: &TreeContext,
        root: SubtreeTask,
        thread_workspace: &mut ThreadWorkspace,
        workspace_pool: &[WorkspacePool],
    ) -> Result<()> {
        // Many workspaces with large buffers would multiply the memory.
        let keeps_buffers =
            root.node_index() == 0 || context.min_parallel_rows <= MAX_KEPT_PARALLEL_ROWS;
        let Some([first, second]) = self.dispatch_criterion(context, root, thread_workspace)?
        else {
            return Ok(());
        };
        let lock_pool = |thread: usize| {
            workspace_pool[thread].lock().expect("no code panics while it holds the lock")
        };
        let grow = |task: SubtreeTask| -> Result<_> {
            let thread = rayon::current_thread_index().unwrap_or(0) % workspace_pool.len();
            let reused = lock_pool(thread).pop();
            let (index, mut thread_workspace) = (task.node_index(), reused.unwrap_or_default());
            self.grow_subtree(context, task, &mut thread_workspace, workspace_pool)?;
            Ok((index, thread, thread_workspace))
        };
        let results = context
            .split_context
            .executor
            .run_on_pool(|| Ok(join_tasks(|| grow(first), || grow(second))))?;
        for (frame_index, (index, thread, mut other)) in
            [results.0?, results.1?].into_iter().enumerate()
        {
            let root_frame = std::mem::take(&mut other.workspace.frames[0]);
            if keeps_buffers {
                thread_workspace.workspace.frames[frame_index] = root_frame;
            }
            let _reservation = reserve_tree_memory(
                thread_workspace.partial_tree.byte_count() + other.partial_tree.byte_count(),
            )?;
            thread_workspace.partial_tree.attach_subtree(index, &other.partial_tree);
            lock_pool(thread).push(other);
        }
        Ok(())
    }
}
