//! Fetching neighbouring samples ahead of their turn, in few requests.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use feedline_store::{Cancel, ErrorKind, OpenFiles, Result};
use tokio::sync::Semaphore;

use crate::buffer::Buffer;
use crate::dataset::Part;
use crate::index::Record;
use crate::loader::Counters;
use crate::shards::Shards;
use crate::spill::{Held, Holder};

/// Bytes between two wanted members are fetched with them, up to this many, to save a request.
const BRIDGED_GAP: u64 = 256 << 10;
const CHUNK_BYTES: u64 = 8 << 20;

/// A range of a remote shard that has been asked for.
pub(crate) struct Chunk {
    shard: usize,
    range: Range<u64>,
    outcome: Arc<OnceLock<Result<Held>>>,
}

impl Chunk {
    /// Waits for the chunk. The wait ends when the fetch does, however that ends.
    pub fn read<'a>(&'a self, span: Range<u64>, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let held = self.outcome.wait().as_ref().map_err(Clone::clone)?;
        held.read((span.start - self.range.start) as usize, (span.end - span.start) as usize, scratch)
    }
}

/// The chunks for some samples, in order. Local shards have none: the page cache holds their bytes.
pub(crate) struct Fetched(Vec<Chunk>);

impl Fetched {
    pub fn chunk(&self, shard: usize, span: &Range<u64>) -> Option<&Chunk> {
        let after = self.0.partition_point(|chunk| (chunk.shard, chunk.range.start) <= (shard, span.start));
        self.0[..after].last().filter(|chunk| chunk.shard == shard && chunk.range.end >= span.end)
    }

    pub fn has_arrived(&self) -> bool {
        self.0.iter().all(|chunk| matches!(chunk.outcome.get(), Some(Ok(_))))
    }
}

#[derive(Clone)]
pub(crate) struct Fetcher {
    pub holder: Arc<Holder>,
    /// Fair, so that what was asked for first arrives first.
    pub requests: Arc<Semaphore>,
    pub counters: Arc<Counters>,
    pub cancel: Cancel,
}

/// Makes sure that a chunk's readers are woken, even if its task is dropped or panics.
struct Promise(Arc<OnceLock<Result<Held>>>);

impl Drop for Promise {
    fn drop(&mut self) {
        self.0
            .get_or_init(|| Err(ErrorKind::Internal.error("a fetch ended with no result. Please report it")));
    }
}

impl Fetcher {
    /// Starts fetching the members that `part`'s fields need of `samples`.
    pub fn start(
        &self,
        part: &Part,
        samples: impl Iterator<Item = u64>,
        files: &OpenFiles,
    ) -> Result<Fetched> {
        let (mut record, mut spans) = (Record::default(), Vec::new());
        for sample in samples {
            let shard = part.locate(sample, &mut record);
            let names = &part.shards.list[shard].index.summary.names;
            // A field that cannot be served is reported when its sample is decoded.
            let members =
                part.fields.iter().flat_map(|field| field.select(&record, names).unwrap_or_default());
            spans.extend(members.map(|member| (shard, member.span())));
        }
        spans.sort_by_key(|(shard, span)| (*shard, span.start));
        spans.dedup_by(|(shard, span), (last_shard, last)| {
            let near = span.start <= last.end + BRIDGED_GAP && span.end - last.start <= CHUNK_BYTES;
            let joins = shard == last_shard && (near || span.end <= last.end);
            if joins {
                last.end = last.end.max(span.end);
            }
            joins
        });

        let mut chunks = Vec::new();
        for (shard, range) in spans {
            let object = &part.shards.list[shard].data;
            if object.is_local() {
                files.read_ahead(object, range);
                continue;
            }
            let chunk = Chunk { shard, range: range.clone(), outcome: Arc::default() };
            let (fetcher, shards, promise) =
                (self.clone(), part.shards.clone(), Promise(chunk.outcome.clone()));
            feedline_store::spawn(async move {
                let outcome = fetcher.cancel.guard(fetcher.fetch(&shards, shard, range)).await;
                promise.0.get_or_init(|| outcome);
            })?;
            chunks.push(chunk);
        }
        Ok(Fetched(chunks))
    }

    async fn fetch(&self, shards: &Shards, shard: usize, range: Range<u64>) -> Result<Held> {
        let _turn = self.requests.acquire().await;
        let len = range.end - range.start;
        let mut bytes = Buffer::new(len as usize)?;
        shards.store.fetch(&shards.list[shard].data, range.start, &mut bytes).await?;
        let held = self.holder.hold(bytes)?;
        self.counters.add(|stats| {
            stats.reads += 1;
            stats.bytes_read += len;
            stats.bytes_spilled += if held.is_spilled() { len } else { 0 };
        });
        Ok(held)
    }
}
