//! Encodes and decodes the index of one tar. `docs/formats.md` gives the layout.

use std::ops::{Deref, Range};

use feedline_core::leb128::{put, put_bytes, take, take_bytes};
use feedline_store::Object;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::pack_note::PackNote;
use crate::digest::{Digest, TAR_BLOCK, tar_bytes};
use crate::names::Ignored;
use crate::record::{Member, Record};

pub(super) const VERSION: u32 = 1;
/// A member this short, such as a label, is copied into the index.
pub(super) const MAX_INLINE: usize = 8;
const MAGIC: &[u8; 8] = b"FEEDLIDX";
/// The size of the magic, the version and the checksum.
const PREAMBLE: usize = 20;
/// Each record is coded against the one before it in a group of this many, so a lookup decodes one group at most.
const GROUP: usize = 8;

/// A fingerprint of a member's tar header, which every read compares with the header that it finds.
pub(super) fn header_check(header: &[u8]) -> u16 {
    xxh3_64(header) as u16
}

/// A member as a scan finds it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub name: usize,
    /// The offset of the content, which follows the header.
    pub offset: u64,
    pub size: u64,
    /// The header's [`header_check`].
    pub check: u16,
    /// The content, if it is short enough.
    pub inline: [u8; MAX_INLINE],
}

/// The facts about the whole shard, which an index stores as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// The indexed shard's size, and its ETag or modification time.
    pub shard_size: u64,
    pub shard_version: String,
    /// A hash of the shard's bytes in `Index::probes`, by which a copy of the shard is recognised.
    pub probe_hash: u64,
    pub samples: u64,
    /// The size of the samples in a plain tar, whatever this tar's dialect.
    pub bytes: u64,
    pub(crate) digest: Digest,
    /// The distinct member names.
    pub names: Vec<String>,
    /// The number of files that belong to no sample, and the first few of their names.
    pub ignored: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_names: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<PackNote>,
    /// A hash of the versions of the files that `feedline pack` made the shard from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packed_from: Option<u64>,
}

/// Where each sample of a tar lies. The records stay encoded, and may be in a mapped file.
pub struct Index {
    pub summary: Summary,
    bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    /// Where the table of groups starts in `bytes`. The records follow it.
    table: usize,
}

/// Encodes an index, one sample at a time.
#[derive(Default)]
pub(super) struct IndexBuilder {
    summary: Summary,
    /// The offset of each group in `body`.
    table: Vec<u8>,
    body: Vec<u8>,
    /// The previous sample's key, and the block after its last member.
    key: Vec<u8>,
    block: u64,
    scratch: Vec<u8>,
}

impl IndexBuilder {
    pub fn new(names: Vec<String>, ignored: Ignored, warnings: Vec<String>, note: Option<PackNote>) -> Self {
        let Ignored { count: ignored, names: ignored_names } = ignored;
        let summary = Summary { names, ignored, ignored_names, warnings, note, ..Summary::default() };
        Self { summary, ..Self::default() }
    }

    /// Appends a sample, whose `members` must be sorted by name.
    pub fn add<'a>(&mut self, key: &[u8], members: impl ExactSizeIterator<Item = &'a Entry> + Clone) {
        let Self { summary, body, .. } = self;
        if summary.samples.is_multiple_of(GROUP as u64) {
            self.table.extend((body.len() as u64).to_le_bytes());
            self.key.clear();
            self.block = 0;
        }
        let shared = self.key.iter().zip(key).take_while(|(a, b)| a == b).count();
        key.clone_into(&mut self.key);
        put(body, shared as u64);
        put_bytes(body, &key[shared..]);
        put(body, members.len() as u64);
        for member in members.clone() {
            let jump = (member.offset / TAR_BLOCK).wrapping_sub(self.block) as i64;
            self.block = (member.offset + member.size).div_ceil(TAR_BLOCK);
            let zigzag = ((jump << 1) ^ (jump >> 63)) as u64;
            for number in [member.name as u64, zigzag, member.size] {
                put(body, number);
            }
            body.extend(member.check.to_le_bytes());
            body.extend(member.inline.get(..member.size as usize).unwrap_or_default());
            summary.bytes += tar_bytes(member.size);
        }
        let sizes = members.map(|member| (summary.names[member.name].as_str(), member.size));
        summary.digest = summary.digest.then(Digest::hash_sample(key, sizes, &mut self.scratch));
        summary.samples += 1;
    }

    pub fn finish(mut self) -> Index {
        self.table.append(&mut self.body);
        Index { summary: self.summary, bytes: Box::new(self.table), table: 0 }
    }
}

impl Index {
    /// Returns `None` if the index is damaged or of another version. That is no error, since a scan can replace it.
    pub(crate) fn parse(bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Option<Self> {
        let rest = bytes.strip_prefix(MAGIC)?.strip_prefix(&VERSION.to_le_bytes())?;
        let (checksum, mut rest) = rest.split_first_chunk()?;
        if u64::from_le_bytes(*checksum) != xxh3_64(rest) {
            return None;
        }
        let length = u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?) as usize;
        let summary = serde_json::from_slice(rest.get(..length)?).ok()?;
        Some(Self { summary, bytes: Box::new(bytes), table: PREAMBLE + 8 + length })
    }

    /// Whether every record can be read and lies within the shard. A correct checksum does not prove that.
    pub(crate) fn is_valid(&self, member_limit: u64) -> bool {
        let Summary { shard_size, samples, bytes, names, .. } = &self.summary;
        let mut total = Some(0u64);
        let whole = self.walk(0..*samples, &mut Record::default(), |record| {
            for member @ Member { name, size, .. } in &record.members {
                // The ends of a range wrap round if the index is damaged.
                let inside =
                    member.range().is_some_and(|range| range.start < range.end && range.end <= *shard_size);
                let is_valid = inside && *name < names.len() && *size <= member_limit.min(1 << 56);
                total = total.filter(|_| is_valid).and_then(|total| total.checked_add(tar_bytes(*size)));
            }
            total = total.filter(|_| !record.members.is_empty());
        });
        whole.is_some() && total == Some(*bytes)
    }

    /// Writes the checksum into `bytes`, which are an otherwise complete index.
    pub(crate) fn seal(bytes: &mut [u8]) {
        let checksum = xxh3_64(&bytes[PREAMBLE..]);
        bytes[PREAMBLE - 8..PREAMBLE].copy_from_slice(&checksum.to_le_bytes());
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let summary = serde_json::to_vec(&self.summary).expect("a summary is plain data");
        let length = (summary.len() as u64).to_le_bytes();
        let mut bytes =
            [MAGIC, &VERSION.to_le_bytes()[..], &[0; 8], &length, &summary, &self.bytes[self.table..]]
                .concat();
        Self::seal(&mut bytes);
        bytes
    }

    /// A hash of all that the index says of its samples, which a copy of the shard shares.
    pub(super) fn fingerprint(&self) -> u64 {
        let Summary { probe_hash, digest, .. } = self.summary;
        xxh3_64(bytemuck::cast_slice(&[xxh3_64(&self.bytes[self.table..]), probe_hash, digest.sum]))
    }

    pub(super) fn stored_len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Records that this is the index of that very version of `shard`.
    pub fn tie_to(&mut self, shard: &Object) {
        (self.summary.shard_size, self.summary.shard_version) = (shard.size, shard.version.clone());
    }

    pub(super) fn is_tied_to(&self, shard: &Object) -> bool {
        self.summary.shard_size == shard.size && self.summary.shard_version == shard.version
    }

    /// The ranges at which a copy is compared: the starts of up to 16 evenly spaced samples, and what follows the last.
    pub(crate) fn probes(&self, shard_size: u64) -> Vec<Range<u64>> {
        let (samples, mut record) = (self.summary.samples, Record::default());
        let count = samples.min(16);
        let mut starts = Vec::new();
        for probe in 0..count {
            self.read(probe * (samples - 1) / (count - 1).max(1), &mut record);
            starts.extend(record.members[0].range().map(|span| span.start));
        }
        let end = record.members.iter().filter_map(Member::range).map(|span| span.end).max();
        starts.push(end.unwrap_or(0).next_multiple_of(TAR_BLOCK));
        starts.into_iter().map(|start| start.min(shard_size)..(start + 4096).min(shard_size)).collect()
    }

    /// Overwrites `record` with that of `sample`.
    pub(crate) fn read(&self, sample: u64, record: &mut Record) {
        self.walk(sample..sample + 1, record, |_| {}).expect("the index has been checked");
    }

    /// Calls `visit` with the record of each of `samples`. Returns `None` if the index is cut or damaged.
    #[inline]
    pub(super) fn walk(
        &self,
        samples: Range<u64>,
        record: &mut Record,
        mut visit: impl FnMut(&Record),
    ) -> Option<()> {
        let table_bytes = (self.summary.samples as usize).div_ceil(GROUP).checked_mul(8)?;
        let (table, body) = self.bytes[self.table..].split_at_checked(table_bytes)?;
        let (mut rest, mut block): (&[u8], u64) = (&[], 0);
        for sample in samples.start as usize / GROUP * GROUP..samples.end as usize {
            if sample.is_multiple_of(GROUP) {
                rest = body.get(u64::from_le_bytes(table.as_chunks().0[sample / GROUP]) as usize..)?;
                record.key.clear();
                block = 0;
            }
            record.key.truncate(take(&mut rest)? as usize);
            record.key.extend_from_slice(take_bytes(&mut rest)?);
            record.clear_members();
            let wanted = sample as u64 >= samples.start;
            for _ in 0..take(&mut rest)? {
                let (name, zigzag, size) = (take(&mut rest)? as usize, take(&mut rest)?, take(&mut rest)?);
                let jump = (zigzag >> 1) ^ (zigzag & 1).wrapping_neg();
                let offset = block.wrapping_add(jump).wrapping_mul(TAR_BLOCK);
                let check = u16::from_le_bytes(*rest.split_off(..2)?.first_chunk()?);
                let short = rest.split_off(..if size <= MAX_INLINE as u64 { size as usize } else { 0 })?;
                block = offset.wrapping_add(size).div_ceil(TAR_BLOCK);
                if wanted {
                    let inline = short.iter().rfold(0, |bytes, &byte| bytes << 8 | u64::from(byte));
                    let range = offset.wrapping_sub(TAR_BLOCK)..offset.wrapping_add(size);
                    record.members.push(Member::at(name, size, range).with_detail([check.into(), inline]));
                }
            }
            if wanted {
                visit(record);
            }
        }
        Some(())
    }
}
