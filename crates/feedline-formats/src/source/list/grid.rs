//! The cells of a list, held compactly.

use feedline_core::{Limit, Result, memory};

#[derive(Default)]
pub struct Grid {
    /// Empty if the list has none.
    pub headings: Vec<String>,
    /// The column of the paths.
    pub path: usize,
    /// Whether only spaces part the columns, so that a cell may really be several.
    pub spaced: bool,
    pub warnings: Vec<String>,
    most_rows: u64,
    /// Every cell, end to end.
    text: String,
    cells: Vec<Cell>,
    /// Each row's line, and where its cells end.
    rows: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
struct Cell {
    column: usize,
    end: usize,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub line: usize,
    grid: &'a Grid,
    first: usize,
    end: usize,
}

impl Grid {
    pub fn new() -> Result<Self> {
        Ok(Self { most_rows: Limit::FILES.get()?, ..Self::default() })
    }

    /// Adds a row from its columns' numbers and cells. A column that is left out has no value.
    pub fn push<'a>(
        &mut self,
        line: usize,
        cells: impl Iterator<Item = (usize, &'a str)>,
    ) -> Result<(), String> {
        if self.rows.len() as u64 >= self.most_rows {
            return Err(format!("the number of its files is {}", Limit::FILES.exceeded(self.most_rows)));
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
    /// With the number of each one's column.
    pub fn cells(self) -> impl Iterator<Item = (usize, &'a str)> {
        let Grid { text, cells, .. } = self.grid;
        (self.first..self.end).map(move |at| {
            let start = at.checked_sub(1).map_or(0, |before| cells[before].end);
            (cells[at].column, &text[start..cells[at].end])
        })
    }

    /// The cell in `column`, unless it is missing or empty.
    pub fn filled(self, column: usize) -> Option<&'a str> {
        self.cells().find(|(at, _)| *at == column).map(|(_, cell)| cell).filter(|cell| !cell.is_empty())
    }

    pub fn path(self) -> &'a str {
        self.filled(self.grid.path).unwrap_or_default()
    }
}
