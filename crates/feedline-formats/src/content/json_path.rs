//! Finds one value inside a JSON member, without building the rest.

use jiter::{Jiter, JiterError, Peek};

use crate::encoding::DEFAULT_CHARSET;

/// Copies the value at `path` into `out`, and returns whether there is one. `null` is none.
///
/// The path's parts, between slashes, are keys in lower case or positions in arrays. With `unquote`, a string is
/// copied as its own text. Any other value stays JSON.
pub fn extract_json(bytes: &[u8], path: &str, unquote: bool, out: &mut Vec<u8>) -> Result<bool, String> {
    let text = DEFAULT_CHARSET.decode(bytes).ok_or("it is not valid JSON (it is not UTF-8)")?;
    let mut reader = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    let mut extract = || {
        // Damage after the value must not go unnoticed.
        let mut whole = reader.clone();
        whole.next_skip().and_then(|()| whole.finish())?;
        for part in path.split('/').filter(|_| !path.is_empty()) {
            if !enter(&mut reader, part)? {
                return Ok(false);
            }
        }
        out.clear();
        match (reader.peek()?, reader.current_index()) {
            (Peek::Null, _) => return Ok(false),
            (Peek::String, _) if unquote => out.extend(reader.known_str()?.as_bytes()),
            (kind, start) => {
                reader.known_skip(kind)?;
                out.extend(reader.slice_to_current(start));
            }
        }
        Ok(true)
    };
    extract().map_err(|error: JiterError| format!("it is not valid JSON ({})", error.description(&reader)))
}

/// Moves `reader` to the start of the child called `part`, and returns whether there is one.
fn enter(reader: &mut Jiter, part: &str) -> Result<bool, JiterError> {
    match (reader.peek()?, part.parse::<usize>()) {
        (Peek::Object, _) => {
            let matches = |key: &str| key.chars().flat_map(char::to_lowercase).eq(part.chars());
            let mut found = reader.known_object()?.map(matches);
            while found == Some(false) {
                reader.next_skip()?;
                found = reader.next_key()?.map(matches);
            }
            Ok(found.is_some())
        }
        (Peek::Array, Ok(position)) => {
            let mut item = reader.known_array()?;
            for _ in 0..position {
                let Some(kind) = item else { break };
                reader.known_skip(kind)?;
                item = reader.array_step()?;
            }
            Ok(item.is_some())
        }
        _ => Ok(false),
    }
}
