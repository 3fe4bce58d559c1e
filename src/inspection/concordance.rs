//! The pair counts of Harrell's concordance index, in `O(n log n)`.

use crate::data::{SurvivalData, sort_by_high_half};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::try_allocate;

/// Prefix sums of weight by risk rank: a Fenwick tree.
struct RankWeights {
    nodes: Vec<f64>,
    total: f64,
}

impl RankWeights {
    fn add_weight(&mut self, rank: usize, weight: f64) {
        self.total += weight;
        let mut index = rank;
        while let Some(node) = self.nodes.get_mut(index) {
            *node += weight;
            index |= index + 1;
        }
    }

    /// Returns the weight of the ranks below `end`.
    fn sum_below(&self, mut end: usize) -> f64 {
        let mut sum = 0.0;
        while end > 0 {
            sum += self.nodes[end - 1];
            end &= end - 1;
        }
        sum
    }

    /// Returns the weight of the ranks below `rank`, plus half the weight at `rank`.
    fn sum_below_with_ties(&self, rank: usize) -> f64 {
        self.sum_below(rank).midpoint(self.sum_below(rank + 1))
    }
}

/// Returns for each row the weight of its concordant pairs and of its comparable pairs. Each pair
/// is counted at both of its rows, with the product of their weights.
///
/// A pair is comparable if one row has an event while the other is still at risk without one. It is
/// concordant if that row has the higher of `risk_ranks`; a tie counts half.
pub fn count_concordant_pairs(
    data: SurvivalData,
    risk_ranks: &[u32],
    executor: &Executor,
) -> Result<Vec<[f64; 2]>> {
    let n_rows = risk_ranks.len();
    data.validate(n_rows, n_rows)?;
    ensure!(risk_ranks.iter().all(|&rank| (rank as usize) < n_rows), "a rank is out of range");
    let mut counts: Vec<[f64; 2]> = try_allocate(n_rows, 1)?;
    executor.run_on_pool(|| {
        let to_pair = |row: usize| u64::from(data.outcomes[row].0) << 32 | row as u64;
        let mut pairs = (0..n_rows).map(to_pair).collect();
        sort_by_high_half(&mut pairs, (2 * n_rows + 1).ilog2() + 1, &mut Vec::new());
        let iter_ties = || pairs.chunk_by(|a, b| a >> 32 == b >> 32);
        let unpack = |&pair: &u64| {
            let row = pair as u32 as usize;
            (row, risk_ranks[row] as usize, data.get_weight(row), data.outcomes[row].is_event())
        };

        let mut later = RankWeights { nodes: try_allocate(n_rows, 1)?, total: 0.0 };
        for ties in iter_ties().rev() {
            executor.check_cancelled()?;
            for (row, rank, weight, _) in ties.iter().map(unpack).filter(|each| each.3) {
                counts[row] = [weight * later.sum_below_with_ties(rank), weight * later.total];
            }
            ties.iter().map(unpack).for_each(|(_, rank, weight, _)| later.add_weight(rank, weight));
        }

        let mut earlier = RankWeights { nodes: try_allocate(n_rows, 1)?, total: 0.0 };
        for ties in iter_ties() {
            executor.check_cancelled()?;
            for (row, rank, weight, _) in ties.iter().map(unpack) {
                counts[row][0] += weight * (earlier.total - earlier.sum_below_with_ties(rank));
                counts[row][1] += weight * earlier.total;
            }
            for (_, rank, weight, _) in ties.iter().map(unpack).filter(|each| each.3) {
                earlier.add_weight(rank, weight);
            }
        }
        Ok(())
    })?;
    Ok(counts)
}
