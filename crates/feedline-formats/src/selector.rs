//! Finds the members that a field reads.

use std::slice;

use feedline_core::path::{has_ending, split_ending};
use feedline_core::{DType, ErrorKind, Result, printable, spelt};
use serde::{Deserialize, Serialize};

use crate::names::{
    LABEL, NO_ENDING, PLUGIN_IMAGE_ENDINGS, SOUND_ENDINGS, VIDEO_ENDINGS, is_image_member, member_name,
};
use crate::record::{Member, Record};
use crate::shard::Shard;

/// Endings that mean the same.
const SPELLINGS: [&[&str]; 2] = [&["jpg", "jpeg", "jpe", "jfif"], &["tif", "tiff"]];

/// Which members of each sample a field reads. The engine fetches only those.
///
/// Formats see the selectors too, to tell whether labels are wanted and which files would be missed if left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selector {
    choice: Choice,
    read_as: ReadAs,
    default: Option<Vec<u8>>,
    /// Whether the text is tokenised, so that a `.txt` source is the text itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_tokenised: bool,
    /// Whether it reads sound or video, so that a folder's transcripts or label list belong to those files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_media: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Choice {
    Nothing,
    Everything,
    OnlyImage,
    /// Lower-case names with `;` between them, of which the first that a sample has is read.
    Named(String),
    /// The one image whose name is none of these, which are those of masks.
    ImageBut(Vec<String>),
}

/// How a field interprets its member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ReadAs {
    /// A value that has to be parsed, such as an array. An empty cell of a list is then a missing value.
    Value,
    /// A value that is a single number, so that a comma in it can only be a decimal one.
    Number,
    Text,
    Bytes,
    Image,
    /// Token ids, and their type in a file that has no header.
    Tokens(Option<DType>),
}

impl Selector {
    /// For a field that needs only the sample's key or position.
    pub const NOTHING: Self = Self::of(Choice::Nothing, ReadAs::Bytes);
    pub const EVERYTHING: Self = Self::of(Choice::Everything, ReadAs::Bytes);
    /// The sample's one image, whatever its name.
    pub const ONLY_IMAGE: Self = Self::of(Choice::OnlyImage, ReadAs::Image);

    const fn of(choice: Choice, read_as: ReadAs) -> Self {
        Self { choice, read_as, default: None, is_tokenised: false, is_media: false }
    }

    /// Selects a member by a name such as `cls`, or the first of alternatives such as `jpg;png`. Case is ignored.
    ///
    /// A name such as `json/label` selects the member `json`, unless there is one with the whole name.
    pub fn named(member: &str, read_as: ReadAs) -> Result<Self> {
        let names: Vec<_> =
            member.split(';').map(|name| name.trim().trim_start_matches('.').to_lowercase()).collect();
        if names.contains(&String::new()) {
            let problem = format!("{member:?} is not a member's name. Write it like \"cls\" or \"jpg;png\"");
            return Err(ErrorKind::Argument.error(problem));
        }
        Ok(Self::of(Choice::Named(names.join(";")), read_as))
    }

    /// The sample's one image, apart from those that `masks` name.
    #[doc(hidden)]
    pub fn image_but<'a>(masks: impl Iterator<Item = &'a Self>) -> Self {
        let names: Vec<_> = masks.flat_map(Self::alternatives).map(str::to_owned).collect();
        Self {
            choice: if names.is_empty() { Choice::OnlyImage } else { Choice::ImageBut(names) },
            ..Self::ONLY_IMAGE
        }
    }

    /// Selects the column of a table with this very name, which is in lower case.
    #[doc(hidden)]
    pub fn exactly(name: &str) -> Self {
        Self::of(Choice::Named(name.into()), ReadAs::Bytes)
    }

    #[doc(hidden)]
    pub fn tokenised(self) -> Self {
        Self { is_tokenised: true, ..self }
    }

    /// Selects `member`, or else the first that is named like a sound.
    #[doc(hidden)]
    pub fn sound(member: Option<&str>) -> Result<Self> {
        Self::media(member.unwrap_or(&(SOUND_ENDINGS.join(";") + ";audio")))
    }

    /// Selects `member`, or else the first that is named like a video.
    #[doc(hidden)]
    pub fn video(member: Option<&str>) -> Result<Self> {
        Self::media(member.unwrap_or(&(VIDEO_ENDINGS.join(";") + ";video")))
    }

    fn media(member: &str) -> Result<Self> {
        Ok(Self { is_media: true, ..Self::named(member, ReadAs::Bytes)? })
    }

    /// Makes `content` stand in for a member that is missing, null or an empty cell.
    #[doc(hidden)]
    pub fn or(self, content: Vec<u8>) -> Self {
        Self { default: Some(content), ..self }
    }

    #[doc(hidden)]
    #[inline]
    pub fn default(&self) -> Option<&[u8]> {
        self.default.as_deref()
    }

    /// Whether one of the names is `member`, or a path into it.
    #[doc(hidden)]
    pub fn reads(&self, member: &str) -> bool {
        self.names(member) || self.path_in(member).is_some()
    }

    /// The name as it was given, in lower case, or `None` if the member is not chosen by name.
    pub fn member(&self) -> Option<&str> {
        if let Choice::Named(names) = &self.choice { Some(names) } else { None }
    }

    /// The names in the order that they are tried.
    pub fn alternatives(&self) -> impl Iterator<Item = &str> {
        self.member().into_iter().flat_map(|names| names.split(';'))
    }

    pub fn read_as(&self) -> ReadAs {
        self.read_as
    }

    /// The path into the JSON of the selected `member`, if the selector goes on beyond that name.
    #[doc(hidden)]
    #[inline]
    pub fn path_in(&self, member: &str) -> Option<&str> {
        let names = self.member().filter(|names| names.len() > member.len() + 1)?;
        names
            .split(';')
            .find_map(|name| name.strip_prefix(member)?.strip_prefix('/'))
            .filter(|_| !self.names(member))
    }

    /// Whether `member` is among the names.
    pub(crate) fn names(&self, member: &str) -> bool {
        self.alternatives().any(|name| name == member)
    }

    /// Whether the ending of `path` is among the names. It may be a long one, such as `nii.gz`.
    pub(crate) fn names_ending_of(&self, path: &[u8]) -> bool {
        self.names(&member_name(split_ending(path).1))
            || self.alternatives().any(|name| has_ending(path, &[name]))
    }

    /// The selected members of `record`. The error says why the sample has none, and what to do about it.
    #[doc(hidden)]
    #[inline]
    pub fn select<'a>(&self, record: &'a Record, shard: &Shard) -> Result<&'a [Member], String> {
        match &self.choice {
            Choice::Nothing => Ok(&[]),
            Choice::Everything => Ok(&record.members),
            Choice::OnlyImage => self.only_image(&[], record, shard).map(slice::from_ref),
            Choice::ImageBut(masks) => self.only_image(masks, record, shard).map(slice::from_ref),
            Choice::Named(names) => match self.by_name(names, record, shard) {
                Some(member) => Ok(slice::from_ref(member)),
                None if self.default.is_some() => Ok(&[]),
                None => Err(self.lacking(names, record, shard)),
            },
        }
    }

    /// The member that a selector with names chooses, if `record` has one.
    #[doc(hidden)]
    #[inline]
    pub fn pick<'a>(&self, record: &'a Record, shard: &Shard) -> Option<&'a Member> {
        self.by_name(self.member()?, record, shard)
    }

    fn only_image<'a>(
        &self,
        except: &[String],
        record: &'a Record,
        shard: &Shard,
    ) -> Result<&'a Member, String> {
        let mut images =
            images(record, shard).filter(|member| !except.contains(&shard.names[member.name].text));
        match (images.next(), images.next()) {
            (Some(only), None) => Ok(only),
            (Some(first), Some(second)) => {
                let [first, second] = [first, second].map(|member| printable(&shard.names[member.name].text));
                Err(format!(
                    "it has several images, {first:?} and {second:?} among them. Name one in the field"
                ))
            }
            (None, _) => {
                let mut others = [NO_ENDING].into_iter().chain(PLUGIN_IMAGE_ENDINGS);
                others
                    .find_map(|name| self.find(name, record, shard))
                    .ok_or_else(|| self.missing("image", record, shard))
            }
        }
    }

    fn by_name<'a>(&self, names: &str, record: &'a Record, shard: &Shard) -> Option<&'a Member> {
        let find = |name: &str| self.find(name, record, shard);
        let other_spelling = || {
            let spellings =
                SPELLINGS.iter().filter(|same| self.alternatives().any(|name| same.contains(&name)));
            spellings.flat_map(|same| same.iter()).find_map(|name| find(name))
        };
        // In a folder, an ending is only a part of the file's name, so any image's ending means the sample's image.
        let sole_image = || {
            let is_ending = |name: &str| !shard.exact_endings && is_image_member(name) && !name.contains('.');
            let takes_any = !shard.container.has_exact_names()
                && self.alternatives().any(|name| name == "image" || is_ending(name));
            let mut images = images(record, shard);
            images.next().filter(|_| takes_any && images.next().is_none())
        };
        let found = find(names).or_else(|| self.alternatives().find_map(find));
        let parent = || self.alternatives().find_map(|name| find(name.split_once('/')?.0));
        found.or_else(parent).or_else(other_spelling).or_else(sole_image)
    }

    fn lacking(&self, names: &str, record: &Record, shard: &Shard) -> String {
        match self.alternatives().find_map(|name| called(name, record, shard)) {
            Some(_) => format!(
                "its cell for {names:?} is empty. Fill it in, with [] for an array of no items, or give the field {}",
                spelt("a default", "default=")
            ),
            None => self.missing(&format!("member {names:?}"), record, shard),
        }
    }

    /// The member called `name`, unless it is an empty cell and the field needs a value.
    #[inline]
    fn find<'a>(&self, name: &str, record: &'a Record, shard: &Shard) -> Option<&'a Member> {
        let takes_empty = matches!(self.read_as, ReadAs::Text | ReadAs::Bytes) && self.default.is_none();
        called(name, record, shard)
            .filter(|member| member.size > 0 || takes_empty || record.inline_content(member).is_none())
    }

    fn missing(&self, wanted: &str, record: &Record, shard: &Shard) -> String {
        let present = record.members.iter().take(20).map(|member| printable(&shard.names[member.name].text));
        let present: Vec<_> = present.collect();
        let hint = if present.iter().any(|name| name.contains('.')) {
            ". A member's name is all that follows the first dot of the file's name"
        } else if self.names(LABEL) && !shard.container.has_exact_names() {
            ". Labels come from class folders or a label list"
        } else {
            ""
        };
        format!("it has no {wanted}, only {present:?}{hint}. Name one of those in the field")
    }
}

#[inline]
fn called<'a>(name: &str, record: &'a Record, shard: &Shard) -> Option<&'a Member> {
    record.members.iter().find(|member| shard.names[member.name].text == name)
}

fn images<'a>(record: &'a Record, shard: &Shard) -> impl Iterator<Item = &'a Member> {
    record.members.iter().filter(|member| shard.names[member.name].is_image)
}

/// Whether two of `selectors` name images that cannot be the same file, such as `jpg` for a photo and `png` for its mask.
pub(crate) fn name_different_images(selectors: &[Selector]) -> bool {
    fn image_names(selector: &Selector) -> Vec<&str> {
        let usual = |name| SPELLINGS.iter().find(|same| same.contains(&name)).map_or(name, |same| same[0]);
        selector.alternatives().filter(|name| is_image_member(name)).map(usual).collect()
    }
    let named: Vec<_> = selectors.iter().map(image_names).filter(|names| !names.is_empty()).collect();
    selectors.iter().any(|selector| matches!(selector.choice, Choice::ImageBut(_)))
        || named.iter().any(|one| named.iter().any(|other| !one.iter().any(|name| other.contains(name))))
}

/// Whether all that `selectors` read is `members`, and one of those `is_special`.
fn read_only(selectors: &[Selector], members: &[&str], is_special: impl Fn(&Selector) -> bool) -> bool {
    let is_served = |selector: &Selector| members.iter().any(|member| selector.names(member));
    selectors.iter().all(|selector| *selector == Selector::NOTHING || is_served(selector))
        && selectors.iter().any(is_special)
}

/// Whether `selectors` are those of a plain text file.
pub(crate) fn read_text_files(selectors: &[Selector]) -> bool {
    read_only(selectors, &["text"], |selector| selector.is_tokenised)
}

/// Whether some of `selectors` read sound or video, and none reads a picture.
pub(crate) fn read_media(selectors: &[Selector]) -> bool {
    selectors.iter().any(|selector| selector.is_media)
        && selectors.iter().all(|selector| selector.read_as != ReadAs::Image)
}

/// Whether `selectors` are those of a token file.
pub(crate) fn read_token_files(selectors: &[Selector]) -> bool {
    read_only(selectors, &["tokens", "labels"], |selector| matches!(selector.read_as, ReadAs::Tokens(_)))
}

/// Whether some of `selectors` read `member`, and all of those as a single number.
pub(crate) fn is_read_as_number(selectors: &[Selector], member: &str) -> bool {
    let mut readers = selectors.iter().filter(|selector| selector.names(member)).peekable();
    readers.peek().is_some() && readers.all(|selector| selector.read_as == ReadAs::Number)
}
