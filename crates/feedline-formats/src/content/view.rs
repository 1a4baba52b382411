//! A member's content, as bytes or as an array.

use std::borrow::Cow;

use feedline_core::{memory, spelt};

use super::array::ArrayView;
use super::json_path::extract_json;
use super::npy;
use super::number::Number;
use super::number_style::is_no_value;
use super::text::excerpt;

/// The content of one member, borrowed from the buffer that it was read into.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Content<'a> {
    /// The bytes of a file, such as a JPEG, text or an npy array.
    Bytes(&'a [u8]),
    /// Numbers that need no parsing.
    Array(ArrayView<'a>),
    /// The JSON of a table's cell. A field gets it as bytes, and a string without its quotes.
    Json(&'a [u8]),
    /// A cell with no value. A field gets its default in place of it, or else the sample is bad.
    Null,
}

impl<'a> Content<'a> {
    /// The bytes. If the content is an array, the error says so, in words for the user.
    #[inline]
    pub fn bytes(self) -> Result<&'a [u8], String> {
        match self {
            Self::Bytes(bytes) | Self::Json(bytes) => Ok(bytes),
            Self::Null => Ok(&[]),
            Self::Array(_) => Err("it holds numbers, not text. Use Array, Int or Float for it".into()),
        }
    }

    /// Turns an npy file into its array, and leaves any other content as it is.
    #[doc(hidden)]
    pub fn parse_npy(self, scratch: &'a mut Vec<u8>) -> Result<Self, String> {
        match self {
            Self::Bytes(bytes) if bytes.starts_with(npy::MAGIC) => {
                npy::parse(bytes, scratch).map(Self::Array)
            }
            _ => Ok(self),
        }
    }

    /// Encodes the content as a file for the member called `name`.
    #[doc(hidden)]
    pub fn to_file(self, name: &str) -> Result<Vec<u8>, String> {
        match self {
            Self::Array(array) if name == "png" && array.is_image() => array.to_png(),
            Self::Array(array) if array.shape.is_empty() => Ok(array.get(0).to_string().into_bytes()),
            Self::Array(array) => memory::check(array.bytes.len()).map(|()| npy::write(&array)),
            _ => memory::copy(self.bytes()?),
        }
    }

    /// The one number that the content holds, as text or as an array.
    #[doc(hidden)]
    #[inline]
    pub fn number(self) -> Result<Number, String> {
        match self {
            Self::Array(array) if array.count() == 1 => Ok(array.get(0)),
            Self::Array(array) => {
                Err(format!("it holds {} numbers, not one. Use Array for it", array.count()))
            }
            Self::Bytes(bytes) if bytes.starts_with(npy::MAGIC) => {
                Content::Bytes(bytes).parse_npy(&mut Vec::new())?.number()
            }
            _ => {
                let bytes = self.bytes()?;
                memory::check(3 * bytes.len())?;
                let text = encoding_rs::UTF_8.decode(bytes).0;
                let truth =
                    || ["false", "true"].iter().position(|word| text.trim().eq_ignore_ascii_case(word));
                let number =
                    Number::parse(text.trim()).or_else(|| truth().map(|truth| Number::Int(truth as i128)));
                number.ok_or_else(|| not_a_number(text.trim()))
            }
        }
    }
}

fn not_a_number(text: &str) -> String {
    let remedy = if text.is_empty() || is_no_value(text) {
        format!("Fill it in, or give the field {}", spelt("a default", "default="))
    } else if text
        .chars()
        .all(|letter| letter.is_numeric() || letter.is_whitespace() || "-.,．".contains(letter))
    {
        "Write it in ASCII digits, with a decimal point and no marks between thousands. For several numbers, use Array".into()
    } else {
        format!("Use Text, Array or {} for other content", spelt("Bytes", "Field(member, decode=...)"))
    };
    format!("{:?} is not a number. {remedy}", excerpt(text))
}

/// A cell as the file that a tar would hold for it: a string's own text, a number's digits, or an npy array.
pub fn to_plain(cell: Content) -> Result<Cow<[u8]>, String> {
    Ok(match cell {
        Content::Json([b'"', text @ .., b'"']) if !text.contains(&b'\\') => text.into(),
        Content::Json(json @ [b'"', ..]) => {
            let mut text = Vec::new();
            extract_json(json, "", true, &mut text)?;
            text.into()
        }
        Content::Array(_) => cell.to_file("")?.into(),
        _ => cell.bytes()?.into(),
    })
}
