//! The feature values of a node's rows, which random thresholds are compared with.

use super::{RankedMatrix, UniqueValues};
use crate::data::{KeyEncoding, NodeRows};

/// With wider ranks, each lookup of a unique value misses the cache, so values are read from the
/// matrix, where those of one row are often adjacent. Tests lower it to cover that.
const MAX_CACHED_VALUE_BITS: u32 = if cfg!(test) { 5 } else { 16 };
const MAX_POSITIONS: usize = 1 << u8::BITS;

impl RankedMatrix<'_> {
    /// For each of `positions` in `node`, writes its [`UniqueValues::get_value`] of `feature` to
    /// that index of `out`. The node must have cached ranks.
    pub fn write_node_values(
        &self,
        node: &NodeRows,
        feature: usize,
        positions: &[u8],
        out: &mut [f64],
    ) {
        let field = self.packed_ranks.fields[feature];
        let positions = positions.iter().map(|&position| usize::from(position));
        if field.mask >> MAX_CACHED_VALUE_BITS != 0
            && self.key_encodings[feature] == KeyEncoding::Float
            && self.matrix.as_csr().is_none()
        {
            let (mut rows, mut values) = ([0; MAX_POSITIONS], [0.0; MAX_POSITIONS]);
            rows.iter_mut()
                .zip(positions.clone())
                .for_each(|(row, position)| *row = node.rows()[position] as u32);
            self.matrix.get_feature(feature).gather_values(&rows[..positions.len()], &mut values);
            // Adding zero turns -0.0 into 0.0, as a key does.
            return positions.zip(values).for_each(|(position, value)| out[position] = value + 0.0);
        }
        let words = node.cached_words(field.word_index);
        let get_rank = |position: usize| field.extract_rank(words[position]);
        match self.unique_values(feature) {
            UniqueValues::Floats(values) => positions
                .for_each(|position| out[position] = values[get_rank(position) as usize].into()),
            values => {
                positions.for_each(|position| out[position] = values.get_value(get_rank(position)))
            }
        }
    }
}
