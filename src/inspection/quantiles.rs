//! Quantile regression forest: the training targets in a row's leaves estimate its conditional
//! distribution.

use super::leaf_rows::LeafRows;
use super::row_selection::RowSelection;
use crate::data::{KeyEncoding, OrderedKey};
use crate::error::{Result, ensure};
use crate::executor::Executor;

/// The relative rounding error allowed when a cumulative weight is compared with a quantile.
const RELATIVE_TOLERANCE: f64 = 1e-12;

/// Each training row's weight in one row's distribution.
#[derive(Default)]
struct ConditionalDistribution {
    weight_by_row: Vec<f64>,
    rows: Vec<u32>,
    /// Each target, as a key, with its weight.
    weighted_targets: Vec<(OrderedKey, f64)>,
}

/// Returns `rows × quantiles`: the minimum target whose cumulative weight reaches each quantile.
/// Each tree has the same total weight, divided among the rows of its leaf in proportion to
/// `weights`. A row that every tree masks gets NaN.
pub fn predict_quantiles(
    selection: &RowSelection,
    leaf_rows: &LeafRows,
    targets: &[f64],
    weights: &[f64],
    quantiles: &[f64],
    executor: &Executor,
) -> Result<Vec<f64>> {
    ensure!(
        quantiles.iter().all(|q| (0.0..=1.0).contains(q)),
        "quantiles must lie between 0 and 1"
    );
    ensure!(targets.len() == weights.len(), "each training row needs one weight");
    leaf_rows.map_rows(
        selection,
        quantiles.len(),
        executor,
        |scratch: &mut ConditionalDistribution, leaves, out| {
            let ConditionalDistribution { weight_by_row, rows, weighted_targets } = scratch;
            weight_by_row.resize(targets.len(), 0.0);
            for leaf in leaves {
                let is_valid = leaf.iter().all(|&row| (row as usize) < targets.len());
                ensure!(is_valid, "a stored leaf row is out of range");
                let total: f64 = leaf.iter().map(|&row| weights[row as usize]).sum();
                for &row in *leaf {
                    if weight_by_row[row as usize] == 0.0 {
                        rows.push(row);
                    }
                    weight_by_row[row as usize] += weights[row as usize] / total;
                }
            }
            if rows.is_empty() {
                out.fill(f64::NAN);
                return Ok(());
            }
            weighted_targets.clear();
            let take_entry = |row: u32| {
                (
                    KeyEncoding::Float.encode_value(targets[row as usize]),
                    std::mem::take(&mut weight_by_row[row as usize]),
                )
            };
            weighted_targets.extend(rows.drain(..).map(take_entry));
            weighted_targets.sort_unstable_by_key(|entry| entry.0);
            let mut total = 0.0;
            for (_, weight) in weighted_targets.iter_mut() {
                total += *weight;
                *weight = total;
            }
            for (out, quantile) in out.iter_mut().zip(quantiles) {
                let index = weighted_targets.partition_point(|entry| {
                    entry.1 < quantile * total * (1.0 - RELATIVE_TOLERANCE)
                });
                *out = KeyEncoding::Float
                    .decode_key(weighted_targets[index.min(weighted_targets.len() - 1)].0);
            }
            Ok(())
        },
    )
}
