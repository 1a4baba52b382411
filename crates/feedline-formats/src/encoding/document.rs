//! Decodes a whole text file, such as a label list or a CSV file.

use std::borrow::Cow;

use feedline_core::{memory, option};

use super::charset::{Charset, DEFAULT_CHARSET};
use super::guess::guess;

/// The text of a file, and a warning if no charset is `given` and one had to be guessed.
pub(crate) fn decode_document(
    bytes: &[u8],
    given: Option<Charset>,
) -> Result<(Cow<'_, str>, Option<String>), String> {
    let lines = || bytes.split(|&byte| byte == b'\n');
    let attempt = |charset: Charset| memory::check(charset.memory_for(bytes)).map(|()| charset.decode(bytes));
    let charset = given.unwrap_or(DEFAULT_CHARSET);
    if let Some(text) = attempt(charset)? {
        return Ok((text, None));
    }
    if given.is_none() && !has_byte_order_mark(bytes) {
        let guess = guess(lines());
        if let Some(text) = attempt(guess)? {
            return Ok((text, Some(guess.guess_warning("it is"))));
        }
    }
    let line = 1 + lines().position(|line| charset.decode(line).is_none()).unwrap_or(0);
    let (name, option) = (charset.name(), option("encoding"));
    Err(format!("line {line} is not valid {name}. Save the list as UTF-8, or give the right {option}"))
}

pub(crate) fn has_byte_order_mark(bytes: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(bytes).is_some()
}
