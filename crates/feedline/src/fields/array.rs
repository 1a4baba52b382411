//! The field for an array: an npy file, numbers in memory, or numbers that are written as text.

use std::sync::Arc;

use feedline_core::{DType, DecodeError, ErrorKind, Result, option, spelt};
use feedline_formats::content::{ArrayView, Content, Number, Shape, npy, parse_numbers};
use feedline_formats::{ReadAs, Selector};
use serde::{Deserialize, Serialize};

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Value};
use super::workspace::Workspace;

/// The arguments of [`Field::Array`](crate::Field::Array).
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

/// Serialises a float as a string, because NaN is a common padding and JSON has no number for it.
mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &f64, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}

#[derive(Debug)]
pub(super) struct ArrayCodec {
    pub member: String,
    pub options: ArrayOptions,
}

/// Holds numbers that had to be parsed or reordered.
#[derive(Default)]
struct Scratch(Vec<u8>);

impl FieldCodec for ArrayCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::named(&self.member, ReadAs::Value)
    }

    fn decode(
        &self,
        input: &mut Input,
        workspace: &mut Workspace,
        output: Output,
    ) -> Result<Value, DecodeError> {
        let ArrayOptions { dtype, length, pad, truncate } = self.options;
        let array = parse(input.content()?, dtype, &mut workspace.get::<Scratch>().0)?;
        let (dtype, items) = (dtype.unwrap_or(array.dtype), array.shape.first().copied().unwrap_or(1));
        if let Some(length) = length.filter(|&length| items as u64 > length && !truncate) {
            let (name, remedy) =
                (spelt("a `length` of ", "length="), spelt("set `truncate`", "give Array truncate=True"));
            return Err(
                format!("it has {items} items, more than {name}{length}. Raise that, or {remedy}").into()
            );
        }
        let shape = length.map_or(array.shape, |length| array.shape.with_length(length as usize));
        let describe = || format!("{} of shape {:?}", dtype.name(), &*array.shape);
        output.dense_described(dtype, &shape, &describe, |out| {
            let (values, padding) = out.split_at_mut(out.len().min(array.count() * dtype.size()));
            Number::Float(pad).fill(padding, dtype)?;
            Ok(array.cast(values, dtype)?)
        })
    }

    fn check(&self, _: &[Arc<dyn FieldCodec>]) -> Result<()> {
        let ArrayOptions { dtype: Some(dtype), pad, .. } = self.options else { return Ok(()) };
        Number::Float(pad).write(&mut [0; 8][..dtype.size()], dtype).map_err(|_| {
            ErrorKind::Argument.error(format!(
                "Array: {}{pad} is no value of {}",
                spelt("a `pad` of ", "pad="),
                dtype.name()
            ))
        })
    }

    fn is_dense(&self) -> bool {
        true
    }

    fn mismatch(&self, one: &str, other: &str) -> String {
        format!(
            "the arrays of a batch must have one shape and type, but {one} and {other}. Give Array a {} to pad to, or a dtype",
            option("length")
        )
    }
}

/// The numbers in `content`. Those that are written as text become `dtype`, or else float32.
fn parse<'a>(
    content: Content<'a>,
    dtype: Option<DType>,
    scratch: &'a mut Vec<u8>,
) -> Result<ArrayView<'a>, String> {
    let text = match content {
        Content::Array(array) => return Ok(array),
        Content::Bytes(bytes) if bytes.starts_with(npy::MAGIC) => return npy::parse(bytes, scratch),
        text => encoding_rs::UTF_8.decode(text.bytes()?).0,
    };
    let dtype = dtype.unwrap_or(DType::Float32);
    scratch.clear();
    for number in parse_numbers(&text) {
        let start = scratch.len();
        scratch.resize(start + dtype.size(), 0);
        number?.write(&mut scratch[start..], dtype)?;
    }
    Ok(ArrayView { shape: Shape::new(&[scratch.len() / dtype.size()])?, bytes: scratch, dtype })
}
