//! Reads the stored bytes of a member, from a prefetched chunk or else from the store.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use feedline_core::{Cancel, Limit, Result};
use feedline_formats::{Member, Shard};
use feedline_store::{LocalFile, Object, OpenFiles, Traffic};

use super::chunks::Chunk;
use super::located::Located;
use super::spill::room_in;
use super::tally::ReadTally;

/// A sample up to this size is read in one call, since a call costs more than its bytes.
const SMALL_SAMPLE: u64 = 16 << 10;

/// One thread's reader. It reuses one buffer, so each result must be dropped before the next read.
pub(super) struct RangeReader {
    files: Arc<OpenFiles>,
    /// The open files that this thread has used, by the address of their object. Looking here takes no lock.
    used_files: HashMap<usize, Weak<LocalFile>>,
    cancel: Cancel,
    member_limit: u64,
    pub buffer: Vec<u8>,
    /// The range of the current sample's shard that `buffer` holds.
    buffered: Range<u64>,
    /// Whether the current sample has been read from a chunk yet.
    is_touched: bool,
    /// Time spent waiting for storage.
    pub waited: Duration,
    /// Reads that were not prefetched.
    pub tally: ReadTally,
}

/// The range that covers all of `sample`'s members, if the sample is small.
fn small_range(sample: &Located) -> Option<Range<u64>> {
    let ranges = sample.record.members.iter().filter_map(Member::range);
    let all = ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))?;
    (all.end - all.start <= SMALL_SAMPLE).then_some(all)
}

impl RangeReader {
    pub fn new(files: Arc<OpenFiles>, cancel: Cancel, member_limit: u64) -> Self {
        let (used_files, buffer, buffered, is_touched, waited, tally) = Default::default();
        Self { files, used_files, cancel, member_limit, buffer, buffered, is_touched, waited, tally }
    }

    pub fn end_sample(&mut self) {
        (self.buffered, self.is_touched) = (0..0, false);
    }

    /// The bytes of `range`, which is that of `member`.
    #[inline]
    pub fn read<'r>(
        &'r mut self,
        sample: &Located<'r>,
        member: &Member,
        range: Range<u64>,
    ) -> Result<&'r [u8]> {
        if let Some(chunk) = sample.fetched.and_then(|fetched| fetched.chunk(sample.shard_number, &range)) {
            self.buffered = 0..0;
            if !chunk.has_ended() {
                self.wait_for(chunk, sample);
            }
            if !std::mem::replace(&mut self.is_touched, true) && small_range(sample).is_some() {
                sample.record.members.iter().filter_map(Member::range).for_each(|range| chunk.touch(range));
            }
            return chunk.read(range, &mut self.buffer);
        }
        if range.start < self.buffered.start || range.end > self.buffered.end {
            self.load(sample, member, range.clone())?;
        }
        Ok(&self.buffer
            [(range.start - self.buffered.start) as usize..(range.end - self.buffered.start) as usize])
    }

    /// The bytes of the unit in `range`, from the `chunk` that was fetched for it if there is one.
    pub fn read_unit<'r>(
        &'r mut self,
        sample: &Located,
        chunk: Option<&'r Chunk>,
        range: Range<u64>,
    ) -> Result<&'r [u8]> {
        self.buffered = 0..0;
        if let Some(chunk) =
            chunk.inspect(|chunk| self.wait_for(chunk, sample)).filter(|chunk| !chunk.was_cancelled())
        {
            return chunk.read(range, &mut self.buffer);
        }
        let (began, len) = (Instant::now(), range.end - range.start);
        let object = sample.shard.container.object().expect("a unit is a range of its shard's file");
        let out = room_in(&mut self.buffer, len as usize)?;
        self.tally.count(len, sample.shards.store.read(object, range.start, out, &self.files, &self.cancel)?);
        self.waited += began.elapsed();
        Ok(out)
    }

    fn wait_for(&mut self, chunk: &Chunk, sample: &Located) {
        let began = Instant::now();
        chunk.wait(|offset, out| {
            let object =
                sample.shard.container.object().expect("a local chunk is a range of its shard's file");
            let traffic = sample.shards.store.read(object, offset, out, &self.files, &self.cancel)?;
            self.tally.count(traffic.bytes, traffic);
            Ok(())
        });
        self.waited += began.elapsed();
    }

    /// The bytes of `range` of `shard`, which is a single local file.
    pub fn read_local(&mut self, shard: &Shard, range: Range<u64>) -> Result<&[u8]> {
        let (began, len) = (Instant::now(), range.end - range.start);
        let file = self.open(shard.container.object().expect("the shard is a single file"))?;
        self.buffered = 0..0;
        let out = room_in(&mut self.buffer, len as usize)?;
        self.files.read_open(file, range.start, out)?;
        self.tally.count(len, Traffic::local(len));
        self.waited += began.elapsed();
        Ok(out)
    }

    /// Opens `object`, which is a local file of a shard.
    fn open(&mut self, object: &Object) -> Result<Arc<LocalFile>> {
        let used = self.used_files.entry(std::ptr::from_ref(object).addr()).or_default();
        used.upgrade().map_or_else(|| self.files.get(object).inspect(|file| *used = Arc::downgrade(file)), Ok)
    }

    /// Reads `range` into the buffer, and with it the rest of a small sample.
    fn load(&mut self, sample: &Located, member: &Member, mut range: Range<u64>) -> Result<()> {
        let (began, store, container) = (Instant::now(), &sample.shards.store, &sample.shard.container);
        self.buffered = 0..0;
        let traffic = if let Some((object, base)) = container.volume(range.start) {
            range = small_range(sample).unwrap_or(range);
            let file = object.is_local().then(|| self.open(object)).transpose()?;
            let out = room_in(&mut self.buffer, (range.end - range.start) as usize)?;
            match file {
                Some(file) => self
                    .files
                    .read_open(file, range.start - base, out)
                    .map(|()| Traffic::local(range.end - range.start))?,
                None => store.read(object, range.start - base, out, &self.files, &self.cancel)?,
            }
        } else if member.size > self.member_limit {
            let over = Limit::MEMBER_BYTES.exceeded(self.member_limit);
            return Err(sample.bad(member, format!("its {} bytes are {over}", member.size)));
        } else {
            let file = container.file(sample.record, member).expect("a member with a range is in some file");
            let out = room_in(&mut self.buffer, member.size as usize)?;
            match file.is_local() {
                // This file is read once in an epoch, so keeping it open would only push shards out.
                true => LocalFile::open(&file)?.read(0, out).map(|()| Traffic::local(file.size))?,
                false => store.read(&file, 0, out, &self.files, &self.cancel)?,
            }
        };
        self.tally.count(range.end - range.start, traffic);
        (self.buffered, self.waited) = (range, self.waited + began.elapsed());
        Ok(())
    }
}
