//! Loads a node's rows into a [`SmallSubtree`], for the criteria that its learner supports.

use super::statistics::SmallSubtree;
use crate::criterion::{ClassificationCriterion, DispersionCriterion, MeanCriterion};
use crate::data::NodeRows;
use crate::simd::vectorized;
use crate::split::{ClassGain, GainFunction, MeanGain};

/// A criterion's support for the small-subtree and sorted-subtree learners. An empty `impl` opts out.
pub trait LoadSmallSubtree {
    /// Returns the gain function, if leaves predict the plain mean of fixed targets.
    #[inline(always)]
    fn get_gain_function(&self) -> Option<GainFunction> {
        None
    }

    /// Loads up to 16 `rows`. Returns `false` if the general search must split them instead.
    #[inline(always)]
    fn load_small_subtree(&self, _rows: &NodeRows, _subtree: &mut SmallSubtree) -> bool {
        false
    }
}

impl<I: ClassGain> LoadSmallSubtree for ClassificationCriterion<'_, I> {
    #[inline(always)]
    fn get_gain_function(&self) -> Option<GainFunction> {
        Some(I::GAIN_FUNCTION)
    }

    fn load_small_subtree(&self, rows: &NodeRows, subtree: &mut SmallSubtree) -> bool {
        vectorized!(self.simd_level, simd => {
            subtree.load_rows(simd, rows, self.weights, None, I::GAIN_FUNCTION)
        })
    }
}

impl<L: MeanGain> LoadSmallSubtree for MeanCriterion<'_, L> {
    #[inline(always)]
    fn get_gain_function(&self) -> Option<GainFunction> {
        // The learners apply no relabeling or learning rate.
        let is_plain_mean = self.relabeler.is_none() && self.loss.compute_shrinkage(1.0) == 1.0;
        self.loss.get_gain_function().filter(|_| is_plain_mean)
    }

    fn load_small_subtree(&self, rows: &NodeRows, subtree: &mut SmallSubtree) -> bool {
        self.get_gain_function().is_some_and(|gain_function| {
            vectorized!(self.simd_level, simd => {
                subtree.load_rows(simd, rows, self.weights, Some(self.targets), gain_function)
            })
        })
    }
}

impl<T> LoadSmallSubtree for DispersionCriterion<'_, T> {}
