//! Per-node sampling of text features: a text column's length, and the sparse indicators of its
//! tokens, which follow the length.
//!
//! Tokens can outnumber the other features a hundredfold, so a node samples them in addition to
//! `max_features`. Uniform draws find the rare, specific words. Draws from the node's own rows find
//! the frequent words, which alone can compete with strong numeric features. Where few ancestors
//! split on text, it is probably uninformative, so a small node draws few tokens or none: among
//! many candidates, one would win by chance.

use super::NodePosition;
use crate::data::{MISSING_RANK, NodeRows, SparseRanks};
use crate::rng::Rng;
use crate::simd::LANES;

/// Text is informative in a node if at least one in this many of its ancestors split on text.
const ANCESTORS_PER_TEXT_SPLIT: u32 = 6;
/// Elsewhere, a node makes one draw from its rows for this many of them.
const ROWS_PER_DRAW: usize = 8;
/// A length has many thresholds, so it would displace the tokens if every node sampled it.
const NODES_PER_LENGTH_SAMPLE: usize = 8;

#[derive(Clone, Default)]
pub(super) struct TokenSampler {
    token_features: Vec<u32>,
    length_features: Vec<u32>,
    /// The current round's features: the other sampled features, then the text features.
    pub candidates: Vec<u32>,
    /// By feature; all false between rounds.
    is_candidate: Vec<bool>,
}

fn is_token(sparse_ranks: &SparseRanks, feature: u32) -> bool {
    sparse_ranks.zero_ranks.get(feature as usize).is_some_and(|&rank| rank != MISSING_RANK)
}

/// Whether `feature` is a token, or the length that precedes a column's tokens.
#[inline(always)]
pub(super) fn is_text_feature(sparse_ranks: &SparseRanks, feature: u32) -> bool {
    sparse_ranks.has_tokens
        && (is_token(sparse_ranks, feature) || is_token(sparse_ranks, feature + 1))
}

/// Whether a node at `position` with `row_count` rows may split on text.
pub(super) fn considers_tokens(position: &NodePosition, row_count: usize) -> bool {
    row_count > LANES || is_text_informative(position)
}

fn is_text_informative(position: &NodePosition) -> bool {
    position.n_token_splits * ANCESTORS_PER_TEXT_SPLIT >= position.depth
}

impl TokenSampler {
    pub fn new(sparse_ranks: &SparseRanks) -> Self {
        let n_features = sparse_ranks.zero_ranks.len();
        let (token_features, length_features) = (0..n_features as u32)
            .filter(|&feature| is_text_feature(sparse_ranks, feature))
            .partition(|&feature| is_token(sparse_ranks, feature));
        let is_candidate = vec![false; n_features];
        Self { token_features, length_features, candidates: Vec::new(), is_candidate }
    }

    /// Appends a random sample of the text features.
    pub fn add_sampled_tokens(
        &mut self,
        sparse_ranks: &SparseRanks,
        rows: &NodeRows,
        position: &NodePosition,
        rng: &mut Rng,
    ) {
        let Self { token_features, length_features, candidates, .. } = self;
        let sample_size = token_features.len().isqrt();
        let (uniform_count, row_draw_count) = if is_text_informative(position) {
            (sample_size * 3 / 2, 1)
        } else {
            (0, (rows.len() / ROWS_PER_DRAW).min(sample_size / 2))
        };
        candidates.extend(
            length_features.iter().filter(|_| rng.next_below(NODES_PER_LENGTH_SAMPLE) == 0),
        );
        candidates.extend(
            (0..uniform_count).map(|_| token_features[rng.next_below(token_features.len())]),
        );
        candidates.extend((0..row_draw_count).filter_map(|_| {
            let tokens = sparse_ranks.by_row.get(rows.rows()[rng.next_below(rows.len())] as usize);
            (!tokens.is_empty()).then(|| tokens[rng.next_below(tokens.len())].1)
        }));
        self.remove_repeats();
    }

    /// Appends every text feature that may vary in `rows`.
    pub fn add_all_tokens(&mut self, sparse_ranks: &SparseRanks, rows: &NodeRows) {
        let entries = rows.rows().iter().flat_map(|&row| sparse_ranks.by_row.get(row as usize));
        self.candidates.extend(entries.map(|&(_, feature)| feature));
        self.candidates.extend(&self.length_features);
        self.remove_repeats();
    }

    fn remove_repeats(&mut self) {
        let Self { candidates, is_candidate, .. } = self;
        candidates.retain(|&feature| !std::mem::replace(&mut is_candidate[feature as usize], true));
        candidates.iter().for_each(|&feature| is_candidate[feature as usize] = false);
    }
}
