//! Decodes JPEG files.
//!
//! Ordinary baseline and progressive files go through decoders of our own, because no library that builds
//! with a C compiler alone can skip the blocks outside a crop. Their pixels are exactly libjpeg-turbo's.
//! Every other kind goes to zune-jpeg.

mod baseline;
mod bits;
mod colour;
mod fallback;
mod grid;
mod header;
mod huffman;
mod idct;
mod progressive;
mod reconstruct;

pub(crate) use baseline::BaselineDecoder;
pub use baseline::EntryPoints;
pub(crate) use fallback::decode_with_zune;
pub(crate) use header::Header;
pub(crate) use progressive::{ProgressiveDecoder, Script};
