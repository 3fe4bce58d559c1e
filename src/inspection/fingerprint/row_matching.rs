//! Matches rows to training rows by hash.

use hashbrown::HashMap;

/// The match of a row that is not in the training data.
pub const UNMATCHED_ROW: u32 = u32::MAX;

/// Returns the index in `training_hashes` of each of `hashes`, or [`UNMATCHED_ROW`]. Duplicates
/// cycle through their matches, so any permutation of the training data uses each index once.
pub fn match_training_rows(training_hashes: &[u64], hashes: &[u64]) -> Vec<u32> {
    if training_hashes == hashes {
        return (0..training_hashes.len() as u32).collect();
    }
    // `next_indices` links equal hashes in a cycle, and `last_indices` holds the latest match of
    // each hash.
    let mut next_indices: Vec<u32> = (0..training_hashes.len() as u32).collect();
    let mut last_indices: HashMap<u64, u32> = HashMap::with_capacity(training_hashes.len());
    for (index, &hash) in training_hashes.iter().enumerate() {
        if let Some(previous) = last_indices.insert(hash, index as u32) {
            next_indices.swap(previous as usize, index);
        }
    }
    let find_next_match = |hash| {
        last_indices.get_mut(hash).map_or(UNMATCHED_ROW, |index| {
            *index = next_indices[*index as usize];
            *index
        })
    };
    hashes.iter().map(find_next_match).collect()
}
