//! Detection of splits that no longer separate their training values after rounding to floats.
//!
//! Export formats use float32 or float64 inputs. The loss is recorded during fitting, because only
//! then are the training values available.

use super::ordered_key::{KeyEncoding, OrderedKey};
use super::ranks::RankedMatrix;

/// The widest float type in which a split fails to separate its training values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PrecisionLoss {
    InFloat32,
    InFloat64,
}

impl KeyEncoding {
    /// Returns the largest float64 that is not above the threshold `key`.
    pub fn decode_threshold(self, key: OrderedKey) -> f64 {
        let nearest = self.decode_key(key);
        match self {
            Self::Integer { origin }
                if key != OrderedKey::MAX
                    && nearest as i128 > origin.saturating_add(key.into()) =>
            {
                nearest.next_down()
            }
            _ => nearest,
        }
    }

    /// Checks whether `threshold` still separates the values `lower` and `upper` after rounding.
    #[inline]
    pub fn detect_precision_loss(
        self,
        lower: OrderedKey,
        threshold: OrderedKey,
        upper: OrderedKey,
    ) -> Option<PrecisionLoss> {
        let (lower, upper) = (self.decode_key(lower), self.decode_key(upper));
        let threshold = self.decode_threshold(threshold);
        let separates = |lower: f64, upper: f64| (lower <= threshold) & (threshold < upper);
        match (separates(lower, upper), separates((lower as f32).into(), (upper as f32).into())) {
            (false, _) => Some(PrecisionLoss::InFloat64),
            (true, false) => Some(PrecisionLoss::InFloat32),
            (true, true) => None,
        }
    }
}

/// For each feature, the adjacent unique values that round to the same float32 (usually none).
#[derive(Default)]
pub struct Float32Collisions(Vec<Vec<(OrderedKey, OrderedKey)>>);

impl Float32Collisions {
    pub fn new(ranked_matrix: &RankedMatrix) -> Self {
        let find_collisions = |(feature, encoding): (usize, &KeyEncoding)| {
            let to_f32 = |key| encoding.decode_key(key) as f32;
            let pairs = ranked_matrix
                .unique_values(feature)
                .high_precision_keys()
                .windows(2)
                .map(|pair| (pair[0], pair[1]));
            pairs.filter(|&(lower, upper)| to_f32(lower) == to_f32(upper)).collect()
        };
        Self(ranked_matrix.key_encodings.iter().enumerate().map(find_collisions).collect())
    }

    /// Returns the colliding pair of `feature` that `threshold` separates, if any.
    #[inline]
    pub fn find_pair_around(
        &self,
        feature: usize,
        threshold: OrderedKey,
    ) -> Option<(OrderedKey, OrderedKey)> {
        let pairs = self.0.get(feature)?;
        let next = pairs.get(pairs.partition_point(|&(_, upper)| upper <= threshold))?;
        (next.0 <= threshold).then_some(*next)
    }
}
