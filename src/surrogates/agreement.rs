//! Surrogate splits as in CART: the split on another feature that best agrees with the primary
//! split.

use super::leaf_assignment::AssignedRow;
use super::{AlternativeSplit, PerFeatureSearch, RELATIVE_TOLERANCE};
use crate::data::{KeyEncoding, MISSING_KEY};

/// The default of R's rpart.
const MIN_CHILD_ROWS: usize = 2;

impl PerFeatureSearch<'_> {
    /// Returns the split on `feature` that sends the most weight to the same child as the primary
    /// split, if it beats the majority rule. `rows` is sorted by key, and a row goes right if its
    /// `leaf_order` is at least `first_right_leaf`. Missing values count as disagreement.
    pub(super) fn find_surrogate_split(
        &self,
        rows: &[AssignedRow],
        first_right_leaf: u32,
        feature: usize,
    ) -> Option<AlternativeSplit> {
        // Accumulates the weights that the primary split sends left and right.
        let add_weight = |sums: [f64; 2], assigned: &AssignedRow| {
            let weight = self.row_weight(assigned.row);
            let right = weight * f64::from(u8::from(assigned.leaf_order >= first_right_leaf));
            [sums[0] + (weight - right), sums[1] + right]
        };
        let (missing_rows, rows) =
            rows.split_at(rows.partition_point(|assigned| assigned.key == MISSING_KEY));
        let non_missing_weights = rows.iter().fold([0.0; 2], add_weight);
        let child_weights = missing_rows.iter().fold(non_missing_weights, add_weight);
        let (encoding, total, majority) = (
            self.ranked_matrix.key_encodings[feature],
            child_weights[0] + child_weights[1],
            child_weights[0].max(child_weights[1]),
        );
        let mut split = AlternativeSplit { feature, ..AlternativeSplit::default() };
        let mut agreeing_weight = majority;
        if let KeyEncoding::Categorical { .. } = encoding {
            agreeing_weight = 0.0;
            for category_rows in rows.chunk_by(|a, b| a.key == b.key) {
                let category_weights = category_rows.iter().fold([0.0; 2], add_weight);
                let goes_right = (category_weights[1], child_weights[1])
                    > (category_weights[0], child_weights[0]);
                agreeing_weight += category_weights[usize::from(goes_right)];
                split.categories.push((category_rows[0].key as u32) << 1 | u32::from(goes_right));
            }
        } else {
            let (mut weights_below, mut best) = ([0.0; 2], None);
            for (pair, n_below) in
                rows.windows(2).zip(1..).take(rows.len().saturating_sub(MIN_CHILD_ROWS))
            {
                weights_below = add_weight(weights_below, &pair[0]);
                let weight_difference = weights_below[0] - weights_below[1];
                let (direct, reversed) = (
                    non_missing_weights[1] + weight_difference,
                    non_missing_weights[0] - weight_difference,
                );
                let weight = if reversed > direct { reversed } else { direct };
                let is_valid_threshold = pair[0].key != pair[1].key && n_below >= MIN_CHILD_ROWS;
                if weight > agreeing_weight + RELATIVE_TOLERANCE * total && is_valid_threshold {
                    (agreeing_weight, best) = (weight, Some((pair, reversed > direct)));
                }
            }
            let (pair, is_reversed) = best?;
            split.threshold =
                encoding.decode_threshold(encoding.compute_midpoint(pair[0].key, pair[1].key));
            split.is_reversed = is_reversed;
        }
        (split.score, split.gain) =
            (agreeing_weight / total, (agreeing_weight - majority) / (total - majority));
        (agreeing_weight > majority + RELATIVE_TOLERANCE * total).then_some(split)
    }
}
