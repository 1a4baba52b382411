//! One value of a row, and its two forms: content for a field, and a value for a raw sample.

use std::borrow::Cow;
use std::io::Write;

use feedline_core::{DType, Json, memory};

use crate::content::{ArrayView, Content, Number, Shape, parse_json};

/// The most empty lists that an array with no numbers may stand for, since no stored bytes bound its other axes.
const MAX_EMPTY_LISTS: usize = 1 << 16;

pub(crate) enum Cell<'a> {
    Null,
    Bytes(&'a [u8]),
    /// UTF-8, which has not been checked.
    Text(&'a [u8]),
    /// JSON, which has not been checked.
    Json(&'a [u8]),
    /// Made by [`Self::array`], which checks that the bytes fill the shape.
    Array(Cow<'a, [u8]>, DType, Shape),
    List(Vec<Cell<'a>>),
    /// A list of one item or none. A field gets the item, or else no value.
    Optional(Option<Box<Cell<'a>>>),
}

impl<'a> Cell<'a> {
    pub fn array(bytes: impl Into<Cow<'a, [u8]>>, dtype: DType, axes: &[usize]) -> Result<Self, String> {
        let (bytes, shape) = (bytes.into(), Shape::new(axes)?);
        let lists = || axes.iter().take_while(|&&axis| axis > 0).product::<usize>();
        if shape.bytes(dtype) != Some(bytes.len()) || (bytes.is_empty() && lists() > MAX_EMPTY_LISTS) {
            return Err(format!("its {} bytes are no {} of shape {axes:?}", bytes.len(), dtype.name()));
        }
        Ok(Self::Array(bytes, dtype, shape))
    }

    pub fn number(number: Number, dtype: DType) -> Result<Self, String> {
        let mut bytes = vec![0; dtype.size()];
        number.write(&mut bytes, dtype).map_err(|_| format!("{number} is no {}", dtype.name()))?;
        Self::array(bytes, dtype, &[])
    }

    /// Whether it is an image file, or pixels with an axis for the channels.
    pub fn is_image(&self) -> bool {
        match self {
            // Text may start like a picture, as "BMW" does.
            Self::Bytes(bytes) => feedline_image::is_image(bytes) && str::from_utf8(bytes).is_err(),
            &Self::Array(ref bytes, dtype, shape) => {
                shape.len() == 3 && ArrayView { bytes, dtype, shape }.is_image()
            }
            Self::Optional(Some(item)) => item.is_image(),
            _ => false,
        }
    }

    pub fn into_content(self, scratch: &'a mut Vec<u8>) -> Result<Content<'a>, String> {
        Ok(match self {
            Self::Null | Self::Json(b"null") | Self::Optional(None) => Content::Null,
            Self::Bytes(bytes) | Self::Text(bytes) => Content::Bytes(bytes),
            Self::Json(json) => Content::Json(json),
            Self::Array(Cow::Borrowed(bytes), dtype, shape) => {
                Content::Array(ArrayView { bytes, dtype, shape })
            }
            Self::Array(Cow::Owned(bytes), dtype, shape) => {
                *scratch = bytes;
                Content::Array(ArrayView { bytes: scratch, dtype, shape })
            }
            Self::Optional(Some(item)) => item.into_content(scratch)?,
            list @ Self::List(_) => {
                scratch.clear();
                write_json(&list.into_value()?, scratch)?;
                Content::Json(scratch)
            }
        })
    }

    pub fn into_value(self) -> Result<Json, String> {
        Ok(match self {
            Self::Null => Json::Null,
            Self::Bytes(bytes) => Json::Bytes(memory::copy(bytes)?),
            Self::Text(text) => Json::Text(
                String::from_utf8(memory::copy(text)?)
                    .map_err(|_| "its text is not UTF-8. Read it with Bytes")?,
            ),
            Self::Json(json) => parse_json(json)?,
            Self::Array(ref bytes, dtype, shape) => {
                let array = ArrayView { bytes, dtype, shape };
                memory::check(array.count().saturating_mul(size_of::<Json>() * shape.len()))?;
                array.to_json()
            }
            Self::Optional(item) => {
                Json::List(Vec::from_iter(item.map(|item| item.into_value()).transpose()?))
            }
            Self::List(items) => {
                memory::check(items.len() * size_of::<Json>())?;
                Json::List(items.into_iter().map(Self::into_value).collect::<Result<_, _>>()?)
            }
        })
    }
}

/// Writes lists of numbers and strings as Python's `json` would.
fn write_json(value: &Json, out: &mut Vec<u8>) -> Result<(), String> {
    memory::reserve(out, 32)?;
    let written = match value {
        Json::List(items) => {
            out.push(b'[');
            for (at, item) in items.iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                write_json(item, out)?;
            }
            out.write_all(b"]")
        }
        Json::Bytes(bytes) => {
            let text = str::from_utf8(bytes).map_err(|_| {
                "it is a list of byte strings that are no text, such as pictures, which no field can hold. \
                 Open the dataset with no fields to get it"
            })?;
            memory::reserve(out, 6 * text.len() + 2)?;
            serde_json::to_writer(out, text).map_err(Into::into)
        }
        Json::Int(number) => write!(out, "{number}"),
        Json::Float(number) => out.write_all(format!("{number:?}").replace("inf", "Infinity").as_bytes()),
        _ => out.write_all(b"null"),
    };
    written.map_err(|error| error.to_string())
}
