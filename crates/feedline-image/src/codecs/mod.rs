//! Reads and writes image files. JPEG decoding is in `jpeg/`, and libraries do the other formats.

mod convert;
mod decoder;
pub(crate) mod encode;
mod input;
mod library;
mod libwebp;
mod orientation;
mod png;
mod raw;
mod tiff;
mod unfilter;
mod webp;

pub(crate) use decoder::Decoder;
pub use encode::encode_png;
pub(crate) use input::Encoded;
pub use input::{Input, is_image, size_of};
pub(crate) use library::open_with_library;
pub(crate) use tiff::has_tiff_palette;
pub(crate) use webp::WebP;
