//! Measurements of a loader: totals with advice on the bottleneck, and an optional timeline.

mod counters;
mod stats;
mod trace;

pub use counters::Counters;
pub use stats::{Bottleneck, Stats};
pub use trace::Track;
