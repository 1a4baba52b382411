//! Writing samples into numbered shards.

mod encode;
mod pattern;

use std::collections::HashSet;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;

use feedline_core::path::has_ending;
use feedline_core::{Cancel, Error, ErrorKind, Result, memory};
use feedline_formats::SIDECAR_SUFFIX;
use feedline_formats::tar::{Index, PackNote, TAR_BLOCK, scan_file, write_sidecar};
use feedline_store::{Draft, Location, StorageOptions, Store};
use serde::Deserialize;

pub use self::encode::Owner;
pub(crate) use self::encode::{encode, encode_note};
pub(crate) use self::pattern::Pattern;

const END_MARKER: [u8; 2 * TAR_BLOCK as usize] = [0; _];
const FLUSH_FROM: usize = 1 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WriterOptions {
    pub storage: StorageOptions,
    /// The most samples in a shard.
    pub max_count: u64,
    /// The most bytes in a shard, unless one sample alone has more.
    pub max_size: u64,
    pub start_shard: u64,
    /// Whether to gzip the shards. By default a name that ends in `gz` or `zst` decides.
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

/// Each shard appears whole or not at all, with its index beside it.
///
/// Dropping the writer without [`Self::close`] discards the shard that it was filling.
pub struct ShardWriter {
    pattern: Pattern,
    options: WriterOptions,
    store: Store,
    current: Option<Unfinished>,
    written: Vec<String>,
    /// The index of the last shard, until it is beside that.
    unsaved: Option<(Location, Index)>,
    /// Goes at the start of each shard.
    pub(crate) note: Option<PackNote>,
    /// Goes into the index of each shard.
    pub(crate) packed_from: Option<u64>,
    scratch: Vec<u8>,
}

struct Unfinished {
    draft: Draft,
    keys: HashSet<String>,
    /// Bytes in the draft. A write that fails leaves this as it was, and so leaves no trace.
    flushed: u64,
    pending: Vec<u8>,
}

impl Unfinished {
    fn flush(&mut self) -> Result<()> {
        self.draft
            .file()
            .write_all_at(&self.pending, self.flushed)
            .map_err(|error| Error::io(self.draft.target(), &error))?;
        self.flushed += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }
}

impl ShardWriter {
    /// `pattern` is a path or URL with one `%d` or `%06d` for the shard's number.
    pub fn new(pattern: &str, options: WriterOptions) -> Result<Self> {
        if options.max_count == 0 || options.max_size == 0 {
            return Err(ErrorKind::Argument.error("maxcount and maxsize must be at least 1"));
        }
        let store = Store::new(&options.storage);
        let pattern = Pattern::parse(pattern)?;
        // Finds missing credentials now, not when the first shard is full.
        store.full_name(&pattern.location(0)?)?;
        options.owner.header().map_err(|problem| ErrorKind::Argument.error(problem))?;
        let (current, written, unsaved, note, packed_from, scratch) = Default::default();
        Ok(Self { pattern, options, store, current, written, unsaved, note, packed_from, scratch })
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
                self.close(cancel)?;
            }
        }
        let shard = match &mut self.current {
            Some(shard) => shard,
            none => {
                let draft = Draft::new(self.pattern.location(start_shard + self.written.len() as u64)?)?;
                let pending = self.note.as_ref().map(encode_note).unwrap_or_default();
                none.insert(Unfinished { draft, keys: HashSet::new(), flushed: 0, pending })
            }
        };
        if shard.pending.len() >= FLUSH_FROM {
            shard.flush()?;
        }
        memory::reserve(&mut shard.pending, bytes.len()).map_err(wrong)?;
        if !shard.keys.insert(key.to_owned()) {
            return Err(wrong(format!(
                "{} has that key already. Give each sample its own",
                shard.draft.target()
            )));
        }
        shard.pending.extend_from_slice(&bytes);
        self.scratch = bytes;
        Ok(())
    }

    /// Publishes the shard that is being filled. After a failure it can be tried again.
    pub fn close(&mut self, cancel: &Cancel) -> Result<()> {
        self.save_index(cancel)?;
        let Some(shard) = &mut self.current else { return Ok(()) };
        shard.flush()?;
        let (file, target) = (shard.draft.file(), shard.draft.target().clone());
        file.write_all_at(&END_MARKER, shard.flushed).map_err(|error| Error::io(&target, &error))?;
        let mut index = scan_file(&self.store, &shard.draft.object()?, &target, cancel)?;
        index.summary.packed_from = self.packed_from;

        // An earlier shard's index must not outlive it. Keys that may only put cannot delete, and need not.
        let removed = self.store.remove(&target.with_suffix(SIDECAR_SUFFIX), cancel);
        removed.or_else(|error| if error.kind() == ErrorKind::Access { Ok(()) } else { Err(error) })?;
        if self.options.compress.unwrap_or(has_ending(target.path(), &["gz", "tgz", "zst", "tzst"])) {
            // A compressed shard has to be unpacked on each machine anyway, and is indexed then.
            self.store.publish(&mut compressed(&shard.draft, cancel)?, cancel)?;
        } else {
            index.tie_to(&self.store.publish(&mut shard.draft, cancel)?);
            self.unsaved = Some((target.clone(), index));
        }
        self.current = None;
        self.written.push(target.url());
        self.save_index(cancel)
    }

    fn save_index(&mut self, cancel: &Cancel) -> Result<()> {
        if let Some((shard, index)) = &self.unsaved {
            write_sidecar(&self.store, shard, index, cancel)?;
        }
        self.unsaved = None;
        Ok(())
    }

    /// The shards that have been published.
    pub fn shards(&self) -> &[String] {
        &self.written
    }

    /// The path or URL of the shard that is being filled, or that the next sample would begin.
    pub fn next_shard(&self) -> Result<String> {
        Ok(self.pattern.location(self.options.start_shard + self.written.len() as u64)?.url())
    }

    /// Samples that are in no published shard yet.
    pub fn unpublished(&self) -> usize {
        self.current.as_ref().map_or(0, |shard| shard.keys.len())
    }
}

/// A second draft of the same target: in zstd if its name says so, and else in gzip.
fn compressed(plain: &Draft, cancel: &Cancel) -> Result<Draft> {
    let packed = Draft::new(plain.target().clone())?;
    let copy = |out: &mut dyn Write| {
        let mut file = plain.file();
        file.rewind()?;
        while io::copy(&mut file.take(FLUSH_FROM as u64), out)? > 0 {
            cancel.check().map_err(io::Error::other)?;
        }
        Ok::<_, io::Error>(())
    };
    let write = || {
        if has_ending(plain.target().path(), &["zst", "tzst"]) {
            let mut encoder = zstd::Encoder::new(packed.file(), 0)?;
            encoder.include_checksum(true)?;
            copy(&mut encoder).and_then(|()| encoder.finish()).map(drop)
        } else {
            let mut encoder = flate2::write::GzEncoder::new(packed.file(), flate2::Compression::default());
            copy(&mut encoder).and_then(|()| encoder.finish()).map(drop)
        }
    };
    write().map_err(|error| Error::io(plain.target(), &error))?;
    Ok(packed)
}
