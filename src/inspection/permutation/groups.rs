//! The feature groups of a permutation importance, restricted to the features that trees use.

use crate::model::TreeEnsemble;

/// The features that some split uses. A *column* is an index into them.
pub struct UsedFeatures {
    pub features: Vec<usize>,
    /// Unspecified for an unused feature.
    pub column_by_feature: Vec<u32>,
}

impl UsedFeatures {
    pub fn new(ensemble: &TreeEnsemble) -> Self {
        let feature_count = ensemble.key_encodings().len();
        let mut is_used_by_offset = vec![false; feature_count + 1];
        for tree in ensemble.trees() {
            tree.nodes().iter().for_each(|node| is_used_by_offset[node.feature_offset()] = true);
        }
        let features: Vec<_> = (0..feature_count).filter(|f| is_used_by_offset[f + 1]).collect();
        let mut column_by_feature = vec![0; feature_count];
        (0..).zip(&features).for_each(|(column, &feature)| column_by_feature[feature] = column);
        Self { features, column_by_feature }
    }

    /// Removes the unused features from `groups`, and merges the groups that become empty. Returns
    /// the new groups, and the index of each original group among them.
    pub fn restrict_groups(&self, groups: &[Vec<usize>]) -> (Vec<Vec<usize>>, Vec<usize>) {
        let (mut restricted, mut indices, mut empty_index) = (Vec::new(), Vec::new(), None);
        for group in groups {
            let mut group = group.clone();
            group.retain(|feature| self.features.binary_search(feature).is_ok());
            let index = match group.is_empty() {
                true => *empty_index.get_or_insert(restricted.len()),
                false => restricted.len(),
            };
            restricted.extend((index == restricted.len()).then_some(group));
            indices.push(index);
        }
        (restricted, indices)
    }
}

/// Feature groups that share no feature.
pub struct DisjointGroups<'a> {
    pub groups: Vec<&'a [usize]>,
    /// The group of each feature, or `groups.len()` for none.
    pub group_by_feature: Vec<u32>,
}

/// Partitions `groups` into consecutive runs within which no feature is shared.
pub fn partition_disjoint_groups(
    mut groups: &[Vec<usize>],
    n_features: usize,
) -> Vec<DisjointGroups<'_>> {
    let mut passes = Vec::new();
    while !groups.is_empty() {
        let (mut group_by_feature, mut pass_groups) = (vec![None; n_features], Vec::new());
        for group in groups {
            if group.iter().any(|&feature| group_by_feature[feature].is_some()) {
                break;
            }
            group.iter().for_each(|&feature| group_by_feature[feature] = Some(pass_groups.len()));
            pass_groups.push(&group[..]);
        }
        groups = &groups[pass_groups.len()..];
        let group_by_feature = group_by_feature
            .iter()
            .map(|group| group.unwrap_or(pass_groups.len()) as u32)
            .collect();
        passes.push(DisjointGroups { groups: pass_groups, group_by_feature });
    }
    passes
}
