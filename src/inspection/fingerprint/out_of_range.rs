//! Counts the values of new rows that are outside the training ranges.

use super::{FeatureRange, choose_block_rows};
use crate::data::MISSING_KEY;
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::inspection::row_selection::RowSelection;
use crate::predict::KeyBlock;

/// The number of one feature's values that are outside its [`FeatureRange`], or missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutOfRangeCounts {
    pub below: u64,
    pub above: u64,
    pub missing: u64,
}

pub fn count_out_of_range(
    selection: &RowSelection,
    ranges: &[FeatureRange],
    executor: &Executor,
) -> Result<Vec<OutOfRangeCounts>> {
    ensure!(
        ranges.len() == selection.ensemble.key_encodings().len(),
        "ranges must have one entry per feature"
    );
    let (blocks, cost) =
        (selection.iter_blocks(choose_block_rows(ranges.len())), selection.len() * ranges.len());
    let blocks = executor.map_parallel(blocks, cost, KeyBlock::default, |keys, positions| {
        selection.fill_key_block(keys, positions.len(), |offset| positions.start + offset);
        let mut counts = vec![OutOfRangeCounts::default(); ranges.len()];
        for row in 0..positions.len() {
            for ((count, range), &key) in counts.iter_mut().zip(ranges).zip(&keys.row(row)[1..]) {
                count.missing += u64::from(key == MISSING_KEY);
                count.above += u64::from(key > range.max);
                count.below += u64::from(key != MISSING_KEY && key < range.min && key <= range.max);
            }
        }
        Ok(counts)
    })?;
    let mut counts = vec![OutOfRangeCounts::default(); ranges.len()];
    for block in blocks {
        for (total, block_count) in counts.iter_mut().zip(block) {
            total.below += block_count.below;
            total.above += block_count.above;
            total.missing += block_count.missing;
        }
    }
    Ok(counts)
}
