//! Turns the paths, URLs and patterns that a user gives into sources.

use std::collections::HashSet;
use std::ops::Range;

use feedline_core::{Cancel, ErrorKind, Result};
use feedline_store::{Listing, Location, Object, Resolved, Store};

use super::description::Source;
use super::missed::{MissedData, has_sample_ending};
use crate::catalogue::Catalogue;
use crate::format::FileRole;
use crate::names::{SIDECAR_SUFFIX, is_junk, is_media};
use crate::options::OpenOptions;
use crate::selector::Selector;

/// A glob that matches text files, and more files than this, is taken to match samples rather than label lists.
const MAX_LISTS: usize = 64;

pub struct Recognised {
    pub sources: Vec<Source>,
    /// For each folder that the user named, the range of `sources` that came from it.
    pub folders: Vec<Range<usize>>,
    pub warnings: Vec<String>,
}

/// Expands the patterns and folders among `names`, and chooses the files to read.
pub fn recognise(
    store: &Store,
    names: &[impl AsRef<str>],
    options: &OpenOptions,
    selectors: &[Selector],
) -> Result<Recognised> {
    if names.is_empty() {
        return Err(ErrorKind::Argument.error("the list of sources is empty. Name at least one"));
    }
    let names: Vec<String> = names.iter().map(|name| name.as_ref().to_owned()).collect();
    let (catalogue, cancel) = (&Catalogue::new(&options.formats), &options.cancel);
    let mut recogniser = Recogniser { store, catalogue, selectors, cancel, warnings: Vec::new() };
    let (mut sources, mut folders) = (Vec::new(), Vec::new());
    for resolved in store.resolve(&names, cancel)? {
        match resolved {
            // Consecutive files that are one sample each make one source.
            Resolved::File(object) if catalogue.role(object.location.path()) == Some(FileRole::Sample) => {
                let path = object.location.url_with_secrets();
                match sources.last_mut() {
                    Some(Source::Paths { paths, .. }) => paths.push(path),
                    _ => sources.push(Source::Paths { paths: vec![path], labels: None }),
                }
            }
            Resolved::File(object) => sources.push(Source::File(object)),
            Resolved::Matches(objects) => sources.extend(recogniser.glob_sources(objects)?),
            Resolved::Folder(location) => {
                let start = sources.len();
                sources.extend(recogniser.folder_sources(location)?);
                folders.push(start..sources.len());
            }
        }
    }
    let files = sources.iter().filter_map(Source::file).map(|file| &file.location);
    let companions: HashSet<_> =
        files.filter_map(|file| Some(catalogue.by_name(file.path())?.companions(file))).flatten().collect();
    if !companions.is_empty() {
        sources.retain(|source| !source.file().is_some_and(|file| companions.contains(&file.location)));
        // Removing sources has shifted the ranges.
        folders.clear();
    }
    Ok(Recognised { sources, folders, warnings: recogniser.warnings })
}

struct Recogniser<'a> {
    store: &'a Store,
    catalogue: &'a Catalogue<'a>,
    selectors: &'a [Selector],
    cancel: &'a Cancel,
    warnings: Vec<String>,
}

impl Recogniser<'_> {
    /// If any of a glob's matches contain samples, only those of the first such format are read.
    fn glob_sources(&mut self, mut objects: Vec<Object>) -> Result<Vec<Source>> {
        let (first, catalogue) = (objects[0].location.clone(), self.catalogue);
        objects.retain(|object| !object.location.path().ends_with(SIDECAR_SUFFIX.as_bytes()));
        if objects.is_empty() {
            return Err(ErrorKind::NotFound.at(first, "only indexes match. Check the pattern"));
        }
        let rank = |object: &Object| catalogue.rank_by_name(object.location.path());
        let ranks = objects.iter().filter_map(rank);
        if let Some(chosen) = ranks.filter(|&rank| catalogue.formats[rank].role().contains_samples()).min() {
            let others: Vec<_> = objects.extract_if(.., |object| rank(object) != Some(chosen)).collect();
            self.warnings.extend(MissedData::new(catalogue, self.selectors, &objects).among(&others));
            catalogue.formats[chosen].remove_copies(&mut objects);
        } else if self.are_samples(&objects) {
            return Ok(vec![Source::Matches(objects)]);
        }
        Ok(objects.into_iter().map(Source::File).collect())
    }

    /// Whether a glob's matches are the files of samples, rather than label lists or shards with unusual names.
    fn are_samples(&self, objects: &[Object]) -> bool {
        objects.iter().map(|object| object.location.path()).any(|path| match self.catalogue.role(path) {
            Some(FileRole::List) => objects.len() > MAX_LISTS,
            Some(role) => role == FileRole::Sample,
            None => {
                is_media(path)
                    || has_sample_ending(path)
                    || self.selectors.iter().any(|selector| selector.names_ending_of(path))
            }
        })
    }

    /// The sources at `location`, which is no file. It may be a folder, a place inside an archive, or nothing.
    fn folder_sources(&mut self, location: Location) -> Result<Vec<Source>> {
        if let Some(source) = self.inside_archive(&location)? {
            return Ok(vec![source]);
        }
        let is_named_like_file = self.catalogue.by_name(location.path()).is_some();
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
        let shards = self.choose_shards(&location, &listing)?;
        if shards.is_empty() {
            return Ok(vec![Source::Folder(location, Some(listing))]);
        }
        let missed = MissedData::new(self.catalogue, self.selectors, &shards);
        self.warnings.extend(missed.in_folder(self.store, &location, &listing, self.cancel));
        Ok(shards.into_iter().map(Source::File).collect())
    }

    /// The source for a path such as `data.zip/train`, if its archive exists.
    fn inside_archive(&self, location: &Location) -> Result<Option<Source>> {
        let path = location.path();
        let ends_archive =
            |&end: &usize| path[end] == b'/' && self.catalogue.role(&path[..end]) == Some(FileRole::Archive);
        let Some(end) = (0..path.len()).find(ends_archive) else { return Ok(None) };
        let archive = self.store.find_all(&[location.truncated(end)], self.cancel)?.pop().flatten();
        let inner = String::from_utf8_lossy(&path[end..]);
        Ok(archive.map(|archive| Source::Inside(archive, inner.trim_matches('/').into())))
    }

    /// The files in `folder` that contain its samples, all in one format. With none, it is a folder of samples.
    fn choose_shards(&self, folder: &Location, listing: &Listing) -> Result<Vec<Object>> {
        let formats = &self.catalogue.formats;
        let mut entries_by_format = vec![Vec::new(); formats.len()];
        let mut has_other_data = listing.folders.iter().any(|folder| !is_junk(folder));
        for entry in &listing.files {
            let Some(rank) = self.catalogue.rank_by_name(&entry.path) else { continue };
            has_other_data |= formats[rank].role() == FileRole::Sample;
            if formats[rank].role().contains_samples() && !is_junk(&entry.path) {
                entries_by_format[rank].push(entry);
            }
        }
        let last_resort = (!has_other_data).then_some(FileRole::Archive);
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
        Ok(Vec::new())
    }
}
