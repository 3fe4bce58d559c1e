//! Drawing rows in proportion to their weights.
//!
//! Pure leaves ignore weights, so a fully grown tree responds to them only through its bag.
//! Saved models replay these draws, so they are part of the file format.

use super::Bag;
use super::uniform::{sample_with_replacement, sample_without_replacement};
use crate::error::{Result, ensure};
use crate::rng::Rng;

/// Each row's draw weight. Rows of similar sample weight share a stratum.
#[derive(Clone, Debug)]
pub struct DrawWeights {
    /// The stratum of each row.
    pub strata: Vec<u16>,
    /// The draw weight of a row in each stratum, in `(0, 1]`.
    pub stratum_weights: Vec<f64>,
    /// The probability that a tree may not use a row, whatever the row's weight.
    pub withheld_fraction: f64,
    /// Whether the draw weights are the sample weights divided by their maximum.
    pub is_exact: bool,
}

impl DrawWeights {
    pub fn get_row_weight(&self, row: u32) -> f64 {
        self.stratum_weights[usize::from(self.strata[row as usize])]
    }

    pub fn find_max_weight(&self) -> f64 {
        self.stratum_weights.iter().copied().fold(0.0, f64::max)
    }

    pub(super) fn validate(&self, n_rows: usize) -> Result<()> {
        let n_strata = self.stratum_weights.len();
        ensure!(
            self.strata.len() == n_rows
                && self.strata.iter().all(|&stratum| usize::from(stratum) < n_strata)
                && self.stratum_weights.iter().all(|&weight| weight > 0.0 && weight <= 1.0)
                && (0.0..1.0).contains(&self.withheld_fraction),
            "the draw weights are out of range or do not match the {n_rows} rows"
        );
        Ok(())
    }

    /// Sorts `rows` by stratum, omitting empty strata.
    pub(super) fn split_into_strata(&self, rows: impl Iterator<Item = u32>) -> Vec<Stratum> {
        let create = |&weight| Stratum { rows: Vec::new(), weight };
        let mut strata: Vec<_> = self.stratum_weights.iter().map(create).collect();
        rows.for_each(|row| strata[usize::from(self.strata[row as usize])].rows.push(row));
        strata.retain(|stratum| !stratum.rows.is_empty());
        strata
    }

    /// Keeps each row of a bag of groups with a probability equal to its draw weight.
    pub(super) fn thin_bag(&self, bag: Bag, rng: &mut Rng) -> Bag {
        retain_rows(bag, |row| rng.next_f64() < self.get_row_weight(row))
    }
}

/// The ascending rows that share one draw weight.
#[derive(Debug)]
pub(super) struct Stratum {
    rows: Vec<u32>,
    weight: f64,
}

impl Stratum {
    fn compute_total_weight(&self) -> f64 {
        self.weight * self.rows.len() as f64
    }
}

/// Divides `draws` among the strata by systematic sampling, and draws uniformly within each.
pub(super) fn sample_from_strata(
    strata: &[Stratum],
    n_draws: usize,
    with_replacement: bool,
    rng: &mut Rng,
) -> Bag {
    let total_weight: f64 = strata.iter().map(Stratum::compute_total_weight).sum();
    let (offset, mut cumulative_weight, mut n_drawn) = (rng.next_f64(), 0.0, 0);
    let mut pairs = Vec::new();
    for stratum in strata {
        cumulative_weight += stratum.compute_total_weight();
        let end = (cumulative_weight / total_weight * n_draws as f64 + offset) as usize;
        let (population, count) = (stratum.rows.len(), end.min(n_draws) - n_drawn);
        let count = if with_replacement { count } else { count.min(population) };
        n_drawn += count;
        let bag = if with_replacement {
            sample_with_replacement(population, count, rng)
        } else {
            Bag { rows: sample_without_replacement(population, count, rng), counts: vec![1; count] }
        };
        pairs.extend(bag.rows.iter().map(|&index| stratum.rows[index as usize]).zip(bag.counts));
    }
    // The stable sort merges the strata's ascending runs.
    pairs.sort_by_key(|&(row, _)| row);
    let (rows, counts) = pairs.into_iter().unzip();
    Bag { rows, counts }
}

/// Removes each row with probability `fraction`, and scales the other counts to the same total.
///
/// Drawing replacements instead would add mostly light rows, and so weaken the weights.
pub(super) fn withhold_rows(bag: Bag, fraction: f64, rng: &mut Rng) -> Bag {
    if fraction == 0.0 {
        return bag;
    }
    let sum_counts = |bag: &Bag| bag.counts.iter().map(|&count| u64::from(count)).sum::<u64>();
    let n_draws = sum_counts(&bag);
    let mut bag = retain_rows(bag, |_| rng.next_f64() >= fraction);
    let (kept_draws, mut remainder) = (sum_counts(&bag), 0);
    for count in &mut bag.counts {
        let scaled = u64::from(*count) * n_draws + remainder;
        (*count, remainder) = ((scaled / kept_draws) as u32, scaled % kept_draws);
    }
    bag
}

/// The rows that satisfy `is_kept`, or the whole bag if none does: a tree needs a row.
fn retain_rows(bag: Bag, mut is_kept: impl FnMut(u32) -> bool) -> Bag {
    let pairs = bag.rows.iter().copied().zip(bag.counts.iter().copied());
    let (rows, counts): (Vec<_>, _) = pairs.filter(|&(row, _)| is_kept(row)).unzip();
    if rows.is_empty() { bag } else { Bag { rows, counts } }
}
