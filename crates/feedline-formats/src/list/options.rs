//! Applies the options that change a list's cells: `split`, one-hot labels and the writing of numbers.

use feedline_core::{option, spelt};

use super::grid::{Grid, Row};
use super::headings::{find_heading, find_named};
use crate::content::{Number, NumberStyle, excerpt};
use crate::names::LABEL;
use crate::selector::{Selector, is_read_as_number};
use crate::splits::Split;

/// The headings of a column that gives each row's split. ModelArts writes the last.
const SPLIT_HEADINGS: [&str; 5] = ["split", "subset", "partition", "set", "usage"];

/// Keeps only the rows of `split`. `is_chosen` says that the list as a whole is known to belong to it.
pub(super) fn choose_split(grid: &mut Grid, split: Split, is_chosen: bool) -> Result<(), String> {
    let column = find_heading(&grid.headings, &SPLIT_HEADINGS);
    let belongs = |row: Row| column.and_then(|at| row.cell(at)).is_some_and(|cell| split.is(cell.as_bytes()));
    if grid.rows().any(belongs) {
        *grid = grid.rewritten(|row| {
            Ok(belongs(row).then(|| row.cells().map(|(at, cell)| (at, cell.into())).collect()))
        })?;
    } else if !is_chosen {
        return Err(split.missing());
    }
    Ok(())
}

/// Adds the column `cls`, with the heading of the one of `columns` that holds a 1.
pub(super) fn add_one_hot_label(grid: &mut Grid, columns: &[String]) -> Result<(), String> {
    let positions = columns
        .iter()
        .map(|name| find_named(&grid.headings, name, "label"))
        .collect::<Result<Vec<_>, _>>()?;
    let label = grid
        .headings
        .iter()
        .position(|heading| heading.eq_ignore_ascii_case(LABEL))
        .unwrap_or(grid.headings.len());
    let unit = grid.unit;
    *grid = grid.rewritten(|row| {
        let mut hot = Vec::new();
        for (&at, name) in positions.iter().zip(columns) {
            let cell = row.cell(at).unwrap_or_default();
            match (Number::parse(cell).map(Number::to_f64), cell.to_lowercase().as_str()) {
                (Some(1.0), _) | (_, "true") => hot.push(name),
                (Some(0.0), _) | (_, "false" | "") => {}
                _ => return Err(format!("{unit} {}: {name:?} is {:?}. Make it 0 or 1", row.line, excerpt(cell))),
            }
        }
        let [name] = hot[..] else {
            return Err(format!(
                "{unit} {}: {} of the label's columns hold a 1, and a class needs exactly one. Mend the row, or leave {} \
                 out and read each column with a field",
                row.line,
                hot.len(),
                spelt(option("one_hot"), option("label"))
            ));
        };
        let others = row.cells().filter(|&(at, _)| at != label).map(|(at, cell)| (at, cell.into()));
        Ok(Some(others.chain([(label, name.clone().into())]).collect()))
    })?;
    grid.headings.extend((label == grid.headings.len()).then(|| LABEL.into()));
    Ok(())
}

/// The columns that fields read only as single numbers, and how each writes those.
pub(super) fn number_styles(grid: &Grid, selectors: &[Selector]) -> Vec<(usize, NumberStyle)> {
    let columns = (0..grid.headings.len())
        .filter(|&at| is_read_as_number(selectors, &grid.headings[at].to_lowercase()));
    let with_style = |column| {
        let mut style = NumberStyle::default();
        grid.filled(column).for_each(|cell| style.observe(cell));
        (column, style)
    };
    columns.map(with_style).collect()
}
