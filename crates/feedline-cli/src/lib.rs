//! The `feedline` command line. It is a library so that the Python package can ship the same commands.

mod arguments;
mod bench;
mod cache;
mod checkpoints;
mod data;
mod files;
mod inspect;
mod report;
mod run;
#[doc(hidden)]
pub mod terminal;

pub use run::run;
