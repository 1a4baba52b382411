//! What to take from each sample.

use feedline_image::{Pipeline, Transform};
use feedline_store::{ErrorKind, Result, printable};
use serde::{Deserialize, Serialize};

use crate::DType;
use crate::index::{Member, Record};

const IMAGE_ENDINGS: [&str; 10] = ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff"];

/// One column of a batch. A `member` is a name such as `jpg`, with `;` between alternatives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Field {
    /// With no member, the sample's one image.
    Image {
        member: Option<String>,
        pipeline: Pipeline,
    },
    /// A whole number, written as text.
    Int {
        member: String,
        dtype: DType,
    },
    Bytes {
        member: String,
    },
    Key,
    /// False for padding and stand-ins.
    Valid,
    /// Every member, undecoded.
    Raw,
}

impl Field {
    pub fn image(member: &str, transforms: impl IntoIterator<Item = Transform>) -> Self {
        Self::Image { member: Some(member.into()), pipeline: Pipeline::new(transforms) }
    }

    /// As int64.
    pub fn int(member: &str) -> Self {
        Self::Int { member: member.into(), dtype: DType::Int64 }
    }

    /// Fails if the arguments make no sense. Otherwise spells the member as the index does.
    #[doc(hidden)]
    pub fn checked(mut self) -> Result<Self> {
        let wrong = |problem: String| ErrorKind::Argument.error(problem);
        match &self {
            Self::Image { pipeline, .. } => pipeline.check().map_err(wrong)?,
            Self::Int { dtype, .. } if dtype.int_range().is_none() => {
                return Err(wrong(format!("Int: dtype must be an integer type, not {}", dtype.name())));
            }
            _ => {}
        }
        if let Self::Image { member: Some(member), .. } | Self::Int { member, .. } | Self::Bytes { member } =
            &mut self
        {
            let names: Vec<_> =
                member.split(';').map(|name| name.trim().trim_start_matches('.').to_lowercase()).collect();
            if names.contains(&String::new()) {
                return Err(wrong(format!(
                    "{member:?} is not a member's name. Write it like \"cls\" or \"jpg;png\""
                )));
            }
            *member = names.join(";");
        }
        Ok(self)
    }

    pub(crate) fn member(&self) -> Option<&str> {
        match self {
            Self::Image { member, .. } => member.as_deref(),
            Self::Int { member, .. } | Self::Bytes { member } => Some(member),
            Self::Key | Self::Valid | Self::Raw => None,
        }
    }

    /// The members of `record` that this field reads, or why it cannot. `names` are those of its shard.
    pub(crate) fn select<'a>(&self, record: &'a Record, names: &[String]) -> Result<&'a [Member], String> {
        let members = &record.members[..];
        let missing = |wanted: &str| {
            let present: Vec<_> =
                members.iter().take(20).map(|member| printable(&names[member.name])).collect();
            let rule = match present.iter().any(|name| name.contains('.')) {
                true => ". A member's name is all that follows the first dot of the file's name",
                false => "",
            };
            format!("it has no {wanted}, only {present:?}{rule}. Name one of those in the field")
        };
        match (self, self.member()) {
            (_, Some(wanted)) => {
                let find = |name| members.iter().find(|member| names[member.name] == name);
                wanted
                    .split(';')
                    .find_map(find)
                    .map(std::slice::from_ref)
                    .ok_or_else(|| missing(&format!("member {wanted:?}")))
            }
            (Self::Image { .. }, None) => {
                let is_image = |name: &str| {
                    name.rsplit('.').next().is_some_and(|ending| IMAGE_ENDINGS.contains(&ending))
                };
                let mut images = members.iter().filter(|member| is_image(&names[member.name]));
                match (images.next(), images.next()) {
                    (None, _) => Err(missing("image")),
                    (Some(only), None) => Ok(std::slice::from_ref(only)),
                    (Some(first), Some(second)) => {
                        let [first, second] = [first, second].map(|member| printable(&names[member.name]));
                        Err(format!(
                            "it has several images, {first:?} and {second:?} among them. Name one in the field"
                        ))
                    }
                }
            }
            (Self::Raw, None) => Ok(members),
            (_, None) => Ok(&[]),
        }
    }

    /// Whether this field and `other` can fill the same column.
    pub(crate) fn fits(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Image { pipeline: a, .. }, Self::Image { pipeline: b, .. }) => {
                (a.mode, a.layout, a.is_float()) == (b.mode, b.layout, b.is_float())
            }
            (Self::Int { dtype: a, .. }, Self::Int { dtype: b, .. }) => a == b,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

/// A label's number or, if it is not one, its text. A byte-order mark and white space around it do not count.
pub(crate) fn parse_label(bytes: &[u8]) -> Result<i128, String> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    text.trim().parse().map_err(|_| text.trim().to_owned())
}

pub(crate) fn parse_int(bytes: &[u8], dtype: DType) -> Result<i128, String> {
    let number = parse_label(bytes).map_err(|text| {
        let start: String = text.chars().take(40).collect();
        format!("{start:?} is not a whole number. Use Field(member, decode=...) for other content")
    })?;
    match dtype.int_range().is_some_and(|range| range.contains(&number)) {
        true => Ok(number),
        false => Err(format!("{number} does not fit in {}. Give Int a wider dtype", dtype.name())),
    }
}
