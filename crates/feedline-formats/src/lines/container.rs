//! Reads a cell from the line of its row.

use std::borrow::Cow;

use feedline_core::{DecodeError, Json};
use feedline_store::Object;
use serde::{Deserialize, Serialize};

use super::json_scan::value_at;
use crate::container::Container;
use crate::content::csv::Dialect;
use crate::content::{Content, NumberStyle, parse_json};
use crate::record::{Member, Record};
use crate::table::Offsets;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Syntax {
    JsonLines,
    JsonArray,
    Csv(Dialect),
}

/// Every member of a sample has the range of the whole row, which runs up to the next.
pub(super) struct Lines {
    pub data: Object,
    pub offsets: Offsets,
    pub syntax: Syntax,
    pub headings: Vec<String>,
    /// For each column of a CSV file that may be read as numbers, how it writes them.
    pub styles: Vec<Option<NumberStyle>>,
    /// For each column, whether a field has a default for its empty cells.
    pub has_default: Vec<bool>,
    pub key_prefix: Vec<u8>,
}

enum Cell<'a> {
    Absent,
    Json(&'a [u8]),
    Text(Cow<'a, str>),
}

impl Lines {
    fn cell<'a>(&self, member: &Member, row: &'a [u8]) -> Result<Cell<'a>, String> {
        let cell = match self.syntax {
            Syntax::Csv(dialect) => self.csv_cell(dialect, member.name, row),
            syntax => value_at(row, &self.headings[member.name], matches!(syntax, Syntax::JsonLines))
                .map(|value| value.filter(|value| *value != b"null").map_or(Cell::Absent, Cell::Json)),
        };
        let start = member.range().unwrap_or_default().start;
        cell.map_err(|problem| format!("its row, at byte {start}, {problem}. Mend it there"))
    }

    fn csv_cell<'a>(&self, dialect: Dialect, column: usize, row: &'a [u8]) -> Result<Cell<'a>, String> {
        let (mut text, mut cells) = (str::from_utf8(row).map_err(|_| "is not UTF-8")?, Vec::new());
        dialect.take_record(&mut text, &mut cells)?;
        let (count, width) = (cells.len(), self.headings.len());
        if cells.iter().skip(width).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "has {count} cells for {width} columns. A cell that holds the delimiter needs quotes"
            ));
        }
        Ok(if column < count { Cell::Text(cells.swap_remove(column)) } else { Cell::Absent })
    }
}

impl Container for Lines {
    fn samples(&self) -> u64 {
        self.offsets.rows()
    }

    fn locate(&self, row: u64, record: &mut Record) {
        record.start_numbered(&self.key_prefix, row);
        let (range, columns) = (self.offsets.range(row), self.headings.len());
        let size = (range.end - range.start).div_ceil(columns as u64);
        record.members.extend((0..columns).map(|column| Member::at(column, size, range.clone())));
    }

    fn object(&self) -> Option<&Object> {
        Some(&self.data)
    }

    fn content<'a>(
        &'a self,
        member: &Member,
        stored: &'a [u8],
        scratch: &'a mut Vec<u8>,
        _limit: u64,
    ) -> Result<Content<'a>, DecodeError> {
        let text = match self.cell(member, stored)? {
            Cell::Absent => return Ok(Content::Null),
            Cell::Json(json) => return Ok(Content::Json(json)),
            Cell::Text(text) if text.is_empty() && self.has_default[member.name] => return Ok(Content::Null),
            Cell::Text(text) => text,
        };
        Ok(Content::Bytes(
            match self.styles[member.name].and_then(|style| style.plain(&text)).map_or(text, Cow::Owned) {
                Cow::Borrowed(text) => text.as_bytes(),
                Cow::Owned(text) => {
                    *scratch = text.into_bytes();
                    scratch
                }
            },
        ))
    }

    fn value(&self, member: &Member, stored: &[u8]) -> Result<Json, DecodeError> {
        Ok(match self.cell(member, stored)? {
            Cell::Absent => Json::Null,
            Cell::Json(json) => parse_json(json)?,
            Cell::Text(text) => Json::Text(text.into()),
        })
    }

    fn is_table(&self) -> bool {
        true
    }

    fn has_exact_names(&self) -> bool {
        true
    }
}
