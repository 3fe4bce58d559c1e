//! The absolute-error criterion: the weighted absolute deviation from the weighted median.
//!
//! The node's targets are sorted once. A child is a bit set over that order plus the index of its
//! median, which usually moves by at most two members when a row is added.

use std::hint::select_unpredictable;

use super::{DispersionAccumulator, TargetPoint};

/// Two weights are treated as equal if they differ by less than this fraction of the total.
const BALANCE_TOLERANCE: f64 = 1e-13;

#[derive(Default)]
pub struct MedianAccumulator {
    member_bits: Vec<u64>,
    /// The first member whose cumulative weight is at least half the total.
    median_index: usize,
    /// The sum over members above the median minus the sum over the other members, of `weight` and
    /// of `weight * offset`.
    weight_imbalance: f64,
    offset_imbalance: f64,
    weight: f64,
}

impl MedianAccumulator {
    #[inline(always)]
    fn update_imbalance(&mut self, point: TargetPoint, sign: f64) {
        self.weight_imbalance += sign * point.weight;
        self.offset_imbalance += sign * point.weight * point.offset;
    }

    /// Returns the first member after `point`, which must exist.
    #[inline(always)]
    fn find_next_member(&self, point: usize) -> usize {
        let (mut word, mut bits) =
            (point / 64, self.member_bits[point / 64] & (!1 << (point % 64)));
        while bits == 0 {
            word += 1;
            bits = self.member_bits[word];
        }
        word * 64 + bits.trailing_zeros() as usize
    }

    /// Returns the last member before `point`, which must exist.
    #[inline(always)]
    fn find_previous_member(&self, point: usize) -> usize {
        let (mut word, mut bits) =
            (point / 64, self.member_bits[point / 64] & ((1 << (point % 64)) - 1));
        while bits == 0 {
            word -= 1;
            bits = self.member_bits[word];
        }
        word * 64 + bits.ilog2() as usize
    }
}

impl DispersionAccumulator for MedianAccumulator {
    const NEEDS_SORTED_TARGETS: bool = true;
    const HAS_NON_MEAN_CENTER: bool = true;

    fn clear(&mut self, n_points: usize) {
        self.member_bits.clear();
        self.member_bits.resize(n_points.div_ceil(64), 0);
        (self.weight_imbalance, self.offset_imbalance, self.weight) = (0.0, 0.0, 0.0);
    }

    #[inline(always)]
    fn add_point(&mut self, points: &[TargetPoint], point: usize) {
        if self.weight == 0.0 {
            self.median_index = point;
        }
        self.member_bits[point / 64] |= 1 << (point % 64);
        self.weight += points[point].weight;
        self.update_imbalance(
            points[point],
            f64::from(2 * i32::from(point > self.median_index) - 1),
        );
        let tolerance = BALANCE_TOLERANCE * self.weight;
        // Whether the median moves is unpredictable, so the first step within a word is branchless.
        let (bit, word) = (self.median_index % 64, self.member_bits[self.median_index / 64]);
        let (above, below) = (word & (!1 << bit), word & ((1 << bit) - 1));
        let moves_up = (self.weight_imbalance > tolerance) & (above != 0);
        let moves_down = (self.weight_imbalance + 2.0 * points[self.median_index].weight
            <= tolerance)
            & (below != 0);
        let upper_index = self.median_index - bit
            + select_unpredictable(moves_up, above.trailing_zeros() as usize, bit);
        self.update_imbalance(
            points[upper_index],
            f64::from(2 * (i32::from(moves_down) - i32::from(moves_up))),
        );
        self.median_index = select_unpredictable(
            moves_down,
            self.median_index - bit + (below | 1).ilog2() as usize,
            upper_index,
        );
        // Beyond the first or last member the imbalance is the total weight, so both loops
        // terminate.
        while self.weight_imbalance > tolerance {
            self.median_index = self.find_next_member(self.median_index);
            self.update_imbalance(points[self.median_index], -2.0);
        }
        while self.weight_imbalance + 2.0 * points[self.median_index].weight <= tolerance {
            self.update_imbalance(points[self.median_index], 2.0);
            self.median_index = self.find_previous_member(self.median_index);
        }
    }

    #[inline(always)]
    fn total_weight(&self) -> f64 {
        self.weight
    }

    #[inline(always)]
    fn compute_weighted_impurity(&self, points: &[TargetPoint]) -> f64 {
        (self.offset_imbalance - self.weight_imbalance * points[self.median_index].offset).max(0.0)
    }

    /// Returns the weighted median, or the midpoint of two targets that split the weight evenly.
    #[inline(always)]
    fn compute_center(&self, points: &[TargetPoint]) -> f64 {
        let lower = points[self.median_index].offset;
        if self.weight_imbalance < -BALANCE_TOLERANCE * self.weight {
            return lower;
        }
        lower.midpoint(points[self.find_next_member(self.median_index)].offset)
    }
}
