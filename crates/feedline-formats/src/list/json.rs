//! Parses a list in JSON: an object on each line, or one array of objects.

use feedline_core::Json;
use serde_json::Value;

use super::delimited::is_blank_or_comment;
use super::grid::Grid;
use super::headings::{PATH_HEADINGS, find_heading};
use super::layout::{IsFile, normalise_path};
use crate::content::parse_json;
use crate::names::is_image_file;

const MAX_KEYS: usize = 256;

pub(super) fn parse_lines(text: &str, exists: IsFile, grid: &mut Grid) -> Result<(), String> {
    for (line, object) in (1..).zip(text.lines()).filter(|(_, line)| !is_blank_or_comment(line)) {
        let Ok(Json::Object(object)) = parse_json(object.trim_end().trim_end_matches(',').as_bytes()) else {
            return Err(format!("line {line} is not a JSON object. Give each sample one line"));
        };
        add_object(grid, line, object, exists)?;
    }
    Ok(())
}

pub(super) fn parse_array(text: &str, exists: IsFile, grid: &mut Grid) -> Result<(), String> {
    let items = parse_json(text.as_bytes()).map_err(|problem| format!("{problem}. Mend it there"))?;
    let Json::List(items) = items else { unreachable!("the text starts with a bracket") };
    grid.unit = "object";
    for (number, item) in (1..).zip(items) {
        let Json::Object(object) = item else {
            return Err(format!(
                "value {number} of its array is no object. Write each like {{\"path\": \"a.jpg\"}}"
            ));
        };
        add_object(grid, number, object, exists)?;
    }
    Ok(())
}

fn add_object(
    grid: &mut Grid,
    number: usize,
    object: Vec<(String, Json)>,
    exists: IsFile,
) -> Result<(), String> {
    let place = || format!("{} {number}", grid.unit);
    let mut object: Vec<_> = object.into_iter().map(|(key, value)| (key, to_strict_json(value))).collect();
    object.extend(manifest_label(&object).map(|label| ("label".into(), label)));
    let (mut cells, headings) = (Vec::new(), &mut grid.headings);
    for (key, value) in object {
        let at = headings.iter().position(|known| *known == key).unwrap_or(headings.len());
        headings.extend((at == headings.len()).then_some(key));
        if headings.len() > MAX_KEYS {
            return Err(format!(
                "{}: the list has over {MAX_KEYS} different keys. Give each line the same ones",
                place()
            ));
        }
        cells.resize(cells.len().max(at + 1), None);
        cells[at] = match value {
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
            .ok_or_else(|| format!("{} names no file. Give each line a \"path\"", place()))?;
    }
    grid.push_with_path(number, cells)
}

/// The class in a line of a ModelArts manifest, or the list of its classes if it has several.
fn manifest_label(object: &[(String, Value)]) -> Option<Value> {
    let get = |wanted: &str| object.iter().find(|(key, _)| key == wanted).map(|(_, value)| value);
    get("source").filter(|_| get("label").is_none())?;
    let is_class =
        |note: &&Value| note["type"].as_str().is_some_and(|kind| kind.ends_with("_classification"));
    let mut names: Vec<_> =
        get("annotation")?.as_array()?.iter().filter(is_class).map(|note| note["name"].clone()).collect();
    if names.len() > 1 { Some(names.into()) } else { names.pop() }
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
