//! The cells of a list, stored compactly.

use std::borrow::Cow;

use feedline_core::{Limit, Result, memory};

use super::layout::normalise_path;

/// A row's cells, each with the number of its column.
pub(super) type Cells<'a> = Vec<(usize, Cow<'a, str>)>;

pub(crate) struct Grid {
    /// The columns' headings. It is empty if the list has none.
    pub headings: Vec<String>,
    pub path_column: usize,
    /// Whether only spaces separate the columns, so that a cell may really be several.
    pub is_space_separated: bool,
    pub warning: Option<String>,
    pub unit: RowUnit,
    max_rows: u64,
    /// Every cell, end to end.
    text: String,
    cells: Vec<Cell>,
    /// Each row's line, and where its cells end.
    rows: Vec<(usize, usize)>,
}

/// What the number of a row counts in messages: the lines of a file, the objects in its JSON array, or the items of the caller's list.
#[derive(Clone, Copy)]
pub(crate) enum RowUnit {
    Line,
    Object,
    Item,
}

impl RowUnit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Line => "line",
            Self::Object => "object",
            Self::Item => "item",
        }
    }
}

#[derive(Clone, Copy)]
struct Cell {
    column: usize,
    /// Where the cell ends in the grid's text.
    end: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub line: usize,
    grid: &'a Grid,
    /// The row's range of the grid's cells.
    first: usize,
    end: usize,
}

impl Grid {
    pub fn new(unit: RowUnit) -> Result<Self> {
        let (headings, path_column, is_space_separated, warning, text, cells, rows) = Default::default();
        let max_rows = Limit::FILES.get()?;
        Ok(Self { headings, path_column, is_space_separated, warning, unit, max_rows, text, cells, rows })
    }

    /// Adds a row from its columns' numbers and cells. A column that is left out has no value.
    pub fn push<'a>(
        &mut self,
        line: usize,
        cells: impl Iterator<Item = (usize, &'a str)>,
    ) -> Result<(), String> {
        if self.rows.len() as u64 >= self.max_rows {
            return Err(format!("the number of its files is {}", Limit::FILES.exceeded(self.max_rows)));
        }
        for (column, cell) in cells {
            memory::reserve_text(&mut self.text, cell.len())?;
            memory::reserve(&mut self.cells, 1)?;
            self.text.push_str(cell);
            self.cells.push(Cell { column, end: self.text.len() });
        }
        memory::reserve(&mut self.rows, 1)?;
        self.rows.push((line, self.cells.len()));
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
            return Err(format!("{} {line} has no path. Give it one, or delete it", self.unit.name()));
        };
        let path = normalise_path(path);
        self.push(line, cells.map(|(at, cell)| (at, if at == column { &path[..] } else { cell })))
    }

    /// A copy in which each row has the cells that `rewrite` gives, and is left out if that gives none.
    pub(super) fn rewritten<'a>(
        &'a self,
        rewrite: impl Fn(Row<'a>) -> Result<Option<Cells<'a>>, String>,
    ) -> Result<Self, String> {
        let (text, cells, rows) = Default::default();
        let mut copy = Self {
            headings: self.headings.clone(),
            warning: self.warning.clone(),
            text,
            cells,
            rows,
            ..*self
        };
        for row in self.rows() {
            if let Some(cells) = rewrite(row)? {
                copy.push(row.line, cells.iter().map(|(at, cell)| (*at, &cell[..])))?;
            }
        }
        Ok(copy)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn row(&self, at: usize) -> Row<'_> {
        let (line, end) = self.rows[at];
        Row { line, grid: self, first: at.checked_sub(1).map_or(0, |before| self.rows[before].1), end }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        (0..self.len()).map(|at| self.row(at))
    }
}

impl<'a> Row<'a> {
    /// Each cell's column and text.
    pub fn cells(self) -> impl Iterator<Item = (usize, &'a str)> {
        let Grid { text, cells, .. } = self.grid;
        (self.first..self.end).map(move |at| {
            let start = at.checked_sub(1).map_or(0, |before| cells[before].end);
            (cells[at].column, &text[start..cells[at].end])
        })
    }

    pub fn cell(self, column: usize) -> Option<&'a str> {
        self.cells().find(|(at, _)| *at == column).map(|(_, cell)| cell)
    }

    /// The cell in `column`, unless it is missing or empty.
    pub fn filled(self, column: usize) -> Option<&'a str> {
        self.cell(column).filter(|cell| !cell.is_empty())
    }

    pub fn path(self) -> &'a str {
        self.filled(self.grid.path_column).unwrap_or_default()
    }
}
