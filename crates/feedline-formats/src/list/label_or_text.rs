//! Decides whether a list's candidate column holds labels, or plain text such as captions.

use std::collections::HashSet;

use feedline_core::{memory, spelt};

use super::grid::Grid;
use super::labels::has_label_heading;
use super::layout::is_numbers;
use crate::context::Context;
use crate::names::LABEL;
use crate::selector::{ReadAs, Selector};

/// Up to this many distinct short values are taken for class names, even if none repeats.
const FEW: usize = 20;

pub(super) struct ColumnUse<'a> {
    pub is_label: bool,
    /// The member that keeps the cells as they are written. A column with a heading is always kept under it as well.
    pub text_member: Option<&'a str>,
    /// Whether that member is `cls`. The labels then only list the classes.
    pub text_is_cls: bool,
    /// The warning for a decision that may well be wrong.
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

/// Decides by the options and the fields if they tell, and else by the look of the cells.
///
/// `name` is the member that `column` would be as text. `are_valid` says that its cells would all do as labels.
pub(super) fn decide_use<'a>(
    context: &Context,
    grid: &Grid,
    column: usize,
    name: &'a str,
    are_valid: bool,
) -> Result<ColumnUse<'a>, String> {
    let readers = |member| context.selectors.iter().filter(move |selector| selector.names(member));
    let is_text = |selector: &Selector| selector.read_as() == ReadAs::Text;
    let wants_label = context.label.is_some() || context.classes.is_some() || !readers(LABEL).all(is_text);
    let text_is_cls = !wants_label && readers(LABEL).next().is_some();
    let name = if text_is_cls { LABEL } else { name };
    let certain = |is_label, text_member| Ok(ColumnUse { is_label, text_member, text_is_cls, warning: None });
    let (is_read, as_text) = (readers(name).next().is_some(), readers(name).any(is_text));
    if wants_label {
        return certain(true, Some(name).filter(|_| as_text));
    } else if !are_valid && is_read {
        return certain(false, Some(name));
    }

    // A heading such as `label`, or plain numbers, settle it unless a field reads the column as text.
    let cells = || grid.filled(column);
    let mostly = |test: fn(&str) -> bool| 2 * cells().filter(|cell| test(cell)).count() > cells().count();
    let (numbers, padded) = (mostly(is_numbers), cells().any(is_zero_padded));
    let (has_headings, called_label) = (!grid.headings.is_empty(), has_label_heading(grid, column));
    if !as_text && (called_label || (are_valid && numbers && !padded)) {
        return certain(true, Some(name).filter(|_| padded));
    }

    // Labels repeat, and captions do not.
    let (distinct, rows, sentences) = (count_distinct(cells())?, grid.len(), !numbers && mostly(is_sentence));
    let (nearly_all_differ, most_differ) = (5 * distinct > 4 * rows, 2 * distinct > rows);
    let unlike_names = sentences || distinct > FEW;
    if as_text {
        let repeats = if sentences { 4 * distinct <= rows } else { !nearly_all_differ };
        return certain(repeats || (called_label && (numbers || !unlike_names)), Some(name));
    }

    let (is_label, doubtful) = if !are_valid {
        // If this makes it the label, the caller reports the cell that does not fit.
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
        let (which, label) = match grid.headings.get(column) {
            Some(heading) => (format!("its column {heading:?}"), &heading[..]),
            None => ("the column beside the paths".into(), LABEL),
        };
        let as_label = spelt(format!("{label:?} as `label`"), format!("label={label:?}"));
        let text_field = spelt(format!("a Text field for {name:?}"), format!("Text({name:?})"));
        format!(
            "{which} is taken for {}, which is a guess: it has {distinct} different values in {rows} rows. \
             Give {as_label} if it is the label, or read it with {text_field} if it is text",
            if is_label { "the label" } else { "text" }
        )
    });
    Ok(ColumnUse {
        is_label,
        text_member: Some(name).filter(|_| !is_label || padded || (doubtful && !has_headings)),
        text_is_cls,
        warning,
    })
}
