//! Reads the table of a join into memory.

use std::borrow::Cow;

use feedline_core::leb128::put_bytes;
use feedline_core::{Cancel, ErrorKind, Result, memory, option};
use feedline_formats::content::Content;
use feedline_formats::{LABEL, Name, ReadAs, Selector, find_label_heading};
use feedline_order::hash;
use xxhash_rust::xxh3::xxh3_64;

use super::cells::Cells;
use super::classes::{Classes, plain_or_null};
use super::scan::{KEY, read_rows};
use crate::dataset::{JoinOptions, Part};

pub(super) struct Rows {
    pub keys: Cells,
    /// Whether the keys are stored as numbers, which have lost any zeros at their front.
    pub has_number_keys: bool,
    /// Where each row starts in `cells`. These four are as in `JoinedRows`.
    pub starts: Vec<usize>,
    pub cells: Vec<u8>,
    pub names: Vec<Name>,
    pub classes: Vec<String>,
    pub digest: u64,
}

impl Rows {
    /// Reads `table`, which is to be joined to `part`.
    pub fn read(
        part: &Part,
        table: &Part,
        right_on: &str,
        options: &JoinOptions,
        cancel: &Cancel,
    ) -> Result<Self> {
        let place = &table.shards.list[0].location;
        let (mut names, label) = choose_columns(part, table, right_on, options)
            .map_err(|problem| ErrorKind::Argument.at(place, problem))?;
        let read =
            [right_on].into_iter().chain(label.as_deref()).map(|name| Selector::named(name, ReadAs::Bytes));
        let selectors = read
            .chain(names.iter().map(|name| Ok(Selector::exactly(&name.text))))
            .collect::<Result<Vec<_>>>()?;
        let all = read_rows(table, &selectors, cancel)?;
        let bad = |problem: String| ErrorKind::Data.at(place, problem);

        let labels =
            all.iter().skip(1).step_by(selectors.len()).take(if label.is_some() { usize::MAX } else { 0 });
        let classes = Classes::of(labels, options.classes.as_deref(), table).map_err(bad)?;
        let (mut keys, mut starts, mut cells) = (Cells::default(), Vec::new(), Vec::new());
        for (cell, column) in all.iter().zip((0..selectors.len()).cycle()) {
            if column == 0 {
                memory::reserve(&mut starts, 1).and_then(|()| keys.push(cell)).map_err(bad)?;
                starts.push(cells.len());
                continue;
            }
            let content =
                if column == 1 && label.is_some() { classes.number(cell) } else { plain_or_null(cell) };
            content.and_then(|content| push_joined(&mut cells, content)).map_err(bad)?;
        }
        if let Some(label) = &label {
            names.insert(
                0,
                Name { hidden: options.label.is_none() && label != LABEL, ..Name::new(LABEL.into()) },
            );
        }
        let how = serde_json::to_vec(&(&options.on, right_on, &label, &names)).unwrap_or_default();
        let digest = hash(&[table.shards.digest, table.selection.digest(), xxh3_64(&how)]);
        let has_number_keys =
            keys.iter().all(|key| !matches!(key, Content::Bytes(_) | Content::Json([b'"', ..])));
        Ok(Self { keys, has_number_keys, starts, cells, names, classes: classes.names, digest })
    }
}

/// Appends a cell to those of a `JoinedRows`.
pub(super) fn push_joined(cells: &mut Vec<u8>, content: Option<Cow<[u8]>>) -> Result<(), String> {
    memory::reserve(cells, 11 + content.as_ref().map_or(0, |content| content.len()))?;
    cells.push(content.is_some().into());
    content.inspect(|content| put_bytes(cells, content));
    Ok(())
}

/// Fails unless `wanted`, which the option called `source` gives, is one of the columns `all` or a path into one.
pub(super) fn check_column(all: &[String], wanted: &str, source: &str) -> Result<(), String> {
    let selector = Selector::named(wanted, ReadAs::Bytes).map_err(|error| error.to_string())?;
    all.iter().any(|name| selector.reads(name)).then_some(()).ok_or_else(|| {
        format!("it has no column {wanted:?}, only {all:?}. Name one of those as {}", option(source))
    })
}

/// The columns to add as they are, and the one that becomes the label.
fn choose_columns(
    part: &Part,
    table: &Part,
    right_on: &str,
    options: &JoinOptions,
) -> Result<(Vec<Name>, Option<String>), String> {
    let mut names: Vec<Name> = Vec::new();
    for name in table.shards.list.iter().flat_map(|shard| &shard.names).filter(|name| !name.hidden) {
        names.extend((!names.iter().any(|known| known.text == name.text)).then(|| name.clone()));
    }
    let all: Vec<_> = names.iter().map(|name| name.text.clone()).collect();
    let check = |wanted: &str, source: &str| check_column(&all, wanted, source);
    if right_on != KEY || table.shards.list[0].container.is_table() {
        check(right_on, "right_on")?;
    }
    options.label.iter().try_for_each(|label| check(label, "label"))?;
    if let Some(columns) = &options.columns {
        columns.iter().try_for_each(|column| check(column, "columns"))?;
        names.retain(|name| columns.iter().any(|column| column.to_lowercase() == name.text));
    }
    names.retain(|name| name.text != KEY);
    // Samples that have a label keep it, unless they are plainly given another.
    let headings: Vec<_> =
        names.iter().map(|name| &name.text[..]).filter(|name| !name.eq_ignore_ascii_case(right_on)).collect();
    let usual = find_label_heading(&headings).map(|at| headings[at].to_owned());
    let label =
        options.label.clone().or(usual.filter(|name| name == LABEL || !part.shards.list[0].has(LABEL)));
    names.retain(|name| name.text != LABEL || label.is_none());
    Ok((names, label))
}
