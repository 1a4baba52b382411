//! Reads the fields of a Protocol Buffers message.

use feedline_core::leb128::{take, take_bytes};

pub(super) const MALFORMED: &str = "it is no tf.train.Example or SequenceExample";

pub(super) enum Value<'a> {
    Varint(u64),
    /// Four bytes, such as a float.
    Fixed32(&'a [u8]),
    Fixed64,
    /// A message, a string or packed numbers.
    Delimited(&'a [u8]),
}

/// Calls `visit` with the number and the value of each field.
pub(super) fn each_field<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u64, Value<'a>) -> Result<(), String>,
) -> Result<(), String> {
    while !message.is_empty() {
        let tag = take(&mut message).ok_or(MALFORMED)?;
        let value = match tag & 7 {
            0 => take(&mut message).map(Value::Varint),
            1 => message.split_off(..8).map(|_| Value::Fixed64),
            2 => take_bytes(&mut message).map(Value::Delimited),
            5 => message.split_off(..4).map(Value::Fixed32),
            _ => None,
        };
        visit(tag >> 3, value.ok_or(MALFORMED)?)?;
    }
    Ok(())
}

/// [`each_field`] for messages and strings. Other fields are unknown ones, which a reader is to pass over.
pub(super) fn each_part<'a>(
    message: &'a [u8],
    mut visit: impl FnMut(u64, &'a [u8]) -> Result<(), String>,
) -> Result<(), String> {
    each_field(message, |number, value| match value {
        Value::Delimited(part) => visit(number, part),
        _ => Ok(()),
    })
}
