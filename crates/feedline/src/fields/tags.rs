//! The field for a sample's several labels, as a row with a 0 or a 1 for each class.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use feedline_core::{DType, DecodeError, ErrorKind, Result, option};
use feedline_formats::content::{parse_text, split_tags};
use feedline_formats::encoding::DEFAULT_CHARSET;
use feedline_formats::{ReadAs, Selector};

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Value};
use super::workspace::Workspace;

/// The most classes that are found in the data. With more, the text is hardly tags.
const MOST_FOUND: usize = 1 << 17;

#[derive(Debug)]
pub(super) struct TagsCodec {
    member: String,
    separator: Option<String>,
    classes: Option<Vec<String>>,
    numbers: HashMap<String, usize>,
}

/// `tag`, or its plain form if it is a whole number such as `07`.
fn normalised(tag: String) -> String {
    tag.parse::<u64>().map_or(tag, |number| number.to_string())
}

impl TagsCodec {
    pub fn new(member: String, classes: Option<Vec<String>>, separator: Option<String>) -> Self {
        let numbers = classes.iter().flatten().cloned().map(normalised).zip(0..).collect();
        Self { member, separator, classes, numbers }
    }
}

impl FieldCodec for TagsCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::named(&self.member, ReadAs::Text)
    }

    fn decode(&self, input: &mut Input, _: &mut Workspace, output: Output) -> Result<Value, DecodeError> {
        let text = parse_text(input.content()?.bytes()?, DEFAULT_CHARSET)?;
        output.dense(DType::Float32, &[self.numbers.len()], |out| {
            out.fill(0);
            for tag in split_tags(&text, self.separator.as_deref()).into_iter().map(normalised) {
                let unknown = || {
                    format!(
                        "{tag:?} is not among the classes. Add it to {}, or check {}",
                        option("classes"),
                        option("separator")
                    )
                };
                out.as_chunks_mut().0[*self.numbers.get(&tag).ok_or_else(unknown)?] = 1f32.to_ne_bytes();
            }
            Ok(())
        })
    }

    fn check(&self, _: &[Arc<dyn FieldCodec>]) -> Result<()> {
        let problem = match &self.classes {
            _ if self.separator.as_deref() == Some("") => "separator is empty. Leave it out",
            Some(classes) if classes.is_empty() => "classes is empty. Leave it out, and they are found",
            Some(classes) if classes.len() > self.numbers.len() => {
                "classes names a class twice. Give each once"
            }
            _ => return Ok(()),
        };
        Err(ErrorKind::Argument.error(format!("Tags: {problem}")))
    }

    fn column_type(&self) -> String {
        format!("tags of {:?}", self.classes)
    }

    fn is_dense(&self) -> bool {
        true
    }

    fn classes(&self) -> Option<&[String]> {
        self.classes.as_deref()
    }
}

/// Collects the classes of a field that was given none.
#[derive(Default)]
pub(super) struct FoundTags(BTreeSet<String>);

impl FoundTags {
    pub fn add(&mut self, text: &str, separator: Option<&str>) -> Result<(), String> {
        let has_spaced_part =
            || text.split([',', ';', '|']).any(|part| part.trim().contains(char::is_whitespace));
        if separator.is_none()
            && !text.starts_with('[')
            && text.contains([',', ';', '|'])
            && has_spaced_part()
        {
            return Err(format!(
                "it is unclear whether spaces separate its tags. Give Tags a {}",
                option("separator")
            ));
        }
        self.0.extend(split_tags(text, separator).into_iter().map(normalised));
        if self.0.len() > MOST_FOUND {
            return Err(format!(
                "there are over {MOST_FOUND} different tags. Give Tags its {}",
                option("classes")
            ));
        }
        Ok(())
    }

    /// The names in sorted order. Tags that are all small numbers stand for themselves, as labels do.
    pub fn into_classes(self) -> Vec<String> {
        let number = |tag: &String| tag.parse::<usize>().ok().filter(|&number| number < MOST_FOUND);
        match self.0.iter().try_fold(0, |count: usize, tag| Some(count.max(number(tag)? + 1))) {
            Some(count) => (0..count).map(|number| number.to_string()).collect(),
            None => self.0.into_iter().collect(),
        }
    }
}
