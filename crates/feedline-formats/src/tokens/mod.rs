//! Files of token ids, as Megatron, llm.c, nanoGPT and NumPy write them.

mod documents;
mod file;
mod format;
pub(crate) mod megatron;

pub use file::{LABELS, LABELS_ENDING, TOKENS};
pub(crate) use file::{TokenFile, VOLUME_BITS, check_located, is_token_file, unlocated};
pub(crate) use format::TokensFormat;
pub use format::part_name;
pub use megatron::index_bytes;
