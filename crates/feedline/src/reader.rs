//! Getting a member's content, from what was fetched ahead or else from the store.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use feedline_core::{Cancel, Error, ErrorKind, Limit, Result, printable};
use feedline_store::{LocalFile, Object, OpenFiles, Traffic, without_secrets};

use crate::content::{Content, inflate};
use crate::fetch::Fetched;
use crate::index::{Compression, SIDECAR_SUFFIX, header_check};
use crate::reads::Reads;
use crate::record::{Member, Place, Record, TAR_BLOCK};
use crate::shard::{Body, Shard};
use crate::shards::Shards;
use crate::source;

/// A sample that takes no more than this is read in one go, since a call costs more than its bytes.
const SMALL_SAMPLE: u64 = 16 << 10;

/// A buffer that grew past this is freed after its sample, or each thread would keep room for the largest member.
const KEPT_BUFFER: usize = 16 << 20;

/// The limits that reading and decoding a sample need.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    inflated: u64,
    member: u64,
    pub pixels: u64,
}

impl Limits {
    /// From the environment.
    pub fn read() -> Result<Self> {
        Ok(Self {
            inflated: Limit::INFLATED_BYTES.get()?,
            member: Limit::MEMBER_BYTES.get()?,
            pixels: Limit::PIXELS.get()?,
        })
    }
}

/// A sample that has been located.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'s> {
    pub shards: &'s Shards,
    pub number: usize,
    pub shard: &'s Shard,
    pub record: &'s Record,
    pub fetched: Option<&'s Fetched>,
}

impl<'s> Sample<'s> {
    pub fn name_of(&self, member: &Member) -> &'s str {
        &self.shard.names[member.name].text
    }

    /// The members that make up the raw sample.
    pub fn members(&self) -> impl Iterator<Item = &'s Member> + use<'s> {
        let names = &self.shard.names;
        self.record.members.iter().filter(|member| !names[member.name].hidden)
    }

    /// All that it takes in its shard, if that is little.
    fn small_span(&self) -> Option<Range<u64>> {
        let spans = self.record.members.iter().filter_map(Member::span);
        let all = spans.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))?;
        (all.end - all.start <= SMALL_SAMPLE).then_some(all)
    }

    /// `url: key`, for messages.
    pub fn place(&self) -> String {
        format!("{}: {}", self.shard.location, printable(&self.record.key))
    }

    /// The same for one of its members.
    pub fn place_of(&self, member: &Member) -> String {
        match member.place {
            Place::File { path, .. } => {
                let path = self.record.text(path);
                let shown = str::from_utf8(path)
                    .map_or_else(|_| printable(path), |path| printable(&*without_secrets(path)));
                format!("{}: {shown}", self.shard.location)
            }
            _ => format!("{}.{}", self.place(), printable(self.name_of(member))),
        }
    }

    pub fn bad(&self, member: &Member, problem: impl std::fmt::Display) -> Error {
        ErrorKind::Data.at(self.place_of(member), problem)
    }
}

pub(crate) struct MemberReader<'a> {
    files: &'a OpenFiles,
    /// This thread's own way to those, by the address of their dataset's shards and their number, with no lock.
    known: HashMap<(usize, usize), Weak<LocalFile>>,
    cancel: &'a Cancel,
    bytes: Vec<u8>,
    /// What `bytes` holds of the current sample's shard.
    held: Range<u64>,
    /// No member of the current sample has been read from a chunk.
    is_first: bool,
    unpacked: Vec<u8>,
    inflated: Vec<u8>,
    limits: Limits,
    /// Time spent waiting for storage.
    pub waited: Duration,
    /// Reads that had not been fetched ahead.
    pub direct: Reads,
}

impl<'a> MemberReader<'a> {
    pub fn new(files: &'a OpenFiles, cancel: &'a Cancel) -> Result<Self> {
        Ok(Self::with_limits(files, cancel, Limits::read()?))
    }

    pub fn with_limits(files: &'a OpenFiles, cancel: &'a Cancel, limits: Limits) -> Self {
        let (bytes, held, unpacked, inflated, waited, direct) = Default::default();
        Self {
            files,
            known: HashMap::new(),
            cancel,
            bytes,
            held,
            is_first: true,
            unpacked,
            inflated,
            limits,
            waited,
            direct,
        }
    }

    /// To be called between one sample's members and the next one's.
    pub fn next_sample(&mut self) {
        (self.held, self.is_first) = (0..0, true);
        for buffer in [&mut self.bytes, &mut self.unpacked, &mut self.inflated] {
            if buffer.capacity() > KEPT_BUFFER {
                *buffer = Vec::new();
            }
        }
    }

    /// The member as it is stored.
    pub fn read<'r>(&'r mut self, sample: &Sample<'r>, member: &Member) -> Result<Content<'r>> {
        self.content(sample, member, false)
    }

    /// The same, but unpacked if its name ends in `.gz`.
    pub fn read_plain<'r>(&'r mut self, sample: &Sample<'r>, member: &Member) -> Result<Content<'r>> {
        self.content(sample, member, sample.name_of(member).ends_with(".gz"))
    }

    fn content<'r>(&'r mut self, sample: &Sample<'r>, member: &Member, gzipped: bool) -> Result<Content<'r>> {
        let span = match (member.place, &sample.shard.body, member.span()) {
            (Place::Text(text), ..) => return Ok(Content::Bytes(sample.record.text(text))),
            (Place::Row(row), Body::Columns(columns), _) => {
                return columns[member.name]
                    .read(row, &mut self.bytes)
                    .map_err(|problem| sample.bad(member, problem));
            }
            (.., None) => return Ok(Content::Bytes(&[])),
            (.., Some(span)) => span,
        };
        let stored = match sample.fetched.and_then(|fetched| fetched.chunk(sample.number, &span)) {
            Some(chunk) => {
                self.held = 0..0;
                if !chunk.has_ended() {
                    let began = Instant::now();
                    chunk.wait(|offset, out| {
                        let data = sample.shard.data().expect("a local chunk is a range of a shard");
                        let read = sample.shards.store.read(data, offset, out, self.files, self.cancel);
                        read.map(|traffic| self.direct.note(traffic.bytes, traffic))
                    });
                    self.waited += began.elapsed();
                }
                if std::mem::take(&mut self.is_first) {
                    sample.small_span().into_iter().for_each(|all| chunk.touch(all));
                }
                chunk.read(span.clone(), &mut self.bytes)?
            }
            None => {
                if span.start < self.held.start || span.end > self.held.end {
                    self.load(sample, member, span.clone())?;
                }
                &self.bytes[(span.start - self.held.start) as usize..(span.end - self.held.start) as usize]
            }
        };
        let bytes = match (member.place, &sample.shard.body) {
            (Place::Tar { check, .. }, Body::Tar { index_path, .. }) => {
                let (header, content) = stored.split_at(TAR_BLOCK as usize);
                if header_check(header) != check {
                    let problem = format!(
                        "the member at offset {} is not the one that the index lists, so the shard has changed. \
                         Delete {} and any {SIDECAR_SUFFIX} file beside the shard, or run `feedline index` on it",
                        span.start,
                        index_path.display()
                    );
                    return Err(ErrorKind::Storage.at(&sample.shard.location, problem));
                }
                content
            }
            (Place::Zip(zipped), _) => {
                source::unpack(stored, &zipped, member.size, self.limits.inflated, &mut self.unpacked)
                    .map_err(|problem| sample.bad(member, problem))?
            }
            _ => stored,
        };
        if !gzipped {
            return Ok(Content::Bytes(bytes));
        }
        let inflated = Compression::Gzip
            .decoder(bytes)
            .and_then(|stream| inflate(stream, self.limits.inflated, &mut self.inflated));
        inflated.map_err(|error| sample.bad(member, format!("its gzip cannot be read: {error}")))?;
        Ok(Content::Bytes(&self.inflated))
    }

    /// The local file `data` of `sample`'s shard.
    fn open(&mut self, sample: &Sample, data: &Object) -> Result<Arc<LocalFile>> {
        let known = self.known.entry((std::ptr::from_ref(sample.shards).addr(), sample.number)).or_default();
        known.upgrade().map_or_else(|| self.files.get(data).inspect(|file| *known = Arc::downgrade(file)), Ok)
    }

    /// Reads `span` into `bytes`, and with it the rest of a small sample.
    fn load(&mut self, sample: &Sample, member: &Member, mut span: Range<u64>) -> Result<()> {
        let (began, store) = (Instant::now(), &sample.shards.store);
        self.held = 0..0;
        let mut fetched = Traffic::default();
        if let Some(data) = sample.shard.data() {
            span = sample.small_span().unwrap_or(span);
            let file = data.is_local().then(|| self.open(sample, data)).transpose()?;
            let bytes = room(&mut self.bytes, (span.end - span.start) as usize)?;
            fetched = match file {
                Some(file) => self
                    .files
                    .read_open(file, span.start, bytes)
                    .map(|()| Traffic::local(span.end - span.start))?,
                None => store.read(data, span.start, bytes, self.files, self.cancel)?,
            };
        } else if member.size > self.limits.member {
            return Err(sample.bad(
                member,
                format!("its {} bytes are {}", member.size, Limit::MEMBER_BYTES.exceeded(self.limits.member)),
            ));
        } else if let Some(file) = sample.shard.file(sample.record, member) {
            let bytes = room(&mut self.bytes, member.size as usize)?;
            fetched = match file.is_local() {
                // It is read once in an epoch, so it would only push shards out of the open files.
                true => LocalFile::open(&file)?.read(0, bytes).map(|()| Traffic::local(file.size))?,
                false => store.read(&file, 0, bytes, self.files, self.cancel)?,
            };
        }
        self.direct.note(span.end - span.start, fetched);
        (self.held, self.waited) = (span, self.waited + began.elapsed());
        Ok(())
    }
}

/// The first `len` bytes of a reused buffer.
pub(crate) fn room(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        buffer.try_reserve_exact(len - buffer.len()).map_err(|_| {
            ErrorKind::Storage.error(format!("a member of {len} bytes does not fit in memory"))
        })?;
        buffer.resize(len, 0);
    }
    Ok(&mut buffer[..len])
}
