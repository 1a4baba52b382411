//! The field for a string.

use feedline_core::{DecodeError, Result};
use feedline_formats::content::parse_text;
use feedline_formats::encoding::{self, Charset};
use feedline_formats::{ReadAs, Selector};

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Value};
use super::workspace::Workspace;

#[derive(Debug)]
pub(super) struct TextCodec {
    member: String,
    charset: Charset,
}

impl TextCodec {
    pub fn new(member: String, encoding: Option<&str>) -> Result<Self> {
        Ok(Self { member, charset: encoding.map_or(Ok(encoding::DEFAULT_CHARSET), encoding::by_name)? })
    }
}

impl FieldCodec for TextCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::named(&self.member, ReadAs::Text)
    }

    fn decode(&self, input: &mut Input, _: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        Ok(parse_text(input.content()?.bytes()?, self.charset)?.into())
    }
}
