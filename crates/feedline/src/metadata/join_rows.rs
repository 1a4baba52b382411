//! Reads the table of a join into memory, and numbers its classes.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use feedline_core::leb128::put_bytes;
use feedline_core::{Cancel, ErrorKind, Result, memory, option};
use feedline_formats::content::{Content, Number, is_no_value, to_plain};
use feedline_formats::names::MOST_CLASSES;
use feedline_formats::{LABEL, Name, ReadAs, Selector, find_label_heading};
use feedline_order::hash;
use xxhash_rust::xxh3::xxh3_64;

use super::cells::Cells;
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
                (!matches!(cell, Content::Null)).then(|| to_plain(cell)).transpose().map_err(bad)?;
            let content =
                if column == 1 && label.is_some() { classes.number(content).map_err(bad)? } else { content };
            memory::reserve(&mut cells, 11 + content.as_ref().map_or(0, |content| content.len()))
                .map_err(bad)?;
            cells.push(content.is_some().into());
            content.inspect(|content| put_bytes(&mut cells, content));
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
    let check = |wanted: &str, source: &str| {
        let selector = Selector::named(wanted, ReadAs::Bytes).map_err(|error| error.to_string())?;
        let is_there = all.iter().any(|name| selector.reads(name));
        is_there.then_some(()).ok_or_else(|| {
            format!("it has no column {wanted:?}, only {all:?}. Name one of those as {}", option(source))
        })
    };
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

/// The classes of a table's labels.
struct Classes {
    names: Vec<String>,
    /// It is empty if the labels are numbers already.
    numbers: HashMap<Vec<u8>, String>,
}

fn is_blank(label: &[u8]) -> bool {
    str::from_utf8(label.trim_ascii()).is_ok_and(|label| label.is_empty() || is_no_value(label))
}

impl Classes {
    fn of<'a>(
        labels: impl Iterator<Item = Content<'a>>,
        given: Option<&[String]>,
        table: &Part,
    ) -> Result<Self, String> {
        let found = labels
            .filter(|label| !matches!(label, Content::Null))
            .map(to_plain)
            .collect::<Result<BTreeSet<_>, _>>()?;
        let texts = found
            .iter()
            .filter(|label| !is_blank(label))
            .map(|label| String::from_utf8_lossy(label.trim_ascii()));
        let texts: BTreeSet<_> = texts.collect();
        let are_given =
            given.is_some_and(|given| texts.iter().all(|text| given.iter().any(|name| name == text)));
        let numbers =
            texts.iter().map(|text| Number::parse(text).map(Number::to_f64)).collect::<Option<Vec<_>>>();
        let Some(numbers) = numbers.filter(|_| !are_given) else {
            let names: Vec<_> =
                given.map_or_else(|| texts.into_iter().map(Into::into).collect(), <[_]>::to_vec);
            let numbers =
                names.iter().zip(0u64..).map(|(name, number)| (name.clone().into(), number.to_string()));
            return Ok(Self { numbers: numbers.collect(), names });
        };
        let are_classes =
            numbers.iter().all(|number| number.fract() == 0.0 && (0.0..MOST_CLASSES as f64).contains(number));
        let count =
            numbers.iter().filter(|_| are_classes).map(|&number| number as usize + 1).max().unwrap_or(0);
        let named = given.or(Some(table.shards.class_names()).filter(|names| count > 0 && !names.is_empty()));
        let names =
            named.map_or_else(|| (0..count).map(|number| number.to_string()).collect(), <[_]>::to_vec);
        Ok(Self { names, numbers: HashMap::new() })
    }

    /// The content of the member `cls` for `label`.
    fn number<'a>(&'a self, label: Option<Cow<'a, [u8]>>) -> Result<Option<Cow<'a, [u8]>>, String> {
        let Some(label) = label else { return Ok(None) };
        match self.numbers.get(label.trim_ascii()) {
            Some(number) => Ok(Some(number.as_bytes().into())),
            None if is_blank(&label) => Ok(None),
            None if self.numbers.is_empty() => Ok(Some(label)),
            None => Err(format!(
                "it has the class {:?}, which {} lacks. Add it there",
                String::from_utf8_lossy(&label),
                option("classes")
            )),
        }
    }
}
