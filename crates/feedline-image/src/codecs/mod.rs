//! Reads and writes image files. JPEG decoding is in `jpeg/`, and libraries do the other formats.

mod convert;
mod decoder;
pub(crate) mod encode;
mod input;
mod orientation;
mod raw;
mod tiff;

pub(crate) use decoder::Decoder;
pub use encode::encode_png;
pub(crate) use input::{Encoded, open_with_library};
pub use input::{Input, is_image, size_of};
pub(crate) use tiff::has_tiff_palette;
