//! The samples of a folder, a zip or a list, held compactly in memory.

use feedline_core::leb128::{put, put_bytes, take, take_bytes};
use feedline_core::{Error, ErrorKind, Result, memory};
use feedline_store::{Location, Object};

use super::left_out::LeftOut;
use crate::container::Container;
use crate::digest::{Digest, tar_bytes};
use crate::names::{LABEL, Numbering};
use crate::record::{Member, Record};
use crate::selector::Selector;
use crate::shard::{Name, Shard};

/// A file in a folder or a zip.
#[derive(Clone, Debug)]
pub struct File {
    pub path: Vec<u8>,
    pub size: u64,
    pub stored: Stored,
}

#[derive(Clone, Debug)]
pub enum Stored {
    Zip(Zipped),
    /// An object of its own, with its version.
    Object(String),
    /// It cannot be read, which is a fault if it turns out to be part of a sample.
    Faulty(Box<Error>),
}

#[derive(Clone, Copy, Debug)]
pub struct Zipped {
    /// Where its local header starts, and the bytes from there that are sure to hold it and its content.
    pub start: u64,
    pub len: u64,
    pub packed: u64,
    pub method: u16,
    pub crc: u32,
}

/// The container for samples whose members are files of their own.
///
/// A member's range is where its file would lie if all lay end to end. Its detail marks its path and its version in
/// the record's text.
pub struct Files {
    pub root: Location,
    pub table: Table,
}

impl Container for Files {
    fn samples(&self) -> u64 {
        self.table.samples()
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        self.table.read(sample, record);
    }

    fn file(&self, record: &Record, member: &Member) -> Option<Object> {
        let location = self.root.join(self.path(record, member)?);
        let [_, path_end, version_end, _] = member.detail;
        let version = String::from_utf8_lossy(record.text([path_end, version_end])).into_owned();
        Some(Object { location, size: member.size, version, modified: None })
    }

    fn path<'a>(&self, record: &'a Record, member: &Member) -> Option<&'a [u8]> {
        let [start, end, ..] = member.detail;
        (start < end).then(|| record.text([start, end]))
    }
}

/// What a member is made of.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    File(&'a File),
    Text(&'a str),
    Class(&'a str),
}

#[derive(Default)]
pub struct Table {
    starts: Vec<usize>,
    records: Vec<u8>,
}

const ZIP: u64 = 0;
const OBJECT: u64 = 1;
const TEXT: u64 = 2;
const CLASS: u64 = 3;

impl Table {
    pub fn samples(&self) -> u64 {
        self.starts.len() as u64
    }

    pub fn read(&self, sample: u64, record: &mut Record) {
        decode(&self.records[self.starts[sample as usize]..], record).expect("this process made the table");
    }
}

fn decode(mut rest: &[u8], record: &mut Record) -> Option<()> {
    let rest = &mut rest;
    let key = take_bytes(rest)?;
    record.start(key);
    for _ in 0..take(rest)? {
        let (name, size) = (take(rest)? as usize, take(rest)?);
        let member = match take(rest)? {
            ZIP => {
                let (start, len) = (take(rest)?, take(rest)?);
                Member::at(name, size, start..start + len).with_detail([
                    take(rest)?,
                    take(rest)?,
                    take(rest)?,
                ])
            }
            OBJECT => {
                let (at, before, shared) = (take(rest)?, take_bytes(rest)?, take(rest)? as usize);
                let [path, path_end] = record.keep(&[before, &key[..shared], take_bytes(rest)?]);
                let [_, version_end] = record.keep(&[take_bytes(rest)?]);
                let member =
                    if size > 0 { Member::at(name, size, at..at + size) } else { Member::in_memory(name, 0) };
                member.with_detail([path, path_end, version_end])
            }
            TEXT => record.inline(name, take_bytes(rest)?),
            _ => Member::of_class(name, size, take(rest)? as usize),
        };
        record.members.push(member);
    }
    Some(())
}

/// Takes samples in order.
pub(super) struct Builder {
    /// Where the samples are from.
    pub place: Location,
    table: Table,
    names: Numbering,
    labels: Numbering,
    /// What numbering the labels of all sources will take for these.
    label_bytes: usize,
    /// A column that only repeats the label under its heading.
    pub hidden: Option<String>,
    digest: Digest,
    bytes: u64,
    /// Where the next file would start if they lay end to end.
    end: u64,
    scratch: Vec<u8>,
}

impl Builder {
    pub fn new(place: &Location) -> Self {
        let (table, names, labels, label_bytes, hidden, bytes, end, scratch) = Default::default();
        let (place, digest) = (place.clone(), Digest::EMPTY);
        Self { place, table, names, labels, label_bytes, hidden, digest, bytes, end, scratch }
    }

    /// Keeps a sample. `members` are sorted by their names, which are distinct and in lower case.
    pub fn store(&mut self, key: &[u8], members: &[(&str, Part)]) -> Result<()> {
        for (_, part) in members {
            if let Part::Class(label) = part {
                self.add_class(label)?;
            }
        }
        let full = |problem: String| ErrorKind::Data.at(&self.place, problem);
        let most = |(_, part): &(&str, Part)| match part {
            Part::File(File { path, stored: Stored::Object(version), .. }) => 80 + path.len() + version.len(),
            Part::Text(text) => 80 + text.len(),
            _ => 80,
        };
        let out = &mut self.table.records;
        memory::reserve(out, 20 + key.len() + members.iter().map(most).sum::<usize>()).map_err(full)?;
        memory::reserve(&mut self.table.starts, 1).map_err(full)?;
        self.table.starts.push(out.len());
        put_bytes(out, key);
        put(out, members.len() as u64);
        for &(name, part) in members {
            put(out, self.names.of(name) as u64);
            put(out, part.size());
            match part {
                Part::File(File { stored: Stored::Faulty(error), .. }) => return Err(Error::clone(error)),
                Part::File(File {
                    stored: Stored::Zip(Zipped { start, len, packed, method, crc }), ..
                }) => {
                    [ZIP, *start, *len, *packed, (*method).into(), (*crc).into()]
                        .into_iter()
                        .for_each(|one| put(out, one));
                }
                Part::File(File { path, size, stored: Stored::Object(version) }) => {
                    // The key is nearly always in the path, and need not be kept twice.
                    let found =
                        (0..=path.len().saturating_sub(key.len())).rfind(|&at| path[at..].starts_with(key));
                    let (start, shared) = found.map_or((0, 0), |start| (start, key.len()));
                    put(out, OBJECT);
                    put(out, self.end);
                    put_bytes(out, &path[..start]);
                    put(out, shared as u64);
                    put_bytes(out, &path[start + shared..]);
                    put_bytes(out, version.as_bytes());
                    self.end += size;
                }
                Part::Text(text) => {
                    put(out, TEXT);
                    put_bytes(out, text.as_bytes());
                }
                Part::Class(label) => {
                    [CLASS, self.labels.of(label) as u64].into_iter().for_each(|one| put(out, one))
                }
            }
        }
        Ok(())
    }

    /// Lists `label` among the classes.
    pub fn add_class(&mut self, label: &str) -> Result<()> {
        if !self.labels.has(label) {
            self.label_bytes += 384 + 4 * label.len();
            memory::check(self.label_bytes).map_err(|problem| ErrorKind::Data.at(&self.place, problem))?;
            self.labels.of(label);
        }
        Ok(())
    }

    /// Adds a sample to the identity and the size of the data, without any member called `except`.
    pub fn count(&mut self, key: &[u8], members: &[(&str, Part)], except: Option<&str>) {
        let shown = members.iter().filter(|(name, _)| except != Some(name));
        // A class counts as the short number that it becomes, whatever its name.
        let stored = |part: &Part| if let Part::Class(_) = part { 1 } else { part.size() };
        self.bytes =
            shown.clone().fold(self.bytes, |sum, (_, part)| sum.saturating_add(tar_bytes(stored(part))));
        let sizes = shown.map(
            |&(name, part)| if let Part::Class(label) = part { (label, 0) } else { (name, part.size()) },
        );
        self.digest = self.digest.then(Digest::of_sample(key, sizes, &mut self.scratch));
    }

    /// A warning about `files`, if they matter beside these samples.
    pub fn warning(
        &self,
        files: &LeftOut,
        fields: &[Selector],
        reason: impl FnOnce(&str) -> String,
    ) -> Option<String> {
        files.warning(fields, self.table.starts.len() as u64, &self.names.names, reason)
    }

    pub fn finish<C: Container>(mut self, kind: &'static str, container: impl FnOnce(Table) -> C) -> Shard {
        self.table.records.shrink_to_fit();
        self.table.starts.shrink_to_fit();
        let name = |text: String| Name {
            hidden: self.hidden.as_ref() == Some(&text) && text != LABEL,
            ..Name::new(text)
        };
        Shard {
            bytes: self.bytes,
            digest: self.digest,
            names: self.names.names.into_iter().map(name).collect(),
            labels: self.labels.names,
            ..Shard::unmeasured(&self.place, kind, container(self.table))
        }
    }
}

impl Part<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.size,
            Self::Text(text) | Self::Class(text) => text.len() as u64,
        }
    }
}
