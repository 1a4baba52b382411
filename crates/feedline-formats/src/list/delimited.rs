//! Reads CSV, TSV and the like, and works out whether their quotation marks are quoting or text.

use std::borrow::Cow;

use feedline_core::memory;
use feedline_core::path::split_ending;

use crate::content::csv::{Dialect, Quotes};
use crate::content::excerpt;
use crate::names::is_image_file;

pub(super) const DELIMITERS: [char; 5] = ['\t', ',', ';', '|', '，'];

/// One row, which may span several lines.
#[derive(Default)]
pub(super) struct Record<'a> {
    /// The record as it is written.
    raw: &'a str,
    /// Without the white space round them.
    pub cells: Vec<Cow<'a, str>>,
    pub quotes: Quotes,
}

impl<'a> Record<'a> {
    /// Overwrites this record with the one at the front of `rest`, and moves past it. `delimiter` is one byte.
    pub fn read(&mut self, rest: &mut &'a str, delimiter: char, quoting: bool) -> Result<(), String> {
        let whole = *rest;
        self.quotes = Dialect { delimiter: delimiter as u8, quoting }.take_record(rest, &mut self.cells)?;
        self.raw = whole[..whole.len() - rest.len()].trim_end_matches('\n');
        for cell in &mut self.cells {
            let trim = if quoting && cell.starts_with([' ', '\t']) { unquote } else { str::trim };
            *cell = match cell {
                Cow::Borrowed(text) => trim(text).into(),
                Cow::Owned(text) => trim(text).to_owned().into(),
            };
        }
        Ok(())
    }
}

/// Whether `line` is blank, has only delimiters, or is a comment or the fence of a Markdown block.
pub(super) fn is_blank_or_comment(line: &str) -> bool {
    let line = line.trim();
    line.strip_prefix('#').is_some_and(|rest| rest.starts_with([' ', '#']) || !rest.contains('.'))
        || line.starts_with("// ")
        || line.starts_with("```")
        || line.chars().all(|letter| letter.is_whitespace() || letter == '"' || DELIMITERS.contains(&letter))
}

pub(super) fn unquote(cell: &str) -> &str {
    let cell = cell.trim();
    let inner = |quote: char| cell.strip_prefix(quote)?.strip_suffix(quote);
    inner('"').or_else(|| inner('\'')).unwrap_or(cell)
}

/// Whether files with this delimiter are also written with no quoting at all, as TSV's own definition has it.
pub(super) fn may_be_unquoted(delimiter: char) -> bool {
    !matches!(delimiter, ',' | ';')
}

/// Replaces a delimiter of several bytes with a tab, since the CSV reader takes only one byte.
pub(super) fn with_ascii_delimiter(text: &str, delimiter: char) -> (Cow<'_, str>, char) {
    if delimiter.is_ascii() { (text.into(), delimiter) } else { (text.replace(delimiter, "\t").into(), '\t') }
}

pub(super) fn too_long(line: usize) -> String {
    format!(
        "line {line}: out of memory, since the row is so long. Check that its line breaks and quotes are whole"
    )
}

/// The text of a delimited list, from its first sample on.
pub(super) struct Body<'a> {
    pub text: &'a str,
    pub first_line: usize,
    pub delimiter: char,
    pub path_column: usize,
    /// The ending of the first path.
    pub ending: &'a [u8],
    /// The largest size of a record.
    pub max_bytes: usize,
}

impl Body<'_> {
    /// Calls `each` with the line and the cells of every sample. Returns a warning if a record may have been misread.
    pub fn read(
        self,
        each: impl FnMut(usize, &mut Vec<Cow<str>>) -> Result<(), String>,
    ) -> Result<Option<String>, String> {
        memory::check(if self.delimiter.is_ascii() { 0 } else { 2 * self.text.len() })?;
        let (text, delimiter) = with_ascii_delimiter(self.text, self.delimiter);
        Body { text: &text, delimiter, ..self }.read_records(each)
    }

    fn read_records(
        &self,
        mut each: impl FnMut(usize, &mut Vec<Cow<str>>) -> Result<(), String>,
    ) -> Result<Option<String>, String> {
        let ((quoting, in_doubt), mut warning) = (self.quoting(), None);
        self.each_record(quoting, |line, record| {
            if self.swallows_samples(record) {
                let cell =
                    record.cells.iter().find(|cell| cell.contains('\n')).map_or("", |cell| excerpt(cell));
                return Err(format!("line {line}: the quote before {cell:?} is not closed. Close it"));
            } else if is_blank_or_comment(record.raw) && !record.raw.contains('"') {
                // Before the path, a "#" may well begin a caption.
                if self.path_column > 0
                    && record.cells.get(self.path_column).is_some_and(|cell| self.is_file(cell))
                {
                    let remedy = "If it is a sample, put quotes round its first cell";
                    warning.get_or_insert_with(|| format!("line {line} is taken for a comment. {remedy}"));
                }
                return Ok(());
            } else if record.quotes.stray || (in_doubt && record.quotes.needless) {
                warning.get_or_insert_with(|| {
                    format!(
                        "line {line}: its quotation marks are taken for quoting, and left out of the text. \
                         If they belong to it, double them and put quotes round the whole cell"
                    )
                });
            }
            each(line, &mut record.cells)
        })?;
        Ok(warning)
    }

    fn each_record(
        &self,
        quoting: bool,
        mut each: impl FnMut(usize, &mut Record) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut rest, mut record, mut line) = (self.text, Record::default(), self.first_line);
        while !rest.is_empty() {
            let before = rest;
            if record.read(&mut rest, self.delimiter, quoting).is_err() || record.raw.len() > self.max_bytes {
                return Err(too_long(line));
            }
            each(line, &mut record)?;
            line += before[..before.len() - rest.len()].bytes().filter(|&byte| byte == b'\n').count();
        }
        Ok(())
    }

    /// Returns whether the quotation marks are quoting rather than text, and whether that is in doubt.
    fn quoting(&self) -> (bool, bool) {
        let first =
            self.text.lines().next().and_then(|line| line.split(self.delimiter).nth(self.path_column));
        if !may_be_unquoted(self.delimiter)
            || first.is_some_and(|path| path.starts_with('"'))
            || !self.text.contains('"')
        {
            return (true, false);
        }
        let (mut bare, mut needed) = (false, false);
        let read = self.each_record(true, |_, record| {
            (bare, needed) = (bare || record.quotes.bare, needed || record.quotes.needed);
            if record.quotes.stray || self.swallows_samples(record) { Err(String::new()) } else { Ok(()) }
        });
        (read.is_ok() && (needed || !bare), read.is_ok() && !needed)
    }

    fn is_file(&self, cell: &str) -> bool {
        let cell = unquote(cell).as_bytes();
        is_image_file(cell) || (!self.ending.is_empty() && split_ending(cell).1 == self.ending)
    }

    /// Whether a quote that is not closed in its own line has taken the next samples for its text.
    fn swallows_samples(&self, record: &Record) -> bool {
        let names_file = |line: &&str| line.split(self.delimiter).any(|cell| self.is_file(cell));
        record.raw.contains('\n') && record.raw.lines().filter(names_file).count() > 1
    }
}

/// Removes the empty cells from the end of `cells`.
pub(super) fn trim_empty<'c, 'a>(cells: &'c [Cow<'a, str>]) -> &'c [Cow<'a, str>] {
    &cells[..cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)]
}
