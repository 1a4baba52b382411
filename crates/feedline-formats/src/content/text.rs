//! Text and labels.

use std::borrow::Cow;

use feedline_core::memory;

use crate::encoding::Charset;

/// Enough of `text` to know it by, for a message.
pub fn start_of(text: &str) -> &str {
    // A URL's query may be a secret.
    let text =
        text.split_once('?').filter(|(before, _)| before.contains("://")).map_or(text, |(before, _)| before);
    &text[..text.char_indices().nth(40).map_or(text.len(), |(at, _)| at)]
}

/// A byte-order mark is left out.
pub fn parse_text(bytes: &[u8], charset: Charset) -> Result<String, String> {
    memory::check(charset.room_for(bytes).max(bytes.len()))?;
    charset.decode(bytes).map(Cow::into_owned).ok_or_else(|| {
        format!("it is not valid {}. Give Text the right encoding=, such as \"gbk\"", charset.name())
    })
}

/// A label's number or, if it is not one, its text. A byte-order mark and white space around it do not count.
pub fn parse_label(bytes: &[u8]) -> Result<i128, String> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    text.trim().parse().map_err(|_| text.trim().to_owned())
}
