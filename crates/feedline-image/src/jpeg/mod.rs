//! JPEG.
//!
//! Ordinary baseline files go through a decoder of our own, because no library that builds with a C
//! compiler alone can pass over the blocks outside a crop. Its pixels are exactly libjpeg-turbo's.
//! Every other kind goes to zune-jpeg.

mod baseline;
mod bits;
mod colour;
mod general;
mod header;
mod huffman;
mod idct;

pub(crate) use baseline::Baseline;
pub(crate) use general::decode_general;
pub(crate) use header::Header;

use crate::ImageError;

fn damaged(detail: impl ToString) -> ImageError {
    ImageError::damaged("JPEG", detail)
}
