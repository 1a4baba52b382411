//! Reads a dataset's labels without decoding its samples.

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_formats::content::{Content, Number, parse_label};
use feedline_formats::{ReadAs, Record, Selector};

use super::definition::Dataset;
use super::part::Part;
use crate::read::{Located, MemberReader, ReadContext, Request};

/// Numbers from this one up are no classes.
const MOST_CLASSES: i128 = 1 << 20;

/// A label's number or, if it is not one, its text.
pub(crate) type Label = Result<i128, String>;

impl Part {
    /// Calls `visit` with each sample's `member` until it returns false. Short labels of tars cost no reads.
    pub(crate) fn labels(
        &self,
        member: &str,
        cancel: &Cancel,
        mut visit: impl FnMut(Label) -> bool,
    ) -> Result<()> {
        let (selector, mut record) = (Selector::named(member, ReadAs::Bytes)?, Record::default());
        let mut reader = MemberReader::new(&ReadContext::new()?, cancel);
        for (at, stored) in self.selection.iter().enumerate() {
            if at.is_multiple_of(256) {
                cancel.check()?;
            }
            let item = self.shards.has_callback().then(|| Request::send(&self.shards, stored, None));
            let sample =
                Located::new(&self.shards, stored, &mut record, None, item.as_ref(), Default::default())?;
            let member = &sample.select(&selector)?[0];
            reader.end_sample();
            let known = sample.shard.known(sample.record, member).map(Content::Bytes);
            let label = match known.map_or_else(|| reader.read(&sample, member), Ok)? {
                Content::Bytes(bytes) => parse_label(bytes),
                array => match array.number().map_err(|problem| sample.bad(member, problem))? {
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

    fn classes(&self, cancel: &Cancel) -> Result<Vec<String>> {
        let shards = &self.shards;
        if !shards.class_names().is_empty() || shards.has_callback() {
            return Ok(shards.class_names().to_vec());
        }
        // The labels of all the stored samples count, so that the parts of a split agree.
        let (whole, mut count) = (Self::whole(shards.clone(), self.fields.clone()), Some(0));
        let read = whole.labels(self.fields.label_member(), cancel, |label| {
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
