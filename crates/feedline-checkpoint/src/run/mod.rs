//! Saves, lists, loads and removes the checkpoints in a run's folder.
//!
//! Each save has a fresh folder. Its plan is written first and its manifest last, and nothing older is removed until
//! then. This needs neither a rename nor a conditional write, which some stores lack.

mod claim;
mod compare;
mod files;
mod foreign;
mod history;
mod layout;
mod lineage;
mod load;
mod read_pieces;
mod remove;
mod save;
mod save_sharded;
mod scan;
mod write_tensors;

pub(super) use self::claim::Heartbeat;
pub use self::files::Run;
pub use self::foreign::ForeignCheckpoint;
pub(super) use self::history::History;
pub use self::load::{Loaded, Which};
pub use self::read_pieces::Wanted;
pub(super) use self::save::Saved;
pub use self::save::Snapshot;
pub use self::save_sharded::{RankSnapshot, Shard};
