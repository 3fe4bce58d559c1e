//! Uniform sampling with and without replacement.
//!
//! Saved models regenerate these samples, so they are part of the file format.

use fearless_simd::{Simd, prelude::*};
use hashbrown::HashSet;

use super::Bag;
use crate::data::RowSet;
use crate::rng::Rng;
use crate::simd::{SimdLevel, pad_to_lanes, vectorized};

/// Returns a bag of `n_draws` indices below `population`.
pub(super) fn sample_with_replacement(population: usize, n_draws: usize, rng: &mut Rng) -> Bag {
    // Avoid a pass over the population if the sample is much smaller.
    if n_draws < population / 16 {
        let mut indices: Vec<u32> =
            (0..n_draws).map(|_| rng.next_below(population) as u32).collect();
        indices.sort_unstable();
        let (rows, counts) =
            indices.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).unzip();
        return Bag { rows, counts };
    }
    let mut counts = vec![0u32; pad_to_lanes(population)];
    (0..n_draws).for_each(|_| counts[rng.next_below(population)] += 1);
    vectorized!(SimdLevel::selected(), simd => build_bag_from_counts(simd, counts))
}

/// Builds the bag of the rows with a nonzero entry in `counts`, which is padded to whole vectors.
#[inline(always)]
fn build_bag_from_counts<S: Simd>(simd: S, mut counts: Vec<u32>) -> Bag {
    let (lane_count, mut rows, mut row_count) = (S::u32s::LEN, vec![0; counts.len()], 0);
    let lanes = S::u32s::from_fn(simd, |lane| lane as u32);
    for start in (0..counts.len()).step_by(lane_count) {
        let lane_counts = S::u32s::from_slice(simd, &counts[start..][..lane_count]);
        let is_drawn = lane_counts.simd_ne(0);
        lane_counts.compress(is_drawn).store_slice(&mut counts[row_count..][..lane_count]);
        (lanes + start as u32).compress(is_drawn).store_slice(&mut rows[row_count..][..lane_count]);
        row_count += is_drawn.to_bitmask().count_ones() as usize;
    }
    rows.truncate(row_count);
    counts.truncate(row_count);
    Bag { rows, counts }
}

/// Returns a sorted sample of `n_draws` distinct indices below `population`.
pub fn sample_without_replacement(population: usize, n_draws: usize, rng: &mut Rng) -> Vec<u32> {
    if n_draws == population {
        return (0..population as u32).collect();
    }
    // Floyd's algorithm: one random number per sampled index.
    let pairs = (population - n_draws..population).map(|last| (rng.next_below(last + 1), last));
    if n_draws < population / 256 {
        let mut selected = HashSet::with_capacity(n_draws);
        for (index, last) in pairs {
            if !selected.insert(index as u32) {
                selected.insert(last as u32);
            }
        }
        let mut rows = Vec::from_iter(selected);
        rows.sort_unstable();
        return rows;
    }
    let mut selected = RowSet::new(population);
    for (index, last) in pairs {
        selected.insert(if selected.contains(index) { last } else { index });
    }
    selected.iter().map(|row| row as u32).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::rng::RngStream;

    #[test]
    fn sparse_and_dense_sampling_match_floyds_algorithm() {
        for (population, n_draws) in [(300_000, 1_100), (300_000, 1_200), (50, 49), (1 << 30, 9)] {
            let mut rng = Rng::new(1, RngStream::Bag, n_draws);
            let drawn = sample_without_replacement(population, n_draws, &mut rng.clone());
            let mut reference = BTreeSet::new();
            for last in population - n_draws..population {
                let row = rng.next_below(last + 1) as u32;
                reference.insert(if reference.contains(&row) { last as u32 } else { row });
            }
            assert_eq!(drawn, Vec::from_iter(reference));
        }
    }
}
