//! The protocol of the Hugging Face Hub: single attempts at its requests, and what is kept of the answers.
//!
//! The Hub counts API calls and `resolve` requests, so listings and signed URLs are asked for once.

mod client;
mod refusal;
mod tree;

pub(crate) use self::client::Hub;
pub(super) use self::refusal::READ_ONLY;
pub(super) use self::tree::{Node, Tree, next_page};
