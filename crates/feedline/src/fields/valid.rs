//! The field that is false for padding and substitutes.

use feedline_core::{DType, DecodeError, Result};
use feedline_formats::Selector;

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Row, Value};
use super::workspace::Workspace;

#[derive(Debug)]
pub(super) struct ValidCodec;

impl FieldCodec for ValidCodec {
    fn selector(&self) -> Result<Selector> {
        Ok(Selector::NOTHING)
    }

    fn decode(&self, input: &mut Input, _: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        Ok(Value(Row::Scalar(DType::Bool, u64::from(input.origin.attempt.is_none()).to_le_bytes())))
    }
}
