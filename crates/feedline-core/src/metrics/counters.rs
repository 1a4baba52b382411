//! The measurements that a loader's threads add to.

use std::sync::Mutex;

use super::stats::Stats;
use super::trace::Trace;
use crate::parallel::lock;

#[derive(Default)]
pub struct Counters {
    totals: Mutex<Stats>,
    pub trace: Trace,
}

impl Counters {
    pub fn new(records_trace: bool) -> Self {
        Self { totals: Mutex::default(), trace: Trace::new(records_trace) }
    }

    pub fn add(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut lock(&self.totals));
    }

    /// The totals so far, with the bottleneck worked out. `has_spare_cores` says that more threads could run.
    pub fn stats(&self, threads: usize, has_spare_cores: bool) -> Stats {
        lock(&self.totals).clone().with_advice(threads, has_spare_cores)
    }
}
