//! Fetching neighbouring samples ahead of their turn, in few requests.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use feedline_core::metrics::{Counters, Track};
use feedline_core::{Buffer, Cancel, Error, ErrorKind, Pool, Result};
use feedline_store::{LocalFile, Object, OpenFiles, Traffic};
use tokio::sync::Semaphore;

use crate::dataset::Part;
use crate::reads::Reads;
use crate::record::Record;
use crate::shards::Shards;
use crate::spill::{Held, Holder, Reservation};
use crate::supply::Reply;

/// Bytes between two wanted members are fetched with them, up to this many, to save a request.
const BRIDGED_GAP: u64 = 256 << 10;
const CHUNK_BYTES: u64 = 8 << 20;
/// A larger member is read only when its turn comes.
const LARGEST_FETCH: u64 = 1 << 30;

/// The memory for bytes on their way is cut into this many turns. A request takes one more than its bytes fill.
const TURNS: u64 = 192;

/// A range of a shard, or a remote file, that has been asked for.
pub(crate) struct Chunk {
    shard: usize,
    range: Range<u64>,
    outcome: Arc<OnceLock<Result<Held>>>,
    /// Set for a local range, which the first thread that needs it reads.
    local: Option<(Fetcher, Reservation)>,
}

impl Chunk {
    pub fn has_ended(&self) -> bool {
        self.outcome.get().is_some()
    }

    /// The wait ends when the fetch does, however that ends. `read` fills a local chunk from its offset.
    pub fn wait(&self, read: impl FnOnce(u64, &mut [u8]) -> Result<()>) {
        let Some((fetcher, _)) = &self.local else {
            self.outcome.wait();
            return;
        };
        self.outcome.get_or_init(|| {
            let mut bytes = fetcher.pool.lend((self.range.end - self.range.start) as usize)?;
            read(self.range.start, &mut bytes)?;
            Ok(Held::Memory { bytes, _reservation: None })
        });
    }

    /// A hint that `span` is about to be read, piece by piece.
    pub fn touch(&self, span: Range<u64>) {
        if let (Some(Ok(held)), Some(start)) = (self.outcome.get(), span.start.checked_sub(self.range.start))
        {
            held.touch(start as usize..(span.end - self.range.start) as usize);
        }
    }

    /// It has been waited for.
    pub fn read<'a>(&'a self, span: Range<u64>, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let held = self.outcome.wait().as_ref().map_err(Clone::clone)?;
        held.read((span.start - self.range.start) as usize, (span.end - span.start) as usize, scratch)
    }
}

/// The chunks for some samples, in order. Local shards mostly have none: the page cache holds their bytes.
#[derive(Default)]
pub(crate) struct Fetched {
    chunks: Vec<Chunk>,
    /// For a sample of a sequence.
    item: Option<Reply>,
    /// While this lives, its local files are worth bringing into the page cache.
    wanted: Arc<()>,
}

impl Fetched {
    pub fn of_item(item: Reply) -> Self {
        Self { item: Some(item), ..Self::default() }
    }

    pub fn item(&self) -> Option<&Reply> {
        self.item.as_ref()
    }

    pub fn chunk(&self, shard: usize, span: &Range<u64>) -> Option<&Chunk> {
        let after =
            self.chunks.partition_point(|chunk| (chunk.shard, chunk.range.start) <= (shard, span.start));
        self.chunks[..after].last().filter(|chunk| chunk.shard == shard && chunk.range.end >= span.end)
    }

    pub fn has_arrived(&self) -> bool {
        self.chunks.iter().all(|chunk| matches!(chunk.outcome.get(), Some(Ok(_))))
    }
}

#[derive(Clone)]
pub(crate) struct Fetcher {
    holder: Arc<Holder>,
    /// Fair, so that what was asked for first arrives first.
    turns: Arc<Semaphore>,
    counters: Arc<Counters>,
    cancel: Cancel,
    pool: Arc<Pool>,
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
    pub fn new(holder: Arc<Holder>, counters: Arc<Counters>, cancel: Cancel) -> Self {
        Self {
            holder,
            turns: Arc::new(Semaphore::new(TURNS as usize)),
            counters,
            cancel,
            pool: Pool::new(32),
        }
    }

    /// Starts fetching the members that `part`'s fields need of `samples`. With `gather`, local ones get chunks too.
    pub fn start(
        &self,
        part: &Part,
        samples: impl Iterator<Item = u64>,
        files: &OpenFiles,
        gather: bool,
    ) -> Result<Fetched> {
        let (mut record, mut spans, mut fetched) = (Record::default(), Vec::new(), Fetched::default());
        for sample in samples {
            let number = part.locate(sample, &mut record);
            let shard = &part.shards.list[number];
            // A field that cannot be served is reported when its sample is decoded.
            let members =
                part.fields.iter().flat_map(|field| field.select(&record, shard).unwrap_or_default());
            let members = members.filter(|member| member.size <= LARGEST_FETCH);
            spans.extend(members.filter_map(|member| {
                Some((number, member.span()?, shard.file(&record, member).map(Box::new)))
            }));
        }
        spans.sort_by_key(|(shard, span, _)| (*shard, span.start));
        spans.dedup_by(|(shard, span, file), (last_shard, last, _)| {
            let near = span.start <= last.end + BRIDGED_GAP && span.end <= last.start + CHUNK_BYTES;
            let joins = shard == last_shard && ((near && file.is_none()) || span.end <= last.end);
            if joins {
                last.end = last.end.max(span.end);
            }
            joins
        });

        let mut local = Vec::new();
        for (shard, range, file) in spans {
            let (object, offset) = match (file, part.shards.list[shard].data()) {
                (Some(file), _) if file.is_local() => {
                    local.push(file);
                    continue;
                }
                (Some(file), _) => (*file, 0),
                (None, Some(data)) if !data.is_local() => (data.clone(), range.start),
                (None, data) => {
                    // A fault is left for the read to report.
                    data.and_then(|data| files.get(data).ok()).inspect(|file| file.read_ahead(range.clone()));
                    // With no room to hold it, its samples are read one by one.
                    if gather
                        && range.end - range.start <= CHUNK_BYTES
                        && let Some(reservation) = self.holder.reserve(range.end - range.start)
                    {
                        let local = Some((self.clone(), reservation));
                        fetched.chunks.push(Chunk { shard, range, outcome: Arc::default(), local });
                    }
                    continue;
                }
            };
            let chunk = Chunk { shard, range: range.clone(), outcome: Arc::default(), local: None };
            let (fetcher, shards, promise) =
                (self.clone(), part.shards.clone(), Promise(chunk.outcome.clone()));
            feedline_store::spawn(async move {
                let fetch = fetcher.fetch(&shards, &object, offset, range.end - range.start);
                let outcome = fetcher.cancel.guard(fetch).await;
                promise.0.get_or_init(|| outcome);
            })?;
            fetched.chunks.push(chunk);
        }
        if !local.is_empty() {
            // Opening may be slow, on a network file system above all, and must not hold the planner up.
            let wanted = Arc::downgrade(&fetched.wanted);
            feedline_store::spawn_blocking(move || {
                for file in local.iter().take_while(|_| wanted.strong_count() > 0) {
                    let _ = LocalFile::open(file).inspect(|open| open.read_ahead(0..file.size));
                }
            })?;
        }
        Ok(fetched)
    }

    /// Settles where the bytes will be held before it asks for any, and then fetches them a part at a time.
    async fn fetch(&self, shards: &Shards, object: &Object, offset: u64, len: u64) -> Result<Held> {
        let (transit, mut reads, mut traffic) = (self.holder.transit, Reads::default(), Traffic::default());
        let part_len = len.min(transit / 4);
        let _turns = self.turns.acquire_many(1 + (part_len * TURNS / transit) as u32).await;
        let (began, starts) = (Instant::now(), (0..len).step_by(part_len.max(1) as usize));
        let mut fetch = async |start: u64, out: &mut [u8]| {
            let Traffic { bytes, requests, retries, .. } =
                shards.store.fetch(object, offset + start, out).await?;
            traffic.bytes += bytes;
            traffic.requests += requests;
            traffic.retries += retries;
            Ok::<_, Error>(())
        };
        let held = match self.holder.reserve(len) {
            Some(reservation) => {
                let mut bytes = Buffer::new(len as usize)?;
                for start in starts {
                    fetch(start, &mut bytes[start as usize..(start + part_len).min(len) as usize]).await?;
                }
                Held::Memory { bytes, _reservation: Some(reservation) }
            }
            None => {
                let spilled = self.holder.spill(len);
                for start in starts {
                    let mut bytes = Buffer::new(part_len.min(len - start) as usize)?;
                    fetch(start, &mut bytes).await?;
                    spilled.write(start, bytes).await?;
                }
                Held::File(spilled)
            }
        };
        reads.note(len, traffic);
        self.counters.trace.record(Track::Fetches, "fetch", [began, Instant::now()], ("bytes", len));
        self.counters.add(|stats| {
            reads.add_to(stats);
            stats.bytes_spilled += if matches!(held, Held::File(_)) { len } else { 0 };
        });
        Ok(held)
    }
}
