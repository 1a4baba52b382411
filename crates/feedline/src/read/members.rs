//! Reads a member: gets its stored bytes, and has its container turn them into content.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use feedline_core::{Cancel, DecodeError, Error, ErrorKind, Json, Limit, Result, spelt};
use feedline_formats::content::{Content, extract_json, is_no_value};
use feedline_formats::read::{Compression, inflate};
use feedline_formats::{Member, ReadAs, Selector, Shard, ShardSet, Unit};
use feedline_store::OpenFiles;

use super::located::Located;
use super::ranges::RangeReader;
use super::spares::{Spares, copy_into};
use super::tally::ReadTally;
use super::units::{UnitCache, UnitSlot, key_of};

/// A buffer that grew past this is freed after its sample, or each thread would keep room for the largest member.
const LARGEST_KEPT_BUFFER: usize = 16 << 20;

/// What the readers of one task share.
///
/// The limits are read from the environment here, because on a decode thread that could race with Python changing it.
#[derive(Clone)]
pub(crate) struct ReadContext {
    pub files: Arc<OpenFiles>,
    pub units: Arc<UnitCache>,
    pub spares: Arc<Spares>,
    pub max_inflated: u64,
    pub max_member: u64,
    pub max_pixels: u64,
    pub max_samples: u64,
}

impl ReadContext {
    pub fn new() -> Result<Self> {
        Ok(Self {
            files: Arc::default(),
            units: UnitCache::shared(),
            spares: Arc::default(),
            max_inflated: Limit::INFLATED_BYTES.get()?,
            max_member: Limit::MEMBER_BYTES.get()?,
            max_pixels: Limit::PIXELS.get()?,
            max_samples: Limit::SOUND_SAMPLES.get()?,
        })
    }
}

/// One thread's reader of members.
pub(crate) struct MemberReader {
    pub context: ReadContext,
    stored: StoredReader,
    /// The value that a path into JSON led to.
    extracted: Vec<u8>,
    /// This thread's share of the context's spares, and whether those had none when it last asked in this batch.
    spares: Vec<Vec<u8>>,
    lacks_spares: bool,
}

/// The part of a reader that gives a member's whole content.
struct StoredReader {
    ranges: RangeReader,
    units: Arc<UnitCache>,
    max_inflated: u64,
    /// The last unit of each member name that was not prefetched. The next sample is likely to be in it too.
    last_units: Vec<Option<Arc<UnitSlot>>>,
    /// Scratch space for the container.
    unpacked: Vec<u8>,
    gunzipped: Vec<u8>,
}

impl MemberReader {
    pub fn new(context: &ReadContext, cancel: &Cancel) -> Self {
        let ranges = RangeReader::new(context.files.clone(), cancel.clone(), context.max_member);
        let (units, max_inflated) = (context.units.clone(), context.max_inflated);
        let (last_units, unpacked, gunzipped, extracted, spares, lacks_spares) = Default::default();
        let stored = StoredReader { ranges, units, max_inflated, last_units, unpacked, gunzipped };
        Self { context: context.clone(), stored, extracted, spares, lacks_spares }
    }

    /// Must be called between one sample's members and the next one's.
    pub fn end_sample(&mut self) {
        let StoredReader { ranges, unpacked, gunzipped, .. } = &mut self.stored;
        ranges.end_sample();
        for buffer in [&mut ranges.buffer, unpacked, gunzipped] {
            if buffer.capacity() > LARGEST_KEPT_BUFFER {
                *buffer = Vec::new();
            }
        }
    }

    /// Ends a run of rows. Returns the time that they spent waiting for storage, and the reads that they made.
    pub fn end_rows(&mut self) -> (Duration, ReadTally) {
        self.lacks_spares = false;
        self.stored.last_units.clear();
        (std::mem::take(&mut self.stored.ranges.waited), std::mem::take(&mut self.stored.ranges.tally))
    }

    /// The member's content, still compressed if the member itself is a `.gz` file.
    #[inline]
    pub fn read<'r>(&'r mut self, sample: &Located<'r>, member: &Member) -> Result<Content<'r>> {
        self.content(sample, member, false, None, true)
    }

    /// The member's content, decompressed if its name ends in `.gz`.
    #[inline]
    pub fn read_gunzipped<'r>(&'r mut self, sample: &Located<'r>, member: &Member) -> Result<Content<'r>> {
        self.content(sample, member, true, None, true)
    }

    /// What `selector` names of its `member`: all its content, or the JSON at a path into it. It may be null.
    pub fn read_cell<'r>(
        &'r mut self,
        sample: &Located<'r>,
        member: &Member,
        selector: &Selector,
    ) -> Result<Content<'r>> {
        self.content(sample, member, true, selector.path_in(sample.name_of(member)), false)
    }

    /// What a field with `selector` gets of its `member`, which is never null. With `unquote`, a JSON string is its text.
    #[inline]
    pub fn read_selected<'r>(
        &'r mut self,
        sample: &Located<'r>,
        member: &Member,
        selector: &'r Selector,
        unquote: bool,
    ) -> Result<Content<'r>> {
        let path = selector.path_in(sample.name_of(member));
        let is_blank = |bytes: &[u8]| {
            selector.read_as() != ReadAs::Text
                && bytes.len() < 16
                && str::from_utf8(bytes.trim_ascii()).is_ok_and(|text| text.is_empty() || is_no_value(text))
        };
        match (self.content(sample, member, true, path, unquote)?, selector.default(), path) {
            (Content::Null, Some(default), _) => Ok(Content::Bytes(default)),
            (Content::Bytes(bytes), Some(default), _) if is_blank(bytes) => Ok(Content::Bytes(default)),
            (Content::Null, None, Some(path)) => {
                let problem = format!("it has no value at {path:?}. Check the path in the field");
                Err(ErrorKind::MissingField.at(sample.place_of(member), problem))
            }
            (Content::Null, None, None) if !unquote => Ok(Content::Bytes(b"null")),
            (Content::Null, None, None) => Err(no_value(sample, member)),
            (content, ..) => Ok(content),
        }
    }

    /// A cell of a table, as the table's own library would give it.
    pub fn read_value(&mut self, sample: &Located, member: &Member) -> Result<Json> {
        self.stored.value(sample, member).map_err(|error| sample.placed(Some(member), error))
    }

    /// With `unquote` the content is never JSON, but the bytes of that or of its string.
    #[inline]
    fn content<'r>(
        &'r mut self,
        sample: &Located<'r>,
        member: &Member,
        gunzip: bool,
        path: Option<&str>,
        unquote: bool,
    ) -> Result<Content<'r>> {
        let is_gzip = gunzip && sample.name_of(member).ends_with(".gz");
        let content = self
            .stored
            .content(sample, member, is_gzip)
            .map_err(|error| sample.placed(Some(member), error))?;
        let path = match (content, path) {
            (Content::Null, _) | (Content::Bytes(_) | Content::Array(_), None) => return Ok(content),
            (Content::Json([b'"', text @ .., b'"']), None) if unquote && !text.contains(&b'\\') => {
                return Ok(Content::Bytes(text));
            }
            (_, path) => path.unwrap_or_default(),
        };
        let found = content.bytes().and_then(|json| extract_json(json, path, unquote, &mut self.extracted));
        Ok(match found.map_err(|problem| sample.bad(member, problem))? {
            true if unquote => Content::Bytes(&self.extracted),
            true => Content::Json(&self.extracted),
            false => Content::Null,
        })
    }

    /// The member as a file of its own would hold it. An array in memory becomes an npy or a PNG file.
    pub fn read_as_file(&mut self, sample: &Located, member: &Member) -> Result<Vec<u8>> {
        if self.spares.is_empty() && !self.lacks_spares {
            self.context.spares.take(&mut self.spares);
            self.lacks_spares = self.spares.is_empty();
        }
        let spare = self.spares.pop();
        match self.read(sample, member)? {
            Content::Bytes(bytes) => copy_into(spare, bytes),
            Content::Null => return Err(no_value(sample, member)),
            array => array.to_file(sample.name_of(member)),
        }
        .map_err(|problem| sample.bad(member, problem))
    }

    /// Reads `range` of shard number `shard`, which is a single local file, for the sake of several members.
    pub fn read_window<'r>(
        &'r mut self,
        shards: &'r ShardSet,
        shard: usize,
        range: Range<u64>,
    ) -> Result<Window<'r>> {
        let (shard, start) = (&shards.list[shard], range.start);
        let stored = self.stored.ranges.read_local(shard, range)?;
        Ok(Window {
            shard,
            start,
            stored,
            scratch: &mut self.stored.unpacked,
            limit: self.context.max_inflated,
        })
    }
}

fn no_value(sample: &Located, member: &Member) -> Error {
    let problem =
        "it has no value, only None or another mark of a missing one. Fill it in, or leave the sample out";
    sample.bad(
        member,
        format!("{problem}. Int, Float, Text and Array also take {}", spelt("a default", "default=")),
    )
}

impl StoredReader {
    /// The unit in `range` that holds `member`, and scratch space for it.
    #[inline]
    fn unit<'r>(
        &'r mut self,
        sample: &Located<'r>,
        member: &Member,
        range: Range<u64>,
    ) -> Result<(&'r dyn Unit, &'r mut Vec<u8>), DecodeError> {
        let Self { ranges, units, last_units, max_inflated, unpacked, .. } = self;
        let slot =
            sample.fetched.and_then(|fetched| fetched.unit(sample.shard, &range)).unwrap_or_else(|| {
                last_units.resize(last_units.len().max(member.name + 1), None);
                let last = &mut last_units[member.name];
                last.take_if(|slot| slot.key != key_of(sample.shard, &range));
                last.get_or_insert_with(|| units.slot(sample.shard, &range, false).0)
            });
        let container = &sample.shard.container;
        Ok((
            slot.get(units, |chunk| {
                container.unpack(member, ranges.read_unit(sample, chunk, range)?, *max_inflated)
            })?,
            unpacked,
        ))
    }

    fn value(&mut self, sample: &Located, member: &Member) -> Result<Json, DecodeError> {
        match member.range() {
            Some(range) if member.is_in_unit() => self.unit(sample, member, range)?.0.value(member),
            Some(range) => sample.shard.container.value(member, self.ranges.read(sample, member, range)?),
            None => sample.shard.container.value(member, &[]),
        }
    }

    #[inline]
    fn content<'r>(
        &'r mut self,
        sample: &Located<'r>,
        member: &Member,
        is_gzip: bool,
    ) -> Result<Content<'r>, DecodeError> {
        let (container, limit) = (&sample.shard.container, self.max_inflated);
        let Some(range) = member.range() else {
            return match sample.record.inline_content(member) {
                Some(bytes) => Ok(Content::Bytes(bytes)),
                None => container.content(member, &[], &mut self.unpacked, limit),
            };
        };
        if member.is_in_unit() {
            let (unit, scratch) = self.unit(sample, member, range)?;
            return unit.content(member, scratch);
        }
        let content = if let Some(bytes) = sample.preloaded.content(member) {
            Content::Bytes(bytes)
        } else {
            container.content(member, self.ranges.read(sample, member, range)?, &mut self.unpacked, limit)?
        };
        if !is_gzip {
            return Ok(content);
        }
        let stream = Compression::Gzip.decoder(content.bytes()?);
        let inflated = stream.and_then(|stream| inflate(stream, limit, &mut self.gunzipped));
        inflated.map_err(|error| format!("its gzip cannot be read: {error}"))?;
        Ok(Content::Bytes(&self.gunzipped))
    }
}

/// The `stored` bytes of a shard from `start` on.
pub(crate) struct Window<'r> {
    shard: &'r Shard,
    start: u64,
    stored: &'r [u8],
    scratch: &'r mut Vec<u8>,
    limit: u64,
}

impl Window<'_> {
    /// The content of a member that lies in this window, unless it is damaged or is an array.
    pub fn content(&mut self, member: &Member) -> Option<&[u8]> {
        let Range { start, end } = member.range()?;
        let stored = &self.stored[(start - self.start) as usize..(end - self.start) as usize];
        self.shard.container.content(member, stored, self.scratch, self.limit).ok()?.bytes().ok()
    }
}
