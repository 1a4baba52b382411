//! The passes over pixels that transforms share. Each reads a rectangle of one canvas and fills another.

pub(crate) mod border;
pub(crate) mod pointwise;
pub(crate) mod resample;
pub(crate) mod warp;
