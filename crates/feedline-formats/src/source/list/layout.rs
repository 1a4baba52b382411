//! How the lines of a list are cut into cells.

use feedline_core::path::split_ending;

use super::delimited::{filled, may_be_unquoted, narrowed, records, unquote};
use crate::content::{Number, parse_numbers};
use crate::names::is_image_file;

const DELIMITERS: [char; 5] = ['\t', ',', ';', '|', '，'];
/// Lines in which the first sample is looked for by its name's ending, and by looking for its file.
pub(super) const HEAD: usize = 200;
const HEAD_ON_DISK: usize = 12;
/// Longer text is not tried as a path. A signed URL has a few thousand bytes.
const LONGEST_PATH: usize = 8192;

pub(super) type Exists<'a> = &'a dyn Fn(&str) -> bool;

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

/// With forward slashes, and no `./` or doubled slash.
pub(super) fn tidy(path: &str) -> String {
    if path.contains("://") {
        return path.into();
    }
    let parts = path
        .split(['/', '\\'])
        .enumerate()
        .filter(|&(at, part)| part != "." && (at == 0 || !part.is_empty()));
    parts.map(|(_, part)| part).collect::<Vec<_>>().join("/")
}

impl Layout {
    /// The layout, which of `lines` is the first that is surely a sample, and which of its cells is the path.
    ///
    /// None of the lines is a remark.
    pub fn find(lines: &[&str], exists: Exists) -> Option<(Self, usize, usize)> {
        let is_image = |cell: &str| is_image_file(feedline_store::without_secrets(cell).as_bytes());
        let on_disk = |cell: &str| !cell.is_empty() && exists(&tidy(cell));
        let tests: [(Exists, usize); 3] =
            [(&is_image, HEAD), (&on_disk, HEAD_ON_DISK), (&has_file_ending, HEAD)];
        tests.into_iter().find_map(|(is_file, head)| {
            let mut lines = lines.iter().enumerate().take(head);
            lines.find_map(|(at, line)| {
                Self::of_line(line.trim_end_matches(' '), is_file, &on_disk)
                    .map(|(layout, column)| (layout, at, column))
            })
        })
    }

    fn of_line(line: &str, is_file: Exists, on_disk: Exists) -> Option<(Self, usize)> {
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
            let is_path = |cell: &String| {
                cell.len() <= LONGEST_PATH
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

    /// Trimmed, unquoted, and with no empty cell at the end.
    pub fn split(self, line: &str) -> Vec<String> {
        let pair = |(a, b): (&str, &str)| {
            [a, b].map(unquote).into_iter().filter(|cell| !cell.is_empty()).map(Into::into).collect()
        };
        let trimmed = line.trim();
        let quoted =
            trimmed.starts_with(['"', '\'']).then(|| trimmed[1..].split_once(&trimmed[..1])).flatten();
        match (self, quoted.filter(|(_, rest)| rest.is_empty() || rest.starts_with(char::is_whitespace))) {
            (Self::Delimited(delimiter), _) => {
                let (line, delimiter) = narrowed(line, delimiter);
                let read = |quoting| records(&line, delimiter, quoting, usize::MAX).next()?.ok();
                let quoted = read(true).filter(|record| !(record.quotes.stray && may_be_unquoted(delimiter)));
                quoted.or_else(|| read(false)).map_or(Vec::new(), |record| filled(&record.cells).to_vec())
            }
            (_, Some(cells)) => pair(cells),
            (Self::PathLast, None) => pair(trimmed.split_once(char::is_whitespace).unwrap_or((trimmed, ""))),
            (Self::PathFirst, None) => {
                let mut ends =
                    trimmed.match_indices(char::is_whitespace).map(|(at, _)| at).chain([trimmed.len()]);
                let short = ends.clone().filter(|&end| end <= LONGEST_PATH);
                let end = (short.clone().find(|&end| is_image_file(&trimmed.as_bytes()[..end])))
                    .or_else(|| short.clone().rfind(|&end| has_file_ending(&trimmed[..end])))
                    .or_else(|| ends.nth_back(1));
                pair(trimmed.split_at(end.unwrap_or(trimmed.len())))
            }
        }
    }
}

/// A line that is blank, has only delimiters, or is a comment.
pub(super) fn is_remark(line: &str) -> bool {
    let line = line.trim();
    let comment =
        line.strip_prefix('#').is_some_and(|rest| rest.starts_with([' ', '#']) || !rest.contains('.'));
    comment
        || line.chars().all(|letter| letter.is_whitespace() || letter == '"' || DELIMITERS.contains(&letter))
}

pub(super) fn is_numbers(text: &str) -> bool {
    !text.is_empty() && parse_numbers(text).all(|number| number.is_ok())
}
