//! Reads a list from its bytes to its samples: decodes it, parses it, and finds each row's file.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use feedline_core::{ErrorKind, Result};
use feedline_store::{Location, without_secrets};

use super::columns::Columns;
use super::finder::Finder;
use super::grid::{Grid, Row};
use super::lookup::build;
use super::options::{add_one_hot_label, choose_split};
use super::rows::parse;
use crate::context::Context;
use crate::encoding::{Charset, decode_document, mention_guess};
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
    let (text, guess_warning) = decode_document(&bytes, charset).map_err(bad)?;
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
    let mut builder = build(location, &mut grid, &columns, &finder, on_file).map_err(explained)?;
    builder.warnings.extend([guess_warning, grid.warning, columns.warning].into_iter().flatten());
    Ok(builder)
}

/// Parses `text`. If its rows name no files as they are, they may be ids, and `finder` is then set to add endings.
pub(super) fn parse_with_ids(
    context: &Context,
    location: &Location,
    text: &str,
    finder: &mut Finder,
) -> Result<Grid> {
    let attempt = |finder: &Finder| {
        let grid = parse(text, &|path| finder.exists(path), context.columns, Grid::new("line")?);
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
        let (unit, line, id) = (grid.unit, row.line, row.path());
        let problem = format!(
            "{unit} {line}: the id {id:?} comes twice. Head the column of ids \"id\", or write whole file names"
        );
        return Err(ErrorKind::Data.at(location, problem));
    }
    finder.adds_endings = false;
    as_it_is
}
