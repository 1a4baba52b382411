//! Whether the column that could be a list's label is one, or is plain text.

use std::collections::HashSet;

use feedline_core::memory;

use super::grid::Grid;
use super::labels::is_label_heading;
use super::layout::is_numbers;
use crate::names::LABEL;
use crate::selector::{ReadAs, Selector};
use crate::source::Context;
use crate::source::left_out::reads;

/// Up to this many different short names are classes even if none repeats.
const FEW: usize = 20;

pub(super) struct Role<'a> {
    pub is_label: bool,
    /// The member that keeps the cells as they are written. A column with a heading is always kept under that too.
    pub text: Option<&'a str>,
    /// Whether `cls` holds that text even so. The label then only lists the classes.
    pub text_is_cls: bool,
    /// If the role is a guess that may well be wrong.
    pub warning: Option<String>,
}

/// Whether `cell` is digits whose first zero a number would lose, as in `007`.
pub(super) fn is_zero_padded(cell: &str) -> bool {
    cell.len() > 1 && cell.starts_with('0') && cell.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_sentence(cell: &str) -> bool {
    cell.split_whitespace().count() > 3 || cell.len() > 30
}

fn count_distinct<'a>(cells: impl Iterator<Item = &'a str>) -> Result<usize, String> {
    let mut distinct = HashSet::new();
    for cell in cells {
        if distinct.len() == distinct.capacity() {
            memory::check(64 * distinct.len())?;
        }
        distinct.insert(cell);
    }
    Ok(distinct.len())
}

/// `name` is the member that `column` would be by itself. `sound` says that its cells would do as labels.
pub(super) fn of<'a>(
    context: &Context,
    grid: &Grid,
    column: usize,
    name: &'a str,
    sound: bool,
) -> Result<Role<'a>, String> {
    let readers = |member| context.fields.iter().filter(move |field| reads(field, member));
    let is_text = |field: &Selector| field.read_as() == ReadAs::Text;
    let is_asked_for =
        context.options.label.is_some() || context.options.classes.is_some() || !readers(LABEL).all(is_text);
    let text_is_cls = !is_asked_for && readers(LABEL).next().is_some();
    let name = if text_is_cls { LABEL } else { name };
    let known = |is_label, text| Ok(Role { is_label, text, text_is_cls, warning: None });
    let (is_read, as_text) = (readers(name).next().is_some(), readers(name).any(is_text));
    if is_asked_for {
        return known(true, Some(name).filter(|_| as_text));
    } else if !sound && is_read {
        return known(false, Some(name));
    }

    let cells = || grid.rows().filter_map(|row| row.filled(column));
    let mostly = |test: fn(&str) -> bool| 2 * cells().filter(|cell| test(cell)).count() > cells().count();
    let (numbers, padded) = (mostly(is_numbers), cells().any(is_zero_padded));
    let (headed, called_label) = (!grid.headings.is_empty(), is_label_heading(grid, column));
    if !as_text && (called_label || (sound && numbers && !padded)) {
        return known(true, Some(name).filter(|_| padded));
    }
    let (distinct, rows, sentences) = (count_distinct(cells())?, grid.len(), !numbers && mostly(is_sentence));
    let (nearly_all_differ, most_differ) = (5 * distinct > 4 * rows, 2 * distinct > rows);
    let unlike_names = sentences || distinct > FEW;
    if as_text {
        let repeats = if sentences { 4 * distinct <= rows } else { !nearly_all_differ };
        return known(repeats || (called_label && (numbers || !unlike_names)), Some(name));
    }

    let (is_label, doubtful) = if !sound {
        // As the label, the column is then refused for the cell that does not fit.
        let class_numbers = mostly(|cell| cell.len() < 4 && is_numbers(cell) && !is_zero_padded(cell));
        (class_numbers || 8 * distinct <= rows, !sentences)
    } else if numbers {
        (true, most_differ)
    } else if nearly_all_differ && unlike_names {
        let prose = (sentences && distinct > FEW) || mostly(|cell| cell.ends_with(['.', '!', '?', '。']));
        (false, !prose)
    } else {
        (true, sentences || (distinct > FEW && most_differ))
    };
    let warning = (doubtful && !is_read).then(|| {
        let (which, option) = match grid.headings.get(column) {
            Some(heading) => (format!("its column {heading:?}"), &heading[..]),
            None => ("the column beside the paths".into(), LABEL),
        };
        format!(
            "{which} is taken for {}, which is a guess: it has {distinct} different values in {rows} rows. \
             Give label={option:?} if it is the label, or read it with Text({name:?}) if it is text",
            if is_label { "the label" } else { "text" }
        )
    });
    Ok(Role {
        is_label,
        text: Some(name).filter(|_| !is_label || padded || (doubtful && !headed)),
        text_is_cls,
        warning,
    })
}
