//! Writes a folder's manifest, once every tar in it is known and has an index beside it.

use std::collections::{BTreeMap, HashMap};

use feedline_core::path::has_ending;
use feedline_core::{Cancel, ErrorKind, IO_THREADS, Result, map_in_parallel};
use feedline_store::{FileWriter, Location, Object, Store};

use super::format::ENDINGS;
use super::index::Index;
use super::manifest::{Listed, Manifest, NAME, Traits, VERSION};
use super::pack_note::PackNote;
use crate::context::Context;
use crate::names::{SIDECAR_SUFFIX, is_junk};

/// What a folder holds: each tar by name, with the index beside it if it has one. Also [`Manifest::has_others`].
type Found = (BTreeMap<String, (Object, Option<Object>)>, bool);

pub struct ManifestWriter {
    folder: Location,
    traits: Vec<Traits>,
    known: HashMap<String, Listed>,
}

/// A manifest only saves time, so credentials that may not read, list or remove it do without.
fn unless_forbidden<T: Default>(outcome: Result<T>) -> Result<T> {
    outcome.or_else(|error| if error.kind() == ErrorKind::Access { Ok(T::default()) } else { Err(error) })
}

impl ManifestWriter {
    /// Begins with what the folder's manifest says now, if it has one.
    pub fn new(store: &Store, folder: Location, cancel: &Cancel) -> Self {
        let Manifest { traits, shards, .. } = Manifest::read(store, &folder, cancel).unwrap_or_default();
        Self { folder, traits, known: shards.into_iter().map(|one| (one.name.clone(), one)).collect() }
    }

    /// Removes the manifest of `folder`, before a shard is written there that it would not list.
    pub fn withdraw(store: &Store, folder: &Location, cancel: &Cancel) -> Result<()> {
        unless_forbidden(store.remove_all(&[folder.child(NAME)], cancel))
    }

    /// Whether that very version of `shard` is known.
    pub fn knows(&self, shard: &Object) -> bool {
        let known = str::from_utf8(shard.location.name()).ok().and_then(|name| self.known.get(name));
        known.is_some_and(|known| known.describes(shard))
    }

    /// Takes in the `index` that lies beside `shard`.
    pub fn add(&mut self, shard: &Location, index: &Index) {
        let summary = index.summary.clone();
        let traits = Traits {
            names: summary.names,
            ignored: summary.ignored,
            ignored_names: summary.ignored_names,
            warnings: summary.warnings,
            note: summary.note.map(|note| PackNote { shard: 0, ..note }),
        };
        let at = self.traits.iter().rev().take(64).position(|known| *known == traits);
        self.traits.extend(at.is_none().then_some(traits));
        let listed = Listed {
            name: String::from_utf8_lossy(shard.name()).into(),
            file: (summary.shard_size, summary.shard_version),
            index: Default::default(),
            samples: summary.samples,
            bytes: summary.bytes,
            digest: (summary.digest.sum, summary.digest.power),
            identity: index.fingerprint(),
            traits: self.traits.len() - 1 - at.unwrap_or(0),
        };
        self.known.insert(listed.name.clone(), listed);
    }

    /// Writes the manifest if all the folder's tars are known. With `reads_indexes`, it reads those of the others.
    ///
    /// Returns the number of shards that it lists, if it was written.
    pub fn write(&mut self, store: &Store, reads_indexes: bool, cancel: &Cancel) -> Result<Option<usize>> {
        let mut write = || {
            let found = self.list(store, cancel)?;
            if reads_indexes && found.0.values().all(|(_, index)| index.is_some()) {
                self.read_indexes(store, &found, cancel)?;
            }
            let Some(manifest) = self.manifest_of(&found) else { return Ok(None) };
            let place = self.folder.child(NAME);
            let (bytes, mut writer) = (manifest.to_bytes(&place)?, FileWriter::new(store, place)?);
            writer.write(&bytes, cancel).and_then(|()| writer.commit(cancel))?;
            // Another writer may have added a shard since the listing, after finding no manifest to withdraw.
            match self.manifest_of(&self.list(store, cancel)?) {
                Some(now) if now.shards.len() == manifest.shards.len() => Ok(Some(now.shards.len())),
                _ => Self::withdraw(store, &self.folder, cancel).map(|()| None),
            }
        };
        unless_forbidden(write())
    }

    fn list(&self, store: &Store, cancel: &Cancel) -> Result<Found> {
        let listing = store.list(&self.folder, cancel)?;
        let files: HashMap<_, _> = listing.files.iter().map(|file| (&file.path[..], file)).collect();
        let mut tars = BTreeMap::new();
        for file in
            listing.files.iter().filter(|file| has_ending(&file.path, &ENDINGS) && !is_junk(&file.path))
        {
            let index = files.get(&[&file.path, SIDECAR_SUFFIX.as_bytes()].concat()[..]);
            let index = index.and_then(|index| index.object(&self.folder).ok());
            // A broken link is for the reader to report.
            let Ok(tar) = file.object(&self.folder) else { return Ok(Found::default()) };
            tars.insert(String::from_utf8_lossy(&file.path).into(), (tar, index));
        }
        Ok((tars, files.contains_key(&b"README.md"[..]) || listing.folders.iter().any(|name| !is_junk(name))))
    }

    /// Stops at the first index that is not its shard's own, since there can then be no manifest.
    fn read_indexes(&mut self, store: &Store, (tars, _): &Found, cancel: &Cancel) -> Result<()> {
        let unknown = tars.values().filter(|(tar, _)| !self.knows(tar));
        let unknown: Vec<_> = unknown.filter_map(|(tar, index)| Some((tar, index.as_ref()?))).collect();
        for some in unknown.chunks(IO_THREADS) {
            let indexes = map_in_parallel(some, cancel, |(tar, index)| {
                let bytes = Context::plain(store, cancel).read_range(index, 0..index.size).ok();
                Ok(bytes.and_then(Index::parse).filter(|index| index.is_tied_to(tar)))
            })?;
            for ((tar, _), index) in some.iter().zip(indexes) {
                let Some(index) = index else { return cancel.check() };
                self.add(&tar.location, &index);
            }
        }
        Ok(())
    }

    /// `None` if a tar is unknown. One tar alone needs no manifest, and may be a packed folder.
    fn manifest_of(&self, (tars, has_others): &Found) -> Option<Manifest> {
        let (mut traits, mut positions) = (Vec::new(), HashMap::new());
        let listed = |(name, (tar, index)): (&String, &(Object, Option<Object>))| {
            let (known, index) = (self.known.get(name).filter(|_| self.knows(tar))?, index.as_ref()?);
            let position = *positions.entry(known.traits).or_insert_with(|| {
                traits.push(self.traits[known.traits].clone());
                traits.len() - 1
            });
            Some(Listed { index: (index.size, index.version.clone()), traits: position, ..known.clone() })
        };
        let shards: Vec<_> = tars.iter().map(listed).collect::<Option<_>>()?;
        (shards.len() > 1).then_some(Manifest { version: VERSION, has_others: *has_others, traits, shards })
    }
}
