//! The field for all of a sample's members, undecoded.

use feedline_core::{DecodeError, Result};
use feedline_formats::Selector;

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Row, Value};
use super::workspace::Workspace;

#[derive(Debug)]
pub(super) struct RawCodec;

impl FieldCodec for RawCodec {
    fn selector(&self) -> Result<Selector> {
        Ok(Selector::EVERYTHING)
    }

    fn decode(&self, input: &mut Input, _: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        Ok(Value(Row::Raw(Box::new(input.raw()?))))
    }
}
