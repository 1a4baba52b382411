//! Reads numbers as spreadsheets write them, with decimal commas and marks between the thousands.

use serde::{Deserialize, Serialize};

const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];
/// The ways in which tables spell a missing value.
const NO_VALUE: [&str; 7] = ["n/a", "#n/a", "na", "nan", "null", "-", "?"];

/// Whether `cell` is one of the usual marks of a missing value.
pub fn is_no_value(cell: &str) -> bool {
    cell.len() <= 4 && NO_VALUE.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// What the cells of one column have shown of its decimal mark. `1,234` alone shows nothing.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct NumberStyle {
    has_decimal_comma: bool,
    has_decimal_point: bool,
}

impl NumberStyle {
    pub fn observe(&mut self, cell: &str) {
        if cell.len() <= 32 && cell.contains([',', '.']) {
            let [comma, point] = [(',', '.'), ('.', ',')].map(|marks| without_marks(cell, marks).is_some());
            self.has_decimal_comma |= comma && !point;
            self.has_decimal_point |= point && !comma;
        }
    }

    /// `cell` as a plain number, if it is written in another way and its column leaves no doubt of its value.
    pub fn plain(self, cell: &str) -> Option<String> {
        let marks = match (self.has_decimal_comma, self.has_decimal_point) {
            (true, false) => (',', '.'),
            (false, true) if cell.contains(',') || cell.contains(SPACES) => ('.', ','),
            _ if cell.contains(SPACES) && !cell.contains(',') => ('.', ','),
            _ => return None,
        };
        without_marks(cell, marks)
    }
}

/// `cell` with a decimal point and no other marks, if it is a number with this `decimal` and this `thousands` mark.
fn without_marks(cell: &str, (decimal, thousands): (char, char)) -> Option<String> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_mark = |letter: char| letter == thousands || SPACES.contains(&letter);
    let (whole, fraction) = cell.trim().split_once(decimal).unwrap_or((cell.trim(), "0"));
    let mut groups = whole.strip_prefix(['-', '+']).unwrap_or(whole).split(is_mark);
    let first = groups.next()?;
    let may_lead = first.len() <= 3 && !first.starts_with('0');
    let is_number = is_digits(first)
        && is_digits(fraction.split_once(['e', 'E']).map_or(fraction, |(digits, _)| digits))
        && groups.all(|group| may_lead && group.len() == 3 && is_digits(group));
    is_number.then(|| cell.trim().replace(is_mark, "").replace(decimal, "."))
}
