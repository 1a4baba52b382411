//! The field for a JSON value.

use feedline_core::{DecodeError, Result};
use feedline_formats::content::{Content, parse_json};
use feedline_formats::{ReadAs, Selector};

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Value};
use super::workspace::Workspace;

#[derive(Debug)]
pub(super) struct JsonCodec {
    pub member: String,
}

impl FieldCodec for JsonCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::named(&self.member, ReadAs::Value)
    }

    fn decode(&self, input: &mut Input, _: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        Ok(match input.json()? {
            Content::Array(array) => array.to_json().into(),
            text => parse_json(text.bytes()?)?.into(),
        })
    }
}
