//! The row-major numeric targets that regression and multi-output criteria read.

use crate::data::NodeRows;
use crate::model::{LeafEntry, Node};

/// `width` target values per row.
#[derive(Clone, Copy)]
pub struct NumericTargets<'a> {
    pub values: &'a [f64],
    pub width: usize,
    /// Whether leaves store a vector of entries instead of a single value.
    pub has_vector_leaves: bool,
    /// Whether `values` holds only the first class indicator of each binary output. Gini impurity
    /// does not need the complements, so they are added only to the leaves.
    pub omits_complements: bool,
    /// A power of two that targets are divided by, so that their squares do not overflow.
    pub scale: f64,
    /// The weight of each of the `width` impurities in the total.
    pub output_weight: f64,
}

impl NumericTargets<'_> {
    #[inline(always)]
    pub fn get_row(&self, row: i32) -> &[f64] {
        &self.values[row as usize * self.width..][..self.width]
    }

    #[inline]
    pub fn are_constant(&self, rows: &NodeRows) -> bool {
        let (&first, others) = rows.rows().split_first().expect("a node has rows");
        others
            .iter()
            .all(|&row| self.get_row(row).iter().zip(self.get_row(first)).all(|(a, b)| a == b))
    }

    /// Builds the leaf at node `index` that predicts `outputs`, in the unscaled target's units.
    #[inline]
    pub fn build_leaf(
        &self,
        index: u32,
        mut outputs: impl Iterator<Item = f64>,
        entries: &mut Vec<LeafEntry>,
    ) -> Node {
        if self.has_vector_leaves {
            return build_vector_leaf(index, outputs, self.omits_complements, entries);
        }
        Node::new_value_leaf(index, outputs.next().expect("there is one output"))
    }
}

#[inline(always)]
pub fn build_vector_leaf(
    index: u32,
    outputs: impl Iterator<Item = f64>,
    adds_complements: bool,
    entries: &mut Vec<LeafEntry>,
) -> Node {
    match adds_complements {
        true => Node::new_vector_leaf(
            index,
            outputs.flat_map(|probability| [probability, (1.0 - probability).max(0.0)]),
            entries,
        ),
        false => Node::new_vector_leaf(index, outputs, entries),
    }
}
