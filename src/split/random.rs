//! The split finder of extra trees. It samples one threshold per feature, uniformly between the
//! feature's minimum and maximum in the node, and returns the best of those.

use super::candidate::{MissingDirection, ThresholdRange};
use super::node_ranks::NodeRanks;
use super::prefilter::quantize::QuantizeNode;
use super::prefilter::quantize_if_supported;
use super::skip_index::SkipIndex;
use super::workspace::{SearchWorkspace, collect_full_ranges};
use super::{FeatureSplit, NodeHistogram, SplitContext, SplitEvaluation, SplitFinder};
use crate::criterion::Criterion;
use crate::data::OrderedKey;
use crate::error::Result;
use crate::rng::Rng;
use crate::simd::ensure_len;

/// The seed of one node's random thresholds. Each feature's threshold is a hash of the seed and the
/// feature index, so it does not depend on the order of evaluation.
#[derive(Clone, Copy)]
pub struct NodeSeed(u32);

impl NodeSeed {
    #[inline(always)]
    pub fn new(rng: &mut Rng) -> Self {
        Self(rng.next_below(u32::MAX as usize) as u32)
    }

    /// Returns the threshold as a fraction of the feature's range, and whether missing values go
    /// left.
    #[inline(always)]
    pub fn sample_threshold(self, feature: u32) -> (f64, bool) {
        // MurmurHash3's finalizer, whose 32-bit multiplications vectorize well.
        let mut bits = self.0.wrapping_add(feature.wrapping_mul(0x9E37_79B9));
        bits = (bits ^ bits >> 16).wrapping_mul(0x85EB_CA6B);
        bits = (bits ^ bits >> 13).wrapping_mul(0xC2B2_AE35);
        bits ^= bits >> 16;
        (f64::from((bits >> 1) as i32) / f64::from(1u32 << 31), bits & 1 == 1)
    }
}

pub struct RandomSplitFinder<'a, C: Criterion> {
    workspace: &'a mut SearchWorkspace,
    skip_index: &'a SkipIndex,
    children: [C::ChildAccumulator; 2],
}

impl<'a, C: Criterion> RandomSplitFinder<'a, C> {
    pub fn new(workspace: &'a mut SearchWorkspace, skip_index: &'a SkipIndex) -> Self {
        Self { workspace, skip_index, children: Default::default() }
    }
}

impl<C: QuantizeNode> SplitFinder<C> for RandomSplitFinder<'_, C> {
    fn find_split(
        &mut self,
        criterion: &mut C,
        ranks: &mut NodeRanks,
        _histogram: &mut NodeHistogram,
        context: SplitContext,
    ) -> Result<Option<FeatureSplit>> {
        self.workspace.reset_for_node();
        criterion.load_node(ranks.rows);
        let SearchWorkspace {
            quantization,
            prefilter,
            ranges,
            constant_features,
            random_thresholds,
            ..
        } = self.workspace;
        let node_seed = context.node_seed.expect("the builder seeds each node of an extra tree");
        let thresholds = ensure_len(random_thresholds, ranks.n_sampled_features());
        collect_full_ranges(ranks, false, context, ranges, constant_features)?;
        sample_thresholds(ranks, ranges, thresholds, node_seed);
        self.skip_index.narrow_to_thresholds(ranks, ranges, thresholds);
        let has_valid_candidate =
            quantize_if_supported(criterion, ranks.rows, context, quantization)
                .is_some_and(|node| prefilter.filter_candidates(node, ranks, context, ranges));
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

    #[inline(always)]
    fn get_threshold(&self, split: FeatureSplit) -> Option<OrderedKey> {
        Some(self.workspace.random_thresholds[split.candidate_index])
    }
}

/// Samples a threshold and a missing-value direction for each of the full rank `ranges`, and stores
/// the threshold in `thresholds` by candidate index.
fn sample_thresholds(
    ranks: &NodeRanks,
    ranges: &mut [ThresholdRange],
    thresholds: &mut [OrderedKey],
    node_seed: NodeSeed,
) {
    let ranked_matrix = ranks.tree_ranks.ranked_matrix;
    for range in ranges {
        // With one non-missing value, the only split separates it from the missing values.
        let mut threshold = OrderedKey::MAX;
        if range.first_rank < range.last_rank {
            let feature = ranks.get_feature(range.candidate_index);
            let (fraction, missing_goes_left) = node_seed.sample_threshold(feature as u32);
            let unique_values = ranked_matrix.unique_values(feature);
            let [min_key, max_key] =
                [range.first_rank, range.last_rank].map(|rank| unique_values.get_key(rank));
            threshold =
                ranked_matrix.key_encodings[feature].interpolate_keys(min_key, max_key, fraction);
            if range.missing_direction != MissingDirection::Absent && missing_goes_left {
                range.missing_direction = MissingDirection::Left;
            }
        }
        thresholds[range.candidate_index] = threshold;
    }
}
