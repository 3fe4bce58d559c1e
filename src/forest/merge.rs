//! Merges forests that index their features, categories and classes differently.
//!
//! Each tree is remapped to the merged indices, and sends every row to the same leaf as before.

use std::sync::Arc;

use crate::data::{KeyEncoding, MAX_CATEGORIES, OrderedKey, OutputKind};
use crate::error::{Error, Result, ensure};
use crate::executor::Executor;
use crate::model::{CategoryOrders, CategorySets, Node, Tree, TreeEnsemble};

/// A forest, with the maps from its indices to those of the merged forest.
pub struct MergeInput<'a> {
    pub ensemble: &'a TreeEnsemble,
    pub feature_map: Vec<usize>,
    /// For each unordered categorical feature of this forest, the merged code of each category.
    pub category_maps: Vec<Option<Vec<u32>>>,
    pub output_map: Vec<u32>,
}

/// `category_counts` has an entry per merged feature, which is `Some` if it is categorical. `width`
/// is the number of merged outputs.
pub fn merge_ensembles(
    inputs: &[MergeInput],
    category_counts: &[Option<u32>],
    width: usize,
    executor: &Executor,
) -> Result<TreeEnsemble> {
    ensure!(!inputs.is_empty(), "there are no forests to merge");
    inputs.iter().try_for_each(|input| input.validate(category_counts, width))?;
    let first = inputs[0].ensemble;
    let has_same_criterion = |input: &MergeInput| input.ensemble.criterion() == first.criterion();
    ensure!(inputs.iter().all(has_same_criterion), "the forests have different criteria");
    let output_kind = match first.output_kind() {
        OutputKind::Value => OutputKind::Value,
        OutputKind::Classes(_) => OutputKind::Classes(width),
        OutputKind::Vector(_) => OutputKind::Vector(width),
    };
    let key_encodings = merge_key_encodings(inputs, category_counts);
    let mut trees = Vec::new();
    for input in inputs {
        let MergeInput { ensemble, feature_map, category_maps, output_map } = input;
        if ensemble.key_encodings() == key_encodings
            && ensemble.output_kind() == output_kind
            && feature_map.is_sorted()
            && output_map.is_sorted()
            && category_maps.iter().flatten().all(|category_maps| category_maps.is_sorted())
        {
            trees.extend_from_slice(ensemble.trees());
            continue;
        }
        let remap =
            |(): &mut (), tree: &Arc<Tree>| input.remap_tree(tree, &key_encodings, output_kind);
        trees.extend(executor.map_parallel(
            ensemble.trees(),
            20 * ensemble.n_nodes(),
            || (),
            remap,
        )?);
    }
    TreeEnsemble::new(trees, key_encodings.into(), first.criterion())
}

/// The origin of a large-integer feature is the minimum that any input has or needs.
fn merge_key_encodings(inputs: &[MergeInput], category_counts: &[Option<u32>]) -> Vec<KeyEncoding> {
    let mut origins: Vec<Option<i128>> = vec![None; category_counts.len()];
    for input in inputs {
        for (key_encoding, &feature) in
            input.ensemble.key_encodings().iter().zip(&input.feature_map)
        {
            if let KeyEncoding::Integer { origin } = *key_encoding {
                origins[feature] =
                    Some(origins[feature].map_or(origin, |min_origin| min_origin.min(origin)));
            }
        }
    }
    let has_integers = origins.iter().any(Option::is_some);
    for input in inputs.iter().filter(|_| has_integers) {
        let nodes = input.ensemble.trees().iter().flat_map(|tree| tree.nodes());
        for node in nodes.filter(|node| !node.is_leaf()) {
            let key_encoding = input.ensemble.key_encodings()[node.feature()];
            if let Some(origin) = &mut origins[input.feature_map[node.feature()]]
                && let Some(threshold) = to_integer_threshold(key_encoding, node.payload())
            {
                *origin = (*origin).min(threshold - 1);
            }
        }
    }
    let key_encoding =
        |(n_categories, origin): (&Option<u32>, Option<i128>)| match (*n_categories, origin) {
            (Some(n_categories), _) => KeyEncoding::Categorical { n_categories },
            (None, Some(origin)) => KeyEncoding::Integer { origin },
            (None, None) => KeyEncoding::Float,
        };
    category_counts.iter().zip(origins).map(key_encoding).collect()
}

/// Returns the largest integer that goes left, or `None` if the threshold implies non-integer
/// values.
fn to_integer_threshold(key_encoding: KeyEncoding, key: OrderedKey) -> Option<i128> {
    match key_encoding {
        KeyEncoding::Integer { origin } => origin.checked_add(key.into()),
        _ => {
            let value = key_encoding.decode_key(key);
            (value.abs() < 2e19 && (2.0 * value).fract() == 0.0).then(|| value.floor() as i128)
        }
    }
}

impl MergeInput<'_> {
    fn validate(&self, category_counts: &[Option<u32>], width: usize) -> Result<()> {
        self.ensemble.check_mean_aggregation("merge")?;
        let (key_encodings, output) = (self.ensemble.key_encodings(), self.ensemble.output_kind());
        let is_valid_feature = |((key_encoding, &feature), codes): (
            (&KeyEncoding, &usize),
            &Option<Vec<u32>>,
        )| match (key_encoding, codes, category_counts.get(feature))
        {
            (
                &KeyEncoding::Categorical { n_categories },
                Some(codes),
                Some(&Some(merged_count)),
            ) => {
                merged_count as usize <= MAX_CATEGORIES
                    && codes.len() == n_categories as usize
                    && codes.iter().all(|&code| code < merged_count)
            }
            (KeyEncoding::Categorical { .. }, ..) => false,
            (_, codes, merged_feature) => codes.is_none() && merged_feature.is_some(),
        };
        ensure!(
            (self.feature_map.len(), self.category_maps.len())
                == (key_encodings.len(), key_encodings.len())
                && key_encodings
                    .iter()
                    .zip(&self.feature_map)
                    .zip(&self.category_maps)
                    .all(is_valid_feature)
                && self.output_map.len() == output.width()
                && self.output_map.iter().all(|&output| (output as usize) < width),
            "a feature, category or output map does not match its forest"
        );
        Ok(())
    }

    fn remap_tree(
        &self,
        tree: &Tree,
        key_encodings: &[KeyEncoding],
        output: OutputKind,
    ) -> Result<Arc<Tree>> {
        let (original, mut parts) = (tree.parts(), tree.parts().clone());
        let mut sets = original.category_sets.sets().to_vec();
        for node in &mut parts.nodes {
            let left = node.left_child() as u32;
            if node.is_leaf() {
                if let (class, 0) = node.entry_range()
                    && tree.output_kind() != OutputKind::Value
                {
                    *node = Node::new_entries_leaf(left, self.output_map[class], 0);
                }
                continue;
            }
            if let (Some(set), Some(codes)) =
                (original.category_sets.get_set(*node), &self.category_maps[node.feature()])
            {
                let remap_category = |&category: &u32| {
                    Some((codes.get((category >> 1) as usize - 1)? + 1) << 1 | category & 1)
                };
                let new_set = &mut sets[node.payload() as usize - 1];
                *new_set = set.iter().filter_map(remap_category).collect();
                new_set.sort_unstable();
            }
            let feature = self.feature_map[node.feature()];
            let threshold =
                self.remap_threshold(*node, key_encodings[feature]).ok_or_else(|| {
                    Error::Invalid(format!(
                        "column {feature} holds integers beyond 2**53 in one forest, and values \
                     in another that cannot be represented exactly alongside them"
                    ))
                })?;
            *node = Node::new_split(feature as u32, threshold, node.missing_goes_right(), left);
        }
        for entry in &mut parts.entries {
            entry.output = self.output_map[entry.output as usize];
        }
        let mut tables = Vec::new();
        for (feature, ranks) in original.category_orders.iter_tables() {
            let KeyEncoding::Categorical { n_categories } =
                key_encodings[self.feature_map[feature]]
            else {
                continue;
            };
            let mut table = vec![0; n_categories as usize + 1];
            let codes = self.category_maps[feature].iter().flatten();
            codes.zip(&ranks[1..]).for_each(|(&code, &rank)| table[code as usize + 1] = rank);
            tables.push((self.feature_map[feature], table));
        }
        parts.category_orders = CategoryOrders::new(
            key_encodings,
            tables.iter().map(|(index, table)| (*index, &table[..])),
        )?;
        parts.category_sets = CategorySets::new(key_encodings, sets)?;
        Tree::new(parts, key_encodings, output).map(Arc::new)
    }

    /// Returns a split's threshold in `merged_encoding`, if that can represent it.
    fn remap_threshold(&self, node: Node, merged_encoding: KeyEncoding) -> Option<OrderedKey> {
        let (source_encoding, key) =
            (self.ensemble.key_encodings()[node.feature()], node.payload());
        let KeyEncoding::Integer { origin } = merged_encoding else { return Some(key) };
        if key == OrderedKey::MAX {
            return Some(key);
        }
        let shifted = to_integer_threshold(source_encoding, key)?.checked_sub(origin)?;
        OrderedKey::try_from(shifted).ok()
    }
}
