//! Chooses the sources in a folder: its shards, its tables, those of one split, or the folder itself.

use std::borrow::Cow;

use feedline_core::{ErrorKind, Result, option};
use feedline_store::{Entry, Listing, Location, Object};

use super::dataset_card::dataset_files;
use super::description::Source;
use super::file_choice::{Recogniser, keep_split};
use super::missed::MissedData;
use super::saved_table::SavedTable;
use super::tables::check_one_split;
use crate::annotated::{FolderLayout, is_annotated_folder};
use crate::catalogue::Given;
use crate::format::FileRole;
use crate::mds::listed_shards;
use crate::names::is_junk;
use crate::splits::Split;

/// The most folders, each the only one in its parent, through which a split is looked for.
const MAX_WRAPPERS: usize = 4;

impl Recogniser<'_> {
    /// The sources at `location`, which is no file. It may be a folder, a place inside an archive, or nothing.
    pub fn folder_sources(&mut self, location: Location, split: Option<Split>) -> Result<Vec<Source>> {
        let is_named_like_file = self.catalogue.by_name(location.path()).is_some();
        // The store has just found no file at `location` itself.
        if self.catalogue.is_in_archive(location.path())
            && let Some((archive, inner)) = self.catalogue.archive_at(self.store, &location, self.cancel)?
        {
            return Ok(vec![Source::Inside(archive, inner)]);
        }
        let whole = Source::Folder(location.clone(), None);
        let saved = SavedTable::of(self.store, &whole, self.options, self.selectors)
            .filter(|_| self.options.saved_table);
        if saved.is_some_and(|table| table.is_current(self.cancel)) {
            return Ok(vec![whole]);
        }
        let listing = match self.store.list(&location, self.cancel) {
            Ok(Listing { files, folders }) if files.is_empty() && folders.is_empty() => None,
            // Where the credentials may not list, report the error for the file that was most likely meant.
            Err(error) if error.kind() == ErrorKind::Access && is_named_like_file => None,
            listed => Some(listed?),
        };
        let Some(listing) = listing else {
            if is_named_like_file && !location.is_local() {
                return Ok(vec![Source::File(self.store.stat(&location, self.cancel)?)]);
            }
            return Err(ErrorKind::NotFound.at(location, "there is nothing there. Check the name"));
        };
        let format = self.options.format.as_deref();
        if FolderLayout::named(format).is_some()
            || (format.is_none() && is_annotated_folder(&listing, self.selectors))
        {
            return Ok(vec![Source::Folder(location, Some(listing))]);
        }
        let opening = (self.store, self.catalogue, self.options);
        if let Some(files) = dataset_files(opening, (&location, &listing), split, &mut self.warnings)? {
            return self.glob_sources(files);
        }
        let split = split.filter(|split| !split.is(location.name()));
        if let Some(sources) =
            split.map(|split| self.split_sources(&location, &listing, split)).transpose()?.flatten()
        {
            return Ok(sources);
        }
        let shards = self.choose_shards(&location, &listing)?;
        if split.is_none()
            && self.catalogue.given != Some(Given::Folder)
            && let Some((listed, warning)) =
                listed_shards(self.store, (&location, &listing), &shards, self.cancel)?
        {
            self.warnings.extend(warning);
            return Ok(listed.into_iter().map(Source::File).collect());
        }
        let are_tables = |file: &Object| {
            matches!(self.catalogue.role(file.location.path()), Some(FileRole::Table | FileRole::List))
        };
        if shards.first().is_some_and(are_tables) && split.is_none() {
            return check_one_split(&location, &shards)
                .map(|()| shards.into_iter().map(Source::File).collect());
        } else if shards.is_empty() {
            return Ok(vec![Source::Folder(location, Some(listing))]);
        } else if let Some(split) = split {
            let mut sources = shards.into_iter().map(Source::File).collect();
            return keep_split(self.catalogue, &mut sources, split).map(|()| sources);
        }
        let missed = MissedData::new(self.catalogue, self.selectors, &shards);
        self.warnings.extend(missed.in_folder(self.store, &location, &listing, self.cancel));
        Ok(shards.into_iter().map(Source::File).collect())
    }

    /// The sources of `split`, if it has shards, a label list or a folder of its own in `folder` or a lone subfolder.
    fn split_sources(
        &mut self,
        folder: &Location,
        listing: &Listing,
        split: Split,
    ) -> Result<Option<Vec<Source>>> {
        let (mut folder, mut listing) = (folder.clone(), Cow::Borrowed(listing));
        for _ in 0..MAX_WRAPPERS {
            let unclear = |problem| ErrorKind::Argument.at(&folder, problem);
            let role = |entry: &Entry| {
                Some(self.catalogue.formats[self.catalogue.rank_in(&folder, &entry.path)?].role())
            };
            let is_candidate = |entry: &&Entry| role(entry).is_some_and(|role| role != FileRole::Sample);
            let files =
                listing.files.iter().filter(is_candidate).filter(|entry| split.is_in_name(&entry.path));
            let own = Listing { files: files.cloned().collect(), folders: listing.folders.clone() };
            let subfolders: Vec<_> =
                own.folders.iter().map(Vec::as_slice).filter(|name| !is_junk(name)).collect();
            let lists = own.files.iter().filter(|entry| role(entry) == Some(FileRole::List));
            let has_shards = own.files.iter().any(|entry| {
                matches!(role(entry), Some(FileRole::Shard | FileRole::Split | FileRole::Table))
            });

            // Several files of rows are the shards of one table.
            let has_shards = has_shards
                || (lists.clone().count() > 1 && !self.tables().in_folder(&folder, &own)?.is_empty());

            if !has_shards
                && let Some(list) =
                    split.choose(lists.clone().map(|entry| &entry.path[..])).map_err(unclear)?
            {
                let list = lists
                    .filter(|entry| entry.path == list)
                    .map(|entry| entry.object(&folder).map(Source::File));
                return list.collect::<Result<_>>().map(Some);
            } else if !has_shards
                && let Some(name) = split.choose(subfolders.iter().copied()).map_err(unclear)?
            {
                return self.folder_sources(folder.child(name), None).map(Some);
            }
            let is_table =
                own.files.iter().all(|entry| matches!(role(entry), Some(FileRole::Table | FileRole::List)));
            let own = Listing {
                files: own.files.clone(),
                folders: if is_table { Vec::new() } else { own.folders.clone() },
            };
            let shards = if own.files.is_empty() { Vec::new() } else { self.choose_shards(&folder, &own)? };
            match subfolders[..] {
                _ if !shards.is_empty() => return Ok(Some(shards.into_iter().map(Source::File).collect())),
                [only] => folder = folder.child(only),
                _ => break,
            }
            listing = Cow::Owned(self.store.list(&folder, self.cancel)?);
        }
        Ok(None)
    }

    /// The files in `folder` that contain its samples, all in one format. With none, it is a folder of samples.
    fn choose_shards(&self, folder: &Location, listing: &Listing) -> Result<Vec<Object>> {
        let formats = &self.catalogue.formats;
        let mut entries_by_format = vec![Vec::new(); formats.len()];
        let mut has_other_data = listing.folders.iter().any(|folder| !is_junk(folder));
        for entry in &listing.files {
            let Some(rank) = self.catalogue.rank_in(folder, &entry.path) else { continue };
            has_other_data |= formats[rank].role() == FileRole::Sample;
            let is_allowed = self.catalogue.given.is_none_or(|given| given == Given::Rank(rank));
            if formats[rank].role().contains_samples() && !is_junk(&entry.path) && is_allowed {
                entries_by_format[rank].push(entry);
            }
        }
        let last_resort = (!has_other_data || self.catalogue.given.is_some()).then_some(FileRole::Archive);
        for role in [FileRole::Shard, FileRole::Split].into_iter().chain(last_resort) {
            let mut candidates = Vec::new();
            for (format, entries) in formats.iter().zip(&mut entries_by_format) {
                if format.role() == role && !entries.is_empty() {
                    // A bucket lists its keys in this order, and a local copy must give the same.
                    entries.sort_by_key(|entry| &entry.path);
                    let mut files =
                        entries.iter().map(|entry| entry.object(folder)).collect::<Result<_>>()?;
                    format.remove_copies(&mut files);
                    format.check_one_split(folder, &files)?;
                    candidates.push(files);
                }
            }
            if let Some(files) = candidates.into_iter().next() {
                return Ok(files);
            }
        }
        let may_be_tables = match self.catalogue.given {
            Some(Given::Rank(rank)) => matches!(formats[rank].role(), FileRole::Table | FileRole::List),
            given => given.is_none(),
        };
        let tables = if may_be_tables { self.tables().in_folder(folder, listing)? } else { Vec::new() };
        match self.catalogue.given {
            _ if !tables.is_empty() => Ok(tables),
            Some(Given::Rank(rank)) if formats[rank].role().contains_samples() => {
                let (name, option) = (formats[rank].name(), option("format"));
                let problem = format!(
                    "it has no file that is named like a {name}. Name the files with a glob, or check {option}"
                );
                Err(ErrorKind::NotFound.at(folder, problem))
            }
            _ => Ok(Vec::new()),
        }
    }
}
