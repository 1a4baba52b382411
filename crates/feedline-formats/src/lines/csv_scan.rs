//! Finds the rows of a CSV file, and how its columns write their numbers.

use super::csv_head::{CsvHead, is_blank};
use crate::content::NumberStyle;
use crate::content::csv::Dialect;
use crate::table::OffsetsBuilder;

/// Why a scan has stopped, where another way of reading the file may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Obstacle {
    NotUtf8,
    /// Tab-separated files are often written with no quoting at all.
    StrayQuote,
}

pub(crate) struct CsvScan<'a> {
    pub dialect: Dialect,
    pub headings: Vec<String>,
    pub styles: Vec<NumberStyle>,
    pub offsets: OffsetsBuilder,
    pub obstacle: Option<Obstacle>,
    given: Option<&'a [String]>,
    /// The lines before the window.
    lines: usize,
}

impl<'a> CsvScan<'a> {
    /// `given` are the caller's headings, for a file that has none.
    pub fn new(is_tsv: bool, quoting: bool, given: Option<&'a [String]>) -> Self {
        let (headings, styles, offsets) = Default::default();
        let dialect = Dialect { delimiter: if is_tsv { b'\t' } else { b',' }, quoting };
        Self { dialect, headings, styles, offsets, obstacle: None, given, lines: 0 }
    }

    /// Takes in the whole records of `window`, which lies at `offset`. Returns their size.
    pub fn add(&mut self, window: &[u8], offset: u64, is_last: bool) -> Result<usize, String> {
        let text = window.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        // A window may end within a character.
        if window.len() - text.len() > if is_last { 0 } else { 3 } {
            self.obstacle = Some(Obstacle::NotUtf8);
            return Err("it is not UTF-8".into());
        }
        let (mut rest, mut cells) = (text, Vec::new());
        if self.headings.is_empty() {
            let head = CsvHead::find(text, self.dialect.delimiter == b'\t', self.given)?;
            self.styles = vec![NumberStyle::default(); head.headings.len()];
            (self.dialect.delimiter, self.headings, rest) =
                (head.delimiter, head.headings, &text[head.len..]);
        }
        let count_lines = |end: usize| memchr::memchr_iter(b'\n', &window[..end]).count();
        while !rest.is_empty() {
            let (start, mut after) = (text.len() - rest.len(), rest);
            let quotes = self.dialect.take_record(&mut after, &mut cells)?;
            if after.is_empty() && !is_last {
                break;
            }
            let raw = &rest[..rest.len() - after.len()];
            let may_be_unquoted = !b",;".contains(&self.dialect.delimiter);
            if quotes.stray && (may_be_unquoted || raw.trim_end().contains(['\n', '\r'])) {
                self.obstacle = may_be_unquoted.then_some(Obstacle::StrayQuote);
                let line = self.lines + count_lines(start) + 1;
                return Err(format!(
                    "line {line}: a quote is not closed, and takes in the next rows. Close it"
                ));
            }
            // Files that were joined repeat their headings.
            let is_head = || {
                self.given.is_none()
                    && cells.len() > 1
                    && cells.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(&self.headings)
            };
            if !is_blank(raw, &cells) && !is_head() {
                self.offsets.push(offset + start as u64)?;
                self.styles.iter_mut().zip(&cells).for_each(|(style, cell)| style.observe(cell));
            }
            rest = after;
        }
        self.lines += count_lines(text.len() - rest.len());
        Ok(text.len() - rest.len())
    }
}
