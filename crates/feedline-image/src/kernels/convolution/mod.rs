//! Resizes 8-bit pictures with AVX2 or AVX-512, one row at a time.
//!
//! The pixels equal those of `fast_image_resize`, which takes every other case: the weights have 16 bits, the
//! vertical pass comes first, and each pass rounds to bytes. The speed comes from the layout. The vertical pass
//! leaves one row in the L1 cache, split into a plane for each channel, and there a single shuffle fetches
//! two taps for a whole vector of outputs.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_variables))]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod kernel;
mod passes;
mod rows;
mod vector;
mod weights;

pub(crate) use kernel::Kernel;
pub(crate) use rows::Convolution;
pub(crate) use weights::Axis;
