//! Converts thresholds to the ranks of a block's values, by interleaved binary searches.

use crate::data::{KeyEncoding, MISSING_KEY, OrderedKey, UniqueValues};
use crate::model::Node;

/// The binary searches of this many thresholds are interleaved.
pub const SEARCH_LANES: usize = 8;

/// Returns the key of a value with this `rank`. No value has key 1, so a threshold below all values
/// is still above missing ones.
#[inline(always)]
pub fn convert_rank_to_key(rank: usize) -> u32 {
    rank as u32 + u32::from(rank > 0)
}

#[derive(Default)]
pub struct RankTables {
    /// For each ranked feature, a complete search tree in breadth-first order from index 1, so that
    /// its top levels share cache lines. The first table is unused.
    keys: Vec<OrderedKey>,
    height: u32,
    /// By [`Node::feature_offset`], the start of the feature's table; 0 if it is not ranked.
    starts: Vec<usize>,
}

impl RankTables {
    /// Replaces the tables with those of `features`, which have an index and unique values.
    pub fn rebuild(&mut self, key_encodings: &[KeyEncoding], features: &[(usize, UniqueValues)]) {
        let count_ranks =
            |(feature, values): &(usize, UniqueValues)| values.count_ranks(key_encodings[*feature]);
        self.height = features.iter().map(count_ranks).max().map_or(0, |count| count.ilog2() + 1);
        let len = 1 << self.height;
        self.keys.clear();
        self.keys.resize((features.len() + 1) * len, OrderedKey::MAX);
        self.starts = vec![0; key_encodings.len() + 1];
        for (start, entry @ (feature, values)) in (len..).step_by(len).zip(features) {
            self.starts[feature + 1] = start;
            let keys = (1..count_ranks(entry) as i32).map(|rank| values.get_key(rank));
            for (order, key) in (1usize..).zip([MISSING_KEY].into_iter().chain(keys)) {
                self.keys[start + ((len + order) >> (order.trailing_zeros() + 1))] = key;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.height == 0
    }

    /// Returns whether `node` is a split whose threshold needs [`Self::rank_thresholds`].
    #[inline(always)]
    pub fn is_ranked_split(&self, node: Node) -> bool {
        self.starts[node.feature_offset()] != 0
    }

    /// Returns, for each of `splits`, the largest key whose values do not exceed its threshold.
    #[inline(always)]
    pub fn rank_thresholds(&self, splits: [Node; SEARCH_LANES]) -> [u32; SEARCH_LANES] {
        let starts = splits.map(|split| self.starts[split.feature_offset()]);
        let mut indices = [1; SEARCH_LANES];
        for _ in 0..self.height {
            for ((index, split), start) in indices.iter_mut().zip(&splits).zip(&starts) {
                *index = 2 * *index + usize::from(self.keys[start + *index] <= split.payload());
            }
        }
        indices.map(|index| (index - (1 << self.height)) as u32)
    }
}
