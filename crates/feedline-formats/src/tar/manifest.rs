//! The manifest of a folder of tars, which says enough of each to open it unread. `docs/formats.md` gives the layout.

use std::io::{BufWriter, Write};

use feedline_core::{Cancel, Error, ErrorKind, Result};
use feedline_store::{Location, Object, Store};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::pack_note::PackNote;
use crate::context::Context;
use crate::digest::TAR_BLOCK;
use crate::read::read_all;

/// It ends like an index, so whatever passes over those passes over it too.
pub(super) const NAME: &[u8] = b"manifest.flidx";
pub(super) const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(super) version: u32,
    /// Whether the folder has subfolders or a dataset card, so that only a listing tells what opening it means.
    pub has_others: bool,
    pub(super) traits: Vec<Traits>,
    /// Sorted by name.
    pub shards: Vec<Listed>,
}

/// What many shards have alike, as their indexes say it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Traits {
    pub names: Vec<String>,
    pub ignored: u64,
    pub ignored_names: Vec<String>,
    pub warnings: Vec<String>,
    /// With 0 for the shard's number.
    pub note: Option<PackNote>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub name: String,
    /// The size and the version of the shard, and then of the index beside it.
    pub(super) file: (u64, String),
    pub(super) index: (u64, String),
    pub(super) samples: u64,
    pub(super) bytes: u64,
    pub(super) digest: (u64, u64),
    /// The fingerprint of its index.
    pub(super) identity: u64,
    /// A position in [`Manifest::traits`].
    pub(super) traits: usize,
}

impl Listed {
    /// Whether `object` is the very version that was listed.
    pub fn describes(&self, object: &Object) -> bool {
        self.file.0 == object.size && self.file.1 == object.version && !object.version.is_empty()
    }
}

impl Manifest {
    /// Reads the manifest of `folder`. One that is damaged or of another version is a `Data` error.
    pub fn read(store: &Store, folder: &Location, cancel: &Cancel) -> Result<Self> {
        let place = folder.child(NAME);
        let file = store.stat(&place, cancel)?;
        let stored = Context::plain(store, cancel).read_range(&file, 0..file.size)?;
        let bytes = read_all(&file, &mut GzDecoder::new(&stored[..]))?;
        let manifest = serde_json::from_slice(&bytes).ok().filter(Self::is_valid);
        manifest.ok_or_else(|| ErrorKind::Data.at(place, "it is damaged, or from a later feedline"))
    }

    fn is_valid(&self) -> bool {
        let is_plausible = |one: &Listed| {
            !one.name.contains('/') && one.traits < self.traits.len() && one.samples <= one.file.0 / TAR_BLOCK
        };
        self.version == VERSION
            && self.shards.iter().all(is_plausible)
            && self.shards.is_sorted_by(|a, b| a.name < b.name)
            && self.shards.iter().map(|one| u128::from(one.file.0)).sum::<u128>() < 1 << 62
    }

    pub(super) fn to_bytes(&self, place: &Location) -> Result<Vec<u8>> {
        let encode = || {
            let mut encoder = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
            serde_json::to_writer(&mut encoder, self)?;
            encoder.flush()?;
            encoder.into_inner()?.finish()
        };
        encode().map_err(|error| Error::io(place, &error))
    }

    /// The position of the shard called `name`.
    pub fn find(&self, name: &[u8]) -> Option<usize> {
        self.shards.binary_search_by(|one| one.name.as_bytes().cmp(name)).ok()
    }
}
