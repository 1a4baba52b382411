//! Text that does not say how it is encoded.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{BIG5, EUC_KR, Encoding, GBK, IBM866, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use feedline_store::{ErrorKind, Result};

/// With fewer bytes outside ASCII than this, the detector has little to go on.
const LITTLE_EVIDENCE: usize = 200;
/// The upper half of the code page that zip names have by default. `encoding_rs` lacks it.
const CP437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charset {
    Known(&'static Encoding),
    Cp437,
}

/// Takes Python's spellings too.
pub(crate) fn by_name(name: &str) -> Result<&'static Encoding> {
    let spelt = name.trim().to_lowercase().replace('_', "-");
    let label = match &spelt[..] {
        "cp936" => "gbk",
        "cp932" => "shift-jis",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "utf-8-sig" => "utf-8",
        "latin-1" => "latin1",
        "utf-16-le" => "utf-16le",
        "utf-16-be" => "utf-16be",
        other => other,
    };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        ErrorKind::Argument.error(format!(
            "there is no encoding {name:?}. Use a name such as \"utf-8\", \"gbk\" or \"shift_jis\""
        ))
    })
}

impl Charset {
    pub fn by_name(name: &str) -> Result<Self> {
        if name.eq_ignore_ascii_case("cp437") { Ok(Self::Cp437) } else { by_name(name).map(Self::Known) }
    }

    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let upper = |byte: u8| CP437.chars().nth(usize::from(byte - 0x80));
        match self {
            Self::Known(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
            }
            Self::Cp437 => {
                bytes.iter().map(|&byte| if byte < 0x80 { Some(byte.into()) } else { upper(byte) }).collect()
            }
        }
    }
}

/// Whether all that is not ASCII is among GBK's punctuation and its commoner characters.
fn is_common_chinese(mut bytes: &[u8]) -> bool {
    loop {
        bytes = match bytes {
            [] => return true,
            [..0x80, rest @ ..] | [0xa1..=0xa3 | 0xb0..=0xf7, 0xa1..=0xfe, rest @ ..] => rest,
            _ => return false,
        }
    }
}

/// The same for Shift-JIS's kana and commoner kanji.
fn is_common_japanese(mut bytes: &[u8]) -> bool {
    loop {
        bytes = match bytes {
            [] => return true,
            [..=0x7f, rest @ ..] | [0x81..=0x83 | 0x88..=0x98, 0x40..=0xfc, rest @ ..] => rest,
            _ => return false,
        }
    }
}

/// For bytes that are not UTF-8.
fn guess(bytes: &[u8]) -> &'static Encoding {
    if bytes.iter().filter(|byte| !byte.is_ascii()).count() < LITTLE_EVIDENCE && is_common_chinese(bytes) {
        return GBK;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii());
    lines.take(10_000).for_each(|line| _ = detector.feed(line, false));
    detector.feed(&[], true);
    detector.guess(None, Utf8Detection::Deny)
}

/// The ways to read a text file, the likeliest first, and the length of its byte-order mark.
pub(crate) fn of_file(bytes: &[u8], given: Option<Charset>) -> (Vec<Charset>, usize) {
    let zeros =
        |first: usize| bytes.iter().take(200).skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    let known = match (Encoding::for_bom(bytes), given) {
        (Some((encoding, mark)), _) => return (vec![Charset::Known(encoding)], mark),
        (None, Some(given)) => return (vec![given], 0),
        _ if zeros(1) > 4 * zeros(0) + 2 => vec![UTF_16LE],
        _ if zeros(0) > 4 * zeros(1) + 2 => vec![UTF_16BE],
        _ if std::str::from_utf8(bytes).is_ok() || is_damaged_utf8(bytes) => vec![UTF_8],
        _ => vec![guess(bytes), GBK, SHIFT_JIS, BIG5, EUC_KR, WINDOWS_1252],
    };
    (known.into_iter().map(Charset::Known).collect(), 0)
}

/// Read as anything else, such a file would get wrong class names and no error.
fn is_damaged_utf8(bytes: &[u8]) -> bool {
    let lines = bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_ascii());
    lines.map(|line| if std::str::from_utf8(line).is_ok() { 1 } else { -2 }).sum::<i64>() > 0
}

/// Decodes the names of a zip that have no UTF-8 flag. One archive mostly has one encoding, but need not.
pub(crate) struct ZipNames {
    given: Option<Charset>,
    guessed: Charset,
    /// A fair share of the names are plainly GBK, and so with Shift-JIS, and none is anything else.
    mixed: bool,
}

impl ZipNames {
    pub fn new<'a>(names: impl Iterator<Item = &'a [u8]>, given: Option<Charset>) -> Self {
        let all: Vec<u8> = names
            .filter(|name| !name.is_ascii())
            .take(10_000)
            .flat_map(|name| name.iter().chain(b"\n"))
            .copied()
            .collect();
        let guessed = match (std::str::from_utf8(&all), guess(&all)) {
            (Ok(_), _) => Charset::Known(UTF_8),
            (_, encoding) if encoding == IBM866 || !encoding.is_single_byte() => Charset::Known(encoding),
            _ => Charset::Cp437,
        };
        let names = || all.split_inclusive(|&byte| byte == b'\n');
        let mixed = guessed != Charset::Known(UTF_8)
            && [is_common_chinese, is_common_japanese]
                .into_iter()
                .all(|is| 20 * names().filter(|name| is(name)).count() > names().count())
            && names().all(|name| is_common_chinese(name) || is_common_japanese(name));
        Self { given, guessed, mixed }
    }

    pub fn decode(&self, name: &[u8]) -> Option<String> {
        match self.given {
            Some(given) => given.decode(name),
            None if self.mixed => {
                Charset::Known(if is_common_chinese(name) { GBK } else { SHIFT_JIS }).decode(name)
            }
            None => self.guessed.decode(name).or_else(|| Charset::Cp437.decode(name)),
        }
    }
}
