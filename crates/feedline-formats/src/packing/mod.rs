//! Packs the documents of token files into rows of one length.

mod fitted;
mod rows;
mod stream;

pub use rows::{LENGTHS, PackMode, Packing, pack_rows};
