//! Reads sizes, versions and dates from response headers, and names the headers that feedline adds.

use http::{HeaderMap, StatusCode};

/// Far more than any store holds in one object. A larger size comes from a garbled response.
pub(super) const MAX_OBJECT_SIZE: u64 = 1 << 50;
/// The metadata header that names a copy's source, in Amazon's, Google's and Azure's dialects.
pub(super) const SOURCE_HEADERS: [&str; 3] =
    ["x-amz-meta-feedlinesource", "x-goog-meta-feedlinesource", "x-ms-meta-feedlinesource"];

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Parses a date in HTTP's or ISO 8601's format.
pub(super) fn seconds_since_1970(date: &str) -> Option<u64> {
    let time =
        chrono::DateTime::parse_from_rfc3339(date).or_else(|_| chrono::DateTime::parse_from_rfc2822(date));
    time.ok()?.timestamp().try_into().ok()
}

/// The version that `e_tag` stands for. Quotes are dropped, because servers differ in whether listings have them.
pub(super) fn version(e_tag: &str) -> String {
    e_tag.trim_matches('"').to_owned()
}

/// The version of the object in a response: its ETag, or for a web server without one its date, marked as weak.
pub(super) fn version_in(headers: &HeaderMap) -> String {
    let date = || header(headers, "last-modified").map(|date| format!("W/{date}"));
    header(headers, "etag").map(version).or_else(date).unwrap_or_default()
}

/// Returns the offset in the object at which the response's body starts, and the object's size.
pub(super) fn extent(status: StatusCode, headers: &HeaderMap) -> Option<(u64, u64)> {
    let (start, size) = if status == StatusCode::PARTIAL_CONTENT {
        let (range, size) = header(headers, "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
        (range.split_once('-')?.0, size)
    } else {
        // Google sends a large gzipped object in chunks, with no Content-Length.
        ("0", header(headers, "content-length").or(header(headers, "x-goog-stored-content-length"))?)
    };
    Some((start.parse().ok()?, size.parse().ok().filter(|size| *size <= MAX_OBJECT_SIZE)?))
}
