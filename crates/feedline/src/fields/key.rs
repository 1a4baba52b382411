//! The field for a sample's key.

use feedline_core::{DecodeError, Result};
use feedline_formats::Selector;

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Row, Value};
use super::workspace::Workspace;

#[derive(Debug)]
pub(super) struct KeyCodec;

impl FieldCodec for KeyCodec {
    fn selector(&self) -> Result<Selector> {
        Ok(Selector::NOTHING)
    }

    fn decode(&self, input: &mut Input, _: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        Ok(Value(Row::Key(input.key().to_vec())))
    }
}
