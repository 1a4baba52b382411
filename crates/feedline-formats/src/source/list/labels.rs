//! Which column of a list may be the label, and whether it holds numbers or class names.

use std::collections::{BTreeSet, HashSet};

use feedline_store::without_secrets;

use super::grid::{Grid, Row};
use super::layout::is_numbers;
use crate::content::{parse_numbers, start_of};
use crate::names::{LABEL, is_image_file};

/// Headings, the most telling first.
pub(super) const LABELS: [&str; 16] = [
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
/// What tables hold where there is no value.
const NO_VALUE: [&str; 7] = ["n/a", "#n/a", "na", "nan", "null", "-", "?"];

/// The first of `headings` that is the most telling of the `known`. Case, spaces, dashes and underscores do not count.
pub(super) fn among(headings: &[String], known: &[&str]) -> Option<usize> {
    let bare = |heading: &String| heading.to_lowercase().replace([' ', '_', '-', '#'], "");
    known.iter().find_map(|name| headings.iter().position(|heading| bare(heading) == *name))
}

pub(super) fn is_label_heading(grid: &Grid, column: usize) -> bool {
    grid.headings.get(column..=column).is_some_and(|heading| among(heading, &LABELS).is_some())
}

/// The column that may hold the label. `wanted` is its heading, if the user gave one; with no headings it is `cls`.
pub fn column(grid: &Grid, wanted: Option<&str>) -> Result<Option<usize>, String> {
    let headings = &grid.headings;
    if let Some(wanted) = wanted.filter(|&wanted| wanted != LABEL || !headings.is_empty()) {
        let found = headings.iter().position(|heading| heading.to_lowercase() == wanted.to_lowercase());
        return found.map(Some).ok_or_else(|| {
            format!("it has no column {wanted:?}, only {headings:?}. Name one of those as label=")
        });
    }
    if let Some(known) = among(headings, &LABELS).filter(|&at| at != grid.path) {
        let heading = &headings[known];
        return match headings.iter().filter(|other| other.eq_ignore_ascii_case(heading)).count() {
            1 => Ok(Some(known)),
            _ => Err(format!("two columns are headed {heading:?}, so the label is unclear. Rename one")),
        };
    }
    let mut others = BTreeSet::new();
    others.extend(
        grid.rows()
            .flat_map(Row::cells)
            .filter(|(at, cell)| *at != grid.path && !cell.is_empty())
            .map(|(at, _)| at),
    );
    // A data frame writes its row numbers first.
    let counts =
        |from: usize| grid.rows().zip(from..).all(|(row, at)| row.filled(0) == Some(&at.to_string()));
    if (others.len() > 1 || headings.first().is_some_and(String::is_empty)) && (counts(0) || counts(1)) {
        others.remove(&0);
    }
    let Some(&last) = others.last() else { return Ok(None) };
    let Some((row, cell)) = grid.rows().find_map(|row| Some((row, row.filled(last)?))) else {
        return Ok(None);
    };
    let only = others.len() == 1 && !is_image_file(cell.as_bytes());
    match headings.is_empty() {
        true if only => Ok(Some(last)),
        true => Err(unclear(row)),
        false => Ok(Some(last).filter(|_| {
            only && headings.get(last..=last).is_none_or(|one| among(one, &NO_LABELS).is_none())
        })),
    }
}

fn unclear(row: Row) -> String {
    format!(
        "line {}: it is unclear what in {:?} is the label. Add a first line that names the columns, such as: path,label,weight",
        row.line,
        row.cells().take(8).map(|(_, cell)| start_of(cell)).collect::<Vec<_>>()
    )
}

/// Whether the labels in `column` name classes. One stray word must not turn a list of numbers into one of names.
pub(super) fn are_names(
    grid: &Grid,
    column: usize,
    classes: Option<&[String]>,
    unit: &str,
) -> Result<bool, String> {
    let labels = || grid.rows().filter_map(|row| Some((row.line, row.filled(column)?)));
    let given: HashSet<_> = classes.unwrap_or_default().iter().map(String::as_str).collect();
    let is_blank = |label: &str| {
        !given.contains(label) && NO_VALUE.iter().any(|blank| label.eq_ignore_ascii_case(blank))
    };
    let Some((labelled, _)) = labels().find(|(_, label)| !is_blank(label)).or(labels().next()) else {
        return Ok(false);
    };
    let two_columns =
        |label: &str| label.split_whitespace().next().is_some_and(is_numbers) && !is_numbers(label);
    if let Some(row) = grid.rows().find(|row| grid.spaced && row.filled(column).is_some_and(two_columns)) {
        return Err(unclear(row));
    }
    if let Some(row) = grid.rows().find(|row| row.filled(column).is_none_or(is_blank)) {
        let (line, path) = (row.line, without_secrets(row.path()));
        return Err(format!(
            "{unit} {line}: {path:?} has no label, unlike {unit} {labelled}. Give it one, or leave it out"
        ));
    }
    if labels().all(|(_, label)| given.contains(label)) {
        return Ok(true);
    }
    let is_number = |(_, label): &(usize, &str)| parse_numbers(label).all(|number| number.is_ok());
    match (labels().find(is_number), labels().find(|label| !is_number(label))) {
        (Some((first, number)), Some((second, name))) => Err(format!(
            "{unit} {second}: the label {:?} is a name, but that of {unit} {first}, {:?}, is a number. \
             Mend one or, if all are names, list them in classes=",
            start_of(name),
            start_of(number)
        )),
        (_, name) => Ok(name.is_some()),
    }
}
