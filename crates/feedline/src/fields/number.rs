//! The fields for a single number: `Int` and `Float`.

use std::sync::Arc;

use feedline_core::{DType, DecodeError, ErrorKind, Result};
use feedline_formats::{ReadAs, Selector};

use super::codec::FieldCodec;
use super::input::Input;
use super::output::{Output, Row, Value};
use super::workspace::Workspace;

#[derive(Debug)]
pub(super) struct NumberCodec {
    pub member: String,
    pub dtype: DType,
    pub is_integer: bool,
}

impl FieldCodec for NumberCodec {
    fn selector(&self) -> Result<Selector> {
        Selector::named(&self.member, ReadAs::Number)
    }

    fn decode(&self, input: &mut Input, _: &mut Workspace, _: Output) -> Result<Value, DecodeError> {
        let mut bytes = [0; 8];
        let number = input.content()?.parse_npy(&mut Vec::new())?.number()?;
        number.write(&mut bytes[..self.dtype.size()], self.dtype)?;
        Ok(Value(Row::Scalar(self.dtype, bytes)))
    }

    fn check(&self, _: &[Arc<dyn FieldCodec>]) -> Result<()> {
        let rule = match self.is_integer {
            true if self.dtype.int_range().is_none() => "Int: dtype must be an integer type",
            false if self.dtype.kind() != 'f' => "Float: dtype must be a floating-point type",
            _ => return Ok(()),
        };
        Err(ErrorKind::Argument.error(format!("{rule}, not {}", self.dtype.name())))
    }

    fn column_type(&self) -> String {
        self.dtype.name()
    }

    fn is_label(&self) -> bool {
        self.is_integer
    }
}
