//! Parses the text of a list into rows: JSON, or a table with or without headings.

use std::borrow::Cow;

use feedline_core::path::split_ending;
use feedline_core::{memory, option, spelt};

use super::delimited::{Body, DELIMITERS, is_blank_or_comment, too_long, trim_empty, unquote};
use super::grid::Grid;
use super::headings::{LABEL_HEADINGS, PATH_HEADINGS, find_heading};
use super::json;
use super::layout::{HEAD_LINES, IsFile, Layout, has_file_ending, is_numbers, normalise_path};
use crate::content::excerpt;

/// The most memory that parsing a row takes for each of its bytes.
const ROW_COST: usize = 128;

/// Parses `text` into `grid`, which must be empty. `exists` tells a file's path from other text.
///
/// `columns` are the headings of a table, if the caller gives them.
pub(crate) fn parse(
    text: &str,
    exists: IsFile,
    columns: Option<&[String]>,
    mut grid: Grid,
) -> Result<Grid, String> {
    // Files that were joined keep their byte-order marks, and DOS ends one with a control character.
    let mut text = Cow::from(text);
    for (odd, plain) in [("\r\n", "\n"), ("\r", "\n"), ("\u{feff}", ""), ("\u{1a}", "")] {
        if text.contains(odd) {
            memory::check(2 * text.len())?;
            text = text.replace(odd, plain).into();
        }
    }
    // A row may be as long as the memory allows.
    let mut max_bytes = 1 << 16;
    while max_bytes < text.len() && memory::check(2 * max_bytes * ROW_COST).is_ok() {
        max_bytes *= 2;
    }
    if let Some(before) = text.lines().position(|line| line.len() > max_bytes) {
        return Err(too_long(before + 1));
    }
    let is_json = |line: &str| {
        line.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
    };
    let is_array = text.trim_start().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'));
    match text.lines().find(|line| !is_blank_or_comment(line)) {
        None => return Err("it is empty. Give it a line for each sample, such as: images/0001.jpg 3".into()),
        Some(line) if line.contains('\0') => {
            let setting = spelt("`encoding` as ", "encoding=");
            return Err(format!(
                "it holds zero bytes, which are no text. If it is UTF-16, give {setting}\"utf-16-le\" or \"utf-16-be\""
            ));
        }
        Some(line) if columns.is_some() && (is_array || is_json(line)) => {
            return Err(format!("it is JSON, whose keys are its headings. Leave {} out", option("columns")));
        }
        Some(_) if is_array => json::parse_array(text.trim_start(), exists, &mut grid)?,
        Some(line) if is_json(line) => json::parse_lines(&text, exists, &mut grid)?,
        Some(_) => parse_table(&text, exists, columns, max_bytes, &mut grid)?,
    }
    Ok(grid)
}

/// Parses a list whose columns are separated by a delimiter or by spaces. A row may have up to `max_bytes`.
fn parse_table(
    text: &str,
    exists: IsFile,
    columns: Option<&[String]>,
    max_bytes: usize,
    grid: &mut Grid,
) -> Result<(), String> {
    let numbered = || (1..).zip(text.split('\n')).filter(|(_, line)| !is_blank_or_comment(line));
    let (numbers, lines): (Vec<usize>, Vec<_>) = numbered().take(HEAD_LINES).unzip();
    let Some((layout, sure, path)) = Layout::detect(&lines, exists) else {
        return Err(why_no_samples(numbers[0], &lines));
    };
    let mut schema = Schema {
        layout,
        sample: layout.split(lines[sure]),
        path,
        headings: Vec::new(),
        word_per_column: false,
    };
    // An earlier line that is shaped like a sample is one, so that a mistyped first path is not taken for a title.
    let first = (0..sure).find(|&at| schema.is_sample(lines[at], exists)).unwrap_or(sure);
    match columns {
        Some(columns) => schema.set_headings(columns, numbers[sure])?,
        None => schema.find_headings(&lines[..first]),
    }
    schema.choose_path(exists);
    (grid.headings, grid.path_column) = (schema.headings.clone(), schema.path);
    grid.is_space_separated = layout == Layout::PathFirst;

    let Layout::Delimited(delimiter) = layout else {
        return numbered()
            .skip(first)
            .try_for_each(|(line, text)| schema.add(grid, line, &mut layout.split(text)));
    };
    let (first_line, path_column) = (numbers[first], schema.path);
    let before: usize = text.split_inclusive('\n').take(first_line - 1).map(str::len).sum();
    let ending = schema.sample.get(path_column).map_or(&[][..], |cell| split_ending(cell.as_bytes()).1);
    let body = Body { text: &text[before..], first_line, delimiter, path_column, ending, max_bytes };
    grid.warning = body.read(|line, cells| schema.add(grid, line, cells))?;
    Ok(())
}

/// The true cause of finding no file in `lines`, which start at `line`.
fn why_no_samples(line: usize, lines: &[&str]) -> String {
    let start = excerpt(lines[0]);
    let words: Vec<_> =
        lines[0].split(|letter: char| DELIMITERS.contains(&letter) || letter == ' ').map(unquote).collect();
    match lines {
        [_] if has_known_heading(&words) => {
            format!("it has only its headings, {start:?}. Add a row for each sample")
        }
        _ if lines[0].trim_start().starts_with(['{', '[', '<']) => format!(
            "line {line}: {start:?} starts like JSON or XML, but is no JSON object. Write each sample like {{\"path\": \"a.jpg\"}}, on one line"
        ),
        _ => format!(
            "line {line}: {start:?} and the lines after it name no file. Write each like: images/0001.jpg 3. If they are ids, give {} for the folder of their files",
            option("root")
        ),
    }
}

/// What the first lines of a table show about its columns.
struct Schema<'a> {
    layout: Layout,
    /// The cells of a line that is surely a sample, with which the other lines are compared.
    sample: Vec<Cow<'a, str>>,
    /// The column of the paths.
    path: usize,
    headings: Vec<String>,
    /// Whether each word after the path is a column of its own, rather than all of them one.
    word_per_column: bool,
}

impl Schema<'_> {
    fn is_spaced(&self) -> bool {
        !matches!(self.layout, Layout::Delimited(_))
    }

    fn split_headings(&self, line: &str) -> Vec<String> {
        let cells = if self.is_spaced() { words(line) } else { self.layout.split(line) };
        cells.into_iter().map(Cow::into_owned).collect()
    }

    fn is_sample(&self, line: &str, exists: IsFile) -> bool {
        let cells = self.layout.split(line);
        let Some(path) = cells.get(self.path).filter(|_| cells.len() == self.sample.len()) else {
            return false;
        };
        let shares_numbers = || cells.iter().zip(&self.sample).any(|(a, b)| is_numbers(a) && is_numbers(b));
        let may_be_path = (!self.is_spaced() || path.contains(['/', '\\'])) && !is_numbers(path);
        let is_alike = has_file_ending(path) || (may_be_path && shares_numbers());
        (is_alike && !has_known_heading(&self.split_headings(line))) || exists(&normalise_path(path))
    }

    /// Takes the headings from the lines `above` the samples: the nearest with a known heading, or else with enough cells.
    fn find_headings(&mut self, above: &[&str]) {
        let width = self.sample.len();
        let is_wide_enough = |cells: &Vec<String>| {
            cells.len() >= width && cells.iter().skip(1).filter(|cell| !cell.is_empty()).count() + 1 >= width
        };
        let mut candidates = above.iter().rev().map(|line| self.split_headings(line)).filter(is_wide_enough);
        let known = candidates.clone().find(|cells| has_known_heading(cells));
        let headings =
            known.or_else(|| candidates.find(|_| !self.is_spaced() && width > 1)).unwrap_or_default();
        self.word_per_column = self.layout == Layout::PathFirst
            && headings.len() > 2
            && self.sample.get(1).map(|rest| words(rest).len() + 1) == Some(headings.len());
        // Between spaces a title looks like headings, so there they must match the samples word for word.
        if !self.is_spaced() || self.word_per_column || headings.len() == width {
            self.headings = headings;
        }
    }

    /// Takes the caller's `headings`, if they fit the sample, which is on `line`.
    fn set_headings(&mut self, headings: &[String], line: usize) -> Result<(), String> {
        let spaced =
            self.sample.get(1).filter(|_| self.layout == Layout::PathFirst).map(|rest| words(rest).len() + 1);
        self.word_per_column = headings.len() > 2 && spaced == Some(headings.len());
        if self.sample.len() > headings.len()
            || (self.is_spaced() && headings.len() > 2 && !self.word_per_column)
        {
            let (count, given) = (spaced.unwrap_or(self.sample.len()), headings.len());
            return Err(format!(
                "line {line} has {count} columns, but {} has {given}. Name each",
                option("columns")
            ));
        }
        self.headings = headings.to_vec();
        Ok(())
    }

    /// Prefers the column whose heading says that it has the paths, or the ids that name the files.
    fn choose_path(&mut self, exists: IsFile) {
        let column = |known: &[&str], fits: IsFile| {
            find_heading(&self.headings, known)
                .filter(|&at| self.sample.get(at).is_some_and(|cell| fits(cell)))
        };
        let by_id = || {
            column(&["id", "imageid", "image", "imagename"], exists)
                .filter(|_| !self.sample.iter().any(|cell| has_file_ending(cell)))
        };
        self.path = column(&PATH_HEADINGS, &has_file_ending).or_else(by_id).unwrap_or(self.path);
    }

    /// Adds the `cells` of one line to `grid`, unless they are empty or repeat the headings.
    fn add(&self, grid: &mut Grid, line: usize, cells: &mut Vec<Cow<str>>) -> Result<(), String> {
        let (headings, width) = (&self.headings, self.headings.len().max(self.sample.len()));
        let owned = |cells: Vec<Cow<str>>| cells.into_iter().map(|cell| cell.into_owned().into()).collect();
        match (self.layout, trim_empty(cells)) {
            (_, []) => return Ok(()),
            (_, cells)
                if cells == headings
                    || (self.is_spaced()
                        && cells.iter().flat_map(|cell| cell.split_whitespace()).eq(headings)) =>
            {
                return Ok(());
            }
            // Tabs and spaces are hard to tell apart, and are often used to line labels up.
            (Layout::Delimited('\t'), [only])
                if (self.path, width) == (0, 2) && (cells.len() == 1 || !has_file_ending(only)) =>
            {
                *cells = owned(Layout::PathFirst.split(only))
            }
            (Layout::Delimited('\t'), _) if headings.is_empty() && self.path == 0 => {
                cells.retain(|cell| !cell.is_empty())
            }
            (Layout::PathFirst, [path, rest]) if self.word_per_column => {
                *cells = owned([vec![path.clone()], words(rest)].concat())
            }
            _ => {}
        }
        let count = trim_empty(cells).len();
        if count > width && !(headings.is_empty() && width == 1) {
            return Err(format!(
                "line {line} has {count} columns, but the list has {width}. Put quotes round a value that holds the separator"
            ));
        }
        // Where only white space follows a path, an empty cell leaves no trace.
        cells.resize(cells.len().max(2), Cow::default());
        grid.push_with_path(line, cells.iter().map(AsRef::as_ref).enumerate())
    }
}

fn has_known_heading(cells: &[impl AsRef<str>]) -> bool {
    find_heading(cells, &PATH_HEADINGS).or(find_heading(cells, &LABEL_HEADINGS)).is_some()
}

fn words(line: &str) -> Vec<Cow<'_, str>> {
    line.split_whitespace().map(Cow::from).collect()
}
