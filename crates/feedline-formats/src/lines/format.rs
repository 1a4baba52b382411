//! Opens a JSON Lines or CSV file, by an index of its rows.

use std::sync::atomic::Ordering;

use feedline_core::path::has_ending;
use feedline_core::{ErrorKind, Result};
use feedline_store::Object;
use serde::{Deserialize, Serialize};

use super::container::{Lines, Syntax};
use super::csv_scan::{CsvScan, Obstacle};
use super::json_scan::{JsonScan, is_array};
use crate::content::NumberStyle;
use crate::context::Context;
use crate::encoding::{Charset, decode_document};
use crate::format::{FileRole, Format};
use crate::read::without_compression;
use crate::selector::is_read_as_number;
use crate::shard::{Name, Shard};
use crate::table::{Indexed, Offsets, Stored, TableFacts, each_window, indexed, key_prefix};

pub(crate) const JSON_LINES: LinesFormat = LinesFormat { name: "jsonl", endings: &["jsonl", "ndjson"] };
pub(crate) const CSV: LinesFormat = LinesFormat { name: "csv", endings: &["csv", "tsv"] };

pub(crate) struct LinesFormat {
    pub name: &'static str,
    endings: &'static [&'static str],
}

/// The format in which a file that may be a label list is read as a table.
pub(crate) fn table_format(path: &[u8]) -> &'static LinesFormat {
    if has_ending(without_compression(path), &["csv", "tsv", "txt", "lst"]) { &CSV } else { &JSON_LINES }
}

/// What the cache keeps beside the rows' offsets.
#[derive(Serialize, Deserialize)]
struct Head {
    syntax: Syntax,
    headings: Vec<String>,
    styles: Vec<NumberStyle>,
    warning: Option<String>,
}

impl Format for LinesFormat {
    fn name(&self) -> &'static str {
        self.name
    }

    fn matches_name(&self, path: &[u8]) -> bool {
        has_ending(without_compression(path), self.endings)
    }

    fn open(&self, context: &Context, object: &Object) -> Result<Shard> {
        context.has_read_list.store(true, Ordering::Relaxed);
        let variant = (context.charset.map(Charset::name), context.columns);
        let Indexed { data, head: Head { syntax, headings, styles, warning }, body } =
            indexed(context, object, (self.name, variant), |stored| self.scan(context, object, stored))?;
        let location = &object.location;
        let offsets = Offsets::new(body).map_err(|problem| ErrorKind::Data.at(location, problem))?;
        let names: Vec<_> = headings.iter().map(|heading| Name::of_column(heading)).collect();
        // Semicolons go with decimal commas. In other files such a cell may be a list, unless a field says otherwise.
        let is_numeric = |name: &Name| {
            let is_named = context.selectors.iter().any(|selector| selector.reads(&name.text));
            is_read_as_number(context.selectors, &name.text)
                || (!is_named && matches!(syntax, Syntax::Csv(dialect) if dialect.delimiter == b';'))
        };
        let styles =
            names.iter().zip(styles).map(|(name, style)| is_numeric(name).then_some(style)).collect();
        let defaults = context.selectors.iter().filter(|selector| selector.default().is_some());
        let has_default =
            names.iter().map(|name| defaults.clone().any(|selector| selector.reads(&name.text))).collect();
        let identity = xxhash_rust::xxh3::xxh3_64(offsets.as_bytes()).to_le_bytes();
        let facts = TableFacts { location, kind: self.name, names, bytes: data.size, identity: &identity };
        let lines =
            Lines { data, offsets, syntax, headings, styles, has_default, key_prefix: key_prefix(location) };
        Ok(Shard { warnings: warning.into_iter().collect(), ..facts.into_shard(context, lines)? })
    }

    fn role(&self) -> FileRole {
        FileRole::List
    }
}

impl LinesFormat {
    fn scan(&self, context: &Context, object: &Object, stored: &mut Stored) -> Result<(Head, Vec<u8>)> {
        let bad = |problem: String| ErrorKind::Data.at(&object.location, problem);
        stored.decompress()?;
        let recode = |stored: &mut Stored| {
            let bytes = context.read(&stored.data)?;
            let (text, warning) = decode_document(&bytes, context.charset).map_err(bad)?;
            stored.replace_with(text.as_bytes()).map(|()| warning)
        };
        let start = |data: &Object| context.read_range(data, 0..data.size.min(4096));
        let is_utf16 = matches!(start(&stored.data)?[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        let is_other = is_utf16 || context.charset.is_some_and(|charset| charset.name() != "utf-8");
        let mut warning = if is_other { recode(stored)? } else { None };

        let (syntax, headings, styles, mut offsets) = if self.name == CSV.name {
            let (is_tsv, mut quoting) =
                (has_ending(without_compression(object.location.path()), &["tsv"]), true);
            loop {
                let mut scan = CsvScan::new(is_tsv, quoting, context.columns);
                let scanned = each_window(context, (&stored.data, &object.location), |bytes, at, is_last| {
                    scan.add(bytes, at, is_last)
                });
                match scan.obstacle {
                    Some(Obstacle::NotUtf8) => warning = recode(stored)?,
                    Some(Obstacle::StrayQuote) => quoting = false,
                    None => {
                        break scanned.map(|()| {
                            (Syntax::Csv(scan.dialect), scan.headings, scan.styles, scan.offsets)
                        })?;
                    }
                }
            }
        } else {
            let (mut scan, is_array) = (JsonScan::default(), is_array(&start(&stored.data)?));
            match is_array {
                true => scan.add_array(&context.read(&stored.data)?).map_err(bad)?,
                false => each_window(context, (&stored.data, &object.location), |bytes, at, is_last| {
                    scan.add_lines(bytes, at, is_last)
                })?,
            }
            if scan.keys.names.is_empty() && !scan.offsets.steps.is_empty() {
                return Err(bad("none of its lines is a JSON object. Write each row like {\"text\": \"...\"}, on one line".into()));
            }
            (
                if is_array { Syntax::JsonArray } else { Syntax::JsonLines },
                scan.keys.names,
                Vec::new(),
                scan.offsets,
            )
        };
        offsets.push(stored.data.size).map_err(bad)?;
        Ok((Head { syntax, headings, styles, warning }, offsets.steps))
    }
}
