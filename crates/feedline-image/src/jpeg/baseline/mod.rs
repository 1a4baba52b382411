//! Decodes a region of a baseline JPEG.
//!
//! Each Huffman look-up has to wait for the one before, which leaves most of a processor idle. So four `lanes` read
//! different parts of the scan in one loop, each starting at an entry point: a place where the bit, the unit and the
//! DC predictors are known. Restart markers give those, and in a file without them a quick `survey` finds them.
//! What it finds can be `learnt` for the next time.

mod cursor;
mod cut;
mod decoder;
mod lanes;
mod learnt;
mod steps;
mod survey;
mod tables;

pub(crate) use decoder::BaselineDecoder;
pub use learnt::EntryPoints;
