//! Parses JSON as Python does: keys in their order, whole numbers of any size, NaN and Infinity.

use feedline_core::{Json, memory};
use jiter::JsonValue;

use crate::encoding::DEFAULT_CHARSET;

/// The most memory that a value takes while it is parsed, with the spare room of the lists that hold it.
const VALUE_BYTES: usize = 160;

pub fn parse_json(bytes: &[u8]) -> Result<Json, String> {
    // Counting the values is not worth its time for a small member.
    let values =
        if bytes.len() < 4096 { 0 } else { bytes.iter().filter(|byte| b",:[{".contains(byte)).count() };
    memory::check(DEFAULT_CHARSET.memory_for(bytes) + 3 * bytes.len() + values * VALUE_BYTES)?;
    let text = DEFAULT_CHARSET.decode(bytes).ok_or("it is not valid JSON (it is not UTF-8)")?;
    let value = JsonValue::parse(text.as_bytes(), true)
        .map_err(|error| format!("it is not valid JSON ({})", error.description(text.as_bytes())))?;
    Ok(convert(&value))
}

fn convert(value: &JsonValue) -> Json {
    match value {
        JsonValue::Null => Json::Null,
        JsonValue::Bool(truth) => Json::Bool(*truth),
        JsonValue::Int(number) => Json::Int(*number),
        JsonValue::BigInt(number) => Json::BigInt(number.to_string()),
        JsonValue::Float(number) => Json::Float(*number),
        JsonValue::Str(text) => Json::Text(text.to_string()),
        JsonValue::Array(items) => Json::List(items.iter().map(convert).collect()),
        JsonValue::Object(pairs) => {
            Json::Object(pairs.iter().map(|(key, value)| (key.to_string(), convert(value))).collect())
        }
    }
}
