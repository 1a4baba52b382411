//! Reads a list from its bytes to its samples: decodes it, parses it, and finds each row's file.

use std::borrow::Cow;

use feedline_core::path::split_ending;
use feedline_core::{ErrorKind, Result, memory, option};
use feedline_store::{Location, without_secrets};

use super::columns::Columns;
use super::grid::{Grid, Row, RowUnit};
use super::rows::parse;
use crate::context::Context;
use crate::encoding::{self, Charset, DEFAULT_CHARSET, mention_guess};
use crate::files::{File, TableBuilder};

/// The first rows, whose files decide which folder the paths start from.
const PROBES: usize = 8;
/// The files to look up at a time, where a further lookup costs nothing extra.
pub(super) const CHUNK: usize = 1 << 14;

/// Gives the file at each of some paths, or `None` where there is none.
type Find<'a> = dyn Fn(&[String]) -> Result<Vec<Option<File>>> + 'a;

/// Looks up the files that a list names.
pub(super) struct Finder<'a> {
    /// The folders that the paths may start from, the likeliest first. One of them applies to the whole list.
    pub bases: Vec<String>,
    pub find: Box<Find<'a>>,
    /// The most paths in one call of `find`.
    pub chunk: usize,
}

/// The usual [`Finder::bases`] of the list called `name`, relative to its folder.
pub(super) fn usual_bases(name: &[u8]) -> Vec<String> {
    let stem = String::from_utf8_lossy(split_ending(name).0);
    vec![String::new(), "images/".into(), format!("{stem}/"), "../".into()]
}

fn join(base: &str, path: &str) -> String {
    if path.starts_with('/') || path.contains("://") { path.into() } else { format!("{base}{path}") }
}

impl Finder<'_> {
    /// Whether `path` is a file under any base. A failure of the store is ignored here, and recurs in [`build`].
    fn exists(&self, path: &str) -> bool {
        let paths: Vec<_> = self.bases.iter().map(|base| join(base, path)).collect();
        (self.find)(&paths).is_ok_and(|found| found.iter().any(Option::is_some))
    }

    fn files<'r>(&self, base: &str, rows: impl Iterator<Item = Row<'r>>) -> Result<Vec<Option<File>>> {
        (self.find)(&rows.map(|row| join(base, row.path())).collect::<Vec<_>>())
    }

    fn choose_base(&self, grid: &Grid) -> Result<&str> {
        for base in self.bases.iter().filter(|_| self.bases.len() > 1) {
            if self.files(base, grid.rows().take(PROBES))?.iter().any(Option::is_some) {
                return Ok(base);
            }
        }
        Ok(&self.bases[0])
    }
}

/// Makes the samples of the list at `location` from its `bytes`. `on_file` is called with each sample's file.
pub(super) fn read_list(
    context: &Context,
    location: &Location,
    bytes: Vec<u8>,
    charset: Option<Charset>,
    finder: &Finder,
    on_file: &mut dyn FnMut(&File),
) -> Result<TableBuilder> {
    let bad = |problem: String| ErrorKind::Data.at(location, problem);
    let (text, guess_warning) = decode(&bytes, charset).map_err(bad)?;
    let explained = |error| mention_guess(error, guess_warning.as_deref());
    let grid = parse(&text, &|path| finder.exists(path), Grid::new(RowUnit::Line)?)
        .map_err(bad)
        .map_err(explained)?;
    drop(text);
    drop(bytes);
    let columns = Columns::for_list(context, &grid).map_err(bad).map_err(explained)?;
    let mut builder = build(location, &grid, &columns, finder, on_file).map_err(explained)?;
    builder.warnings.extend([guess_warning, grid.warning, columns.warning].into_iter().flatten());
    Ok(builder)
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
    let (mut builder, base) = (TableBuilder::new(location), finder.choose_base(grid)?);
    builder.hidden = columns.hidden_member();
    let (mut first_missing, mut others_missing) = (None, 0);
    for start in (0..grid.len()).step_by(finder.chunk) {
        let rows = (start..grid.len().min(start.saturating_add(finder.chunk))).map(|at| grid.row(at));
        // Looking up a file copies its path several times.
        let bytes = rows.clone().map(|row| 768 + 6 * (location.path().len() + row.path().len())).sum();
        memory::check(bytes).map_err(|problem| ErrorKind::Data.at(location, problem))?;
        for (row, file) in rows.clone().zip(finder.files(base, rows)?) {
            match (file, first_missing) {
                (Some(file), None) => {
                    on_file(&file);
                    columns.add_sample(&mut builder, row, &file)?;
                }
                (None, None) => first_missing = Some(row),
                (file, Some(_)) => others_missing += u64::from(file.is_none()),
            }
        }
    }
    let Some(row) = first_missing else { return Ok(builder) };
    let others = match others_missing {
        0 => "no other is missing".into(),
        1 => "nor is 1 other".into(),
        count => format!("nor are {count} others"),
    };
    let remedy = match grid.unit {
        RowUnit::Line => "Paths start from the list's folder. Mend the list, or add the files",
        RowUnit::Item => "Check the paths",
    };
    let (unit, line, path) = (grid.unit.name(), row.line, without_secrets(row.path()));
    let problem = format!("{unit} {line}: the file {path:?} is not there, and {others}. {remedy}");
    Err(ErrorKind::NotFound.at(location, problem))
}
