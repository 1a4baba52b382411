//! Finds the column of a list that may be the label, and tells whether it holds numbers or class names.

use std::collections::{BTreeSet, HashSet};

use feedline_core::option;
use feedline_store::without_secrets;

use super::doubts::counts_rows;
use super::grid::{Grid, Row};
use super::headings::{LABEL_HEADINGS, find_heading, find_named};
use super::layout::is_numbers;
use crate::content::{excerpt, is_no_value};
use crate::context::Context;
use crate::names::{LABEL, is_image_file};

/// The headings of columns that are never taken for the label unasked.
const OTHER_HEADINGS: [&str; 11] = [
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

pub(super) fn has_label_heading(grid: &Grid, column: usize) -> bool {
    grid.headings.get(column..=column).is_some_and(|heading| find_heading(heading, &LABEL_HEADINGS).is_some())
}

/// The column that may hold the label. `wanted` is the `label` option: a heading, or `cls` in a list with none.
pub(crate) fn find_column(grid: &Grid, wanted: Option<&str>) -> Result<Option<usize>, String> {
    let headings = &grid.headings;
    if let Some(wanted) = wanted.filter(|&wanted| wanted != LABEL || !headings.is_empty()) {
        return find_named(headings, wanted, "label").map(Some);
    }
    if let Some(known) = find_heading(headings, &LABEL_HEADINGS).filter(|&at| at != grid.path_column) {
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
            .filter(|(at, cell)| *at != grid.path_column && !cell.is_empty())
            .map(|(at, _)| at),
    );
    // A data frame writes its row numbers as the first column.
    if (others.len() > 1 || headings.first().is_some_and(String::is_empty)) && counts_rows(grid) {
        others.remove(&0);
    }
    let Some(&last) = others.last() else { return Ok(None) };
    let Some((row, cell)) = grid.rows().find_map(|row| Some((row, row.filled(last)?))) else {
        return Ok(None);
    };
    let is_only_choice = others.len() == 1 && !is_image_file(cell.as_bytes());
    if headings.is_empty() && !is_only_choice {
        return Err(unclear_label(row));
    }
    let is_ruled_out =
        headings.get(last..=last).is_some_and(|heading| find_heading(heading, &OTHER_HEADINGS).is_some());
    Ok((is_only_choice && !is_ruled_out).then_some(last))
}

fn unclear_label(row: Row) -> String {
    format!(
        "line {}: it is unclear what in {:?} is the label. Add a first line that names the columns, such as: path,label,weight. Or give those names in {}",
        row.line,
        row.cells().take(8).map(|(_, cell)| excerpt(cell)).collect::<Vec<_>>(),
        option("columns")
    )
}

/// Whether a field has a value for the rows with no label.
pub(super) fn has_default_label(context: &Context) -> bool {
    context.selectors.iter().any(|selector| selector.names(LABEL) && selector.default().is_some())
}

/// Whether the labels in `column` name classes. One stray word must not turn a list of numbers into one of names.
pub(super) fn are_names(context: &Context, grid: &Grid, column: usize) -> Result<bool, String> {
    let unit = grid.unit;
    let given: HashSet<_> = context.classes.unwrap_or_default().iter().map(String::as_str).collect();
    let is_blank = |label: &str| is_no_value(label) && !given.contains(label);
    let labels = || {
        grid.rows().filter_map(|row| Some((row.line, row.filled(column).filter(|label| !is_blank(label))?)))
    };
    let Some(labelled) = labels().next().map(|(line, _)| line).or(grid.filled(column).next().map(|_| 1))
    else {
        return Ok(false);
    };
    let is_two_columns =
        |label: &str| label.split_whitespace().next().is_some_and(is_numbers) && !is_numbers(label);
    if grid.is_space_separated
        && let Some(row) = grid.rows().find(|row| row.filled(column).is_some_and(is_two_columns))
    {
        return Err(unclear_label(row));
    }
    if !has_default_label(context)
        && let Some(row) = grid.rows().find(|row| row.filled(column).is_none_or(is_blank))
    {
        let (line, path) = (row.line, without_secrets(row.path()));
        return Err(format!(
            "{unit} {line}: {path:?} has no label, unlike {unit} {labelled}. Give it one, or leave it out"
        ));
    }
    if labels().all(|(_, label)| given.contains(label)) {
        return Ok(true);
    }
    let is_number =
        |(_, label): &(usize, &str)| is_numbers(label) || label.trim_matches(['[', ']', ' ']).is_empty();
    match (labels().find(is_number), labels().find(|label| !is_number(label))) {
        (Some((first, number)), Some((second, name))) => Err(format!(
            "{unit} {second}: the label {:?} is a name, but that of {unit} {first}, {:?}, is a number. \
             Mend one or, if all are names, list them in {}",
            excerpt(name),
            excerpt(number),
            option("classes")
        )),
        (_, name) => Ok(name.is_some()),
    }
}
