//! Guesses the encoding of text that is not UTF-8.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use feedline_core::Error;

use super::charset::{Charset, plain};
use super::names::CHARSETS;

/// The likeliest encoding of `lines`. Chinese is preferred where the text allows it.
pub(crate) fn guess<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Charset {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    for line in lines.filter(|line| !line.is_ascii()).take(10_000) {
        detector.feed(line, false);
        detector.feed(b"\n", false);
    }
    let table = detector.guess(Some(b"cn"), Utf8Detection::Deny);
    let listed = CHARSETS.iter().find(|charset| charset.table == table && !table.is_single_byte());
    plain(listed.map_or(table.name(), |charset| charset.names), table)
}

/// Appends the warning of a guess, if there was one, to `error`. A wrong guess mostly shows as missing files.
pub(crate) fn mention_guess(error: Error, warning: Option<&str>) -> Error {
    match warning {
        Some(warning) => error.reworded(format!("{error}. Note that {warning}")),
        None => error,
    }
}
