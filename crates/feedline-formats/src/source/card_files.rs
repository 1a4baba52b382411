//! Finds the files that a dataset card's patterns match.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{HashMap, HashSet};

use feedline_core::path::{file_name, folder_of};
use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::{Entry, Listing, Location, Store};
use glob::{MatchOptions, Pattern};

use crate::names::{SIDECAR_SUFFIX, is_junk};

/// Files about a dataset, which a pattern such as `**` is not meant to match.
const NOT_DATA: [&[u8]; 5] =
    [b"README.md", b"config.json", b"dataset_info.json", b"dataset_infos.json", b"dataset_dict.json"];
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// The files of a repository, or of a copy of one.
pub(super) struct RepositoryFiles<'a> {
    pub store: &'a Store,
    pub folder: &'a Location,
    /// The listing of `folder` itself.
    pub top: &'a Listing,
    pub cancel: &'a Cancel,
}

/// The path of `data_dir`, which is empty or ends in a slash.
pub(super) fn start_of(data_dir: Option<&str>) -> String {
    let parts = data_dir.unwrap_or_default().split('/').filter(|part| !matches!(*part, "" | "."));
    parts.map(|part| format!("{part}/")).collect()
}

impl RepositoryFiles<'_> {
    /// The files below the subfolder `start`, sorted, with paths from the top. `deep` includes its subfolders.
    ///
    /// The paths come from listings, so no pattern leads out of the repository.
    pub fn below(&self, start: &[u8], deep: bool) -> Result<Vec<Entry>> {
        let Self { store, folder, top, cancel } = *self;
        let is_wanted =
            |name: &&Vec<u8>| !is_junk(name) && (start.starts_with(name) || (start.is_empty() && deep));
        let mut folders: Vec<_> = top.folders.iter().filter(is_wanted).cloned().collect();
        if folder.is_on_hub() && !folders.is_empty() {
            // Each page of a listing counts against the rate limit, so exactly `start` is listed, and in one go.
            folders = vec![start.into()];
        }
        let mut files = store.walk(folder, folders, &|_| {}, cancel)?;
        files.retain(|file| file.path.contains(&b'/'));
        files.extend(top.files.iter().cloned());
        files.retain(|Entry { path, .. }| {
            let is_data = !NOT_DATA.contains(&file_name(path)) && !path.ends_with(SIDECAR_SUFFIX.as_bytes());
            is_data && !is_junk(path) && path.starts_with(start)
        });
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// The matches of each of `patterns` in turn, which start from `start`. Each pattern must have some.
    pub fn matching(&self, start: &str, patterns: &[String]) -> Result<Vec<Entry>> {
        let (mut found, mut seen, mut listings) = (Vec::new(), HashSet::new(), HashMap::new());
        for text in patterns {
            let (text, pattern) = self.compile(start, text)?;
            let literal = folder_of(&text.as_bytes()[..text.find(['*', '?', '[']).unwrap_or(text.len())]);
            let (literal, deep) = (literal.to_vec(), text.contains('/') || text.contains("**"));
            let listing = match listings.entry((literal.clone(), deep)) {
                Occupied(listing) => listing.into_mut(),
                Vacant(place) => place.insert(self.below(&literal, deep)?),
            };
            let files: Vec<_> = listing.iter().filter(|file| is_match(&pattern, file)).cloned().collect();
            if files.is_empty() {
                let problem = format!(
                    "its README.md lists {text:?}, which matches no file. If it is a copy, download the rest; \
                     or else name the files with a glob"
                );
                return Err(ErrorKind::NotFound.at(self.folder, problem));
            }
            found.extend(files.into_iter().filter(|file| seen.insert(file.path.clone())));
        }
        Ok(found)
    }

    /// The pattern from the top of the repository, as text and compiled.
    pub fn compile(&self, start: &str, pattern: &str) -> Result<(String, Pattern)> {
        let text = format!("{start}{}", pattern.trim_start_matches("./"));
        let pattern = Pattern::new(&text).map_err(|error| {
            let problem = format!(
                "its README.md lists {text:?}, which is no valid pattern ({}). Name the files with a glob",
                error.msg
            );
            ErrorKind::Data.at(self.folder, problem)
        })?;
        Ok((text, pattern))
    }
}

pub(super) fn is_match(pattern: &Pattern, file: &Entry) -> bool {
    pattern.matches_with(&String::from_utf8_lossy(&file.path), MATCHING)
}
