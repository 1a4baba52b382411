//! The cells of a list, stored compactly.

use std::borrow::Cow;

use feedline_core::leb128::{put, take};
use feedline_core::{Limit, Result, memory};

use super::layout::normalise_path;

/// A row's cells, each with the number of its column.
pub(super) type Cells<'a> = Vec<(usize, Cow<'a, str>)>;

#[derive(Default)]
pub(crate) struct Grid {
    /// The columns' headings. It is empty if the list has none.
    pub headings: Vec<String>,
    pub path_column: usize,
    /// Whether only spaces separate the columns, so that a cell may really be several.
    pub is_space_separated: bool,
    pub warning: Option<String>,
    /// What the number of a row counts in messages: a line, an object of a JSON array, or an item of the caller's list.
    pub unit: &'static str,
    max_rows: u64,
    rows: usize,
    /// Every cell, end to end.
    text: String,
    /// LEB128 numbers. For each row: its line; one more than the column, and the length, of each cell; and a zero.
    shapes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub line: usize,
    path_column: usize,
    /// The grid's text and shapes, from this row's first cell on.
    text: &'a str,
    shapes: &'a [u8],
}

impl Grid {
    pub fn new(unit: &'static str) -> Result<Self> {
        Ok(Self { unit, max_rows: Limit::FILES.get()?, ..Self::default() })
    }

    /// Adds a row from its columns' numbers and cells. A column that is left out has no value.
    pub fn push<'a>(
        &mut self,
        line: usize,
        cells: impl Iterator<Item = (usize, &'a str)>,
    ) -> Result<(), String> {
        if self.rows as u64 >= self.max_rows {
            return Err(format!("the number of its files is {}", Limit::FILES.exceeded(self.max_rows)));
        }
        put(&mut self.shapes, line as u64);
        for (column, cell) in cells {
            memory::reserve_text(&mut self.text, cell.len())?;
            // That leaves room for the next row's line too.
            memory::reserve(&mut self.shapes, 32)?;
            self.text.push_str(cell);
            put(&mut self.shapes, column as u64 + 1);
            put(&mut self.shapes, cell.len() as u64);
        }
        self.shapes.push(0);
        self.rows += 1;
        Ok(())
    }

    /// Adds a row that must have a path, and normalises that.
    pub(super) fn push_with_path<'a>(
        &mut self,
        line: usize,
        cells: impl Iterator<Item = (usize, &'a str)> + Clone,
    ) -> Result<(), String> {
        let column = self.path_column;
        let Some((_, path)) = cells.clone().find(|&(at, cell)| at == column && !cell.is_empty()) else {
            return Err(format!("{} {line} has no path. Give it one, or delete it", self.unit));
        };
        let path = normalise_path(path);
        self.push(line, cells.map(|(at, cell)| (at, if at == column { &path[..] } else { cell })))
    }

    /// A copy in which each row has the cells that `rewrite` gives, and is left out if that gives none.
    pub(super) fn rewritten<'a>(
        &'a self,
        rewrite: impl Fn(Row<'a>) -> Result<Option<Cells<'a>>, String>,
    ) -> Result<Self, String> {
        let (headings, warning) = (self.headings.clone(), self.warning.clone());
        let mut copy = Self { headings, warning, rows: 0, text: String::new(), shapes: Vec::new(), ..*self };
        for row in self.rows() {
            if let Some(cells) = rewrite(row)? {
                copy.push(row.line, cells.iter().map(|(at, cell)| (*at, &cell[..])))?;
            }
        }
        Ok(copy)
    }

    /// Moves the first `count` rows into a grid of their own, and frees their room in this one.
    pub(super) fn take_front(&mut self, count: usize) -> Self {
        let mut rest = Row { line: 0, path_column: 0, text: &self.text, shapes: &self.shapes };
        let rows = (0..count).map_while(|_| rest.take_row()).count();
        let (text, shapes) = (self.text.len() - rest.text.len(), self.shapes.len() - rest.shapes.len());
        let (text, shapes) = (self.text.drain(..text).as_str().into(), self.shapes.drain(..shapes).collect());
        self.text.shrink_to_fit();
        self.rows -= rows;
        Self { headings: Vec::new(), warning: None, rows, text, shapes, ..*self }
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        let mut rest = Row { line: 0, path_column: self.path_column, text: &self.text, shapes: &self.shapes };
        std::iter::from_fn(move || rest.take_row())
    }

    /// The cells of `column` that are neither missing nor empty.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows().filter_map(move |row| row.filled(column))
    }
}

impl<'a> Row<'a> {
    #[inline]
    fn take_row(&mut self) -> Option<Self> {
        self.line = take(&mut self.shapes)? as usize;
        let row = *self;
        while self.take_cell().is_some() {}
        Some(row)
    }

    #[inline]
    fn take_cell(&mut self) -> Option<(usize, &'a str)> {
        let column = take(&mut self.shapes)?.checked_sub(1)?;
        let cell;
        (cell, self.text) = self.text.split_at(take(&mut self.shapes)? as usize);
        Some((column as usize, cell))
    }

    /// Each cell's column and text.
    pub fn cells(mut self) -> impl Iterator<Item = (usize, &'a str)> {
        std::iter::from_fn(move || self.take_cell()).fuse()
    }

    pub fn cell(self, column: usize) -> Option<&'a str> {
        self.cells().find(|(at, _)| *at == column).map(|(_, cell)| cell)
    }

    /// The cell in `column`, unless it is missing or empty.
    pub fn filled(self, column: usize) -> Option<&'a str> {
        self.cell(column).filter(|cell| !cell.is_empty())
    }

    pub fn path(self) -> &'a str {
        self.filled(self.path_column).unwrap_or_default()
    }
}
