//! The cells of a list, stored compactly.

use feedline_core::{Limit, Result, memory};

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

/// What the number of a row counts in messages: the lines of a file, or the items of the caller's list.
#[derive(Clone, Copy)]
pub(crate) enum RowUnit {
    Line,
    Item,
}

impl RowUnit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Line => "line",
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
