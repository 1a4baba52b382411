//! From a list's rows to samples: finding their files, and making members of their cells.

use std::borrow::Cow;
use std::collections::HashMap;

use feedline_core::path::split_ending;
use feedline_core::{ErrorKind, Result, memory};
use feedline_store::{Location, without_secrets};

use super::grid::{Grid, Row};
use super::labels;
use super::role::{self, Role, is_zero_padded};
use crate::content::Number;
use crate::names::{LABEL, member_name};
use crate::source::Context;
use crate::source::table::{Builder, File, Part};

/// Rows by which the folder that the paths start from is chosen.
const PROBES: usize = 8;
/// Files to look for at a time, where that costs nothing extra.
pub(super) const CHUNK: usize = 1 << 14;

type Find<'a> = dyn Fn(&[String]) -> Result<Vec<Option<File>>> + 'a;

pub(super) struct Finder<'a> {
    /// Where paths may start, the likeliest first. One holds for the whole list.
    pub bases: Vec<String>,
    pub find: &'a Find<'a>,
    /// The most paths for one call of `find`.
    pub chunk: usize,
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

    fn files<'r>(&self, base: &str, rows: impl Iterator<Item = Row<'r>>) -> Result<Vec<Option<File>>> {
        (self.find)(&rows.map(|row| within(base, row.path())).collect::<Vec<_>>())
    }

    fn base(&self, grid: &Grid) -> Result<&str> {
        for base in self.bases.iter().filter(|_| self.bases.len() > 1) {
            if self.files(base, grid.rows().take(PROBES))?.iter().any(Option::is_some) {
                return Ok(base);
            }
        }
        Ok(&self.bases[0])
    }
}

/// How the cells of a row become members.
#[derive(Default)]
pub(super) struct Columns {
    /// The member that each column is. It is empty for the paths, and for a column with no heading.
    names: Vec<String>,
    /// The column that can be read as labels, and whether those are class names.
    label: Option<(usize, bool)>,
    /// That column's heading, if it says no more than that it is the label.
    label_heading: Option<String>,
    /// Whether the samples get that label. The list's identity counts it in any case.
    is_label: bool,
    /// The column that is kept as plain text, in place of the label or beside it, and its member.
    text: Option<(usize, String)>,
    /// Whether that text takes the label's member, so that the label only lists the classes.
    text_is_cls: bool,
    pub warning: Option<String>,
    /// Whether a heading is used twice.
    repeats: bool,
}

impl Columns {
    /// Those of a list's file.
    pub fn of_list(context: &Context, grid: &Grid) -> Result<Self, String> {
        let mut names: Vec<_> = grid.headings.iter().map(|heading| heading.to_lowercase()).collect();
        names.get_mut(grid.path).into_iter().for_each(String::clear);
        let mut counts = HashMap::new();
        names.iter().filter(|name| !name.is_empty()).for_each(|name| *counts.entry(name).or_insert(0) += 1);
        let repeats = counts.values().any(|&count| count > 1);
        let Some(column) = labels::column(grid, context.options.label.as_deref())? else {
            return Ok(Self { names, repeats, ..Self::default() });
        };

        let named = labels::are_names(grid, column, context.options.classes.as_deref(), "line");
        let heading = names.get(column).filter(|name| !name.is_empty());
        let lists_text_files = grid.rows().next().is_some_and(|row| row.path().ends_with(".txt"));
        let name = heading.map_or(if lists_text_files { "text" } else { "txt" }, String::as_str);
        let Role { is_label, text, text_is_cls, warning } =
            role::of(context, grid, column, name, named.is_ok())?;
        let text = text.map(|name| (column, name.into()));
        let label = match named {
            Err(_) if !is_label => None,
            named => Some((column, named?)),
        };
        let label_heading = heading.filter(|name| labels::is_label_heading(grid, column) && *name != LABEL);
        Ok(Self {
            label_heading: label_heading.cloned(),
            names,
            label,
            is_label,
            text,
            text_is_cls,
            warning,
            repeats,
        })
    }

    /// Those of paths in column 0, with any labels in column 1.
    pub fn of_paths(context: &Context, grid: &Grid) -> Result<Self, String> {
        let label = Some((1, labels::are_names(grid, 1, context.options.classes.as_deref(), "item")?));
        Ok(Self { label, is_label: true, ..Self::default() })
    }

    fn add(&self, builder: &mut Builder, row: Row, file: &File) -> Result<()> {
        let path = without_secrets(row.path());
        let (key, ending) = split_ending(path.as_bytes());
        let ending = member_name(ending);
        let label = self.label.and_then(|(column, named)| {
            let cell = row.filled(column)?;
            let text: Cow<str> = match Number::parse(cell).filter(|_| !named) {
                // Spreadsheets and data frames write 3 as 3.0.
                Some(Number::Float(value)) if value.fract() == 0.0 && value.abs() < 1e15 => {
                    format!("{value:.0}").into()
                }
                Some(Number::Int(value)) => value.to_string().into(),
                _ => cell.into(),
            };
            Some((text, named))
        });
        let label = label
            .as_ref()
            .map(|(text, named)| (LABEL, if *named { Part::Class(text) } else { Part::Text(text) }));
        // The first member of a name wins, except that a filled cell wins over an empty one.
        let members = |first: [Option<_>; 2], with_empty: bool| {
            let mut members = vec![(&ending[..], Part::File(file))];
            members.extend(first.into_iter().flatten());
            let cells = row.cells().filter(|(_, cell)| with_empty || !cell.is_empty());
            members.extend(cells.filter_map(|(column, cell)| {
                Some((&self.names.get(column).filter(|name| !name.is_empty())?[..], Part::Text(cell)))
            }));
            members.sort_by_key(|(name, part)| (*name, self.repeats && matches!(part, Part::Text(""))));
            members.dedup_by_key(|(name, _)| *name);
            members
        };
        // A list's identity must not depend on the fields, so it always counts a column that could be the label as one.
        builder.count(key, &members([label, None], false), self.label_heading.as_deref());
        let cell = |column: usize| row.cells().find(|(at, _)| *at == column).map(|(_, cell)| cell);
        let text =
            self.text.as_ref().and_then(|(column, name)| Some((&name[..], Part::Text(cell(*column)?))));
        // `007` is as good a label as `7`, and may yet be read as text from a pack.
        let padded = self.label.filter(|(_, named)| !named).and_then(|(column, _)| cell(column));
        let padded = padded.filter(|cell| is_zero_padded(cell)).map(|cell| (LABEL, Part::Text(cell)));
        let label = padded.or(label).filter(|_| self.is_label);
        if let Some((_, Part::Class(class))) = label.filter(|_| self.text_is_cls) {
            builder.add_class(class)?;
        }
        builder.store(key, &members([label.filter(|_| !self.text_is_cls), text], true))
    }
}

/// `unit` is what a row's number counts, for messages. `used` is shown each file of a sample.
pub(super) fn build(
    place: &Location,
    (grid, columns): (&Grid, &Columns),
    unit: &str,
    finder: &Finder,
    used: &mut dyn FnMut(&File),
) -> Result<Builder> {
    let (mut builder, base, mut missing, mut others) = (Builder::new(place), finder.base(grid)?, None, 0);
    builder.hidden = columns.label_heading.clone().filter(|_| columns.text.is_none());
    for start in (0..grid.len()).step_by(finder.chunk) {
        let rows = (start..grid.len().min(start.saturating_add(finder.chunk))).map(|at| grid.row(at));
        // Looking for a file copies its path several times.
        let need = rows.clone().map(|row| 768 + 6 * (place.path().len() + row.path().len())).sum();
        memory::check(need).map_err(|problem| ErrorKind::Data.at(place, problem))?;
        for (row, file) in rows.clone().zip(finder.files(base, rows)?) {
            match (file, missing) {
                (Some(file), None) => {
                    used(&file);
                    columns.add(&mut builder, row, &file)?;
                }
                (None, None) => missing = Some(row),
                (file, Some(_)) => others += u64::from(file.is_none()),
            }
        }
    }
    let Some(row) = missing else { return Ok(builder) };
    let others = match others {
        0 => "no other is missing".into(),
        1 => "nor is 1 other".into(),
        count => format!("nor are {count} others"),
    };
    let hint = if unit == "line" {
        "Paths start from the list's folder. Mend the list, or add the files"
    } else {
        "Check the paths"
    };
    let (line, path) = (row.line, without_secrets(row.path()));
    Err(ErrorKind::NotFound
        .at(place, format!("{unit} {line}: the file {path:?} is not there, and {others}. {hint}")))
}
