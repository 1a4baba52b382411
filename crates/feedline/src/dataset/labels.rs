//! Reads a dataset's labels without decoding its samples.

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_formats::content::{Content, Number, parse_label, parse_text};
use feedline_formats::encoding::DEFAULT_CHARSET;
use feedline_formats::names::MOST_CLASSES;
use feedline_formats::{ReadAs, Record, Selector};

use super::definition::Dataset;
use super::part::Part;
use crate::fields::set::FieldSet;
use crate::read::{Located, MemberReader, ReadContext, Request};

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
        self.contents(member, cancel, |content| {
            Ok(visit(match content {
                Content::Bytes(bytes) => parse_label(bytes),
                array => match array.number()? {
                    Number::Int(number) => Ok(number),
                    other => Err(other.to_string()),
                },
            }))
        })
    }

    /// Calls `visit` with the content of each sample's `member`, until it returns false or finds fault with one.
    fn contents(
        &self,
        member: &str,
        cancel: &Cancel,
        mut visit: impl FnMut(Content) -> Result<bool, String>,
    ) -> Result<()> {
        // A field's default counts as the content of the samples that have none.
        let own = self
            .fields
            .selectors
            .iter()
            .find(|own| own.default().is_some() && own.member() == Some(&member.to_lowercase()));
        let (selector, mut record) =
            (own.cloned().map_or_else(|| Selector::named(member, ReadAs::Bytes), Ok)?, Record::default());
        let mut reader = MemberReader::new(&ReadContext::new()?, cancel);
        for (at, stored) in self.selection.iter().enumerate() {
            if at.is_multiple_of(256) {
                cancel.check()?;
            }
            let item = self.shards.has_callback().then(|| Request::send(&self.shards, stored, None, None));
            let sample = Located::new(
                &self.shards,
                stored,
                &mut record,
                None,
                item.as_ref(),
                Default::default(),
                cancel,
            )?;
            let Some(member) = sample.select(&selector)?.first() else {
                let default = Content::Bytes(selector.default().unwrap_or_default());
                match visit(default).map_err(|problem| ErrorKind::Data.at(sample.place(), problem))? {
                    true => continue,
                    false => break,
                }
            };
            reader.end_sample();
            let known = sample.shard.known(sample.record, member).filter(|_| {
                selector.default().is_none() && selector.path_in(sample.name_of(member)).is_none()
            });
            let content = known.map_or_else(
                || reader.read_selected(&sample, member, &selector, true),
                |bytes| Ok(Content::Bytes(bytes)),
            )?;
            if !visit(content).map_err(|problem| sample.bad(member, problem))? {
                break;
            }
        }
        Ok(())
    }

    fn classes(&self, cancel: &Cancel) -> Result<Vec<String>> {
        let (shards, codecs) = (&self.shards, &self.fields.codecs);
        if let Some(own) = codecs
            .iter()
            .find_map(|codec| codec.classes())
            .filter(|_| !codecs.iter().any(|codec| codec.is_label()))
        {
            return Ok(own.to_vec());
        }
        if !shards.class_names().is_empty() || shards.has_callback() {
            return Ok(shards.class_names().to_vec());
        }
        // The labels of all the stored samples count, so that the parts of a split agree.
        let (whole, mut count) = (Self::whole(shards.clone(), self.fields.clone()), Some(0));
        let default =
            self.fields.selectors.iter().find(|own| own.member() == Some(self.fields.label_member()));
        let default = default.and_then(Selector::default).map(parse_label);
        let read = whole.labels(self.fields.label_member(), cancel, |label| {
            if default.as_ref() == Some(&label) && !label.as_ref().is_ok_and(|label| *label >= 0) {
                return true;
            }
            let label = label.ok().filter(|label| (0..MOST_CLASSES as i128).contains(label));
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
    /// Gives the fields the arguments that depend on the data, such as the classes of tags.
    pub(crate) fn complete_fields(&mut self, cancel: &Cancel) -> Result<()> {
        let mut fields = self.fields().fields.clone();
        for field in &mut fields {
            field.complete(|member, visit| {
                self.parts.iter().try_for_each(|part| {
                    part.contents(member, cancel, |content| {
                        visit(&parse_text(content.bytes()?, DEFAULT_CHARSET)?).map(|()| true)
                    })
                })
            })?;
        }
        if fields != self.fields().fields {
            let fields = FieldSet::new(fields)?;
            *self = self.map_parts(|part| Ok(Part { fields: fields.clone(), ..part.clone() }))?;
        }
        Ok(())
    }

    /// The name of each class, by its number. Labels that are only numbers stand for themselves.
    ///
    /// It is empty for data with no classes, and for a mix whose datasets name them differently.
    pub fn classes(&self, cancel: &Cancel) -> Result<Vec<String>> {
        let all = self.parts.iter().map(|part| part.classes(cancel)).collect::<Result<Vec<_>>>()?;
        let longest = all.iter().max_by_key(|names| names.len()).cloned().unwrap_or_default();
        Ok(if all.iter().all(|names| longest.starts_with(names)) { longest } else { Vec::new() })
    }
}
