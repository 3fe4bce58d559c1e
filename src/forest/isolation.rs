//! Isolation forests (Liu, Ting and Zhou, 2008): extra trees with one candidate feature per node,
//! whose leaves hold path lengths.
//!
//! Ranking can cost more than growing such small trees. Unless the whole matrix is cheaper to rank
//! once, each tree therefore ranks only its own rows of a few randomly selected features.

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayView2;

use crate::data::{FeatureMatrix, KeyEncoding, RankedMatrix, SampleWeights, Target};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::{reserve_memory, try_allocate};
use crate::model::{CriterionKind, MAX_TREES, Node, ScaleFactors, Tree, TreeEnsemble, TreeParts};
use crate::rng::{Rng, RngStream};
use crate::sampling::{Bag, BagSampler};
use crate::tree::{GrowerWorkspace, SplitStrategy, TreeGrower, TreeParams};

/// A tree that ranks its own rows selects this many features for each level of its depth.
const FEATURES_PER_LEVEL: usize = 2;
/// The whole matrix is ranked if that costs no more than this many trees that rank their own rows.
/// It is a constant so that a tree does not depend on `n_estimators`.
const SHARED_RANKING_TREE_COUNT: usize = 32;
/// The estimated cost of growing a tree, per row of its bag.
const COST_PER_ROW: usize = 400;
/// The criterion never selects a split, since each node has one candidate.
const CRITERION: CriterionKind = CriterionKind::SquaredError;

/// The inputs of an isolation forest. All features are numeric.
#[derive(Clone, Copy)]
pub struct IsolationDataset<'a> {
    pub matrix: &'a FeatureMatrix<'a>,
    pub weights: &'a SampleWeights,
    pub sampler: &'a BagSampler,
    /// The ascending features that a tree may split on: one set for all trees, or one for each.
    pub feature_sets: &'a [&'a [u32]],
}

/// Grows the trees with these `indices`. The ensemble predicts a row's mean path length.
pub fn fit_isolation_forest(
    dataset: IsolationDataset,
    indices: Range<usize>,
    seed: u64,
    executor: &Executor,
) -> Result<TreeEnsemble> {
    dataset.validate(indices.len())?;
    let IsolationDataset { matrix, weights, sampler, feature_sets } = dataset;
    let residual_weights = sampler.compute_residual_weights(weights);
    let weights = residual_weights.as_ref().unwrap_or(weights);
    let bag_size = sampler.bag_size();
    let max_depth = bag_size.max(2).next_power_of_two().ilog2() as usize;
    let params = TreeParams {
        splitter: SplitStrategy::Random,
        max_depth: Some(max_depth),
        ..TreeParams::unlimited(CRITERION, 1)
    };
    let key_encodings: Arc<[_]> = vec![KeyEncoding::Float; matrix.n_features()].into();
    let context = ForestContext { params, key_encodings, bag_size, seed, executor };
    let max_feature_count = FEATURES_PER_LEVEL * max_depth;
    let is_shared_ranking_faster = |features: &[u32]| {
        matrix.n_rows() * features.len()
            <= SHARED_RANKING_TREE_COUNT * bag_size * features.len().min(max_feature_count)
    };
    let first_index = indices.start;
    let trees = match *feature_sets {
        [features] if is_shared_ranking_faster(features) && matrix.as_csr().is_none() => {
            let rows: Vec<u32> = (0..matrix.n_rows() as u32).collect();
            let submatrix = Submatrix::gather(matrix, &rows, features.iter().copied(), usize::MAX)?;
            context.with_grower(&submatrix, weights, |grower| {
                context.map_trees(indices, |workspace, index| {
                    let bag = sampler.sample_bag(index);
                    context.grow_tree(grower, &submatrix, &bag, index, workspace)
                })
            })?
        }
        _ => context.map_trees(indices, |workspace, index| {
            let Bag { rows, counts } = sampler.sample_bag(index);
            let features = feature_sets[(index - first_index) % feature_sets.len()];
            let rng = Rng::new(seed, RngStream::Permutation, index);
            let candidates = shuffle_lazily(list_stored_features(matrix, &rows, features), rng);
            let submatrix = Submatrix::gather(matrix, &rows, candidates, max_feature_count)?;
            let select_rows = |all: &Vec<f64>| rows.iter().map(|&row| all[row as usize]).collect();
            let scaled = weights.scaled.as_ref().map(select_rows);
            let bag_weights = SampleWeights { scaled, scale: weights.scale, positive_rows: None };
            let bag = Bag { rows: (0..rows.len() as u32).collect(), counts };
            context.with_grower(&submatrix, &bag_weights, |grower| {
                context.grow_tree(grower, &submatrix, &bag, index, workspace)
            })
        })?,
    };
    TreeEnsemble::new(trees, context.key_encodings, CRITERION)
}

/// Returns the expected path length in an isolation tree of `row_count` rows, which may be
/// fractional. It is the approximation that scikit-learn uses.
pub fn compute_expected_path_length(row_count: f64) -> f64 {
    if row_count <= 2.0 {
        return (row_count - 1.0).max(0.0);
    }
    let harmonic_number = (row_count - 1.0).ln() + std::f64::consts::EULER_GAMMA;
    (2.0 * harmonic_number - 2.0 * (row_count - 1.0) / row_count).max(1.0)
}

impl IsolationDataset<'_> {
    fn validate(&self, n_trees: usize) -> Result<()> {
        let (n_rows, n_features) = (self.matrix.n_rows(), self.matrix.n_features());
        ensure!(
            (1..=MAX_TREES).contains(&n_trees),
            "n_estimators must be 1 to {MAX_TREES}, not {n_trees}"
        );
        self.sampler.check_row_count(n_rows)?;
        ensure!(
            self.weights.scaled.as_ref().is_none_or(|weights| weights.len() == n_rows),
            "sample_weight must have {n_rows} values"
        );
        let is_valid = |features: &&[u32]| {
            features.is_sorted_by(|a, b| a < b)
                && features.last().is_none_or(|&last| (last as usize) < n_features)
        };
        ensure!(
            [1, n_trees].contains(&self.feature_sets.len())
                && self.feature_sets.iter().all(is_valid),
            "feature_sets must hold 1 or {n_trees} ascending lists of indices below {n_features}"
        );
        Ok(())
    }
}

/// The state that all trees of a forest share.
struct ForestContext<'a> {
    params: TreeParams,
    key_encodings: Arc<[KeyEncoding]>,
    bag_size: usize,
    seed: u64,
    executor: &'a Executor<'a>,
}

impl ForestContext<'_> {
    fn map_trees(
        &self,
        indices: Range<usize>,
        grow: impl Fn(&mut GrowerWorkspace, usize) -> Result<Arc<Tree>> + Sync,
    ) -> Result<Vec<Arc<Tree>>> {
        let cost = self.bag_size.saturating_mul(indices.len() * COST_PER_ROW);
        self.executor.add_total_work(indices.len());
        self.executor.map_parallel(indices, cost, GrowerWorkspace::default, grow)
    }

    /// Ranks `submatrix`, and calls `work` with a grower for it.
    fn with_grower<T>(
        &self,
        submatrix: &Submatrix,
        weights: &SampleWeights,
        work: impl FnOnce(&TreeGrower) -> Result<T>,
    ) -> Result<T> {
        let shape = (submatrix.features.len(), submatrix.n_rows);
        let values = ArrayView2::from_shape(shape, &submatrix.values).expect("one row per feature");
        let matrix = FeatureMatrix::from_dense(values.reversed_axes());
        let ranked_matrix = RankedMatrix::new(&matrix, &vec![None; shape.0], self.executor)?;
        // With distinct targets no node is pure, so growth never stops early.
        let targets: Vec<f64> = (0..submatrix.n_rows).map(|row| row as f64).collect();
        work(&TreeGrower::new(&ranked_matrix, Target::Values(&targets), weights, &self.params)?)
    }

    /// Grows a tree on `submatrix`, and converts it to the features of the whole matrix with a
    /// path length in each leaf.
    fn grow_tree(
        &self,
        grower: &TreeGrower,
        submatrix: &Submatrix,
        bag: &Bag,
        index: usize,
        workspace: &mut GrowerWorkspace,
    ) -> Result<Arc<Tree>> {
        let tree = grower.grow_tree(bag, self.seed, index, workspace, self.executor)?;
        let mut parts = TreeParts {
            scales: ScaleFactors { weight: tree.parts().scales.weight, target: 1.0 },
            ..tree.parts().clone()
        };
        parts.leaves.impurities = Vec::new();
        let rows_per_weight = self.bag_size as f64 / parts.leaves.weights.iter().sum::<f64>();
        let mut leaf_weights = parts.leaves.weights.iter();
        let mut depths = vec![0.0; parts.nodes.len()];
        for (node_index, node) in parts.nodes.iter_mut().enumerate() {
            let (depth, left) = (depths[node_index], node.left_child());
            *node = if node.is_leaf() {
                let row_count = leaf_weights.next().expect("one per leaf") * rows_per_weight;
                Node::new_value_leaf(left as u32, depth + compute_expected_path_length(row_count))
            } else {
                depths[left..left + 2].fill(depth + 1.0);
                let feature = submatrix.features[node.feature()];
                Node::new_split(feature, node.payload(), node.missing_goes_right(), left as u32)
            };
        }
        self.executor.add_completed_work(1);
        Tree::new(parts, &self.key_encodings, tree.output_kind()).map(Arc::new)
    }
}

/// A column-major float64 copy of some rows of the features that vary in them.
struct Submatrix {
    values: Vec<f64>,
    n_rows: usize,
    /// The index of each feature in the whole matrix.
    features: Vec<u32>,
}

impl Submatrix {
    /// Copies the first `max_feature_count` of `candidates` that are not constant in `rows`.
    fn gather(
        matrix: &FeatureMatrix,
        rows: &[u32],
        candidates: impl ExactSizeIterator<Item = u32>,
        max_feature_count: usize,
    ) -> Result<Self> {
        let (n_rows, capacity) = (rows.len(), candidates.len().min(max_feature_count));
        let byte_count = n_rows.saturating_mul(capacity * size_of::<f64>());
        let _reservation = reserve_memory(byte_count, "sampling X", "Lower max_samples.")?;
        let (mut values, mut features) = (Vec::with_capacity(n_rows * capacity), Vec::new());
        let mut column = try_allocate::<f64>(n_rows, 1)?;
        for feature in candidates {
            matrix.get_feature(feature as usize).gather_values(rows, &mut column);
            let first = column[0];
            if column.iter().all(|&value| value == first || value.is_nan() && first.is_nan()) {
                continue;
            }
            // A threshold cannot be interpolated towards an infinite value.
            values.extend(column.iter().map(|value| value.clamp(f64::MIN, f64::MAX)));
            features.push(feature);
            if features.len() == max_feature_count {
                break;
            }
        }
        if features.is_empty() {
            // The grower requires a feature, and makes a single leaf of a constant one.
            (values, features) = (vec![0.0; n_rows], vec![0]);
        }
        Ok(Self { values, n_rows, features })
    }
}

/// Returns `features`, without those of a sparse `matrix` that have no entry in `rows`.
fn list_stored_features(matrix: &FeatureMatrix, rows: &[u32], features: &[u32]) -> Vec<u32> {
    let Some(sparse) = matrix.as_csr() else { return features.to_vec() };
    let mut is_stored = vec![false; matrix.n_features()];
    for &feature in rows.iter().flat_map(|&row| sparse.row_features(row as usize)) {
        is_stored[feature as usize] = true;
    }
    features.iter().copied().filter(|&feature| is_stored[feature as usize]).collect()
}

/// Yields `items` in a uniformly random order, with one Fisher-Yates step for each.
fn shuffle_lazily(mut items: Vec<u32>, mut rng: Rng) -> impl ExactSizeIterator<Item = u32> {
    (0..items.len()).map(move |_| items.swap_remove(rng.next_below(items.len())))
}
