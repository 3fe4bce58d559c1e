//! Converts a tree's splits to `value <= threshold`, the only form that export targets support.
//!
//! A categorical split becomes a numeric split on an extra feature, which a lookup table computes
//! from the category code.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::data::{KeyEncoding, OrderedKey};
use crate::error::{Result, ensure};
use crate::model::Tree;

/// The maximum total length of one tree's lookup tables.
const MAX_TABLE_VALUES: usize = 1 << 26;

pub struct NumericSplits {
    /// The threshold of each node; NaN for a leaf.
    pub thresholds: Vec<f64>,
    /// The index of each node's lookup table, or -1.
    pub table_indices: Vec<i64>,
    /// Pairs of a feature and a value per category code. NaN marks a category that is treated as
    /// missing.
    pub lookup_tables: Vec<(usize, Vec<f32>)>,
}

impl NumericSplits {
    pub fn new(tree: &Tree, key_encodings: &[KeyEncoding]) -> Result<Self> {
        let (nodes, orders) = (tree.nodes(), &tree.parts().category_orders);
        let (mut thresholds, mut table_indices) =
            (vec![f64::NAN; nodes.len()], vec![-1; nodes.len()]);
        let (mut lookup_tables, mut index_by_key, mut value_count) =
            (Vec::new(), HashMap::new(), 0);
        for (index, &node) in nodes.iter().enumerate().filter(|(_, node)| !node.is_leaf()) {
            let feature = node.feature();
            let KeyEncoding::Categorical { n_categories } = key_encodings[feature] else {
                thresholds[index] = key_encodings[feature].decode_threshold(node.payload());
                continue;
            };
            let order = orders.get_table(feature);
            // For a category set: the default direction, and the codes that take the other one.
            let directions = order.is_none().then(|| {
                let default_is_right = node.missing_goes_right();
                let category_set =
                    tree.parts().category_sets.get_set(node).unwrap_or_default().iter();
                let non_default_codes = category_set.filter(|&category| {
                    (category & 1 == 1) != default_is_right && category >> 1 <= n_categories
                });
                (
                    default_is_right,
                    Vec::from_iter(non_default_codes.map(|category| (category >> 1) as usize - 1)),
                )
            });
            thresholds[index] = match order {
                Some(_) if node.payload() == OrderedKey::MAX => f64::INFINITY,
                Some(_) => node.payload() as f64 - 0.5,
                None => 0.5,
            };
            table_indices[index] = match index_by_key.entry((feature, directions)) {
                Entry::Occupied(entry) => *entry.get(),
                Entry::Vacant(entry) => {
                    value_count += n_categories as usize;
                    ensure!(
                        value_count <= MAX_TABLE_VALUES
                            && n_categories <= 1 << f32::MANTISSA_DIGITS,
                        "the tree has too many categorical splits on too many levels to export: its \
                         lookup tables would exceed {MAX_TABLE_VALUES} values. Prune the tree, or \
                         group the rare categories"
                    );
                    let table = match &entry.key().1 {
                        Some((default_is_right, non_default_codes)) => build_direction_table(
                            n_categories,
                            *default_is_right,
                            non_default_codes,
                        ),
                        None => build_rank_table(order.unwrap_or_default()),
                    };
                    lookup_tables.push((feature, table));
                    *entry.insert(lookup_tables.len() as i64 - 1)
                }
            };
        }
        Ok(Self { thresholds, table_indices, lookup_tables })
    }
}

fn build_direction_table(
    n_categories: u32,
    default_is_right: bool,
    non_default_codes: &[usize],
) -> Vec<f32> {
    let mut table = vec![f32::from(default_is_right); n_categories as usize];
    non_default_codes.iter().for_each(|&code| table[code] = f32::from(!default_is_right));
    table
}

fn build_rank_table(order: &[u32]) -> Vec<f32> {
    let to_zero_based = |&rank: &u32| if rank == 0 { f32::NAN } else { (rank - 1) as f32 };
    order.iter().skip(1).map(to_zero_based).collect()
}
