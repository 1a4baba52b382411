//! Reads a list from its bytes to its samples: decodes it, parses it, and finds each row's file.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::atomic::Ordering;

use feedline_core::{ErrorKind, Result, memory, option};
use feedline_store::{Location, without_secrets};

use super::columns::Columns;
use super::finder::Finder;
use super::grid::{Grid, Row, RowUnit};
use super::layout::normalise_path;
use super::options::{add_one_hot_label, choose_split};
use super::rows::parse;
use crate::context::Context;
use crate::encoding::{self, Charset, DEFAULT_CHARSET, mention_guess};
use crate::files::{File, TableBuilder};
use crate::names::is_image_file;

/// Makes the samples of the list at `location` from its `bytes`. `on_file` is called with each sample's file.
pub(super) fn read_list(
    context: &Context,
    location: &Location,
    bytes: Vec<u8>,
    charset: Option<Charset>,
    mut finder: Finder,
    on_file: &mut dyn FnMut(&File),
) -> Result<TableBuilder> {
    context.has_read_list.store(true, Ordering::Relaxed);
    let bad = |problem: String| ErrorKind::Data.at(location, problem);
    let (text, guess_warning) = decode(&bytes, charset).map_err(bad)?;
    let explained = |error| mention_guess(error, guess_warning.as_deref());
    let mut grid = parse_with_ids(context, location, &text, &mut finder).map_err(explained)?;
    drop(text);
    drop(bytes);
    if let Some(split) = context.split {
        choose_split(&mut grid, split, split.holds(location))
            .map_err(|problem| ErrorKind::NotFound.at(location, problem))?;
    }
    context.one_hot.map(|columns| add_one_hot_label(&mut grid, columns)).transpose().map_err(bad)?;
    let columns = Columns::for_list(context, &grid).map_err(bad).map_err(explained)?;
    let mut builder = build(location, &grid, &columns, &finder, on_file).map_err(explained)?;
    builder.warnings.extend([guess_warning, grid.warning, columns.warning].into_iter().flatten());
    Ok(builder)
}

/// Parses `text`. If its rows name no files as they are, they may be ids, and `finder` is then set to add endings.
fn parse_with_ids(context: &Context, location: &Location, text: &str, finder: &mut Finder) -> Result<Grid> {
    let attempt = |finder: &Finder| {
        let grid = parse(text, &|path| finder.exists(path), context.columns, Grid::new(RowUnit::Line)?);
        grid.map_err(|problem| ErrorKind::Data.at(location, problem))
    };
    let as_it_is = attempt(finder);
    let first_path = as_it_is.as_ref().ok().and_then(|grid| grid.rows().next()).map(Row::path);
    if first_path.is_some_and(|path| is_image_file(without_secrets(path).as_bytes()) || finder.exists(path)) {
        return as_it_is;
    }
    finder.adds_endings = true;
    if let Ok(grid) = attempt(finder)
        && finder.choose_base(&grid, grid.path_column)?.is_some()
    {
        // A column of labels may name files too, but it repeats.
        let mut seen = HashSet::new();
        let Some(row) = grid.rows().find(|row| !seen.insert(row.path())) else { return Ok(grid) };
        let (unit, line, id) = (grid.unit.name(), row.line, row.path());
        let problem = format!(
            "{unit} {line}: the id {id:?} comes twice. Head the column of ids \"id\", or write whole file names"
        );
        return Err(ErrorKind::Data.at(location, problem));
    }
    finder.adds_endings = false;
    as_it_is
}

/// The text of a list, and a warning if no charset is `given` and one had to be guessed.
pub(crate) fn decode(bytes: &[u8], given: Option<Charset>) -> Result<(Cow<'_, str>, Option<String>), String> {
    let lines = || bytes.split(|&byte| byte == b'\n');
    let attempt = |charset: Charset| memory::check(charset.memory_for(bytes)).map(|()| charset.decode(bytes));
    let charset = given.unwrap_or(DEFAULT_CHARSET);
    if let Some(text) = attempt(charset)? {
        return Ok((text, None));
    }
    if given.is_none() && !has_byte_order_mark(bytes) {
        let guess = encoding::guess(lines());
        if let Some(text) = attempt(guess)? {
            return Ok((text, Some(guess.guess_warning("it is"))));
        }
    }
    let line = 1 + lines().position(|line| charset.decode(line).is_none()).unwrap_or(0);
    let (name, option) = (charset.name(), option("encoding"));
    Err(format!("line {line} is not valid {name}. Save the list as UTF-8, or give the right {option}"))
}

pub(super) fn has_byte_order_mark(bytes: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(bytes).is_some()
}

/// Makes a sample of each row, and calls `on_file` with its file. It fails if any file is missing.
pub(super) fn build(
    location: &Location,
    grid: &Grid,
    columns: &Columns,
    finder: &Finder,
    on_file: &mut dyn FnMut(&File),
) -> Result<TableBuilder> {
    let mut builder = TableBuilder::new(location);
    builder.hidden = columns.hidden_member();
    let file_columns: Vec<_> =
        [grid.path_column].into_iter().chain(columns.other_images.iter().copied()).collect();
    let base = |&column| Ok(finder.choose_base(grid, column)?.unwrap_or(finder.first_base()));
    let bases = file_columns.iter().map(base).collect::<Result<Vec<_>>>()?;
    let (mut first_missing, mut others_missing) = (None, 0);
    for start in (0..grid.len()).step_by(finder.chunk) {
        let rows = (start..grid.len().min(start.saturating_add(finder.chunk))).map(|at| grid.row(at));
        // Looking up a file copies its path several times.
        let bytes = rows.clone().map(|row| 768 + 6 * (location.path().len() + row.path().len())).sum();
        memory::check(bytes).map_err(|problem| ErrorKind::Data.at(location, problem))?;
        let mut files = Vec::new();
        for (&column, base) in file_columns.iter().zip(&bases) {
            let paths: Vec<_> = rows.clone().map(|row| path_in(row, column, grid)).collect();
            files.push(
                finder.files(base, &paths.iter().map(|path| &path[..]).collect::<Vec<_>>())?.into_iter(),
            );
        }
        let mut found = Vec::new();
        for row in rows {
            found.clear();
            for (&column, file) in
                file_columns.iter().zip(files.iter_mut().map(|files| files.next().flatten()))
            {
                match (file, first_missing) {
                    (Some(file), _) => found.push(file),
                    (None, None) => first_missing = Some((row, column)),
                    (None, Some(_)) => others_missing += 1u64,
                }
            }
            if first_missing.is_none() {
                found.iter().for_each(&mut *on_file);
                columns.add_sample(&mut builder, row, &found, finder.adds_endings)?;
            }
        }
    }
    let Some((row, column)) = first_missing else { return Ok(builder) };
    let others = match others_missing {
        0 => "no other is missing".into(),
        1 => "nor is 1 other".into(),
        count => format!("nor are {count} others"),
    };
    let remedy = match grid.unit {
        RowUnit::Item => "Check the paths".into(),
        _ => format!(
            "Paths start from the list's folder. Mend the list, or add the files. If they lie elsewhere, give {}",
            option("root")
        ),
    };
    let (unit, line, path) = (grid.unit.name(), row.line, path_in(row, column, grid));
    let problem =
        format!("{unit} {line}: the file {:?} is not there, and {others}. {remedy}", without_secrets(&path));
    Err(ErrorKind::NotFound.at(location, problem))
}

fn path_in<'r>(row: Row<'r>, column: usize, grid: &Grid) -> Cow<'r, str> {
    if column == grid.path_column {
        row.path().into()
    } else {
        normalise_path(row.cell(column).unwrap_or_default()).into()
    }
}
