//! A codec's view of the sample that it decodes.

use feedline_audio::MediaFile;
use feedline_core::{DecodeError, RawSample, Result};
use feedline_formats::content::Content;
use feedline_formats::{Member, Name, Selector};

use crate::batch::Origin;
use crate::read::{Located, MemberReader};

/// One sample, as one field sees it.
pub struct Input<'a> {
    pub(crate) reader: &'a mut MemberReader,
    pub(crate) sample: &'a Located<'a>,
    pub(crate) origin: &'a Origin,
    /// The members that this field's selector picked.
    pub(crate) members: &'a [Member],
    /// This field's index, and the selectors of all the fields.
    pub(crate) field: usize,
    pub(crate) selectors: &'a [Selector],
    /// The sample's first warning, from any field.
    pub(crate) warning: &'a mut Option<String>,
}

impl<'a> Input<'a> {
    /// The content of the selected member, decompressed if its name ends in `.gz`.
    ///
    /// For a name such as `json/label`, it is that value of the member: a string's own text, or else its JSON.
    ///
    /// # Panics
    /// If the field's selector is [`Selector::NOTHING`].
    #[inline]
    pub fn content(&mut self) -> Result<Content<'_>> {
        let selector = &self.selectors[self.field];
        match selector.default().filter(|_| self.members.is_empty()) {
            Some(default) => Ok(Content::Bytes(default)),
            None => self.reader.read_selected(self.sample, &self.members[0], selector, true),
        }
    }

    /// As [`Self::content`], but a string that a path leads to stays JSON.
    pub(super) fn json(&mut self) -> Result<Content<'_>> {
        self.reader.read_selected(self.sample, &self.members[0], &self.selectors[self.field], false)
    }

    /// Calls `work` with the selected member, which is a sound or a video.
    pub(super) fn with_media<T>(
        &mut self,
        work: impl FnOnce(MediaFile) -> Result<T, DecodeError>,
    ) -> Result<T, DecodeError> {
        self.reader.with_media(self.sample, &self.members[0], &self.selectors[self.field], work)
    }

    /// The name of the selected member, if there is one.
    pub fn member_name(&self) -> Option<&'a str> {
        self.members.first().map(|member| self.sample.name_of(member))
    }

    /// All the sample's members, undecoded. Select [`Selector::EVERYTHING`] to have them prefetched.
    pub fn raw(&mut self) -> Result<RawSample> {
        let (sample, is_table) = (self.sample, self.sample.shard.container.is_table());
        let mut raw = RawSample::new(sample.record.key.clone(), sample.shard.location.url(), Vec::new());
        raw.members.reserve_exact(if is_table { 0 } else { sample.record.members.len() });
        for member in sample.record.members.iter().filter(|member| sample.shard.names[member.name].is_raw()) {
            let Name { text, heading, hidden, .. } = &sample.shard.names[member.name];
            let name = heading.as_ref().unwrap_or(text).clone();
            match is_table && sample.record.inline_content(member).is_none() {
                true => match (self.reader.read_value(sample, member)?, raw.values.last_mut()) {
                    (part, Some((last, whole))) if *hidden && *last == name => whole.merge(part),
                    (value, _) => raw.values.push((name, value)),
                },
                false => raw.members.push((name, self.reader.read_as_file(sample, member)?)),
            }
        }
        Ok(raw)
    }

    pub fn key(&self) -> &'a [u8] {
        &self.sample.record.key
    }

    /// The seed for this sample's random choices in this epoch. All its fields get the same.
    pub fn seed(&self) -> u64 {
        self.origin.draw.seed
    }

    /// Adds a warning to the batch.
    pub fn warn(&mut self, warning: String) {
        self.warning.get_or_insert(warning);
    }
}
