//! Per-node feature sampling (`max_features`), which skips features known to be constant.

mod tokens;

use std::hint::select_unpredictable;
use std::ops::Range;

use self::tokens::{TokenSampler, considers_tokens, is_text_feature};
use super::params::{SplitStrategy, TreeParams};
use crate::data::{ByteFeature, NodeRows, RankField, RankedMatrix, RowSet};
use crate::rng::Rng;
use crate::split::NodeSeed;

/// When all features are sampled, each node reshuffles only this many at the front of the order.
const SHUFFLED_PREFIX_LEN: usize = 3;

/// A node's location in its tree.
#[derive(Clone, Copy, Default)]
pub struct NodePosition {
    pub index: u32,
    pub depth: u32,
    /// The number of features known to be constant; see [`FeatureSampler`].
    pub n_constant_features: u32,
    /// The number of ancestors that split on text; see `tokens`.
    pub n_token_splits: u32,
}

impl NodePosition {
    #[inline(always)]
    pub fn to_child(self, index: u32) -> Self {
        Self { index, depth: self.depth + 1, ..self }
    }

    #[inline(always)]
    pub fn count_split(&mut self, ranked_matrix: &RankedMatrix, feature: u32) {
        if let Some(sparse_ranks) = &ranked_matrix.sparse_ranks {
            self.n_token_splits += u32::from(is_text_feature(sparse_ranks, feature));
        }
    }
}

/// A permutation of the features that vary in the bag, with those known to be constant in the
/// current node first.
///
/// A node inherits only the number of constant features. That suffices in depth-first order, since
/// its descendants never modify that prefix.
#[derive(Clone, Default)]
pub struct FeatureSampler {
    feature_order: Vec<u32>,
    has_sparse_features: bool,
    /// Present if tokens are sampled separately. `feature_order` then omits them.
    token_sampler: Option<TokenSampler>,
    /// Each round's node index, sampled features and seed, for the brute-force test.
    #[cfg(test)]
    pub sample_log: Vec<(u32, Vec<u32>, Option<NodeSeed>)>,
}

/// The sampling rounds of one node. As in scikit-learn, constant features count towards
/// `max_features`, and while all sampled features are constant each further round samples one more.
pub struct NodeFeatureSampler<'a> {
    sampler: &'a mut FeatureSampler,
    position: &'a mut NodePosition,
    /// The sample size of the next round; `None` once a sampled feature was not constant.
    next_sample_size: Option<usize>,
    in_order: bool,
    n_sampled: usize,
    /// The number of tokens that follow the round's `n_sampled` features.
    n_tokens: usize,
    has_sampled_tokens: bool,
    has_tried_all_tokens: bool,
    /// The seed of the node's thresholds, if they are random.
    pub node_seed: Option<NodeSeed>,
}

impl FeatureSampler {
    /// Excludes the `features` that are constant in `root`, so they do not count towards
    /// `max_features`.
    pub fn new(ranked_matrix: &RankedMatrix, root: &NodeRows, features: Range<usize>) -> Self {
        let mut varying_bits = vec![None; ranked_matrix.packed_ranks.words.len()];
        let sparse_ranks = ranked_matrix.sparse_ranks.as_ref().map(|sparse_ranks| {
            (
                sparse_ranks,
                RowSet::from_rows(
                    ranked_matrix.matrix.n_rows(),
                    root.rows().iter().map(|&row| row as u32),
                ),
            )
        });
        let varies = |&feature: &u32| match (
            ranked_matrix.packed_ranks.fields[feature as usize],
            &sparse_ranks,
        ) {
            _ if let Some(byte_ranks) = &ranked_matrix.byte_ranks
                && let Some(ByteFeature { ranks, is_constant, .. }) =
                    &byte_ranks.features[feature as usize] =>
            {
                !is_constant
                    && root
                        .rows()
                        .iter()
                        .any(|&row| ranks[row as usize] != ranks[root.rows()[0] as usize])
            }
            (RankField { mask: 0, .. }, Some((sparse_ranks, in_bag))) => {
                let nonzeros = sparse_ranks.by_feature.get(feature as usize).iter();
                let has_zero = nonzeros.len() < root.len();
                let mut ranks = nonzeros
                    .filter(|nonzero| in_bag.contains(nonzero.1 as usize))
                    .map(|nonzero| nonzero.0);
                ranks.next().is_some_and(|first| {
                    has_zero || 1 + ranks.filter(|&rank| rank == first).count() < root.len()
                })
            }
            (field, _) => {
                let word = field.word_index as usize;
                field.extract_rank(
                    *varying_bits[word]
                        .get_or_insert_with(|| find_varying_bits(ranked_matrix, root, word)),
                ) != 0
            }
        };
        Self {
            feature_order: (features.start as u32..features.end as u32).filter(varies).collect(),
            has_sparse_features: sparse_ranks.is_some(),
            token_sampler: None,
            #[cfg(test)]
            sample_log: Vec::new(),
        }
    }

    /// Samples the tokens of text columns separately, so that `max_features` does not count them.
    pub fn separate_tokens(&mut self, ranked_matrix: &RankedMatrix) {
        if let Some(ranks) = ranked_matrix.sparse_ranks.as_ref().filter(|ranks| ranks.has_tokens) {
            self.feature_order.retain(|&feature| !is_text_feature(ranks, feature));
            self.token_sampler = Some(TokenSampler::new(ranks));
        }
    }

    /// A small subtree reads only bit-packed features, so it cannot split on a token.
    #[inline(always)]
    pub fn allows_small_subtree(&self, position: &NodePosition) -> bool {
        !self.has_sparse_features
            || (self.token_sampler.is_some() && !considers_tokens(position, 0))
    }

    #[inline(always)]
    pub fn start_node<'a>(
        &'a mut self,
        position: &'a mut NodePosition,
        params: &TreeParams,
        is_pair: bool,
        rng: &mut Rng,
    ) -> NodeFeatureSampler<'a> {
        let in_order = params.features_in_order && params.max_features >= self.feature_order.len();
        // With two rows, the first non-constant feature wins every tie, so one feature suffices.
        let samples_one_feature = is_pair && !in_order && params.monotonic_constraints.is_empty();
        NodeFeatureSampler {
            sampler: self,
            position,
            next_sample_size: Some(if samples_one_feature { 0 } else { params.max_features }),
            in_order,
            n_sampled: 0,
            n_tokens: 0,
            has_sampled_tokens: false,
            has_tried_all_tokens: false,
            node_seed: (params.splitter == SplitStrategy::Random).then(|| NodeSeed::new(rng)),
        }
    }
}

impl NodeFeatureSampler<'_> {
    /// Returns the next round's features that are not known to be constant, in sampling order.
    #[inline(always)]
    pub fn sample_features(&mut self, rng: &mut Rng) -> Option<&[u32]> {
        let n_features = self.sampler.feature_order.len();
        let active_features =
            &mut self.sampler.feature_order[self.position.n_constant_features as usize..];
        let sample_size = self.next_sample_size.filter(|_| !active_features.is_empty())?;
        let mut n_sampled = 0;
        if self.in_order {
            active_features.sort_unstable();
            n_sampled = active_features.len();
        } else if sample_size >= n_features {
            n_sampled = active_features.len();
            // The order is already random, so a few swaps at the front suffice to break ties.
            let swap_count = if self.position.depth == 0 {
                n_sampled
            } else {
                n_sampled.min(SHUFFLED_PREFIX_LEN)
            };
            (0..swap_count).for_each(|head| {
                active_features.swap(head, head + rng.next_below(n_sampled - head))
            });
        } else {
            for remaining_count in (n_features - sample_size + 1..n_features + 1).rev() {
                // Indices beyond the active features represent constant ones and swap nothing.
                let sampled_index = n_sampled + rng.next_below(remaining_count);
                let is_active = sampled_index < active_features.len();
                active_features.swap(
                    select_unpredictable(is_active, n_sampled, 0),
                    select_unpredictable(is_active, sampled_index, 0),
                );
                n_sampled += usize::from(is_active);
            }
        }
        if n_sampled == 0 {
            active_features.swap(0, rng.next_below(active_features.len()));
        }
        self.n_sampled = n_sampled.max(1);
        #[cfg(test)]
        self.sampler.sample_log.push((
            self.position.index,
            active_features[..self.n_sampled].to_vec(),
            self.node_seed,
        ));
        Some(&active_features[..self.n_sampled])
    }

    /// As [`Self::sample_features`], followed by tokens: a sample in the first round, and all of the
    /// node's tokens once every other feature is known to be constant.
    #[inline(always)]
    pub fn sample_with_tokens(
        &mut self,
        ranked_matrix: &RankedMatrix,
        rows: &NodeRows,
        rng: &mut Rng,
    ) -> Option<&[u32]> {
        if self.sampler.token_sampler.is_none() || !considers_tokens(self.position, rows.len()) {
            return self.sample_features(rng);
        }
        self.next_sample_size.filter(|_| !self.has_tried_all_tokens)?;
        self.n_sampled = self.sample_features(rng).map_or(0, <[u32]>::len);
        let FeatureSampler { feature_order, token_sampler, .. } = self.sampler;
        let (tokens, sparse_ranks) =
            token_sampler.as_mut().zip(ranked_matrix.sparse_ranks.as_ref())?;
        let sampled =
            &feature_order[self.position.n_constant_features as usize..][..self.n_sampled];
        sampled.clone_into(&mut tokens.candidates);
        if !std::mem::replace(&mut self.has_sampled_tokens, true) {
            tokens.add_sampled_tokens(sparse_ranks, rows, self.position, rng);
        }
        if tokens.candidates.is_empty() {
            self.has_tried_all_tokens = true;
            tokens.add_all_tokens(sparse_ranks, rows);
        }
        self.n_tokens = tokens.candidates.len() - self.n_sampled;
        Some(&tokens.candidates[..]).filter(|candidates| !candidates.is_empty())
    }

    /// Ends a round in which the sampled features at the ascending `positions` were constant.
    #[inline(always)]
    pub fn mark_constant(&mut self, positions: &[usize]) {
        self.next_sample_size = (positions.len() == self.n_sampled + self.n_tokens).then_some(0);
        let positions = match self.n_tokens {
            0 => positions,
            _ => &positions[..positions.partition_point(|&position| position < self.n_sampled)],
        };
        let active_features =
            &mut self.sampler.feature_order[self.position.n_constant_features as usize..];
        for (constant_index, &position) in positions.iter().enumerate() {
            active_features.swap(constant_index, position);
        }
        self.position.n_constant_features += positions.len() as u32;
    }
}

/// Returns the bits of packed word `word` that differ between rows of `root`.
fn find_varying_bits(ranked_matrix: &RankedMatrix, root: &NodeRows, word: usize) -> i32 {
    if root.has_cached_ranks() {
        let words = &root.cached_words(word as u32)[..root.len()];
        return words.iter().fold(0, |varying_bits, word| varying_bits | (word ^ words[0]));
    }
    let (words, mut varying_bits) = (&ranked_matrix.packed_ranks.words[word], 0);
    let first = words[root.rows()[0] as usize];
    // The first few rows decide most words, which matters when features outnumber rows.
    let (head, rest) = root.rows().split_at(root.len().min(4));
    for rows in [head].into_iter().chain(rest.chunks(64)) {
        varying_bits = rows
            .iter()
            .fold(varying_bits, |varying_bits, &row| varying_bits | (words[row as usize] ^ first));
        if ranked_matrix.packed_ranks.fields_by_word[word]
            .iter()
            .all(|field| field.extract_rank(varying_bits) != 0)
        {
            break;
        }
    }
    varying_bits
}
