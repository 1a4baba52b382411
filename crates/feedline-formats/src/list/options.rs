//! Applies the options that change a list's cells: `split`, one-hot labels and decimal commas.

use feedline_core::{option, spelt};

use super::grid::{Grid, Row};
use super::headings::{find_heading, find_named};
use crate::content::{Number, excerpt};
use crate::names::LABEL;
use crate::selector::{ReadAs, Selector};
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
    let unit = grid.unit.name();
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

/// The columns that fields read as single numbers, and that are written with decimal commas.
///
/// A column in which every comma could separate thousands is left as it is, and so gives an error when it is read.
pub(super) fn decimal_comma_columns(grid: &Grid, selectors: &[Selector]) -> Vec<usize> {
    let is_read = |heading: &str| {
        let mut readers =
            selectors.iter().filter(|selector| selector.names(&heading.to_lowercase())).peekable();
        readers.peek().is_some() && readers.all(|selector| selector.read_as() == ReadAs::Number)
    };
    let has_decimal_commas = |&column: &usize| {
        let cells = || grid.rows().filter_map(move |row| row.filled(column));
        let is_sure = |(whole, fraction): (&str, &str)| {
            fraction.len() != 3 || whole.trim_start_matches('-').starts_with('0')
        };
        cells().filter_map(|cell| cell.split_once(',')).any(is_sure)
            && cells().all(|cell| !cell.contains('.') && cell.matches(',').count() <= 1)
    };
    (0..grid.headings.len()).filter(|&at| is_read(&grid.headings[at])).filter(has_decimal_commas).collect()
}
