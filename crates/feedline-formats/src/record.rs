//! One sample as a container describes it: its key, and where each of its members lies.

use std::ops::Range;

use feedline_core::leb128::{put, put_bytes, take, take_bytes};

/// A sample's key and members. The engine reuses one record for many samples, to save allocations.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// The name that identifies the sample in batches and messages.
    pub key: Vec<u8>,
    /// The sample's members, sorted by name.
    pub members: Vec<Member>,
    /// Holds inline members' content, and whatever else a container keeps for its members.
    text: Vec<u8>,
}

/// One named part of a sample, such as a file in a tar or a cell in a table.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// An index into the member names that [`Shard::new`](crate::Shard::new) was given.
    pub name: usize,
    /// The size of the content, after any decompression.
    pub size: u64,
    /// Numbers for the container's own use, such as a row number or a checksum.
    pub detail: [u64; 4],
    address: Address,
}

/// How the engine gets at a member's bytes.
#[derive(Clone, Copy, Debug)]
enum Address {
    /// The container has the content.
    Memory,
    /// A range of stored bytes holds this member alone.
    Range(u64, u64),
    /// A range of stored bytes holds the members of several samples.
    Unit(u64, u64),
    /// A range of the record's text is the content.
    Inline(u64, u64),
    /// An index into the shard's class names. It becomes a class number once all shards' classes are known.
    Class(usize),
}

impl Member {
    /// A member that is read from a range of its container's file. The range may include a header.
    pub fn at(name: usize, size: u64, range: Range<u64>) -> Self {
        Self::new(name, size, Address::Range(range.start, range.end))
    }

    /// A member of the unit that is stored in `range`. See [`Container::unpack`](crate::Container::unpack).
    pub fn in_unit(name: usize, size: u64, range: Range<u64>) -> Self {
        Self::new(name, size, Address::Unit(range.start, range.end))
    }

    /// A member whose content the container can give without a read.
    pub fn in_memory(name: usize, size: u64) -> Self {
        Self::new(name, size, Address::Memory)
    }

    pub(crate) fn for_class(name: usize, size: u64, class: usize) -> Self {
        Self::new(name, size, Address::Class(class))
    }

    fn new(name: usize, size: u64, address: Address) -> Self {
        Self { name, size, detail: [0; 4], address }
    }

    /// Sets the first numbers of [`Self::detail`].
    pub fn with_detail<const N: usize>(mut self, detail: [u64; N]) -> Self {
        const { assert!(N <= 4, "a member has room for four numbers") };
        self.detail[..N].copy_from_slice(&detail);
        self
    }

    /// The stored bytes that must be fetched to read the member, if any.
    #[inline]
    pub fn range(&self) -> Option<Range<u64>> {
        if let Address::Range(start, end) | Address::Unit(start, end) = self.address {
            Some(start..end)
        } else {
            None
        }
    }

    #[doc(hidden)]
    #[inline]
    pub fn is_in_unit(&self) -> bool {
        matches!(self.address, Address::Unit(..))
    }

    pub(crate) fn class(&self) -> Option<usize> {
        if let Address::Class(class) = self.address { Some(class) } else { None }
    }
}

impl Record {
    /// Begins a sample with `key` and no members.
    pub fn start(&mut self, key: &[u8]) {
        self.clear_members();
        key.clone_into(&mut self.key);
    }

    /// Begins a sample whose key is `prefix` and then `number`, which is quicker than formatting that key.
    pub fn start_numbered(&mut self, prefix: &[u8], number: u64) {
        self.start(prefix);
        push_digits(&mut self.key, number);
    }

    /// Removes the members but leaves the key, since a tar's index codes each key against the one before.
    #[inline]
    pub(crate) fn clear_members(&mut self) {
        self.members.clear();
        self.text.clear();
    }

    /// Makes a member whose `content` is copied into this record, for short values that are known without a read.
    pub fn inline(&mut self, name: usize, content: &[u8]) -> Member {
        let [start, end] = self.keep(&[content]);
        Member::new(name, content.len() as u64, Address::Inline(start, end))
    }

    /// The content of a member that [`Self::inline`] made.
    #[doc(hidden)]
    #[inline]
    pub fn inline_content(&self, member: &Member) -> Option<&[u8]> {
        if let Address::Inline(start, end) = member.address { Some(self.text([start, end])) } else { None }
    }

    /// Appends the record to `out` in a compact form, which only [`Self::decode`] in this process reads.
    #[doc(hidden)]
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_bytes(out, &self.key);
        put_bytes(out, &self.text);
        put(out, self.members.len() as u64);
        for &Member { name, size, detail: [a, b, c, d], address } in &self.members {
            let (kind, start, end) = match address {
                Address::Memory => (0, 0, 0),
                Address::Range(start, end) => (1, start, end),
                Address::Unit(start, end) => (2, start, end),
                Address::Inline(start, end) => (3, start, end),
                Address::Class(class) => (4, class as u64, class as u64),
            };
            for number in [name as u64, size, kind, start, end.wrapping_sub(start), a, b, c, d] {
                put(out, number);
            }
        }
    }

    /// Overwrites this record with the one at the front of `rest`, and moves past it.
    #[doc(hidden)]
    pub fn decode(&mut self, rest: &mut &[u8]) -> Option<()> {
        let mut bytes = *rest;
        self.start(take_bytes(&mut bytes)?);
        self.text.extend_from_slice(take_bytes(&mut bytes)?);
        for _ in 0..take(&mut bytes)? {
            let mut next = || take(&mut bytes);
            let (name, size, kind, start) = (next()? as usize, next()?, next()?, next()?);
            let (end, detail) = (start.wrapping_add(next()?), [next()?, next()?, next()?, next()?]);
            let address = match kind {
                0 => Address::Memory,
                1 => Address::Range(start, end),
                2 => Address::Unit(start, end),
                3 => Address::Inline(start, end),
                _ => Address::Class(start as usize),
            };
            self.members.push(Member { name, size, detail, address });
        }
        *rest = bytes;
        Some(())
    }

    /// Appends `pieces` to the record's text, and gives their start and end for [`Self::text`].
    pub(crate) fn keep(&mut self, pieces: &[&[u8]]) -> [u64; 2] {
        let start = self.text.len();
        pieces.iter().for_each(|piece| self.text.extend_from_slice(piece));
        [start as u64, self.text.len() as u64]
    }

    #[inline]
    pub(crate) fn text(&self, [start, end]: [u64; 2]) -> &[u8] {
        &self.text[start as usize..end as usize]
    }
}

fn push_digits(out: &mut Vec<u8>, number: u64) {
    if number >= 10 {
        push_digits(out, number / 10);
    }
    out.push(b'0' + (number % 10) as u8);
}
