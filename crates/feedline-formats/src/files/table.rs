//! A compact table in memory of where each sample's members lie.

use feedline_core::leb128::{put, put_bytes, take, take_bytes};
use feedline_core::{Error, ErrorKind, Result, memory};
use feedline_store::Location;

use super::tree::{File, Storage};
use crate::names::Interner;
use crate::record::{Member, Record};

/// The tags that say how a member is encoded.
const EMBEDDED: u64 = 0;
const SEPARATE: u64 = 1;
const TEXT: u64 = 2;
const CLASS: u64 = 3;
/// The most bytes that the numbers of one member take.
const MEMBER_BYTES: usize = 80;

/// What a member is made from.
#[derive(Clone, Copy)]
pub(crate) enum MemberData<'a> {
    File(&'a File),
    /// A cell of a label list.
    Text(&'a str),
    /// The name of a class, which is read as the class's number.
    Class(&'a str),
}

impl MemberData<'_> {
    pub fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.size,
            Self::Text(text) | Self::Class(text) => text.len() as u64,
        }
    }

    fn max_encoded_bytes(&self) -> usize {
        match self {
            Self::File(File { path, storage: Storage::Separate { version }, .. }) => {
                MEMBER_BYTES + path.len() + version.len()
            }
            Self::Text(text) => MEMBER_BYTES + text.len(),
            _ => MEMBER_BYTES,
        }
    }
}

/// The samples' records, encoded as LEB128 numbers and strings.
#[derive(Default)]
pub(crate) struct Table {
    /// The offset of each sample in `records`.
    starts: Vec<usize>,
    records: Vec<u8>,
    /// The total size of the separate files so far.
    separate_bytes: u64,
    /// Whether a path is a web URL, which may hold a secret.
    pub has_web_files: bool,
}

impl Table {
    pub fn samples(&self) -> u64 {
        self.starts.len() as u64
    }

    pub fn read(&self, sample: u64, record: &mut Record) {
        decode(&self.records[self.starts[sample as usize]..], record)
            .expect("the table is our own, and whole");
    }

    /// Appends a sample of the source at `location`. Its member names and classes are numbered by `names` and `classes`.
    pub(super) fn push(
        &mut self,
        location: &Location,
        key: &[u8],
        members: &[(&str, MemberData)],
        names: &mut Interner,
        classes: &mut Interner,
    ) -> Result<()> {
        let no_memory = |problem: String| ErrorKind::Data.at(location, problem);
        let member_bytes: usize = members.iter().map(|(_, data)| data.max_encoded_bytes()).sum();
        let out = &mut self.records;
        memory::reserve(out, 20 + key.len() + member_bytes).map_err(no_memory)?;
        memory::reserve(&mut self.starts, 1).map_err(no_memory)?;
        self.starts.push(out.len());
        put_bytes(out, key);
        put(out, members.len() as u64);
        for &(name, data) in members {
            put_all(out, &[names.intern(name) as u64, data.size()]);
            match data {
                MemberData::File(File { path, size, storage }) => match storage {
                    Storage::Unreadable(error) => return Err(Error::clone(error)),
                    Storage::Embedded { range, detail } => {
                        put_all(out, &[EMBEDDED, range.start, range.end - range.start]);
                        put_all(out, detail);
                    }
                    Storage::Separate { version } => {
                        // The path nearly always contains the key, so only what surrounds the key is stored.
                        let mut starts = 0..=path.len().saturating_sub(key.len());
                        let key_start = starts.rfind(|&at| path[at..].starts_with(key));
                        let (start, shared) = key_start.map_or((0, 0), |start| (start, key.len()));
                        put_all(out, &[SEPARATE, self.separate_bytes]);
                        put_bytes(out, &path[..start]);
                        put(out, shared as u64);
                        put_bytes(out, &path[start + shared..]);
                        put_bytes(out, version.as_bytes());
                        self.separate_bytes += size;
                        self.has_web_files |= path.starts_with(b"http") && path.contains(&b':');
                    }
                },
                MemberData::Text(text) => {
                    put(out, TEXT);
                    put_bytes(out, text.as_bytes());
                }
                MemberData::Class(class) => put_all(out, &[CLASS, classes.intern(class) as u64]),
            }
        }
        Ok(())
    }

    pub fn as_bytes(&self) -> [&[u8]; 2] {
        [&self.records, bytemuck::cast_slice(&self.starts)]
    }

    /// The table of so many `samples` that [`Self::as_bytes`] gave these `bytes` for.
    pub fn from_bytes(mut bytes: Vec<u8>, samples: u64) -> Option<Self> {
        let end = bytes.len().checked_sub(samples as usize * size_of::<usize>())?;
        memory::check(bytes.len() - end).ok()?;
        let starts = bytes[end..].as_chunks().0.iter().map(|&start| usize::from_le_bytes(start)).collect();
        bytes.truncate(end);
        bytes.shrink_to_fit();
        Some(Self { starts, records: bytes, ..Self::default() })
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.records.shrink_to_fit();
        self.starts.shrink_to_fit();
    }
}

fn put_all(out: &mut Vec<u8>, numbers: &[u64]) {
    numbers.iter().for_each(|&number| put(out, number));
}

fn decode(mut rest: &[u8], record: &mut Record) -> Option<()> {
    let rest = &mut rest;
    let key = take_bytes(rest)?;
    record.start(key);
    for _ in 0..take(rest)? {
        let (name, size) = (take(rest)? as usize, take(rest)?);
        let member = match take(rest)? {
            EMBEDDED => {
                let (start, len) = (take(rest)?, take(rest)?);
                let detail = [take(rest)?, take(rest)?, take(rest)?];
                Member::at(name, size, start..start + len).with_detail(detail)
            }
            SEPARATE => {
                let (at, before, shared) = (take(rest)?, take_bytes(rest)?, take(rest)? as usize);
                let [path, path_end] = record.keep(&[before, &key[..shared], take_bytes(rest)?]);
                let [_, version_end] = record.keep(&[take_bytes(rest)?]);
                let member =
                    if size > 0 { Member::at(name, size, at..at + size) } else { Member::in_memory(name, 0) };
                member.with_detail([path, path_end, version_end])
            }
            TEXT => record.inline(name, take_bytes(rest)?),
            _ => Member::for_class(name, size, take(rest)? as usize),
        };
        record.members.push(member);
    }
    Some(())
}
