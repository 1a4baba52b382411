//! Warns of a column that was taken for the label, but looks like something else.

use std::collections::HashSet;

use feedline_core::{option, spelt};

use super::grid::Grid;
use crate::content::split_tags;

/// Only so many rows are looked at for tags.
const ROWS: usize = 10_000;

/// Whether the first column holds the rows' numbers, counted from 0 or 1.
pub(super) fn counts_rows(grid: &Grid) -> bool {
    [0, 1]
        .into_iter()
        .any(|from: usize| grid.rows().zip(from..).all(|(row, at)| row.filled(0) == Some(&at.to_string())))
}

/// A warning, if the labels in `column` only count the rows, or are each a set of tags.
pub(super) fn label_warning(grid: &Grid, column: usize) -> Option<String> {
    if column == 0 && grid.len() > 2 && counts_rows(grid) {
        return Some(format!(
            "its only other column counts the rows, and is taken for the label. Add the real labels with {}. \
             If each sample is a class of its own, give {}",
            spelt("`Dataset::join`", "data.join"),
            option("classes")
        ));
    }
    let labels: HashSet<_> = grid.rows().take(ROWS).filter_map(|row| row.filled(column)).collect();
    let is_set = |label: &&&str| {
        let tags = split_tags(label, None);
        tags.len() > 1 && (label.starts_with("[\"") || tags.iter().all(|tag| labels.contains(&tag[..])))
    };
    // Rare tags never stand alone, so a few plain sets are enough.
    let example = labels
        .iter()
        .filter(is_set)
        .min()
        .filter(|_| 10 * labels.iter().filter(is_set).count() >= labels.len())?;
    let name = grid.headings.get(column).map_or("txt", String::as_str);
    Some(format!(
        "each set of tags, such as {example:?}, is taken for one class. For a 0 or 1 for each tag, read them with {}. \
         If they are classes, give {}",
        spelt(format!("a Tags field for {name:?}"), format!("Tags({name:?})")),
        option("label")
    ))
}
