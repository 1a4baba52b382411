//! Turns the cells of a list's rows into the members of samples.

use std::borrow::Cow;
use std::collections::HashSet;

use feedline_core::Result;
use feedline_core::path::split_ending;
use feedline_store::without_secrets;

use super::doubts::label_warning;
use super::grid::{Grid, Row};
use super::label_or_text::{ColumnUse, decide_use, is_zero_padded};
use super::labels;
use super::options::number_styles;
use crate::content::{Number, NumberStyle, is_no_value};
use crate::context::Context;
use crate::files::{File, MemberData, TableBuilder};
use crate::names::{LABEL, is_image_member, member_name};
use crate::selector::ReadAs;

/// What each column of a list becomes.
#[derive(Default)]
pub(super) struct Columns {
    /// Each column's member name. It is empty for the paths, and for a column with no heading.
    names: Vec<String>,
    has_repeated_name: bool,
    /// The column that can be read as labels, and whether those are class names rather than numbers.
    label: Option<(usize, bool)>,
    /// That column's heading, if it is only another word for the label, such as `class`.
    label_heading: Option<String>,
    /// Whether the samples get that label. The list's digest counts it either way.
    is_label: bool,
    /// The column that is kept as plain text, in place of the label or beside it, and its member name.
    text: Option<(usize, String)>,
    /// Whether that text is the `cls` member, so that the labels only list the classes.
    text_is_cls: bool,
    /// The columns beside the paths that name a file too, for an image field.
    pub other_images: Vec<usize>,
    /// The heading of the paths, if an image field names it.
    path_member: Option<String>,
    /// The columns that are read as numbers.
    numbers: Vec<(usize, NumberStyle)>,
    /// Whether a mark such as `n/a` is no label, but a missing one.
    has_blank_labels: bool,
    pub warning: Option<String>,
}

impl Columns {
    pub fn for_list(context: &Context, grid: &Grid) -> Result<Self, String> {
        let mut names: Vec<_> = grid.headings.iter().map(|heading| heading.to_lowercase()).collect();
        let is_image = |name: &String| {
            context
                .selectors
                .iter()
                .any(|selector| selector.read_as() == ReadAs::Image && selector.names(name))
        };
        let path_member = names.get_mut(grid.path_column).map(std::mem::take).filter(is_image);
        let other_images =
            (0..names.len()).filter(|&at| is_image(&names[at]) && !is_image_member(&names[at])).collect();
        let mut seen = HashSet::new();
        let has_repeated_name = names.iter().any(|name| !name.is_empty() && !seen.insert(name));
        let (numbers, has_blank_labels) =
            (number_styles(grid, context.selectors), labels::has_default_label(context));
        let unlabelled = Self {
            has_repeated_name,
            other_images,
            path_member,
            numbers,
            has_blank_labels,
            ..Self::default()
        };
        let Some(column) = labels::find_column(grid, context.label)? else {
            return Ok(Self { names, ..unlabelled });
        };

        let are_names = labels::are_names(context, grid, column);
        let heading = names.get(column).filter(|name| !name.is_empty());
        let lists_text_files = grid.rows().next().is_some_and(|row| row.path().ends_with(".txt"));
        let name = heading.map_or(if lists_text_files { "text" } else { "txt" }, String::as_str);
        let ColumnUse { is_label, text_member, text_is_cls, warning } =
            decide_use(context, grid, column, name, are_names.is_ok())?;
        let text = text_member.map(|name| (column, name.into()));
        let label = match are_names {
            Err(_) if !is_label => None,
            are_names => Some((column, are_names?)),
        };
        let label_heading =
            heading.filter(|name| labels::has_label_heading(grid, column) && *name != LABEL).cloned();
        let is_read_as_text = context
            .selectors
            .iter()
            .any(|selector| selector.read_as() == ReadAs::Text && selector.names(name));
        let is_guess = is_label
            && !is_read_as_text
            && !text_is_cls
            && context.label.is_none()
            && context.classes.is_none();
        let warning = is_guess.then(|| label_warning(grid, column)).flatten().or(warning);
        Ok(Self { names, label, label_heading, is_label, text, text_is_cls, warning, ..unlabelled })
    }

    /// The columns of a grid with paths in column 0, and any labels in column 1.
    pub fn for_paths(context: &Context, grid: &Grid) -> Result<Self, String> {
        let label = Some((1, labels::are_names(context, grid, 1)?));
        Ok(Self { label, is_label: true, ..Self::default() })
    }

    /// The member that only repeats the label, which raw samples leave out.
    pub fn hidden_member(&self) -> Option<String> {
        self.label_heading.clone().filter(|_| self.text.is_none())
    }

    /// Adds the sample of `row`. `files` are that of its path, which may be an `id` with no ending, and its other images.
    pub fn add_sample(
        &self,
        builder: &mut TableBuilder,
        row: Row,
        files: &[File],
        is_id: bool,
    ) -> Result<()> {
        let (path, file) = (without_secrets(row.path()), &files[0]);
        let (key, ending) =
            if is_id { (path.as_bytes(), split_ending(&file.path).1) } else { split_ending(path.as_bytes()) };
        let ending = member_name(ending);
        let label = self.label.and_then(|(column, is_name)| {
            let cell = row.filled(column).filter(|cell| !(self.has_blank_labels && is_no_value(cell)))?;
            Some((if is_name { cell.into() } else { normalise_number(cell) }, is_name))
        });
        let label = label.as_ref().map(|(text, is_name)| {
            (LABEL, if *is_name { MemberData::Class(text) } else { MemberData::Text(text) })
        });
        // The first member of a name wins, except that a filled cell wins over an empty one.
        let members = |first: [Option<_>; 2], keep_empty: bool| {
            let mut members = Vec::with_capacity(8);
            members.push((&ending[..], MemberData::File(file)));
            members.extend(first.into_iter().flatten());
            let cells = row.cells().filter(|(_, cell)| keep_empty || !cell.is_empty());
            members.extend(cells.filter_map(|(column, cell)| {
                Some((&self.names.get(column).filter(|name| !name.is_empty())?[..], MemberData::Text(cell)))
            }));
            members.sort_by_key(|(name, data)| {
                (*name, self.has_repeated_name && matches!(data, MemberData::Text("")))
            });
            members.dedup_by_key(|(name, _)| *name);
            members
        };
        // The digest must not depend on the fields, so a column that could be the label always counts as one there.
        builder.measure(key, &members([label, None], false), self.label_heading.as_deref());

        let text = self
            .text
            .as_ref()
            .and_then(|(column, name)| Some((&name[..], MemberData::Text(row.cell(*column)?))));
        // `007` is as good a label as `7`, and keeping its zeros lets it be read as text from a pack.
        let number = self.label.filter(|(_, is_name)| !is_name).and_then(|(column, _)| row.cell(column));
        let padded = number.filter(|cell| is_zero_padded(cell)).map(|cell| (LABEL, MemberData::Text(cell)));
        let label = padded.or(label).filter(|_| self.is_label);
        if let Some((_, MemberData::Class(class))) = label.filter(|_| self.text_is_cls) {
            builder.add_class(class)?;
        }
        let mut members = members([label.filter(|_| !self.text_is_cls), text], true);

        // What the fields ask for takes the place of the cells as they are written.
        let plain = |&(column, style): &(usize, NumberStyle)| {
            Some((&self.names[column][..], style.plain(row.cell(column)?)?))
        };
        let numbers: Vec<_> = self.numbers.iter().filter_map(plain).collect();
        let images = self.other_images.iter().map(|&column| &self.names[column]).zip(&files[1..]);
        let images = images
            .chain(self.path_member.iter().zip(files))
            .map(|(name, file)| (&name[..], MemberData::File(file)));
        for member in images.chain(numbers.iter().map(|(name, number)| (*name, MemberData::Text(number)))) {
            match members.binary_search_by_key(&member.0, |(name, _)| name) {
                Ok(at) => members[at] = member,
                Err(at) => members.insert(at, member),
            }
        }
        builder.push(key, &members)
    }
}

/// Writes a whole number in its plain form, since spreadsheets and data frames write 3 as 3.0.
fn normalise_number(cell: &str) -> Cow<'_, str> {
    if cell.len() < 20 && cell.bytes().all(|byte| byte.is_ascii_digit()) && !is_zero_padded(cell) {
        return cell.into();
    }
    match Number::parse(cell) {
        Some(Number::Float(value)) if value.fract() == 0.0 && value.abs() < 1e15 => {
            format!("{value:.0}").into()
        }
        Some(Number::Int(value)) => value.to_string().into(),
        _ => cell.into(),
    }
}
