//! Finds the files of a list's rows, and makes a sample of each row.

use std::borrow::Cow;
use std::vec;

use feedline_core::{ErrorKind, Result, alongside, memory, option};
use feedline_store::{Location, without_secrets};

use super::columns::Columns;
use super::finder::Finder;
use super::grid::{Grid, Row};
use super::layout::normalise_path;
use crate::files::{File, TableBuilder};

/// The unit of a grid that holds the caller's own paths.
pub(super) const ITEM: &str = "item";

/// Makes a sample of each row, which empties `grid`, and calls `on_file` with its file. It fails if any file is missing.
pub(super) fn build(
    location: &Location,
    grid: &mut Grid,
    columns: &Columns,
    finder: &Finder,
    on_file: &mut dyn FnMut(&File),
) -> Result<TableBuilder> {
    let path_column = grid.path_column;
    let file_columns: Vec<_> =
        [grid.path_column].into_iter().chain(columns.other_images.iter().copied()).collect();
    let base = |&column| Ok(finder.choose_base(grid, column)?.unwrap_or(finder.first_base()));
    let bases = file_columns.iter().map(base).collect::<Result<Vec<_>>>()?;
    let look_up = |rows: &[Row]| {
        // Looking up a file copies its path several times.
        let bytes = rows.iter().map(|row| 768 + 6 * (location.path().len() + row.path().len())).sum();
        memory::check(bytes).map_err(|problem| ErrorKind::Data.at(location, problem))?;
        let files = file_columns.iter().zip(&bases).map(|(&column, base)| {
            let paths: Vec<_> = rows.iter().map(|&row| path_in(row, column, path_column)).collect();
            finder.files(base, &paths).map(Vec::into_iter)
        });
        files.collect::<Result<Vec<_>>>()
    };

    let (mut builder, mut missing, mut found) = (TableBuilder::new(location), None, Vec::new());
    builder.hidden = columns.hidden_member();
    // The grid is used up an eighth at a time, so that it and the table are not both whole at once.
    let eighth = (grid.len() / 8).max(finder.chunk.saturating_mul(4));
    while grid.len() > 0 {
        let part = grid.take_front(eighth);
        let (mut rest, mut rows, mut files) =
            (part.rows(), Vec::<Row>::new(), Vec::<vec::IntoIter<_>>::new());
        loop {
            let next_rows: Vec<_> = rest.by_ref().take(finder.chunk).collect();
            let add_rows = || {
                for &row in &rows {
                    found.clear();
                    for (&column, files) in file_columns.iter().zip(&mut files) {
                        let first = || (row.line, path_in(row, column, path_column).into_owned(), 0);
                        match files.next().flatten() {
                            Some(file) => found.push(file),
                            None => missing.get_or_insert_with(first).2 += 1u64,
                        }
                    }
                    if missing.is_none() {
                        found.iter().for_each(&mut *on_file);
                        columns.add_sample(&mut builder, row, &found, finder.adds_endings)?;
                    }
                }
                finder.cancel.check()
            };
            // The next rows' files are looked up meanwhile. With nothing else to do, this thread waits for interrupts.
            let (next_files, added) = match rows.is_empty() {
                true => (look_up(&next_rows), Ok(())),
                false => alongside(|| look_up(&next_rows), add_rows),
            };
            (files, rows) = (added.and(next_files)?, next_rows);
            if rows.is_empty() {
                break;
            }
        }
    }
    let Some((line, path, count)) = missing else { return Ok(builder) };
    let others = match count - 1 {
        0 => "no other is missing".into(),
        1 => "nor is 1 other".into(),
        count => format!("nor are {count} others"),
    };
    let remedy = match grid.unit {
        ITEM => "Check the paths".into(),
        _ => format!(
            "Paths start from the list's folder. Mend the list, or add the files. If they lie elsewhere, give {}",
            option("root")
        ),
    };
    let unit = grid.unit;
    let problem =
        format!("{unit} {line}: the file {:?} is not there, and {others}. {remedy}", without_secrets(&path));
    Err(ErrorKind::NotFound.at(location, problem))
}

fn path_in<'r>(row: Row<'r>, column: usize, path_column: usize) -> Cow<'r, str> {
    if column == path_column {
        row.path().into()
    } else {
        normalise_path(row.cell(column).unwrap_or_default())
    }
}
