//! Warns of data that is left out because shards in the same folder or glob are read instead.

use std::collections::HashSet;

use feedline_core::path::{file_name, has_ending, parts};
use feedline_core::{Cancel, printable};
use feedline_store::{Listing, Location, Object, Store};

use crate::catalogue::Catalogue;
use crate::format::FileRole;
use crate::names::{is_junk, is_media, is_paperwork, is_split_name};
use crate::selector::Selector;

/// The most subfolders that are listed in the search.
const MAX_SUBFOLDERS: usize = 6;
/// The evidence that earns a warning. A file that a raw sample might hold counts as one.
const ENOUGH: usize = 10;
/// The evidence from an image, a sound, a video or a file that a field names. One alone is more likely a preview.
const STRONG: usize = ENOUGH / 2;

/// Whether `path` has an ending that is usual for a sample's arrays and labels.
pub(super) fn has_sample_ending(path: &[u8]) -> bool {
    has_ending(path, &["npy", "npz", "json", "pt", "cls"])
}

/// Weighs the evidence that the files beside some shards are data too.
pub(super) struct MissedData<'a> {
    catalogue: &'a Catalogue<'a>,
    selectors: &'a [Selector],
    first_shard: &'a Location,
    /// The shards' stems. A file with such a stem only describes its shard.
    stems: HashSet<&'a [u8]>,
    evidence: usize,
}

impl<'a> MissedData<'a> {
    /// `shards` must not be empty.
    pub fn new(catalogue: &'a Catalogue, selectors: &'a [Selector], shards: &'a [Object]) -> Self {
        let stems = shards.iter().map(|shard| stem(shard.location.path())).collect();
        Self { catalogue, selectors, first_shard: &shards[0].location, stems, evidence: 0 }
    }

    /// A warning, if a glob's `other_matches` include samples.
    pub fn among(mut self, other_matches: &[Object]) -> Option<String> {
        let example = other_matches.iter().find(|object| self.add(object.location.path()))?;
        Some(self.warning(&example.location))
    }

    /// A warning, if `folder` has samples beside the shards, or its first few subfolders have samples or more shards.
    pub fn in_folder(
        mut self,
        store: &Store,
        folder: &Location,
        listing: &Listing,
        cancel: &Cancel,
    ) -> Option<String> {
        if let Some(path) = file_paths(listing).find(|path| self.add(path)) {
            return Some(self.warning(&folder.child(path)));
        }
        let mut pending = subfolders(folder, listing);
        for _ in 0..MAX_SUBFOLDERS {
            let subfolder = pending.pop()?;
            // A subfolder that cannot be listed is no reason to refuse the shards.
            let Ok(listing) = store.list(&subfolder, cancel) else { continue };
            let sample = file_paths(&listing).find(|path| self.add(path));
            let shard = file_paths(&listing).find(|path| self.catalogue.role(path) == Some(FileRole::Shard));
            if let Some(path) =
                sample.or(shard.filter(|_| !is_held_out(&subfolder.path()[folder.path().len()..])))
            {
                return Some(self.warning(&subfolder.child(path)));
            }
            pending.extend(subfolders(&subfolder, &listing).pop());
        }
        None
    }

    /// Adds the evidence from one file, and returns whether there is enough.
    fn add(&mut self, path: &[u8]) -> bool {
        let (role, stem) = (self.catalogue.role(path), stem(path));
        let is_metadata = self.stems.contains(stem) || is_split_name(stem) || is_paperwork(path);
        self.evidence += if role == Some(FileRole::Sample) || is_media(path) {
            STRONG
        } else if is_metadata || role.is_some_and(FileRole::contains_samples) {
            0
        } else if self.selectors.iter().any(|selector| selector.names_ending_of(path)) {
            STRONG
        } else {
            let is_usual = has_sample_ending(path) || has_ending(path, &["txt"]);
            usize::from(is_usual && self.selectors.contains(&Selector::EVERYTHING))
        };
        self.evidence >= ENOUGH
    }

    fn warning(&self, example: &Location) -> String {
        format!(
            "{example}: files like it are left out, since those like {} are read in their place. \
             Name the ones that you want with a glob, such as *.tar, **/*.tar or **/*.jpg",
            printable(self.first_shard.name())
        )
    }
}

/// A file's name up to its first dot, without the `_stats` that img2dataset adds.
fn stem(path: &[u8]) -> &[u8] {
    let stem = file_name(path).split(|&byte| byte == b'.').next().unwrap_or_default();
    stem.strip_suffix(b"_stats").unwrap_or(stem)
}

/// Whether `path` leads through a folder such as `val`, whose shards are meant to stay apart from the others.
fn is_held_out(path: &[u8]) -> bool {
    parts(path).any(|name| is_split_name(name) && !name.to_ascii_lowercase().starts_with(b"train"))
}

fn file_paths(listing: &Listing) -> impl Iterator<Item = &[u8]> {
    listing.files.iter().map(|file| &file.path[..]).filter(|path| !is_junk(path))
}

fn subfolders(folder: &Location, listing: &Listing) -> Vec<Location> {
    let names = listing.folders.iter().filter(|name| !is_junk(name));
    names.take(MAX_SUBFOLDERS).map(|name| folder.child(name)).collect()
}
