//! The exact split finder of decision trees, random forests and boosting. It considers every
//! threshold of every sampled feature, with missing values in either child.

use super::node_ranks::NodeRanks;
use super::prefilter::quantize::QuantizeNode;
use super::prefilter::quantize_if_supported;
use super::workspace::{SearchWorkspace, collect_full_ranges};
use super::{FeatureSplit, NodeHistogram, SplitContext, SplitEvaluation, SplitFinder};
use crate::criterion::Criterion;
use crate::error::Result;

pub struct BestSplitFinder<'a, C: Criterion> {
    workspace: &'a mut SearchWorkspace,
    children: [C::ChildAccumulator; 2],
}

impl<'a, C: Criterion> BestSplitFinder<'a, C> {
    pub fn new(workspace: &'a mut SearchWorkspace) -> Self {
        Self { workspace, children: Default::default() }
    }
}

impl<C: QuantizeNode> SplitFinder<C> for BestSplitFinder<'_, C> {
    fn find_split(
        &mut self,
        criterion: &mut C,
        ranks: &mut NodeRanks,
        _histogram: &mut NodeHistogram,
        context: SplitContext,
    ) -> Result<Option<FeatureSplit>> {
        self.workspace.reset_for_node();
        criterion.load_node(ranks.rows);
        let SearchWorkspace { quantization, prefilter, ranges, constant_features, .. } =
            self.workspace;
        let has_valid_candidate =
            match quantize_if_supported(criterion, ranks.rows, context, quantization) {
                Some(node) => prefilter.find_candidate_ranges(
                    node,
                    ranks,
                    context,
                    ranges,
                    constant_features,
                )?,
                None => {
                    collect_full_ranges(ranks, true, context, ranges, constant_features)?;
                    false
                }
            };
        self.workspace.select_best_split(
            criterion,
            &mut self.children,
            ranks,
            has_valid_candidate,
            context,
        )
    }

    #[inline(always)]
    fn constant_features(&self) -> &[usize] {
        &self.workspace.constant_features
    }

    fn release_buffers(&mut self) {
        *self.workspace = SearchWorkspace::default();
    }

    fn evaluate_split(
        &mut self,
        criterion: &mut C,
        ranks: &mut NodeRanks,
        split: FeatureSplit,
        context: SplitContext,
    ) -> Result<SplitEvaluation> {
        self.workspace.evaluate_split(criterion, &mut self.children, ranks, split, context)
    }
}
