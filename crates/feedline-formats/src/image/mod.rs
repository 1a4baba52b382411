//! Image files that are named as sources, each of which is one sample.

mod format;

pub(crate) use format::ImageFormat;
