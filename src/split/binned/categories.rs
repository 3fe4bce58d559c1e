//! The sums of each category over a bag, from which a boosted tree orders its categories.

use super::BinnedWorkspace;
use super::gradients::{RowGradients, TargetMagnitudes};
use super::histogram::{HistogramInput, ensure_bins};
use super::quantizer::{Quantizer, subtract_bins};
use crate::data::{ByteRanks, KeyEncoding, NodeRows, RankedMatrix};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::CategoryOrders;
use crate::split::TreeRanks;

#[derive(Clone, Copy, Default)]
pub struct CategoryStats {
    pub row_count: usize,
    pub weight: f64,
    pub target_sum: f64,
}

impl BinnedWorkspace {
    /// Returns the statistics of each key of each categorical byte feature, over the ascending
    /// `rows`. The list of any other feature is empty.
    pub fn sum_categories(
        &mut self,
        ranked_matrix: &RankedMatrix,
        (gradients, magnitudes): (RowGradients, TargetMagnitudes),
        rows: &[u32],
        executor: &Executor,
    ) -> Result<Vec<Vec<CategoryStats>>> {
        let is_categorical = |&feature: &usize| {
            matches!(ranked_matrix.key_encodings[feature], KeyEncoding::Categorical { .. })
        };
        let features: Vec<usize> =
            (0..ranked_matrix.key_encodings.len()).filter(is_categorical).collect();
        let Some(byte_ranks) = ranked_matrix.byte_ranks.as_ref().filter(|_| !features.is_empty())
        else {
            return Ok(Vec::new());
        };
        let (mut node_rows, no_orders) = (NodeRows::default(), CategoryOrders::default());
        node_rows.reset_to_root(gradients.simd_level, rows, &[], None);
        let input = HistogramInput {
            byte_ranks,
            tree_ranks: &TreeRanks::new(ranked_matrix, &no_orders, None),
            gradients,
            quantizer: Quantizer::new(&gradients, magnitudes, rows.len()),
            rows: &node_rows,
            executor,
        };
        match gradients.weights {
            None => self.sum_features::<1>(input, &features),
            Some(_) => self.sum_features::<2>(input, &features),
        }
    }

    fn sum_features<const WORDS: usize>(
        &mut self,
        input: HistogramInput,
        features: &[usize],
    ) -> Result<Vec<Vec<CategoryStats>>> {
        let (ByteRanks { features: byte_features, bin_count, .. }, quantizer) =
            (input.byte_ranks, input.quantizer);
        let bins = ensure_bins::<WORDS>(&mut self.sampled_words, *bin_count);
        self.builder.build_histogram(input, features.iter().copied(), bins)?;
        let mut stats = vec![Vec::new(); byte_features.len()];
        for &feature in features {
            let Some(byte_feature) = &byte_features[feature] else { continue };
            let mut previous = [0; WORDS];
            stats[feature].extend(bins[byte_feature.bin_range.clone()].iter().map(|&cumulative| {
                let bin = subtract_bins(cumulative, std::mem::replace(&mut previous, cumulative));
                let [gradient, hessian] = quantizer.get_sums(bin);
                CategoryStats {
                    row_count: quantizer.get_count(bin),
                    weight: hessian / quantizer.hessian_factor,
                    target_sum: gradient / quantizer.gradient_factor,
                }
            }));
        }
        Ok(stats)
    }
}
