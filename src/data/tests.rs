//! Compares the hash-based and sort-based rank transforms with a reference sort.

use ndarray::Array2;

use super::*;
use crate::executor::Executor;
use crate::rng::{Rng, RngStream};

#[test]
fn ranks_match_reference_sort() {
    for seed in 0..40 {
        let mut rng = Rng::new(seed, RngStream::Bag, 0);
        let n_rows = if seed == 0 { 70_000 } else { [1, 2, 50, 95, 97, 3_000][seed as usize % 6] };
        let array = Array2::from_shape_fn((n_rows, 9), |(_, feature)| match feature {
            _ if rng.next_below(20) == 0 && feature % 2 == 0 => f64::NAN,
            0 | 1 => rng.next_below(3) as f64 - 1.0,
            2 | 3 => rng.next_below(700) as f64 / 10.0,
            // With an outlier in the feature, adjacent floats tie in their leading 32 bits.
            4 | 5 if rng.next_below(50) > 0 => {
                f64::from_bits(1f64.to_bits() + rng.next_below(1 << 20) as u64)
            }
            6 => [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY][rng.next_below(4)],
            _ => (rng.next_f64() - 0.5) * 10f64.powi(rng.next_below(600) as i32 - 300),
        });
        let matrix = FeatureMatrix::from_dense(array.view());
        let ranked_matrix = RankedMatrix::new(&matrix, &[None; 9], &Executor::new(2)).unwrap();
        for (feature, values) in array.columns().into_iter().enumerate() {
            let mut unique_values: Vec<f64> =
                values.iter().filter(|value| !value.is_nan()).copied().collect();
            unique_values.sort_by(f64::total_cmp);
            unique_values.dedup();
            let field = ranked_matrix.packed_ranks.fields[feature];
            for (&value, &word) in
                values.iter().zip(&ranked_matrix.packed_ranks.words[field.word_index as usize])
            {
                let rank = field.extract_rank(word);
                assert_eq!(
                    rank as usize,
                    unique_values.partition_point(|&other| other <= value),
                    "seed {seed}"
                );
                assert!(
                    value.is_nan()
                        || ranked_matrix.unique_values(feature).get_key(rank)
                            == KeyEncoding::Float.encode_value(value)
                );
            }
        }
    }
}
