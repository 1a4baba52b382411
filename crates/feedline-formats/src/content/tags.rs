//! Splits a member's text into tags.

use feedline_core::Json;

use super::json::parse_json;

/// The tags in a JSON list, or else between `separator`s. By default, white space, commas, semicolons and bars separate.
pub fn split_tags(text: &str, separator: Option<&str>) -> Vec<String> {
    let text = text.trim();
    let tag = |item| match item {
        Json::Text(text) => Some(text),
        Json::Int(number) => Some(number.to_string()),
        _ => None,
    };
    // A data frame writes a list of names as Python shows it, with single quotes.
    let list = |json: &str| match parse_json(json.as_bytes()) {
        Ok(Json::List(items)) => items.into_iter().map(tag).collect(),
        _ => None,
    };
    if let Some(tags) =
        text.starts_with('[').then(|| list(text).or_else(|| list(&text.replace('\'', "\"")))).flatten()
    {
        return tags;
    }
    let parts: Vec<_> = match separator {
        Some(separator) => text.split(separator).collect(),
        None => text.split(|letter: char| letter.is_whitespace() || ",;|".contains(letter)).collect(),
    };
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).map(Into::into).collect()
}
