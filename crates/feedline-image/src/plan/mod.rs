//! Turns a list of transforms into the fewest passes over one picture's pixels.

mod follow;
mod fusion;
mod moves;
mod planner;
mod rows;
mod stage;

pub(crate) use follow::PaddedCrop;
pub use follow::{Geometry, Leader, Relation};
pub(crate) use fusion::{Patch, Plan};
pub(crate) use moves::is_centred_in;
pub use moves::{Boxes, Moves};
pub(crate) use planner::Planner;
pub(crate) use rows::Rows;
pub(crate) use stage::Action;
