//! Kernels of AutoForest: out-of-bag loss extrapolation and probability calibration.

mod calibration;
mod loss_extrapolation;

pub use self::calibration::CalibrationSet;
pub use self::loss_extrapolation::{EvaluationSet, extrapolate_oob_losses};
