//! Decides whether the tables in a folder or a glob hold the samples, or are only files like any other.

use std::collections::BTreeSet;

use feedline_core::path::{file_name, has_ending, parts};
use feedline_core::{Cancel, Result};
use feedline_store::{Entry, Listing, Location, Object, Store};

use crate::catalogue::{Catalogue, Given};
use crate::format::{FileRole, several_splits};
use crate::lines::table_format;
use crate::mds::MANIFEST;
use crate::names::{is_junk, is_paperwork, is_split_name};
use crate::selector::Selector;

/// The endings of the files that describe a table, and lie beside it.
const NOTES: [&str; 10] = ["json", "md", "txt", "yaml", "yml", "py", "db", "lock", "crc", "idx"];
/// What MDS and `datasets` write beside their tables. A field that names `json` means a column, and not these.
const MANIFESTS: [&[u8]; 3] = [MANIFEST, b"state.json", b"dataset_info.json"];

pub(super) struct Tables<'a> {
    pub store: &'a Store,
    pub catalogue: &'a Catalogue<'a>,
    pub selectors: &'a [Selector],
    pub cancel: &'a Cancel,
}

impl Tables<'_> {
    /// The rank of the format in which `path` would be a table. A label list may turn out to be one.
    fn rank(&self, path: &[u8]) -> Option<usize> {
        let formats = &self.catalogue.formats;
        let rank = self.catalogue.rank_by_name(path)?;
        let is_given = |rank: &usize| self.catalogue.given.is_none_or(|given| given == Given::Rank(*rank));
        match formats[rank].role() {
            FileRole::Table => Some(rank),
            FileRole::List => formats
                .iter()
                .rposition(|format| format.name() == table_format(path).name && format.matches_name(path)),
            _ => None,
        }
        .filter(is_given)
    }

    /// Whether a field names the ending of `path`, and so wants the file itself.
    pub fn is_read_whole(&self, path: &[u8]) -> bool {
        self.catalogue.given.is_none()
            && !MANIFESTS.contains(&file_name(path))
            && self.selectors.iter().any(|selector| selector.names_ending_of(path))
    }

    /// The tables in `folder`, in its Hive partitions and in its `data`, if it holds no other data.
    pub fn in_folder(&self, folder: &Location, listing: &Listing) -> Result<Vec<Object>> {
        let folders: Vec<_> = listing.folders.iter().filter(|name| !is_junk(name)).cloned().collect();
        let is_given = self.catalogue.given.is_some();
        if !is_given
            && (!self.are_only_tables(&listing.files)
                || !folders.iter().all(|name| name.contains(&b'=') || name == b"data/"))
        {
            return Ok(Vec::new());
        }
        // A look into the first folder spares a tree of other files a second walk.
        if let Some(first) = folders.iter().min().filter(|_| !is_given) {
            let inner = self.store.list(&folder.child(first), self.cancel)?;
            if !self.are_only_tables(&inner.files)
                || inner.folders.iter().any(|name| !name.contains(&b'=') && !is_junk(name))
            {
                return Ok(Vec::new());
            }
        }
        let mut entries =
            [listing.files.clone(), self.store.walk(folder, folders, &|_| {}, self.cancel)?].concat();
        if !is_given && !self.are_only_tables(&entries) {
            return Ok(Vec::new());
        }
        entries.retain(|entry| !is_junk(&entry.path));
        let role = |rank: usize| self.catalogue.formats[rank].role();
        let ranks = entries.iter().filter_map(|entry| self.rank(&entry.path));
        let Some(chosen) = ranks.min_by_key(|&rank| (role(rank) != FileRole::Table, rank)) else {
            return Ok(Vec::new());
        };
        entries.retain(|entry| self.rank(&entry.path) == Some(chosen));
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        let mut files = entries.iter().map(|entry| entry.object(folder)).collect::<Result<_>>()?;
        self.catalogue.formats[chosen].remove_copies(&mut files);
        self.catalogue.formats[chosen].check_one_split(folder, &files).map(|()| files)
    }

    fn are_only_tables(&self, entries: &[Entry]) -> bool {
        entries.iter().map(|entry| &entry.path[..]).filter(|path| !is_junk(path) && !is_paperwork(path)).all(
            |path| {
                let is_note = has_ending(path, &NOTES) || file_name(path).starts_with(b"_");
                (is_note || self.rank(path).is_some()) && !self.is_read_whole(path)
            },
        )
    }
}

/// Fails if the tables in `folder` are named for several splits.
pub(super) fn check_one_split(folder: &Location, files: &[Object]) -> Result<()> {
    let split_of = |file: &Object| {
        let names = parts(&file.location.path()[folder.path().len()..])
            .flat_map(|name| name.split(|byte| !byte.is_ascii_alphabetic()));
        names.rev().find(|word| is_split_name(word)).map(<[u8]>::to_ascii_lowercase)
    };
    let mut seen = BTreeSet::new();
    let examples: Vec<_> =
        files.iter().filter(|file| split_of(file).is_some_and(|split| seen.insert(split))).collect();
    if examples.len() > 1 { Err(several_splits(folder, &examples, None)) } else { Ok(()) }
}
