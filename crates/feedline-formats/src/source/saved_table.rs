//! Keeps the table of a folder, a zip or a label list in the cache, so that it opens again with no listing.

use feedline_core::{Cancel, Result, map_in_parallel};
use feedline_store::{FolderStamps, Location, Object, Store};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::description::Source;
use crate::cache::Entry;
use crate::digest::Digest;
use crate::files::{SeparateFiles, Table};
use crate::names::Ignored;
use crate::options::OpenOptions;
use crate::record::Record;
use crate::selector::Selector;
use crate::shard::{Name, Shard};
use crate::zip::Zip;

/// A zip with fewer samples is listed about as quickly as its table is loaded.
const MANY_SAMPLES: u64 = 4096;
/// The samples whose files are looked up before a table is trusted.
const PROBES: u64 = 16;
const KINDS: [&str; 4] = ["zip", "folder", "list", "files"];

/// When a saved table is used, besides those of large zips.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    Never,
    /// Unless the source can be seen to have changed.
    IfUnchanged,
    /// As long as the table's own files seem unchanged, whatever has joined them. This is for a pickled dataset.
    IfIntact,
}

impl Reuse {
    pub fn of(options: &OpenOptions) -> Self {
        if options.saved_table { Self::IfUnchanged } else { Self::Never }
    }
}

#[derive(Serialize, Deserialize)]
enum Files {
    Separate(Location),
    Zip(Object),
}

/// All of a shard but its table.
#[derive(Serialize, Deserialize)]
struct Head {
    /// A hash of the source, with the size and version of any file that it names.
    source: u64,
    folders: Option<FolderStamps>,
    files: Files,
    location: Location,
    kind: usize,
    samples: u64,
    names: Vec<Name>,
    labels: Vec<String>,
    labels_are_handwritten: bool,
    is_whole_folder: bool,
    bytes: u64,
    digest: Digest,
    ignored: Ignored,
    warnings: Vec<String>,
}

/// The place in the cache for one source's table. The options and the fields are part of its name, since they shape it.
pub(crate) struct SavedTable<'a> {
    entry: Entry,
    source: &'a Source,
    store: &'a Store,
}

impl<'a> SavedTable<'a> {
    /// `None` for a source on the web, whose URL may hold a secret.
    pub fn of(
        store: &'a Store,
        source: &'a Source,
        options: &OpenOptions,
        selectors: &[Selector],
    ) -> Option<Self> {
        let (location, detail) = match source {
            Source::File(object) => (&object.location, 0),
            Source::Inside(object, path) => (&object.location, hash(path)),
            Source::Folder(location, _) => (location, 0),
            Source::Manifests(_) => return None,
            Source::Matches(objects) => (&objects[0].location, hash(&objects[objects.len() - 1].location)),
            Source::Paths { paths, .. } => (&Location::parse(&paths[0]).ok()?, hash(source)),
        };
        let name =
            store.full_name(location).ok().filter(|_| !location.is_web() && options.formats.is_empty())?;
        let entry = Entry::new("table", &(name, detail, options.describing_sources(), selectors));
        Some(Self { entry, source, store })
    }

    /// Whether a table is saved for this folder, which has not visibly changed since.
    pub fn is_current(&self, cancel: &Cancel) -> bool {
        self.entry.open::<Head>().is_some_and(|(head, _)| self.fits(&head, Reuse::IfUnchanged, cancel))
    }

    fn fits(&self, head: &Head, reuse: Reuse, cancel: &Cancel) -> bool {
        let has_same_files = || match (&head.files, self.source) {
            (Files::Zip(zip), Source::File(named) | Source::Inside(named, _))
                if named.location == zip.location =>
            {
                true
            }
            (Files::Zip(zip), _) => self.is_unchanged(zip, cancel),
            (_, Source::Folder(root, _)) if reuse == Reuse::IfUnchanged && root.is_local() => {
                head.folders.as_ref().is_some_and(|folders| folders.are_current(root, cancel))
            }
            _ => reuse != Reuse::Never,
        };
        head.source == hash(self.source) && has_same_files()
    }

    fn is_unchanged(&self, file: &Object, cancel: &Cancel) -> bool {
        self.store
            .stat(&file.location, cancel)
            .is_ok_and(|now| (now.size, &now.version) == (file.size, &file.version))
    }

    pub fn load(&self, reuse: Reuse, cancel: &Cancel) -> Option<Shard> {
        let (head, body) = self.entry.open::<Head>().filter(|(head, _)| self.fits(head, reuse, cancel))?;
        let shard = head.into_shard(body.read()?)?;
        let (mut record, count) = (Record::default(), PROBES.min(shard.samples));
        let mut probes = Vec::new();
        for probe in 0..count {
            shard.container.locate(probe * shard.samples / count, &mut record);
            probes.extend(record.members.iter().filter_map(|member| shard.container.file(&record, member)));
        }
        let are_unchanged =
            map_in_parallel(&probes, cancel, |file| Ok(self.is_unchanged(file, cancel))).ok()?;
        are_unchanged
            .iter()
            .all(|&is_so| is_so)
            .then(|| Shard { saved_table: Some(self.entry.clone()), ..shard })
    }

    /// The stamps to save with a local folder's table. They must be taken before it is listed.
    pub fn stamp_folders(&self, cancel: &Cancel) -> Result<Option<FolderStamps>> {
        let Source::Folder(root @ Location::Local(_), _) = self.source else { return Ok(None) };
        FolderStamps::take(root, cancel).map(Some)
    }

    /// Deals with a shard that has just been listed: saves its table if that is wanted, and else removes a stale one.
    pub fn update(
        &self,
        shard: &Shard,
        is_wanted: bool,
        folders: Option<FolderStamps>,
    ) -> std::io::Result<()> {
        let Some((files, table)) = table_of(shard) else { return Ok(()) };
        if is_wanted {
            return self.entry.save(&Head::of(shard, hash(self.source), files, folders), &table.as_bytes());
        } else if matches!(files, Files::Zip(_)) && shard.samples >= MANY_SAMPLES {
            let _ = self.update(shard, true, None);
        } else if self.entry.open::<Head>().is_some() && !self.holds(shard) {
            self.entry.remove();
        }
        Ok(())
    }

    /// Whether this is the very table of `shard`.
    pub fn holds(&self, shard: &Shard) -> bool {
        let saved = table_of(shard).and_then(|(_, table)| Some((table, self.entry.open::<Head>()?)));
        saved.is_some_and(|(table, (head, body))| {
            head.source == hash(self.source) && head.labels == shard.labels && body.is(&table.as_bytes())
        })
    }
}

fn table_of(shard: &Shard) -> Option<(Files, &Table)> {
    let separate =
        shard.container_as().map(|SeparateFiles { root, table }| (Files::Separate(root.clone()), table));
    let found = separate
        .or_else(|| shard.container_as().map(|Zip { object, table }| (Files::Zip(object.clone()), table)));
    found.filter(|(files, table)| {
        let (Files::Separate(location) | Files::Zip(Object { location, .. })) = files;
        !location.is_web() && !table.has_web_files && KINDS.contains(&shard.kind)
    })
}

fn hash(value: &impl Serialize) -> u64 {
    xxh3_64(&serde_json::to_vec(value).unwrap_or_default())
}

impl Head {
    fn of(shard: &Shard, source: u64, files: Files, folders: Option<FolderStamps>) -> Self {
        let Shard { samples, labels_are_handwritten, is_whole_folder, bytes, digest, .. } = *shard;
        Self {
            source,
            folders,
            files,
            location: shard.location.clone(),
            kind: KINDS.iter().position(|kind| *kind == shard.kind).unwrap_or(0),
            samples,
            names: shard.names.clone(),
            labels: shard.labels.clone(),
            labels_are_handwritten,
            is_whole_folder,
            bytes,
            digest,
            ignored: shard.ignored.clone(),
            warnings: shard.warnings.clone(),
        }
    }

    fn into_shard(self, body: Vec<u8>) -> Option<Shard> {
        let Self {
            location,
            names,
            labels,
            labels_are_handwritten,
            is_whole_folder,
            bytes,
            digest,
            ignored,
            warnings,
            ..
        } = self;
        let (table, kind) = (Table::from_bytes(body, self.samples)?, KINDS.get(self.kind)?);
        let bare = match self.files {
            Files::Separate(root) => Shard::unmeasured(&location, kind, SeparateFiles { root, table }),
            Files::Zip(object) => Shard::unmeasured(&location, kind, Zip { object, table }),
        };
        Some(Shard {
            names,
            labels,
            labels_are_handwritten,
            is_whole_folder,
            bytes,
            digest,
            ignored,
            warnings,
            ..bare
        })
    }
}
