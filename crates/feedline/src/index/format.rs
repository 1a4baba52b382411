//! The index of one shard, as bytes. `docs/formats.md` gives the layout.

use std::ops::{Deref, Range};

use feedline_store::Object;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) const TAR_BLOCK: u64 = 512;
pub(super) const VERSION: u32 = 1;
const MAGIC: &[u8; 8] = b"FEEDLIDX";
/// The magic, the version and the checksum.
const PREAMBLE: usize = 20;
/// Records are coded against the one before. Every so many start afresh, so that any can be found.
const GROUP: usize = 8;
/// A member this short, such as a label, is copied into the index.
pub(super) const INLINE: usize = 8;

/// A fingerprint of a member's tar header, which every read compares with the header that it finds.
pub(crate) fn header_check(header: &[u8]) -> u16 {
    xxh3_64(header) as u16
}

/// A hash of a run of samples. Two runs' digests join into that of both, so shard boundaries leave no trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub sum: u64,
    power: u64,
}

impl Digest {
    const PRIME: u128 = (1 << 61) - 1;
    pub const EMPTY: Self = Self { sum: 0, power: 1 };

    fn of(sample: &[u8]) -> Self {
        Self { sum: xxh3_64(sample) >> 4, power: 0x0d6e_8feb_8666_5fd9 }
    }

    pub fn then(self, next: Self) -> Self {
        let step = |a: u64, add: u64| {
            ((u128::from(a) * u128::from(next.power) + u128::from(add)) % Self::PRIME) as u64
        };
        Self { sum: step(self.sum, next.sum), power: step(self.power, 0) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Member {
    /// Its place in [`Summary::names`].
    pub name: usize,
    /// Where its content starts. Its header is the block before.
    pub offset: u64,
    pub size: u64,
    pub check: u16,
    pub(super) inline: [u8; INLINE],
}

impl Member {
    /// Its header and its content.
    pub fn span(&self) -> Range<u64> {
        self.offset - TAR_BLOCK..self.offset + self.size
    }

    pub fn inline(&self) -> Option<&[u8]> {
        self.inline.get(..self.size as usize)
    }

    fn next_block(&self) -> u64 {
        (self.offset + self.size).div_ceil(TAR_BLOCK)
    }
}

/// One sample.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub key: Vec<u8>,
    /// Sorted by name.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// The size, and the ETag or time of change, of the shard that this is the index of.
    pub shard_size: u64,
    pub shard_version: String,
    /// A hash of the shard's bytes in [`Index::probes`], to recognise a copy by.
    pub probe_hash: u64,
    pub samples: u64,
    /// What the samples take in a plain tar, whatever dialect this one is in.
    pub bytes: u64,
    pub digest: Digest,
    pub names: Vec<String>,
    /// Files that belong to no sample.
    pub ignored: u64,
    pub warnings: Vec<String>,
}

pub(crate) struct Index {
    pub summary: Summary,
    bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    /// Where the table of groups starts in `bytes`. The records follow it.
    table: usize,
}

impl Index {
    pub(super) fn build(records: &[Record], names: Vec<String>, ignored: u64, warnings: Vec<String>) -> Self {
        let (mut table, mut body) = (Vec::new(), Vec::new());
        let (mut digest, mut bytes, mut identity) = (Digest::EMPTY, 0, Vec::new());
        for group in records.chunks(GROUP) {
            table.extend((body.len() as u64).to_le_bytes());
            let (mut key, mut block): (&[u8], u64) = (&[], 0);
            for record in group {
                let shared = key.iter().zip(&record.key).take_while(|(a, b)| a == b).count();
                key = &record.key;
                put(&mut body, shared as u64);
                put_bytes(&mut body, &key[shared..]);
                put(&mut body, record.members.len() as u64);
                identity.clear();
                put_bytes(&mut identity, key);
                for member in &record.members {
                    let jump = (member.offset / TAR_BLOCK).wrapping_sub(block) as i64;
                    block = member.next_block();
                    for number in [member.name as u64, ((jump << 1) ^ (jump >> 63)) as u64, member.size] {
                        put(&mut body, number);
                    }
                    body.extend(member.check.to_le_bytes());
                    body.extend(member.inline().unwrap_or_default());
                    put_bytes(&mut identity, names[member.name].as_bytes());
                    put(&mut identity, member.size);
                    bytes += TAR_BLOCK + member.size.next_multiple_of(TAR_BLOCK);
                }
                digest = digest.then(Digest::of(&identity));
            }
        }
        table.append(&mut body);
        let samples = records.len() as u64;
        let (shard_size, shard_version, probe_hash) = Default::default();
        let summary = Summary {
            shard_size,
            shard_version,
            probe_hash,
            samples,
            bytes,
            digest,
            names,
            ignored,
            warnings,
        };
        Self { summary, bytes: Box::new(table), table: 0 }
    }

    /// `None` if it is damaged or of another version. An index can always be made again.
    pub(super) fn parse(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Option<Self> {
        let rest = bytes.strip_prefix(MAGIC)?.strip_prefix(&VERSION.to_le_bytes())?;
        let (checksum, mut rest) = rest.split_first_chunk()?;
        if u64::from_le_bytes(*checksum) != xxh3_64(rest) {
            return None;
        }
        let length = u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?) as usize;
        let summary = serde_json::from_slice(rest.get(..length)?).ok()?;
        Some(Self { summary, bytes: Box::new(bytes), table: PREAMBLE + 8 + length })
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let summary = serde_json::to_vec(&self.summary).expect("a summary is plain data");
        let length = (summary.len() as u64).to_le_bytes();
        let mut bytes =
            [MAGIC, &VERSION.to_le_bytes()[..], &[0; 8], &length, &summary, &self.bytes[self.table..]]
                .concat();
        let checksum = xxh3_64(&bytes[PREAMBLE..]);
        bytes[PREAMBLE - 8..PREAMBLE].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub fn tie_to(&mut self, shard: &Object) {
        (self.summary.shard_size, self.summary.shard_version) = (shard.size, shard.version.clone());
    }

    pub(super) fn is_tied_to(&self, shard: &Object) -> bool {
        self.summary.shard_size == shard.size && self.summary.shard_version == shard.version
    }

    /// Places to compare a copy at: the start of up to 16 samples, the last among them, and what follows that.
    pub(super) fn probes(&self, shard_size: u64) -> Vec<Range<u64>> {
        let (samples, mut record) = (self.summary.samples, Record::default());
        let count = samples.min(16);
        let mut starts = Vec::new();
        for probe in 0..count {
            self.read(probe * (samples - 1) / (count - 1).max(1), &mut record);
            starts.push(record.members[0].span().start);
        }
        starts.push(record.members.iter().map(|member| member.next_block() * TAR_BLOCK).max().unwrap_or(0));
        starts.into_iter().map(|start| start.min(shard_size)..(start + 4096).min(shard_size)).collect()
    }

    /// Overwrites `record` with that of `sample`.
    pub fn read(&self, sample: u64, record: &mut Record) {
        let sample = sample as usize;
        let (table, body) =
            self.bytes[self.table..].split_at((self.summary.samples as usize).div_ceil(GROUP) * 8);
        let mut rest = &body[u64::from_le_bytes(table.as_chunks().0[sample / GROUP]) as usize..];
        let mut block = 0u64;
        for _ in 0..=sample % GROUP {
            record.key.truncate(take(&mut rest) as usize);
            let added = take(&mut rest) as usize;
            record.key.extend_from_slice(take_bytes(&mut rest, added));
            record.members.clear();
            for _ in 0..take(&mut rest) {
                let (name, jump, size) = (take(&mut rest) as usize, take(&mut rest), take(&mut rest));
                let offset = block.wrapping_add((jump >> 1) ^ (jump & 1).wrapping_neg()) * TAR_BLOCK;
                let check = u16::from_le_bytes(take_bytes(&mut rest, 2).as_chunks().0[0]);
                let mut member = Member { name, offset, size, check, inline: [0; INLINE] };
                if let Some(inline) = member.inline.get_mut(..size as usize) {
                    inline.copy_from_slice(take_bytes(&mut rest, size as usize));
                }
                block = member.next_block();
                record.members.push(member);
            }
        }
    }
}

/// LEB128.
fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

fn take(rest: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = take_bytes(rest, 1)[0];
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

fn take_bytes<'a>(rest: &mut &'a [u8], len: usize) -> &'a [u8] {
    rest.split_off(..len).expect("the index passed its checksum")
}
