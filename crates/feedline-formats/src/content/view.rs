//! A member's content, as bytes or as an array.

use feedline_core::{memory, spelt};

use super::array::ArrayView;
use super::npy;
use super::number::Number;
use super::text::excerpt;

/// The content of one member, borrowed from the buffer that it was read into.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    /// The bytes of a file, such as a JPEG, text or an npy array.
    Bytes(&'a [u8]),
    /// Numbers that need no parsing.
    Array(ArrayView<'a>),
}

impl<'a> Content<'a> {
    /// The bytes. If the content is an array, the error says so, in words for the user.
    #[inline]
    pub fn bytes(self) -> Result<&'a [u8], String> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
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
            Self::Bytes(bytes) => memory::copy(bytes),
            Self::Array(array) if name == "png" && array.is_image() => array.to_png(),
            Self::Array(array) if array.shape.is_empty() => Ok(array.get(0).to_string().into_bytes()),
            Self::Array(array) => memory::check(array.bytes.len()).map(|()| npy::write(&array)),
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
            Self::Bytes(bytes) => {
                memory::check(3 * bytes.len())?;
                let text = encoding_rs::UTF_8.decode(bytes).0;
                Number::parse(text.trim()).ok_or_else(|| {
                    let (start, other) = (excerpt(text.trim()), spelt("Bytes", "Field(member, decode=...)"));
                    format!("{start:?} is not a number. Use Text, Array or {other} for other content")
                })
            }
        }
    }
}
