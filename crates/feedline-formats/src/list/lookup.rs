//! Finds the files of a list's rows, and makes a sample of each row.

use std::borrow::Cow;

use feedline_core::{ErrorKind, Result, alongside, memory, option};
use feedline_store::{Location, without_secrets};

use super::columns::Columns;
use super::finder::Finder;
use super::grid::{Grid, Row};
use super::layout::normalise_path;
use crate::files::{File, TableBuilder};

/// The unit of a grid that holds the caller's own paths.
pub(super) const ITEM: &str = "item";

/// Makes a sample of each row, and calls `on_file` with its file. It fails if any file is missing.
pub(super) fn build(
    location: &Location,
    grid: &Grid,
    columns: &Columns,
    finder: &Finder,
    on_file: &mut dyn FnMut(&File),
) -> Result<TableBuilder> {
    let file_columns: Vec<_> =
        [grid.path_column].into_iter().chain(columns.other_images.iter().copied()).collect();
    let base = |&column| Ok(finder.choose_base(grid, column)?.unwrap_or(finder.first_base()));
    let bases = file_columns.iter().map(base).collect::<Result<Vec<_>>>()?;
    let look_up = |rows: &[Row]| {
        // Looking up a file copies its path several times.
        let bytes = rows.iter().map(|row| 768 + 6 * (location.path().len() + row.path().len())).sum();
        memory::check(bytes).map_err(|problem| ErrorKind::Data.at(location, problem))?;
        let files = file_columns.iter().zip(&bases).map(|(&column, base)| {
            let paths: Vec<_> = rows.iter().map(|&row| path_in(row, column, grid)).collect();
            finder.files(base, &paths).map(Vec::into_iter)
        });
        files.collect::<Result<Vec<_>>>()
    };

    let (mut builder, mut missing, mut found) = (TableBuilder::new(location), None, Vec::new());
    builder.hidden = columns.hidden_member();
    let mut rest = grid.rows();
    let mut rows: Vec<_> = rest.by_ref().take(finder.chunk).collect();
    let mut files = look_up(&rows)?;
    while !rows.is_empty() {
        let next_rows: Vec<_> = rest.by_ref().take(finder.chunk).collect();
        let add_rows = || {
            for &row in &rows {
                found.clear();
                for (&column, files) in file_columns.iter().zip(&mut files) {
                    match files.next().flatten() {
                        Some(file) => found.push(file),
                        None => missing.get_or_insert((row, column, 0)).2 += 1u64,
                    }
                }
                if missing.is_none() {
                    found.iter().for_each(&mut *on_file);
                    columns.add_sample(&mut builder, row, &found, finder.adds_endings)?;
                }
            }
            finder.cancel.check()
        };
        let (next_files, added) = alongside(|| look_up(&next_rows), add_rows);
        (files, rows) = (added.and(next_files)?, next_rows);
    }
    let Some((row, column, count)) = missing else { return Ok(builder) };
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
    let (unit, line, path) = (grid.unit, row.line, path_in(row, column, grid));
    let problem =
        format!("{unit} {line}: the file {:?} is not there, and {others}. {remedy}", without_secrets(&path));
    Err(ErrorKind::NotFound.at(location, problem))
}

fn path_in<'r>(row: Row<'r>, column: usize, grid: &Grid) -> Cow<'r, str> {
    if column == grid.path_column {
        row.path().into()
    } else {
        normalise_path(row.cell(column).unwrap_or_default())
    }
}
