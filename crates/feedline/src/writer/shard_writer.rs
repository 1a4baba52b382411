//! Writes samples into numbered shards, and starts a new shard whenever one is full.

use std::collections::HashSet;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;

use feedline_core::path::has_ending;
use feedline_core::{Cancel, Error, ErrorKind, Result, memory, spelt};
use feedline_formats::SIDECAR_SUFFIX;
use feedline_formats::tar::{Index, ManifestWriter, PackNote, TAR_BLOCK, scan_file, write_sidecar};
use feedline_store::{Location, StagedFile, StorageOptions, Store};
use serde::Deserialize;

use super::encode::{Owner, encode, encode_note};
use super::pattern::Pattern;

const END_MARKER: [u8; 2 * TAR_BLOCK as usize] = [0; _];
const FLUSH_BYTES: usize = 1 << 20;

/// The options of a [`ShardWriter`].
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WriterOptions {
    pub storage: StorageOptions,
    /// The most samples in a shard.
    pub max_count: u64,
    /// The most bytes in a shard, unless one sample alone has more.
    pub max_size: u64,
    /// The number of the first shard.
    pub start_shard: u64,
    /// Whether to compress the shards. By default they are compressed if their name ends in `gz` or `zst`.
    pub compress: Option<bool>,
    pub owner: Owner,
}

impl Default for WriterOptions {
    fn default() -> Self {
        Self {
            storage: StorageOptions::default(),
            max_count: 100_000,
            max_size: 3_000_000_000,
            start_shard: 0,
            compress: None,
            owner: Owner::default(),
        }
    }
}

/// Writes samples into numbered tar shards. Each shard appears whole or not at all, with its index beside it.
///
/// Dropping the writer without [`Self::close`] discards the shard that it was filling.
pub struct ShardWriter {
    pattern: Pattern,
    options: WriterOptions,
    store: Store,
    current: Option<OpenShard>,
    written: Vec<String>,
    /// The last shard and its index, until the index has been written. A failed write is tried again from here.
    unsaved_index: Option<(Location, Index)>,
    /// What is known of the folder's shards, once one has been written. `pack` writes its own manifest.
    manifest: Option<ManifestWriter>,
    /// The note that `pack` puts at the start of each shard.
    pub(crate) note: Option<PackNote>,
    /// The hash of the source that `pack` puts into each shard's index.
    pub(crate) packed_from: Option<u64>,
    scratch: Vec<u8>,
}

/// The shard that is being filled.
struct OpenShard {
    staged: StagedFile,
    keys: HashSet<String>,
    /// The number of bytes in the staged file. A failed write does not advance it, and so is overwritten by the next.
    flushed: u64,
    pending: Vec<u8>,
}

impl OpenShard {
    fn flush(&mut self) -> Result<()> {
        let written = self.staged.file().write_all_at(&self.pending, self.flushed);
        written.map_err(|error| Error::io(self.staged.target(), &error))?;
        self.flushed += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }
}

impl ShardWriter {
    /// Makes a writer. `pattern` is a path or URL with one `%d` or `%06d` for the shard's number.
    pub fn new(pattern: &str, options: WriterOptions) -> Result<Self> {
        if options.max_count == 0 || options.max_size == 0 {
            let names = spelt("`max_count` and `max_size`", "maxcount and maxsize");
            return Err(ErrorKind::Argument.error(format!("{names} must be at least 1")));
        }
        let store = Store::new(&options.storage);
        let pattern = Pattern::parse(pattern)?;
        // This reports missing credentials now instead of when the first shard is full.
        store.full_name(&pattern.location(0)?)?;
        options.owner.header().map_err(|problem| ErrorKind::Argument.error(problem))?;
        let (current, written, unsaved_index, manifest, note, packed_from, scratch) = Default::default();
        Ok(Self {
            pattern,
            options,
            store,
            current,
            written,
            unsaved_index,
            manifest,
            note,
            packed_from,
            scratch,
        })
    }

    /// Adds one sample. If this fails, the sample is not added and all earlier ones are kept.
    pub fn write(&mut self, key: &str, members: &[(&str, &[u8])], cancel: &Cancel) -> Result<()> {
        let wrong = |problem: String| ErrorKind::Argument.at(format!("sample {key:?}"), problem);
        let mut bytes = std::mem::take(&mut self.scratch);
        encode(key, members, &self.options.owner, &mut bytes).map_err(wrong)?;
        let WriterOptions { max_count, max_size, start_shard, .. } = self.options;
        if let Some(shard) = &self.current {
            let size = shard.flushed + (shard.pending.len() + bytes.len() + END_MARKER.len()) as u64;
            if shard.keys.len() as u64 >= max_count || size > max_size {
                self.publish(cancel)?;
            }
        }
        let shard = match &mut self.current {
            Some(shard) => shard,
            empty => {
                let staged =
                    StagedFile::new(self.pattern.location(start_shard + self.written.len() as u64)?)?;
                let pending = self.note.as_ref().map(encode_note).unwrap_or_default();
                empty.insert(OpenShard { staged, keys: HashSet::new(), flushed: 0, pending })
            }
        };
        if shard.pending.len() >= FLUSH_BYTES {
            shard.flush()?;
        }
        memory::reserve(&mut shard.pending, bytes.len()).map_err(wrong)?;
        if !shard.keys.insert(key.to_owned()) {
            let target = shard.staged.target();
            return Err(wrong(format!("{target} has that key already. Give each sample its own")));
        }
        shard.pending.extend_from_slice(&bytes);
        self.scratch = bytes;
        Ok(())
    }

    /// Publishes the shard that is being filled, and the folder's manifest. After a failure this can be tried again.
    pub fn close(&mut self, cancel: &Cancel) -> Result<()> {
        self.publish(cancel)?;
        self.manifest
            .iter_mut()
            .try_for_each(|manifest| manifest.write(&self.store, false, cancel).map(drop))?;
        self.manifest = None;
        Ok(())
    }

    fn publish(&mut self, cancel: &Cancel) -> Result<()> {
        self.save_index(cancel)?;
        let Some(shard) = &mut self.current else { return Ok(()) };
        shard.flush()?;
        let (file, target) = (shard.staged.file(), shard.staged.target().clone());
        file.write_all_at(&END_MARKER, shard.flushed).map_err(|error| Error::io(&target, &error))?;
        let mut index = scan_file(&self.store, &shard.staged.object()?, &target, cancel)?;
        index.summary.packed_from = self.packed_from;

        let folder = target.folder();
        if self.manifest.is_none() && self.note.is_none() && self.pattern.has_one_folder() {
            self.manifest = Some(ManifestWriter::new(&self.store, folder.clone(), cancel));
        }
        ManifestWriter::withdraw(&self.store, &folder, cancel)?;
        // The index of a shard that is being replaced must not outlive it. Write-only credentials cannot remove it.
        let removed = self.store.remove(&target.with_suffix(SIDECAR_SUFFIX), cancel);
        removed.or_else(|error| if error.kind() == ErrorKind::Access { Ok(()) } else { Err(error) })?;
        if self.options.compress.unwrap_or(has_ending(target.path(), &["gz", "tgz", "zst", "tzst"])) {
            // A compressed shard has to be unpacked on each machine anyway, and is indexed then.
            self.store.publish(&mut compressed(&shard.staged, cancel)?, cancel)?;
        } else {
            index.tie_to(&self.store.publish(&mut shard.staged, cancel)?);
            self.manifest.iter_mut().for_each(|manifest| manifest.add(&target, &index));
            self.unsaved_index = Some((target.clone(), index));
        }
        self.current = None;
        self.written.push(target.url());
        self.save_index(cancel)
    }

    fn save_index(&mut self, cancel: &Cancel) -> Result<()> {
        if let Some((shard, index)) = &self.unsaved_index {
            write_sidecar(&self.store, shard, index, cancel)?;
        }
        self.unsaved_index = None;
        Ok(())
    }

    /// The paths or URLs of the shards that have been published.
    pub fn shards(&self) -> &[String] {
        &self.written
    }

    /// The path or URL of the shard that is being filled, or that the next sample would begin.
    pub fn next_shard(&self) -> Result<String> {
        Ok(self.pattern.location(self.options.start_shard + self.written.len() as u64)?.url())
    }

    /// The number of samples that are in no published shard yet.
    pub fn unpublished(&self) -> usize {
        self.current.as_ref().map_or(0, |shard| shard.keys.len())
    }
}

/// Stages a compressed copy of `plain` for the same target: in zstd if the name says so, and otherwise in gzip.
fn compressed(plain: &StagedFile, cancel: &Cancel) -> Result<StagedFile> {
    let compressed_copy = StagedFile::new(plain.target().clone())?;
    let copy = |out: &mut dyn Write| {
        let mut file = plain.file();
        file.rewind()?;
        while io::copy(&mut file.take(FLUSH_BYTES as u64), out)? > 0 {
            cancel.check().map_err(io::Error::other)?;
        }
        Ok::<_, io::Error>(())
    };
    let write = || {
        if has_ending(plain.target().path(), &["zst", "tzst"]) {
            let mut encoder = zstd::Encoder::new(compressed_copy.file(), 0)?;
            encoder.include_checksum(true)?;
            copy(&mut encoder).and_then(|()| encoder.finish()).map(drop)
        } else {
            let mut encoder =
                flate2::write::GzEncoder::new(compressed_copy.file(), flate2::Compression::default());
            copy(&mut encoder).and_then(|()| encoder.finish()).map(drop)
        }
    };
    write().map_err(|error| Error::io(plain.target(), &error))?;
    Ok(compressed_copy)
}
