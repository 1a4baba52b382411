//! The `pack` command, which rewrites any source as shuffled tar shards.
//!
//! The index alone decides which samples go into which shard, before anything is read. So ranks need not communicate,
//! an interrupted pack resumes where it stopped, and the bytes depend on neither.

mod job;
mod resume;
mod run;

pub use self::job::PackOptions;
pub use self::run::{Packed, pack};
