//! Counts reads.

use feedline_core::metrics::Stats;
use feedline_store::Traffic;

/// Reads that have yet to be added to the totals.
#[derive(Default)]
pub(crate) struct Reads {
    count: u64,
    hits: u64,
    cached: u64,
    traffic: Traffic,
}

impl Reads {
    /// A read of `len` bytes.
    pub fn note(&mut self, len: u64, traffic: Traffic) {
        self.count += u64::from(traffic.bytes > 0);
        self.hits += u64::from(traffic.bytes == 0 && len > 0);
        self.cached += len.saturating_sub(traffic.bytes);
        self.traffic.bytes += traffic.bytes;
        self.traffic.requests += traffic.requests;
        self.traffic.retries += traffic.retries;
    }

    pub fn add_to(self, stats: &mut Stats) {
        stats.reads += self.count;
        stats.cache_hits += self.hits;
        stats.bytes_from_cache += self.cached;
        stats.bytes_read += self.traffic.bytes;
        stats.requests += self.traffic.requests;
        stats.retries += self.traffic.retries;
    }
}
