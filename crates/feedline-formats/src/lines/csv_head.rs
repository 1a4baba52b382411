//! Finds the delimiter and the headings of a CSV file.

use std::borrow::Cow;

use crate::content::csv::Dialect;

/// The records that are looked at.
const RECORDS: usize = 64;

pub(super) struct CsvHead {
    pub delimiter: u8,
    pub headings: Vec<String>,
    /// The bytes before the first row.
    pub len: usize,
}

/// Whether a record holds nothing, or only the fence of a Markdown block. With one column, `""` is an empty cell.
pub(super) fn is_blank(raw: &str, cells: &[Cow<str>]) -> bool {
    raw.starts_with("```")
        || (cells.iter().all(|cell| cell.trim().is_empty() || cell == "\u{1a}")
            && (cells.len() > 1 || !raw.starts_with('"')))
}

/// The first records of `text` that are not blank, each with where it ends.
fn first_records(text: &str, delimiter: u8) -> Vec<(Vec<Cow<'_, str>>, usize)> {
    let (mut rest, mut records, mut cells) = (text.trim_start_matches('\u{feff}'), Vec::new(), Vec::new());
    while !rest.is_empty() && records.len() < RECORDS {
        let raw = rest;
        let Ok(_) = Dialect { delimiter, quoting: true }.take_record(&mut rest, &mut cells) else { break };
        if !is_blank(raw, &cells) {
            records.push((std::mem::take(&mut cells), text.len() - rest.len()));
        }
    }
    records
}

impl CsvHead {
    /// `text` is the start of the file. `given` are the caller's headings, if it has none.
    pub fn find(text: &str, is_tsv: bool, given: Option<&[String]>) -> Result<Self, String> {
        // The right delimiter cuts the largest share of the records into the same number of cells, and more than one.
        let fit = |delimiter: u8| {
            let widths: Vec<_> =
                first_records(text, delimiter).iter().map(|(cells, _)| cells.len()).collect();
            let count = |width: usize| widths.iter().filter(|&&other| other == width).count();
            let best = widths.iter().filter(|&&width| width > 1).map(|&width| (count(width), width)).max();
            best.filter(|&(count, _)| 2 * count > widths.len() || (count > 1 && widths.len() < 8))
                .map(|(count, width)| ((1000 * count / widths.len(), width), delimiter))
        };
        // Of equals the last wins, since commas within cells are the likeliest to look regular.
        let fits = b",|;\t".iter().filter_map(|&delimiter| fit(delimiter));
        let best = fits.max_by_key(|&((share, _), delimiter)| (is_tsv && delimiter == b'\t', share));
        let (width, delimiter) =
            best.map_or((0, if is_tsv { b'\t' } else { b',' }), |((_, width), delimiter)| (width, delimiter));
        if let Some(given) = given {
            let len = text.len() - text.trim_start_matches('\u{feff}').len();
            return Ok(Self { delimiter, headings: given.to_vec(), len });
        }
        // A title has fewer cells than the table or, from a spreadsheet, text in only its first.
        let is_head = |cells: &[Cow<str>]| {
            !cells[0].starts_with("# ")
                && (width == 0 || (cells.len() >= width && cells[1..].iter().any(|cell| !cell.is_empty())))
        };
        let head = first_records(text, delimiter).into_iter().find(|(cells, _)| is_head(cells));
        let (cells, len) = head.ok_or("it is empty. Give it a line of headings, and then its rows")?;
        Ok(Self { delimiter, headings: cells.iter().map(|cell| cell.trim().into()).collect(), len })
    }
}
