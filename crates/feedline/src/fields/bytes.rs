//! The field for a member's bytes, undecoded.

use feedline_core::{DecodeError, Result, memory};
use feedline_formats::{ReadAs, Selector};

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Value};
use super::workspace::Workspace;

#[derive(Debug)]
pub(super) struct BytesCodec {
    pub member: String,
}

impl FieldCodec for BytesCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::named(&self.member, ReadAs::Bytes)
    }

    fn decode(&self, input: &mut Input, _: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        if input.member_name().and_then(|name| input.selectors[input.field].path_in(name)).is_some() {
            return Ok(memory::copy(input.content()?.bytes()?)?.into());
        }
        Ok(input.reader.read_as_file(input.sample, &input.members[0])?.into())
    }
}
