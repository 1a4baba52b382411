//! Adds the columns of a table to the samples that have its keys.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use feedline_core::path::split_ending;
use feedline_core::{Cancel, Error, ErrorKind, Result, SharedSlice, option, printable, spelt};
use feedline_formats::content::{Content, to_plain};
use feedline_formats::names::{is_image_file, is_media};
use feedline_formats::{JoinedRows, OpenOptions};

use super::join_cache::once_per_machine;
use super::join_rows::Rows;
use super::scan::{KEY, read_column};
use crate::dataset::{Dataset, Join, JoinOptions, Missing, Part};
use crate::fields::catalogue::Field;

impl Dataset {
    /// Opens a table for [`Self::join`], such as a CSV or JSON Lines file, with this dataset's storage options.
    pub fn open_table(&self, sources: &[impl AsRef<str>], cancel: &Cancel) -> Result<Self> {
        let mut options: OpenOptions = self.parts[0].shards.options.for_other_sources();
        (options.is_table, options.cancel) = (true, cancel.clone());
        Self::open(sources, vec![Field::Raw], &options)
    }

    /// Gives each sample the members of the row of `table` that has its key. They replace any of the same names.
    ///
    /// The members are held in memory or, if they are many, mapped from the cache folder. To read them, choose fields with [`Self::with_fields`].
    pub fn join(&self, table: &Self, options: &JoinOptions, cancel: &Cancel) -> Result<Self> {
        if !table.is_plain() || self.parts.iter().any(|part| part.shards.has_callback()) {
            let problem = "neither a sequence nor a table that is a mix can be joined. Join before mixing, or look the values up in a map";
            return Err(ErrorKind::Argument.at("join", problem));
        }
        let join = Join { table: table.parts[0].clone(), options: options.clone() };
        self.map_parts(|part| part.joined(join.clone(), cancel))
    }
}

impl Part {
    pub(crate) fn joined(&self, join: Join, cancel: &Cancel) -> Result<Self> {
        self.refuse_packed("join")?;
        let rows = once_per_machine(self, &join, cancel, || self.matched(&join, cancel))?;
        let (starts, shards) = (rows.starts.clone(), Arc::new(rows.join_to(&self.shards)));
        let joined = Self {
            shards,
            joins: self.joins.iter().cloned().chain([join.clone()]).collect(),
            ..self.clone()
        };
        if join.options.missing == Missing::Raise {
            return Ok(joined);
        }
        let kept =
            self.selection.iter().enumerate().filter(|&(_, stored)| starts[stored as usize] != usize::MAX);
        joined.narrowed(kept.map(|(at, _)| at))
    }

    /// Finds each sample's row in the table.
    fn matched(&self, Join { table, options }: &Join, cancel: &Cancel) -> Result<JoinedRows> {
        let right_on = options.right_on.as_deref().unwrap_or(&options.on);
        let (rows, own_keys) =
            (Rows::read(self, table, right_on, options, cancel)?, read_column(self, &options.on, cancel)?);
        let own_keys: Vec<_> = own_keys.iter().map(key_text).collect();
        let mut by_key = index(table, &rows, right_on, false)?;
        // A table often has the files' whole names, which samples' keys do not.
        if options.on == KEY && !own_keys.iter().flatten().any(|key| by_key.contains_key(key)) {
            by_key = index(table, &rows, right_on, true)?;
        }
        let find = |key: &[u8]| {
            let unpadded = || {
                Some(&key[key.iter().position(|&digit| digit != b'0').unwrap_or(key.len().checked_sub(1)?)..])
            };
            by_key.get(key).or_else(|| by_key.get(unpadded().filter(|_| rows.has_number_keys)?)).copied()
        };

        let (mut starts, mut users) =
            (vec![usize::MAX; self.shards.len() as usize], vec![u64::MAX; rows.starts.len()]);
        let (mut missing, mut repeated) = (Vec::new(), Vec::new());
        for ((at, stored), key) in self.selection.iter().enumerate().zip(&own_keys) {
            let Some(row) = key.as_deref().and_then(find) else {
                missing.push(at);
                continue;
            };
            if ![u64::MAX, stored].contains(&std::mem::replace(&mut users[row], stored)) && options.on == KEY
            {
                repeated.push(at);
            }
            starts[stored as usize] = rows.starts[row];
        }
        let shown = |at: usize| printable(own_keys[at].as_deref().unwrap_or_default());
        if let Some(&first) = repeated.first() {
            let (count, key) = (repeated.len(), shown(first));
            let problem = format!(
                "{count} samples have a key that an earlier one has, such as {key:?}. Join {} a member that tells them apart",
                option("on")
            );
            return Err(ErrorKind::Data.at(self.location_of(first), problem));
        } else if let Some(&first) = missing
            .first()
            .filter(|_| options.missing == Missing::Raise || missing.len() as u64 == self.len())
        {
            let example = rows.keys.iter().find_map(key_text).map(printable).unwrap_or_default();
            return Err(self.unmatched(first, missing.len(), &shown(first), (table, &example)));
        }

        let Rows { names, cells, classes, digest, .. } = rows;
        let (cells, starts) = (SharedSlice::new(cells), SharedSlice::new(starts));
        Ok(JoinedRows { names, cells, starts, classes, digest: Some(digest) })
    }

    /// Only the samples at `indices`. The quota of a dataset that supplies each sample once shrinks with it.
    fn narrowed(&self, indices: impl Iterator<Item = usize> + Clone) -> Result<Self> {
        let count = indices.clone().count() as u64;
        if count == self.len() {
            return Ok(self.clone());
        }
        self.restricted(indices, if self.is_plain() { count } else { self.quota }).ok_or_else(|| {
            ErrorKind::Data.at("join", "only samples with no weight are left. Join before resampling")
        })
    }

    fn location_of(&self, sample: usize) -> String {
        self.shard_of(sample as u64).location.to_string()
    }

    fn unmatched(&self, first: usize, count: usize, key: &str, (table, example): (&Self, &str)) -> Error {
        let remedy = if count as u64 == self.len() {
            format!("Its keys are like {example:?}. Check {} and {}", option("on"), option("right_on"))
        } else {
            format!("Add their rows, or leave them out with {}", spelt("`Missing::Drop`", "missing=\"drop\""))
        };
        let (total, place) = (self.len(), &table.shards.list[0].location);
        ErrorKind::Data.at(
            self.location_of(first),
            format!("{count} of {total} samples, such as {key:?}, have no row in {place}. {remedy}"),
        )
    }
}

/// The text by which a cell is matched. A whole number is the same whatever its type.
fn key_text(cell: Content) -> Option<Cow<[u8]>> {
    match cell {
        Content::Null => None,
        Content::Bytes(bytes) => {
            Some(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii().into())
        }
        _ => {
            let text = to_plain(cell).ok()?;
            let is_string = matches!(cell, Content::Json([b'"', ..]));
            Some(
                text.strip_suffix(b".0")
                    .filter(|_| !is_string)
                    .map_or_else(|| text.clone(), |whole| whole.to_vec().into()),
            )
        }
    }
}

/// The row of each key of `table`. With `cuts_endings`, a key such as `a.jpg` counts as `a`.
fn index<'a>(
    table: &Part,
    rows: &'a Rows,
    right_on: &str,
    cuts_endings: bool,
) -> Result<HashMap<Cow<'a, [u8]>, usize>> {
    let (mut by_key, mut repeats, mut example) = (HashMap::with_capacity(rows.starts.len()), 0, None);
    for (row, key) in rows.keys.iter().enumerate().filter_map(|(row, key)| Some((row, key_text(key)?))) {
        let is_cut = cuts_endings && (is_image_file(&key) || is_media(&key));
        let key = if is_cut { split_ending(&key).0.to_vec().into() } else { key };
        if !key.is_empty()
            && let Some(earlier) = by_key.insert(key, row)
        {
            repeats += 1;
            example.get_or_insert((earlier, row));
        }
    }
    let Some((earlier, row)) = example else { return Ok(by_key) };
    let key = rows.keys.iter().nth(row).and_then(key_text).map(printable).unwrap_or_default();
    let problem = format!(
        "{repeats} rows repeat a key in {right_on:?}, such as {key:?} in rows {} and {}. Keep one row for each key",
        earlier + 1,
        row + 1
    );
    Err(ErrorKind::Data.at(table.location_of(row), problem))
}
