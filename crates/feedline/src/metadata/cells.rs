//! The values of members, packed end to end.

use feedline_core::leb128::{put, put_bytes, take, take_bytes};
use feedline_core::{DType, memory};
use feedline_formats::content::{ArrayView, Content, Shape};

const NULL: u8 = 0;
const BYTES: u8 = 1;
const JSON: u8 = 2;
const ARRAY: u8 = 3;

/// Each cell is a tag and then its bytes with their length. An array has its type and its shape between those.
#[derive(Default)]
pub(super) struct Cells(pub Vec<u8>);

impl Cells {
    pub fn push(&mut self, content: Content) -> Result<(), String> {
        let (tag, bytes) = match content {
            Content::Array(array) => (ARRAY, array.bytes),
            Content::Json(json) => (JSON, json),
            Content::Bytes(bytes) => (BYTES, bytes),
            _ => (NULL, &[][..]),
        };
        memory::reserve(&mut self.0, 100 + bytes.len())?;
        self.0.push(tag);
        if let Content::Array(ArrayView { dtype, shape, .. }) = content {
            self.0.extend([dtype.kind() as u8, dtype.size() as u8, shape.len() as u8]);
            shape.iter().for_each(|&axis| put(&mut self.0, axis as u64));
        }
        put_bytes(&mut self.0, bytes);
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = Content<'_>> + Clone {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            Some(match *rest.split_off_first()? {
                BYTES => Content::Bytes(take_bytes(&mut rest)?),
                JSON => Content::Json(take_bytes(&mut rest)?),
                ARRAY => {
                    let &[kind, size, axes] = rest.split_off(..3)? else { return None };
                    let shape = (0..axes)
                        .try_fold(Shape::default(), |shape, _| shape.with(take(&mut rest)? as usize).ok())?;
                    Content::Array(ArrayView {
                        dtype: DType::of(kind.into(), size.into())?,
                        shape,
                        bytes: take_bytes(&mut rest)?,
                    })
                }
                _ => take_bytes(&mut rest).map(|_| Content::Null)?,
            })
        })
    }
}
