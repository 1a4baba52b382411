//! What a codec makes of a sample.

use feedline_core::{Array, DType, DecodeError, Json, NamedArrays, RawSample};
use feedline_image::{Picture, Pipeline};

use super::stack::{RowSlot, Stack};

/// One row of one column. Make it with [`Output::dense`], a constructor, or `into` from text, bytes, JSON or named arrays.
pub struct Value(pub(crate) Row);

/// The kinds of row. Each is collated into its own kind of column.
pub(crate) enum Row {
    /// The field has not been decoded yet.
    Pending,
    /// A dense row that is in the batch's buffer already.
    Stacked,
    /// A dense row that has yet to be moved there.
    Aside(Box<Stack>),
    Ragged(Box<Array>),
    Unstacked(Box<Array>),
    Named(NamedArrays),
    /// A number, in as many of these bytes as its type has.
    Scalar(DType, [u8; 8]),
    Bytes(Vec<u8>),
    Key(Vec<u8>),
    Text(String),
    Json(Json),
    Raw(Box<RawSample>),
}

impl Value {
    /// A row of a ragged column. Rows may differ in their first axis, and in nothing else.
    pub fn ragged(row: Array) -> Self {
        Self(Row::Ragged(Box::new(row)))
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Row::Bytes(bytes))
    }
}

impl From<NamedArrays> for Value {
    fn from(arrays: NamedArrays) -> Self {
        Self(Row::Named(arrays))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self(Row::Text(text))
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        Self(Row::Json(json))
    }
}

/// The place in the batch for one field of one sample.
pub struct Output<'a, 'batch> {
    pub(crate) slot: &'a mut RowSlot<'batch>,
    pub(crate) field: usize,
    /// Names the sample's member, for a message.
    pub(crate) place: &'a dyn Fn() -> String,
}

impl Output<'_, '_> {
    /// Has `fill` write a row of a dense column straight into the batch, as little-endian numbers in C order.
    ///
    /// `fill` must write every byte, since the buffer may hold an earlier batch. An empty `shape` is a single number.
    pub fn dense(
        self,
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<(), DecodeError>,
    ) -> Result<Value, DecodeError> {
        self.dense_described(dtype, shape, &|| format!("{} of shape {shape:?}", dtype.name()), fill)
    }

    /// Writes the `picture` that `pipeline` has made, as an array of `shape`.
    pub(super) fn picture(
        self,
        picture: &Picture,
        pipeline: &Pipeline,
        shape: &[usize],
    ) -> Result<Value, DecodeError> {
        let (dtype, (width, height)) = (DType::from(pipeline.sample()), picture.size());
        if pipeline.unstacked {
            let mut buffer = self.slot.batch_pool().lend(dtype.bytes_for(shape))?;
            picture.write(&mut buffer);
            return Ok(Value(Row::Unstacked(Box::new(Array::from_buffer(buffer, dtype, shape.into())))));
        }
        self.dense_described(dtype, shape, &|| format!("{width}x{height}"), |out| {
            picture.write(out);
            Ok(())
        })
    }

    /// [`Self::dense`], with the codec's own words for the shape in case the rows of a batch differ.
    pub(super) fn dense_described(
        self,
        dtype: DType,
        shape: &[usize],
        describe: &dyn Fn() -> String,
        fill: impl FnOnce(&mut [u8]) -> Result<(), DecodeError>,
    ) -> Result<Value, DecodeError> {
        let example = || format!("{} is {}", (self.place)(), describe());
        if let Some(out) = self.slot.bytes(self.field, shape, dtype, &example) {
            return fill(out).map(|()| Value(Row::Stacked));
        }
        // Another shape than the column's is no error yet, since either sample may still be skipped.
        let mut single = Stack::new(self.slot.spare_pool(), 1, shape, dtype, example())?;
        fill(&mut single.buffer).map(|()| Value(Row::Aside(Box::new(single))))
    }
}
