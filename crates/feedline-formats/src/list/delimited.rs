//! Reads CSV, TSV and the like, and works out whether their quotation marks are quoting or text.

use std::borrow::Cow;
use std::io::Read;

use feedline_core::memory;
use feedline_core::path::split_ending;

use crate::content::excerpt;
use crate::names::is_image_file;

pub(super) const DELIMITERS: [char; 5] = ['\t', ',', ';', '|', '，'];

/// One row, which may span several lines.
pub(super) struct Record<'a> {
    /// The number of lines before the record.
    pub line: usize,
    /// The record as it is written.
    pub raw: &'a str,
    pub cells: Vec<String>,
    pub quotes: Quotes,
}

/// The kinds of quotation mark that a record has.
#[derive(Clone, Copy, Default)]
pub(super) struct Quotes {
    /// A mark that opens a cell and is not closed, which no CSV writer produces.
    pub stray: bool,
    /// A mark within a cell that is not quoted.
    pub bare: bool,
    /// Marks round a cell that holds a delimiter, a line break or a quotation mark.
    pub needed: bool,
    /// Marks round any other cell.
    pub needless: bool,
}

impl Quotes {
    /// Finds the marks by comparing `record` with its `raw` text, since the CSV reader drops stray ones silently.
    fn find(mut raw: &str, record: &csv::StringRecord, delimiter: char) -> Self {
        let mut found = Self::default();
        for cell in record {
            let after = if raw.starts_with('"') {
                let after = |cell: &str| raw.strip_prefix(&format!("\"{}\"", cell.replace('"', "\"\"")));
                let needed = cell.contains(['"', '\n', delimiter]);
                (found.needed, found.needless) = (found.needed || needed, found.needless || !needed);
                after(cell).or_else(|| after(cell.trim_end())).map(|after| after.trim_start_matches(' '))
            } else {
                found.bare |= cell.contains('"') && !cell.starts_with(' ');
                raw.strip_prefix(cell)
            };
            match after.and_then(|after| after.strip_prefix(delimiter).or(after.is_empty().then_some(""))) {
                Some(rest) => raw = rest,
                None => return Self { stray: true, ..found },
            }
        }
        found
    }
}

/// Whether `line` is blank, has only delimiters, or is a comment.
pub(super) fn is_blank_or_comment(line: &str) -> bool {
    let line = line.trim();
    let comment =
        line.strip_prefix('#').is_some_and(|rest| rest.starts_with([' ', '#']) || !rest.contains('.'));
    comment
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

/// The records of `text`, whose `delimiter` is one byte. With `quoting` they may span lines.
///
/// A record of more than `max_bytes` is an error, whose value is the number of lines before it.
pub(super) fn records(
    text: &str,
    delimiter: char,
    quoting: bool,
    max_bytes: usize,
) -> impl Iterator<Item = Result<Record<'_>, usize>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).quoting(quoting).delimiter(delimiter as u8);
    let (mut reader, mut record) = (builder.from_reader(text.as_bytes().take(0)), csv::StringRecord::new());
    let (mut start, mut line) = (0, 0);
    std::iter::from_fn(move || {
        let blank = text[start..].bytes().take_while(|&byte| byte == b'\n').count();
        reader.get_mut().set_limit(max_bytes.saturating_add(blank + 1) as u64);
        // Text that is valid UTF-8 and in memory fails to be read only where the limit cuts it.
        let read = reader.read_record(&mut record);
        if reader.get_ref().limit() == 0 && !reader.get_ref().get_ref().is_empty() {
            return Some(Err(line + blank));
        }
        read.ok().filter(|&more| more)?;
        let (end, first) = (reader.position().byte() as usize, line + blank);
        let raw = &text[start + blank..end];
        (start, line) = (end, first + raw.matches('\n').count());
        let raw = raw.trim_end_matches('\n');
        let quotes = if quoting && raw.contains('"') {
            Quotes::find(raw, &record, delimiter)
        } else {
            Quotes::default()
        };
        let trim = |cell: &str| {
            if quoting && cell.starts_with([' ', '\t']) { unquote(cell) } else { cell.trim() }.into()
        };
        Some(Ok(Record { line: first, raw, cells: record.iter().map(trim).collect(), quotes }))
    })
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
        each: impl FnMut(usize, Vec<String>) -> Result<(), String>,
    ) -> Result<Option<String>, String> {
        memory::check(if self.delimiter.is_ascii() { 0 } else { 2 * self.text.len() })?;
        let (text, delimiter) = with_ascii_delimiter(self.text, self.delimiter);
        Body { text: &text, delimiter, ..self }.read_records(each)
    }

    fn read_records(
        &self,
        mut each: impl FnMut(usize, Vec<String>) -> Result<(), String>,
    ) -> Result<Option<String>, String> {
        let ((quoting, in_doubt), mut warning) = (self.quoting(), None);
        for record in records(self.text, self.delimiter, quoting, self.max_bytes) {
            let record = record.map_err(|before| too_long(self.first_line + before))?;
            let line = self.first_line + record.line;
            if self.swallows_samples(&record) {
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
                continue;
            } else if record.quotes.stray || (in_doubt && record.quotes.needless) {
                warning.get_or_insert_with(|| {
                    format!(
                        "line {line}: its quotation marks are taken for quoting, and left out of the text. \
                         If they belong to it, double them and put quotes round the whole cell"
                    )
                });
            }
            each(line, record.cells)?;
        }
        Ok(warning)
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
        for record in records(self.text, self.delimiter, true, self.max_bytes) {
            match record {
                Ok(record) if !record.quotes.stray && !self.swallows_samples(&record) => {
                    (bare, needed) = (bare || record.quotes.bare, needed || record.quotes.needed);
                }
                _ => return (false, false),
            }
        }
        (needed || !bare, !needed)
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
pub(super) fn trim_empty(cells: &[String]) -> &[String] {
    &cells[..cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)]
}
