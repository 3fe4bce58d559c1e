//! Bags: the training rows of each tree. A bag is never stored; it is regenerated from the seed.

mod row_subset;
mod uniform;
mod weighted;

use std::ops::Range;
use std::sync::Arc;

pub use self::uniform::sample_without_replacement;
pub use self::weighted::DrawWeights;

use self::row_subset::RowSubsetIndex;
use self::uniform::sample_with_replacement;
use self::weighted::{Stratum, sample_from_strata, withhold_rows};
use crate::data::{MAX_ROWS, RowSet, SampleWeights};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::rng::{Rng, RngStream};

/// The number of rows or groups that each tree samples.
#[derive(Clone, Copy, Debug)]
pub enum BagSize {
    All,
    Count(usize),
    /// A fraction of the rows of positive weight, or of their groups, but at least one.
    Fraction(f64),
}

/// The distinct rows that one tree sampled, and the multiplicity of each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bag {
    pub rows: Vec<u32>,
    pub counts: Vec<u32>,
}

/// The population to sample from: single rows or whole groups.
#[derive(Debug)]
enum SamplingUnits {
    AllRows,
    Rows(Vec<u32>),
    Strata(Vec<Stratum>),
    Groups { starts: Vec<usize>, rows: Vec<u32> },
}

/// Samples each tree's bag from the rows of positive weight, uniformly unless it has draw weights.
#[derive(Clone, Debug)]
pub struct BagSampler {
    seed: u64,
    n_rows: usize,
    units: Arc<SamplingUnits>,
    n_units: usize,
    n_draws: usize,
    with_replacement: bool,
    row_subset: Option<Arc<RowSubsetIndex>>,
    draw_weights: Option<Arc<DrawWeights>>,
    duplicate_groups: Option<Arc<[u32]>>,
    trees_per_bag: usize,
}

impl BagSampler {
    /// `positive_rows` are ascending; `groups` has a code for each of the `n_rows`.
    pub fn new(
        seed: u64,
        n_rows: usize,
        positive_rows: Option<&[u32]>,
        groups: Option<&[u32]>,
        size: BagSize,
        with_replacement: bool,
    ) -> Result<Self> {
        ensure!(n_rows <= MAX_ROWS, "X has {n_rows} rows; the limit is {MAX_ROWS}");
        ensure!(
            positive_rows.is_none_or(|rows| are_sorted_and_in_range(rows, n_rows)),
            "the rows of positive weight are out of order or out of range"
        );
        let (n_units, units) = match (groups, positive_rows) {
            (None, None) => (n_rows, SamplingUnits::AllRows),
            (None, Some(rows)) => (rows.len(), SamplingUnits::Rows(rows.to_vec())),
            (Some(groups), _) => {
                ensure!(
                    groups.len() == n_rows,
                    "X has {n_rows} rows, but groups has {}",
                    groups.len()
                );
                let mut rows =
                    positive_rows.map_or_else(|| (0..n_rows as u32).collect(), <[u32]>::to_vec);
                rows.sort_by_key(|&row| groups[row as usize]);
                let mut starts = vec![0];
                for group_rows in rows.chunk_by(|&a, &b| groups[a as usize] == groups[b as usize]) {
                    starts.push(starts[starts.len() - 1] + group_rows.len());
                }
                (starts.len() - 1, SamplingUnits::Groups { starts, rows })
            }
        };
        ensure!(n_units > 0, "X has no rows");
        let n_draws = match size {
            BagSize::All => n_units,
            BagSize::Count(count) => count,
            BagSize::Fraction(fraction) => ((fraction * n_units as f64) as usize).max(1),
        };
        let max_draws = if with_replacement { MAX_ROWS } else { n_units };
        ensure!(
            (1..=max_draws).contains(&n_draws),
            "max_samples must give 1 to {max_draws} draws, not {n_draws}"
        );
        let units = Arc::new(units);
        let (row_subset, draw_weights, duplicate_groups) = (None, None, None);
        Ok(Self {
            seed,
            n_rows,
            units,
            n_units,
            n_draws,
            with_replacement,
            row_subset,
            draw_weights,
            duplicate_groups,
            trees_per_bag: 1,
        })
    }

    /// Gives trees `2k` and `2k + 1` the same bag.
    pub fn with_paired_trees(self) -> Self {
        Self { trees_per_bag: 2, ..self }
    }

    fn create_rng(&self, tree: usize) -> Rng {
        Rng::new(self.seed, RngStream::Bag, tree / self.trees_per_bag)
    }

    /// The same bags, with a row out of bag only for the trees that drew no row of its group.
    pub fn with_duplicate_groups(self, groups: &[u32]) -> Result<Self> {
        let n_rows = self.n_rows;
        ensure!(
            groups.len() == n_rows && groups.iter().all(|&group| (group as usize) < n_rows),
            "each of the {n_rows} rows needs a group index below {n_rows}"
        );
        Ok(Self { duplicate_groups: Some(groups.into()), ..self })
    }

    /// Draws rows in proportion to `weights`. Groups are still drawn uniformly, and a bag keeps
    /// each of their rows with a probability equal to its draw weight.
    pub fn with_draw_weights(self, weights: DrawWeights) -> Result<Self> {
        ensure!(self.row_subset.is_none(), "draw weights cannot be set on a row subset");
        weights.validate(self.n_rows)?;
        let units = match &*self.units {
            SamplingUnits::AllRows => {
                SamplingUnits::Strata(weights.split_into_strata(0..self.n_rows as u32)).into()
            }
            SamplingUnits::Rows(rows) => {
                SamplingUnits::Strata(weights.split_into_strata(rows.iter().copied())).into()
            }
            _ => self.units,
        };
        Ok(Self { units, draw_weights: Some(Arc::new(weights)), ..self })
    }

    /// The part of each row's weight that its draw weight does not express, which the trees must
    /// apply. It is `None` for uniform draws, where that is all of `weights`.
    pub fn compute_residual_weights(&self, weights: &SampleWeights) -> Option<SampleWeights> {
        let draw_weights = self.draw_weights.as_deref()?;
        let max_draw_weight = draw_weights.find_max_weight();
        let scaled = weights.scaled.as_ref().filter(|_| !draw_weights.is_exact).map(|scaled| {
            let max_weight = scaled.iter().copied().fold(0.0, f64::max);
            let divide = |(index, weight): (usize, &f64)| {
                let row = self
                    .row_subset
                    .as_ref()
                    .map_or(index as u32, |row_subset| row_subset.rows[index]);
                weight / max_weight / draw_weights.get_row_weight(row) * max_draw_weight
            };
            scaled.iter().enumerate().map(divide).collect()
        });
        let positive_rows = weights.positive_rows.clone();
        Some(SampleWeights { scaled, scale: 1.0 / max_draw_weight, positive_rows })
    }

    /// Returns a sampler for a matrix of only these sorted `rows`. Its bags are the same, but omit
    /// all other rows and hold positions in `rows`.
    pub fn restrict_to_rows(&self, rows: &[u32]) -> Result<Self> {
        ensure!(self.row_subset.is_none(), "the sampler is already restricted to a row subset");
        ensure!(
            are_sorted_and_in_range(rows, self.n_rows),
            "the rows of a subset must be sorted, unique and in range"
        );
        let row_subset = Some(Arc::new(RowSubsetIndex::new(rows, self.n_rows)));
        Ok(Self { n_rows: rows.len(), row_subset, duplicate_groups: None, ..self.clone() })
    }

    /// Returns the sorted union of the bags of `trees`.
    pub fn collect_sampled_rows(
        &self,
        trees: Range<usize>,
        executor: &Executor,
    ) -> Result<Vec<u32>> {
        let cost = trees.len().saturating_mul(16 * self.bag_size());
        let mut rows = executor
            .map_parallel(trees, cost, || (), |(), tree| Ok(self.sample_bag(tree).rows))?
            .concat();
        // The stable sort merges the sorted runs.
        rows.sort();
        rows.dedup();
        Ok(rows)
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// Returns an error unless this sampler was built for data with `n_rows` rows.
    pub fn check_row_count(&self, n_rows: usize) -> Result<()> {
        ensure!(
            self.n_rows == n_rows,
            "the bag sampler has {} rows, but X has {n_rows}",
            self.n_rows
        );
        Ok(())
    }

    /// The number of rows in a bag, repeats included; an average when groups are drawn.
    pub fn bag_size(&self) -> usize {
        match &*self.units {
            SamplingUnits::Groups { rows, .. } => self.n_draws * rows.len() / self.n_units,
            _ => self.n_draws,
        }
    }

    /// Whether a row of positive weight can be out of bag.
    pub fn has_oob_rows(&self) -> bool {
        self.n_units > 1 && (self.with_replacement || self.n_draws < self.n_units)
    }

    pub fn sample_bag(&self, tree: usize) -> Bag {
        let mut rng = self.create_rng(tree);
        let bag = self.sample_units(&mut rng);
        self.restrict_to_row_subset(match (&self.draw_weights, &*self.units) {
            (None, _) => bag,
            (Some(weights), SamplingUnits::Groups { .. }) => weights.thin_bag(bag, &mut rng),
            (Some(weights), _) => withhold_rows(bag, weights.withheld_fraction, &mut rng),
        })
    }

    /// The rows that are not out of bag for a tree: its bag, and the rest of each drawn group.
    pub fn list_in_bag_rows(&self, tree: usize) -> Vec<u32> {
        let Bag { rows, .. } = if let SamplingUnits::Groups { .. } = *self.units {
            self.restrict_to_row_subset(self.sample_units(&mut self.create_rng(tree)))
        } else {
            self.sample_bag(tree)
        };
        let Some(groups) = &self.duplicate_groups else { return rows };
        let drawn_groups =
            RowSet::from_rows(self.n_rows, rows.iter().map(|&row| groups[row as usize]));
        let is_in_bag = |&row: &u32| drawn_groups.contains(groups[row as usize] as usize);
        (0..self.n_rows as u32).filter(is_in_bag).collect()
    }

    fn restrict_to_row_subset(&self, bag: Bag) -> Bag {
        let Some(row_subset) = &self.row_subset else { return bag };
        let to_position = |(row, count)| Some((row_subset.find_position(row)?, count));
        let (rows, counts) = bag.rows.into_iter().zip(bag.counts).filter_map(to_position).unzip();
        Bag { rows, counts }
    }

    fn sample_units(&self, rng: &mut Rng) -> Bag {
        let mut sampled_units = if let SamplingUnits::Strata(strata) = &*self.units {
            sample_from_strata(strata, self.n_draws, self.with_replacement, rng)
        } else if self.with_replacement {
            sample_with_replacement(self.n_units, self.n_draws, rng)
        } else {
            Bag {
                rows: sample_without_replacement(self.n_units, self.n_draws, rng),
                counts: vec![1; self.n_draws],
            }
        };
        match &*self.units {
            SamplingUnits::AllRows | SamplingUnits::Strata(_) => sampled_units,
            SamplingUnits::Rows(rows) => {
                sampled_units.rows.iter_mut().for_each(|unit| *unit = rows[*unit as usize]);
                sampled_units
            }
            SamplingUnits::Groups { starts, rows } => {
                let mut bag = Bag::default();
                for (&group, &count) in sampled_units.rows.iter().zip(&sampled_units.counts) {
                    bag.rows.extend(&rows[starts[group as usize]..starts[group as usize + 1]]);
                    bag.counts.resize(bag.rows.len(), count);
                }
                bag
            }
        }
    }

    /// Returns a sorted sample of `max_rows` rows for out-of-bag scoring, or `None` if there are no
    /// more rows than that.
    pub fn sample_oob_rows(&self, max_rows: usize) -> Option<Vec<u32>> {
        let mut rng = Rng::new(self.seed, RngStream::OobRows, 0);
        (self.n_rows > max_rows)
            .then(|| sample_without_replacement(self.n_rows, max_rows, &mut rng))
    }
}

fn are_sorted_and_in_range(rows: &[u32], n_rows: usize) -> bool {
    rows.is_sorted_by(|a, b| a < b) && rows.last().is_some_and(|&last| (last as usize) < n_rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restricted_bags_are_intersections_with_the_row_subset() {
        let groups: Vec<u32> = (0..1_000).map(|row| row * 7 % 90).collect();
        for (seed, groups) in (0..20).zip([None, Some(&groups[..])].into_iter().cycle()) {
            let sampler =
                BagSampler::new(seed, 1_000, None, groups, BagSize::Count(40), true).unwrap();
            let rows = sampler.collect_sampled_rows(0..2, &Executor::new(1)).unwrap();
            let row_subset = sampler.restrict_to_rows(&rows).unwrap();
            for tree in 0..4 {
                let (bag, restricted_bag) = (sampler.sample_bag(tree), row_subset.sample_bag(tree));
                let pairs = bag.rows.iter().copied().zip(bag.counts);
                let expected: Vec<_> = pairs.filter(|(row, _)| rows.contains(row)).collect();
                let original_rows =
                    restricted_bag.rows.iter().map(|&position| rows[position as usize]);
                assert!(tree >= 2 || expected.len() == bag.rows.len());
                assert_eq!(original_rows.zip(restricted_bag.counts).collect::<Vec<_>>(), expected);
            }
        }
    }
}
