//! Looks up an encoding by its Python name.
//!
//! `encoding_rs` has the web's tables, which are wider than Python's of the same names and differ in a few
//! characters. Only those differences are stated here. `tests/test_encodings.py` compares every code with Python's.

use encoding_rs::{
    BIG5, EUC_JP, EUC_KR, Encoding, GBK, ISO_2022_JP, KOI8_U, MACINTOSH, SHIFT_JIS, UTF_8, UTF_16BE,
    UTF_16LE, WINDOWS_874, WINDOWS_1252, WINDOWS_1254, X_MAC_CYRILLIC,
};
use feedline_core::{ErrorKind, Result};

use super::charset::{BOTH_UTF_16, Charset, Correction, plain};

const fn corrected(names: &'static str, table: &'static Encoding, correction: Correction) -> Charset {
    Charset { correction: Some(correction), ..plain(names, table) }
}

/// The code page that the zip format gives to names. `encoding_rs` lacks it.
pub(crate) const CP437: Charset = corrected("cp437 ibm437", WINDOWS_1252, |code, _| {
    "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}"
        .chars()
        .nth(usize::from(code[0] - 0x80))
});

/// The encodings that need a name or a correction. The web's other single-byte tables match Python's, apart from
/// the codes that [`windows`] refuses.
#[rustfmt::skip]
pub(super) static CHARSETS: [Charset; 26] = [
    plain("utf-8 utf-8-sig", UTF_8),
    Charset { by_mark: &BOTH_UTF_16, ..plain("utf-16", UTF_16LE) },
    plain("utf-16-le", UTF_16LE),
    plain("utf-16-be", UTF_16BE),
    corrected("ascii us-ascii", WINDOWS_1252, |_, _| None),
    corrected("latin-1 iso-8859-1 l1 cp819", WINDOWS_1252, iso),
    corrected("latin5 iso-8859-9 l5", WINDOWS_1254, iso),
    corrected("cp874", WINDOWS_874, windows),
    corrected("iso-8859-11", WINDOWS_874, iso),
    corrected("tis-620", WINDOWS_874, |code, letter| iso(code, letter).filter(|_| code != [0xa0])),
    corrected("koi8-u", KOI8_U, |_, letter| swap(letter, "ўЎ", "╝╬")),
    plain("mac-roman", MACINTOSH),
    plain("mac-cyrillic", X_MAC_CYRILLIC),
    CP437,
    corrected("gbk cp936", GBK, gbk),
    corrected("gb2312 euc-cn chinese", GBK, |code, letter| match code {
        [..=0xa0, ..] | [_, ..=0xa0] | [0xa2, ..=0xaa] | [0xa6, 0xd9..=0xff] | [0xa8, 0xbb..=0xc0] => None,
        _ => swap(gbk(code, letter)?, "·—", "・―"),
    }),
    // The editions of GB 18030 disagree on these.
    corrected("gb18030", GBK, |code, letter| match (code, letter) {
        ([0x80] | [0xa3, 0xa0] | [0x81, 0x35, 0xf4, 0x37], _) => None,
        ([_, _], '\u{1e3f}' | '\u{9fb4}'..='\u{9fbb}' | '\u{fe10}'..='\u{fe19}') => None,
        _ => Some(letter),
    }),
    plain("cp932 ms932 ms-kanji windows-31j", SHIFT_JIS),
    corrected("shift_jis sjis", SHIFT_JIS, |code, letter| jis(letter).filter(|_| !matches!(code[0], 0x80 | 0x87 | 0xed..))),
    corrected("euc-jp", EUC_JP, |code, letter| jis(letter).filter(|_| !matches!(code, [0xad | 0xf9.., _] | [0x8f, 0xa2, 0xb7]))),
    plain("cp949 uhc windows-949", EUC_KR),
    corrected("euc-kr korean ks-c-5601-1987", EUC_KR, |code, letter| {
        Some(letter).filter(|_| matches!(code, [0xa1..=0xff, 0xa1..=0xff]) && code != [0xa4, 0xd4])
    }),
    corrected("cp950", BIG5, cp950),
    corrected("big5", BIG5, |code, letter| match code {
        [0xa3, 0xe1] | [0xf9, 0xd6..=0xff] => None,
        _ => big5(code, cp950(code, letter)?),
    }),
    // These two also take some codes that Python refuses.
    corrected("big5-hkscs", BIG5, big5),
    corrected("iso-2022-jp", ISO_2022_JP, |_, letter| jis(letter)),
];

/// Python's aliases. Each string is an encoding's usual name, followed by its others.
const ALIASES: [&str; 46] = [
    "ascii 646 ansi-x3.4-1968 ansi-x3.4-1986 cp367 csascii ibm367 iso646-us iso-646.irv-1991 iso-ir-6 us",
    "big5 big5-tw csbig5 x-mac-trad-chinese",
    "big5-hkscs hkscs",
    "cp1250 1250 windows-1250",
    "cp1251 1251 windows-1251",
    "cp1252 1252 windows-1252",
    "cp1253 1253 windows-1253",
    "cp1254 1254 windows-1254",
    "cp1255 1255 windows-1255",
    "cp1256 1256 windows-1256",
    "cp1257 1257 windows-1257",
    "cp1258 1258 windows-1258",
    "cp437 437 cspc8codepage437",
    "cp866 866 csibm866 ibm866",
    "cp932 932",
    "cp949 949 ms949",
    "cp950 950 ms950",
    "euc-jp ujis",
    "euc-kr ksc5601 ksx1001 x-mac-korean",
    "gb18030 gb18030-2000",
    "gb2312 csiso58gb231280 eucgb2312-cn gb2312-1980 gb2312-80 iso-ir-58 x-mac-simp-chinese",
    "gbk 936 ms936",
    "iso-2022-jp csiso2022jp",
    "iso-8859-10 csisolatin6 iso-8859-10-1992 iso-ir-157 l6 latin6",
    "iso-8859-11 thai iso-8859-11-2001",
    "iso-8859-13 l7 latin7",
    "iso-8859-14 iso-8859-14-1998 iso-celtic iso-ir-199 l8 latin8",
    "iso-8859-15 l9 latin9",
    "iso-8859-16 iso-8859-16-2001 iso-ir-226 l10 latin10",
    "iso-8859-2 csisolatin2 iso-8859-2-1987 iso-ir-101 l2 latin2",
    "iso-8859-3 csisolatin3 iso-8859-3-1988 iso-ir-109 l3 latin3",
    "iso-8859-4 csisolatin4 iso-8859-4-1988 iso-ir-110 l4 latin4",
    "iso-8859-5 csisolatincyrillic cyrillic iso-8859-5-1988 iso-ir-144",
    "iso-8859-6 arabic asmo-708 csisolatinarabic ecma-114 iso-8859-6-1987 iso-ir-127",
    "iso-8859-7 csisolatingreek ecma-118 elot-928 greek greek8 iso-8859-7-1987 iso-ir-126",
    "iso-8859-8 csisolatinhebrew hebrew iso-8859-8-1988 iso-ir-138",
    "latin5 csisolatin5 iso-8859-9-1989 iso-ir-148",
    "koi8-r cskoi8r",
    "latin-1 8859 csisolatin1 ibm819 iso8859 iso-8859-1-1987 iso-ir-100 latin",
    "mac-roman macintosh",
    "shift_jis csshiftjis x-mac-japanese",
    "tis-620 tis-620-0 tis-620-2529-0 tis-620-2529-1 iso-ir-166",
    "utf-16 u16",
    "utf-16-be unicodebigunmarked",
    "utf-16-le unicodelittleunmarked",
    "utf-8 u8 utf utf8-ucs2 utf8-ucs4 cp65001",
];

/// Replaces a letter that is in `web` with the one at the same position in `python`.
fn swap(letter: char, web: &str, python: &str) -> Option<char> {
    web.chars()
        .zip(python.chars())
        .find_map(|(web, python)| (web == letter).then_some(python))
        .or(Some(letter))
}

/// ISO 8859 has control characters where Windows has more signs.
fn iso(code: &[u8], letter: char) -> Option<char> {
    Some(if code[0] < 0xa0 { code[0].into() } else { letter })
}

/// Refuses the gaps in Windows' code pages, which the web fills.
fn windows(_: &[u8], letter: char) -> Option<char> {
    Some(letter).filter(|&letter| !letter.is_control() && letter != '\u{5ba}')
}

/// Refuses the codes that GB 18030 added, since the web's GBK includes them.
fn gbk(code: &[u8], letter: char) -> Option<char> {
    let added = matches!(
        code,
        [0xa2, 0xe3] | [0xa3, 0xa0] | [0xa8, 0xbc | 0xbf] | [0xa9, 0x89..=0x95] | [0xfe, 0x50..=0xff]
    );
    let unassigned = matches!(letter, '\u{e000}'..='\u{f8ff}' | '\u{fe10}'..='\u{fe19}');
    Some(letter).filter(|_| code.len() == 2 && !added && !unassigned)
}

fn jis(letter: char) -> Option<char> {
    swap(letter, "～∥－￠￡￢", "〜‖−¢£¬")
}

fn big5(code: &[u8], letter: char) -> Option<char> {
    if matches!(code[0], 0xa1 | 0xa2) {
        swap(letter, "‧﹑¯～⊕⊙∕﹨￥￠￡", "•､‾∼♁☉／＼¥¢£")
    } else {
        Some(letter)
    }
}

/// Refuses Hong Kong's additions, which the web's Big5 includes.
fn cp950(code: &[u8], letter: char) -> Option<char> {
    let added = matches!(code, [..=0xa0 | 0xc7 | 0xc8 | 0xfa.., _] | [0xa3, 0xc0..=0xe0] | [0xc6, 0xa1..=0xff] | [0xf9, 0xfe]);
    Some(letter).filter(|_| !added)
}

/// The encoding that Python calls `name`. Case and punctuation are ignored.
pub fn by_name(name: &str) -> Result<Charset> {
    fn normalised(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b"-_ .:".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    let includes =
        |names: &str, name: &str| names.split(' ').any(|known| normalised(known).eq(normalised(name)));
    let usual = ALIASES.iter().find(|names| includes(names, name)).and_then(|names| names.split(' ').next());
    let name = usual.unwrap_or(name);
    let listed = CHARSETS.iter().find(|charset| includes(charset.names, name));
    let single_byte = || {
        let table = Encoding::for_label(name.replace('_', "-").as_bytes())?;
        match table.name().strip_prefix("windows-") {
            // The web also maps other encodings' names to Windows' code pages, and Python does not.
            Some(number) => name.trim().ends_with(number).then_some(corrected(table.name(), table, windows)),
            None => table.is_single_byte().then_some(plain(table.name(), table)),
        }
    };
    listed.copied().or_else(single_byte).ok_or_else(|| {
        ErrorKind::Argument.error(format!(
            "there is no encoding {name:?} here. Use a name such as \"utf-8\", \"gbk\", \"cp932\" or \"latin-1\""
        ))
    })
}
