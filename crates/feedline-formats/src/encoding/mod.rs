//! Text encodings: their names, decoding, and guessing.

mod charset;
mod guess;
mod names;

pub use charset::{Charset, DEFAULT_CHARSET};
pub(crate) use guess::{guess, mention_guess};
pub(crate) use names::CP437;
pub use names::by_name;
