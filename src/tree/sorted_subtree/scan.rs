//! The exact score of every threshold of four sorted features, one feature per `f64` lane.
//!
//! Scores are nonnegative, up to rounding, and increase with the gain. Lanes never mix and no
//! operation is fused, so every SIMD level gives the same bits.

use std::sync::LazyLock;

use fearless_simd::{Simd, f64x2, f64x4, i32x4, mask64x4, prelude::*, u32x4};

use super::row_sums::RowSums;
use super::search::SortedNode;
use super::sort::KeyRow;
use super::{MAX_SUBTREE_ROWS, MAX_SUBTREE_WEIGHT, RowId};
use crate::split::TIE_TOLERANCE;

pub const SCAN_LANES: usize = 4;
/// The score of a position between two equal ranks.
pub const INVALID_SCORE: f64 = -1.0;

/// One bit of entropy in the fixed-point units of [`ENTROPY_TERMS`].
const ENTROPY_SCALE: f64 = (1u64 << 46) as f64;

/// `w · log2(w)` for each weight `w`. Only the logarithms of primes are rounded, so sums that are
/// mathematically equal are equal.
static ENTROPY_TERMS: LazyLock<[i64; MAX_SUBTREE_WEIGHT]> = LazyLock::new(|| {
    let mut logarithms = [0; MAX_SUBTREE_WEIGHT];
    for weight in 2..MAX_SUBTREE_WEIGHT {
        logarithms[weight] = match (2..=weight.isqrt()).find(|factor| weight % factor == 0) {
            Some(factor) => logarithms[factor] + logarithms[weight / factor],
            None => ((weight as f64).log2() * ENTROPY_SCALE).round() as i64,
        };
    }
    std::array::from_fn(|weight| weight as i64 * logarithms[weight])
});

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ScoreKind {
    #[default]
    SquaredError,
    Gini,
    Entropy,
}

/// The rows of a subtree by [`RowId`], and the statistics of one of its nodes.
#[repr(C, align(64))]
pub struct ThresholdScorer {
    /// Each row's addend to the left sums: a statistic that depends on `node_kind`, and its weight.
    addends: [[f64; 2]; MAX_SUBTREE_ROWS],
    /// By class and lane, the left child's weight.
    left_class_weights: [[u32; SCAN_LANES]; MAX_SUBTREE_ROWS],
    class_weights: [u32; MAX_SUBTREE_ROWS],
    /// Unscaled target values, or indices of the root's class runs.
    pub targets: [f64; MAX_SUBTREE_ROWS],
    /// Bag counts, which are the weights unless a node has the kind `SquaredError`.
    pub counts: [u32; MAX_SUBTREE_ROWS],
    pub weights: [f64; MAX_SUBTREE_ROWS],
    pub row_sums: [RowSums; MAX_SUBTREE_ROWS],
    pub classes: [u8; MAX_SUBTREE_ROWS],
    pub class_count: usize,
    pub kind: ScoreKind,
    /// Whether the subtree has two classes and integer weights, so that all nodes share `addends`.
    pub is_binary: bool,
    /// The same as `kind`, unless the node has two classes: their Gini impurity is proportional to the
    /// squared error of their indices, which is faster to score.
    node_kind: ScoreKind,
    pub inverse_target_scale: f64,
    total_weight: f64,
    /// The sum of the offsets for squared error, and the sum of squared class weights for Gini impurity.
    node_statistic: f64,
    weighted_entropy: i64,
}

impl Default for ThresholdScorer {
    fn default() -> Self {
        Self {
            addends: [[0.0; 2]; _],
            left_class_weights: [[0; _]; _],
            class_weights: [0; _],
            targets: [0.0; _],
            counts: [0; _],
            weights: [0.0; _],
            classes: [0; _],
            row_sums: [RowSums::default(); _],
            class_count: 0,
            kind: ScoreKind::default(),
            is_binary: false,
            node_kind: ScoreKind::default(),
            inverse_target_scale: 1.0,
            total_weight: 0.0,
            node_statistic: 0.0,
            weighted_entropy: 0,
        }
    }
}

impl ThresholdScorer {
    /// Sets `is_binary` and, if it holds, the addends of the first `row_count` rows.
    pub fn load_binary_addends(&mut self, row_count: usize, are_weights_counts: bool) {
        self.is_binary =
            self.kind == ScoreKind::Gini && self.class_count == 2 && are_weights_counts;
        if self.is_binary {
            self.node_kind = ScoreKind::SquaredError;
            for row in 0..row_count {
                self.addends[row] = [self.weights[row] * self.targets[row], self.weights[row]];
            }
        }
    }

    #[inline(always)]
    pub fn sum_rows(&self, rows: &[RowId]) -> RowSums {
        rows.iter().fold(RowSums::default(), |sums, &row| sums + self.row_sums[usize::from(row)])
    }

    /// Loads `node`. Returns the difference within which two of its scores tie.
    #[inline(always)]
    pub fn load_node(&mut self, node: &SortedNode) -> f64 {
        let (rows, total_count) = (&*node.rows, node.sums.count());
        if self.is_binary {
            let (weight, sum) = (f64::from(total_count), f64::from(node.sums.odd_class_count()));
            (self.total_weight, self.node_statistic) = (weight, sum);
            return TIE_TOLERANCE * sum * (weight - sum);
        }
        let is_binary_gini = self.kind == ScoreKind::Gini && self.has_two_classes(rows);
        self.node_kind = if is_binary_gini { ScoreKind::SquaredError } else { self.kind };
        TIE_TOLERANCE
            * match self.node_kind {
                ScoreKind::SquaredError => self.load_offsets(rows),
                ScoreKind::Gini | ScoreKind::Entropy => self.load_classes(rows, total_count),
            }
    }

    /// May return `false` for two classes if the subtree has more than 64.
    #[inline(always)]
    fn has_two_classes(&self, rows: &[RowId]) -> bool {
        let add_class = |bits: u64, &row: &RowId| bits | 1 << self.classes[usize::from(row)];
        self.class_count == 2
            || (self.class_count <= 64 && rows.iter().fold(0, add_class).count_ones() == 2)
    }

    /// Returns the variance times the squared weight. Offsets are from the median of three targets,
    /// which keeps sums small.
    #[inline(always)]
    fn load_offsets(&mut self, rows: &[RowId]) -> f64 {
        let get_target = |row: RowId| self.targets[usize::from(row)] * self.inverse_target_scale;
        let (first, middle, last) = (
            get_target(rows[0]),
            get_target(rows[rows.len() / 2]),
            get_target(rows[rows.len() - 1]),
        );
        let origin = first.min(middle).max(first.max(middle).min(last));
        let (mut total_weight, mut sum, mut sum_of_squares) = (0.0, 0.0, 0.0);
        for &row in rows {
            let row = usize::from(row);
            let offset = self.targets[row] * self.inverse_target_scale - origin;
            let weight = self.weights[row];
            total_weight += weight;
            self.addends[row] = [weight * offset, weight];
            sum += weight * offset;
            sum_of_squares += weight * offset * offset;
        }
        (self.total_weight, self.node_statistic) = (total_weight, sum);
        (sum_of_squares * total_weight - sum * sum).max(0.0)
    }

    /// Returns the weighted impurity.
    #[inline(always)]
    fn load_classes(&mut self, rows: &[RowId], total_weight: u32) -> f64 {
        self.total_weight = total_weight.into();
        let iter_rows = || rows.iter().map(|&row| usize::from(row));
        iter_rows().for_each(|row| self.class_weights[usize::from(self.classes[row])] = 0);
        if self.kind == ScoreKind::Entropy {
            let terms = &*ENTROPY_TERMS;
            self.weighted_entropy = get_term(terms, total_weight);
            for row in iter_rows() {
                let weight = &mut self.class_weights[usize::from(self.classes[row])];
                self.weighted_entropy -=
                    get_term(terms, *weight + self.counts[row]) - get_term(terms, *weight);
                *weight += self.counts[row];
            }
            return self.weighted_entropy as f64 / ENTROPY_SCALE;
        }
        iter_rows()
            .for_each(|row| self.class_weights[usize::from(self.classes[row])] += self.counts[row]);
        let mut sum_of_squares = 0;
        for row in iter_rows() {
            let product = self.counts[row] * self.class_weights[usize::from(self.classes[row])];
            self.addends[row] = [product.into(), self.counts[row].into()];
            sum_of_squares += product;
        }
        self.node_statistic = sum_of_squares.into();
        self.total_weight - self.node_statistic / self.total_weight
    }

    /// Writes to `scores[i]` the score of sending the rows of `keys[..=i]` left, for four lanes from
    /// `first_lane`. Returns each lane's maximum among the splits that satisfy `min_samples_leaf`.
    #[inline(always)]
    pub fn score_thresholds<S: Simd>(
        &mut self,
        simd: S,
        (keys, first_lane): (&[KeyRow], usize),
        min_samples_leaf: usize,
        scores: &mut [[f64; SCAN_LANES]],
    ) -> f64x4<S> {
        let scan = KeyScan { simd, keys, half: first_lane / SCAN_LANES % 2, min_samples_leaf };
        let (zero, total_weight) = (f64x4::splat(simd, 0.0), self.total_weight);
        let (statistic, mut sums) = (self.node_statistic, [zero; 2]);
        if self.node_kind == ScoreKind::SquaredError {
            return scan.write_scores(
                scores,
                #[inline(always)]
                |rows| {
                    score_squared_error(
                        add_rows(&mut sums, &self.addends, rows),
                        (statistic, total_weight),
                    )
                },
            );
        }
        for row in keys {
            let class = self.classes[usize::from(row[first_lane % row.len()] as RowId)];
            self.left_class_weights[usize::from(class)] = [0; _];
        }
        if self.kind == ScoreKind::Gini {
            let mut left_squares = [0; SCAN_LANES];
            return scan.write_scores(
                scores,
                #[inline(always)]
                |rows| {
                    for (lane, &row) in rows.iter().enumerate() {
                        let (before, after) = self.add_to_left_class(lane, row);
                        left_squares[lane] += ((after - before) * (after + before)) as i32;
                    }
                    let left = convert_to_f64(i32x4::from_slice(simd, &left_squares));
                    score_gini(
                        left,
                        add_rows(&mut sums, &self.addends, rows),
                        (statistic, total_weight),
                    )
                },
            );
        }
        // Each lane has the left weight and the change in the sum of both children's class terms.
        let (terms, total_weight) = (&*ENTROPY_TERMS, total_weight as u32);
        let mut lanes = [(0, get_term(terms, total_weight)); SCAN_LANES];
        scan.write_scores(
            scores,
            #[inline(always)]
            |rows| {
                let mut gains = [0.0; SCAN_LANES];
                for (lane, (&row, (weight, sum))) in rows.iter().zip(&mut lanes).enumerate() {
                    let (before, after) = self.add_to_left_class(lane, row);
                    let total = self.class_weights[usize::from(self.classes[row])];
                    *weight += after - before;
                    *sum += (get_term(terms, after) - get_term(terms, before))
                        - (get_term(terms, total - before) - get_term(terms, total - after));
                    let gain =
                        *sum - get_term(terms, *weight) - get_term(terms, total_weight - *weight);
                    gains[lane] = gain as f64;
                }
                f64x4::from_slice(simd, &gains) * ENTROPY_SCALE.recip()
            },
        )
    }

    /// Returns the score of one partition of the loaded `node` per lane. `values` are by position, and
    /// `goes_left` maps them to lane masks. The rows must be grouped by class. Entropy is unsupported.
    #[inline(always)]
    pub fn score_partitions<S: Simd>(
        &self,
        simd: S,
        node: &SortedNode,
        values: &[[f64; SCAN_LANES]],
        goes_left: impl Fn(f64x4<S>) -> mask64x4<S>,
    ) -> f64x4<S> {
        let zero = f64x4::splat(simd, 0.0);
        let (mut sum, mut weight, mut count, mut squares) = (zero, zero, zero, zero);
        let (mut class_weight, mut previous_class) = (zero, 0);
        for (&row, values) in node.rows.iter().zip(values) {
            let is_left = goes_left(f64x4::from_slice(simd, values));
            let [addend, row_weight] = self.addends[usize::from(row)];
            let left_weight = is_left.select(f64x4::splat(simd, row_weight), zero);
            sum += is_left.select(f64x4::splat(simd, addend), zero);
            count += is_left.select(zero + 1.0, zero);
            weight += left_weight;
            if self.node_kind == ScoreKind::Gini {
                let class = self.classes[usize::from(row)];
                let is_same_class = std::mem::replace(&mut previous_class, class) == class;
                let before = mask64x4::splat(simd, is_same_class).select(class_weight, zero);
                class_weight = before + left_weight;
                squares += left_weight * (before + class_weight);
            }
        }
        let scores = match self.node_kind {
            ScoreKind::Gini => {
                score_gini(squares, (sum, weight), (self.node_statistic, self.total_weight))
            }
            _ => score_squared_error((sum, weight), (self.node_statistic, self.total_weight)),
        };
        let is_valid = count.simd_ge(node.min_samples_leaf as f64)
            & count.simd_le((node.rows.len() - node.min_samples_leaf) as f64);
        is_valid.select(scores, zero + INVALID_SCORE)
    }

    /// Returns the left weight of the class of `row`, before and after adding it.
    #[inline(always)]
    fn add_to_left_class(&mut self, lane: usize, row: usize) -> (u32, u32) {
        let weight = &mut self.left_class_weights[usize::from(self.classes[row])][lane];
        let before = *weight;
        *weight += self.counts[row];
        (before, *weight)
    }
}

/// Takes the left child's sum of offsets and its weight, and the same of the node.
#[inline(always)]
fn score_squared_error<S: Simd>(
    (sum, weight): (f64x4<S>, f64x4<S>),
    (total_sum, total_weight): (f64, f64),
) -> f64x4<S> {
    let centered_sum = sum * total_weight - weight * total_sum;
    centered_sum * centered_sum / (weight * (f64x4::splat(sum.simd, total_weight) - weight))
}

/// Sums, over both children, the squared class weights divided by the weight. `products` sums each
/// class's left weight times its weight in the node.
#[inline(always)]
fn score_gini<S: Simd>(
    left_squares: f64x4<S>,
    (products, left_weight): (f64x4<S>, f64x4<S>),
    (total_squares, total_weight): (f64, f64),
) -> f64x4<S> {
    let right_squares = left_squares - (products + products) + total_squares;
    let right_weight = f64x4::splat(products.simd, total_weight) - left_weight;
    (left_squares * right_weight + right_squares * left_weight) / (left_weight * right_weight)
}

/// The modulo replaces a bounds check.
#[inline(always)]
fn get_term(terms: &[i64; MAX_SUBTREE_WEIGHT], weight: u32) -> i64 {
    terms[weight as usize % MAX_SUBTREE_WEIGHT]
}

/// Adds one row per lane to the interleaved `sums`. Returns the sums of statistics and of weights.
#[inline(always)]
fn add_rows<S: Simd>(
    sums: &mut [f64x4<S>; 2],
    addends: &[[f64; 2]; MAX_SUBTREE_ROWS],
    rows: [usize; SCAN_LANES],
) -> (f64x4<S>, f64x4<S>) {
    let simd = sums[0].simd;
    for (index, sum) in sums.iter_mut().enumerate() {
        *sum += f64x2::from_slice(simd, &addends[rows[index]])
            .combine(f64x2::from_slice(simd, &addends[rows[index + 2]]));
    }
    let (even, odd) = (sums[0].to_array(), sums[1].to_array());
    (
        f64x4::from_slice(simd, &[even[0], odd[0], even[2], odd[2]]),
        f64x4::from_slice(simd, &[even[1], odd[1], even[3], odd[3]]),
    )
}

#[inline(always)]
fn convert_to_f64<S: Simd>(values: i32x4<S>) -> f64x4<S> {
    let [a, b, c, d] = values.to_array();
    f64x4::from_slice(values.simd, &[a.into(), b.into(), c.into(), d.into()])
}

/// The loop over one half of the lanes of `keys`, which all score kinds share.
struct KeyScan<'a, S> {
    simd: S,
    keys: &'a [KeyRow],
    half: usize,
    min_samples_leaf: usize,
}

impl<S: Simd> KeyScan<'_, S> {
    /// `add_and_score` moves one row per lane to the left child, and returns the splits' scores.
    #[inline(always)]
    fn write_scores(
        self,
        scores: &mut [[f64; SCAN_LANES]],
        mut add_and_score: impl FnMut([usize; SCAN_LANES]) -> f64x4<S>,
    ) -> f64x4<S> {
        let Self { simd, keys, half, min_samples_leaf } = self;
        let mut best = f64x4::splat(simd, INVALID_SCORE);
        let neighbors = keys.iter().zip(&keys[1..=keys.len() - min_samples_leaf]);
        for ((keys, next_keys), out) in neighbors.zip(&mut *scores) {
            let keys = &keys.as_chunks::<SCAN_LANES>().0[half];
            let next_keys = &next_keys.as_chunks::<SCAN_LANES>().0[half];
            let get_row = |lane: usize| usize::from(keys[lane] as RowId);
            let scores = add_and_score([get_row(0), get_row(1), get_row(2), get_row(3)]);
            let difference = u32x4::from_slice(simd, keys) ^ u32x4::from_slice(simd, next_keys);
            // The limit is `INVALID_SCORE` between equal ranks, and otherwise exceeds every score.
            let limits = (difference >> RowId::BITS).simd_eq(0).to_vector() | i32::MAX;
            let scores = scores.min(convert_to_f64(limits));
            scores.store_slice(out);
            best = best.max(scores);
        }
        if min_samples_leaf > 1 {
            scores[..min_samples_leaf - 1].fill([INVALID_SCORE; _]);
            best = f64x4::splat(simd, INVALID_SCORE);
            for scores in &scores[..keys.len() - min_samples_leaf] {
                best = best.max(f64x4::from_slice(simd, scores));
            }
        }
        best
    }
}
