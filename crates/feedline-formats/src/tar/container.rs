//! Reads the members of a tar through its index.

use std::path::PathBuf;

use feedline_core::{DecodeError, ErrorKind};
use feedline_store::{Location, Object};

use super::index::{Index, MAX_INLINE, header_check};
use super::pack_note::PackNote;
use crate::container::Container;
use crate::content::Content;
use crate::digest::TAR_BLOCK;
use crate::names::{Ignored, SIDECAR_SUFFIX};
use crate::record::{Member, Record};
use crate::shard::{Name, Shard};

pub(super) const EMPTY_ADVICE: &str =
    "A sample is the files that share a name up to its first dot, such as 0001.jpg and 0001.cls";

/// The content of `member`, whose `stored` bytes must begin with the header that the index knows.
pub(super) fn checked_content<'a>(member: &Member, stored: &'a [u8]) -> Result<Content<'a>, String> {
    let (header, content) = stored.split_at(TAR_BLOCK as usize);
    (u64::from(header_check(header)) == member.detail[0]).then_some(Content::Bytes(content)).ok_or_else(
        || {
            let offset = member.range().unwrap_or_default().start;
            format!(
                "the member at offset {offset} is not the one that the index lists, so the shard has changed"
            )
        },
    )
}

/// The index's copy of a short member.
pub(super) fn inline_content(member: &Member) -> Option<&[u8]> {
    (member.size <= MAX_INLINE as u64).then(|| &bytemuck::bytes_of(&member.detail[1])[..member.size as usize])
}

/// A member's range is its header block and its content. Its detail is the header's check value, and then a copy of
/// the content if that is short.
pub struct Tar {
    pub(super) location: Location,
    /// The tar itself or, if that is compressed, the file that it was unpacked to.
    pub data: Object,
    pub index: Index,
    /// Where the cache keeps the index.
    pub(super) index_path: PathBuf,
}

impl Tar {
    pub(super) fn shard(location: &Location, data: Object, index: Index, index_path: PathBuf) -> Shard {
        let summary = &index.summary;
        Shard {
            bytes: summary.bytes,
            digest: summary.digest,
            names: summary.names.iter().cloned().map(Name::new).collect(),
            classes: summary.note.as_ref().map(|note| note.classes.clone()).unwrap_or_default(),
            ignored: Ignored { count: summary.ignored, names: summary.ignored_names.clone() },
            warnings: summary.warnings.clone(),
            keys_are_paths: true,
            empty_advice: Some(EMPTY_ADVICE),
            ..Shard::unmeasured(location, "tar", Self { location: location.clone(), data, index, index_path })
        }
    }

    /// The container of `shard`, if that is a tar.
    pub fn from_shard(shard: &Shard) -> Option<&Self> {
        shard.container_as()
    }

    /// The note that `pack` wrote into `shard`, if any.
    pub fn pack_note(shard: &Shard) -> Option<&PackNote> {
        Self::from_shard(shard)?.index.summary.note.as_ref()
    }
}

impl Container for Tar {
    fn plain_after(&self) -> Option<u64> {
        Some(TAR_BLOCK)
    }

    fn samples(&self) -> u64 {
        self.index.summary.samples
    }

    fn locate(&self, sample: u64, record: &mut Record) {
        self.index.read(sample, record);
    }

    fn locate_all(&self, visit: &mut dyn FnMut(&Record)) {
        self.index
            .walk(0..self.samples(), &mut Record::default(), visit)
            .expect("the index has been checked");
    }

    fn object(&self) -> Option<&Object> {
        Some(&self.data)
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        _scratch: &'a mut Vec<u8>,
        _limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        checked_content(member, stored).map_err(|problem| {
            let remedy = format!(
                "Delete {} and any {SIDECAR_SUFFIX} file beside the shard, or run `feedline index` on it",
                self.index_path.display()
            );
            ErrorKind::Storage.at(&self.location, format!("{problem}. {remedy}")).into()
        })
    }

    fn peek<'a>(&self, member: &'a Member) -> Option<&'a [u8]> {
        inline_content(member)
    }

    fn has_exact_names(&self) -> bool {
        true
    }
}
