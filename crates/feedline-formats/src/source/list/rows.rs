//! The text of a list, as rows.

use std::borrow::Cow;

use feedline_core::path::split_ending;
use feedline_core::{Json, memory};
use serde_json::Value;

use super::delimited::Body;
use super::delimited::{filled, too_long};
use super::grid::Grid;
use super::labels::{LABELS, among};
use super::layout::{Exists, HEAD, Layout, has_file_ending, is_numbers, is_remark, tidy};
use crate::content::{parse_json, start_of};
use crate::names::is_image_file;

/// Headings, the most telling first.
const PATHS: [&str; 14] = [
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

/// Fills `grid`, which is empty. `exists` tells a path from other text.
pub fn parse(text: &str, exists: Exists, mut grid: Grid) -> Result<Grid, String> {
    // Files that were joined keep their byte-order marks, and DOS ends one with a control character.
    let mut text = Cow::from(text);
    for (odd, plain) in [("\r\n", "\n"), ("\r", "\n"), ("\u{feff}", ""), ("\u{1a}", "")] {
        if text.contains(odd) {
            memory::check(2 * text.len())?;
            text = text.replace(odd, plain).into();
        }
    }
    let mut longest = 1 << 16;
    while longest < text.len() && memory::check(2 * longest * ROW_COST).is_ok() {
        longest *= 2;
    }
    if let Some(before) = text.lines().position(|line| line.len() > longest) {
        return Err(too_long(before + 1));
    }
    let is_json = |line: &str| {
        line.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
    };
    match text.lines().find(|line| !is_remark(line)) {
        None => return Err("it is empty. Give it a line for each sample, such as: images/0001.jpg 3".into()),
        Some(line) if line.contains('\0') => {
            return Err("it holds zero bytes, which are no text. If it is UTF-16, give encoding=\"utf-16-le\" or \"utf-16-be\"".into());
        }
        Some(line) if line.trim() == "[" || line.trim_start().starts_with("[{") => {
            return Err("it is one JSON list. Save it as JSON Lines, with an object on each line".into());
        }
        Some(line) if is_json(line) => json_lines(&text, exists, &mut grid)?,
        Some(_) => table(&text, exists, longest, &mut grid)?,
    }
    Ok(grid)
}

/// Adds a row, with its path tidied.
fn add<'a>(
    grid: &mut Grid,
    line: usize,
    cells: impl Iterator<Item = (usize, &'a str)> + Clone,
) -> Result<(), String> {
    let column = grid.path;
    let path = cells.clone().find(|&(at, cell)| at == column && !cell.is_empty());
    let path = tidy(path.ok_or_else(|| format!("line {line} has no path. Give it one, or delete it"))?.1);
    grid.push(line, cells.map(|(at, cell)| (at, if at == column { &path[..] } else { cell })))
}

/// Python writes NaN and Infinity, which strict JSON has only as text.
fn plain(value: Json) -> Value {
    match value {
        Json::Bool(truth) => truth.into(),
        Json::Int(number) => number.into(),
        Json::Float(number) if number.is_finite() => number.into(),
        Json::Float(number) => number.to_string().into(),
        Json::BigInt(text) | Json::Text(text) => text.into(),
        Json::List(items) => items.into_iter().map(plain).collect(),
        Json::Object(pairs) => pairs.into_iter().map(|(key, value)| (key, plain(value))).collect(),
        _ => Value::Null,
    }
}

fn json_lines(text: &str, exists: Exists, grid: &mut Grid) -> Result<(), String> {
    for (line, object) in (1..).zip(text.lines()).filter(|(_, line)| !is_remark(line)) {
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
            cells[at] = match plain(value) {
                Value::Null => None,
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            };
        }
        let cells = cells.iter().enumerate().filter_map(|(at, cell)| Some((at, cell.as_deref()?)));
        if grid.len() == 0 {
            let find = |test: Exists| cells.clone().find(|(_, cell)| test(cell)).map(|(at, _)| at);
            grid.path = (among(&grid.headings, &PATHS))
                .or_else(|| find(&|cell| is_image_file(cell.as_bytes())))
                .or_else(|| {
                    cells
                        .clone()
                        .take(32)
                        .find(|(_, cell)| !cell.is_empty() && exists(&tidy(cell)))
                        .map(|(at, _)| at)
                })
                .ok_or_else(|| format!("line {line} names no file. Give each line a \"path\""))?;
        }
        add(grid, line, cells)?;
    }
    Ok(())
}

/// `longest` bounds the bytes of a row.
fn table(text: &str, exists: Exists, longest: usize, grid: &mut Grid) -> Result<(), String> {
    let numbered = || (1..).zip(text.split('\n')).filter(|(_, line)| !is_remark(line));
    let (numbers, lines): (Vec<usize>, Vec<_>) = numbered().take(HEAD).unzip();
    let (layout, mut first, mut path) = Layout::find(&lines, exists).ok_or_else(|| {
        format!(
            "line {}: {:?} and the lines after it name no file. Write each like: images/0001.jpg 3",
            numbers[0],
            start_of(lines[0])
        )
    })?;
    let model = layout.split(lines[first]);
    let is_heading = |cells: &[String]| among(cells, &PATHS).or(among(cells, &LABELS)).is_some();
    let words = |line: &str| line.split_whitespace().map(String::from).collect::<Vec<_>>();
    let spaced = !matches!(layout, Layout::Delimited(_));
    let as_headings = |line: &str| if spaced { words(line) } else { layout.split(line) };

    // An earlier line that is shaped like a sample is one, so that a mistyped first path is not taken for a title.
    let is_sample = |line: &str| {
        let cells = layout.split(line);
        let numbered = || cells.iter().zip(&model).any(|(own, known)| is_numbers(own) && is_numbers(known));
        cells.get(path).is_some_and(|cell| {
            let alike = cells.len() == model.len()
                && (has_file_ending(cell)
                    || ((!spaced || cell.contains(['/', '\\'])) && !is_numbers(cell) && numbered()));
            (alike && !is_heading(&as_headings(line))) || (cells.len() == model.len() && exists(&tidy(cell)))
        })
    };
    first = (0..first).find(|&at| is_sample(lines[at])).unwrap_or(first);
    let wide = |cells: &Vec<String>| {
        cells.len() >= model.len()
            && cells.iter().skip(1).filter(|cell| !cell.is_empty()).count() + 1 >= model.len()
    };
    let above = lines[..first].iter().rev().map(|line| as_headings(line)).filter(wide);
    let headings = above
        .clone()
        .find(|cells| is_heading(cells))
        .or_else(|| above.clone().find(|_| !spaced && model.len() > 1));
    let mut headings = headings.unwrap_or_default();
    // Between spaces, a title looks like headings. Only those that match the samples word for word count.
    let in_words = layout == Layout::PathFirst
        && headings.len() > 2
        && model.get(1).map(|rest| words(rest).len() + 1) == Some(headings.len());
    if spaced && !in_words && headings.len() != model.len() {
        headings.clear();
    }
    path = among(&headings, &PATHS)
        .filter(|&at| model.get(at).is_some_and(|cell| has_file_ending(cell)))
        .unwrap_or(path);

    (grid.headings, grid.path, grid.spaced) = (headings.clone(), path, layout == Layout::PathFirst);

    let width = headings.len().max(model.len());
    let row = |grid: &mut Grid, line: usize, mut cells: Vec<String>| {
        match (layout, filled(&cells)) {
            (_, []) => return Ok(()),
            (_, cells) if cells == headings || (spaced && words(&cells.join(" ")) == headings) => {
                return Ok(());
            }
            // Tabs and spaces are hard to tell apart, and are often used to line labels up.
            (Layout::Delimited('\t'), [only])
                if (path, width) == (0, 2) && (cells.len() == 1 || !has_file_ending(only)) =>
            {
                cells = Layout::PathFirst.split(only)
            }
            (Layout::Delimited('\t'), _) if headings.is_empty() && path == 0 => {
                cells.retain(|cell| !cell.is_empty())
            }
            (Layout::PathFirst, [path, rest]) if in_words => {
                cells = [vec![path.clone()], words(rest)].concat()
            }
            _ => {}
        }
        if filled(&cells).len() > width && !(headings.is_empty() && width == 1) {
            return Err(too_wide(line, filled(&cells), width));
        }
        // Where only white space follows a path, an empty cell leaves no trace.
        cells.resize(cells.len().max(2), String::new());
        add(grid, line, cells.iter().map(String::as_str).enumerate())
    };
    let start = numbers[first];
    let Layout::Delimited(delimiter) = layout else {
        let mut lines = numbered().skip(first);
        return lines.try_for_each(|(line, text)| row(grid, line, layout.split(text)));
    };

    let before: usize = text.split_inclusive('\n').take(start - 1).map(str::len).sum();
    let ending = model.get(path).map_or(&[][..], |cell| split_ending(cell.as_bytes()).1);
    let body = Body { text: &text[before..], start, delimiter, path, ending, longest };
    grid.warnings = Vec::from_iter(body.read(|line, cells| row(grid, line, cells))?);
    Ok(())
}

fn too_wide(line: usize, cells: &[String], width: usize) -> String {
    let count = cells.len();
    format!(
        "line {line} has {count} columns, but the list has {width}. Put quotes round a value that holds the separator"
    )
}
