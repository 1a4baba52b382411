//! Saves, lists, loads and removes the checkpoints in a run's folder.
//!
//! Each save has a fresh folder. Its plan is written first and its manifest last, and nothing older is removed until
//! then. This needs neither a rename nor a conditional write, which some stores lack.

mod compare;
mod files;
mod foreign;
mod history;
mod layout;
mod lineage;
mod load;
mod remove;
mod save;
mod scan;

pub use self::files::Run;
pub use self::foreign::ForeignCheckpoint;
pub(super) use self::history::History;
pub use self::load::{Loaded, Which};
pub use self::save::Snapshot;
