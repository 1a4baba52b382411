//! The text of a list, as rows.

use serde_json::Value;

use super::layout::{Exists, Layout, has_file_ending, is_numbers, is_remark, narrowed, records, tidy};
use crate::content::{Json, start_of};
use crate::names::is_image_file;

/// Headings, the most telling first. Spaces, dashes and underscores in them do not count.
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
const LABELS: [&str; 16] = [
    "cls",
    "label",
    "labelid",
    "classid",
    "classindex",
    "class",
    "categoryid",
    "category",
    "target",
    "labels",
    "y",
    "classname",
    "labelname",
    "标签",
    "类别",
    "分类",
];
const NO_LABELS: [&str; 11] = [
    "caption",
    "text",
    "txt",
    "description",
    "prompt",
    "sentence",
    "transcript",
    "id",
    "split",
    "url",
    "index",
];

#[derive(Debug, Default)]
pub(crate) struct List {
    /// The headings, in lower case.
    pub columns: Vec<String>,
    /// That of the label's column, if it says no more than that it is the label.
    pub label_heading: Option<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug)]
pub(crate) struct Row {
    pub line: usize,
    pub path: String,
    pub label: Option<String>,
    /// By column.
    pub others: Vec<(usize, String)>,
}

/// Its number, and its cells by column.
type Line = (usize, Vec<String>);

struct Grid<'a> {
    headings: Vec<String>,
    path: usize,
    rows: Box<dyn Iterator<Item = Result<Line, String>> + 'a>,
}

fn among(headings: &[String], known: &[&str]) -> Option<usize> {
    let bare = |heading: &String| heading.to_lowercase().replace([' ', '_', '-', '#'], "");
    known.iter().find_map(|name| headings.iter().position(|heading| bare(heading) == *name))
}

/// `label` is the heading of the label's column, if the user gave one. `exists` tells a path from other text.
pub(crate) fn parse(text: &str, label: Option<&str>, exists: Exists) -> Result<List, String> {
    // Files that were joined keep their byte-order marks, and DOS ends one with a control character.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace(['\u{feff}', '\u{1a}'], "");
    let is_json = |line: &str| {
        line.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
    };
    let Grid { headings, path, rows } = match text.lines().find(|line| !is_remark(line)) {
        None => return Err("it is empty. Give it a line for each sample, such as: images/0001.jpg 3".into()),
        Some(line) if line.trim() == "[" || line.trim_start().starts_with("[{") => {
            return Err("it is one JSON list. Save it as JSON Lines, with an object on each line".into());
        }
        Some(line) if is_json(line) => json_lines(&text, exists)?,
        Some(_) => table(&text, exists)?,
    };
    let rows = rows.collect::<Result<Vec<_>, _>>()?;
    let label = label_column(&headings, path, &rows, label)?;

    let columns: Vec<String> = headings.iter().map(|heading| heading.to_lowercase()).collect();
    let row = |(line, mut cells): (usize, Vec<String>)| {
        cells.resize(cells.len().max(path + 1), String::new());
        if cells[path].is_empty() {
            return Err(format!("line {line} has no path. Give it one, or delete it"));
        }
        let (path_text, label) =
            (tidy(&cells[path]), label.and_then(|at| cells.get(at)).filter(|cell| !cell.is_empty()).cloned());
        let named = |(at, cell): &(usize, String)| {
            *at != path && !cell.is_empty() && columns.get(*at).is_some_and(|name| !name.is_empty())
        };
        Ok(Row {
            line,
            path: path_text,
            label,
            others: cells.into_iter().enumerate().filter(named).collect(),
        })
    };
    let rows = rows.into_iter().map(row).collect::<Result<_, _>>()?;
    let label_heading = label.and_then(|at| {
        columns.get(at).filter(|name| among(&[name.to_string()], &LABELS).is_some() && *name != "cls")
    });
    Ok(List { label_heading: label_heading.cloned(), columns, rows })
}

fn label_column(
    headings: &[String],
    path: usize,
    rows: &[(usize, Vec<String>)],
    wanted: Option<&str>,
) -> Result<Option<usize>, String> {
    if let Some(wanted) = wanted {
        let found = headings.iter().position(|heading| heading.to_lowercase() == wanted.to_lowercase());
        return found.map(Some).ok_or_else(|| {
            format!("it has no column {wanted:?}, only {headings:?}. Name one of those as label=")
        });
    }
    if let Some(known) = among(headings, &LABELS).filter(|&at| at != path) {
        let same = |other: usize| {
            other != known
                && among(&headings[other..=other], &LABELS).is_some()
                && headings[other].eq_ignore_ascii_case(&headings[known])
        };
        return match (0..headings.len()).any(same) {
            true => Err(format!(
                "two columns are headed {:?}, so the label is unclear. Rename one",
                headings[known]
            )),
            false => Ok(Some(known)),
        };
    }
    let width = rows.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0);
    let filled = |at: usize| rows.iter().any(|(_, cells)| cells.get(at).is_some_and(|cell| !cell.is_empty()));
    let mut others: Vec<_> = (0..width).filter(|&at| at != path && filled(at)).collect();
    // A data frame writes its row numbers first.
    let counts =
        |from: usize| rows.iter().zip(from..).all(|((_, cells), at)| cells.first() == Some(&at.to_string()));
    if others.first() == Some(&0)
        && (others.len() > 1 || headings.first().is_some_and(String::is_empty))
        && (counts(0) || counts(1))
    {
        others.remove(0);
    }
    let Some((line, first)) = rows.iter().find(|(_, cells)| cells.len() == width) else { return Ok(None) };
    let is_file = |at: usize| is_image_file(first[at].as_bytes());
    match (&others[..], headings.is_empty()) {
        (&[only], false) => {
            Ok(Some(only).filter(|_| !is_file(only) && among(&headings[only..=only], &NO_LABELS).is_none()))
        }
        (&[only], true) if !is_file(only) => Ok(Some(only)),
        ([], _) | (_, false) => Ok(None),
        _ => Err(format!(
            "line {line}: it is unclear what in {:?} is the label. Add a first line that names the columns, such as: path,label,weight",
            first.iter().take(8).map(|cell| start_of(cell)).collect::<Vec<_>>()
        )),
    }
}

/// Python writes NaN and Infinity, which strict JSON has only as text.
fn plain(value: Json) -> Value {
    match value {
        Json::Null => Value::Null,
        Json::Bool(truth) => truth.into(),
        Json::Int(number) => number.into(),
        Json::Float(number) if number.is_finite() => number.into(),
        Json::Float(number) => number.to_string().into(),
        Json::BigInt(text) | Json::Text(text) => text.into(),
        Json::List(items) => items.into_iter().map(plain).collect(),
        Json::Object(pairs) => pairs.into_iter().map(|(key, value)| (key, plain(value))).collect(),
    }
}

fn json_lines<'a>(text: &'a str, exists: Exists) -> Result<Grid<'a>, String> {
    let (mut headings, mut rows) = (Vec::<String>::new(), Vec::new());
    for (line, object) in (1..).zip(text.lines()).filter(|(_, line)| !is_remark(line)) {
        let Ok(Json::Object(object)) = Json::parse(object.as_bytes()) else {
            return Err(format!("line {line} is not a JSON object. Give each sample one line"));
        };
        let mut cells = Vec::new();
        for (key, value) in object {
            let at = headings.iter().position(|known| *known == key).unwrap_or(headings.len());
            headings.extend((at == headings.len()).then_some(key));
            if headings.len() > 256 {
                return Err(format!(
                    "line {line}: the list has over 256 different keys. Give each line the same ones"
                ));
            }
            cells.resize(cells.len().max(at + 1), String::new());
            cells[at] = match plain(value) {
                Value::Null => String::new(),
                Value::String(text) => text,
                other => other.to_string(),
            };
        }
        rows.push((line, cells));
    }
    let (line, first) = &rows[0];
    let path = (among(&headings, &PATHS))
        .or_else(|| first.iter().position(|cell| is_image_file(cell.as_bytes())))
        .or_else(|| first.iter().take(32).position(|cell| !cell.is_empty() && exists(&tidy(cell))))
        .ok_or_else(|| format!("line {line} names no file. Give each line a \"path\""))?;
    Ok(Grid { headings, path, rows: Box::new(rows.into_iter().map(Ok)) })
}

fn table<'a>(text: &'a str, exists: Exists) -> Result<Grid<'a>, String> {
    let lines: Vec<_> = text.split('\n').collect();
    let (layout, mut first, mut path) = Layout::find(&lines, exists).ok_or_else(|| {
        let (line, text) = (1..).zip(&lines).find(|(_, line)| !is_remark(line)).unwrap_or((1, &""));
        format!(
            "line {line}: {:?} and the lines after it name no file. Write each like: images/0001.jpg 3",
            start_of(text)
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
    first = (0..first).find(|&at| !is_remark(lines[at]) && is_sample(lines[at])).unwrap_or(first);
    let wide = |cells: &Vec<String>| {
        cells.len() >= model.len()
            && cells.iter().skip(1).filter(|cell| !cell.is_empty()).count() + 1 >= model.len()
    };
    let above = lines[..first]
        .iter()
        .rev()
        .filter(|line| !is_remark(line))
        .map(|line| as_headings(line))
        .filter(wide);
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

    let cut: Box<dyn Iterator<Item = (usize, Vec<String>)>> = match layout {
        Layout::Delimited(delimiter) => {
            let body: Vec<_> = lines[first..]
                .iter()
                .map(|line| if is_remark(line) && !line.contains('"') { "" } else { line })
                .collect();
            let body = body.join("\n");
            let (body, delimiter) = narrowed(&body, delimiter);
            Box::new(records(&body, delimiter).collect::<Vec<_>>().into_iter())
        }
        _ => Box::new(
            lines
                .into_iter()
                .skip(first)
                .enumerate()
                .filter(|(_, line)| !is_remark(line))
                .map(move |(at, line)| (at, layout.split(line))),
        ),
    };
    let (width, known) = (headings.len().max(model.len()), headings.clone());
    let row = move |(at, mut cells): (usize, Vec<String>)| {
        let line = first + at + 1;
        match (layout, &cells[..]) {
            (_, []) => return None,
            _ if cells == known || (spaced && words(&cells.join(" ")) == known) => return None,
            // Tabs and spaces are hard to tell apart, and are often used to line labels up.
            (Layout::Delimited('\t'), [only]) if (path, width) == (0, 2) => {
                cells = Layout::PathFirst.split(only)
            }
            (Layout::Delimited('\t'), _) if known.is_empty() && path == 0 => {
                cells.retain(|cell| !cell.is_empty())
            }
            (Layout::PathFirst, [path, rest]) if in_words => {
                cells = [vec![path.clone()], words(rest)].concat()
            }
            (Layout::PathFirst, [_, rest])
                if !is_numbers(rest) && rest.split_whitespace().next().is_some_and(is_numbers) =>
            {
                cells = [vec![cells[0].clone()], words(rest)].concat();
                return Some(if known.is_empty() {
                    Ok((line, cells))
                } else {
                    Err(too_wide(line, &cells, width))
                });
            }
            _ => {}
        }
        if let Some(cell) = cells.iter().find(|cell| {
            cell.lines()
                .skip(1)
                .any(|line| line.split([',', ';', '\t', '|']).any(|part| is_image_file(part.as_bytes())))
        }) {
            return Some(Err(format!(
                "line {line}: the quote before {:?} is not closed. Close it",
                start_of(cell)
            )));
        }
        Some(if cells.len() > width && !(known.is_empty() && width == 1) {
            Err(too_wide(line, &cells, width))
        } else {
            Ok((line, cells))
        })
    };
    Ok(Grid { headings, path, rows: Box::new(cut.filter_map(row)) })
}

fn too_wide(line: usize, cells: &[String], width: usize) -> String {
    let count = cells.len();
    format!(
        "line {line} has {count} columns, but the list has {width}. Put quotes round a value that holds the separator"
    )
}
