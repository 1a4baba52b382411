//! The columns of a batch. A column is dense (one array), ragged (values and offsets) or a list of objects.

use std::any::TypeId;

use crate::buffer::Buffer;
use crate::dtype::DType;
use crate::error::Result;
use crate::json::Json;

/// Contiguous numbers in C order, 64-byte aligned. In a dense column, the first axis is the batch's rows.
pub struct Array {
    buffer: Buffer,
    dtype: DType,
    shape: Vec<usize>,
}

impl Array {
    /// Fails if there is no memory for it.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self::from_buffer(Buffer::new(dtype.bytes_for(shape))?, dtype, shape.into()))
    }

    /// As [`Self::zeros`], for an array of which most stays zero.
    #[doc(hidden)]
    pub fn sparse(dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self::from_buffer(Buffer::sparse(dtype.bytes_for(shape))?, dtype, shape.into()))
    }

    /// `buffer` must have the length that `dtype` and `shape` take.
    #[doc(hidden)]
    pub fn from_buffer(buffer: Buffer, dtype: DType, shape: Vec<usize>) -> Self {
        Self { buffer, dtype, shape }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    /// The numbers, if they are of type `T`. Booleans are `u8`.
    pub fn values<T: bytemuck::Pod>(&self) -> Option<&[T]> {
        (self.dtype.type_id() == TypeId::of::<T>()).then(|| bytemuck::cast_slice(self.bytes()))
    }

    /// The same as [`Self::values`], for writing.
    pub fn values_mut<T: bytemuck::Pod>(&mut self) -> Option<&mut [T]> {
        (self.dtype.type_id() == TypeId::of::<T>()).then(|| bytemuck::cast_slice_mut(self.bytes_mut()))
    }
}

/// Rows that differ in their first axis, joined along that axis as in an Arrow list.
#[non_exhaustive]
pub struct Ragged {
    pub values: Array,
    /// Row `i` is the items of `values` from `offsets[i]` up to `offsets[i + 1]`.
    pub offsets: Vec<usize>,
}

impl Ragged {
    /// `offsets` must rise from 0 to the length of the first axis of `values`.
    #[doc(hidden)]
    pub fn new(values: Array, offsets: Vec<usize>) -> Self {
        Self { values, offsets }
    }

    /// The length of each row.
    pub fn lengths(&self) -> impl ExactSizeIterator<Item = usize> {
        self.offsets.windows(2).map(|pair| pair[1] - pair[0])
    }
}

/// A sample's members, undecoded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RawSample {
    /// The key as it is stored, which is usually but not always UTF-8.
    pub key: Vec<u8>,
    pub url: String,
    /// Sorted by name.
    pub members: Vec<(String, Vec<u8>)>,
    /// The cells of a table's row, in the order of its columns.
    pub values: Vec<(String, Json)>,
}

// A cell that is NaN does not equal itself. But programs may rely on this trait, and no other member has that flaw.
impl Eq for RawSample {}

impl RawSample {
    #[doc(hidden)]
    pub fn new(key: Vec<u8>, url: String, members: Vec<(String, Vec<u8>)>) -> Self {
        Self { key, url, members, values: Vec::new() }
    }
}

/// One row's arrays, each with its name.
pub type NamedArrays = Vec<(&'static str, Array)>;

/// One field's values, one for each row.
#[non_exhaustive]
pub enum Column {
    Array(Array),
    Ragged(Ragged),
    Bytes(Vec<Vec<u8>>),
    Keys(Vec<Vec<u8>>),
    Text(Vec<String>),
    Json(Vec<Json>),
    Raw(Vec<RawSample>),
    /// An array for each row, of any shape.
    Unstacked(Vec<Array>),
    /// Several arrays for each row, such as the boxes and the labels of a picture's objects.
    Named(Vec<NamedArrays>),
}

impl Column {
    /// The numbers of a dense or ragged column, if they are of type `T`. Booleans are `u8`.
    pub fn values<T: bytemuck::Pod>(&self) -> Option<&[T]> {
        match self {
            Self::Array(values) | Self::Ragged(Ragged { values, .. }) => values.values(),
            _ => None,
        }
    }
}
