//! Gets the content of a sample's members, from prefetched chunks or else straight from the store.

mod callback;
mod chunks;
mod fetched;
mod located;
mod media;
mod members;
mod preloaded;
mod ranges;
mod slabs;
mod spares;
mod spill;
mod tally;
mod units;

pub(crate) use callback::Enqueue;
pub use callback::Request;
pub(crate) use chunks::Chunk;
pub(crate) use fetched::Fetched;
pub(crate) use located::Located;
pub(crate) use members::{MemberReader, ReadContext};
pub(crate) use preloaded::{ENTRY_PREFIX, Preloaded};
pub(crate) use spares::Spares;
pub(crate) use spill::{ChunkBytes, ChunkSlabs, MemoryBudget, Reservation};
pub(crate) use tally::ReadTally;
pub(crate) use units::{UnitCache, UnitSlot};
