//! Finds a tokenizer's files, and turns text into token ids with it.

mod encoder;
mod tokenizer;

pub use encoder::Encoder;
pub use tokenizer::Tokenizer;
