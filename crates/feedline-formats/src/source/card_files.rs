//! Finds the files that a dataset card's patterns match.

use std::collections::HashSet;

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
    /// Only folders that a listing shows are entered, so no pattern leads out of the repository.
    pub fn below(&self, start: &[u8], deep: bool) -> Result<Vec<Entry>> {
        let Self { store, folder, top, cancel } = *self;
        let is_wanted =
            |name: &&Vec<u8>| !is_junk(name) && (start.starts_with(name) || (start.is_empty() && deep));
        let mut folders: Vec<_> = top.folders.iter().filter(is_wanted).cloned().collect();
        if folder.is_on_hub() && !start.is_empty() && !folders.is_empty() {
            // A top folder may hold hundreds of configs, and each page of its listing counts against the rate limit.
            folders = vec![start.into()];
        }
        let mut files = store.walk(folder, folders, &|_| {}, cancel)?;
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
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        for text in patterns {
            let (text, pattern) = self.compile(start, text)?;
            let literal = folder_of(&text.as_bytes()[..text.find(['*', '?', '[']).unwrap_or(text.len())]);
            let mut files = self.below(literal, text.contains('/') || text.contains("**"))?;
            files.retain(|file| is_match(&pattern, file));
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
