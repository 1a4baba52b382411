//! A dataset's labels, read without decoding its samples.

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::OpenFiles;

use super::{Dataset, Part};
use crate::content::{Content, Number, parse_label};
use crate::field::Field;
use crate::reader::{MemberReader, Sample};
use crate::record::{LABEL, Record};
use crate::shard::Body;
use crate::supply::Request;

/// Numbers from this one up are no classes.
const MOST_CLASSES: i128 = 1 << 20;

/// A label's number or, if it is not one, its text.
pub(crate) type Label = Result<i128, String>;

impl Part {
    /// Shows `visit` each sample's `member`, until that says no more. Short labels of tars are in the index.
    pub(crate) fn labels(
        &self,
        member: &str,
        cancel: &Cancel,
        mut visit: impl FnMut(Label) -> bool,
    ) -> Result<()> {
        let field = Field::Bytes { member: member.into() }.checked()?;
        let (files, mut record) = (OpenFiles::default(), Record::default());
        let mut reader = MemberReader::new(&files, cancel)?;
        for (at, stored) in self.selection.iter().enumerate() {
            if at.is_multiple_of(256) {
                cancel.check()?;
            }
            let number = self.shards.locate(stored, &mut record);
            let mut shard = &self.shards.list[number];
            let item = matches!(shard.body, Body::Sequence(_)).then(|| Request::send(self, at as u64, None));
            if let Some(item) = &item {
                shard = Request::item(item, &mut record)?;
            }
            let sample = Sample { shards: &self.shards, number, shard, record: &record, fetched: None };
            let found = field
                .select(&record, shard)
                .map_err(|problem| ErrorKind::MissingField.at(sample.place(), problem))?;
            reader.next_sample();
            let label = match record
                .known(&found[0])
                .map_or_else(|| reader.read(&sample, &found[0]), |bytes| Ok(Content::Bytes(bytes)))?
            {
                Content::Bytes(bytes) => parse_label(bytes),
                cell => match cell.number().map_err(|problem| sample.bad(&found[0], problem))? {
                    Number::Int(number) => Ok(number),
                    other => Err(other.to_string()),
                },
            };
            if !visit(label) {
                break;
            }
        }
        Ok(())
    }

    /// The member of the first integer field, or else `cls`.
    pub(crate) fn label_member(&self) -> &str {
        self.fields
            .iter()
            .find(|field| matches!(field, Field::Int { .. }))
            .and_then(Field::member)
            .unwrap_or(LABEL)
    }

    fn classes(&self, cancel: &Cancel) -> Result<Vec<String>> {
        let shards = &self.shards;
        if !shards.classes.names.is_empty()
            || shards.list.iter().any(|shard| matches!(shard.body, Body::Sequence(_)))
        {
            return Ok(shards.classes.names.clone());
        }
        // Those of all the stored samples, so that the parts of a split agree.
        let (whole, mut count) = (self.whole(), Some(0));
        let read = whole.labels(self.label_member(), cancel, |label| {
            let label = label.ok().filter(|label| (0..MOST_CLASSES).contains(label));
            count = count.zip(label).map(|(count, label)| (label + 1).max(count));
            count.is_some()
        });
        match read {
            Err(error) if matches!(error.kind(), ErrorKind::MissingField | ErrorKind::Data) => Ok(Vec::new()),
            read => read.map(|()| (0..count.unwrap_or(0)).map(|number| number.to_string()).collect()),
        }
    }
}

impl Dataset {
    /// The name of each class, by its number. Labels that are only numbers stand for themselves.
    ///
    /// It is empty for data with no classes, and for a mix whose datasets name them differently.
    pub fn classes(&self, cancel: &Cancel) -> Result<Vec<String>> {
        let all = self.parts.iter().map(|part| part.classes(cancel)).collect::<Result<Vec<_>>>()?;
        let longest = all.iter().max_by_key(|names| names.len()).cloned().unwrap_or_default();
        Ok(if all.iter().all(|names| longest.starts_with(names)) { longest } else { Vec::new() })
    }
}
