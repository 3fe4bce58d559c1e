//! Merging of rows that have the same features and class. No split separates such rows, so a tree
//! grown on one weighted row per group is the same tree, and costs less.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::data::PackedRanks;
use crate::sampling::Bag;
use crate::simd::for_each_batched;

/// Merging costs a pass over each bag, which pays off only if groups are this large on average.
const MIN_ROWS_PER_GROUP: usize = 3;

pub struct IdenticalRows {
    group_by_row: Vec<u32>,
    /// By group, its first row, which represents it. Ascending.
    first_rows: Vec<u32>,
}

impl IdenticalRows {
    /// Returns `None` as soon as there are too many groups.
    pub fn find_groups(ranks: &PackedRanks, labels: &[u32]) -> Option<Self> {
        let max_group_count = labels.len() / MIN_ROWS_PER_GROUP;
        // A feature with this many unique values rules out merging without any hashing.
        if 1 << ranks.max_bit_width > 2 * max_group_count {
            return None;
        }
        let hasher = DefaultHashBuilder::default();
        let hash_row = |&row: &u32| {
            let words = ranks.words.iter().map(|words| words[row as usize]);
            words.fold(labels[row as usize].into(), |hash: u64, word| hasher.hash_one((hash, word)))
        };
        let are_identical = |a: usize, b: usize| {
            labels[a] == labels[b] && ranks.words.iter().all(|words| words[a] == words[b])
        };
        let (mut table, mut group_by_row, mut first_rows) =
            (HashTable::new(), Vec::new(), Vec::new());
        for row in 0..labels.len() as u32 {
            let entry = table.entry(
                hash_row(&row),
                |&group: &u32| are_identical(first_rows[group as usize] as usize, row as usize),
                |&group| hash_row(&first_rows[group as usize]),
            );
            let group = *entry.or_insert(first_rows.len() as u32).get();
            group_by_row.push(group);
            first_rows.extend((group as usize == first_rows.len()).then_some(row));
            // If a sixteenth of the rows has almost no repeats, the rest will have too few.
            let lacks_repeats = row as usize == labels.len() / 16
                && 32 * first_rows.len() > 31 * (row as usize + 1);
            if first_rows.len() > max_group_count || lacks_repeats {
                return None;
            }
        }
        Some(Self { group_by_row, first_rows })
    }

    /// Returns `bag` with one row per group. Writes to `multiplicities`, for each of those rows, the
    /// number of rows of `bag` that it represents. The counts of `bag` must sum to less than 2³².
    pub fn merge_bag(&self, bag: &Bag, multiplicities: &mut Vec<u32>) -> Bag {
        // Each sum is `multiplicity << 32 | count`.
        let mut sums = vec![0u64; self.first_rows.len()];
        let get_group = |row: u32| self.group_by_row[row as usize] as usize;
        for_each_batched(&bag.rows, get_group, |index, group| {
            sums[group] += 1 << 32 | u64::from(bag.counts[index])
        });
        multiplicities.resize(self.group_by_row.len(), 0);
        let mut merged = Bag::default();
        for (&row, &sum) in self.first_rows.iter().zip(&sums).filter(|(_, sum)| **sum != 0) {
            merged.rows.push(row);
            merged.counts.push(sum as u32);
            multiplicities[row as usize] = (sum >> 32) as u32;
        }
        merged
    }
}
