//! Pairwise association of features, on the rows where neither is missing.
//!
//! Two ordered features use Spearman's correlation, a categorical and an ordered feature use the
//! correlation ratio of the ranks, and two categorical features use Cramér's V. The last two are
//! bias-corrected, so that a high-cardinality feature such as an ID is associated with nothing.

use crate::data::{KeyEncoding, RankedMatrix};
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::memory::try_allocate;

/// The minimum of `rows - categories`. With fewer degrees of freedom, the categories overfit.
const MIN_DEGREES_OF_FREEDOM: f64 = 20.0;
const LANES: usize = 8;

struct FeatureCodes {
    /// The dense rank of each row; 0 for a missing value.
    codes: Vec<i32>,
    n_codes: usize,
    is_categorical: bool,
    /// The standardized ranks, if the feature is ordered and has no missing values.
    centered_ranks: Option<Vec<f64>>,
}

/// Returns `features × features`. An entry is 0 if the two features have few complete rows, or one
/// is constant on them.
pub fn compute_associations(ranked_matrix: &RankedMatrix, executor: &Executor) -> Result<Vec<f64>> {
    ensure!(
        ranked_matrix.sparse_ranks.is_none(),
        "feature associations require dense X, not a sparse matrix"
    );
    let (n_rows, n_features) = (ranked_matrix.matrix.n_rows(), ranked_matrix.key_encodings.len());
    let rows: Vec<i32> = (0..n_rows as i32).collect();
    let encode_feature = |(feature, key_encoding): (usize, &KeyEncoding)| {
        let (mut codes, field) = (vec![0; n_rows], ranked_matrix.packed_ranks.fields[feature]);
        ranked_matrix.packed_ranks.gather_words(field.word_index, &rows, &mut codes);
        codes.iter_mut().for_each(|code| *code = field.extract_rank(*code));
        let n_codes = codes.iter().max().map_or(0, |&last| last as usize + 1);
        let is_categorical = matches!(key_encoding, KeyEncoding::Categorical { .. });
        let centered_ranks = (!is_categorical && !codes.contains(&0))
            .then(|| compute_centered_ranks(&codes, n_codes));
        FeatureCodes { codes, n_codes, is_categorical, centered_ranks }
    };
    let features: Vec<FeatureCodes> =
        ranked_matrix.key_encodings.iter().enumerate().map(encode_feature).collect();
    let mut associations = try_allocate(n_features, n_features)?;
    executor.add_total_work(n_features * (n_features - 1) / 2);
    let fill_row = |(): &mut (), (index, out): (usize, &mut [f64])| {
        out[index] = 1.0;
        for (out, other) in out.iter_mut().zip(&features[..index]) {
            executor.check_cancelled()?;
            let value = compute_pair_association(&features[index], other);
            *out = if value.is_finite() { value.clamp(-1.0, 1.0) } else { 0.0 };
        }
        executor.add_completed_work(index);
        Ok(())
    };
    let cost = n_rows.saturating_mul(associations.len());
    executor.map_parallel(
        associations.chunks_mut(n_features).enumerate(),
        cost,
        || (),
        fill_row,
    )?;
    for (a, b) in (0..n_features).flat_map(|a| (0..a).map(move |b| (a, b))) {
        associations[b * n_features + a] = associations[a * n_features + b];
    }
    Ok(associations)
}

fn compute_pair_association(a: &FeatureCodes, b: &FeatureCodes) -> f64 {
    if let (Some(a), Some(b)) = (&a.centered_ranks, &b.centered_ranks) {
        return compute_dot_product(a, b);
    }
    let (a, b) = if b.is_categorical { (b, a) } else { (a, b) };
    let pairs = a.codes.iter().zip(&b.codes).filter(|&(&a, &b)| a != 0 && b != 0);
    let (left, right): (Vec<i32>, Vec<i32>) = pairs.unzip();
    match (a.is_categorical, b.is_categorical) {
        _ if (left.len() as f64) < MIN_DEGREES_OF_FREEDOM.min(a.codes.len() as f64 / 2.0) => 0.0,
        (true, true) => compute_cramers_v([&left, &right], [a.n_codes, b.n_codes]),
        (true, false) => {
            compute_correlation_ratio(&left, a.n_codes, &compute_centered_ranks(&right, b.n_codes))
        }
        _ => compute_dot_product(
            &compute_centered_ranks(&left, a.n_codes),
            &compute_centered_ranks(&right, b.n_codes),
        ),
    }
}

fn count_codes(codes: &[i32], n_codes: usize) -> Vec<u32> {
    let mut counts = vec![0; n_codes];
    codes.iter().for_each(|&code| counts[code as usize] += 1);
    counts
}

fn count_unique(counts: &[u32]) -> f64 {
    counts.iter().filter(|&&count| count > 0).count() as f64
}

/// Returns average ranks, standardized to a mean of 0 and a Euclidean norm of 1.
fn compute_centered_ranks(codes: &[i32], n_codes: usize) -> Vec<f64> {
    let (mut offset, mut sum_of_squares) = (-(codes.len() as f64) / 2.0, 0.0);
    let rank = |count: f64| {
        let rank = offset + count / 2.0;
        offset += count;
        sum_of_squares += count * rank * rank;
        rank
    };
    let ranks: Vec<f64> =
        count_codes(codes, n_codes).into_iter().map(f64::from).map(rank).collect();
    let scale = sum_of_squares.sqrt().recip();
    codes.iter().map(|&code| ranks[code as usize] * scale).collect()
}

fn compute_dot_product(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let add = |sums: [f64; LANES], (a, b): (&[f64; LANES], &[f64; LANES])| {
        std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane])
    };
    let sums = a.iter().zip(b).fold([0.0; LANES], add);
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

fn has_too_many_categories(n_rows: f64, n_categories: f64) -> bool {
    n_rows - n_categories < MIN_DEGREES_OF_FREEDOM.min(n_rows / 2.0)
}

fn compute_correlation_ratio(codes: &[i32], n_codes: usize, ranks: &[f64]) -> f64 {
    let (counts, mut sums) = (count_codes(codes, n_codes), vec![0.0; n_codes]);
    codes.iter().zip(ranks).for_each(|(&code, rank)| sums[code as usize] += rank);
    let between: f64 = sums.iter().zip(&counts).map(|(s, &n)| s * s / f64::from(n.max(1))).sum();
    let (n, k) = (codes.len() as f64, count_unique(&counts));
    if has_too_many_categories(n, k) {
        0.0
    } else {
        (1.0 - (1.0 - between) * (n - 1.0) / (n - k)).sqrt()
    }
}

/// Cramér's V with Bergsma's bias correction.
fn compute_cramers_v([a, b]: [&[i32]; 2], n_codes: [usize; 2]) -> f64 {
    let (a_counts, b_counts) = (count_codes(a, n_codes[0]), count_codes(b, n_codes[1]));
    let (n, sizes) = (a.len() as f64, [count_unique(&a_counts), count_unique(&b_counts)]);
    if sizes.iter().any(|&size| size < 2.0 || has_too_many_categories(n, size)) {
        return 0.0;
    }
    // Counting sort by `a`, so that one row of the contingency table suffices.
    let (mut ends, mut total, mut grouped) = (a_counts.clone(), 0, vec![0; b.len()]);
    ends.iter_mut().for_each(|end| total += std::mem::replace(end, total));
    for (&a, &b) in a.iter().zip(b) {
        grouped[ends[a as usize] as usize] = b as usize;
        ends[a as usize] += 1;
    }
    let (mut joint_counts, mut phi_squared) = (vec![0u32; n_codes[1]], -1.0);
    for (&end, &size) in ends.iter().zip(&a_counts) {
        let group = &grouped[(end - size) as usize..end as usize];
        group.iter().for_each(|&b| joint_counts[b] += 1);
        for &b in group {
            let joint_count = f64::from(std::mem::take(&mut joint_counts[b]));
            phi_squared += joint_count * joint_count / (f64::from(size) * f64::from(b_counts[b]));
        }
    }
    let [a_dof, b_dof] = sizes.map(|size| size - 1.0);
    let corrected_dofs = [a_dof, b_dof].map(|dof| dof - dof * dof / (n - 1.0));
    ((phi_squared - a_dof * b_dof / (n - 1.0)) / corrected_dofs[0].min(corrected_dofs[1])).sqrt()
}
