//! From a list's rows to samples: finding their files, and telling class names from numbers.

use feedline_store::{ErrorKind, Limit, Location, Result, without_secrets};

use super::{List, Row};
use crate::content::{Number, parse_numbers};
use crate::names::{member_name, split_ending};
use crate::record::LABEL;
use crate::source::Context;
use crate::source::table::{Builder, File, Part};

/// Rows by which the folder that the paths start from is chosen.
const PROBES: usize = 8;
/// What tables hold where there is no value.
const NO_VALUE: [&str; 7] = ["n/a", "#n/a", "na", "nan", "null", "-", "?"];

type Find<'a> = dyn Fn(&[String]) -> Result<Vec<Option<File>>> + 'a;

pub(super) struct Finder<'a> {
    /// Where paths may start, the likeliest first. One holds for the whole list.
    pub bases: Vec<String>,
    pub find: &'a Find<'a>,
}

fn within(base: &str, path: &str) -> String {
    if path.starts_with('/') || path.contains("://") { path.into() } else { format!("{base}{path}") }
}

impl Finder<'_> {
    /// A fault of the store shows again when the rows' files are looked for.
    pub fn exists(&self, path: &str) -> bool {
        let paths: Vec<_> = self.bases.iter().map(|base| within(base, path)).collect();
        (self.find)(&paths).is_ok_and(|found| found.iter().any(Option::is_some))
    }

    fn all(&self, rows: &[Row]) -> Result<Vec<Option<File>>> {
        let from = |base: &str, rows: &[Row]| {
            (self.find)(&rows.iter().map(|row| within(base, &row.path)).collect::<Vec<_>>())
        };
        for base in self.bases.iter().filter(|_| self.bases.len() > 1) {
            if from(base, &rows[..rows.len().min(PROBES)])?.iter().any(Option::is_some) {
                return from(base, rows);
            }
        }
        from(&self.bases[0], rows)
    }
}

/// Also gives the files that were used. `unit` is what a row's number counts, for messages.
pub(super) fn build(
    context: &Context,
    place: &Location,
    list: &List,
    unit: &str,
    finder: &Finder,
) -> Result<(Builder, Vec<File>)> {
    let limit = Limit::FILES.get()?;
    if list.rows.len() as u64 > limit {
        return Err(
            ErrorKind::Data.at(place, format!("the number of its files is {}", Limit::FILES.exceeded(limit)))
        );
    }
    let named = are_names(&list.rows, context.options.classes.as_deref(), unit)
        .map_err(|problem| ErrorKind::Data.at(place, problem))?;
    let files = finder.all(&list.rows)?;
    let mut missing = list.rows.iter().zip(&files).filter(|(_, file)| file.is_none());
    if let Some((Row { line, path, .. }, _)) = missing.next() {
        let path = without_secrets(path);
        let others = match missing.count() {
            0 => "no other is missing".into(),
            1 => "nor is 1 other".into(),
            count => format!("nor are {count} others"),
        };
        let hint = if unit == "line" {
            "Paths start from the list's folder. Mend the list, or add the files"
        } else {
            "Check the paths"
        };
        return Err(ErrorKind::NotFound
            .at(place, format!("{unit} {line}: the file {path:?} is not there, and {others}. {hint}")));
    }

    let (mut builder, files) = (Builder::new(), files.into_iter().flatten().collect::<Vec<_>>());
    builder.hidden = list.label_heading.clone();
    for (row, file) in list.rows.iter().zip(&files) {
        let path = without_secrets(&row.path);
        let (key, ending) = split_ending(path.as_bytes());
        let ending = member_name(ending);
        let label = row.label.as_deref().map(|label| match Number::parse(label) {
            // Spreadsheets and data frames write 3 as 3.0.
            Some(Number::Float(value)) if !named && value.fract() == 0.0 && value.abs() < 1e15 => {
                format!("{value:.0}")
            }
            Some(Number::Int(value)) if !named => value.to_string(),
            _ => label.to_owned(),
        });
        let mut members = vec![(&ending[..], Part::File(file))];
        members.extend(
            label.as_deref().map(|label| (LABEL, if named { Part::Class(label) } else { Part::Text(label) })),
        );
        for (column, text) in &row.others {
            if members.iter().all(|(name, _)| *name != list.columns[*column]) {
                members.push((&list.columns[*column], Part::Text(text)));
            }
        }
        builder.add(key, &mut members)?;
    }
    Ok((builder, files))
}

/// Whether the labels name classes. One stray word must not turn a list of numbers into one of names.
fn are_names(rows: &[Row], classes: Option<&[String]>, unit: &str) -> Result<bool, String> {
    let labels = || rows.iter().filter_map(|row| Some((row.line, row.label.as_deref()?)));
    let given: std::collections::HashSet<_> =
        classes.unwrap_or_default().iter().map(String::as_str).collect();
    let is_blank = |label: &str| {
        !given.contains(label) && NO_VALUE.iter().any(|blank| label.eq_ignore_ascii_case(blank))
    };
    let Some((labelled, _)) = labels().find(|(_, label)| !is_blank(label)).or(labels().next()) else {
        return Ok(false);
    };
    if let Some(Row { line, path, .. }) = rows.iter().find(|row| row.label.as_deref().is_none_or(is_blank)) {
        let path = without_secrets(path);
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
            "{unit} {second}: the label {name:?} is a name, but that of {unit} {first}, {number:?}, is a number. \
             Mend one or, if all are names, list them in classes="
        )),
        (_, name) => Ok(name.is_some()),
    }
}
