//! The passes over pixels that transforms share. Each reads a rectangle of one canvas and fills another.

pub(crate) mod blur;
pub(crate) mod border;
pub(crate) mod convolution;
pub(crate) mod enhance;
pub(crate) mod pointwise;
pub(crate) mod resample;
#[cfg(test)]
mod resample_tests;
#[cfg(target_arch = "x86_64")]
pub(crate) mod stream;
pub(crate) mod tone;
pub(crate) mod warp;
