//! Reads and writes image files. JPEG decoding is in `jpeg/`, and libraries do the other formats.

mod convert;
mod decoder;
pub(crate) mod encode;
mod gif;
mod input;
mod library;
mod libwebp;
mod orientation;
mod png;
mod raw;
mod signature;
mod tiff;
mod unfilter;
mod webp;

pub(crate) use decoder::Decoder;
pub use encode::encode_png;
pub use input::Input;
pub(crate) use input::{Encoded, Settings};
pub(crate) use library::open_with_library;
pub(crate) use signature::format_of;
pub use signature::is_image;
pub(crate) use tiff::has_tiff_palette;
pub(crate) use webp::WebP;
