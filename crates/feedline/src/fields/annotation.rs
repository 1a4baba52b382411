//! Reads a sample's annotation, for the field that gives its objects and for a crop that looks at them.

use feedline_core::DecodeError;
use feedline_formats::content::Content;
use feedline_formats::content::objects::{Annotation, BoxFormat, parse_annotation};

use super::input::Input;

#[derive(Clone, Copy, Debug)]
pub(crate) struct AnnotationReader {
    /// The index of the field whose member is the annotation.
    pub field: usize,
    pub stored_format: Option<BoxFormat>,
    pub drops_crowds: bool,
    pub drops_difficult: bool,
}

impl AnnotationReader {
    pub fn read(&self, input: &mut Input) -> Result<Annotation, DecodeError> {
        let (sample, selector) = (input.sample, &input.selectors[self.field]);
        let member = &sample.select(selector)?[0];
        let bytes = match input.reader.read_selected(sample, member, selector, true)? {
            // An empty list from Python arrives as an array.
            Content::Array(array) if array.bytes.is_empty() => Ok(&[][..]),
            content => content.bytes(),
        };
        let parsed = bytes
            .and_then(|bytes| parse_annotation(bytes, self.stored_format, sample.shard.skeleton.as_ref()));
        let mut annotation = parsed.map_err(|problem| sample.placed(Some(member), problem.into()))?;
        annotation.objects.retain(|object| {
            !(object.is_crowd && self.drops_crowds || object.is_difficult && self.drops_difficult)
        });
        Ok(annotation)
    }
}
