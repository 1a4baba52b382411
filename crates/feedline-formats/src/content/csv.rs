//! Cuts delimited text into cells, as RFC 4180 and Python's `csv` do.
//!
//! The `csv` crate would copy every cell, takes microseconds to start, and drops a stray quotation mark without a word.

use std::borrow::Cow;

use feedline_core::memory;

/// The kinds of quotation mark that a record has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quotes {
    /// A mark that opens a cell and does not also close it, which no CSV writer produces.
    pub stray: bool,
    /// A mark within a cell that is not quoted.
    pub bare: bool,
    /// Marks round a cell that holds a delimiter, a line break or a quotation mark.
    pub needed: bool,
    /// Marks round any other cell.
    pub needless: bool,
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Dialect {
    /// An ASCII character.
    pub delimiter: u8,
    /// Whether a quotation mark can open a cell, which may then span lines.
    pub quoting: bool,
}

impl Dialect {
    /// Overwrites `cells` with those of the record at the front of `rest`, and moves past that and its line break.
    pub fn take_record<'a>(
        self,
        rest: &mut &'a str,
        cells: &mut Vec<Cow<'a, str>>,
    ) -> Result<Quotes, String> {
        let mut quotes = Quotes::default();
        cells.clear();
        loop {
            let quoted = rest.strip_prefix('"').filter(|_| self.quoting).map(|inside| {
                let (text, after) = up_to_closing_quote(inside);
                let is_needed = text.contains(['"', '\n', self.delimiter.into()]);
                quotes.needed |= is_needed;
                quotes.needless |= !is_needed;
                quotes.stray |= after.is_none();
                *rest = after.unwrap_or_default();
                text
            });
            let end = memchr::memchr3(self.delimiter, b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len());
            let (plain, after) = rest.split_at(end);
            memory::reserve(cells, 1)?;
            cells.push(match quoted {
                Some(text) if plain.is_empty() => text,
                Some(text) => {
                    quotes.stray |= !plain.trim_start_matches(' ').is_empty();
                    text + plain
                }
                None => {
                    quotes.bare |= self.quoting && !plain.starts_with(' ') && plain.contains('"');
                    plain.into()
                }
            });
            *rest = after.strip_prefix("\r\n").or(after.get(1..)).unwrap_or_default();
            if after.as_bytes().first() != Some(&self.delimiter) {
                return Ok(quotes);
            }
        }
    }
}

/// The text before the first quotation mark that is not doubled, and what follows that mark if there is one.
fn up_to_closing_quote(text: &str) -> (Cow<'_, str>, Option<&str>) {
    let mut from = 0;
    let end = loop {
        match memchr::memchr(b'"', &text.as_bytes()[from..]).map(|at| from + at) {
            Some(at) if text[at + 1..].starts_with('"') => from = at + 2,
            end => break end,
        }
    };
    let inside = &text[..end.unwrap_or(text.len())];
    (
        if from == 0 { inside.into() } else { inside.replace("\"\"", "\"").into() },
        end.map(|end| &text[end + 1..]),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::Dialect;

    proptest! {
        #![proptest_config(Config { cases: 4096, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn cells_are_those_of_the_csv_crate(text in "[a é,\"\r\n]{0,24}", quoting: bool) {
            let (mut rest, mut cells, mut ours) = (&text[..], Vec::new(), Vec::new());
            while { rest = rest.trim_start_matches(['\r', '\n']); !rest.is_empty() } {
                Dialect { delimiter: b',', quoting }.take_record(&mut rest, &mut cells).unwrap();
                ours.push(csv::StringRecord::from(cells.clone()));
            }
            let mut builder = csv::ReaderBuilder::new();
            let reader = builder.has_headers(false).flexible(true).quoting(quoting).from_reader(text.as_bytes());
            prop_assert_eq!(ours, reader.into_records().map(Result::unwrap).collect::<Vec<_>>());
        }
    }
}
