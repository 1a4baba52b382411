//! One sample: its key, and where each of its members lies.

use std::ops::Range;

use feedline_core::leb128::{put, put_bytes};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) const TAR_BLOCK: u64 = 512;
/// A tar member this short, such as a label, is copied into the index.
pub(crate) const INLINE: usize = 8;
/// The member that holds a sample's class.
pub(crate) const LABEL: &str = "cls";

#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub key: Vec<u8>,
    pub members: Vec<Member>,
    /// What the members' [`Span`]s point into.
    text: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    /// Its place among the shard's names.
    pub name: usize,
    pub size: u64,
    pub place: Place,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    /// Its content starts at `offset`, and its header is the block before.
    Tar {
        offset: u64,
        check: u16,
        inline: [u8; INLINE],
    },
    Zip(Zipped),
    /// A file of its own. `at` is where it would start if the shard's files lay end to end.
    File {
        at: u64,
        path: Span,
        version: Span,
    },
    /// It is known without a read.
    Text(Span),
    /// One of the shard's class names, whose number depends on the other shards.
    Class(usize),
    /// This row of the column of the member's name.
    Row(u64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Zipped {
    /// Where its local header starts, and the bytes from there that are sure to hold it and its content.
    pub start: u64,
    pub len: u64,
    pub packed: u64,
    pub method: u16,
    pub crc: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Span(usize, usize);

impl Record {
    /// Leaves the key, which an index codes against the one before.
    pub fn clear(&mut self) {
        self.members.clear();
        self.text.clear();
    }

    pub fn keep(&mut self, text: &[u8]) -> Span {
        self.keep_joined(&[text])
    }

    pub fn keep_joined(&mut self, pieces: &[&[u8]]) -> Span {
        let start = self.text.len();
        pieces.iter().for_each(|piece| self.text.extend_from_slice(piece));
        Span(start, self.text.len())
    }

    pub fn text(&self, Span(start, end): Span) -> &[u8] {
        &self.text[start..end]
    }

    /// The content of `member`, if no read is needed to know it.
    pub fn known<'a>(&'a self, member: &'a Member) -> Option<&'a [u8]> {
        match &member.place {
            Place::Tar { inline, .. } => inline.get(..member.size as usize),
            Place::Text(span) => Some(self.text(*span)),
            _ => None,
        }
    }
}

impl Member {
    /// The stored bytes that reading it takes, if any.
    pub fn span(&self) -> Option<Range<u64>> {
        match self.place {
            Place::Tar { offset, .. } => Some(offset - TAR_BLOCK..offset + self.size),
            Place::Zip(Zipped { start, len, .. }) => Some(start..start + len),
            Place::File { at, .. } if self.size > 0 => Some(at..at + self.size),
            _ => None,
        }
    }
}

/// What a member of `size` takes in a plain tar. All sources are measured so, which gives them one order.
pub(crate) fn tar_bytes(size: u64) -> u64 {
    TAR_BLOCK + size.next_multiple_of(TAR_BLOCK)
}

/// A hash of a run of samples. Two runs' digests join into that of both, so shard boundaries leave no trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub sum: u64,
    power: u64,
}

impl Digest {
    const PRIME: u64 = (1 << 61) - 1;
    pub const EMPTY: Self = Self { sum: 0, power: 1 };

    pub fn of(bytes: &[u8]) -> Self {
        Self { sum: xxh3_64(bytes) >> 4, power: 0x0d6e_8feb_8666_5fd9 }
    }

    /// That of one sample, from its key and its members' names and sizes.
    pub fn of_sample<'a>(
        key: &[u8],
        members: impl Iterator<Item = (&'a str, u64)>,
        scratch: &mut Vec<u8>,
    ) -> Self {
        scratch.clear();
        put_bytes(scratch, key);
        for (name, size) in members {
            put_bytes(scratch, name.as_bytes());
            put(scratch, size);
        }
        Self::of(scratch)
    }

    pub fn then(self, next: Self) -> Self {
        // 2^61 is 1 modulo the prime, so the high bits fold onto the low ones with no division.
        let fold = |wide: u128| (wide & u128::from(Self::PRIME)) + (wide >> 61);
        let step = |a: u64, add: u64| {
            fold(fold(u128::from(a) * u128::from(next.power) + u128::from(add))) as u64 % Self::PRIME
        };
        Self { sum: step(self.sum, next.sum), power: step(self.power, 0) }
    }
}
