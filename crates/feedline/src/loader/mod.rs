//! The consumer's side of the engine: a rank's options, its position in the epoch, and its iterators.

mod assignment;
mod changes;
mod clock;
mod definition;
mod options;
mod pass;
mod run;
mod schedule;
mod shared;
mod shuffle;
mod sortedness;
mod state;
mod unit_blocks;

pub use definition::Loader;
pub use options::{BatchSize, LoaderOptions, OnError};
pub use pass::{Pass, Poll};
