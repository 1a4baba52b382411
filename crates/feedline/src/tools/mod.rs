//! The data commands, which the command line and the Python package share.

mod files;
mod index;
mod inspect;
mod member_kind;
mod pack;
mod preview;
mod samples;
mod save;
mod share;
mod tokenize;
mod verify;

pub use files::{Copied, CopyOptions, copy, ls};
pub use index::{Indexed, index};
pub use inspect::{Inspection, MemberFacts, inspect};
pub use pack::{PackOptions, Packed, pack};
pub use preview::{Preview, PreviewOptions, Tile};
pub use save::save;
pub use share::Share;
pub use tokenize::{TokenizeJob, Tokenized, tokenize};
pub use verify::{Fault, Verification, verify};
