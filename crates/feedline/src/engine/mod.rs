//! Makes batches. A planner thread walks the order and starts fetches; decode threads fill the rows and collate them.

pub(crate) mod collate;
pub(crate) mod decode;
pub(crate) mod fetch;
pub(crate) mod job;
pub(crate) mod plan;
pub(crate) mod preload;
pub(crate) mod queue;
mod random_access;
mod wanted_units;
