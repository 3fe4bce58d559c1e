//! Runtime dispatch of SIMD instructions.
//!
//! Each kernel is written once, generic over [`fearless_simd::Simd`], and compiled for AVX-512,
//! AVX2 and 128-bit vectors (SSE4.2 or NEON). All levels produce identical models.

mod batched;
mod buffer;
mod lanes;
mod math;
mod scalar_math;

use std::sync::LazyLock;

use fearless_simd::Level;
#[cfg(target_arch = "x86_64")]
use fearless_simd::Simd;

pub use self::batched::for_each_batched;
pub use self::buffer::{AlignedBuffer, ensure_len};
pub use self::lanes::{
    LANES, iter_masks_in_range, iter_set_bits, lane_indices, load_vector, mask_first_bits,
    mask_first_lanes, pad_to_lanes,
};
pub use self::math::ln;
pub use self::scalar_math::{compute_exp, compute_ln, convert_to_float, round_to_integer};
use crate::error::{Result, ensure};

/// The valid values of `HORNBEAM_SIMD`.
const LEVEL_NAMES: [&str; 3] = ["avx512", "avx2", "portable"];

/// The value of `HORNBEAM_SIMD` at first use; empty if it is unset.
static REQUESTED_NAME: LazyLock<String> = LazyLock::new(|| {
    std::env::var_os("HORNBEAM_SIMD").unwrap_or_default().to_string_lossy().into_owned()
});

/// An instruction set that this processor supports.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    pub name: &'static str,
    pub(crate) level: Level,
}

impl SimdLevel {
    /// Returns the supported levels, widest first.
    pub fn detect_available() -> Vec<Self> {
        let mut levels = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            let best = Level::new();
            levels
                .extend(best.as_avx512().map(|simd| Self { name: "avx512", level: simd.level() }));
            levels.extend(best.as_avx2().map(|simd| Self { name: "avx2", level: simd.level() }));
            levels.extend(
                best.as_sse4_2().map(|simd| Self { name: "portable", level: simd.level() }),
            );
        }
        #[cfg(not(target_arch = "x86_64"))]
        levels.push(Self { name: "portable", level: Level::baseline() });
        levels
    }

    /// Returns the level that `HORNBEAM_SIMD` names if the processor supports it, or else the widest.
    pub fn selected() -> Self {
        static SELECTED: LazyLock<SimdLevel> = LazyLock::new(|| {
            let levels = SimdLevel::detect_available();
            *levels.iter().find(|level| level.name == *REQUESTED_NAME).unwrap_or(&levels[0])
        });
        *SELECTED
    }

    /// Returns an error if the processor supports no level, or `HORNBEAM_SIMD` has an unknown name.
    pub fn check_environment() -> Result<()> {
        static IS_SUPPORTED: LazyLock<bool> =
            LazyLock::new(|| !SimdLevel::detect_available().is_empty());
        ensure!(
            *IS_SUPPORTED,
            "hornbeam requires a processor with SSE4.2 (x86-64-v2), which this one lacks"
        );
        let name = REQUESTED_NAME.as_str();
        ensure!(
            name.is_empty() || LEVEL_NAMES.contains(&name),
            "HORNBEAM_SIMD must be one of {LEVEL_NAMES:?}, not {name:?}"
        );
        Ok(())
    }
}

/// Evaluates `$kernel` with `$simd` bound to the instruction set of `$simd_level`. Functions that
/// it calls must be `#[inline(always)]` to be compiled for that instruction set.
macro_rules! vectorized {
    ($simd_level:expr, $simd:ident => $kernel:expr) => {{
        use fearless_simd::{Level, Simd};
        match $simd_level.level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512($simd) => $simd.vectorize(#[inline(always)] || $kernel),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2($simd) => $simd.vectorize(#[inline(always)] || $kernel),
            #[cfg(target_arch = "x86_64")]
            level => {
                let $simd = level.as_sse4_2().expect("every detected level has SSE4.2");
                $simd.vectorize(#[inline(always)] || $kernel)
            }
            #[cfg(not(target_arch = "x86_64"))]
            level => fearless_simd::dispatch!(level, $simd => $kernel),
        }
    }};
}
pub(crate) use vectorized;

/// Prefetches the cache line at `address`.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
