//! Nearest neighbors by forest proximity: the number of trees in which two rows share a leaf.

use std::cmp::Reverse;

use super::leaf_rows::LeafRows;
use super::row_selection::RowSelection;
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::sampling::Bag;

/// Both fields are `rows × k`, nearest first. Ties go to the lower position.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbors {
    pub positions: Vec<u32>,
    /// The number of trees in which the two rows share a leaf.
    pub shared_leaf_counts: Vec<u32>,
}

pub fn find_neighbors(
    candidates: &RowSelection,
    queries: &RowSelection,
    k: usize,
    executor: &Executor,
) -> Result<Neighbors> {
    let n_rows = candidates.len();
    ensure!((1..=n_rows).contains(&k), "k must be 1 to {n_rows}, the rows of X_train, not {k}");
    let sample_all_rows = |_| Bag { rows: (0..n_rows as u32).collect(), counts: vec![1; n_rows] };
    let leaf_rows = LeafRows::new(candidates, sample_all_rows, executor)?;
    let nearest = leaf_rows.map_rows(
        queries,
        k,
        executor,
        |(shared_leaf_counts, visited): &mut (Vec<u32>, Vec<u32>), leaves, out| {
            shared_leaf_counts.resize(n_rows, 0);
            for &row in leaves.iter().copied().flatten() {
                if shared_leaf_counts[row as usize] == 0 {
                    visited.push(row);
                }
                shared_leaf_counts[row as usize] += 1;
            }
            let unvisited = (0..n_rows as u32).filter(|&row| shared_leaf_counts[row as usize] == 0);
            visited.extend(unvisited.take(k.saturating_sub(visited.len())));
            let distance = |&row: &u32| (Reverse(shared_leaf_counts[row as usize]), row);
            visited.select_nth_unstable_by_key(k - 1, distance);
            visited[..k].sort_unstable_by_key(distance);
            out.iter_mut()
                .zip(&*visited)
                .for_each(|(out, &row)| *out = (row, shared_leaf_counts[row as usize]));
            visited.drain(..).for_each(|row| shared_leaf_counts[row as usize] = 0);
            Ok(())
        },
    )?;
    let (positions, shared_leaf_counts) = nearest.into_iter().unzip();
    Ok(Neighbors { positions, shared_leaf_counts })
}
