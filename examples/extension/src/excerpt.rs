//! A field for a random excerpt of a text, and a second field that reads where the first one began.

use std::sync::Arc;

use feedline::fields::{FieldCodec, Input, Output, ReadAs, Selector, Value, Workspace};
use feedline::{Array, DType, DecodeError, Result};

/// Up to `longest` bytes of the member `txt`, from a random start, as a ragged column of uint8.
#[derive(Debug)]
pub struct Excerpt {
    pub longest: usize,
}

/// The start that [`Excerpt`] drew for the current sample.
#[derive(Default)]
struct DrawnStart(usize);

impl FieldCodec for Excerpt {
    fn selector(&self) -> Result<Selector> {
        Selector::named("txt", ReadAs::Text)
    }

    fn decode(&self, input: &mut Input, workspace: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        let seed = input.seed();
        let text = input.content()?.bytes()?;
        let len = text.len().min(self.longest);
        let start = (seed % (text.len() - len + 1) as u64) as usize;
        *workspace.get() = DrawnStart(start);

        let mut row = Array::zeros(DType::UInt8, &[len])?;
        row.bytes_mut().copy_from_slice(&text[start..][..len]);
        Ok(Value::ragged(row))
    }

    fn is_random(&self) -> bool {
        true
    }
}

/// Where the [`Excerpt`] at index `field` began, as a dense column of uint64.
#[derive(Debug)]
pub struct ExcerptStart {
    pub field: usize,
}

impl FieldCodec for ExcerptStart {
    fn selector(&self) -> Result<Selector> {
        Ok(Selector::NOTHING)
    }

    fn follows(&self, _: &[Arc<dyn FieldCodec>], _: &Input, _: &mut Workspace) -> Option<usize> {
        Some(self.field)
    }

    fn decode(&self, _: &mut Input, workspace: &mut Workspace, output: Output) -> Result<Value, DecodeError> {
        let start = workspace.get::<DrawnStart>().0 as u64;
        output.dense(DType::UInt64, &[], |out| {
            out.copy_from_slice(&start.to_le_bytes());
            Ok(())
        })
    }
}
