//! The container of a file that has a [`Layout`].

use feedline_core::{DecodeError, Json};
use feedline_store::Object;

use super::cell::Cell;
use super::layout::Layout;
use crate::container::Container;
use crate::content::Content;
use crate::record::{Member, Record};

pub(crate) struct Rows<L> {
    pub layout: L,
    pub(super) data: Object,
    /// The column that each of the shard's names stands for.
    pub(super) columns: Vec<usize>,
    pub(super) key_prefix: Vec<u8>,
}

impl<L: Layout> Rows<L> {
    fn cell<'a>(&self, member: &Member, stored: &'a [u8]) -> Result<Cell<'a>, String> {
        self.layout.cell(self.columns[member.name], stored).map_err(|problem| {
            let start = member.range().unwrap_or_default().start;
            format!("its record, at byte {start}, cannot be read: {problem}. Copy the file again, or write it anew")
        })
    }
}

impl<L: Layout> Container for Rows<L> {
    fn samples(&self) -> u64 {
        self.layout.rows()
    }

    fn locate(&self, row: u64, record: &mut Record) {
        record.start_numbered(&self.key_prefix, row);
        let range_of = self.layout.ranges(row);
        record.members.extend(self.columns.iter().enumerate().map(|(name, &column)| {
            let (range, sharers) = range_of(column);
            // A second name for a column adds nothing to the row's size.
            let size = if name == column { (range.end - range.start).div_ceil(sharers as u64) } else { 0 };
            Member::at(name, size, range)
        }));
    }

    fn object(&self) -> Option<&Object> {
        Some(&self.data)
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        scratch: &'a mut Vec<u8>,
        _limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        Ok(self.cell(member, stored)?.into_content(scratch)?)
    }

    fn value(&self, member: &Member, stored: &[u8]) -> Result<Json, DecodeError> {
        Ok(self.cell(member, stored)?.into_value()?)
    }

    fn is_table(&self) -> bool {
        true
    }

    fn has_exact_names(&self) -> bool {
        true
    }
}
