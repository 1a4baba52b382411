//! Recognises and opens MindRecord files.

use std::collections::HashMap;

use feedline_core::Result;
use feedline_core::path::split_ending;
use feedline_store::{Location, Object};

use super::header::has_magic;
use super::layout::MindRecord;
use super::scan::scan;
use crate::context::Context;
use crate::format::{FileRole, Format};
use crate::rowwise::{Rows, open_rows};
use crate::shard::Shard;

pub(crate) struct MindRecordFormat;

impl Format for MindRecordFormat {
    fn name(&self) -> &'static str {
        "mindrecord"
    }

    /// The writer puts each file's number after the name that it was given.
    fn matches_name(&self, path: &[u8]) -> bool {
        split_ending(path).1.split_at_checked(self.name().len()).is_some_and(|(ending, number)| {
            ending.eq_ignore_ascii_case(self.name().as_bytes())
                && number.iter().all(|byte| b"0123456789_-".contains(byte))
        })
    }

    fn matches_start(&self, _path: &[u8], start: &[u8]) -> bool {
        has_magic(start)
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        open_rows::<MindRecord>(context, object, self.name(), |_| {
            context.reader(object).with_one_check(|reader| {
                scan(&object.location, object.size, &mut |offset, out| reader.fill(offset, out))
            })
        })
    }

    /// Warns if only some of the files that were written together are opened. MindSpore, given one, reads them all.
    fn open_many(&self, context: &Context, objects: &[&Object]) -> Result<Vec<Result<Shard>>> {
        let mut shards = context.try_each(objects, |object| self.open(context, object))?;
        let mut sets = HashMap::<_, Vec<&mut Shard>>::new();
        for shard in shards.iter_mut().flatten() {
            let rows = shard.container_as::<Rows<MindRecord>>();
            let written_with = rows.map(|rows| rows.layout.head.written_with.clone()).unwrap_or_default();
            sets.entry((shard.location.folder(), written_with)).or_default().push(shard);
        }
        // A file that could not be opened has an error of its own.
        let is_whole = sets.values().map(Vec::len).sum::<usize>() == objects.len();
        for ((_, (_, written)), mut opened) in sets {
            let count = opened.len();
            if is_whole && count < written {
                opened[0].warnings.push(format!(
                    "it is one of {written} files that were written together, and the source has only {count} of \
                     them. To read them all, name their folder or a glob, and check that none is missing"
                ));
            }
        }
        Ok(shards)
    }

    fn role(&self) -> FileRole {
        FileRole::Table
    }

    fn companions(&self, file: &Location) -> Vec<Location> {
        vec![file.with_suffix(".db")]
    }
}
