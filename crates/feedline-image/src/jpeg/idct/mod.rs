//! The inverse DCT, with the arithmetic of libjpeg's accurate integer method and so its exact results.
//!
//! Every version wraps and saturates at the same points, so that even damaged files decode alike.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod blocks;
mod constants;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

pub(super) use blocks::{Target, inverse};
pub(super) use constants::{Block, Quantiser};
