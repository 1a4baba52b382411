//! Turning bytes into text.

mod names;

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{BIG5, EUC_JP, Encoding, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};
use feedline_core::Error;

use crate::encoding::names::NAMED;

pub use self::names::{CP437, by_name};

/// From a character's bytes and what the web's table makes of them, to what Python does. `None` refuses them.
type Correction = fn(&[u8], char) -> Option<char>;

#[derive(Clone, Copy, Debug)]
pub struct Charset {
    /// Python's names for it, the usual one first.
    names: &'static str,
    table: &'static Encoding,
    correction: Option<Correction>,
    /// The other encodings that a byte-order mark may switch to.
    marked: &'static [&'static Encoding],
}

const fn plain(names: &'static str, table: &'static Encoding) -> Charset {
    Charset { names, table, correction: None, marked: &[] }
}

/// For text whose encoding was not named: its byte-order mark's, or else UTF-8.
pub const UNNAMED: Charset = Charset { marked: &BOTH_UTF_16, ..plain("utf-8", UTF_8) };
static BOTH_UTF_16: [&Encoding; 2] = [UTF_16LE, UTF_16BE];

/// The likeliest encoding of text that is not UTF-8. Chinese is preferred where the text allows it.
pub(crate) fn guess<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Charset {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    for line in lines.filter(|line| !line.is_ascii()).take(10_000) {
        detector.feed(line, false);
        detector.feed(b"\n", false);
    }
    let table = detector.guess(Some(b"cn"), Utf8Detection::Deny);
    let listed = NAMED.iter().find(|charset| charset.table == table && !table.is_single_byte());
    plain(listed.map_or(table.name(), |charset| charset.names), table)
}

/// `error`, with the warning of any guess. A wrong one mostly shows as files that are not there.
pub(crate) fn explained(error: Error, guessed: Option<&str>) -> Error {
    match guessed {
        Some(guessed) => error.reworded(format!("{error}. Note that {guessed}")),
        None => error,
    }
}

impl Charset {
    pub fn name(self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }

    pub(crate) fn is_single_byte(self) -> bool {
        self.table.is_single_byte()
    }

    /// The warning for `what`, whose encoding was guessed to be this.
    pub(crate) fn guessed(self, what: &str) -> String {
        let name = self.name();
        format!(
            "{what} not in UTF-8, so the encoding was guessed: {name}. Give encoding={name:?} to confirm it, or the right one"
        )
    }

    /// A byte-order mark is left out. `None` if the bytes are not text in this encoding.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        let mark =
            Encoding::for_bom(bytes).filter(|(table, _)| *table == self.table || self.marked.contains(table));
        let (table, mut rest) = mark.map_or((self.table, bytes), |(table, len)| (table, &bytes[len..]));
        let text = table.decode_without_bom_handling_and_without_replacement(rest)?;
        let Some(correction) = self.correction.filter(|_| !text.is_ascii()) else { return Some(text) };
        let correct = |letter: char| {
            // Four of Hong Kong's codes give a letter and then its accent.
            if table == BIG5 && matches!(letter, '\u{304}' | '\u{30c}') {
                return Some(letter);
            }
            let len = match rest {
                _ if table.is_single_byte() => 1,
                [..=0x80, ..] => 1,
                [0xa1..=0xdf, ..] if table == SHIFT_JIS => 1,
                [0x8f, ..] if table == EUC_JP => 3,
                [_, b'0'..=b'9', ..] => 4,
                _ => 2,
            };
            let code = rest.split_off(..len)?;
            if letter.is_ascii() { Some(letter) } else { correction(code, letter) }
        };
        text.chars().map(correct).collect::<Option<String>>().map(Cow::Owned)
    }

    /// The most memory that [`Self::decode`] takes for `bytes`.
    pub fn room_for(self, bytes: &[u8]) -> usize {
        if self.table == UTF_8 && !bytes.starts_with(&[0xff]) && !bytes.starts_with(&[0xfe]) {
            0
        } else {
            8 * bytes.len()
        }
    }
}
