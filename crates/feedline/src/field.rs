//! What to take from each sample.

use feedline_core::{DType, ErrorKind, Result, printable};
use feedline_image::{Pipeline, Transform};
use serde::{Deserialize, Serialize};

use crate::content::Number;
use crate::names::{BARE, is_image_member};
use crate::record::{LABEL, Member, Place, Record};
use crate::shard::{Body, Shard};
use crate::source::encoding;

/// Endings that mean the same.
const SPELLINGS: [&[&str]; 2] = [&["jpg", "jpeg", "jpe", "jfif"], &["tif", "tiff"]];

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
    Float {
        member: String,
        dtype: DType,
    },
    /// In UTF-8, unless another encoding is named.
    Text {
        member: String,
        encoding: Option<String>,
    },
    Json {
        member: String,
    },
    /// An npy file, or numbers that are written as text.
    Array {
        member: String,
        options: ArrayOptions,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArrayOptions {
    /// By default an npy file's own type, and float32 for text.
    pub dtype: Option<DType>,
    /// Fills the first axis up to this with `pad`.
    pub length: Option<u64>,
    #[serde(with = "as_text")]
    pub pad: f64,
    /// Cuts a longer array to `length`, rather than refusing it.
    pub truncate: bool,
}

/// JSON has no NaN, which is a common padding.
mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &f64, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}

/// Whether two of `fields` name images that cannot be the same file, such as `jpg` for a photo and `png` for its mask.
pub(crate) fn name_different_images(fields: &[Field]) -> bool {
    fn images(field: &Field) -> Vec<&str> {
        let usual = |name| SPELLINGS.iter().find(|same| same.contains(&name)).map_or(name, |same| same[0]);
        field.alternatives().filter(|name| is_image_member(name)).map(usual).collect()
    }
    let named: Vec<_> = fields.iter().map(images).filter(|names| !names.is_empty()).collect();
    named.iter().any(|one| named.iter().any(|other| !one.iter().any(|name| other.contains(name))))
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
            Self::Float { dtype, .. } if dtype.kind() != 'f' => {
                return Err(wrong(format!(
                    "Float: dtype must be a floating-point type, not {}",
                    dtype.name()
                )));
            }
            Self::Text { encoding: Some(name), .. } => _ = encoding::by_name(name)?,
            Self::Array { options: ArrayOptions { dtype: Some(dtype), pad, .. }, .. } => {
                let fits = Number::Float(*pad).write(&mut [0; 8][..dtype.size()], *dtype);
                fits.map_err(|_| wrong(format!("Array: pad={pad} is no value of {}", dtype.name())))?;
            }
            _ => {}
        }
        if let Self::Image { member: Some(member), .. }
        | Self::Int { member, .. }
        | Self::Float { member, .. }
        | Self::Text { member, .. }
        | Self::Json { member }
        | Self::Array { member, .. }
        | Self::Bytes { member } = &mut self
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
            Self::Int { member, .. }
            | Self::Float { member, .. }
            | Self::Text { member, .. }
            | Self::Json { member }
            | Self::Array { member, .. }
            | Self::Bytes { member } => Some(member),
            Self::Key | Self::Valid | Self::Raw => None,
        }
    }

    /// The members that it would read, in the order that they are tried.
    pub(crate) fn alternatives(&self) -> impl Iterator<Item = &str> {
        self.member().into_iter().flat_map(|names| names.split(';'))
    }

    pub(crate) fn pipeline(&self) -> Option<&Pipeline> {
        if let Self::Image { pipeline, .. } = self { Some(pipeline) } else { None }
    }

    /// Says where its arguments may not do what was meant.
    #[doc(hidden)]
    pub fn warning(&self) -> Option<String> {
        self.pipeline()?.order_warning()
    }

    /// Whether its rows are written straight into one array, and so must agree in shape.
    pub(crate) fn is_shaped(&self) -> bool {
        matches!(self, Self::Image { .. } | Self::Array { .. })
    }

    pub(crate) fn wants_label(&self) -> bool {
        self.alternatives().any(|name| name == LABEL)
    }

    /// The members of `record` that this field reads, or why it cannot.
    pub(crate) fn select<'a>(&self, record: &'a Record, shard: &Shard) -> Result<&'a [Member], String> {
        let (members, name) = (&record.members[..], |member: &Member| &shard.names[member.name]);
        let is_tar = matches!(shard.body, Body::Tar { .. });
        let missing = |wanted: &str| {
            let present: Vec<_> =
                members.iter().take(20).map(|member| printable(&name(member).text)).collect();
            let rule = match present.iter().any(|name| name.contains('.')) {
                true => ". A member's name is all that follows the first dot of the file's name",
                false if self.wants_label() && !is_tar => ". Labels come from class folders or a label list",
                false => "",
            };
            format!("it has no {wanted}, only {present:?}{rule}. Name one of those in the field")
        };
        // A list's empty cell is the empty string, which is no number, array or JSON.
        let takes_empty = matches!(self, Self::Text { .. } | Self::Bytes { .. });
        let is_value =
            |member: &&Member| takes_empty || member.size > 0 || !matches!(member.place, Place::Text(_));
        let named = |wanted: &str| members.iter().find(|member| name(member).text == wanted);
        let find = |wanted: &str| named(wanted).filter(is_value);
        let mut images = members.iter().filter(|member| name(member).is_image);
        let Some(wanted) = self.member() else {
            return match (self, images.next(), images.next()) {
                (Self::Raw, ..) => Ok(members),
                (Self::Image { .. }, None, _) => {
                    find(BARE).map(std::slice::from_ref).ok_or_else(|| missing("image"))
                }
                (Self::Image { .. }, Some(only), None) => Ok(std::slice::from_ref(only)),
                (Self::Image { .. }, Some(first), Some(second)) => {
                    let [first, second] = [first, second].map(|member| printable(&name(member).text));
                    Err(format!(
                        "it has several images, {first:?} and {second:?} among them. Name one in the field"
                    ))
                }
                _ => Ok(&[]),
            };
        };
        let alternatives = || wanted.split(';');
        let respelt = || {
            let spellings = SPELLINGS.iter().filter(|same| alternatives().any(|name| same.contains(&name)));
            spellings.flat_map(|same| same.iter()).find_map(|name| find(name))
        };
        // Outside a tar an ending is only a part of the file's name, so any image's ending means the image,
        // unless the fields tell images apart by their endings.
        let sole = || {
            let is_ending = |name: &str| !shard.exact_endings && is_image_member(name) && !name.contains('.');
            let any_image = !is_tar && alternatives().any(|name| name == "image" || is_ending(name));
            images.next().filter(|_| any_image && images.next().is_none())
        };
        let found = find(wanted).or_else(|| alternatives().find_map(find)).or_else(respelt).or_else(sole);
        found.map(std::slice::from_ref).ok_or_else(|| match alternatives().find_map(named) {
            Some(_) => {
                format!("its cell for {wanted:?} is empty. Fill it in, with [] for an array of no items")
            }
            None => missing(&format!("member {wanted:?}")),
        })
    }

    /// Whether this field and `other` can fill the same column.
    pub(crate) fn fits(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Image { pipeline: a, .. }, Self::Image { pipeline: b, .. }) => {
                (a.channels(), a.layout, a.sample()) == (b.channels(), b.layout, b.sample())
            }
            (Self::Int { dtype: a, .. }, Self::Int { dtype: b, .. })
            | (Self::Float { dtype: a, .. }, Self::Float { dtype: b, .. }) => a == b,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}
