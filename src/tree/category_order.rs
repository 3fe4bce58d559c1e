//! Per-tree orders of categorical features, computed from the tree's bag before it is grown.
//!
//! Ordering by the mean target finds the best subsets but overfits rare categories; an order that
//! ignores the target does neither. Each tree therefore samples one order per feature: by target
//! with probability 1/2, by frequency with 1/4, and by category code with 1/4.

use super::partial_tree::reserve_tree_memory;
use crate::criterion::RowWeights;
use crate::data::{KeyEncoding, RankedMatrix, Target};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::CategoryOrders;
use crate::rng::Rng;
use crate::sampling::Bag;
use crate::split::CategoryStats;

/// In an order by target, categories with fewer rows than a randomly chosen one of these thresholds
/// are pooled.
const RARE_CATEGORY_THRESHOLDS: [usize; 5] = [5, 10, 20, 40, 80];
/// A large bag is subsampled to about this many rows per category.
const ROWS_PER_CATEGORY: usize = 256;
const MIN_SAMPLE_ROWS: usize = 8192;
/// The number of rows read between two checks of whether every category has occurred.
const ROWS_PER_CHECK: usize = 512;

/// `known_stats` has the statistics of the categories of some features, and is empty for others.
pub fn sample_category_orders(
    ranked_matrix: &RankedMatrix,
    target: Target,
    bag: &Bag,
    weights: RowWeights,
    known_stats: &[Vec<CategoryStats>],
    rng: &mut Rng,
    executor: &Executor,
) -> Result<CategoryOrders> {
    let mut tables = Vec::new();
    // Classes and outputs are projected onto a random vector, so that trees separate different
    // ones.
    let has_categories = ranked_matrix
        .key_encodings
        .iter()
        .any(|encoding| matches!(encoding, KeyEncoding::Categorical { .. }));
    let projection: Vec<f64> = (0..if has_categories { target.output_kind().width() } else { 0 })
        .map(|_| rng.next_f64())
        .collect();
    for (feature, encoding) in ranked_matrix.key_encodings.iter().enumerate() {
        let &KeyEncoding::Categorical { n_categories } = encoding else { continue };
        executor.check_cancelled()?;
        let _reservation =
            reserve_tree_memory(n_categories as usize * 2 * size_of::<CategoryStats>())?;
        let field = ranked_matrix.packed_ranks.fields[feature];
        let words = ranked_matrix
            .packed_ranks
            .words
            .get(field.word_index as usize)
            .map_or(&[][..], Vec::as_slice);
        let key = |row: u32| field.extract_rank(words[row as usize]) as usize;
        let known_stats = known_stats.get(feature).filter(|stats| !stats.is_empty());
        let mut category_ranks = match known_stats {
            Some(stats) => (0..)
                .zip(stats)
                .map(|(key, stats)| if stats.row_count > 0 { key } else { 0 })
                .collect(),
            None => build_identity_order(&bag.rows, n_categories as usize, key),
        };
        let (order_kind, min_category_rows) = (
            rng.next_below(4),
            RARE_CATEGORY_THRESHOLDS[rng.next_below(RARE_CATEGORY_THRESHOLDS.len())],
        );
        if n_categories > 2 && order_kind > 0 {
            let row_step = (bag.rows.len()
                / MIN_SAMPLE_ROWS.max(ROWS_PER_CATEGORY * n_categories as usize))
            .max(1);
            let first_position = rng.next_below(row_step);
            let category_stats = known_stats.cloned().unwrap_or_else(|| {
                let mut category_stats = vec![CategoryStats::default(); category_ranks.len()];
                for (&row, &count) in
                    bag.rows.iter().zip(&bag.counts).skip(first_position).step_by(row_step)
                {
                    let (stats, weight) =
                        (&mut category_stats[key(row)], weights.get_weight(row as usize, count));
                    stats.row_count += 1;
                    stats.weight += weight;
                    stats.target_sum += weight * project_target(target, row as usize, &projection);
                }
                category_stats
            });
            let mut present_keys: Vec<usize> =
                (1..category_ranks.len()).filter(|&key| category_ranks[key] != 0).collect();
            match order_kind {
                1 => present_keys.sort_by_key(|&key| category_stats[key].row_count),
                _ => sort_by_target(&mut present_keys, &category_stats, min_category_rows),
            }
            present_keys.iter().zip(1..).for_each(|(&key, rank)| category_ranks[key] = rank);
        }
        tables.push((feature, category_ranks));
    }
    CategoryOrders::new(
        &ranked_matrix.key_encodings,
        tables.iter().map(|(feature, category_ranks)| (*feature, &category_ranks[..])),
    )
}

/// Returns a table that maps each key that occurs in `rows` to itself, and other keys to 0.
fn build_identity_order(rows: &[u32], n_categories: usize, key: impl Fn(u32) -> usize) -> Vec<u32> {
    let mut category_ranks = vec![0; n_categories + 1];
    for rows in rows.chunks(ROWS_PER_CHECK.max(n_categories)) {
        rows.iter().map(|&row| key(row)).for_each(|key| category_ranks[key] = key as u32);
        if !category_ranks[1..].contains(&0) {
            break;
        }
    }
    category_ranks
}

#[inline]
fn project_target(target: Target, row: usize, projection: &[f64]) -> f64 {
    match target {
        Target::Values(values) => values[row],
        Target::Vectors { values, width, .. } => values[row * width..]
            .iter()
            .zip(projection)
            .map(|(value, coefficient)| value * coefficient)
            .sum(),
        Target::Classes { labels, .. } => projection[labels[row] as usize],
    }
}

/// Sorts `keys` by mean target. The sort is stable, so pooled categories keep their relative order.
fn sort_by_target(keys: &mut [usize], category_stats: &[CategoryStats], min_category_rows: usize) {
    let is_rare = |stats: &CategoryStats| stats.row_count < min_category_rows;
    let compute_mean = |is_included: &dyn Fn(&CategoryStats) -> bool| {
        let included = category_stats[1..].iter().filter(|stats| is_included(stats));
        let (weight, sum) = included.fold((0.0, 0.0), |(weight, sum), stats| {
            (weight + stats.weight, sum + stats.target_sum)
        });
        (weight > 0.0).then(|| sum / weight)
    };
    let pooled_mean = compute_mean(&is_rare).or_else(|| compute_mean(&|_| true)).unwrap_or(0.0);
    let means: Vec<f64> = category_stats
        .iter()
        .map(|stats| if is_rare(stats) { pooled_mean } else { stats.target_sum / stats.weight })
        .collect();
    keys.sort_by(|&a, &b| means[a].total_cmp(&means[b]));
}
