//! Order-preserving encoding of feature values as `u64` keys.
//!
//! Fitting and prediction both compare only keys, so they cannot disagree about order. A value that
//! its feature's [`KeyEncoding`] cannot represent is rounded up, which keeps `value <= threshold`
//! exact.

use serde::{Deserialize, Serialize};

pub type OrderedKey = u64;

/// The key of a missing value, which is less than every other key.
pub const MISSING_KEY: OrderedKey = 0;

const SIGN_BIT: u64 = 1 << 63;

/// The mapping from one feature's values to keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyEncoding {
    /// Any float64 value.
    #[serde(rename = "float")]
    Float,
    /// Integers that float64 would round, stored as offsets from `origin`.
    #[serde(rename = "integer")]
    Integer {
        #[serde(rename = "origin")]
        origin: i128,
    },
    /// Unordered category codes in `0..n_categories`. Any other code is treated as missing.
    #[serde(rename = "levels")]
    Categorical {
        #[serde(rename = "count")]
        n_categories: u32,
    },
}

impl KeyEncoding {
    #[inline(always)]
    pub fn encode_value<T: FeatureValue>(self, value: T) -> OrderedKey {
        match self {
            Self::Float => encode_float(value.ceil_to_f64()),
            Self::Integer { origin } => value.ceil_to_i128().map_or(MISSING_KEY, |integer| {
                integer.saturating_sub(origin).clamp(1, OrderedKey::MAX.into()) as OrderedKey
            }),
            Self::Categorical { n_categories } => match value.ceil_to_i128() {
                Some(code) if (0..n_categories.into()).contains(&code) => code as OrderedKey + 1,
                _ => MISSING_KEY,
            },
        }
    }

    /// Returns a key near the midpoint, with `lower <= key < upper`.
    #[inline]
    pub fn compute_midpoint(self, lower: OrderedKey, upper: OrderedKey) -> OrderedKey {
        let midpoint = match self {
            Self::Float => encode_float(decode_float(lower) / 2.0 + decode_float(upper) / 2.0),
            Self::Integer { .. } | Self::Categorical { .. } => lower.midpoint(upper),
        };
        if (lower..upper).contains(&midpoint) { midpoint } else { lower }
    }

    /// Interpolates linearly from `lower` to `upper` by `fraction`, with `lower <= key < upper`.
    #[inline]
    pub fn interpolate_keys(
        self,
        lower: OrderedKey,
        upper: OrderedKey,
        fraction: f64,
    ) -> OrderedKey {
        match self {
            Self::Float => encode_float(interpolate_threshold(
                decode_float(lower),
                decode_float(upper),
                fraction,
            )),
            Self::Categorical { .. } => {
                interpolate_threshold(lower as f64, upper as f64, fraction) as OrderedKey
            }
            Self::Integer { .. } => {
                lower + (((upper - lower) as f64 * fraction) as OrderedKey).min(upper - lower - 1)
            }
        }
    }

    /// Returns the largest key not above `threshold`, which is on the scale of
    /// [`UniqueValues::get_value`](super::ranks::UniqueValues::get_value).
    #[inline(always)]
    pub fn encode_threshold(self, threshold: f64) -> OrderedKey {
        if matches!(self, Self::Float) { encode_float(threshold) } else { threshold as OrderedKey }
    }

    /// Returns the float64 nearest to the value that `key` encodes; infinity for `OrderedKey::MAX`.
    #[inline]
    pub fn decode_key(self, key: OrderedKey) -> f64 {
        match self {
            _ if key == MISSING_KEY => f64::NAN,
            _ if key == OrderedKey::MAX => f64::INFINITY,
            Self::Float => decode_float(key),
            Self::Integer { origin } => origin.saturating_add(key.into()) as f64,
            Self::Categorical { .. } => (key - 1) as f64,
        }
    }
}

/// Interpolates linearly from `lower` to `upper` by `fraction`, with `lower <= result < upper`.
#[inline(always)]
pub fn interpolate_threshold(lower: f64, upper: f64, fraction: f64) -> f64 {
    let threshold = lower * (1.0 - fraction) + upper * fraction;
    if (lower <= threshold) & (threshold < upper) { threshold } else { lower }
}

#[inline(always)]
fn encode_float(value: f64) -> OrderedKey {
    // Adding zero turns -0.0 into 0.0.
    let bits = (value + 0.0).to_bits();
    let key = bits ^ (((bits as i64 >> 63) as u64) | SIGN_BIT);
    if value.is_nan() { MISSING_KEY } else { key }
}

#[inline(always)]
pub fn decode_float(key: OrderedKey) -> f64 {
    f64::from_bits(key ^ (((!key as i64 >> 63) as u64) | SIGN_BIT))
}

/// An element type of the feature matrix.
pub trait FeatureValue: Copy + Send + Sync {
    /// Whether the type has values that float64 cannot represent exactly.
    const EXCEEDS_F64: bool = false;
    fn ceil_to_f64(self) -> f64;
    /// `None` for NaN.
    fn ceil_to_i128(self) -> Option<i128>;
}

macro_rules! impl_float_feature_value {
    ($($type:ty),*) => {$(
        impl FeatureValue for $type {
            #[inline(always)]
            fn ceil_to_f64(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn ceil_to_i128(self) -> Option<i128> {
                (!self.is_nan()).then(|| self.ceil() as i128)
            }
        }
    )*};
}
impl_float_feature_value!(f32, f64);

macro_rules! impl_integer_feature_value {
    ($($type:ty),*) => {$(
        impl FeatureValue for $type {
            const EXCEEDS_F64: bool = <$type>::BITS > f64::MANTISSA_DIGITS;

            #[inline(always)]
            fn ceil_to_f64(self) -> f64 {
                let nearest = self as f64;
                let may_be_rounded = nearest.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64;
                if may_be_rounded && (nearest as i128) < self.into() { nearest.next_up() } else { nearest }
            }

            #[inline(always)]
            fn ceil_to_i128(self) -> Option<i128> {
                Some(self.into())
            }
        }
    )*};
}
impl_integer_feature_value!(u8, i32, i64, u64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn midpoint_separates_values_at_any_magnitude() {
        let (inf, min_subnormal) = (f64::INFINITY, f64::from_bits(1));
        let values = [
            -inf,
            -1e308,
            -min_subnormal,
            0.0,
            min_subnormal,
            1.0,
            1f64.next_up(),
            1.2e308,
            1.6e308,
            inf,
        ];
        for (index, &lower) in values.iter().enumerate() {
            for &upper in &values[index + 1..] {
                let keys = [lower, upper].map(|value| KeyEncoding::Float.encode_value(value));
                let midpoint = KeyEncoding::Float
                    .decode_key(KeyEncoding::Float.compute_midpoint(keys[0], keys[1]));
                assert!(lower <= midpoint && midpoint < upper, "{lower} {midpoint} {upper}");
            }
        }
    }

    #[test]
    fn signed_zeros_share_a_key_and_nan_is_missing() {
        assert_eq!(KeyEncoding::Float.encode_value(-0.0f32), KeyEncoding::Float.encode_value(0u8));
        assert_eq!(KeyEncoding::Float.encode_value(-f64::NAN), MISSING_KEY);
    }

    #[test]
    fn unrepresentable_values_round_up() {
        let large_integer = 1i64 << 60;
        assert!(
            KeyEncoding::Float.encode_value(large_integer + 1)
                > KeyEncoding::Float.encode_value(large_integer as f64)
        );
        let encoding = KeyEncoding::Integer { origin: -1 };
        assert_eq!(encoding.encode_value(2.5), encoding.encode_value(3));
        assert_eq!(encoding.encode_value(f64::NEG_INFINITY), 1);
    }
}
