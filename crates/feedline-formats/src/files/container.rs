//! The container for samples whose members are stored files of their own.

use feedline_store::{Location, Object};

use super::table::Table;
use crate::container::Container;
use crate::record::{Member, Record};

/// A member's range is where its file would lie if all files lay end to end. Its detail is three offsets into the
/// record's text: the start of its path, the end of that, and the end of its version.
pub(crate) struct SeparateFiles {
    pub root: Location,
    pub table: Table,
}

impl Container for SeparateFiles {
    fn plain_after(&self) -> Option<u64> {
        Some(0)
    }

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
