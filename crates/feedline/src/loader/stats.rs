//! Where the time goes.

use std::sync::Mutex;

use serde::Serialize;

use crate::lock;

/// Totals for one loader in this process.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Batches handed out, and their rows.
    pub batches: u64,
    pub samples: u64,
    pub skipped: u64,
    /// Time that the consumer waited for batches. If it is small, the loader is not the bottleneck.
    pub wait_seconds: f64,
    /// Time that the decode threads, added together, spent decoding and waiting for storage.
    pub decode_seconds: f64,
    pub read_seconds: f64,
    /// Ranges read from storage, and their bytes.
    pub reads: u64,
    pub bytes_read: u64,
    /// Bytes that the cache had, which those two leave out.
    pub bytes_from_cache: u64,
    /// Bytes that went to disk because of the memory limit.
    pub bytes_spilled: u64,
}

/// Reads that have yet to be added to the totals.
#[derive(Default)]
pub(crate) struct Reads {
    count: u64,
    fetched: u64,
    cached: u64,
}

impl Reads {
    /// A read of `len` bytes, for which `fetched` came from the store.
    pub fn note(&mut self, len: u64, fetched: u64) {
        self.count += u64::from(fetched > 0);
        self.fetched += fetched;
        self.cached += len.saturating_sub(fetched);
    }

    pub fn add_to(self, stats: &mut Stats) {
        stats.reads += self.count;
        stats.bytes_read += self.fetched;
        stats.bytes_from_cache += self.cached;
    }
}

#[derive(Default)]
pub(crate) struct Counters(Mutex<Stats>);

impl Counters {
    pub fn add(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut lock(&self.0));
    }

    pub fn get(&self) -> Stats {
        lock(&self.0).clone()
    }
}
