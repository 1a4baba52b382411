//! The data commands, which the command line and the Python package share.

mod files;
mod index;
mod inspect;
mod media_facts;
mod member_kind;
mod pack;
mod preview;
mod samples;
mod save;
mod share;
mod tokenize;
mod verify;

pub use feedline_formats::cache::{Contents as CacheContents, Kind as CacheKind};
pub use files::{Copied, CopyOptions, copy, ls};
pub use index::{Indexed, index};
#[doc(hidden)]
pub use inspect::inspect_with_media;
pub use inspect::{Inspection, MemberFacts, inspect};
#[doc(hidden)]
pub use media_facts::MediaFacts;
pub use pack::{PackOptions, Packed, pack};
pub use preview::{Preview, PreviewOptions, Tile};
pub use save::save;
pub use share::Share;
pub use tokenize::{TokenizeJob, Tokenized, tokenize};
pub use verify::{Fault, Verification, verify};
