//! The list of built-in fields, and the codec of each.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use feedline_audio::AudioPipeline;
use feedline_core::{DType, ErrorKind, Result};
use feedline_formats::content::Content;
use feedline_formats::{ReadAs, Selector};
use feedline_image::{Pipeline, Sample, Transform};
use serde::{Deserialize, Serialize};

use super::annotation::AnnotationReader;
use super::array::{ArrayCodec, ArrayOptions};
use super::audio::{AudioCodec, LengthCodec};
use super::bytes::BytesCodec;
use super::codec::FieldCodec;
use super::image::ImageCodec;
use super::json::JsonCodec;
use super::key::KeyCodec;
use super::mask::MaskCodec;
use super::number::NumberCodec;
use super::objects::{ObjectsCodec, ObjectsOptions};
use super::packed::PackedCodec;
use super::raw::RawCodec;
use super::tags::{FoundTags, TagsCodec};
use super::text::TextCodec;
use super::tokens::{TokensCodec, TokensOptions};
use super::valid::ValidCodec;
use super::video::{Clip, VideoCodec};

/// Looks at one sample's text, and may find fault with it.
pub(crate) type TextVisitor<'a> = &'a mut dyn FnMut(&str) -> Result<(), String>;

/// Describes one column of a batch. A `member` is a name such as `jpg`, with `;` between alternatives,
/// or a path into a member's JSON, such as `json/label`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Field {
    /// A decoded picture. With no member, it reads the sample's one image.
    Image { member: Option<String>, pipeline: Pipeline },
    /// A whole number, such as a class label.
    Int { member: String, dtype: DType },
    /// A floating-point number, such as a score.
    Float { member: String, dtype: DType },
    /// A string, in UTF-8 unless another encoding is named.
    Text { member: String, encoding: Option<String> },
    /// Several labels, as a float32 row with a 0 or a 1 for each class. With no classes, those in the data are sorted.
    /// By default, white space, commas, semicolons and bars separate the tags. A JSON list is read too.
    Tags { member: String, classes: Option<Vec<String>>, separator: Option<String> },
    /// A parsed JSON value.
    Json { member: String },
    /// An npy file, or numbers that are written as text.
    Array { member: String, options: ArrayOptions },
    /// One member, undecoded.
    Bytes { member: String },
    /// The sample's key.
    Key,
    /// False for rows that are padding, or substitutes for bad samples.
    Valid,
    /// Every member, undecoded.
    Raw,
    /// The objects in a picture, moved as its pixels are. Each row has `boxes` and `labels`, and more on request.
    Objects { member: Option<String>, options: ObjectsOptions },
    /// A class map of any stored size, which follows the picture of the field at `image`, or else the only one.
    /// The pixels that borders and rotations add are `fill`.
    Mask { member: String, image: Option<usize>, fill: i64, dtype: Sample },
    /// A document's token ids, as a ragged column of int64. With no member, it reads `text` or else stored ids.
    Tokens { member: Option<String>, options: TokensOptions },
    /// A sound as float32, with time as its last axis. Unless all have one length, the column is unstacked.
    Audio { member: Option<String>, pipeline: AudioPipeline },
    /// The length of the sound in the field at this index, without its padding.
    Length { field: usize },
    /// The frames of a clip, which PyAV decodes and `pipeline` transforms alike. It works only from Python.
    Video { member: Option<String>, pipeline: Pipeline, clip: Clip },
    /// See [`Dataset::pack`](crate::Dataset::pack).
    #[doc(hidden)]
    Packed(PackedCodec),
    /// See [`Self::or`].
    #[doc(hidden)]
    WithDefault { field: Box<Field>, default: Vec<u8> },
    /// See [`Self::custom`].
    #[doc(hidden)]
    #[serde(skip)]
    Custom(CustomCodec),
}

impl Field {
    /// An RGB picture with its channels first.
    pub fn image(member: &str, transforms: impl IntoIterator<Item = Transform>) -> Self {
        Self::Image { member: Some(member.into()), pipeline: Pipeline::new(transforms) }
    }

    /// An int64.
    pub fn int(member: &str) -> Self {
        Self::Int { member: member.into(), dtype: DType::Int64 }
    }

    /// A field that your own codec decodes. It cannot be serialised, and equals only its own clones.
    pub fn custom(codec: impl FieldCodec) -> Self {
        Self::Custom(CustomCodec(Arc::new(codec)))
    }

    /// Gives an `Int`, `Float`, `Text` or `Array` field a value for the samples whose member is missing, null or an
    /// empty cell. `default` is the content that they get, such as `"-1"`, `"0 0 0"` or an npy file.
    pub fn or(self, default: impl Into<Vec<u8>>) -> Self {
        Self::WithDefault { field: Box::new(self), default: default.into() }
    }

    /// The members that this field, whose codec is `codec`, reads.
    pub(super) fn selector(&self, codec: &dyn FieldCodec) -> Result<Selector> {
        let Self::WithDefault { field, default } = self else { return codec.selector() };
        let fits = match **field {
            Self::Int { dtype, .. } | Self::Float { dtype, .. } => Content::Bytes(default)
                .number()
                .and_then(|number| number.write(&mut [0; 8][..dtype.size()], dtype)),
            Self::Text { .. } | Self::Array { .. } => Ok(()),
            _ => Err("only Int, Float, Text and Array take one".into()),
        };
        fits.map_err(|problem| ErrorKind::Argument.at("default", problem))?;
        Ok(codec.selector()?.or(default.clone()))
    }

    /// The codec of this field, which is number `at` of `all`. With no `all`, it can only be checked.
    pub(super) fn codec(&self, at: usize, all: &[Self]) -> Result<Arc<dyn FieldCodec>> {
        Ok(match self.clone() {
            Self::Image { member, pipeline } => Arc::new(image_codec(member, pipeline, at, all)?),
            Self::Objects { member, options } => {
                let (image, reader) =
                    (followed("Objects", options.image, all)?.0, annotation_reader(at, &options));
                Arc::new(ObjectsCodec { member, options, reader, image })
            }
            Self::Mask { member, image, fill, dtype } => {
                let (image, picture) = followed("Mask", image, all)?;
                Arc::new(MaskCodec::new(member, fill, dtype, image, &picture))
            }
            Self::Int { member, dtype } => Arc::new(NumberCodec { member, dtype, is_integer: true }),
            Self::Float { member, dtype } => Arc::new(NumberCodec { member, dtype, is_integer: false }),
            Self::Text { member, encoding } => Arc::new(TextCodec::new(member, encoding.as_deref())?),
            Self::Tags { member, classes, separator } => Arc::new(TagsCodec::new(member, classes, separator)),
            Self::Json { member } => Arc::new(JsonCodec { member }),
            Self::Array { member, options } => Arc::new(ArrayCodec { member, options }),
            Self::Bytes { member } => Arc::new(BytesCodec { member }),
            Self::Tokens { member, options } => Arc::new(TokensCodec::new(member, options)?),
            Self::Audio { member, pipeline } => Arc::new(AudioCodec { member, pipeline }),
            Self::Length { field } => Arc::new(LengthCodec(field)),
            Self::Video { member, pipeline, clip } => Arc::new(VideoCodec { member, pipeline, clip }),
            Self::Packed(codec) => Arc::new(codec),
            Self::Key => Arc::new(KeyCodec),
            Self::Valid => Arc::new(ValidCodec),
            Self::Raw => Arc::new(RawCodec),
            Self::WithDefault { field, .. } => field.codec(at, all)?,
            Self::Custom(CustomCodec(codec)) => codec,
        })
    }

    /// Fills in the arguments that depend on the data. `each_text` visits a member of every sample.
    pub(crate) fn complete(&mut self, each_text: impl FnOnce(&str, TextVisitor) -> Result<()>) -> Result<()> {
        if let Self::Tags { member, classes: classes @ None, separator } = self {
            let mut found = FoundTags::default();
            each_text(member, &mut |text| found.add(text, separator.as_deref()))?;
            let none = || {
                ErrorKind::Data.error(format!("no sample has a tag in {member:?}. Check the member's name"))
            };
            *classes = Some(Some(found.into_classes()).filter(|names| !names.is_empty()).ok_or_else(none)?);
        }
        Ok(())
    }

    /// Fails if the arguments make no sense, and gives a warning if they may not do what was meant.
    #[doc(hidden)]
    pub fn check(&self) -> Result<Option<String>> {
        let codec = self.codec(0, &[])?;
        codec.check(&[]).and_then(|()| self.selector(&*codec)).map(|_| codec.warning())
    }
}

/// The index, the member and the pipeline of each image field.
fn images(all: &[Field]) -> impl Iterator<Item = (usize, &Option<String>, &Pipeline)> + Clone {
    all.iter().enumerate().filter_map(|(at, field)| match field {
        Field::Image { member, pipeline } => Some((at, member, pipeline)),
        _ => None,
    })
}

/// The index and the pipeline of the picture that a field of `kind` follows: the `named` one, or else the only one.
fn followed(kind: &str, named: Option<usize>, all: &[Field]) -> Result<(usize, Pipeline)> {
    let mut found = images(all).filter(|(at, ..)| named.is_none_or(|named| named == *at));
    match (found.next(), found.next()) {
        (Some((at, _, pipeline)), None) => Ok((at, pipeline.clone())),
        (None, _) if all.is_empty() => Ok(Default::default()),
        (None, _) => {
            Err(ErrorKind::Argument
                .at(kind, "it follows a picture. Add an Image field, and name it as image"))
        }
        _ => Err(ErrorKind::Argument
            .at(kind, "there are several Image fields. Name the one that it follows as image")),
    }
}

fn annotation_reader(field: usize, options: &ObjectsOptions) -> AnnotationReader {
    let ObjectsOptions { stored_format, drops_crowds, drops_difficult, .. } = *options;
    AnnotationReader { field, stored_format, drops_crowds, drops_difficult }
}

/// The codec of image field `at`, which depends on the masks, the objects and the other views among `all`.
fn image_codec(member: Option<String>, pipeline: Pipeline, at: usize, all: &[Field]) -> Result<ImageCodec> {
    let named = |member: &String| Selector::named(member, ReadAs::Image);
    let masks = all
        .iter()
        .filter_map(|field| if let Field::Mask { member, .. } = field { Some(named(member)) } else { None });
    let masks = masks.collect::<Result<Vec<_>>>()?;
    let selector = member.as_ref().map_or(Ok(Selector::image_but(masks.iter())), named)?;

    let objects = all.iter().enumerate().filter_map(|(field, one)| match one {
        Field::Objects { options, .. } if pipeline.needs_boxes() => {
            Some((options.image, annotation_reader(field, options)))
        }
        _ => None,
    });
    let annotation = objects.min_by_key(|(image, _)| *image != Some(at)).map(|(_, reader)| reader);
    let alike = images(all).filter(|(_, other, theirs)| **other == member && theirs.decodes_like(&pipeline));
    let alike: Vec<_> = alike.map(|(at, ..)| at).collect();
    let sharing = (alike.len() > 1).then(|| (alike[0], alike.iter().filter(|&&other| other >= at).count()));
    Ok(ImageCodec::new(selector, pipeline, annotation, sharing))
}

#[derive(Clone, Debug)]
pub struct CustomCodec(Arc<dyn FieldCodec>);

impl PartialEq for CustomCodec {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

// Programs may rely on `Field` having these traits, which a trait object would take away.
impl UnwindSafe for CustomCodec {}
impl RefUnwindSafe for CustomCodec {}
