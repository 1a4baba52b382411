//! Upsamples chroma and converts YCbCr to RGB, with libjpeg's rounding.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod converter;

pub(super) use converter::{ColourConverter, Plane};
