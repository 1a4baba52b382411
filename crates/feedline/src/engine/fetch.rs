//! Fetches the members of neighbouring samples in few requests.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use feedline_core::metrics::{Counters, Track};
use feedline_core::{Buffer, Cancel, Pool, Result};
use feedline_formats::{Member, Record, ShardSet};
use feedline_store::{LocalFile, Object, Traffic};
use tokio::sync::Semaphore;

use super::wanted_units::wanted_units;
use crate::dataset::Part;
use crate::read::{Chunk, ChunkBytes, ChunkSlabs, Fetched, MemoryBudget, ReadContext, ReadTally, UnitSlot};

/// A gap of up to this many bytes between two wanted members is fetched with them, to save a request.
const LARGEST_GAP: u64 = 256 << 10;
/// The same for a fetcher that must not read pictures along with the small members between them.
const SPARING_GAP: u64 = 4 << 10;
const LARGEST_CHUNK: u64 = 8 << 20;
/// A larger member is not prefetched, but read when it is decoded.
const LARGEST_MEMBER: u64 = 1 << 30;
/// The memory for bytes in flight is divided into this many permits. A request takes one more than its bytes fill.
const PERMITS: u64 = 192;
const SLAB_BYTES: u64 = 16 << 20;

/// A range to fetch.
struct Wanted {
    shard: usize,
    range: Range<u64>,
    /// Set if the range stands for a whole file, rather than for a part of its shard's.
    file: Option<Box<Object>>,
}

/// The ranges that `part`'s fields read of `samples`, but for units: sorted, and joined where they lie close together.
fn wanted_ranges(
    part: &Part,
    samples: impl Iterator<Item = u64>,
    is_sparing: bool,
    cancel: &Cancel,
) -> Result<Vec<Wanted>> {
    let gap = if is_sparing { SPARING_GAP } else { LARGEST_GAP };
    let (mut record, mut wanted) = (Record::default(), Vec::new());
    for sample in samples {
        let shard = part.locate(sample, &mut record, cancel)?;
        let container = &part.shards.list[shard].container;
        let is_spared =
            |member: &Member| member.is_in_unit() || (is_sparing && container.peek(member).is_some());
        let members = part
            .selected(&record, shard)
            .filter(|member| member.size <= LARGEST_MEMBER && !is_spared(member));
        wanted.extend(members.filter_map(|member| {
            Some(Wanted {
                shard,
                range: member.range()?,
                file: container.file(&record, member).map(Box::new),
            })
        }));
    }
    wanted.sort_by_key(|one| (one.shard, one.range.start));
    wanted.dedup_by(|next, last| {
        let is_near =
            next.range.start <= last.range.end + gap && next.range.end <= last.range.start + LARGEST_CHUNK;
        let joins = next.shard == last.shard
            && ((is_near && next.file.is_none()) || next.range.end <= last.range.end);
        if joins {
            last.range.end = last.range.end.max(next.range.end);
        }
        joins
    });
    Ok(wanted)
}

#[derive(Clone)]
pub(crate) struct Fetcher {
    budget: Arc<MemoryBudget>,
    /// The semaphore is fair, so that what was requested first arrives first.
    permits: Arc<Semaphore>,
    counters: Arc<Counters>,
    cancel: Cancel,
    /// Buffers for local chunks.
    pool: Arc<Pool>,
    /// Memory for remote chunks.
    slabs: Arc<ChunkSlabs>,
    is_sparing: bool,
    /// Whether the order reads a unit's rows together, and does not come back to it.
    pub passes_units: bool,
}

impl Fetcher {
    pub fn new(budget: Arc<MemoryBudget>, counters: Arc<Counters>, cancel: Cancel) -> Self {
        Self {
            budget,
            permits: Arc::new(Semaphore::new(PERMITS as usize)),
            counters,
            cancel,
            pool: Pool::new(32),
            slabs: Arc::new(ChunkSlabs::new(SLAB_BYTES)),
            is_sparing: false,
            passes_units: false,
        }
    }

    /// Makes this fetch few bytes rather than make few requests. It leaves out members that the index holds.
    pub fn sparing(self) -> Self {
        Self { is_sparing: true, ..self }
    }

    /// Starts fetching the members that `part`'s fields read of `samples`.
    ///
    /// For local files it only asks the kernel to read ahead, unless `buffers_local` gives them chunks too.
    pub fn start(
        &self,
        part: &Part,
        samples: impl Iterator<Item = u64>,
        context: &ReadContext,
        buffers_local: bool,
    ) -> Result<Fetched> {
        let (samples, mut local_files) = (samples.collect::<Vec<_>>(), Vec::new());
        let (mut fetched, has_others) = self.start_units(part, &samples, context)?;
        let (files, others) = (&context.files, if has_others { &samples[..] } else { &[] });
        for Wanted { shard, range, file } in
            wanted_ranges(part, others.iter().copied(), self.is_sparing, &self.cancel)?
        {
            let len = range.end - range.start;
            match (file, part.shards.list[shard].container.volume(range.start)) {
                (Some(file), _) if file.is_local() => local_files.extend((!self.is_sparing).then_some(file)),
                (Some(file), _) => fetched.chunks.push(self.spawn(&part.shards, shard, range, *file, 0)?),
                (None, Some((object, base))) if !object.is_local() => {
                    let offset = range.start - base;
                    fetched.chunks.push(self.spawn(&part.shards, shard, range, object.clone(), offset)?);
                }
                (None, volume) => {
                    // A file that cannot be opened is reported when it is read.
                    if let Some((Ok(file), base)) = volume.map(|(object, base)| (files.get(object), base)) {
                        file.read_ahead(range.start - base..range.end - base);
                    }
                    // Without room for a chunk, the samples are read one by one.
                    let room =
                        (buffers_local && len <= LARGEST_CHUNK).then(|| self.budget.reserve(len)).flatten();
                    fetched
                        .chunks
                        .extend(room.map(|room| Chunk::local(shard, range, self.pool.clone(), room)));
                }
            }
        }
        if !local_files.is_empty() {
            // Opening may be slow, above all on a network file system, and must not hold the planner up.
            let in_use = Arc::downgrade(&fetched.in_use);
            feedline_store::spawn_blocking(move || {
                for file in local_files.iter().take_while(|_| in_use.strong_count() > 0) {
                    let _ = LocalFile::open(file).inspect(|open| open.read_ahead(0..file.size));
                }
            })?;
        }
        Ok(fetched)
    }

    /// Starts fetching those units of `samples` that nobody holds yet. Also returns whether any member is in no unit.
    fn start_units(&self, part: &Part, samples: &[u64], context: &ReadContext) -> Result<(Fetched, bool)> {
        let (wanted, has_others) = wanted_units(part, samples, &self.cancel)?;
        let (mut slots, mut runs) = (Vec::new(), Vec::<(usize, Range<u64>, Vec<Arc<UnitSlot>>)>::new());
        for (shard, range) in wanted {
            let (slot, is_new) = context.units.slot(&part.shards.list[shard], &range, self.passes_units);
            // A gap may be a column that no field names, so only a slight one is fetched along.
            let joins = |run: &Range<u64>| {
                range.start <= run.end + (range.end - range.start) / 32
                    && range.end <= run.start + LARGEST_CHUNK
            };
            match runs.last_mut() {
                _ if !is_new || range.end - range.start > LARGEST_MEMBER => {}
                Some((last, run, sharing)) if *last == shard && joins(run) => {
                    run.end = run.end.max(range.end);
                    sharing.push(slot.clone());
                }
                _ => runs.push((shard, range, vec![slot.clone()])),
            }
            slots.push(slot);
        }
        for (shard, range, sharing) in runs {
            let object =
                part.shards.list[shard].container.object().expect("a unit is a range of its shard's file");
            if object.is_local() {
                let _ = context.files.get(object).inspect(|file| file.read_ahead(range));
            } else {
                let chunk =
                    Arc::new(self.spawn(&part.shards, shard, range.clone(), object.clone(), range.start)?);
                sharing.iter().for_each(|slot| slot.expect(&chunk));
            }
        }
        Ok((Fetched::of_units(slots), has_others))
    }

    /// Starts fetching a shard's `range`, which lies at `offset` in `object`, on the I/O threads.
    fn spawn(
        &self,
        shards: &Arc<ShardSet>,
        shard: usize,
        range: Range<u64>,
        object: Object,
        offset: u64,
    ) -> Result<Chunk> {
        let (fetcher, shards, len) = (self.clone(), shards.clone(), range.end - range.start);
        let (chunk, promise) = Chunk::remote(shard, range);
        feedline_store::spawn(async move {
            promise.fulfil(fetcher.cancel.guard(fetcher.fetch(&shards, &object, offset, len)).await);
        })?;
        Ok(chunk)
    }

    /// Settles where the bytes will be kept before it asks for any, and then fetches them a part at a time.
    async fn fetch(&self, shards: &ShardSet, object: &Object, offset: u64, len: u64) -> Result<ChunkBytes> {
        let part_len = len.min(self.budget.in_flight / 4);
        let _permits =
            self.permits.acquire_many(1 + (part_len * PERMITS / self.budget.in_flight) as u32).await;
        let (began, starts) = (Instant::now(), (0..len).step_by(part_len.max(1) as usize));
        let mut traffic = Traffic::default();
        let bytes = match self.budget.allocate(&self.slabs, len)? {
            Some(mut memory) => {
                for start in starts {
                    let out = &mut memory.bytes_mut()[start as usize..(start + part_len).min(len) as usize];
                    traffic += shards.store.fetch(object, offset + start, out).await?;
                }
                ChunkBytes::Memory(memory)
            }
            None => {
                let extent = self.budget.spill(len);
                for start in starts {
                    let mut bytes = Buffer::new(part_len.min(len - start) as usize)?;
                    traffic += shards.store.fetch(object, offset + start, &mut bytes).await?;
                    extent.write(start, bytes).await?;
                }
                ChunkBytes::File(extent)
            }
        };
        let mut tally = ReadTally::default();
        tally.count(len, traffic);
        self.counters.trace.record(Track::Fetches, "fetch", [began, Instant::now()], ("bytes", len));
        self.counters.add(|stats| {
            tally.add_to(stats);
            stats.bytes_spilled += if matches!(bytes, ChunkBytes::File(_)) { len } else { 0 };
        });
        Ok(bytes)
    }
}
