//! The description of a source, from which any process can open it.

use feedline_core::{Cancel, Result};
use feedline_store::{Listing, Location, Object, Store};
use serde::{Deserialize, Serialize};

/// What one shard is opened from. Patterns have been expanded, so a file that appears later changes nothing.
///
/// Pickled datasets hold the serialised form, so the variants must keep their names.
#[derive(Clone, Serialize, Deserialize)]
pub enum Source {
    /// A file in any format.
    File(Object),
    /// An archive, and the path of a folder or a label list inside it.
    Inside(Object, String),
    /// A folder of samples, and its directory listing if that has been fetched.
    Folder(Location, #[serde(skip)] Option<Listing>),
    /// The files of samples that a glob matched.
    Matches(Vec<Object>),
    /// The files of samples that the caller listed, by absolute path or URL.
    Paths { paths: Vec<String>, labels: Option<Vec<String>> },
    /// Tars, globs or folders that were opened from manifests alone. It stands for all their shards, and has no other beside it.
    Manifests(Vec<Location>),
}

impl Source {
    pub(crate) fn forget_listing(&mut self) {
        if let Self::Folder(_, listing) = self {
            *listing = None;
        }
    }

    pub fn file(&self) -> Option<&Object> {
        if let Self::File(object) = self { Some(object) } else { None }
    }

    pub(super) fn is_in_archive(&self) -> bool {
        matches!(self, Self::Inside(..))
    }

    /// Looks up the current size and version of each file and archive among `sources`.
    pub fn refresh(sources: &mut [Self], store: &Store, cancel: &Cancel) -> Result<()> {
        let objects = sources.iter_mut().filter_map(|source| match source {
            Self::File(object) | Self::Inside(object, _) => Some(object),
            _ => None,
        });
        // A file of one commit on the Hub cannot have changed.
        let objects: Vec<_> = objects.filter(|object| !object.location.is_pinned()).collect();
        let locations: Vec<_> = objects.iter().map(|object| object.location.clone()).collect();
        for (object, found) in objects.into_iter().zip(store.find_all(&locations, cancel)?) {
            *object = found.map_or_else(|| store.stat(&object.location, cancel), Ok)?;
        }
        Ok(())
    }
}
