//! The types that all of feedline's crates share. This crate depends on none of the others.

mod buffer;
mod cancel;
mod column;
mod dtype;
mod error;
mod helpers;
mod json;
pub mod leb128;
mod limits;
pub mod memory;
pub mod metrics;
mod panics;
mod parallel;
pub mod path;
mod process;
pub mod progress;
mod shared_slice;
mod spelling;

pub use buffer::{Buffer, Pool};
pub use cancel::Cancel;
pub use column::{Array, Column, NamedArrays, Ragged, RawSample};
pub use dtype::DType;
pub use error::{DecodeError, Error, ErrorKind, Result, printable};
pub use helpers::Helpers;
pub use json::Json;
pub use limits::Limit;
pub use panics::quietly;
pub use parallel::{IO_THREADS, alongside, each_in_parallel, in_parallel, lock, map_in_parallel};
pub use process::PerProcess;
pub use shared_slice::SharedSlice;
pub use spelling::{option, spell_for_python, spelt};
