//! Counts one thread's reads, so that the shared totals are locked only once for each batch.

use feedline_core::metrics::Stats;
use feedline_store::Traffic;

#[derive(Default)]
pub(crate) struct ReadTally {
    reads: u64,
    cache_hits: u64,
    bytes_from_cache: u64,
    traffic: Traffic,
}

impl ReadTally {
    /// Counts a read of `len` bytes. Those that `traffic` does not account for came from the cache.
    pub fn count(&mut self, len: u64, traffic: Traffic) {
        self.reads += u64::from(traffic.bytes > 0);
        self.cache_hits += u64::from(traffic.bytes == 0 && len > 0);
        self.bytes_from_cache += len.saturating_sub(traffic.bytes);
        self.traffic += traffic;
    }

    pub fn add_to(self, stats: &mut Stats) {
        stats.reads += self.reads;
        stats.cache_hits += self.cache_hits;
        stats.bytes_from_cache += self.bytes_from_cache;
        stats.bytes_read += self.traffic.bytes;
        stats.requests += self.traffic.requests;
        stats.retries += self.traffic.retries;
    }
}
