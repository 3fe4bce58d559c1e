//! Checks each node of a grown tree against a brute-force search over its sampled features.

use super::case::{TestCase, WeightedRow, sum_weights};
use crate::criterion::RowWeights;
use crate::data::{FeatureMatrix, MISSING_KEY, OrderedKey, RankedMatrix, SampleWeights, Target};
use crate::executor::Executor;
use crate::model::{
    CategoryOrders, CriterionKind, Node, NodeStatistics, Tree, compute_node_predictions,
};
use crate::rng::{Rng, RngStream};
use crate::sampling::{BagSampler, BagSize};
use crate::simd::SimdLevel;
use crate::split::NodeSeed;
use crate::tree::{GrowerWorkspace, SplitStrategy, TreeGrower, TreeParams, category_order};

/// The test enumerates category subsets for up to this many categories, counting missing values.
const MAX_ENUMERATED_CATEGORIES: usize = 7;

/// A grown tree and the inputs of the brute-force search.
struct BruteForceChecker<'left_value> {
    seed: u64,
    case: &'left_value TestCase,
    ranked_matrix: &'left_value RankedMatrix<'left_value>,
    tree: &'left_value Tree,
    category_orders: CategoryOrders,
    /// Each sampling round's node index, features and seed.
    sampled_features: Vec<(u32, Vec<u32>, Option<NodeSeed>)>,
    statistics: NodeStatistics,
    predictions: Vec<f64>,
    min_weight: f64,
}

struct ReferenceSplit {
    feature: usize,
    left: Vec<WeightedRow>,
    split_cost: f64,
    /// Whether rounding error could decide if the split satisfies a monotonic constraint.
    is_borderline: bool,
}

impl BruteForceChecker<'_> {
    fn get_raw_key(&self, row: usize, feature: usize) -> OrderedKey {
        self.ranked_matrix.key_encodings[feature].encode_value(self.case.features[[row, feature]])
    }

    fn get_key(&self, row: usize, feature: usize) -> OrderedKey {
        let key = self.get_raw_key(row, feature);
        self.category_orders
            .get_table(feature)
            .map_or(key, |category_ranks| category_ranks[key as usize].into())
    }

    fn compute_value(&self, rows: &[WeightedRow]) -> f64 {
        self.case.compute_center(rows, self.case.width - 1).0
    }

    fn uses_category_sets(&self, feature: usize) -> bool {
        self.case.params.splitter == SplitStrategy::BestWithCategorySets
            && self.case.category_counts[feature].is_some()
    }

    /// Returns the set of keys that each split on `feature` sends left, in tie-breaking order.
    fn enumerate_left_keys(
        &self,
        rows: &[WeightedRow],
        feature: usize,
        node_seed: Option<NodeSeed>,
    ) -> Vec<Vec<OrderedKey>> {
        let mut keys: Vec<OrderedKey> =
            rows.iter().map(|row| self.get_key(row.0, feature)).collect();
        keys.sort_unstable();
        keys.dedup();
        if self.uses_category_sets(feature) {
            // Subset search is optimal only for single-output targets without further constraints.
            let TreeParams { criterion, min_samples_leaf, l2_regularization, .. } =
                self.case.params;
            let is_exact = matches!(
                criterion,
                CriterionKind::SquaredError | CriterionKind::Gini | CriterionKind::Entropy
            ) && !matches!(self.case.target(), Target::Vectors { .. })
                && (min_samples_leaf, l2_regularization, self.min_weight) == (1, 0.0, 0.0)
                && self.case.params.monotonic_constraints.is_empty();
            let subsets = if is_exact && keys.len() <= MAX_ENUMERATED_CATEGORIES {
                1 << keys.len()
            } else {
                0
            };
            let collect_keys = |subset: u32| {
                keys.iter()
                    .zip(0..)
                    .filter(|(_, bit)| subset >> bit & 1 == 1)
                    .map(|(&key, _)| key)
                    .collect()
            };
            return (1..subsets).map(collect_keys).collect();
        }
        let first = usize::from(keys[0] == MISSING_KEY);
        if let Some(node_seed) = node_seed {
            let (fraction, missing_goes_left) = node_seed.sample_threshold(feature as u32);
            let [min_key, .., max_key] = keys[first..] else { return vec![keys[first..].to_vec()] };
            let threshold = self.ranked_matrix.key_encodings[feature]
                .interpolate_keys(min_key, max_key, fraction);
            keys.retain(
                |&key| if key == MISSING_KEY { missing_goes_left } else { key <= threshold },
            );
            return vec![keys];
        }
        (first..keys.len())
            .flat_map(|last| (0..=first).rev().map(move |start| start..=last))
            .map(|key_range| keys[key_range].to_vec())
            .collect()
    }

    fn evaluate_split(
        &self,
        feature: usize,
        children: (Vec<WeightedRow>, Vec<WeightedRow>),
        parent_cost: f64,
        value_bounds: [f64; 2],
    ) -> Option<ReferenceSplit> {
        let (left, right) = children;
        if left.len().min(right.len()) < self.case.params.min_samples_leaf
            || sum_weights(&left).min(sum_weights(&right)) < self.min_weight
        {
            return None;
        }
        let mut is_borderline = false;
        if self.case.params.monotonic_constraints.iter().any(|&direction| direction != 0) {
            let (left_value, right_value, direction) = (
                self.compute_value(&left),
                self.compute_value(&right),
                self.case.params.monotonic_constraints[feature],
            );
            let increase = if direction == 0 {
                f64::INFINITY
            } else {
                (right_value - left_value) * f64::from(direction)
            };
            let margin = increase
                .min(left_value.min(right_value) - value_bounds[0])
                .min(value_bounds[1] - left_value.max(right_value));
            let rounding = 1e-12 * self.case.values.iter().fold(0.0, |a: f64, &b| a.max(b));
            is_borderline = (margin >= -rounding).then_some(margin <= rounding)?;
        }
        let split_cost = self.case.compute_split_cost(parent_cost, &left, &right);
        split_cost.is_finite().then_some(ReferenceSplit {
            feature,
            left,
            split_cost,
            is_borderline,
        })
    }

    fn check_node_statistics(&self, index: usize, rows: &[WeightedRow]) {
        let (case, scales, context) =
            (self.case, self.tree.parts().scales, format!("seed {}, node {index}", self.seed));
        assert_eq!(self.statistics.row_counts[index], rows.len() as u64, "{context}");
        assert!(
            (self.statistics.weights[index] * scales.weight / sum_weights(rows) - 1.0).abs()
                < 1e-12,
            "{context}"
        );
        if case.params.l2_regularization > 0.0 {
            return;
        }
        let scale = rows
            .iter()
            .flat_map(|row| &case.values[row.0 * case.width..][..case.width])
            .fold(0.0, |a: f64, &b| a.max(b));
        for output in 0..case.width {
            let error =
                self.predictions[index * case.width + output] - case.compute_center(rows, output).0;
            assert!(error.abs() <= 1e-11 * scale, "{context}: wrong prediction");
        }
        let iter_nonzeros = self.statistics.impurities[index]
            * case.params.criterion.impurity_scale(scales)
            * sum_weights(rows);
        assert!(
            index > 0
                || (iter_nonzeros - case.compute_weighted_impurity(rows)).abs()
                    <= 1e-4 * iter_nonzeros,
            "{context}: wrong impurity"
        );
    }

    fn check_subtree(
        &self,
        index: usize,
        depth: usize,
        rows: Vec<WeightedRow>,
        value_bounds: [f64; 2],
    ) {
        self.check_node_statistics(index, &rows);
        let (case, node, params) = (self.case, self.tree.nodes()[index], &self.case.params);
        let context = format!("seed {}, node {index} of {} rows", self.seed, rows.len());
        let (parent_cost, impurity_scale) =
            (case.compute_leaf_cost(&rows), case.compute_weighted_impurity(&rows));
        let rounds = || self.sampled_features.iter().filter(|round| round.0 as usize == index);
        let sampled_features: Vec<usize> =
            rounds().flat_map(|round| &round.1).map(|&feature| feature as usize).collect();
        let mut candidates = Vec::new();
        for &feature in &sampled_features {
            for keys in
                self.enumerate_left_keys(&rows, feature, rounds().next().and_then(|round| round.2))
            {
                let children = rows
                    .iter()
                    .partition(|row| keys.binary_search(&self.get_key(row.0, feature)).is_ok());
                candidates.extend(
                    self.evaluate_split(feature, children, parent_cost, value_bounds)
                        .filter(|c| !c.is_borderline),
                );
            }
        }
        let target = |row: &WeightedRow| &case.values[row.0 * case.width..][..case.width];
        let may_split = params.allows_split(rows.len(), depth)
            && rows.iter().any(|row| target(row) != target(&rows[0]));
        if node.is_leaf() {
            let varies = |feature: usize| {
                rows.iter()
                    .any(|row| self.get_key(row.0, feature) != self.get_key(rows[0].0, feature))
            };
            let must_search = may_split && (0..case.category_counts.len()).any(varies);
            let is_full = params.max_leaf_nodes == Some(self.tree.nodes().len().div_ceil(2));
            assert!(is_full || candidates.is_empty(), "{context}: a split was missed");
            assert!(
                is_full || !must_search || sampled_features.into_iter().any(varies),
                "{context}: stopped sampling before a non-constant feature"
            );
            return;
        }
        let feature = node.feature();
        let (left, right): (Vec<WeightedRow>, Vec<WeightedRow>) =
            rows.iter().partition(|row| self.goes_left(node, row.0));
        assert!(may_split && sampled_features.contains(&feature), "{context}");
        let chosen =
            self.evaluate_split(feature, (left.clone(), right.clone()), parent_cost, value_bounds);
        let chosen = chosen.unwrap_or_else(|| panic!("{context}: the split is invalid"));
        let min_cost =
            candidates.iter().map(|candidate| candidate.split_cost).fold(f64::INFINITY, f64::min);
        let impurity_scale =
            if params.l2_regularization > 0.0 { parent_cost } else { impurity_scale };
        let rounding = if params.criterion == CriterionKind::Poisson {
            1e-15 * sum_weights(&rows) * self.compute_value(&rows)
        } else {
            0.0
        };
        assert!(
            chosen.split_cost <= min_cost + 1e-9 * impurity_scale + rounding,
            "{context}: a better split exists"
        );
        // With uneven weights the two computations can differ by more than the tie tolerance.
        if case.weights.is_none()
            && params.l2_regularization == 0.0
            && params.monotonic_constraints.is_empty()
            && !self.uses_category_sets(feature)
        {
            let mut earlier = candidates
                .iter()
                .take_while(|other| (other.feature, &other.left) != (feature, &left));
            assert!(
                !earlier
                    .any(|other| other.split_cost <= min_cost + 1e-13 * impurity_scale - rounding),
                "{context}: an earlier split ties"
            );
        }
        let mut child_bounds = [value_bounds; 2];
        if let Some(&direction @ (-1 | 1)) = params.monotonic_constraints.get(feature) {
            let (middle, low) = (
                self.compute_value(&left).midpoint(self.compute_value(&right)),
                usize::from(direction < 0),
            );
            (child_bounds[low][1], child_bounds[1 - low][0]) = (middle, middle);
        }
        self.check_subtree(node.left_child(), depth + 1, left, child_bounds[0]);
        self.check_subtree(node.left_child() + 1, depth + 1, right, child_bounds[1]);
    }

    fn goes_left(&self, node: Node, row: usize) -> bool {
        self.tree.select_child(node, self.get_raw_key(row, node.feature())) == node.left_child()
    }
}

/// Grows the tree of one seeded case at every SIMD level, and checks all its nodes.
pub fn check_case(seed: u64, criterion: CriterionKind) {
    let case = TestCase::new(seed, criterion);
    let (executor, n_rows) = (Executor::new(1), case.features.nrows());
    let matrix = FeatureMatrix::from_dense(case.features.view());
    let ranked_matrix = RankedMatrix::new(&matrix, &case.category_counts, &executor).unwrap();
    let weights = SampleWeights::new(case.weights.as_deref(), n_rows).unwrap();
    let positive = weights.positive_rows.as_deref();
    let bag = BagSampler::new(seed, n_rows, positive, None, BagSize::All, seed.is_multiple_of(3))
        .unwrap()
        .sample_bag(0);
    let grow = |simd_level, scratch: &mut GrowerWorkspace| {
        let grower =
            TreeGrower::new(&ranked_matrix, case.target(), &weights, &case.params).unwrap();
        grower.with_simd_level(simd_level).grow_tree(&bag, seed, 0, scratch, &executor).unwrap()
    };
    let mut scratch = GrowerWorkspace::default();
    let tree = grow(SimdLevel::selected(), &mut scratch);
    let sample_log = std::mem::take(&mut scratch.primary.workspace.feature_sampler.sample_log);
    for simd_level in SimdLevel::detect_available() {
        assert!(grow(simd_level, &mut scratch) == tree, "seed {seed}: {} differs", simd_level.name);
    }
    let row_weights = RowWeights::new(weights.scaled.as_deref(), &bag.counts);
    let mut rng = Rng::new(seed, RngStream::CategoryOrder, 0);
    let orders = category_order::sample_category_orders(
        &ranked_matrix,
        case.target(),
        &bag,
        row_weights,
        &[],
        &mut rng,
        &executor,
    )
    .unwrap();
    let build_weighted_row = |(&row, &count): (&u32, &u32)| {
        (row as usize, row_weights.get_weight(row as usize, count) * weights.scale, count)
    };
    let rows: Vec<WeightedRow> = bag.rows.iter().zip(&bag.counts).map(build_weighted_row).collect();
    let statistics = NodeStatistics::new(&tree, criterion);
    let predictions = compute_node_predictions(&tree, &statistics.weights);
    let min_weight = case.params.min_weight_fraction_leaf * sum_weights(&rows);
    let checker = BruteForceChecker {
        seed,
        case: &case,
        ranked_matrix: &ranked_matrix,
        tree: &tree,
        category_orders: orders,
        sampled_features: sample_log,
        statistics,
        predictions,
        min_weight,
    };
    checker.check_subtree(0, 0, rows, [f64::NEG_INFINITY, f64::INFINITY]);
}
