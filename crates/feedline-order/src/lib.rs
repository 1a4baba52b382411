//! Decides which sample goes in each row of each batch, and holds the seeds, splits and saved state.
//!
//! Everything here is a pure function of integers. Saved states depend on every constant in this
//! crate, so a change that alters any result needs a new [`STATE_VERSION`] beside the old behaviour.
//!
//! # Terms
//!
//! - **Slot**: one row of the global batch. A rank owns a range of slots.
//! - **Quota**: the number of samples that a source supplies to one epoch.
//! - **Item**: an index into a source's quota. Outside a mix, it is simply the sample's index.
//! - **Block**: a range of neighbouring items, which is cheap to read at once.
//! - **Line**: all of a source's blocks, laid end to end in shuffled order.
//! - **Lane**: the part of the line that one slot reads during the epoch.
//! - **Strand**: a contiguous part of a lane. A lane's strands take turns to supply its samples.
//! - **Window**: the number of strands in a lane, and so of blocks that it has open at once.
//! - **Piece**: the part of a block that lies in one strand. One rank fetches it, with one request.
//! - **Stretch**: a quarter or so of a piece, within which the items are shuffled.
#![forbid(unsafe_code)]

mod blocks;
mod cursor;
mod fit;
mod hash;
mod interleave;
mod lengths;
mod line;
mod order;
mod permutation;
mod piece;
mod resample;
mod rest;
mod schedule;
mod seed_sequence;
mod split;
mod state;
mod stopped;
mod strand;
mod unit_line;

pub use blocks::{Blocks, Extent, Sorted};
pub use cursor::{Cursor, PassId, Position};
pub use fit::Fitter;
pub use hash::{Rng, hash, hash_next};
pub use lengths::bucket_ends;
pub use order::{Draw, LastBatch, Order, Row, Source, Streams};
pub use permutation::Permutation;
pub use piece::Piece;
pub use resample::Resampling;
pub use schedule::Schedule;
pub use seed_sequence::pcg64_seed;
pub use split::{apportion, deal, deal_stratified, dealt_at};
pub use state::{BUCKET_STATE_VERSION, CHANGED_STATE_VERSION, Leg, STATE_VERSION, State, UNIT_STATE_VERSION};
pub use stopped::Stopped;
pub use unit_line::UnitBlocks;
