//! One source's samples, whatever they are stored in.

use std::path::PathBuf;
use std::sync::Arc;

use feedline_core::path::split_ending;
use feedline_store::{Location, Object};
use serde::Serialize;

use crate::index::{Index, Note};
use crate::names::{Ignored, is_image_member};
use crate::record::{Digest, Member, Place, Record};
use crate::source::{Sequence, Table, Values};

pub(crate) struct Shard {
    pub location: Location,
    pub kind: &'static str,
    pub body: Body,
    pub samples: u64,
    pub bytes: u64,
    pub digest: Digest,
    pub names: Vec<Name>,
    /// Whether the fields tell images apart by their endings, so that one image must not stand in for another.
    pub exact_endings: bool,
    /// The names of the classes that [`Place::Class`] counts among.
    pub labels: Vec<String>,
    /// What its labels stand for, if they are numbers already.
    pub classes: Vec<String>,
    pub ignored: Ignored,
    pub warnings: Vec<String>,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each shard, and most are tars")]
pub(crate) enum Body {
    /// `data` is the tar itself, or what it was unpacked to.
    Tar {
        data: Object,
        index: Index,
        index_path: PathBuf,
    },
    Zip {
        data: Object,
        table: Table,
    },
    Files {
        root: Location,
        table: Table,
    },
    /// One for each name.
    Columns(Vec<Values>),
    Sequence(Arc<dyn Sequence>),
}

/// A member's name.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub text: String,
    pub is_image: bool,
    /// A field may ask for it, but it is no part of the raw sample.
    pub hidden: bool,
}

impl Name {
    pub fn new(text: String) -> Self {
        Self { is_image: is_image_member(&text), text, hidden: false }
    }
}

/// What one source holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ShardInfo {
    pub url: String,
    /// `tar`, `zip`, `folder`, `list`, `files`, `idx`, `cifar`, `arrays` or `sequence`.
    pub kind: &'static str,
    pub samples: u64,
    /// Files that belong to no sample, and the first few of them.
    pub ignored: u64,
    pub ignored_names: Vec<String>,
    pub warnings: Vec<String>,
}

impl Shard {
    /// With nothing in it yet.
    pub fn new(location: &Location, kind: &'static str, body: Body) -> Self {
        let (samples, bytes, names, exact_endings, labels, classes, ignored, warnings) = Default::default();
        let (location, digest) = (location.clone(), Digest::EMPTY);
        Self {
            location,
            kind,
            body,
            samples,
            bytes,
            digest,
            names,
            exact_endings,
            labels,
            classes,
            ignored,
            warnings,
        }
    }

    pub fn of_tar(location: &Location, data: Object, mut index: Index, index_path: PathBuf) -> Self {
        let summary = &mut index.summary;
        Self {
            samples: summary.samples,
            bytes: summary.bytes,
            digest: summary.digest,
            names: summary.names.iter().cloned().map(Name::new).collect(),
            classes: summary.note.as_ref().map(|note| note.classes.clone()).unwrap_or_default(),
            ignored: Ignored { count: summary.ignored, names: summary.ignored_names.clone() },
            warnings: summary.warnings.clone(),
            ..Self::new(location, "tar", Body::Tar { data, index, index_path })
        }
    }

    /// Overwrites `record` with that of `sample`.
    pub fn read(&self, sample: u64, record: &mut Record) {
        match &self.body {
            Body::Tar { index, .. } => index.read(sample, record),
            Body::Zip { table, .. } | Body::Files { table, .. } => table.read(sample, record),
            Body::Columns(_) | Body::Sequence(_) => {
                record.clear();
                record.key.clear();
                // CIFAR comes in several files, whose rows must not share their keys.
                if self.kind == "cifar" {
                    record.key.extend(split_ending(self.location.name()).0.iter().chain(b"/"));
                }
                push_digits(&mut record.key, sample);
                let columns = if let Body::Columns(columns) = &self.body { &columns[..] } else { &[] };
                let member = |(name, values): (_, &Values)| Member {
                    name,
                    size: values.size(sample),
                    place: Place::Row(sample),
                };
                record.members.extend(columns.iter().enumerate().map(member));
            }
        }
    }

    /// The one file that holds all its members, if there is one.
    pub fn data(&self) -> Option<&Object> {
        match &self.body {
            Body::Tar { data, .. } | Body::Zip { data, .. } => Some(data),
            _ => None,
        }
    }

    /// The file of a member that has one of its own.
    pub fn file(&self, record: &Record, member: &Member) -> Option<Object> {
        let (Body::Files { root, .. }, Place::File { path, version, .. }) = (&self.body, member.place) else {
            return None;
        };
        let version = String::from_utf8_lossy(record.text(version)).into_owned();
        Some(Object { location: root.join(record.text(path)), size: member.size, version, modified: None })
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.body, Body::Columns(_) | Body::Sequence(_))
    }

    pub fn note(&self) -> Option<&Note> {
        if let Body::Tar { index, .. } = &self.body { index.summary.note.as_ref() } else { None }
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known.text == name)
    }

    pub fn info(&self) -> ShardInfo {
        ShardInfo {
            url: self.location.url(),
            kind: self.kind,
            samples: self.samples,
            ignored: self.ignored.count,
            ignored_names: self.ignored.names.clone(),
            warnings: self.warnings.iter().map(|warning| format!("{}: {warning}", self.location)).collect(),
        }
    }
}

/// Formatting would cost more than all else that a tiny sample needs.
pub(crate) fn push_digits(out: &mut Vec<u8>, number: u64) {
    if number >= 10 {
        push_digits(out, number / 10);
    }
    out.push(b'0' + (number % 10) as u8);
}
