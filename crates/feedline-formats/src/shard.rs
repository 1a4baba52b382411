//! An opened source: its container, and the facts about it that every format gives.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use feedline_store::Location;
use serde::{Deserialize, Serialize};

use crate::cache::Entry;
use crate::container::Container;
use crate::content::objects::Skeleton;
use crate::digest::{Digest, tar_bytes};
use crate::names::{Ignored, LABEL, OBJECTS, is_image_member};
use crate::record::{Member, Record};

/// What a [`Format`](crate::Format) makes of one source.
pub struct Shard {
    #[doc(hidden)]
    pub location: Location,
    /// The format's name, for [`ShardInfo::kind`].
    #[doc(hidden)]
    pub kind: &'static str,
    #[doc(hidden)]
    pub container: Box<dyn Container>,
    #[doc(hidden)]
    pub samples: u64,
    /// The names that [`Member::name`] indexes.
    #[doc(hidden)]
    pub names: Vec<Name>,
    /// The names of the classes, if the labels are stored as numbers and the source says what they stand for.
    pub classes: Vec<String>,
    /// What the user should hear about this source. The location is put before each.
    pub warnings: Vec<String>,
    /// Whether the shard is all the files below its location, so that a file written there would join it.
    #[doc(hidden)]
    pub is_whole_folder: bool,
    /// Tells this shard from all others that the process opens.
    #[doc(hidden)]
    pub id: u64,
    #[doc(hidden)]
    pub units: Option<Arc<Units>>,
    /// How the samples' annotations store their keypoints, if they do not say so themselves.
    #[doc(hidden)]
    pub skeleton: Option<Skeleton>,
    /// What the samples would take in a tar. Every format is measured so, which gives the same data the same order.
    pub(crate) bytes: u64,
    pub(crate) digest: Digest,
    /// Whether the fields tell images apart by their endings, so that one image must not answer for another.
    pub(crate) exact_endings: bool,
    /// The class names that the members refer to, if the labels are stored as names.
    pub(crate) labels: Vec<String>,
    /// Whether people typed those names, so that two similar ones are likely a slip.
    pub(crate) labels_are_handwritten: bool,
    /// Whether the keys are the files' whole paths, whose folders may name classes.
    pub(crate) keys_are_paths: bool,
    pub(crate) ignored: Ignored,
    /// The format's own advice for a source with no samples.
    pub(crate) empty_advice: Option<&'static str>,
    /// The saved table that the shard was opened from.
    pub(crate) saved_table: Option<Entry>,
}

/// How a table's rows are stored together, for the order to follow.
pub struct Units {
    /// The first row of each run that shares few stored bytes with its neighbours.
    pub block_starts: Vec<u64>,
    /// The memory that the run of an average row takes once it is decoded.
    pub block_memory: u64,
    /// For each member name, the memory that its largest unit takes.
    pub largest: Vec<u64>,
}

/// A member's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Name {
    /// In lower case.
    pub text: String,
    /// The name as a table spells it, which raw samples keep.
    pub heading: Option<String>,
    pub is_image: bool,
    /// A field may ask for a hidden member, but a raw sample leaves it out.
    pub hidden: bool,
    /// Whether it is a struct, which a raw sample puts together from the hidden members that have its heading.
    pub is_composite: bool,
}

impl Name {
    pub fn new(text: String) -> Self {
        Self { is_image: is_image_member(&text), text, heading: None, hidden: false, is_composite: false }
    }

    /// Whether a raw sample holds the member, or is put together from it.
    pub fn is_raw(&self) -> bool {
        !self.is_composite && (!self.hidden || self.heading.is_some())
    }

    pub(crate) fn of_column(heading: &str) -> Self {
        Self {
            text: heading.to_lowercase(),
            heading: Some(heading.into()),
            is_image: false,
            hidden: false,
            is_composite: false,
        }
    }
}

/// A summary of one source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ShardInfo {
    /// The source's path or URL, with no secrets.
    pub url: String,
    /// `tar`, `zip`, `folder`, `list`, `files`, `idx`, `cifar`, `parquet`, `arrow`, `jsonl`, `csv`, `coco`, `yolo`, `voc`, `arrays`, `sequence`, or an added format's name.
    pub kind: &'static str,
    pub samples: u64,
    /// The number of files that belong to no sample, and the first few of their names.
    pub ignored: u64,
    pub ignored_names: Vec<String>,
    pub warnings: Vec<String>,
}

impl Shard {
    /// Wraps `container`, which was opened from `location` by the format called `kind`. Its members index `names`.
    ///
    /// It locates every sample once, to hash the keys and member sizes into the identity that saved states check.
    pub fn new(location: &Location, kind: &'static str, names: &[&str], container: impl Container) -> Self {
        let mut shard = Self::unmeasured(location, kind, container);
        shard.names = names.iter().map(|name| Name::new(name.to_lowercase())).collect();
        let mut scratch = Vec::new();
        shard.container.locate_all(&mut |Record { key, members, .. }| {
            let sizes = members.iter().map(|member| (&shard.names[member.name].text[..], member.size));
            shard.bytes =
                members.iter().fold(shard.bytes, |sum, member| sum.saturating_add(tar_bytes(member.size)));
            shard.digest = shard.digest.then(Digest::hash_sample(key, sizes, &mut scratch));
        });
        shard
    }

    /// A shard whose names, size and digest the caller fills in, because it knows them already.
    pub(crate) fn unmeasured(location: &Location, kind: &'static str, container: impl Container) -> Self {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        Self {
            id: OPENED.fetch_add(1, Ordering::Relaxed),
            units: None,
            skeleton: None,
            location: location.clone(),
            kind,
            samples: container.samples(),
            container: Box::new(container),
            names: Vec::new(),
            classes: Vec::new(),
            warnings: Vec::new(),
            is_whole_folder: false,
            bytes: 0,
            digest: Digest::default(),
            exact_endings: false,
            labels: Vec::new(),
            labels_are_handwritten: false,
            keys_are_paths: false,
            ignored: Ignored::default(),
            empty_advice: None,
            saved_table: None,
        }
    }

    /// The container as its own type, for a format to recognise the shards that it opened.
    pub(crate) fn container_as<T: Container>(&self) -> Option<&T> {
        (&*self.container as &dyn Any).downcast_ref()
    }

    pub(crate) fn into_container<T: Container>(self) -> Option<T> {
        (self.container as Box<dyn Any>).downcast().ok().map(|container| *container)
    }

    /// The content of `member`, if it is known without a read.
    #[doc(hidden)]
    pub fn known<'a>(&self, record: &'a Record, member: &'a Member) -> Option<&'a [u8]> {
        record.inline_content(member).or_else(|| self.container.peek(member))
    }

    /// Removes the saved table that the shard was opened from, since one of its files has turned out to be changed.
    #[doc(hidden)]
    pub fn forget_saved_table(&self) {
        self.saved_table.iter().for_each(Entry::remove);
    }

    /// Whether any sample has a member called `name`.
    #[doc(hidden)]
    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known.text == name)
    }

    /// Whether its samples have objects in place of a label, so that any [`Self::classes`] are theirs.
    #[doc(hidden)]
    pub fn is_annotated(&self) -> bool {
        self.has(OBJECTS) && !self.has(LABEL) && !self.container.is_table()
    }

    #[doc(hidden)]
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
