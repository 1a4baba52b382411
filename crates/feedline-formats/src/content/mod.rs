//! What a member holds, and the values that fields make of it. A problem is text; the caller adds the place.

mod cell;
mod json;
pub mod npy;
mod number;
mod text;

use std::io::Read;

use feedline_core::{Limit, memory};

pub use cell::{ArrayView, Shape};
pub use json::parse_json;
pub use number::{Number, parse_numbers};
pub use text::{parse_label, parse_text, start_of};

#[derive(Clone, Copy)]
pub enum Content<'a> {
    Bytes(&'a [u8]),
    /// Numbers that lie in memory as they are.
    Array(ArrayView<'a>),
}

impl<'a> Content<'a> {
    /// An npy file is seen as its numbers.
    pub fn unwrapped(self, scratch: &'a mut Vec<u8>) -> Result<Self, String> {
        match self {
            Self::Bytes(bytes) if bytes.starts_with(npy::MAGIC) => {
                npy::parse(bytes, scratch).map(Self::Array)
            }
            _ => Ok(self),
        }
    }

    /// As a file called `name` would hold it.
    pub fn to_file(self, name: &str) -> Result<Vec<u8>, String> {
        match self {
            Self::Bytes(bytes) => memory::copy(bytes),
            Self::Array(cell) if name == "png" && cell.is_picture() => cell.to_png(),
            Self::Array(cell) if cell.shape.is_empty() => Ok(cell.get(0).to_string().into_bytes()),
            Self::Array(cell) => memory::check(cell.bytes.len()).map(|()| npy::write(&cell)),
        }
    }

    pub fn bytes(self) -> Result<&'a [u8], String> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Array(_) => Err("it holds numbers, not text. Use Array, Int or Float for it".into()),
        }
    }

    pub fn number(self) -> Result<Number, String> {
        match self {
            Self::Array(cell) if cell.len() == 1 => Ok(cell.get(0)),
            Self::Array(cell) => Err(format!("it holds {} numbers, not one. Use Array for it", cell.len())),
            Self::Bytes(bytes) => {
                memory::check(3 * bytes.len())?;
                let text = encoding_rs::UTF_8.decode(bytes).0;
                Number::parse(text.trim()).ok_or_else(|| {
                    let start = start_of(text.trim());
                    format!("{start:?} is not a number. Use Text, Array or Field(member, decode=...) for other content")
                })
            }
        }
    }
}

/// Reads all of `stream` into `out`, which grows only as bytes really come, and not past `limit`.
pub fn inflate(stream: impl Read, limit: u64, out: &mut Vec<u8>) -> std::io::Result<()> {
    out.clear();
    stream.take(limit.saturating_add(1)).read_to_end(out)?;
    match out.len() as u64 > limit {
        true => Err(std::io::Error::other(format!("its size is {}", Limit::INFLATED_BYTES.exceeded(limit)))),
        false => Ok(()),
    }
}
