//! Vectorised kernels, written once and compiled for AVX-512, AVX2, NEON and plain scalars.

mod exponential;
pub mod jacobi;
pub mod lanes;
mod lookahead;
pub mod packed;
mod padded;
mod product;
mod project;
mod substitute;
mod transpose;
pub mod vectors;

use std::sync::OnceLock;

pub use exponential::exponentiate;
pub use lookahead::Lookahead;
pub use padded::{LINE, Padded};
pub use product::{add_product, set_product};
pub use project::project;
use pulp::Arch;
pub use substitute::substitute;
pub use transpose::transpose_into;

/// Every instruction set that this processor has, by name, the best last.
pub fn available() -> Vec<(&'static str, Arch)> {
    let levels = [
        Some(("portable", Arch::Scalar)),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().map(|simd| ("avx2", Arch::V3(simd))),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V4::try_new().map(|simd| ("avx512", Arch::V4(simd))),
        #[cfg(target_arch = "aarch64")]
        pulp::aarch64::Neon::try_new().map(|simd| ("neon", Arch::Neon(simd))),
    ];
    levels.into_iter().flatten().collect()
}

/// The best instruction set, or the lower one that the environment variable `PPA_SIMD` names.
fn chosen() -> (&'static str, Arch) {
    static CHOSEN: OnceLock<(&str, Arch)> = OnceLock::new();
    *CHOSEN.get_or_init(|| {
        let wanted = std::env::var("PPA_SIMD").unwrap_or_default();
        let better = |kept: (&'static str, Arch), next| if kept.0 == wanted { kept } else { next };
        available().into_iter().fold(("portable", Arch::Scalar), better)
    })
}

/// The instruction set in use. `arch().dispatch(kernel)` runs a [`pulp::WithSimd`] with it.
#[inline]
pub fn arch() -> Arch {
    chosen().1
}

pub fn level_name() -> &'static str {
    chosen().0
}

/// Compiles plain loops for the instruction set in use. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<T>(loops: impl FnOnce() -> T) -> T {
    arch().dispatch(loops)
}
