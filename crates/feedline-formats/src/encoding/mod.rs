//! Text encodings: their names, decoding, and guessing.

mod charset;
mod document;
mod guess;
mod names;

pub use charset::{Charset, DEFAULT_CHARSET};
pub(crate) use document::{decode_document, has_byte_order_mark};
pub(crate) use guess::{guess, mention_guess};
pub(crate) use names::CP437;
pub use names::by_name;
