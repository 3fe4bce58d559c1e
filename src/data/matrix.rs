//! The feature matrix: a zero-copy view of dense, columnar or CSR input, read as ordered keys.

use std::ops::Range;

use ndarray::{
    ArrayBase, ArrayView, ArrayView1, ArrayView2, Dimension, Ix1, Ix2, ShapeBuilder, ViewRepr, Zip,
    s,
};

use super::ordered_key::{FeatureValue, KeyEncoding, MISSING_KEY, OrderedKey};
use super::sparse_matrix::CsrMatrix;
use crate::error::{Result, ensure};
use crate::simd::{SimdLevel, vectorized};

/// [`ArrayView`] with its element type spelled out, which keeps it covariant in `'a`.
type CovariantView<'a, T, D> = ArrayBase<ViewRepr<&'a T>, D, T>;

/// A strided view of numbers.
#[derive(Clone, Debug)]
pub enum NumericView<'a, D: Dimension> {
    F32(CovariantView<'a, f32, D>),
    F64(CovariantView<'a, f64, D>),
    U8(CovariantView<'a, u8, D>),
    I32(CovariantView<'a, i32, D>),
    I64(CovariantView<'a, i64, D>),
    U64(CovariantView<'a, u64, D>),
}

/// Evaluates an expression on the typed view in a [`NumericView`].
macro_rules! with_typed_view {
    ($array:expr, $view:ident => $body:expr) => {
        match $array {
            NumericView::F32($view) => $body,
            NumericView::F64($view) => $body,
            NumericView::U8($view) => $body,
            NumericView::I32($view) => $body,
            NumericView::I64($view) => $body,
            NumericView::U64($view) => $body,
        }
    };
}

macro_rules! impl_from_array_view {
    ($($variant:ident: $type:ty),*) => {$(
        impl<'a, D: Dimension> From<ArrayView<'a, $type, D>> for NumericView<'a, D> {
            fn from(view: ArrayView<'a, $type, D>) -> Self {
                Self::$variant(view)
            }
        }
    )*};
}
impl_from_array_view!(F32: f32, F64: f64, U8: u8, I32: i32, I64: i64, U64: u64);

/// One dense feature. A value is missing where it is NaN or `missing_mask` is set.
#[derive(Clone, Debug)]
pub struct DenseFeature<'a> {
    pub values: NumericView<'a, Ix1>,
    pub missing_mask: Option<&'a [bool]>,
}

impl DenseFeature<'_> {
    pub(super) fn len(&self) -> usize {
        with_typed_view!(&self.values, view => view.len())
    }

    /// Writes the key of the `i`-th of `rows` to `out[i * stride]`.
    pub fn write_keys(
        &self,
        encoding: KeyEncoding,
        rows: impl Iterator<Item = usize> + Clone,
        out: &mut [OrderedKey],
        stride: usize,
    ) {
        with_typed_view!(&self.values, view => {
            let outputs = out.iter_mut().step_by(stride).zip(rows.clone());
            // Specialize the common encoding, so that its loop has no branch.
            match encoding {
                KeyEncoding::Float => outputs.for_each(|(key, row)| *key = KeyEncoding::Float.encode_value(view[row])),
                _ => outputs.for_each(|(key, row)| *key = encoding.encode_value(view[row])),
            }
        });
        if let Some(missing_mask) = self.missing_mask {
            for (key, row) in out.iter_mut().step_by(stride).zip(rows) {
                *key = if missing_mask[row] { MISSING_KEY } else { *key };
            }
        }
    }

    #[inline]
    pub fn get_key(&self, encoding: KeyEncoding, row: usize) -> OrderedKey {
        match self.missing_mask {
            Some(missing_mask) if missing_mask[row] => MISSING_KEY,
            _ => with_typed_view!(&self.values, view => encoding.encode_value(view[row])),
        }
    }

    /// Selects a key encoding under which distinct values of this feature have distinct keys.
    pub fn infer_key_encoding(&self) -> KeyEncoding {
        with_typed_view!(&self.values, view => infer_key_encoding(view, self.missing_mask))
    }
}

fn infer_key_encoding<T: FeatureValue>(
    values: &ArrayView1<T>,
    missing_mask: Option<&[bool]>,
) -> KeyEncoding {
    if !T::EXCEEDS_F64 {
        return KeyEncoding::Float;
    }
    let non_missing =
        values.iter().enumerate().filter(|(row, _)| !missing_mask.is_some_and(|mask| mask[*row]));
    let integers = non_missing.filter_map(|(_, value)| value.ceil_to_i128());
    let (min_value, max_value) = integers
        .fold((i128::MAX, i128::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let max_exact_integer = 1i128 << f64::MANTISSA_DIGITS;
    if -max_exact_integer <= min_value && max_value <= max_exact_integer {
        KeyEncoding::Float
    } else {
        KeyEncoding::Integer { origin: min_value - 1 }
    }
}

/// One feature of a [`FeatureMatrix`]. The sparse variant has the matrix and the feature index.
pub enum FeatureView<'a> {
    Dense(DenseFeature<'a>),
    Sparse(&'a CsrMatrix<'a>, usize),
}

impl FeatureView<'_> {
    /// As [`DenseFeature::write_keys`].
    pub fn write_keys(
        &self,
        encoding: KeyEncoding,
        rows: impl Iterator<Item = usize> + Clone,
        out: &mut [OrderedKey],
        stride: usize,
    ) {
        match self {
            Self::Dense(dense) => dense.write_keys(encoding, rows, out, stride),
            Self::Sparse(sparse, feature) => {
                out.iter_mut()
                    .step_by(stride)
                    .zip(rows)
                    .for_each(|(key, row)| *key = sparse.get_key(encoding, row, *feature));
            }
        }
    }

    /// Writes the float64 values of scattered `rows` to `out`, with NaN for a missing value. The
    /// loop is shorter than that of [`Self::write_keys`], so more cache misses overlap.
    pub fn gather_values(&self, rows: &[u32], out: &mut [f64]) {
        let outputs = out.iter_mut().zip(rows.iter().map(|&row| row as usize));
        if let Self::Dense(DenseFeature { values, missing_mask: None }) = self {
            return with_typed_view!(values, view => outputs.for_each(|(out, row)| *out = view[row].ceil_to_f64()));
        }
        for (out, row) in outputs {
            *out = KeyEncoding::Float.decode_key(match self {
                Self::Dense(dense) => dense.get_key(KeyEncoding::Float, row),
                Self::Sparse(sparse, feature) => sparse.get_key(KeyEncoding::Float, row, *feature),
            });
        }
    }

    /// Writes the keys of the range `rows` contiguously to `out`.
    pub fn write_key_range(
        &self,
        encoding: KeyEncoding,
        rows: Range<usize>,
        out: &mut [OrderedKey],
    ) {
        let (Self::Dense(DenseFeature { values, missing_mask: None }), KeyEncoding::Float) =
            (self, encoding)
        else {
            return self.write_keys(encoding, rows, out, 1);
        };
        // Strided loads are scalar, so convert to keys in a second, vectorized pass.
        let out = &mut out[..rows.len()];
        with_typed_view!(values, view => Zip::from(&mut *out).and(view.slice(s![rows])).for_each(|out, value| *out = value.ceil_to_f64().to_bits()));
        vectorized!(SimdLevel::selected(), _simd => for key in out {
            *key = KeyEncoding::Float.encode_value(f64::from_bits(*key));
        });
    }

    pub fn infer_key_encoding(&self) -> KeyEncoding {
        match self {
            Self::Dense(dense) => dense.infer_key_encoding(),
            Self::Sparse(sparse, _) => sparse.infer_key_encoding(),
        }
    }
}

#[derive(Clone, Debug)]
enum MatrixLayout<'a> {
    Dense(NumericView<'a, Ix2>),
    Columns(Vec<DenseFeature<'a>>),
    Sparse(CsrMatrix<'a>),
}

/// An `n_rows` by `n_features` matrix of numeric values and category codes.
#[derive(Clone, Debug)]
pub struct FeatureMatrix<'a> {
    layout: MatrixLayout<'a>,
    n_rows: usize,
    n_features: usize,
}

impl<'a> FeatureMatrix<'a> {
    pub fn from_dense(matrix: impl Into<NumericView<'a, Ix2>>) -> Self {
        let matrix = matrix.into();
        let (n_rows, n_features) = with_typed_view!(&matrix, view => view.dim());
        Self { layout: MatrixLayout::Dense(matrix), n_rows, n_features }
    }

    pub fn from_columns(columns: Vec<DenseFeature<'a>>, n_rows: usize) -> Result<Self> {
        for (index, column) in columns.iter().enumerate() {
            let has_expected_length = column.len() == n_rows
                && column.missing_mask.is_none_or(|mask| mask.len() == n_rows);
            ensure!(has_expected_length, "column {index} does not have {n_rows} rows");
        }
        Ok(Self { n_rows, n_features: columns.len(), layout: MatrixLayout::Columns(columns) })
    }

    /// Wraps a CSR matrix. `indices` must be strictly ascending within each row.
    pub fn from_csr(
        indptr: &'a [i64],
        indices: &'a [i32],
        values: NumericView<'a, Ix1>,
        n_features: usize,
    ) -> Result<Self> {
        let sparse = CsrMatrix::new(
            indptr,
            indices,
            DenseFeature { values, missing_mask: None },
            n_features,
        )?;
        Ok(Self { layout: MatrixLayout::Sparse(sparse), n_rows: indptr.len() - 1, n_features })
    }

    /// Wraps a table with text: token indicators in CSR format, and the other features by index.
    pub fn from_tokens(
        indptr: &'a [i64],
        indices: &'a [i32],
        dense_features: Vec<(usize, DenseFeature<'a>)>,
        n_features: usize,
    ) -> Result<Self> {
        let ones = ArrayView1::from_shape((indices.len(),).strides((0,)), &[1u8])
            .expect("a read-only view may have stride 0");
        let values = DenseFeature { values: ones.into(), missing_mask: None };
        let sparse = CsrMatrix::new(indptr, indices, values, n_features)?
            .with_dense_features(dense_features, n_features)?;
        Ok(Self { layout: MatrixLayout::Sparse(sparse), n_rows: indptr.len() - 1, n_features })
    }

    pub fn as_csr(&self) -> Option<&CsrMatrix<'a>> {
        if let MatrixLayout::Sparse(sparse) = &self.layout { Some(sparse) } else { None }
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// Returns an error unless the matrix has `expected` features.
    pub fn check_feature_count(&self, expected: usize) -> Result<()> {
        let actual = self.n_features;
        ensure!(
            actual == expected,
            "X has {actual} columns, but the model was fitted on {expected}"
        );
        Ok(())
    }

    pub fn get_feature(&self, index: usize) -> FeatureView<'_> {
        FeatureView::Dense(match &self.layout {
            MatrixLayout::Sparse(sparse) => match sparse.get_dense_feature(index) {
                Some(dense) => dense.clone(),
                None => return FeatureView::Sparse(sparse, index),
            },
            MatrixLayout::Dense(matrix) => DenseFeature {
                values: with_typed_view!(matrix, view => view.column(index).into()),
                missing_mask: None,
            },
            MatrixLayout::Columns(columns) => {
                let DenseFeature { values, missing_mask } = &columns[index];
                DenseFeature {
                    values: with_typed_view!(values, view => view.view().into()),
                    missing_mask: *missing_mask,
                }
            }
        })
    }

    #[inline]
    pub fn get_key(&self, encoding: KeyEncoding, row: usize, feature: usize) -> OrderedKey {
        match &self.layout {
            MatrixLayout::Dense(matrix) => {
                with_typed_view!(matrix, view => encoding.encode_value(view[[row, feature]]))
            }
            MatrixLayout::Columns(columns) => columns[feature].get_key(encoding, row),
            MatrixLayout::Sparse(sparse) => sparse.get_key(encoding, row, feature),
        }
    }

    /// Writes the keys of `rows` to `out` in row-major order, with `stride` keys per row.
    #[inline(always)]
    pub fn write_row_keys(
        &self,
        key_encodings: &[KeyEncoding],
        rows: impl Iterator<Item = usize> + Clone,
        out: &mut [OrderedKey],
        stride: usize,
    ) {
        if let MatrixLayout::Dense(matrix) = &self.layout
            && with_typed_view!(matrix, view => view.is_standard_layout())
            && key_encodings.iter().all(|&encoding| encoding == KeyEncoding::Float)
        {
            return with_typed_view!(matrix, view => write_float_rows(view, rows, out, stride));
        }
        if let MatrixLayout::Sparse(sparse) = &self.layout {
            let zero_keys: Vec<OrderedKey> =
                key_encodings.iter().map(|encoding| encoding.encode_value(0u8)).collect();
            for (keys, row) in out.chunks_mut(stride).zip(rows) {
                keys[..zero_keys.len()].copy_from_slice(&zero_keys);
                sparse.iter_row(key_encodings, row).for_each(|(feature, key)| keys[feature] = key);
            }
            return;
        }
        for (index, &encoding) in key_encodings.iter().enumerate() {
            self.get_feature(index).write_keys(encoding, rows.clone(), &mut out[index..], stride);
        }
    }
}

#[inline(always)]
fn write_float_rows<T: FeatureValue>(
    matrix: &ArrayView2<T>,
    rows: impl Iterator<Item = usize>,
    out: &mut [OrderedKey],
    stride: usize,
) {
    let (values, width) = (matrix.as_slice().expect("the layout was checked"), matrix.ncols());
    for (keys, row) in out.chunks_mut(stride).zip(rows) {
        for (key, &value) in keys.iter_mut().zip(&values[row * width..][..width]) {
            *key = KeyEncoding::Float.encode_value(value);
        }
    }
}
