//! Maps the run-time `criterion` and `splitter` parameters to the types that the builder is
//! compiled for. Both matches are exhaustive, so a new variant does not compile until it is handled
//! here.

use super::builder::{SubtreeTask, TreeBuilder};
use super::context::TreeContext;
use super::params::SplitStrategy;
use super::small_subtree::LoadSmallSubtree;
use super::{ThreadWorkspace, TreeGrower};
use crate::criterion::{
    ClassificationCriterion, DispersionCriterion, Entropy, GainRatio, Gini, MeanCriterion,
    MedianAccumulator, PoissonDevianceLoss, SquaredErrorLoss, StdAccumulator,
};
use crate::error::Result;
use crate::model::CriterionKind;
use crate::split::{
    BestSplitFinder, BinnedSplitFinder, QuantizeNode, RandomSplitFinder, SearchWorkspace,
};

impl TreeGrower<'_> {
    /// Grows the subtree of `root` with the criterion in `params`, up to the first parallel split.
    pub(super) fn dispatch_criterion(
        &self,
        context: &TreeContext,
        root: SubtreeTask,
        thread_workspace: &mut ThreadWorkspace,
    ) -> Result<Option<[SubtreeTask; 2]>> {
        let ThreadWorkspace {
            criterion_buffers: buffers,
            search_workspace,
            binned_workspace,
            workspace,
            partial_tree,
        } = thread_workspace;
        let builder = TreeBuilder::new(context, root, workspace, partial_tree);
        let (weights, simd_level) = (context.weights, self.simd_level);
        let is_monotonic = !context.split_context.monotonic_constraints.is_empty();
        // `targets` is `None` for single-output classification. Multi-output classification has
        // one-hot indicators, on which Gini is squared error and entropy is Poisson deviance.
        match (self.params.criterion, context.targets) {
            (CriterionKind::Gini, None) => {
                let criterion = ClassificationCriterion::<Gini>::new(weights, simd_level, buffers);
                self.dispatch_finder(builder, criterion, search_workspace)
            }
            (CriterionKind::Entropy, None) => {
                let criterion =
                    ClassificationCriterion::<Entropy>::new(weights, simd_level, buffers);
                self.dispatch_finder(builder, criterion, search_workspace)
            }
            (CriterionKind::GainRatio, None) => {
                let criterion =
                    ClassificationCriterion::<GainRatio>::new(weights, simd_level, buffers);
                self.dispatch_finder(builder, criterion, search_workspace)
            }
            (CriterionKind::SquaredError | CriterionKind::Gini, Some(targets)) => {
                let loss = SquaredErrorLoss {
                    l2_regularization: self.params.l2_regularization / self.scales.weight,
                    learning_rate: self.params.learning_rate,
                };
                let criterion = MeanCriterion::new(loss, targets, weights, simd_level, buffers)
                    .with_relabeler(self.relabeler);
                let Some((byte_ranks, plan)) =
                    self.ranked_matrix.byte_ranks.as_ref().zip(context.histogram_plan)
                else {
                    return self.dispatch_finder(builder, criterion, search_workspace);
                };
                let finder = BinnedSplitFinder::new(
                    &criterion,
                    byte_ranks,
                    &context.ranks,
                    plan,
                    binned_workspace,
                );
                builder.build_subtree(criterion, finder)
            }
            (kind @ (CriterionKind::Poisson | CriterionKind::Entropy), Some(targets)) => {
                let loss = PoissonDevianceLoss { allows_zero: kind == CriterionKind::Entropy };
                let criterion = MeanCriterion::new(loss, targets, weights, simd_level, buffers);
                self.dispatch_finder(builder, criterion, search_workspace)
            }
            (CriterionKind::AbsoluteError, Some(targets)) => {
                let criterion =
                    DispersionCriterion::<MedianAccumulator>::new(targets, weights, is_monotonic);
                self.dispatch_finder(builder, criterion, search_workspace)
            }
            (CriterionKind::Std, Some(targets)) => {
                let criterion =
                    DispersionCriterion::<StdAccumulator>::new(targets, weights, is_monotonic);
                self.dispatch_finder(builder, criterion, search_workspace)
            }
            (CriterionKind::GainRatio, Some(_))
            | (
                CriterionKind::SquaredError
                | CriterionKind::AbsoluteError
                | CriterionKind::Poisson
                | CriterionKind::Std,
                None,
            ) => unreachable!("`TreeParams::validate` rejects this criterion for this target"),
        }
    }

    fn dispatch_finder<C: QuantizeNode + LoadSmallSubtree>(
        &self,
        builder: TreeBuilder,
        criterion: C,
        workspace: &mut SearchWorkspace,
    ) -> Result<Option<[SubtreeTask; 2]>> {
        match self.params.splitter {
            SplitStrategy::Best | SplitStrategy::BestWithCategorySets => {
                builder.build_subtree(criterion, BestSplitFinder::new(workspace))
            }
            SplitStrategy::Random => builder
                .build_subtree(criterion, RandomSplitFinder::new(workspace, &self.skip_index)),
        }
    }
}
