//! Decodes text exactly as Python does, with the web's tables and corrections to them.

use std::borrow::Cow;

use encoding_rs::{BIG5, EUC_JP, Encoding, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};
use feedline_core::spelt;

/// Maps a character's bytes, and the web's decoding of them, to Python's. `None` means that Python refuses them.
pub(super) type Correction = fn(&[u8], char) -> Option<char>;

/// A text encoding.
#[derive(Clone, Copy, Debug)]
pub struct Charset {
    /// Python's names for the encoding, separated by spaces, with the usual one first.
    pub(super) names: &'static str,
    pub(super) table: &'static Encoding,
    pub(super) correction: Option<Correction>,
    /// The other encodings that a byte-order mark may switch to.
    pub(super) by_mark: &'static [&'static Encoding],
}

/// A charset whose table needs no correction.
pub(super) const fn plain(names: &'static str, table: &'static Encoding) -> Charset {
    Charset { names, table, correction: None, by_mark: &[] }
}

/// The charset of text whose encoding was not named: UTF-8, or UTF-16 if it has that byte-order mark.
pub const DEFAULT_CHARSET: Charset = Charset { by_mark: &BOTH_UTF_16, ..plain("utf-8", UTF_8) };
pub(super) static BOTH_UTF_16: [&Encoding; 2] = [UTF_16LE, UTF_16BE];

impl Charset {
    pub fn name(self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }

    pub(crate) fn is_single_byte(self) -> bool {
        self.table.is_single_byte()
    }

    /// The warning that this encoding is a guess. `subject` begins it, as "it is" does.
    pub(crate) fn guess_warning(self, subject: &str) -> String {
        let name = self.name();
        let setting = spelt(format!("{name:?} as `encoding`"), format!("encoding={name:?}"));
        format!(
            "{subject} not in UTF-8, so the encoding was guessed: {name}. Give {setting} to confirm it, or the right one"
        )
    }

    /// Decodes `bytes`, leaving out any byte-order mark. Returns `None` if they are not text in this encoding.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        let mark = Encoding::for_bom(bytes)
            .filter(|(table, _)| *table == self.table || self.by_mark.contains(table));
        let (table, mut rest) = mark.map_or((self.table, bytes), |(table, len)| (table, &bytes[len..]));
        let text = table.decode_without_bom_handling_and_without_replacement(rest)?;
        let Some(correction) = self.correction.filter(|_| !text.is_ascii()) else { return Some(text) };
        let correct = |letter: char| {
            // Four of Hong Kong's codes give a letter and then its accent.
            if table == BIG5 && matches!(letter, '\u{304}' | '\u{30c}') {
                return Some(letter);
            }
            // The correction needs the bytes that this character was decoded from.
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
    pub(crate) fn memory_for(self, bytes: &[u8]) -> usize {
        if self.table == UTF_8 && !bytes.starts_with(&[0xff]) && !bytes.starts_with(&[0xfe]) {
            0
        } else {
            8 * bytes.len()
        }
    }
}
