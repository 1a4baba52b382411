//! The container of a table whose columns are stored in spans.

use std::sync::Arc;

use arrow_array::ArrayRef;
use feedline_core::{DecodeError, ErrorKind, Json, Limit, Result, memory, quietly};
use feedline_store::Object;

use super::cell::content_at;
use super::members::{Members, Source};
use super::partitions::partitions;
use super::spans::{Span, cut_into_blocks};
use super::value::value_at;
use crate::container::{Container, Unit};
use crate::content::Content;
use crate::context::Context;
use crate::record::{Member, Record};
use crate::shard::{Name, Shard};
use crate::table::{TableFacts, key_prefix};

const ONLY_A_PATH: &str = "the table has only the path of this file. Embed the files, as save_to_disk of `datasets` does, or give their paths to from_files";

/// A format's way to turn the `stored` bytes of a span of `column` into an array, of up to `limit` bytes.
pub(crate) trait DecodeSpan: Send + Sync + 'static {
    fn decode(&self, column: usize, span: &Span, stored: &[u8], limit: u64) -> Result<ArrayRef, String>;
}

/// A table that has been opened.
pub(crate) struct Columnar<D> {
    pub kind: &'static str,
    pub object: Object,
    pub rows: u64,
    /// The spans of each column. The first `stored_columns` cover the file's data once, and any others join several.
    pub columns: Vec<Vec<Span>>,
    pub stored_columns: usize,
    pub members: Members,
    pub decoder: D,
}

/// A member's detail is the number of its span, and its row within that.
struct Table<D> {
    opened: Columnar<D>,
    sources: Arc<[Source]>,
    /// The values of the members after those of the columns.
    partitions: Vec<Json>,
    key_prefix: Vec<u8>,
}

impl<D: DecodeSpan> Columnar<D> {
    pub fn into_shard(mut self, context: &Context) -> Result<Shard> {
        let (Members { names, sources, classes }, location) =
            (std::mem::take(&mut self.members), self.object.location.clone());
        let stored: Vec<_> = self.columns[..self.stored_columns].iter().map(Vec::as_slice).collect();
        let spans = || stored.iter().copied().flatten();
        if let Some(span) = spans().find(|span| span.stored.is_empty() || span.stored.end > self.object.size)
        {
            let problem = format!(
                "it is cut or damaged: rows {:?} should lie at bytes {:?}. Copy it again",
                span.rows, span.stored
            );
            return Err(ErrorKind::Data.at(location, problem));
        }
        let largest =
            |source: &Source| self.columns[source.column].iter().map(|span| span.memory).max().unwrap_or(0);
        let units = cut_into_blocks(&stored, sources.iter().map(largest).collect());
        let sizes = spans().flat_map(|span| [span.rows.end, span.stored.end - span.stored.start]);
        let identity: Vec<_> = sizes.flat_map(u64::to_le_bytes).collect();
        let bytes = spans().fold(0, |sum: u64, span| sum.saturating_add(span.memory));

        let is_new =
            |(heading, _): &(String, Json)| names.iter().all(|name| name.text != heading.to_lowercase());
        let (headings, partitions): (Vec<_>, Vec<_>) = partitions(&location).filter(is_new).unzip();
        let facts = TableFacts { location: &location, kind: self.kind, names, bytes, identity: &identity };
        let table =
            Table { opened: self, sources: sources.into(), partitions, key_prefix: key_prefix(&location) };
        let mut shard = facts.into_shard(context, table)?;
        shard.names.extend(headings.iter().map(|heading| Name::of_column(heading)));
        Ok(Shard { classes, units: Some(units.into()), ..shard })
    }
}

impl<D: DecodeSpan> Container for Table<D> {
    fn samples(&self) -> u64 {
        self.opened.rows
    }

    fn locate(&self, row: u64, record: &mut Record) {
        record.start_numbered(&self.key_prefix, row);
        let mut at = 0;
        for (name, source) in self.sources.iter().enumerate() {
            // The columns are often cut alike.
            let spans = &self.opened.columns[source.column];
            if !spans.get(at).is_some_and(|span| span.rows.contains(&row)) {
                at = spans.partition_point(|span| span.rows.end <= row);
            }
            let Span { rows, stored, memory, .. } = &spans[at];
            let member = Member::in_unit(name, memory.div_ceil(rows.end - rows.start), stored.clone());
            record.members.push(member.with_detail([at as u64, row - rows.start]));
        }
        record.members.extend(
            (self.sources.len()..).take(self.partitions.len()).map(|name| Member::in_memory(name, 1)),
        );
    }

    fn object(&self) -> Option<&Object> {
        Some(&self.opened.object)
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        _: &'a [u8],
        scratch: &'a mut Vec<u8>,
        _: u64,
    ) -> Result<Content<'a>, DecodeError> {
        Ok(match &self.partitions[member.name - self.sources.len()] {
            Json::Null => Content::Null,
            value => {
                scratch.clear();
                value.write(scratch)?;
                Content::Json(scratch)
            }
        })
    }

    fn value(&self, member: &Member, _: &[u8]) -> Result<Json, DecodeError> {
        Ok(self.partitions[member.name - self.sources.len()].clone())
    }

    fn unpack(&self, member: &Member, stored: &[u8], limit: u64) -> Result<Box<dyn Unit>, DecodeError> {
        let column = self.sources[member.name].column;
        let span = &self.opened.columns[column][member.detail[0] as usize];
        let (first, last) = (span.rows.start, span.rows.end - 1);
        if span.memory > limit {
            let over = Limit::INFLATED_BYTES.exceeded(limit);
            return Err(format!(
                "rows {first} to {last} are stored together, and their {} bytes are {over}",
                span.memory
            )
            .into());
        }
        memory::check(span.memory as usize + stored.len())?;
        let decoded = quietly(|| self.opened.decoder.decode(column, span, stored, limit));
        let array =
            decoded.unwrap_or_else(|| Err("its decoder could not read them".into())).and_then(|array| {
                (array.len() as u64 == last - first + 1)
                    .then_some(array)
                    .ok_or("their number is wrong".into())
            });
        let array = array.map_err(|problem| {
            format!(
                "rows {first} to {last}, at bytes {:?}, are damaged ({problem}). Copy the file again",
                span.stored
            )
        })?;
        Ok(Box::new(Decoded { array, sources: self.sources.clone() }))
    }

    fn is_table(&self) -> bool {
        true
    }

    fn has_exact_names(&self) -> bool {
        true
    }
}

struct Decoded {
    array: ArrayRef,
    sources: Arc<[Source]>,
}

impl Unit for Decoded {
    fn bytes(&self) -> u64 {
        self.array.get_array_memory_size() as u64
    }

    fn content<'a>(&'a self, member: &Member, scratch: &'a mut Vec<u8>) -> Result<Content<'a>, DecodeError> {
        let (source, row) = (&self.sources[member.name], member.detail[1] as usize);
        match content_at(&self.array, &source.path, row, scratch)? {
            Content::Null if source.is_media && self.array.is_valid(row) => {
                Err(ONLY_A_PATH.to_owned().into())
            }
            content => Ok(content),
        }
    }

    fn value(&self, member: &Member) -> Result<Json, DecodeError> {
        Ok(value_at(&self.array, member.detail[1] as usize)?)
    }
}
