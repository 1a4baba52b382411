//! Works out each batch's samples ahead of the decode threads, and prefetches their bytes.

mod indexes;
mod planner;
mod prefetch;
mod residency;

pub(crate) use planner::run;
