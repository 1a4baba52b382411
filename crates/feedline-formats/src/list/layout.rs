//! Detects how the lines of a list are cut into cells, and cuts them.

use std::borrow::Cow;

use feedline_core::path::split_ending;

use super::delimited::{DELIMITERS, Record, may_be_unquoted, trim_empty, unquote, with_ascii_delimiter};
use crate::content::{Number, parse_numbers};
use crate::names::is_image_file;

/// The lines that are searched for the first sample, judging by the endings of names.
pub(super) const HEAD_LINES: usize = 200;
/// The lines that are searched for it by looking files up, which is slower.
const LOOKUP_LINES: usize = 12;
/// Longer text is not tried as a path. A signed URL has a few thousand bytes.
const MAX_PATH_BYTES: usize = 8192;

/// A test of whether some text is the path of a file.
pub(super) type IsFile<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Delimited(char),
    /// A path, which may hold spaces, and then the rest.
    PathFirst,
    /// One word, and then a path.
    PathLast,
}

/// Whether `text` ends as a file's name does.
pub(super) fn has_file_ending(text: &str) -> bool {
    let ending = split_ending(text.as_bytes()).1;
    ending.len() <= 5
        && ending.iter().all(u8::is_ascii_alphanumeric)
        && ending.iter().any(u8::is_ascii_alphabetic)
        && Number::parse(text).is_none()
}

/// Gives a path forward slashes, and removes any `./` or doubled slash. A URL is left as it is.
pub(super) fn normalise_path(path: &str) -> Cow<'_, str> {
    let is_odd = |pair: &[u8]| matches!(pair, [b'.' | b'/', b'/'] | [b'\\', _]);
    if (!path.as_bytes().windows(2).any(is_odd) && !path.ends_with(['/', '\\', '.'])) || path.contains("://")
    {
        return path.into();
    }
    let parts = path
        .split(['/', '\\'])
        .enumerate()
        .filter(|&(at, part)| part != "." && (at == 0 || !part.is_empty()));
    parts.map(|(_, part)| part).collect::<Vec<_>>().join("/").into()
}

impl Layout {
    /// Returns the layout, the position of the first of `lines` that is surely a sample, and the column of its path.
    ///
    /// The caller has removed blank lines and comments.
    pub fn detect(lines: &[&str], exists: IsFile) -> Option<(Self, usize, usize)> {
        let is_image = |cell: &str| is_image_file(feedline_store::without_secrets(cell).as_bytes());
        let on_disk = |cell: &str| !cell.is_empty() && exists(&normalise_path(cell));
        let tests: [(IsFile, usize); 3] =
            [(&is_image, HEAD_LINES), (&on_disk, LOOKUP_LINES), (&has_file_ending, HEAD_LINES)];
        tests.into_iter().find_map(|(is_file, head)| {
            let mut lines = lines.iter().enumerate().take(head);
            lines.find_map(|(at, line)| {
                Self::detect_in_line(line.trim_end_matches(' '), is_file, &on_disk)
                    .map(|(layout, column)| (layout, at, column))
            })
        })
    }

    /// The layout of one line and the column of its path, if any of its cells passes `is_file`.
    fn detect_in_line(line: &str, is_file: IsFile, on_disk: IsFile) -> Option<(Self, usize)> {
        let whole = unquote(line);
        if is_file(whole)
            && whole.contains(|letter: char| letter.is_whitespace() || DELIMITERS.contains(&letter))
            && on_disk(whole)
        {
            return Some((Self::PathFirst, 0));
        }
        let mut layouts =
            DELIMITERS.into_iter().filter(|&delimiter| line.contains(delimiter)).map(Self::Delimited);
        let delimited = layouts.find_map(|layout| {
            let cells = layout.split(line);
            // A cell that swallowed another delimiter and a whole name before it is no path.
            let is_path = |cell: &Cow<str>| {
                cell.len() <= MAX_PATH_BYTES
                    && is_file(cell)
                    && !cell.match_indices(DELIMITERS).any(|(at, _)| is_file(&cell[..at]))
            };
            Some((layout, cells.iter().take(32).position(is_path)?))
        });
        let last = Self::PathLast.split(line);
        let label_first = || last.len() == 2 && is_file(&last[1]) && !is_file(&last[0]) && on_disk(&last[1]);
        delimited.or_else(|| label_first().then_some((Self::PathLast, 1))).or_else(|| {
            Self::PathFirst
                .split(line)
                .first()
                .is_some_and(|path| is_file(path))
                .then_some((Self::PathFirst, 0))
        })
    }

    /// Cuts `line` into trimmed, unquoted cells, leaving out empty ones at its end.
    pub fn split<'a>(self, line: &'a str) -> Vec<Cow<'a, str>> {
        let pair = |(a, b): (&'a str, &'a str)| {
            [a, b].map(unquote).into_iter().filter(|cell| !cell.is_empty()).map(Into::into).collect()
        };
        let trimmed = line.trim();
        let quoted =
            trimmed.starts_with(['"', '\'']).then(|| trimmed[1..].split_once(&trimmed[..1])).flatten();
        match (self, quoted.filter(|(_, rest)| rest.is_empty() || rest.starts_with(char::is_whitespace))) {
            (Self::Delimited(delimiter), _) => {
                let (line, delimiter) = with_ascii_delimiter(line, delimiter);
                let mut record = Record::default();
                for quoting in [true, false] {
                    if record.read(&mut &line[..], delimiter, quoting).is_ok()
                        && !(record.quotes.stray && may_be_unquoted(delimiter))
                    {
                        break;
                    }
                }
                trim_empty(&record.cells).iter().map(|cell| cell.to_string().into()).collect()
            }
            (_, Some(cells)) => pair(cells),
            (Self::PathLast, None) => pair(trimmed.split_once(char::is_whitespace).unwrap_or((trimmed, ""))),
            (Self::PathFirst, None) => {
                // The path ends at the first image name, or else at the last file name, or else before the last word.
                let mut ends =
                    trimmed.match_indices(char::is_whitespace).map(|(at, _)| at).chain([trimmed.len()]);
                let short = ends.clone().filter(|&end| end <= MAX_PATH_BYTES);
                let end = (short.clone().find(|&end| is_image_file(&trimmed.as_bytes()[..end])))
                    .or_else(|| short.clone().rfind(|&end| has_file_ending(&trimmed[..end])))
                    .or_else(|| ends.nth_back(1));
                pair(trimmed.split_at(end.unwrap_or(trimmed.len())))
            }
        }
    }
}

/// Whether `text` is one or more numbers.
pub(super) fn is_numbers(text: &str) -> bool {
    let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
    !text.is_empty() && (is_digits || parse_numbers(text).all(|number| number.is_ok()))
}
