//! Makes output safe to print: removes passwords and signatures from URLs, and escapes control characters.

use feedline::printable;
use feedline_store::without_secrets;
use serde_json::Value;

/// Removes the secrets from every URL in `text`. A URL ends at white space, a double quote or the next URL.
pub fn without_any_secrets(text: &str) -> String {
    let scheme_start =
        |end: usize| text[..end].trim_end_matches(|letter: char| letter.is_ascii_alphanumeric()).len();
    let starts: Vec<_> =
        text.match_indices("://").map(|(end, _)| scheme_start(end)).chain([text.len()]).collect();
    let mut out = text[..starts[0]].to_owned();
    for pair in starts.windows(2) {
        let piece = &text[pair[0]..pair[1]];
        let url =
            piece.split(|letter: char| letter.is_whitespace() || letter == '"').next().unwrap_or_default();
        // Punctuation after the URL belongs to the sentence, so it must not be removed with the query.
        let url = url.trim_end_matches([':', ',', '.', '\'', ')']);
        out += &without_secrets(url);
        out += &piece[url.len()..];
    }
    out
}

/// Makes text safe to print. Line breaks are kept, so callers pass file names through `printable` first.
pub fn text(text: &str) -> String {
    without_any_secrets(text).split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Serialises `value` so that it is safe to print.
pub fn json(mut value: Value) -> String {
    fn scrub(value: &mut Value) {
        match value {
            Value::String(text) if text.contains("://") => *text = without_any_secrets(text),
            Value::Array(items) => items.iter_mut().for_each(scrub),
            Value::Object(fields) => fields.values_mut().for_each(scrub),
            _ => {}
        }
    }
    scrub(&mut value);
    // JSON itself escapes only the control characters below the space.
    let mut out = String::new();
    for letter in value.to_string().chars() {
        if letter.is_control() { out += &format!("\\u{:04x}", u32::from(letter)) } else { out.push(letter) }
    }
    out
}
