//! Parses the text of a list into rows: JSON Lines, or a table with or without headings.

use std::borrow::Cow;

use feedline_core::path::split_ending;
use feedline_core::{Json, memory, spelt};
use serde_json::Value;

use super::delimited::{Body, is_blank_or_comment, too_long, trim_empty};
use super::grid::Grid;
use super::labels::{LABEL_HEADINGS, find_heading};
use super::layout::{HEAD_LINES, IsFile, Layout, has_file_ending, is_numbers, normalise_path};
use crate::content::{excerpt, parse_json};
use crate::names::is_image_file;

/// The headings of path columns, the surest first.
const PATH_HEADINGS: [&str; 14] = [
    "path",
    "filepath",
    "imagepath",
    "imgpath",
    "filename",
    "file",
    "image",
    "img",
    "imagename",
    "audio",
    "路径",
    "文件名",
    "图片",
    "文件",
];
/// The most memory that parsing a row takes for each of its bytes.
const ROW_COST: usize = 128;

/// Parses `text` into `grid`, which must be empty. `exists` tells a file's path from other text.
pub(crate) fn parse(text: &str, exists: IsFile, mut grid: Grid) -> Result<Grid, String> {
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
    match text.lines().find(|line| !is_blank_or_comment(line)) {
        None => return Err("it is empty. Give it a line for each sample, such as: images/0001.jpg 3".into()),
        Some(line) if line.contains('\0') => {
            let setting = spelt("`encoding` as ", "encoding=");
            return Err(format!(
                "it holds zero bytes, which are no text. If it is UTF-16, give {setting}\"utf-16-le\" or \"utf-16-be\""
            ));
        }
        Some(line) if line.trim() == "[" || line.trim_start().starts_with("[{") => {
            return Err("it is one JSON list. Save it as JSON Lines, with an object on each line".into());
        }
        Some(line) if is_json(line) => parse_json_lines(&text, exists, &mut grid)?,
        Some(_) => parse_table(&text, exists, max_bytes, &mut grid)?,
    }
    Ok(grid)
}

/// Adds a row, and normalises its path.
fn add_row<'a>(
    grid: &mut Grid,
    line: usize,
    cells: impl Iterator<Item = (usize, &'a str)> + Clone,
) -> Result<(), String> {
    let column = grid.path_column;
    let Some((_, path)) = cells.clone().find(|&(at, cell)| at == column && !cell.is_empty()) else {
        return Err(format!("line {line} has no path. Give it one, or delete it"));
    };
    let path = normalise_path(path);
    grid.push(line, cells.map(|(at, cell)| (at, if at == column { &path[..] } else { cell })))
}

/// Converts a value to strict JSON, in which the NaN and Infinity that Python writes can only be text.
fn to_strict_json(value: Json) -> Value {
    match value {
        Json::Bool(truth) => truth.into(),
        Json::Int(number) => number.into(),
        Json::Float(number) if number.is_finite() => number.into(),
        Json::Float(number) => number.to_string().into(),
        Json::BigInt(text) | Json::Text(text) => text.into(),
        Json::List(items) => items.into_iter().map(to_strict_json).collect(),
        Json::Object(pairs) => pairs.into_iter().map(|(key, value)| (key, to_strict_json(value))).collect(),
        _ => Value::Null,
    }
}

fn parse_json_lines(text: &str, exists: IsFile, grid: &mut Grid) -> Result<(), String> {
    for (line, object) in (1..).zip(text.lines()).filter(|(_, line)| !is_blank_or_comment(line)) {
        let Ok(Json::Object(object)) = parse_json(object.as_bytes()) else {
            return Err(format!("line {line} is not a JSON object. Give each sample one line"));
        };
        let (mut cells, headings) = (Vec::new(), &mut grid.headings);
        for (key, value) in object {
            let at = headings.iter().position(|known| *known == key).unwrap_or(headings.len());
            headings.extend((at == headings.len()).then_some(key));
            if headings.len() > 256 {
                return Err(format!(
                    "line {line}: the list has over 256 different keys. Give each line the same ones"
                ));
            }
            cells.resize(cells.len().max(at + 1), None);
            cells[at] = match to_strict_json(value) {
                Value::Null => None,
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            };
        }
        let cells = cells.iter().enumerate().filter_map(|(at, cell)| Some((at, cell.as_deref()?)));
        if grid.len() == 0 {
            let image = || cells.clone().find(|(_, cell)| is_image_file(cell.as_bytes()));
            let is_file = |(_, cell): &(usize, &str)| !cell.is_empty() && exists(&normalise_path(cell));
            grid.path_column = find_heading(&grid.headings, &PATH_HEADINGS)
                .or_else(|| Some(image().or_else(|| cells.clone().take(32).find(is_file))?.0))
                .ok_or_else(|| format!("line {line} names no file. Give each line a \"path\""))?;
        }
        add_row(grid, line, cells)?;
    }
    Ok(())
}

/// Parses a list whose columns are separated by a delimiter or by spaces. A row may have up to `max_bytes`.
fn parse_table(text: &str, exists: IsFile, max_bytes: usize, grid: &mut Grid) -> Result<(), String> {
    let numbered = || (1..).zip(text.split('\n')).filter(|(_, line)| !is_blank_or_comment(line));
    let (numbers, lines): (Vec<usize>, Vec<_>) = numbered().take(HEAD_LINES).unzip();
    let Some((layout, sure, path)) = Layout::detect(&lines, exists) else {
        let (line, start) = (numbers[0], excerpt(lines[0]));
        return Err(format!(
            "line {line}: {start:?} and the lines after it name no file. Write each like: images/0001.jpg 3"
        ));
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
    schema.find_headings(&lines[..first]);
    (grid.headings, grid.path_column) = (schema.headings.clone(), schema.path);
    grid.is_space_separated = layout == Layout::PathFirst;

    let Layout::Delimited(delimiter) = layout else {
        return numbered()
            .skip(first)
            .try_for_each(|(line, text)| schema.add(grid, line, layout.split(text)));
    };
    let (first_line, path_column) = (numbers[first], schema.path);
    let before: usize = text.split_inclusive('\n').take(first_line - 1).map(str::len).sum();
    let ending = schema.sample.get(path_column).map_or(&[][..], |cell| split_ending(cell.as_bytes()).1);
    let body = Body { text: &text[before..], first_line, delimiter, path_column, ending, max_bytes };
    grid.warning = body.read(|line, cells| schema.add(grid, line, cells))?;
    Ok(())
}

/// What the first lines of a table show about its columns.
struct Schema {
    layout: Layout,
    /// The cells of a line that is surely a sample, with which the other lines are compared.
    sample: Vec<String>,
    /// The column of the paths.
    path: usize,
    headings: Vec<String>,
    /// Whether each word after the path is a column of its own, rather than all of them one.
    word_per_column: bool,
}

impl Schema {
    fn is_spaced(&self) -> bool {
        !matches!(self.layout, Layout::Delimited(_))
    }

    fn split_headings(&self, line: &str) -> Vec<String> {
        if self.is_spaced() { words(line) } else { self.layout.split(line) }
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
        self.path = find_heading(&self.headings, &PATH_HEADINGS)
            .filter(|&at| self.sample.get(at).is_some_and(|cell| has_file_ending(cell)))
            .unwrap_or(self.path);
    }

    /// Adds the `cells` of one line to `grid`, unless they are empty or repeat the headings.
    fn add(&self, grid: &mut Grid, line: usize, mut cells: Vec<String>) -> Result<(), String> {
        let (headings, width) = (&self.headings, self.headings.len().max(self.sample.len()));
        match (self.layout, trim_empty(&cells)) {
            (_, []) => return Ok(()),
            (_, cells) if cells == headings || (self.is_spaced() && words(&cells.join(" ")) == *headings) => {
                return Ok(());
            }
            // Tabs and spaces are hard to tell apart, and are often used to line labels up.
            (Layout::Delimited('\t'), [only])
                if (self.path, width) == (0, 2) && (cells.len() == 1 || !has_file_ending(only)) =>
            {
                cells = Layout::PathFirst.split(only)
            }
            (Layout::Delimited('\t'), _) if headings.is_empty() && self.path == 0 => {
                cells.retain(|cell| !cell.is_empty())
            }
            (Layout::PathFirst, [path, rest]) if self.word_per_column => {
                cells = [vec![path.clone()], words(rest)].concat()
            }
            _ => {}
        }
        let count = trim_empty(&cells).len();
        if count > width && !(headings.is_empty() && width == 1) {
            return Err(format!(
                "line {line} has {count} columns, but the list has {width}. Put quotes round a value that holds the separator"
            ));
        }
        // Where only white space follows a path, an empty cell leaves no trace.
        cells.resize(cells.len().max(2), String::new());
        add_row(grid, line, cells.iter().map(String::as_str).enumerate())
    }
}

fn has_known_heading(cells: &[String]) -> bool {
    find_heading(cells, &PATH_HEADINGS).or(find_heading(cells, &LABEL_HEADINGS)).is_some()
}

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}
