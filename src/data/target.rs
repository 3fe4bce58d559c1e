//! Training targets, and the kind of output that a model predicts.

use serde::{Deserialize, Serialize};

use super::MAX_CLASSES;
use crate::error::{Result, ensure};

/// The largest absolute target value, chosen so that sums over trees cannot overflow.
const MAX_TARGET: f64 = 1e301;

/// What a leaf predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutputKind {
    #[serde(rename = "value")]
    Value,
    /// One probability per class; the field is the number of classes.
    #[serde(rename = "classes")]
    Classes(usize),
    /// A vector of the given length.
    #[serde(rename = "vector")]
    Vector(usize),
}

impl OutputKind {
    /// The number of values in one row's prediction.
    pub fn width(self) -> usize {
        match self {
            Self::Value => 1,
            Self::Classes(width) | Self::Vector(width) => width,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Values(&'a [f64]),
    /// Row-major, with `width` values per row: either `n_outputs` regression targets, or the
    /// one-hot class indicators of `n_outputs` classification outputs.
    Vectors {
        values: &'a [f64],
        width: usize,
        n_outputs: usize,
    },
    /// Class labels in `0..n_classes`.
    Classes {
        labels: &'a [u32],
        n_classes: usize,
    },
}

impl<'a> Target<'a> {
    pub fn output_kind(&self) -> OutputKind {
        match *self {
            Self::Values(_) => OutputKind::Value,
            Self::Vectors { width, .. } => OutputKind::Vector(width),
            Self::Classes { n_classes, .. } => OutputKind::Classes(n_classes),
        }
    }

    /// For multi-output binary classification, returns the first class's indicator of each output.
    pub fn extract_binary_indicators(&self) -> Option<Vec<f64>> {
        let &Self::Vectors { values, width, n_outputs } = self else { return None };
        let pairs = values.as_chunks::<2>().0;
        let is_one_hot = width == 2 * n_outputs
            && pairs.iter().all(|pair| matches!(pair, [0.0, 1.0] | [1.0, 0.0]));
        is_one_hot.then(|| pairs.iter().map(|pair| pair[0]).collect())
    }

    /// Returns the numeric targets and their number per row; `None` for class labels.
    pub fn numeric_values(&self) -> Option<(&'a [f64], usize)> {
        match *self {
            Self::Values(values) => Some((values, 1)),
            Self::Vectors { values, width, .. } => Some((values, width)),
            Self::Classes { .. } => None,
        }
    }

    pub fn n_rows(&self) -> usize {
        match *self {
            Self::Classes { labels, .. } => labels.len(),
            _ => self.numeric_values().map_or(0, |(values, width)| values.len() / width),
        }
    }

    pub fn validate(&self, n_rows: usize) -> Result<()> {
        let width = self.output_kind().width();
        ensure!(
            width <= MAX_CLASSES,
            "y has {width} classes or outputs; the limit is {MAX_CLASSES}"
        );
        if let Self::Vectors { values, n_outputs, .. } = *self {
            ensure!(
                (1..=width).contains(&n_outputs) && values.len() % width == 0,
                "y has {} values, which do not form rows of width {width} for {n_outputs} outputs",
                values.len()
            );
        }
        if let Self::Classes { labels, .. } = *self {
            ensure!(
                labels.iter().all(|&label| (label as usize) < width),
                "y has a class index outside 0..{width}"
            );
        }
        let values = self.numeric_values().map_or(&[][..], |(values, _)| values);
        let invalid_index = values.iter().position(|y| y.is_nan() || y.abs() > MAX_TARGET);
        ensure!(
            invalid_index.is_none(),
            "y holds NaN, infinity or a value beyond {MAX_TARGET:e} in row {}",
            invalid_index.unwrap_or_default() / width
        );
        ensure!(self.n_rows() == n_rows, "X has {n_rows} rows, but y has {}", self.n_rows());
        Ok(())
    }
}
