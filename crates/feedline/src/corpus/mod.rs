//! Tokenises a dataset once, into Megatron's files, and packs their documents into rows.

mod cache;
mod files;
mod job;
mod pack;

pub use cache::CorpusWriter;
pub(crate) use job::Tokenizing;
pub use pack::{PackingOptions, TokenizeOptions};
