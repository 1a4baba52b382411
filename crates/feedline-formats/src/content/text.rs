//! Reads a member as text or as a label.

use std::borrow::Cow;

use feedline_core::{memory, option};

use crate::encoding::Charset;

/// The start of `text`, for quoting in a message.
pub(crate) fn excerpt(text: &str) -> &str {
    // A URL's query may be a secret.
    let text =
        text.split_once('?').filter(|(before, _)| before.contains("://")).map_or(text, |(before, _)| before);
    &text[..text.char_indices().nth(40).map_or(text.len(), |(at, _)| at)]
}

/// Decodes `bytes`, leaving out any byte-order mark.
pub fn parse_text(bytes: &[u8], charset: Charset) -> Result<String, String> {
    memory::check(charset.memory_for(bytes).max(bytes.len()))?;
    charset.decode(bytes).map(Cow::into_owned).ok_or_else(|| {
        format!(
            "it is not valid {}. Give Text the right {}, such as \"gbk\"",
            charset.name(),
            option("encoding")
        )
    })
}

/// Parses a label as a whole number, or gives its text as the error. A byte-order mark and outer white space are ignored.
pub fn parse_label(bytes: &[u8]) -> Result<i128, String> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    text.trim().parse().map_err(|_| text.trim().to_owned())
}
